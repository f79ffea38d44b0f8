//! Wrappers' connections: a new run, a return after a broken connection, a signal, an exit.

use super::{Agent, scopes};
use crate::journal_gate::Gated;
use crate::processes::Ancestor;
use crate::run::{Announcement, Boot, Delivery, FleetState, Phase, Run, Step, Waiter, grants};
use crate::task_counter::TaskNumber;
use crate::{ConnectionId, Effect, HistoryTask, Opened, Probe, Task, enclosing, nesting};
use onelane_model::agent::{Attempt, Exited, Open, Process, RunUpdate, Supervision};
use onelane_model::{Blocker, BusyReason, Decision, Ending, Event, Grant, PROTOCOL, Request, Resource, Rule, RunId};
use onelane_model::{Story, Wait, accepts_protocol, limits};

/// A broken connection is checked for a dead wrapper after this long, by when a dying one is gone.
const AFTER_DISCONNECT_MS: u64 = 20;

/// The wrappers whose runs are not known yet, in the order in which they connected.
#[derive(Default)]
pub struct Arrivals(Vec<Arrival>);

struct Arrival {
    connection: ConnectionId,
    opened: Opened,
    at_ms: u64,
    /// The last of the tasks whose results it needs.
    after: TaskNumber,
    ancestry: Vec<Ancestor>,
    /// It is a call that has not started, and whose job's process has gone.
    has_lost_its_job: bool,
    past: Past,
    /// What the wrapper has said since it connected.
    news: Vec<News>,
    was_told_to_wait: bool,
}

/// What history knows of an arrival's run.
enum Past {
    BeingLookedUp,
    None,
    Ended(Decision),
}

pub enum News {
    Signalled(i32),
    Exited(Exited),
    Disconnected,
}

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note_job_gone(&mut self, run: RunId) {
        for arrival in self.0.iter_mut().filter(|arrival| arrival.opened.open.request.id == run) {
            arrival.has_lost_its_job = true;
        }
    }

    pub fn note_past(&mut self, connection: ConnectionId, ending: Option<Decision>) {
        if let Some(arrival) = self.find(connection) {
            arrival.past = ending.map_or(Past::None, Past::Ended);
        }
    }

    /// Whether a wrapper has come back with a run that is not known yet. It may have started.
    pub fn has_returning(&self) -> bool {
        self.0.iter().any(|arrival| !arrival.is_first())
    }

    fn find(&mut self, connection: ConnectionId) -> Option<&mut Arrival> {
        self.0.iter_mut().find(|arrival| arrival.connection == connection)
    }
}

impl Arrival {
    fn is_first(&self) -> bool {
        matches!(self.opened.open.attempt, Attempt::First(_))
    }

    /// The job's process of a call that has yet to start, if that is no longer above its wrapper.
    fn missing_job_process(&self) -> Option<Process> {
        let Open { request, attempt, job_process, .. } = &self.opened.open;
        if !request.is_call() || request.is_observed() || matches!(attempt, Attempt::Again { started: Some(_) }) {
            return None;
        }
        job_process.filter(|process| !nesting::descends_from(&self.ancestry, process))
    }
}

