//! The journal: what the next agent needs to carry on, in SQLite.
//!
//! A write reaches the operating system before the agent acts on it, which is
//! all that a crash of the agent needs. It reaches the disk within a second, off
//! the path of any build: after a power cut no process is left to adopt.

use anyhow::{Context, Result, anyhow, bail};
use onelane_queue::Write;
use rusqlite::{Connection, ErrorCode};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

/// The format of the table and of the records in it.
const FORMAT: u32 = 1;

pub struct Journal {
    database: Connection,
    log: PathBuf,
    /// What has yet to be written, which is anything only while the disk is full.
    pending: BTreeMap<String, Option<Vec<u8>>>,
    unsynced: bool,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Connection> {
            let database = Connection::open(path)?;
            database.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
            let format: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if format > FORMAT {
                bail!("it has format {format}, which is newer than this onelane's {FORMAT}; upgrade onelane");
            }
            database.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON",
            )?;
            if format == 0 {
                database.execute_batch(&format!(
                    "BEGIN; CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
                     PRAGMA user_version = {FORMAT}; COMMIT"
                ))?;
            }
            Ok(database)
        };
        let database = open().map_err(|error| {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            let is_damaged = matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt));
            let way_out = if is_damaged { "; move it aside, and running commands will register again" } else { "" };
            anyhow!("cannot open the journal {}: {error}{way_out}", path.display())
        })?;
        Ok(Self { database, log: path.with_extension("db-wal"), pending: BTreeMap::new(), unsynced: false })
    }

    pub fn load(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut select = self.database.prepare("SELECT key, value FROM records")?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        rows.collect::<Result<_, _>>().context("cannot read the journal")
    }

    /// Writes all or nothing. What fails is tried again with the next writes.
    pub fn write(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        self.pending.extend(writes.into_iter().map(|write| (write.key, write.value)));
        if self.pending.is_empty() {
            return Ok(());
        }
        self.commit().context("cannot write the agent's journal")?;
        self.pending.clear();
        self.unsynced = true;
        Ok(())
    }

    pub fn sync_in_background(&mut self) {
        if std::mem::take(&mut self.unsynced) {
            let log = self.log.clone();
            tokio::task::spawn_blocking(move || File::open(log).and_then(|log| log.sync_all()));
        }
    }

    fn commit(&mut self) -> rusqlite::Result<()> {
        let transaction = self.database.transaction()?;
        for (key, value) in &self.pending {
            match value {
                Some(value) => {
                    transaction.prepare_cached("REPLACE INTO records VALUES (?, ?)")?.execute((key, value))?
                }
                None => transaction.prepare_cached("DELETE FROM records WHERE key = ?")?.execute([key])?,
            };
        }
        transaction.commit()
    }
}
