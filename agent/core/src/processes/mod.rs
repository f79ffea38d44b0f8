//! Which processes belong to a run, and how they are stopped.
//!
//! Everything here sees the machine only through a [`ProcessTable`]. The agent gives it the real one, on a thread
//! that may block, and the simulation gives it one that behaves as macOS does.

mod ancestry;
mod groups;
mod members;
mod names;
mod scanner;
mod stop;
mod survivors;
mod table;
mod vitals;
mod watcher;
mod writers;

pub use ancestry::{Ancestor, trace_ancestry};
pub use names::{Helpers, describe, list};
pub use survivors::{Activity, Survivor, find_earlier_agents, find_survivors};
pub use table::{Facts, KILL, Life, OpenFile, ProcessTable, Recipient, TERM};
pub use vitals::{Liveness, Vitals, liveness};
pub use watcher::{Leftover, Observation, Remains, Stage, Watch, Watcher};
pub use writers::{Suspects, Writer, WriterSearch, find_writers};
