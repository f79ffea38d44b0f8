//! `onelane gate --reserve`: waiting in a target's line with no agent, for a ticket that a run on a Mac can use.

use super::outcome::OutcomeFlags;
use super::rpc::{Fleet, GateLink, block_on};
use super::run::show_warnings;
use crate::settings::Settings;
use crate::wrapper::{ProgressDisplay, Signals};
use crate::{failure, output, plan};
use anyhow::{Result, bail};
use onelane_host::clock::unix_ms;
use onelane_host::config::Span;
use onelane_model::{Blocker, BusyReason, CancelReason, Decision, Ending, Event, GateCall, GateKey, GateStep};
use onelane_model::{Outcome, Published, Request, Resource, Rule, Story, Wait};
use serde::Serialize;
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout};

/// How long a gate that tries once waits for the coordinator's answer, as a run does.
const ONE_TRY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a gate that leaves tries to tell the leader so. If it cannot, the leader finds it gone.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// A gate that has heard of its grant tries to accept it for this long, even if its time to wait is up.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Order {
    pub options: plan::Options,
    pub claim_within: Span,
    pub json: bool,
}

#[derive(Serialize)]
struct TicketJson<'a> {
    ticket: String,
    targets: Vec<&'a str>,
    claim_within_ms: Option<u64>,
}

/// A gate while it waits.
struct Gate {
    key: GateKey,
    story: Story,
    display: ProgressDisplay,
    /// What the leader or an outage last said is in the way.
    blockers: Vec<Blocker>,
}

pub fn run(order: &Order, outcome: &OutcomeFlags) -> i32 {
    if let Err(error) = outcome.prepare() {
        return failure::report(&error);
    }
    outcome.report(Settings::load().and_then(|settings| block_on(reserve(order, settings))))
}

async fn reserve(order: &Order, mut settings: Settings) -> Result<Story> {
    Fleet::required(&mut settings).await?;
    let key = GateKey::random();
    let plan = plan::plan_reservation(key.reservation_id(), &order.options, order.claim_within, &settings)?;
    show_warnings(&plan.warnings);
    let mut gate = Gate { key, story: Story::new(plan.request), display: ProgressDisplay::default(), blockers: vec![] };
    let ending = gate.wait(&mut GateLink::new(&settings)).await?;
    if ending.succeeded() {
        let request = &gate.story.request;
        let json = || TicketJson {
            ticket: request.id.to_string(),
            targets: request.targets().map(Resource::name).collect(),
            claim_within_ms: request.claim_within_ms,
        };
        output::report(order.json, json, || request.id.to_string());
    }
    gate.record(Event::Ended(ending));
    Ok(gate.story)
}

impl Gate {
    /// Waits until the reservation is the job's or is over. For the gate itself, getting it is success.
    async fn wait(&mut self, link: &mut GateLink) -> Result<Ending> {
        let mut signals = Signals::listen(false)?;
        let request = &self.story.request;
        let wait = if request.tries_once() { ONE_TRY_TIMEOUT } else { Duration::from_millis(request.wait_ms) };
        let deadline = Instant::now() + wait;
        let mut step = GateStep::Wait;
        loop {
            let call = self.call(step);
            let give_up_at =
                if step == GateStep::Accept { deadline.max(Instant::now() + ACCEPT_TIMEOUT) } else { deadline };
            let answer = tokio::select! {
                biased;
                signal = stop_signal(&mut signals) => Err(GateStep::Signalled(signal)),
                answer = link.call(&call, |cause| self.show_outage(cause)) => Ok(answer?.event),
                () = sleep_until(give_up_at) => Err(GateStep::TimeOut),
            };
            step = match answer {
                Err(farewell) => return Ok(self.leave(link, farewell).await),
                Ok(Event::Waiting(wait)) => {
                    self.show_wait(wait);
                    GateStep::Wait
                }
                Ok(Event::Granted(grant)) if step == GateStep::Accept => {
                    self.record(Event::Granted(grant));
                    return Ok(Ending { published: Some(Published::No), ..Ending::ran(0) });
                }
                Ok(Event::Granted(_)) => GateStep::Accept,
                Ok(Event::Ended(ending)) if ending.outcome == Outcome::Cancelled(CancelReason::WrapperGone) => {
                    self.join_again();
                    GateStep::Wait
                }
                Ok(Event::Ended(ending)) => return Ok(ending),
                Ok(other) => bail!("the coordinator answered with a decision that no gate gets: {}", other.word()),
            };
        }
    }

    fn call(&self, step: GateStep) -> GateCall {
        GateCall { key: self.key.clone(), request: self.story.request.clone(), step }
    }

    /// Gives up the place in line, and returns the gate's ending.
    async fn leave(&self, link: &mut GateLink, step: GateStep) -> Ending {
        let answer = timeout(FAREWELL_TIMEOUT, link.call(&self.call(step), |_| {})).await;
        if let GateStep::Signalled(signal) = step {
            return Ending::signalled(signal);
        }
        if let Ok(Ok(Decision { event: Event::Ended(ending), .. })) = answer
            && matches!(
                ending.outcome,
                Outcome::Busy(_) | Outcome::Skipped(_) | Outcome::Superseded(_) | Outcome::Refused(_)
            )
        {
            return ending;
        }
        let has_waited_in_line = self.blockers.first().is_some_and(|first| first.run_id.is_some());
        let reason = if has_waited_in_line { BusyReason::WaitTimeout } else { BusyReason::FleetUnreachable };
        let mut blockers = self.blockers.clone();
        if blockers.is_empty() {
            blockers.push(self.outage("the time to wait has run out".into()));
        }
        Ending::busy(reason).because_of(blockers)
    }

    /// Starts over with a new reservation, since the leader has ended the last for the gate's silence.
    fn join_again(&mut self) {
        self.display.say("this gate was out of touch for so long that it lost its place, so it queues again".into());
        self.key = GateKey::random();
        self.story.request = Request { id: self.key.reservation_id(), ..self.story.request.clone() };
    }

    fn show_outage(&mut self, cause: String) {
        self.show_wait(Wait { blockers: vec![self.outage(cause)], position: None });
    }

    fn outage(&self, cause: String) -> Blocker {
        Blocker::new(Rule::Unreachable, self.story.request.main_resource().map(Resource::label), cause)
    }

    fn show_wait(&mut self, wait: Wait) {
        // An answer comes every few seconds, which is often enough for a reminder.
        self.display.remind_if_due(&self.story);
        if !wait.blockers.is_empty() {
            self.blockers.clone_from(&wait.blockers);
            self.record(Event::Waiting(wait));
        }
    }

    fn record(&mut self, event: Event) {
        let decision = Decision::new(unix_ms(), event);
        self.display.show(&self.story, &decision);
        if self.story.is_news(&decision.event) {
            self.story.push(decision);
        }
    }
}

async fn stop_signal(signals: &mut Signals) -> i32 {
    loop {
        let signal = signals.next().await;
        if signal != libc::SIGCHLD {
            return signal;
        }
    }
}