impl Agent {
    pub(super) fn on_opened(&mut self, connection: ConnectionId, opened: Opened) {
        let Open { request, supervision, .. } = &opened.open;
        let (id, is_hold, wrapper) = (request.id, request.is_hold(), supervision.wrapper);
        if let (Some(restart_pause), Some(wrapper)) = (&mut self.restart_pause, wrapper) {
            restart_pause.note_connection(&wrapper);
        }
        if self.runs.get(id).is_some() {
            return self.reattach(id, connection, opened.open);
        }
        let may_open_scope = opened.open.job_process.is_some();
        let age_ms = opened.date_ms.saturating_sub(request.created_at_ms);
        let mut arrival = Arrival {
            connection,
            opened,
            at_ms: self.now,
            after: self.arrivals.0.last().map(|earlier| earlier.after).unwrap_or_default(),
            ancestry: Vec::new(),
            has_lost_its_job: false,
            past: Past::None,
            news: Vec::new(),
            was_told_to_wait: false,
        };
        // A wrapper that no agent has answered may still have been heard by an earlier one, and its run have ended since.
        // If it ran now, the next agent would take the ending in history for that of the running command.
        let is_older_than_agent = self.now.saturating_sub(age_ms) <= self.started_at_ms;
        if !arrival.is_first() || is_older_than_agent {
            arrival.past = Past::BeingLookedUp;
            self.effects.push(Effect::History(HistoryTask::FindEnding { connection, run: id }));
        }
        if !self.foreign_locks.is_empty() {
            // A run that tries once must not be turned away by a lock that has just gone.
            arrival.after = self.begin_task(Task::RecheckForeignLocks);
        }
        if let Some(probe) = self.probe_other_jobs(&arrival.opened.open.request) {
            arrival.after = probe;
        }
        let could_be_nested = self.runs.holders().next().is_some() || self.restart_pause.is_some();
        if let Some(wrapper) = wrapper
            && (is_hold || may_open_scope || could_be_nested)
        {
            arrival.after = self.begin_task(Task::TraceAncestry { run: id, wrapper });
        }
        self.arrivals.0.push(arrival);
    }

    pub(super) fn on_traced(&mut self, run: RunId, ancestry: &[Ancestor]) {
        for index in 0..self.arrivals.0.len() {
            let arrival = &mut self.arrivals.0[index];
            if arrival.opened.open.request.id != run {
                continue;
            }
            arrival.ancestry = ancestry.to_vec();
            if let Some(job_process) = arrival.missing_job_process() {
                let supervision = Supervision { parent: Some(job_process), ..Supervision::default() };
                self.arrivals.0[index].after = self.begin_task(Task::Probe(vec![Probe { run, supervision }]));
            }
        }
    }

    pub(super) fn on_wrapper(&mut self, connection: ConnectionId, news: News) {
        let Some(&id) = self.connections.get(&connection) else {
            if let Some(arrival) = self.arrivals.find(connection) {
                arrival.news.push(news);
            }
            return;
        };
        match news {
            News::Signalled(signal) => self.stop(id, Ending::signalled(signal)),
            News::Exited(exited) => self.on_exit(id, exited),
            News::Disconnected => self.on_disconnected(id, connection),
        }
    }

    /// Admits or refuses each arrival of which all is known.
    pub(super) fn admit_arrivals(&mut self) {
        let mut all = std::mem::take(&mut self.arrivals.0);
        let ready: Vec<Arrival> = all.extract_if(.., |arrival| self.can_admit(arrival)).collect();
        self.arrivals.0 = all;
        self.explain_waits_for_parents();
        for arrival in ready {
            if let Some(wait) = self.wait_for_parent(&arrival)
                && arrival.news.is_empty()
            {
                self.refuse(arrival.connection, Ending::busy(BusyReason::WaitTimeout).because_of(wait.blockers));
                continue;
            }
            // A job's end stops its calls. One that was on its way must not start on what other jobs have built since.
            let is_unknown = self.runs.get(arrival.opened.open.request.id).is_none();
            if arrival.has_lost_its_job && is_unknown && matches!(arrival.past, Past::None) {
                self.refuse(arrival.connection, scopes::end_of_job());
                continue;
            }
            let Arrival { connection, opened, ancestry, past, news, .. } = arrival;
            self.admit(connection, opened, &ancestry, past);
            self.follow_queue();
            for news in news {
                self.on_wrapper(connection, news);
                self.follow_queue();
            }
        }
    }

    fn can_admit(&self, arrival: &Arrival) -> bool {
        if !self.tasks.is_done(arrival.after) || matches!(arrival.past, Past::BeingLookedUp) {
            return false;
        }
        let Some(restart_pause) = &self.restart_pause else { return true };
        if !arrival.is_first() || !arrival.news.is_empty() {
            return true;
        }
        let may_wait = self.now < arrival.at_ms + arrival.opened.open.request.wait_ms;
        let awaits_parent = may_wait && restart_pause.has_unknown_ancestor(&arrival.ancestry);
        !awaits_parent && !restart_pause.is_settling(&self.tasks)
    }

