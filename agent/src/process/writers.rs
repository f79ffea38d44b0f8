//! Finding who has a file open for writing under some paths.

use crate::os::{self, OpenFile};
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
    /// Files and pipes, and whatever is written by those that read the pipes, such as `tee`.
    pub logs: Vec<PathBuf>,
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
    let pids = os::pids()?.into_iter().filter(|&pid| pid != std::process::id() as i32 && os::uid(pid) == Some(uid));
    let all: Vec<_> = pids.map(|pid| (pid, os::open_files(pid))).collect();
    let logs = downstream(&excused.logs, all.iter().filter_map(|(_, files)| files.as_deref().ok()).collect());
    let counts = |file: &OpenFile| {
        file.writing && !logs.contains(&file.path) && roots.iter().any(|root| folded(&file.path).starts_with(root))
    };
    let writer = |(pid, files): (i32, io::Result<Vec<OpenFile>>)| match files {
        Ok(files) => files.into_iter().find(counts).map(|file| Writer { pid, file: Some(file.path) }),
        Err(_) => {
            let hidden = super::identify(pid).filter(|process| pid > 1 && process.started >= excused.started_before);
            hidden.map(|_| Writer { pid, file: None })
        }
    };
    Ok(all.into_iter().filter_map(writer).filter(|writer| !super::is_spare(writer.pid, excused.spare)).collect())
}

/// `logs`, and where they go on to through each stage of a pipeline.
fn downstream(logs: &[PathBuf], mut processes: Vec<&[OpenFile]>) -> Vec<PathBuf> {
    let mut logs = logs.to_vec();
    loop {
        let reads_a_log = |file: &OpenFile| file.descriptor == 0 && file.is_pipe() && logs.contains(&file.path);
        let Some(stage) = processes.iter().position(|files| files.iter().any(reads_a_log)) else { return logs };
        logs.extend(processes.swap_remove(stage).iter().filter(|file| file.writing).map(|file| file.path.clone()));
    }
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
