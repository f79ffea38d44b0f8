//! A file's meaning, kept up to date without a restart.

use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// Reads the file, given what it meant before.
type Load<T> = fn(&Path, Option<&T>) -> Result<T>;

/// Inode, length and time of last change; `None` if there is no file.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Watched<T> {
    path: PathBuf,
    load: Load<T>,
    latest: Mutex<(Stamp, Arc<T>)>,
}

impl<T> Watched<T> {
    pub fn new(path: &Path, load: Load<T>) -> Result<Self> {
        let latest = Mutex::new((stamp(path), Arc::new(load(path, None)?)));
        Ok(Self { path: path.to_owned(), load, latest })
    }

    /// The last good contents, for the price of one `stat`. A half-copied file
    /// must not take the fleet down.
    pub fn get(&self) -> Arc<T> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let stamp = stamp(&self.path);
        if stamp != latest.0 {
            match (self.load)(&self.path, Some(&latest.1)) {
                Ok(value) => {
                    tracing::info!("reloaded {}", self.path.display());
                    *latest = (stamp, value.into());
                }
                Err(error) => {
                    tracing::error!("{error:#}; its last good contents stay in force");
                    // A read can fail for want of a descriptor, which is worth another try.
                    if std::fs::File::open("/dev/null").is_ok() {
                        latest.0 = stamp;
                    }
                }
            }
        }
        latest.1.clone()
    }
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
