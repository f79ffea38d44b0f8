//! Looking over the machine's processes at a cost that depends on how many are
//! new, not on how many there are.

use crate::os::{self, Facts};
use std::cell::OnceCell;
use std::io;
use std::path::Path;

/// No system hands out all of its pids in this time, so a pid that is in two
/// lists this close together is one process.
pub const GAP_MS: u64 = 2_000;

#[derive(Default)]
pub struct Census {
    /// Sorted.
    pids: Vec<i32>,
    /// The last scan's newcomers, sorted. They get a second look, as the first may
    /// have caught them before they executed and took on their environment.
    young: Vec<i32>,
    at: u64,
}

pub struct Scan {
    pub at: u64,
    /// Oldest first, so that a parent tends to come before its children.
    pub newcomers: Vec<Newcomer>,
    /// A newcomer went before it could be seen, and may have left a child that the list missed.
    pub blurred: bool,
    /// Sorted.
    pub pids: Vec<i32>,
}

pub struct Newcomer {
    pub facts: Facts,
    markers: OnceCell<Vec<String>>,
    variable: OnceCell<Option<String>>,
}

impl Census {
    /// Takes every present process for a stranger without looking at it. Only
    /// right before a command starts, and when no other is being watched.
    pub fn baseline(&mut self, now: u64) {
        if now >= self.at + GAP_MS / 2
            && let Ok(pids) = sorted_pids()
        {
            (self.pids, self.at) = (pids, now);
        }
    }

    /// Makes the next scan look at every process.
    pub fn forget(&mut self) {
        self.pids.clear();
    }

    pub fn scan(&mut self, now: u64) -> io::Result<Scan> {
        let known = if now < self.at + GAP_MS { &self.pids[..] } else { &[] };
        let mut scan = Scan { at: now, newcomers: Vec::new(), blurred: false, pids: sorted_pids()? };
        let mut young = Vec::new();
        for &pid in &scan.pids {
            let is_new = known.binary_search(&pid).is_err();
            if !is_new && self.young.binary_search(&pid).is_err() {
                continue;
            }
            young.extend(is_new.then_some(pid));
            match os::inspect(pid)?.filter(Facts::is_alive) {
                Some(facts) => {
                    scan.newcomers.push(Newcomer { facts, markers: OnceCell::new(), variable: OnceCell::new() })
                }
                None => scan.blurred |= is_new,
            }
        }
        self.young = young;
        scan.newcomers.sort_by_key(|newcomer| newcomer.facts.started);
        self.pids.clone_from(&scan.pids);
        self.at = now;
        Ok(scan)
    }
}

impl Newcomer {
    /// Whether it has the run's marker file open.
    pub fn holds_marker(&self, run_id: &str) -> bool {
        let markers = self.markers.get_or_init(|| {
            let files = os::open_files(self.facts.pid).unwrap_or_default();
            let marked =
                files.iter().filter(|file| file.path.parent().and_then(Path::file_name) == Some("runs".as_ref()));
            marked.filter_map(|file| Some(file.path.file_name()?.to_str()?.to_owned())).collect()
        });
        // Linux appends a word to the name of a file that has been deleted.
        markers.iter().any(|marker| marker.starts_with(run_id))
    }

    pub fn has_variable(&self, run_id: &str) -> bool {
        let find =
            || os::environment(self.facts.pid).iter().find_map(|v| Some(v.strip_prefix("ONELANE_RUN_ID=")?.into()));
        self.variable.get_or_init(find).as_deref() == Some(run_id)
    }
}

fn sorted_pids() -> io::Result<Vec<i32>> {
    let mut pids = os::pids()?;
    pids.sort_unstable();
    Ok(pids)
}
