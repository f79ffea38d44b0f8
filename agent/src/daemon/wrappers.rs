//! What wrappers say to the agent: a new run, a return after a broken stream, a signal, an exit.

use super::node::Node;
use super::run::{Run, Wrapper, split};
use crate::failure::{OTHER, USAGE};
use crate::process;
use onelane_proto::kinds::{Kind, Phase, Step};
use onelane_proto::run_update::Kind as Update;
use onelane_proto::wrapper_message::Kind as Said;
use onelane_proto::{Decision, Exited, Grant, JournalRun, Open, Outcome, Reason, Report, Request, RunId, RunUpdate};
use onelane_proto::{Story, limits};
use prost::Message;

impl Node {
    pub fn open(&mut self, mut open: Open, wrapper: Wrapper) {
        let mut request = open.request.take().unwrap_or_default();
        let id = request.id();
        if self.runs.contains_key(&id) {
            return self.reattach(id, open.started.is_some(), wrapper);
        }
        // Only a wrapper that has talked to an agent before can have a past.
        let past = open.setup.is_none().then(|| self.history.story(&request.run_id).ok()?).flatten();
        let refusal = past.and_then(|story| story.ending().cloned()).or_else(|| self.refusal(&open, &request));
        if let Some(ending) = refusal {
            return self.outbox.push((wrapper, RunUpdate { kind: Some(Update::Decision(ending)) }));
        }
        if open.started.is_none() {
            self.find_ancestors(&mut request);
        }
        request.node.clone_from(&self.settings.node);
        request.offline_limit_ms = self.settings.offline_limit.unwrap_or_default().ms;
        let (started, is_first) = (open.started.take(), open.setup.take().is_some());
        let waited_ms =
            if is_first { 0 } else { onelane_proto::clock::unix_ms().saturating_sub(request.created_at_ms) };
        request.created_at_ms = self.now.saturating_sub(waited_ms);
        let record = JournalRun {
            open: Some(open),
            story: Some(Story::new(request.clone())),
            token: uuid::Uuid::new_v4().into_bytes().into(),
            boot_id: self.boot_id.clone(),
            machine_id: self.machine_id.clone(),
            booted_at_ms: self.clock.booted_at_ms,
            ..JournalRun::default()
        };
        self.enter(id, Run { record, wrapper: Some(wrapper), ..Run::default() });
        self.unsaved.insert(id);
        if !is_first || !request.ancestors.is_empty() {
            self.send(id, Update::Admitted(request.clone()));
        }
        match started {
            Some(grant) => self.take_on_trust(id, request, grant),
            None => self.enqueue(id, request),
        }
    }

    pub fn hear(&mut self, id: RunId, said: Said) {
        match said {
            Said::Open(_) => {}
            Said::Signalled(signal) => self.halt(id, Decision::signalled(signal, self.now)),
            Said::Exited(exited) => self.exited(id, exited),
        }
    }

