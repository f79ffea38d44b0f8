//! The running command: signals, the terminal and its exit.

use super::{FINAL_OUTCOME_TIMEOUT, HUNG_AGENT_TIMEOUT, Wrapper};
use crate::wrapper::child::ChildChange;
use crate::wrapper::signals::STOP_SIGNALS;
use crate::wrapper::terminal::Interrupt;
use onelane_host::clock::boot_ms;
use onelane_model::agent::{Exited, StoppedFor, WrapperMessage};
use std::time::Duration;

impl Wrapper {
    pub(super) fn on_signal(&mut self, signal: i32) {
        if signal == libc::SIGCHLD {
            self.check_child();
            return;
        }
        if self.story.request.is_call() && self.has_started() {
            self.pass_on(signal);
            return;
        }
        if signal == libc::SIGWINCH {
            return;
        }
        self.cancel_preparation();
        self.connection.send(WrapperMessage::Signalled(signal));
        let is_first = self.signal.is_none();
        self.signal = Some(signal);
        if is_first && self.has_started() {
            self.fallback_stops.expect_stop_for_signal(boot_ms(), signal);
        } else if is_first {
            self.give_up_no_later_than(FINAL_OUTCOME_TIMEOUT);
        }
    }

    /// Leaves it to a call's tool what a signal means. `simctl io … recordVideo`, for one, takes INT as its cue to save.
    fn pass_on(&mut self, signal: i32) {
        let Some(child) = &self.child else { return };
        if STOP_SIGNALS.contains(&signal) {
            self.has_passed_on_stop = true;
            child.signal_group(signal);
        } else {
            child.signal(signal);
        }
    }

    /// Finds out whether the child has been suspended or has exited.
    pub(super) fn check_child(&mut self) {
        let Some(child) = &mut self.child else { return };
        match child.poll() {
            None => {}
            Some(ChildChange::Suspended(signal)) => {
                if let Some(terminal) = &mut self.terminal {
                    terminal.on_command_suspended(child.pid, signal);
                }
            }
            Some(ChildChange::Exited(exited)) => self.on_child_exit(exited),
        }
    }

    fn on_child_exit(&mut self, mut exited: Exited) {
        self.cancel_preparation();
        let had_terminal = self.take_terminal_back();
        exited.interrupted = had_terminal && matches!(exited.signal, Some(libc::SIGINT | libc::SIGQUIT));
        exited.stopped_for = self.fallback_stops.stopped_for();
        if self.has_passed_on_stop && exited.exit_code != 0 && exited.stopped_for.is_none() {
            // The tool was cut short, so its resources are dirty, and what it has left running is stopped.
            exited.stopped_for = Some(StoppedFor::Signal);
        }
        self.exited = Some(exited.clone());
        if exited.exit_code == 0 && self.story.request.provenance.is_some() {
            // A release's success must outlast this process and the agent. If this fails, the agent can still store it.
            let _ = self.try_to_write_exit_file();
        }
        self.connection.send(WrapperMessage::Exited(exited));
        // What the command left running gets the grace to finish, and the grace again to stop.
        let grace = Duration::from_millis(self.open.supervision.grace_ms);
        self.give_up_no_later_than(2 * grace + HUNG_AGENT_TIMEOUT);
    }

    /// Says whether the command had the terminal.
    pub(super) fn take_terminal_back(&self) -> bool {
        match (&self.terminal, &self.child) {
            (Some(terminal), Some(child)) => terminal.take_back(child.pid),
            _ => false,
        }
    }

    /// The Ctrl-C that ended the run, which the calling shell must get too.
    pub(super) fn interrupt(&self) -> Option<Interrupt> {
        match (self.signal, &self.exited) {
            (Some(libc::SIGINT), _) if self.terminal.is_some() => Some(Interrupt::OfWrapper),
            (None, Some(Exited { interrupted: true, signal: Some(libc::SIGINT), .. })) => {
                Some(Interrupt::OfCommandAlone)
            }
            _ => None,
        }
    }
}
