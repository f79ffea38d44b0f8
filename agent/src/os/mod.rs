//! What onelane asks of the operating system. No decision is made here, so the
//! tests on Linux prove the logic that runs on a Mac.
#![allow(unsafe_code)]

mod account;
mod facts;
mod posix;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
pub mod volume;

pub use account::account;
pub use facts::{Facts, Life, OpenFile};
pub use posix::*;
pub use system::{boot_id, environment, inspect, machine_id, open_files, pids, uid};

/// What a process may be called: its program, its first argument alone and
/// with the second, and for a JVM, each argument that could be its main class.
pub fn names(pid: i32) -> Vec<String> {
    let facts::Launch { program, arguments } = system::launch(pid);
    let mut names = vec![program];
    if let Some((first, rest)) = arguments.split_first() {
        let name = first.rsplit('/').next().unwrap_or(first);
        names.push(name.to_owned());
        names.extend(rest.first().map(|second| format!("{name} {second}")));
        names.extend(rest.iter().filter(|argument| name == "java" && !argument.starts_with('-')).cloned());
    }
    names
}