    /// A new run inside a command that is not accounted for would be taken for a stranger, and wait for its own parent.
    /// So it stays out of the queue until that parent is known.
    fn wait_for_parent(&self, arrival: &Arrival) -> Option<Wait> {
        let restart_pause = self.restart_pause.as_ref()?;
        if !arrival.is_first() || !restart_pause.has_unknown_ancestor(&arrival.ancestry) {
            return None;
        }
        let resource = arrival.opened.open.request.main_resource().map(Resource::label);
        Some(Wait {
            blockers: vec![Blocker::new(Rule::Paused, resource, restart_pause.reason_to_pause())],
            position: None,
        })
    }

    fn explain_waits_for_parents(&mut self) {
        if self.restart_pause.is_none() {
            return;
        }
        for index in 0..self.arrivals.0.len() {
            let arrival = &self.arrivals.0[index];
            if arrival.was_told_to_wait {
                continue;
            }
            let Some(wait) = self.wait_for_parent(arrival) else { continue };
            // Once a wrapper has been answered, the next agent trusts the ancestors that it names.
            let unproved = Request { ancestors: Vec::new(), ..arrival.opened.open.request.clone() };
            let waiting = Decision::new(self.now, Event::Waiting(wait));
            for update in [RunUpdate::Admitted(Box::new(unproved)), RunUpdate::Decision(waiting)] {
                self.effects.push(Effect::ToWrapper(arrival.connection, update));
            }
            self.arrivals.0[index].was_told_to_wait = true;
        }
    }

    fn admit(&mut self, connection: ConnectionId, opened: Opened, ancestry: &[Ancestor], past: Past) {
        let Opened { open, token, new_scope, date_ms } = opened;
        let id = open.request.id;
        if let (Some(restart_pause), Some(wrapper)) = (&mut self.restart_pause, open.supervision.wrapper) {
            restart_pause.account_for(&wrapper);
        }
        if self.runs.get(id).is_some() {
            return self.reattach(id, connection, open);
        }
        if let Past::Ended(ending) = past {
            return self.effects.push(Effect::ToWrapper(connection, RunUpdate::Decision(ending)));
        }
        if let Some(error) = self.error_in(&open) {
            return self.refuse(connection, error);
        }

        let Open { mut request, mut supervision, attempt, job_process, .. } = open;
        let as_asked = request.clone();
        request.offline_limit_ms = self.config.offline_limit_ms;
        match attempt {
            Attempt::First(_) => {
                nesting::prove_ancestors(&self.runs, &mut request, ancestry);
                if nesting::is_helpers_call(&self.runs, &request, as_asked.ancestors.first().copied(), ancestry) {
                    return self.effects.push(Effect::ToWrapper(connection, RunUpdate::PassThrough));
                }
                request.created_at_ms = self.now;
            }
            // An earlier agent proved its ancestors, some of which may not be back yet.
            Attempt::Again { .. } => {
                request.created_at_ms = self.now.saturating_sub(date_ms.saturating_sub(request.created_at_ms));
            }
        }
        if request.ancestors.len() < limits::ANCESTORS {
            self.join_job_scope(&mut request, job_process, ancestry, new_scope);
        }
        if request.ancestors.len() > limits::ANCESTORS {
            let note = format!("runs can be nested no more than {} deep", limits::ANCESTORS);
            return self.refuse(connection, Ending::error(Ending::USAGE, note));
        }
        let is_first = matches!(attempt, Attempt::First(_));
        if !matches!(attempt, Attempt::Again { started: Some(_) }) {
            enclosing::fit_to_ancestors(&self.runs, &mut request);
        }
        if request.is_observed()
            && let Some(process) = supervision.parent
        {
            return self.observe(connection, request, process, token);
        }
        if request.is_call() {
            // A tool that is started in the background outlives its step, as it would without a shim.
            supervision.parent = None;
        }
        let has_changed = request.ancestors != as_asked.ancestors || request.claims != as_asked.claims;
        let needs_fleet = request.needs_fleet();
        self.connections.insert(connection, id);
        self.runs.insert(Run {
            origin: if request.is_hold() { nesting::origin_of(ancestry) } else { None },
            story: Story::new(request.clone()),
            supervision,
            token,
            boot: self.present_boot(),
            wrapper: Some(connection),
            is_journaled: false,
            fleet: None,
            phase: Phase::Waiting(Waiter::new(Step::InLine)),
        });
        self.journal_gate.mark_unstored(id);
        if has_changed || !is_first || !request.ancestors.is_empty() {
            self.tell_now(id, RunUpdate::Admitted(Box::new(request)));
        }
        let started = match attempt {
            Attempt::Again { started } => started,
            Attempt::First(_) => None,
        };
        if started.is_none() && self.runs.live_count() > self.config.max_runs {
            return self.finish(id, Ending::busy(BusyReason::QueueFull));
        }
        if needs_fleet && let Some(run) = self.runs.get_mut(id) {
            run.fleet = Some(FleetState::default());
        }
        match started {
            Some(grant) => self.believe_started(id, Some(grant)),
            None => {
                self.release_forgotten_locks(id);
                self.enqueue(id);
            }
        }
    }