    /// The stream has ended, which does not prove that the wrapper has.
    pub fn detach(&mut self, id: RunId, wrapper: &Wrapper) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        if run.wrapper.take_if(|current| current.same_channel(wrapper)).is_some() && !run.has_ended() {
            self.refresh(id);
            self.stir(id);
            self.timers.patrol = self.timers.patrol.min(self.now + 20);
        }
    }

    pub fn exited(&mut self, id: RunId, exited: Exited) {
        let Some(run) = self.runs.get(&id).filter(|run| !run.has_ended() && run.record.exited.is_none()) else {
            return;
        };
        let now = self.now;
        if let Some(cause) = exited.cancellation(run.is_waiting(), now) {
            if run.has_started() && run.cause().is_none() {
                self.decide(id, cause.clone().as_step(Step::Stopping, now));
            }
            self.halt(id, cause);
        }
        self.change(id, |run| (run.record.exited, run.exited_at) = (Some(exited), now));
        self.stir(id);
    }

    /// How the command exited, if its wrapper could reach no agent to say so.
    pub fn word_of_exit(&self, id: RunId) -> Option<Exited> {
        Exited::decode_length_delimited(&std::fs::read(self.settings.exit_file(&id.to_string())).ok()?[..]).ok()
    }

    /// Adds a run, and makes its ancestors wait for it.
    pub fn enter(&mut self, id: RunId, run: Run) {
        for ancestor in run.ancestors().iter().filter(|_| !run.has_ended()) {
            self.runs.get_mut(ancestor).map(|ancestor| ancestor.nested.insert(id));
        }
        self.runs.insert(id, run);
    }

    fn enqueue(&mut self, id: RunId, request: Request) {
        if self.queue.entries().count() >= limits::RUNS_PER_NODE {
            return self.finish(id, Decision::ended(Outcome::Busy, Reason::QueueFull, self.now));
        }
        if request.needs_fleet() {
            self.link.request(request.clone());
        }
        self.recheck_foreign();
        self.queue.request(self.now, request, self.is_present(id));
        self.narrate(id);
    }

    /// A command is running that the journal has lost. Its wrapper's word is all there is.
    fn take_on_trust(&mut self, id: RunId, request: Request, grant: Grant) {
        let (local, fleet) = split(&request, &grant);
        self.record(id, Decision { grant: Some(grant), ..Decision::new(Step::Granted, self.now) });
        if request.needs_fleet() {
            let story = Some(Story::new(request.clone()));
            self.link.open(Report { phase: Phase::Holding.into(), story, grant: Some(fleet), ..Report::default() });
        }
        self.queue.adopt(self.now, request, local);
        self.resume_holding(id);
        self.find_foreign();
    }

    fn reattach(&mut self, id: RunId, has_grant: bool, wrapper: Wrapper) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.wrapper = Some(wrapper);
        run.grant_owed = run.is_holding() && !has_grant;
        let stuck = run.story().decisions.last().filter(|last| last.kind() == Step::Stuck);
        let news: Vec<_> = [run.cause(), stuck, run.story().ending()].into_iter().flatten().cloned().collect();
        self.send(id, Update::Admitted(self.runs[&id].request().clone()));
        news.into_iter().for_each(|decision| self.send(id, Update::Decision(decision)));
        self.runs[&id].record.lease.into_iter().for_each(|lease| self.send(id, Update::Lease(lease)));
        self.pay_grant(id);
        if self.runs[&id].is_waiting() {
            self.check_waiter(id);
        }
        self.refresh(id);
        self.resume_if_all_back();
    }

    fn refusal(&self, open: &Open, request: &Request) -> Option<Decision> {
        let error = |code, message: String| Some(Decision::error(code, message, self.now));
        if let Some(mismatch) =
            open.setup.as_ref().and_then(|job| crate::settings::mismatch(job, &self.settings.setup()))
        {
            return error(OTHER, mismatch);
        }
        if let Err(cause) = request.validate() {
            return error(USAGE, cause);
        }
        if open.grace_ms.max(open.max_runtime_ms) > limits::DURATION_MS {
            return error(USAGE, "a grace or time limit is longer than a year".into());
        }
        let is_process = |process: Option<onelane_proto::Process>| process.is_some_and(|process| process.pid > 1);
        if !request.hold && !is_process(open.command) {
            return error(USAGE, "the request names no process for its command".into());
        }
        if let Some(target) =
            request.targets().next().filter(|_| self.settings.coordinators.is_empty() && open.started.is_none())
        {
            return error(
                USAGE,
                format!("{target} needs a coordinator, and none is configured; set ONELANE_COORDINATOR"),
            );
        }
        let parent = request.ancestors.first().and_then(|id| self.runs.get(&id.parse().ok()?));
        if parent.is_some_and(|parent| parent.request().ancestors.len() >= limits::ANCESTORS) {
            return error(USAGE, format!("runs can be nested no more than {} deep", limits::ANCESTORS));
        }
        None
    }

    /// Fills in what the run inherits. A run id that is not a holder's here is a stale variable.
    fn find_ancestors(&self, request: &mut Request) {
        let holder =
            |id: &String| self.runs.get(&id.parse().ok()?).filter(|run| run.is_holding() && !run.record.lease_lost);
        let parent = request.ancestors.first().and_then(holder);
        let line = parent.into_iter().chain(parent.iter().flat_map(|p| &p.request().ancestors).filter_map(holder));
        let ancestors: Vec<_> = line.map(Run::request).collect();
        request.ancestors = ancestors.iter().map(|ancestor| ancestor.run_id.clone()).collect();
        for claim in &mut request.claims {
            let is_held = |own: &onelane_proto::Claim| own.is_fleet() && own.name().contains(claim.name());
            let from = ancestors.iter().find(|a| claim.name().kind() == Kind::Target && a.claims.iter().any(is_held));
            claim.inherited_from = from.map(|ancestor| ancestor.run_id.clone()).unwrap_or_default();
        }
    }

    /// Ends the waiters whose wrapper or parent is gone, and passes those that are suspended.
    pub fn check_waiters(&mut self) {
        for id in self.queue.select(|entry| entry.state().is_waiting()) {
            self.check_waiter(id);
        }
    }

    /// Gives their turn to waiters that have been continued since the last patrol.
    pub fn check_suspended(&mut self) {
        let suspended = self.runs.iter().filter(|(_, run)| run.suspended && run.is_waiting());
        for id in suspended.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.check_waiter(id);
        }
    }

    /// Says whether the waiter could use a grant.
    pub fn check_waiter(&mut self, id: RunId) -> bool {
        let Some(run) = self.runs.get_mut(&id) else { return false };
        let wrapper = run.open().wrapper.unwrap_or_default();
        let facts = crate::os::inspect(wrapper.pid).ok().flatten().filter(|facts| facts.is(&wrapper));
        let suspended = facts.is_some_and(|facts| facts.life == crate::os::Life::Stopped);
        let changed = std::mem::replace(&mut run.suspended, suspended) != suspended;
        if let Some(reason) = orphaned(run) {
            self.halt(id, Decision::ended(Outcome::Cancelled, reason, self.now));
            return false;
        }
        if changed {
            self.refresh(id);
        }
        !suspended
    }
}

/// Whether a process that the run cannot do without is gone.
pub fn orphaned(run: &Run) -> Option<Reason> {
    let open = run.open();
    let needs_wrapper = run.wrapper.is_none() && !run.record.kept;
    if needs_wrapper && open.wrapper.as_ref().is_none_or(process::is_gone) {
        return Some(Reason::WrapperGone);
    }
    open.parent.as_ref().is_some_and(process::is_gone).then_some(Reason::ParentGone)
}
