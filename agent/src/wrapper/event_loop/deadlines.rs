//! What the wrapper does by itself when the agent is late: stopping the command, and giving up.

use super::{FINAL_OUTCOME_TIMEOUT, Wrapper};
use crate::failure;
use crate::os::System;
use onelane_agent_core::processes::{Helpers, Watcher};
use onelane_host::clock::{boot_ms, unix_ms};
use onelane_model::{Decision, Ending, Event};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const SHORTEST_STOP_CHECK_INTERVAL_MS: u64 = 20;
/// Timers pause during sleep and the boot clock does not, so the wrapper reads that clock at least this often.
const LONGEST_STOP_CHECK_INTERVAL_MS: u64 = 250;

impl Wrapper {
    pub(super) fn next_deadline(&self) -> Instant {
        let deadlines = [self.next_stop_check_at(), self.give_up_at, self.display.reminder_at()];
        let earliest = deadlines.into_iter().flatten().min();
        earliest.unwrap_or_else(|| Instant::now() + Duration::from_secs(3600))
    }

    fn next_stop_check_at(&self) -> Option<Instant> {
        let delay_ms = self.fallback_stops.due_at_ms()?.saturating_sub(boot_ms());
        let delay_ms = delay_ms.clamp(SHORTEST_STOP_CHECK_INTERVAL_MS, LONGEST_STOP_CHECK_INTERVAL_MS);
        Some(Instant::now() + Duration::from_millis(delay_ms))
    }

    fn drive_fallback_stops(&mut self) {
        let now_ms = boot_ms();
        let new_watcher = || Watcher::new(Helpers::new(&self.settings.spare), self.settings.read_environments);
        self.fallback_stops.drive(now_ms, new_watcher, |watcher, watches| watcher.look(now_ms, watches, &System));
    }

    pub(super) fn on_deadline(&mut self) {
        if self.has_started() {
            self.drive_fallback_stops();
        }
        if self.fallback_stops.has_finished() {
            self.give_up_no_later_than(FINAL_OUTCOME_TIMEOUT);
        }
        let now = Instant::now();
        match self.give_up_at {
            // The wrapper was suspended past the deadline, so the agent's answer may be waiting unread.
            Some(at) if at + FINAL_OUTCOME_TIMEOUT < now => self.give_up_no_sooner_than(FINAL_OUTCOME_TIMEOUT),
            Some(at) if at <= now => {
                let log = self.settings.home.join("agent.log");
                self.give_up(format!("the agent does not answer; see {}", log.display()));
            }
            _ => self.display.remind_if_due(&self.story),
        }
    }

    pub(super) fn give_up_no_later_than(&mut self, timeout: Duration) {
        let latest = Instant::now() + timeout;
        self.give_up_at = Some(self.give_up_at.map_or(latest, |at| at.min(latest)));
    }

    pub(super) fn give_up_no_sooner_than(&mut self, timeout: Duration) {
        if let Some(at) = self.give_up_at {
            self.give_up_at = Some(at.max(Instant::now() + timeout));
        }
    }

    /// Ends the run without the agent's word, which did not come because of `cause`.
    pub(super) fn give_up(&mut self, cause: String) {
        if !self.has_started() {
            self.end_unstarted(cause);
            return;
        }
        self.check_child();
        self.write_exit_file();
        self.display.say(format!("{cause}\n  the run's locks stay until an agent has seen its processes go"));
        self.end_without_agent();
    }

    pub(super) fn end_unstarted(&mut self, cause: String) {
        let ending = match self.signal {
            Some(signal) => Ending::signalled(signal),
            None => Ending::error(failure::OTHER, cause),
        };
        self.record(Decision::new(unix_ms(), Event::Ended(ending)));
    }

    /// Ends the story as the agent will, from what the wrapper knows.
    pub(super) fn end_without_agent(&mut self) {
        self.check_child();
        let ending = if let Some(cause) = self.story.stop_cause() {
            cause.clone()
        } else if let Some(signal) = self.signal {
            Ending::signalled(signal)
        } else if let Some(exited) = &self.exited {
            exited.cancellation(false).unwrap_or_else(|| exited.ending())
        } else {
            Ending::error(failure::OTHER, "the command will not end")
        };
        self.record(Decision::new(unix_ms(), Event::Ended(ending)));
    }

    /// Stops a command that is still running when its run is over. No agent watches such a command, and its
    /// locks may already be another run's.
    pub(super) async fn stop_abandoned_command(&mut self) {
        self.check_child();
        // An agent goes on watching a stuck run, and a stop that has finished has nothing more to try.
        let is_stuck = self.story.decisions.iter().any(|decision| matches!(decision.event, Event::Stuck { .. }));
        if !self.is_command_running() || is_stuck || self.fallback_stops.has_finished() {
            return;
        }
        self.display.say("the run is over, but its command is still running; stopping it".to_owned());
        self.fallback_stops.stop_now(boot_ms());
        while let Some(at) = self.next_stop_check_at()
            && !self.fallback_stops.has_finished()
        {
            sleep_until(at).await;
            self.drive_fallback_stops();
        }
        self.check_child();
    }
}
