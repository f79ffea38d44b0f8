//! From a grant to the start of the command.

use super::{HUNG_AGENT_TIMEOUT, Wrapper};
use crate::copies::{CopyFolder, CopyRequest, GrantedCopy, PreparationError};
use crate::plan;
use crate::wrapper::copy_preparation::{CopyPreparation, Prepared};
use onelane_host::clock::{boot_ms, unix_ms};
use onelane_model::agent::Attempt;
use onelane_model::text::quoted;
use onelane_model::{Decision, Event, Grant};
use std::time::Duration;
use tokio::time::Instant;

impl Wrapper {
    pub(super) fn on_grant(&mut self, grant: Grant, at_ms: u64) {
        if self.has_started() || self.signal.is_some() || self.exited.is_some() || self.preparation.is_some() {
            return;
        }
        if self.permit.is_revoked() {
            return self.ask_again();
        }
        let requests = self.copy_plan.to_prepare(&grant);
        if requests.is_empty() {
            self.start(grant, at_ms, &[]);
        } else {
            self.prepare_copies(requests, grant, at_ms);
        }
    }

    /// The permit is used first. Otherwise a wrapper that is suspended could lose its slot, and go on to erase it.
    fn prepare_copies(&mut self, requests: Vec<CopyRequest>, grant: Grant, at_ms: u64) {
        if !self.permit.redeem() {
            return self.ask_again();
        }
        self.display.stop_waiting();
        for request in &requests {
            if !request.is_shared && !self.story.request.is_call() {
                let name = quoted(&request.originals[0].name);
                self.display.say(format!("{name} is taken, so this run gets a copy of it (copy {})", request.slot));
            }
        }
        let folder = CopyFolder::of(&self.settings.home);
        self.preparation = Some(CopyPreparation::start(folder, self.story.request.id, requests, grant, at_ms));
        // Each call of simctl has a time limit of its own.
        self.give_up_at = None;
    }

    pub(super) fn on_prepared(&mut self, prepared: Prepared) {
        let Some(preparation) = &self.preparation else { return };
        let (grant, at_ms) = (preparation.grant.clone(), preparation.granted_at_ms);
        self.cancel_preparation();
        match prepared {
            // The lease has run out meanwhile, and the agent has yet to say so.
            Ok(_) if self.fallback_stops.due_at_ms().is_some_and(|due_at_ms| due_at_ms <= boot_ms()) => {
                self.ask_again()
            }
            Ok(copies) => self.start(grant, at_ms, &copies),
            Err(error) => {
                let cause = error.to_string();
                if matches!(error, PreparationError::Failed(_)) {
                    CopyFolder::of(&self.settings.home).note_failure(unix_ms(), &cause);
                }
                self.display.say(format!("cannot get a copy, so this run waits for the simulator itself: {cause}"));
                self.copy_plan.give_up(&mut self.open.request, &cause);
                self.ask_again();
            }
        }
    }

    /// Ends any work on a copy, after which the wrapper depends on the agent again.
    pub(super) fn cancel_preparation(&mut self) {
        if self.preparation.take().is_some() && self.give_up_at.is_none() {
            let wait = Duration::from_millis(self.story.request.wait_ms);
            self.give_up_at = Some(Instant::now() + wait + HUNG_AGENT_TIMEOUT);
        }
    }

    /// Uses a grant whose copies, if it has any, are `prepared`.
    fn start(&mut self, grant: Grant, at_ms: u64, prepared: &[GrantedCopy]) {
        self.copies = self.copy_plan.copies_in(&grant, prepared);
        // All that takes time comes first. A wrapper that is suspended between using its permit and releasing its
        // child keeps the grant until it is continued.
        let granted = Decision::new(at_ms, Event::Granted(grant.clone()));
        self.display.show(&self.story, &granted);
        if let Some(child) = &mut self.child {
            let variables = plan::command_variables(&self.story.request, &grant, &self.copies);
            if let Some(terminal) = &self.terminal {
                terminal.hand_over(child.pid);
            }
            if !self.permit.redeem() {
                self.take_terminal_back();
                return self.ask_again();
            }
            child.release(&variables);
        }
        self.story.push(granted);
        self.open.attempt = Attempt::Again { started: Some(grant) };
        self.give_up_at = None;
    }

    /// The agent took a grant back while the wrapper was suspended. Whatever else is unread on this connection may be
    /// as stale, so the wrapper asks anew where it stands.
    fn ask_again(&mut self) {
        self.give_up_no_sooner_than(HUNG_AGENT_TIMEOUT);
        self.reconnect(Duration::ZERO);
    }
}
