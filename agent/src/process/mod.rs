//! Which processes belong to a run, and how they are stopped.

mod census;
mod members;
mod stop;
mod writers;

pub use census::Census;
pub use members::Members;
pub use stop::{Progress, Stop};
pub use writers::{Excused, logs_of, writers};

use crate::os::{self, Facts};
use onelane_proto::Process;
use onelane_proto::text::one_line;
use wildmatch::WildMatch;

/// The process with this pid now, if there is one.
pub fn identify(pid: i32) -> Option<Process> {
    os::inspect(pid).ok()?.filter(Facts::is_alive).map(|facts| facts.process())
}

/// Whether `process` has certainly exited.
pub fn is_gone(process: &Process) -> bool {
    os::inspect(process.pid).is_ok_and(|facts| !facts.is_some_and(|facts| facts.is(process) && facts.is_alive()))
}

/// A process as messages name it. Its arguments may be secret, so they are left out.
pub fn describe(pid: i32) -> String {
    format!("{} (pid {pid})", one_line(&os::names(pid).swap_remove(0)))
}

/// The first few of `all`, for a message.
pub fn list(all: impl IntoIterator<Item = String>) -> String {
    let mut all = all.into_iter();
    let first: Vec<_> = all.by_ref().take(5).collect();
    match all.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

fn is_spare(pid: i32, spare: &[String]) -> bool {
    let names = os::names(pid);
    spare.iter().map(|glob| WildMatch::new(glob)).any(|glob| names.iter().any(|name| glob.matches(name)))
}
