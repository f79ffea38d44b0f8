//! Finding who has a file open for writing under some paths.

use crate::os;
use onelane_proto::text::{fold, one_line};
use std::path::{Path, PathBuf};
use std::{fmt, io};

pub struct Writer {
    pub pid: i32,
    /// `None` if its files could not be listed, so that it may be one.
    pub file: Option<PathBuf>,
}

/// What a search for writers leaves out.
#[derive(Default)]
pub struct Excused<'a> {
    /// Shared helpers.
    pub spare: &'a [String],
    /// Processes that hide their files, if they started before this or are init.
    pub started_before: u64,
    pub files: Vec<PathBuf>,
}

/// The files that a process's stdout and stderr go to.
pub fn logs_of(pid: i32) -> impl Iterator<Item = PathBuf> {
    os::open_files(pid).into_iter().flatten().filter(|file| matches!(file.descriptor, 1 | 2)).map(|file| file.path)
}

/// The processes of the account `uid` that write under `paths`.
pub fn writers(paths: &[PathBuf], uid: u32, excused: &Excused) -> io::Result<Vec<Writer>> {
    // Folding errs towards finding a writer, on a volume that tells case apart.
    let folded = |path: &Path| PathBuf::from(fold(&path.to_string_lossy()));
    let roots: Vec<_> =
        paths.iter().map(|path| folded(&path.canonicalize().unwrap_or_else(|_| path.clone()))).collect();
    let is_under =
        |path: &PathBuf| !excused.files.contains(path) && roots.iter().any(|root| folded(path).starts_with(root));
    let mut found = Vec::new();
    for pid in os::pids()?.into_iter().filter(|&pid| pid != std::process::id() as i32 && os::uid(pid) == Some(uid)) {
        let file = match os::open_files(pid) {
            Ok(files) => {
                files.into_iter().find(|file| file.writing && is_under(&file.path)).map(|file| Some(file.path))
            }
            Err(_) => super::identify(pid)
                .filter(|process| pid > 1 && process.started >= excused.started_before)
                .map(|_| None),
        };
        found.extend(file.filter(|_| !super::is_spare(pid, excused.spare)).map(|file| Writer { pid, file }));
    }
    Ok(found)
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = super::describe(self.pid);
        match &self.file {
            Some(file) => write!(f, "{who} has {} open for writing", one_line(&file.to_string_lossy())),
            None => write!(f, "the open files of {who} cannot be listed"),
        }
    }
}
