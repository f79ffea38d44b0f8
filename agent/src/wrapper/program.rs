//! Whether a command's program can be executed, and the error if it cannot.

use crate::failure::{CANNOT_EXECUTE, NOT_FOUND, coded};
use anyhow::Result;
use onelane_proto::text::quoted;
use rustix::fs::Access;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

/// Fails as executing `program` would, so that a typo neither waits an hour nor supersedes anyone.
pub fn check_program(program: &OsStr) -> Result<()> {
    let can_execute = |path: &Path| match rustix::fs::access(path, Access::EXEC_OK) {
        Ok(()) if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
        access => access.map_err(io::Error::from),
    };
    let mut error = io::Error::from(ErrorKind::NotFound);
    let directories = match std::env::var_os("PATH") {
        _ if program.is_empty() => Vec::new(),
        _ if program.as_bytes().contains(&b'/') => vec![PathBuf::new()],
        Some(path) => std::env::split_paths(&path).collect(),
        None => return Ok(()),
    };
    for directory in directories {
        match can_execute(&directory.join(program)) {
            Ok(()) => return Ok(()),
            Err(missing) if is_missing(&missing) => {}
            Err(refusal) => error = refusal,
        }
    }
    Err(cannot_execute(program, &error))
}

pub fn cannot_execute(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let program = quoted(&program.to_string_lossy());
    match is_missing(error) {
        true => coded(NOT_FOUND, format!("cannot run {program}: not found")),
        false => coded(CANNOT_EXECUTE, format!("cannot execute {program}: {error}")),
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