    /// A waiter that the journal has lost may have made its directories under an earlier agent. They now look foreign,
    /// and it would wait for them. Adopting takes over only those that name the run, so only those are then removed.
    fn release_forgotten_locks(&mut self, id: RunId) {
        if self.restart_pause.is_none() && self.foreign_locks.is_empty() {
            return;
        }
        let Some(run) = self.runs.get(id) else { return };
        let claim = self.runs.lock_claim(run, &grants::widest(run.request()).resources, self.now);
        self.begin_task(Task::AdoptLocks(claim));
        self.begin_task(Task::ReleaseLocks(id));
        self.begin_task(Task::RecheckForeignLocks);
    }

    fn refuse(&mut self, connection: ConnectionId, ending: Ending) {
        let ended = Decision::new(self.now, Event::Ended(ending));
        self.effects.push(Effect::ToWrapper(connection, RunUpdate::Decision(ended)));
    }

    /// What is wrong with a new run, if anything.
    fn error_in(&self, open: &Open) -> Option<Ending> {
        let usage = |note: String| Some(Ending::error(Ending::USAGE, note));
        let Open { request, supervision, .. } = open;
        if !accepts_protocol(open.protocol) {
            let note = format!(
                "this command has the protocol {}, but the running agent has {PROTOCOL}; \
                 to switch, run `onelane agent restart`",
                open.protocol
            );
            return Some(Ending::error(Ending::FAILURE, note));
        }
        if let Err(invalid) = request.validate() {
            return usage(invalid.to_string());
        }
        if supervision.grace_ms > limits::DURATION_MS || supervision.max_runtime_ms > Some(limits::DURATION_MS) {
            return usage("a grace or time limit is longer than a year".into());
        }
        let has_command = supervision.command.is_some_and(|command| command.pid > 1);
        if request.is_job_scope() {
            return usage("only `onelane scope begin` opens a job scope".into());
        }
        if request.is_observed() && (supervision.parent.is_none() || supervision.command.is_some()) {
            return usage("an observed call names its own process, and no command".into());
        }
        if !request.is_hold() && !request.is_observed() && !has_command {
            return usage("the request names no process for its command".into());
        }
        if request.is_hold() && supervision.command.is_some() {
            return usage("a hold can have no command".into());
        }
        let has_started = matches!(open.attempt, Attempt::Again { started: Some(_) });
        if let Some(target) = request.targets().next()
            && self.config.fleet.is_none()
            && !has_started
        {
            return usage(format!("{target} needs a coordinator, and none is configured; set ONELANE_COORDINATOR"));
        }
        None
    }

