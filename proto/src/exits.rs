//! How a command's exit becomes its run's ending.

use crate::{Decision, Exited, Outcome, Reason};
use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

const TERM: i32 = 15;

impl Exited {
    pub fn from_wait_status(status: i32) -> Self {
        let status = ExitStatus::from_raw(status);
        let signal = status.signal().unwrap_or(0);
        Self { exit_code: status.code().unwrap_or(128 + signal), signal, ..Self::default() }
    }

    /// The ending of a run that nothing stopped.
    pub fn ending(&self, now: u64) -> Decision {
        if self.error.is_empty() {
            Decision::ran(self.exit_code, now)
        } else {
            Decision::error(self.exit_code, &self.error, now)
        }
    }

    /// The ending, if the exit shows that the run was cancelled. A command that
    /// goes while `parked` can only have been signalled.
    pub fn cancellation(&self, parked: bool, now: u64) -> Option<Decision> {
        let reason = match self.stopped_for() {
            Reason::Unspecified if self.interrupted || parked => Reason::Signal,
            Reason::Unspecified => return None,
            reason => reason,
        };
        let exit_code = if self.signal == 0 { 128 + TERM } else { self.exit_code };
        Some(Decision { exit_code, ..Decision::ended(Outcome::Cancelled, reason, now) })
    }
}

impl Decision {
    /// The cause of a run whose wrapper got `signal`.
    pub fn signalled(signal: i32, now: u64) -> Self {
        Self { exit_code: 128 + signal.clamp(1, 64), ..Self::ended(Outcome::Cancelled, Reason::Signal, now) }
    }

    /// The first signal for a command that is stopped for this cause.
    pub fn stop_signal(&self) -> i32 {
        if self.reason() == Reason::Signal { self.exit_code - 128 } else { TERM }
    }
}
