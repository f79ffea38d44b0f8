//! The journal: what the next agent needs to carry on.
//!
//! It is on the path of every grant, so a change costs one append. That reaches the
//! operating system before the agent acts, which is all that a crash of the agent
//! needs, and the disk within a second: after a power cut no process is left to adopt.
//!
//! After a line with the format come batches of [`Writes`], each after its length and
//! its CRC-32. The first was on disk before the file got its name. A later one that is
//! not whole was cut short by a crash, and ends the journal.

use anyhow::{Context, Result, ensure};
use onelane_proto::{Records, Write, Writes};
use prost::Message;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{io, sync::Arc};

const HEADING: &str = "onelane journal ";
const FORMAT: u32 = 1;
/// How much the file may grow, beyond doubling, before it is written anew.
const SLACK: u64 = 4 * 1024 * 1024;

pub struct Journal {
    path: PathBuf,
    file: Arc<File>,
    end: u64,
    rewrite_at: u64,
    /// What has yet to be written, which is anything only while the disk is full.
    pending: BTreeMap<String, Option<Vec<u8>>>,
    unsynced: bool,
    was_cut: bool,
}

impl Journal {
    pub fn open(path: &Path) -> Result<(Self, Records)> {
        let open = || -> Result<_> {
            if !path.try_exists()? {
                create(path, Records::new())?;
            }
            let bytes = fs::read(path)?;
            let (records, end) = parse(&bytes)?;
            // A fault of the disk looks like a crash, so what is dropped is kept for whoever wants to salvage it.
            let was_cut = end < bytes.len() as u64;
            let _ = was_cut.then(|| fs::write(path.with_extension("cut"), &bytes));
            let file = File::options().read(true).write(true).open(path)?;
            file.set_len(end)?;
            let live = records.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum::<u64>();
            let (path, file, pending) = (path.to_owned(), file.into(), BTreeMap::new());
            Ok((Self { path, file, end, rewrite_at: 2 * live + SLACK, pending, unsynced: false, was_cut }, records))
        };
        open().with_context(|| format!("cannot open the journal {}", path.display()))
    }

    /// Writes all or nothing. What fails is tried again with the next writes.
    pub fn write(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        self.pending.extend(writes.into_iter().map(|write| (write.key, write.value)));
        if self.pending.is_empty() {
            return Ok(());
        }
        let writes = Writes::from_iter(std::mem::take(&mut self.pending));
        let batch = batch(&writes);
        if let Err(error) = self.file.write_all_at(&batch, self.end) {
            self.pending.extend(writes.writes.into_iter().map(|write| (write.key, write.value)));
            return Err(error).context("cannot write the agent's journal");
        }
        (self.end, self.unsynced) = (self.end + batch.len() as u64, true);
        Ok(())
    }

    /// Brings the disk up to date in the background, and now and then drops what has been overwritten.
    pub fn tend(&mut self) {
        if std::mem::take(&mut self.was_cut) {
            tracing::warn!("the journal's end was not whole, and has been dropped; journal.cut has it as it was");
        }
        if self.end > self.rewrite_at {
            if let Err(error) = self.rewrite() {
                tracing::warn!("cannot shorten the journal: {error:#}");
            }
            self.rewrite_at = 2 * self.end + SLACK;
        }
        if std::mem::take(&mut self.unsynced) {
            let file = self.file.clone();
            tokio::task::spawn_blocking(move || file.sync_all());
        }
    }

    fn rewrite(&mut self) -> Result<()> {
        let mut bytes = vec![0; self.end as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        let (records, end) = parse(&bytes)?;
        ensure!(end == self.end, "it has been damaged");
        let (file, end) = create(&self.path, records)?;
        (self.file, self.end) = (file.into(), end);
        Ok(())
    }
}

/// Puts a journal of `records` in place, in one step. Returns it, and its length.
fn create(path: &Path, records: Records) -> io::Result<(File, u64)> {
    let writes = records.into_iter().map(|(key, value)| (key, Some(value))).collect();
    let bytes = [format!("{HEADING}{FORMAT}\n").into_bytes(), batch(&writes)].concat();
    let next = path.with_extension("next");
    let file = File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(&next)?;
    let placed = file.write_all_at(&bytes, 0).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&next, path));
    placed.inspect_err(|_| _ = fs::remove_file(&next))?;
    // The new file is the journal now, so a failure here must not keep the old one in use.
    let _ = path.parent().map(|home| File::open(home)?.sync_all());
    Ok((file, bytes.len() as u64))
}