    /// Connects a known run to its wrapper, and tells the wrapper all that it may have missed.
    fn reattach(&mut self, id: RunId, connection: ConnectionId, open: Open) {
        let Some(run) = self.runs.get_mut(id) else { return };
        run.wrapper = Some(connection);
        let request = Box::new(run.request().clone());
        self.connections.insert(connection, id);
        let started = match open.attempt {
            Attempt::Again { started } => started,
            Attempt::First(_) => None,
        };
        if started.is_none() && self.give_up_copies(id, &open.request) {
            return;
        }
        self.tell_now(id, RunUpdate::Admitted(request));
        let Some(run) = self.runs.get(id) else { return };
        match (&run.phase, started) {
            // The journal has lost the grant, and the command is running.
            (Phase::Waiting(_), Some(grant)) => self.believe_started(id, Some(grant)),
            (Phase::Waiting(_), None) => self.return_to_place(id),
            (Phase::Holding(holder), None) if holder.delivery == Delivery::Guessed => self.withdraw_guess(id),
            // An earlier agent may have taken this grant back, in a batch that the journal has lost.
            (Phase::Holding(holder), None) if holder.watched_since_ms.is_none() && holder.is_undisturbed() => {
                self.take_grant_back(id, false);
            }
            (Phase::Holding(_), started) => self.reattach_holder(id, started),
            // A run whose end has been announced may be forgotten at any moment, so the wrapper is told at once.
            (Phase::Ended(ended), _) if ended.announcement == Announcement::Made => self.on_end_stored(id),
            (Phase::Ended(_), _) => self.journal_gate.hold_back(Gated::End(id)),
        }
    }

    fn reattach_holder(&mut self, id: RunId, started: Option<Grant>) {
        if let Some(grant) = &started {
            self.correct_grant(id, grant);
        }
        self.confirm_guess(id, started.clone());
        let Some(holder) = self.runs.holder_mut(id) else { return };
        holder.delivery = match (holder.delivery, &started) {
            (_, Some(_)) | (Delivery::Guessed, _) => Delivery::Sent,
            (Delivery::AwaitsJournal, None) => Delivery::AwaitsJournal,
            (Delivery::Revoking { .. }, None) => Delivery::Revoking { is_owed: true },
            (Delivery::Owed | Delivery::Sent, None) => Delivery::Owed,
        };
        // A grant that was guessed has no numbers, and the runs nested in this one inherit them.
        if let Some(grant) = started
            && holder.grant.sequences.is_empty()
        {
            holder.grant.sequences = grant.sequences;
        }
        let mut missed = Vec::new();
        missed.extend(holder.cause().cloned().map(Event::Stopping));
        missed.extend(holder.stuck.clone().map(|note| Event::Stuck { note }));
        let lease = holder.lease;
        for event in missed {
            self.tell(id, RunUpdate::Decision(Decision::new(self.now, event)));
        }
        if let Some(lease) = lease {
            self.tell_now(id, RunUpdate::Lease(lease));
        }
        self.queue.set_present(self.now, id, true);
        self.deliver_owed_grant(id);
    }

    fn on_disconnected(&mut self, id: RunId, connection: ConnectionId) {
        self.connections.remove(&connection);
        let Some(run) = self.runs.get_mut(id) else { return };
        if run.wrapper != Some(connection) {
            return;
        }
        run.wrapper = None;
        match &mut run.phase {
            Phase::Waiting(_) => {
                self.refresh_waiter(id);
                self.timers.patrol.set_no_later_than(self.now + AFTER_DISCONNECT_MS);
            }
            Phase::Holding(holder) => {
                holder.changed_at_ms = self.now;
                holder.probe_at_ms = self.now;
                self.timers.watch.set_no_later_than(self.now);
            }
            Phase::Ended(_) => {}
        }
    }

    pub(super) fn present_boot(&self) -> Boot {
        let config = &self.config;
        Boot { id: config.boot_id.clone(), machine: config.machine.clone(), at_ms: config.booted_at_ms }
    }
}
