//! The wrapper: the `onelane run` or `onelane acquire` process that a job starts.
//!
//! The wrapper starts the command itself, so the command keeps the job's environment, streams, terminal and
//! keychain. The agent decides when the command may start, watches its processes and stops them.

mod agent_connection;
mod child;
mod copy_preparation;
mod event_loop;
mod observation;
mod permit;
mod program;
mod progress;
mod registration;
mod signals;
mod terminal;

pub use child::{ChildSpec, GatedChild, open_marker};
pub use event_loop::{Wrapped, wrap};
pub use observation::observe;
pub use program::{cannot_execute, check_program};
pub use progress::ProgressDisplay;
pub use registration::Registration;
pub use signals::Signals;
pub use terminal::{Interrupt, Terminal};
