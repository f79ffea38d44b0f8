//! What the agent tells the wrapper, and the connection that it comes on.

use super::{HUNG_AGENT_TIMEOUT, Wrapper};
use crate::wrapper::agent_connection::{AgentConnection, ConnectionError};
use onelane_host::clock::boot_ms;
use onelane_model::agent::{Attempt, RunUpdate, WrapperMessage};
use onelane_model::{Decision, Ending, Event, Request};
use std::time::Duration;
use tokio::time::Instant;

/// A wrapper with no running command tries for this long to get an agent back.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_RECONNECT_DELAY: Duration = Duration::from_millis(5);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);

impl Wrapper {
    pub(super) fn on_update(&mut self, update: RunUpdate) {
        self.disconnected_since = None;
        if matches!(self.open.attempt, Attempt::First(_)) {
            self.open.attempt = Attempt::Again { started: None };
        }
        match update {
            RunUpdate::Admitted(request) => self.on_admitted(*request),
            // Other programs read what a shimmed tool prints, so a call says only what has kept it from its work.
            RunUpdate::Notice(_) if self.story.request.is_call() => {}
            RunUpdate::Notice(notice) => self.display.say(notice),
            RunUpdate::Lease(lease) => {
                self.fallback_stops.renew_lease(boot_ms(), lease, self.story.stop_cause().is_some())
            }
            RunUpdate::Decision(decision) => self.on_decision(decision),
            RunUpdate::PassThrough if self.has_started() => {}
            RunUpdate::PassThrough if self.signal.is_some() => self.end_without_agent(),
            RunUpdate::PassThrough => self.passes_through = true,
            RunUpdate::Unrecorded(cause) => self.on_unrecorded(&cause),
        }
    }

    /// The agent gives a call the wait of the run around it, which messages and the wrapper's own limit must follow.
    fn on_admitted(&mut self, request: Request) {
        if request.wait_ms > self.story.request.wait_ms {
            self.give_up_no_sooner_than(Duration::from_millis(request.wait_ms) + HUNG_AGENT_TIMEOUT);
        }
        self.story.request.wait_ms = request.wait_ms;
        self.open.request = request;
    }

    fn on_decision(&mut self, decision: Decision) {
        match &decision.event {
            Event::Waiting(_) => {
                // The permit comes before the message, since a person who reads that may press Ctrl-Z.
                if self.child.is_some() && !self.has_started() {
                    self.permit.make();
                }
                self.record(decision);
            }
            Event::Granted(grant) => self.on_grant(grant.clone(), decision.at_ms),
            Event::Stopping(_) => {
                self.cancel_preparation();
                // An agent repeats the cause on each new connection.
                if self.story.stop_cause().is_none() {
                    self.fallback_stops.defer_to_agent();
                    self.record(decision);
                }
            }
            Event::Stuck { .. } => {
                // The run keeps its locks, but its wrapper leaves: what is stuck may be waiting for the job to end.
                self.record(decision);
                // The agent says this even if it could not store the command's exit.
                self.check_child();
                self.write_exit_file();
                self.end_without_agent();
            }
            Event::Ended(_) => {
                self.remove_late_exit_file();
                self.record(decision);
            }
            Event::Reserved
            | Event::Yielded { .. }
            | Event::Protected
            | Event::Published
            | Event::Kept(_)
            | Event::Collided(_)
            | Event::Takeover(_)
            | Event::Uploading(_)
            | Event::Lost { .. } => {
                self.record(decision);
            }
        }
    }

    fn on_unrecorded(&mut self, cause: &str) {
        let message = format!("the run's result is not recorded: {cause}");
        if !self.has_started() {
            self.end_unstarted(message);
            return;
        }
        self.check_child();
        self.display.say(message);
        self.write_exit_file();
        self.end_without_agent();
    }

    /// A wrapper whose command is running never stops trying to reach an agent.
    pub(super) fn on_connection_error(&mut self, error: ConnectionError) {
        let disconnected_for = self.disconnected_since.get_or_insert_with(Instant::now).elapsed();
        let mut delay = disconnected_for.clamp(SHORTEST_RECONNECT_DELAY, LONGEST_RECONNECT_DELAY);
        let is_hopeless = match error {
            ConnectionError::NoAgent(_) => matches!(self.open.attempt, Attempt::First(_)),
            ConnectionError::Dropped(_) => false,
            ConnectionError::Unreadable(_) => {
                delay = LONGEST_RECONNECT_DELAY;
                true
            }
        };
        if !self.is_command_running() && (is_hopeless || disconnected_for > RECONNECT_TIMEOUT) {
            self.give_up(error.to_string());
        } else {
            self.reconnect(delay);
        }
    }

    /// Replaces the connection. The next agent finds the run in its journal, or else takes this wrapper's word.
    pub(super) fn reconnect(&mut self, delay: Duration) {
        // A new agent takes back a grant on which the command has not started.
        self.cancel_preparation();
        self.connection = AgentConnection::open(self.settings.home.clone(), delay);
        // No grant of the old connection can be read now, and a new agent deletes every permit.
        self.permit.discard();
        self.connection.send(WrapperMessage::Open(Box::new(self.open.clone())));
        // A damaged journal can lose a stop, and the command's exit would then pass for its own outcome.
        let known_stop = self.story.stop_cause().filter(|_| self.has_started());
        if let Some(signal) = self.signal.or(known_stop.map(Ending::stop_signal)) {
            self.connection.send(WrapperMessage::Signalled(signal));
        }
        if let Some(exited) = &self.exited {
            self.connection.send(WrapperMessage::Exited(exited.clone()));
        }
    }
}