fn batch(writes: &Writes) -> Vec<u8> {
    let body = writes.encode_to_vec();
    let length = (body.len() as u32).to_be_bytes();
    [&length[..], &checksum(&length, &body), &body].concat()
}

/// It covers the length, or a run of zeros would be a whole batch.
fn checksum(length: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [length, body].into_iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_be_bytes()
}

/// The records, and where the last whole batch ends.
fn parse(bytes: &[u8]) -> Result<(Records, u64)> {
    const DAMAGED: &str = "it is damaged; move it aside, and running commands will register again";
    let line = bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let format = str::from_utf8(line).ok().and_then(|line| line.strip_prefix(HEADING)?.trim().parse::<u32>().ok());
    let format = format.context(DAMAGED)?;
    ensure!(format <= FORMAT, "it has format {format}, which is newer than this onelane's {FORMAT}; upgrade onelane");
    let (mut records, mut rest) = (Records::new(), &bytes[line.len()..]);
    let first = next_batch(&mut rest).context(DAMAGED)?;
    let batches = std::iter::successors(Some(first), |_| next_batch(&mut rest));
    batches.flat_map(|batch| batch.writes).for_each(|write| write.apply(&mut records));
    Ok((records, (bytes.len() - rest.len()) as u64))
}

fn next_batch(bytes: &mut &[u8]) -> Option<Writes> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let writes = Writes::decode(body).ok().filter(|_| checksum(length, body) == *sum)?;
    *bytes = rest;
    Some(writes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(key: &str, value: &[u8]) -> Write {
        Write { key: key.into(), value: Some(value.into()) }
    }

    fn keys(path: &Path) -> String {
        Journal::open(path).unwrap().1.into_keys().collect()
    }

    #[test]
    fn a_batch_that_was_cut_short_or_never_reached_the_disk_is_left_out_whole() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("journal");
        let (mut journal, _) = Journal::open(&path).unwrap();
        journal.write([put("a", b"1"), put("b", b"")]).unwrap();
        let start = journal.end as usize;
        journal.write([Write { key: "a".into(), value: None }, put("c", b"3")]).unwrap();
        let whole = fs::read(&path).unwrap();
        assert_eq!(keys(&path), "bc");

        for cut in start..whole.len() {
            for zeros in [0, 100] {
                fs::write(&path, [&whole[..cut], &vec![0; zeros]].concat()).unwrap();
                Journal::open(&path).unwrap().0.write([put("d", b"4")]).unwrap();
                assert_eq!(keys(&path), "abd", "cut at {cut}");
            }
        }
        assert!(fs::read(path.with_extension("cut")).unwrap().starts_with(&whole[..whole.len() - 1]));
    }

    #[tokio::test]
    async fn it_is_shortened_without_loss_and_damage_to_what_it_kept_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("journal");
        let (mut journal, _) = Journal::open(&path).unwrap();
        journal.write([put("a", b"kept")]).unwrap();
        for round in 0..=200 {
            journal.write([put("b", &[round; 100_000])]).unwrap();
            journal.tend();
            assert!(path.metadata().unwrap().len() < 2 * SLACK);
        }
        assert_eq!(
            Journal::open(&path).unwrap().1,
            [("a".into(), b"kept".into()), ("b".into(), vec![200; 100_000])].into()
        );

        journal.file.write_all_at(b"x", 1_000).unwrap();
        assert!(format!("{:#}", Journal::open(&path).err().unwrap()).contains("damaged"));
    }
}
