//! Where released lock directories go. Moving one frees the lock in a single
//! step, and deleting it, which can take a millisecond, is no part of a hand-off.

use onelane_proto::RunId;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct Bin {
    directory: PathBuf,
    has_any: bool,
}

impl Bin {
    pub fn new(directory: &Path) -> Self {
        let _ = fs::DirBuilder::new().mode(0o700).create(directory);
        // An earlier agent may have left some.
        Self { directory: directory.to_owned(), has_any: true }
    }

    /// A lock on another volume cannot be moved here, and is deleted where it is.
    pub fn discard(&mut self, lock: &Path) -> io::Result<()> {
        self.has_any = true;
        fs::rename(lock, self.directory.join(RunId::random().to_string())).or_else(|_| super::files::remove(lock))
    }

    pub fn empty_in_background(&mut self) {
        if std::mem::take(&mut self.has_any) {
            let directory = self.directory.clone();
            tokio::task::spawn_blocking(move || {
                for lock in fs::read_dir(directory).into_iter().flatten().flatten() {
                    let _ = fs::remove_dir_all(lock.path());
                }
            });
        }
    }
}
