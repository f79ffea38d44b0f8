//! The wrapper's one loop, which owns its signals, its command's exit, the agent's updates and all deadlines.

mod command;
mod deadlines;
mod exit_file;
mod starting;
mod updates;

use super::agent_connection::AgentConnection;
use super::child::GatedChild;
use super::copy_preparation::CopyPreparation;
use super::permit::Permit;
use super::progress::ProgressDisplay;
use super::registration::Registration;
use super::signals::Signals;
use super::terminal::{Interrupt, Terminal};
use crate::copies::GrantedCopy;
use crate::plan;
use crate::settings::Settings;
use onelane_agent_core::FallbackStops;
use onelane_model::agent::{Attempt, Exited, Open, WrapperMessage};
use onelane_model::{Decision, Story};
use std::fs;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// The agent gets this much longer than a step should take, before the wrapper takes it to be hung.
const HUNG_AGENT_TIMEOUT: Duration = Duration::from_secs(15);
/// A wrapper that has nothing left to do waits this long to hear how its run ended.
const FINAL_OUTCOME_TIMEOUT: Duration = Duration::from_secs(5);

/// How a run went, as its wrapper saw it.
pub struct Wrapped {
    pub story: Story,
    /// Set if INT ended the run at a terminal.
    pub interrupted: Option<Interrupt>,
    /// How the command exited, if it was started and has.
    pub exited: Option<Exited>,
    /// The agent said that this call needs no lock. Its tool has not been run, and its story has no ending.
    pub passes_through: bool,
    /// The devices in the slots that it was granted.
    pub copies: Vec<GrantedCopy>,
}

/// Takes a run from its request to its end. A hold has no `child`, and is taken only as far as its grant.
pub fn wrap(
    settings: Settings,
    registration: Registration,
    child: Option<GatedChild>,
    terminal: Option<Terminal>,
) -> anyhow::Result<Wrapped> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let signals = Signals::listen(registration.request.is_call())?;
        Ok(Wrapper::new(settings, registration, child, terminal).run(signals).await)
    })
}

struct Wrapper {
    settings: Settings,
    /// What the wrapper sends first on each connection. It follows what the agents have answered.
    open: Open,
    story: Story,
    connection: AgentConnection,
    child: Option<GatedChild>,
    terminal: Option<Terminal>,
    permit: Permit,
    display: ProgressDisplay,
    fallback_stops: FallbackStops,
    copy_plan: plan::CopyPlan,
    /// It is set from a grant that has a slot until the copy is ready. The command has not started meanwhile.
    preparation: Option<CopyPreparation>,
    copies: Vec<GrantedCopy>,
    /// The latest signal that asked the wrapper to stop.
    signal: Option<i32>,
    /// A call's tool has been sent a signal that would have stopped a run.
    has_passed_on_stop: bool,
    passes_through: bool,
    exited: Option<Exited>,
    has_exit_file: bool,
    /// When the wrapper stops waiting for the agent.
    give_up_at: Option<Instant>,
    /// Set from the break of a connection until an agent answers again.
    disconnected_since: Option<Instant>,
}

impl Wrapper {
    fn new(
        settings: Settings,
        mut registration: Registration,
        child: Option<GatedChild>,
        terminal: Option<Terminal>,
    ) -> Self {
        let copy_plan = std::mem::take(&mut registration.copies);
        let open = registration.into_open(&settings);
        let (request, supervision) = (open.request.clone(), open.supervision);
        let mut connection = AgentConnection::open(settings.home.clone(), Duration::ZERO);
        connection.send(WrapperMessage::Open(Box::new(open.clone())));
        Self {
            open,
            connection,
            child,
            terminal,
            permit: Permit::new(settings.permit(request.id)),
            display: ProgressDisplay::default(),
            fallback_stops: FallbackStops::new(request.id, supervision),
            copy_plan,
            preparation: None,
            copies: Vec::new(),
            signal: None,
            has_passed_on_stop: false,
            passes_through: false,
            exited: None,
            has_exit_file: false,
            give_up_at: Some(Instant::now() + Duration::from_millis(request.wait_ms) + HUNG_AGENT_TIMEOUT),
            disconnected_since: None,
            story: Story::new(request),
            settings,
        }
    }

    async fn run(mut self, mut signals: Signals) -> Wrapped {
        // The child may have been signalled before there was a handler for SIGCHLD.
        self.check_child();
        while !self.is_done() {
            let deadline = self.next_deadline();
            tokio::select! {
                biased;
                signal = signals.next() => self.on_signal(signal),
                update = self.connection.next() => match update {
                    Ok(update) => self.on_update(update),
                    Err(error) => self.on_connection_error(error),
                },
                prepared = CopyPreparation::result_of(&mut self.preparation) => self.on_prepared(prepared),
                () = sleep_until(deadline) => self.on_deadline(),
            }
        }
        self.preparation = None;
        self.stop_abandoned_command().await;
        if !self.has_started() {
            if let Some(child) = &mut self.child {
                child.discard();
            }
            let _ = fs::remove_file(self.settings.marker(self.story.request.id));
        }
        self.take_terminal_back();
        if self.child.is_none() {
            signals.stop_listening();
        }
        let exited = if self.has_started() { self.exited.clone() } else { None };
        let (interrupted, passes_through) = (self.interrupt(), self.passes_through);
        Wrapped { interrupted, exited, passes_through, story: self.story, copies: self.copies }
    }

    fn is_done(&self) -> bool {
        let is_granted_hold = self.child.is_none() && self.has_started();
        self.story.ending().is_some() || is_granted_hold || self.passes_through
    }

    fn has_started(&self) -> bool {
        matches!(self.open.attempt, Attempt::Again { started: Some(_) })
    }

    fn is_command_running(&self) -> bool {
        self.child.is_some() && self.has_started() && self.exited.is_none()
    }

    /// Shows a decision to the user, and adds it to the story.
    fn record(&mut self, decision: Decision) {
        self.display.show(&self.story, &decision);
        if self.story.is_news(&decision.event) {
            self.story.push(decision);
        }
    }
}
