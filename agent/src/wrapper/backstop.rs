//! Stopping the command from the wrapper, when the agent should have and has not.

use crate::process::{Census, Members, Progress, Stop};
use crate::settings::Settings;
use onelane_proto::{Decision, Open};
use rustix::process::Signal;

/// Its times are on the boot clock, which counts sleep.
pub struct Backstop {
    pub cause: Decision,
    pub begin_at: u64,
    pub kill_at: u64,
    begun: Option<(Census, Members, Stop)>,
}

impl Backstop {
    pub fn new(cause: Decision, begin_at: u64, kill_at: u64) -> Self {
        Self { cause, begin_at: begin_at.min(kill_at), kill_at, begun: None }
    }

    pub fn has_begun(&self) -> bool {
        self.begun.is_some()
    }

    /// Takes the next step if it is time, and says whether there is nothing more to do.
    pub fn drive(&mut self, now: u64, run_id: &str, open: &Open, settings: &Settings) -> bool {
        if now < self.begin_at {
            return false;
        }
        let signal = Signal::from_named_raw(self.cause.stop_signal()).unwrap_or(Signal::TERM);
        let begin = || (Census::default(), Members::new(run_id, open, &[], 0), Stop::new(signal, self.kill_at));
        let (census, members, stop) = self.begun.get_or_insert_with(begin);
        if census.scan(now).and_then(|scan| members.update(&scan, settings)).is_err() {
            census.forget();
            return false;
        }
        members.find_spare(&settings.spare, true);
        !matches!(stop.drive(now, members), Progress::Going)
    }
}
