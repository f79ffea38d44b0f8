//! From a request to its grant: local resources first, then targets.

use super::Agent;
use crate::journal_gate::{Gated, PendingAudit};
use crate::processes::{Liveness, Vitals};
use crate::run::grants::{self, Parts};
use crate::run::{Delivery, Holder, Phase, Run, Step};
use crate::task_counter::TaskNumber;
use crate::{LockRefusal, Probe, Task};
use onelane_model::agent::Supervision;
use onelane_model::{Audit, AuditKind, Blocker, BusyReason, CancelReason, Claim, Ending, Event, Grant, Outcome};
use onelane_model::{Policy, Resource, Rule, RunId, State, Wait};

impl Agent {
    /// Puts a new run in line.
    pub(super) fn enqueue(&mut self, id: RunId) {
        self.store_and_report(id);
        if self.end_if_fleet_refuses(id) {
            return;
        }
        let Some(run) = self.runs.get(id) else { return };
        self.queue.request(self.now, run.request().clone(), self.is_present(run));
        self.explain_wait(id);
    }

    /// A waiter's wrapper is back, and has not started.
    pub(super) fn return_to_place(&mut self, id: RunId) {
        let Some(waiter) = self.runs.waiter_mut(id) else { return };
        waiter.is_suspended = false;
        if waiter.step == Step::Returning {
            waiter.step = Step::InLine;
            self.store_and_report(id);
        }
        self.refresh_waiter(id);
    }

    /// Acts on the local queue's decisions until it has no more.
    pub(super) fn follow_queue(&mut self) {
        loop {
            let decisions = self.queue.take_decisions();
            if decisions.is_empty() {
                return;
            }
            for (id, decision) in decisions {
                match decision.event {
                    Event::Waiting(wait) => self.on_local_wait(id, wait),
                    Event::Reserved => self.on_reserved(id),
                    Event::Yielded { to } => self.on_yielded(id, to),
                    Event::Stopping(cause) => self.stop(id, cause),
                    Event::Ended(ending) => self.on_turned_away(id, ending),
                    // Only the fleet's queue grants, and only agents and leaders decide the rest.
                    Event::Granted(_)
                    | Event::Protected
                    | Event::Published
                    | Event::Kept(_)
                    | Event::Collided(_)
                    | Event::Takeover(_)
                    | Event::Uploading(_)
                    | Event::Stuck { .. }
                    | Event::Lost { .. } => {}
                }
            }
        }
    }

    /// Brings the queue and the wrapper up to date with what a waiter could do now.
    pub(super) fn refresh_waiter(&mut self, id: RunId) {
        if let Some(run) = self.runs.get(id)
            && run.waiter().is_some()
        {
            self.queue.set_present(self.now, id, self.is_present(run));
            self.explain_wait(id);
        }
    }

    /// What a waiter waits for, in whichever queue.
    pub(super) fn wait_of(&self, id: RunId) -> Option<Wait> {
        let run = self.runs.get(id)?;
        let waiter = run.waiter()?;
        if let Some(failure) = &self.fleet_failure
            && run.request().needs_fleet()
        {
            return Some(outage(run, failure.cause.clone()));
        }
        let fleet_wait = waiter.fleet_wait.as_ref().filter(|wait| !wait.blockers.is_empty());
        let fleet_matters_most = waiter.is_stalled() || !self.link.can_grant(self.now);
        if waiter.local_wait.blockers.is_empty() || (fleet_matters_most && fleet_wait.is_some()) {
            return fleet_wait.cloned();
        }
        Some(waiter.local_wait.clone())
    }

    /// Asks whether a waiter's wrapper and parent are still there.
    pub(super) fn probe_waiters(&mut self, ids: impl IntoIterator<Item = RunId>) -> TaskNumber {
        let mut probes = Vec::new();
        for run in ids.into_iter().filter_map(|id| self.runs.get(id)) {
            probes.push(Probe { run: run.id(), supervision: Supervision { command: None, ..run.supervision } });
        }
        self.begin_task(Task::Probe(probes))
    }

    pub(super) fn on_waiter_probed(&mut self, id: RunId, task: TaskNumber, vitals: Vitals) {
        let Some(run) = self.runs.get(id) else { return };
        if run.wrapper.is_none() && matches!(vitals.wrapper, None | Some(Liveness::Gone)) {
            return self.stop(id, Ending::cancelled(CancelReason::WrapperGone));
        }
        if vitals.parent == Some(Liveness::Gone) {
            return self.stop(id, Ending::cancelled(CancelReason::ParentGone));
        }
        let Some(waiter) = self.runs.waiter_mut(id) else { return };
        let is_suspended = vitals.wrapper == Some(Liveness::Suspended);
        if waiter.is_suspended != is_suspended {
            waiter.is_suspended = is_suspended;
            self.refresh_waiter(id);
            self.follow_queue();
        }
        if let Some(waiter) = self.runs.waiter(id)
            && let Step::Starting { fleet_grant, probe } = &waiter.step
            && *probe <= task
        {
            self.begin_holding(id, fleet_grant.clone());
        }
    }

    pub(super) fn on_fleet_grant(&mut self, id: RunId, fleet_grant: Grant) {
        if self.runs.waiter(id).is_none_or(|waiter| waiter.step != Step::Ready) {
            return;
        }
        let probe = self.probe_waiters([id]);
        self.set_step(id, Step::Starting { fleet_grant, probe });
    }

    /// Has the directories made, for a run whose token the journal has.
    pub(super) fn take_locks(&mut self, id: RunId) {
        let reservation = self.queue.entry(id).filter(|entry| entry.state == State::Reserved);
        let (Some(run), Some(grant)) = (self.runs.get(id), reservation.and_then(|entry| entry.grant.as_ref())) else {
            return;
        };
        let claim = self.runs.lock_claim(run, &grant.resources, self.now);
        self.probe_waiters([id]);
        let task = self.begin_task(Task::TakeLocks(claim));
        self.set_step(id, Step::Locking(task));
    }

    pub(super) fn on_locks_taken(&mut self, id: RunId, task: TaskNumber, result: Result<(), LockRefusal>) {
        // The run may have left, or lost its reservation, since the task began.
        if self.runs.waiter(id).is_none_or(|waiter| waiter.step != Step::Locking(task)) {
            return;
        }
        match result {
            Err(LockRefusal::Failed(failure)) => self.finish(id, Ending::error(Ending::FAILURE, failure.0)),
            Err(LockRefusal::Foreign(lock)) => {
                self.set_step(id, Step::InLine);
                self.note_foreign_lock(*lock);
                self.queue.take_back(self.now, id);
            }
            Ok(()) if self.runs.get(id).is_some_and(|run| run.request().needs_fleet()) => self.become_ready(id),
            Ok(()) => self.begin_holding(id, Grant::default()),
        }
    }

    /// Whether a waiter should have local resources set aside for it. One that cannot expect its targets soon must
    /// not keep those resources from others.
    fn is_present(&self, run: &Run) -> bool {
        let Some(waiter) = run.waiter() else { return false };
        if run.wrapper.is_none() || waiter.is_suspended {
            return false;
        }
        let request = run.request();
        if !request.needs_fleet() {
            return true;
        }
        let may_keep_others_out = match waiter.fleet_wait {
            // A run must stop nobody here before the fleet has said that it may run at all.
            None => request.policy != Policy::Supersede,
            Some(_) => !waiter.is_stalled(),
        };
        let has_only_targets = request.claims.iter().all(Claim::is_fleet);
        self.link.can_grant(self.now) && (may_keep_others_out || has_only_targets)
    }

    /// Tells a waiter what is in its way, if anything is.
    fn explain_wait(&mut self, id: RunId) {
        if let Some(wait) = self.wait_of(id) {
            self.record_and_tell(id, Event::Waiting(wait));
        }
    }

    fn set_step(&mut self, id: RunId, step: Step) {
        if let Some(waiter) = self.runs.waiter_mut(id) {
            waiter.step = step;
        }
    }

    fn on_local_wait(&mut self, id: RunId, wait: Wait) {
        if let Some(waiter) = self.runs.waiter_mut(id) {
            waiter.local_wait = wait;
            self.explain_wait(id);
        }
    }

    fn on_reserved(&mut self, id: RunId) {
        let Some(run) = self.runs.get(id).filter(|run| run.waiter().is_some()) else { return };
        if run.is_journaled {
            self.take_locks(id);
        } else if run.request().claims.iter().all(Claim::is_fleet) && self.journal_gate.failure().is_none() {
            // It makes no directory, so it is ready by its first batch, and the leader hears of it only once.
            self.journal_gate.hold_back(Gated::Arrival(id));
            self.take_locks(id);
        } else {
            self.set_step(id, Step::AwaitsJournal);
            self.journal_gate.hold_back(Gated::TakeLocks(id));
        }
    }

    fn on_yielded(&mut self, id: RunId, to: Option<Box<Blocker>>) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let Phase::Waiting(waiter) = &mut run.phase else { return };
        let (may_have_locks, was_ready) = (waiter.may_have_locks(), waiter.is_ready());
        waiter.step = Step::InLine;
        if was_ready && let Some(fleet) = &mut run.fleet {
            fleet.epoch += 1;
        }
        if may_have_locks {
            self.begin_task(Task::ReleaseLocks(id));
        }
        if to.is_some() {
            self.record(id, Event::Yielded { to });
        }
        self.store_and_report(id);
    }

    /// The local queue times every wait, but does not know what the fleet was waiting for.
    fn on_turned_away(&mut self, id: RunId, mut ending: Ending) {
        let Some(run) = self.runs.get(id).filter(|run| run.waiter().is_some()) else { return };
        if ending.outcome == Outcome::Busy(BusyReason::WaitTimeout) && run.request().needs_fleet() {
            let coordinators = self.config.fleet.as_ref().map_or(&[][..], |fleet| &fleet.coordinators);
            let silence = || outage(run, format!("no answer from {}", coordinators.join(", ")));
            ending.blockers = self.wait_of(id).unwrap_or_else(silence).blockers;
            if ending.blockers.first().is_some_and(|first| matches!(first.rule, Rule::Unreachable | Rule::Paused)) {
                ending.outcome = Outcome::Busy(BusyReason::FleetUnreachable);
            }
        }
        self.finish(id, ending);
    }

    fn become_ready(&mut self, id: RunId) {
        let Some(waiter) = self.runs.waiter_mut(id) else { return };
        let has_waited_here = !waiter.local_wait.blockers.is_empty();
        waiter.local_wait = Wait::default();
        waiter.step = Step::Ready;
        if has_waited_here {
            self.record(id, Event::Reserved);
        }
        self.store_and_report(id);
        self.explain_wait(id);
    }

    /// Makes a run the holder of its local resources, and of what the fleet granted.
    fn begin_holding(&mut self, id: RunId, fleet_grant: Grant) {
        let lease_lost = Ending::cancelled(CancelReason::LeaseLost);
        let inherited_lease = self.runs.with_ancestors(id).find_map(|run| run.holder()?.lease);
        if inherited_lease.is_some_and(|lease| lease.stop_at_ms <= self.boot_now()) {
            return self.finish(id, lease_lost);
        }
        if let Some(refusal) = self.refusal_of_upload(id) {
            return self.finish(id, refusal);
        }
        let Some(local) = self.queue.start(self.now, id) else { return };
        let Some(run) = self.runs.get(id) else { return };
        let parts = Parts { local, fleet: fleet_grant };
        let Some(grant) = grants::join(run.request(), parts, |lender, claim| self.number_of(lender, &claim.resource))
        else {
            return self.finish(id, lease_lost.noting("the run that it is nested in no longer holds its target"));
        };
        let needs_fleet = run.request().needs_fleet();
        let has_command = run.supervision.command.is_some();
        let mut holder = Holder::new(grant.clone(), self.now, Delivery::AwaitsJournal, has_command, self.now);
        holder.watched_since_ms = Some(self.now);
        holder.lease = if needs_fleet { self.fresh_lease(run) } else { inherited_lease };
        self.runs.set_phase(id, Phase::Holding(Box::new(holder)));
        self.record(id, Event::Granted(grant));
        self.keep_products(id);
        self.protect_upload(id);
        self.store_and_report(id);
        self.journal_gate.hold_back(Gated::Grant(id));
        self.watch_closely(id);
        self.audit_force(id);
    }

    /// The number that a holder has for a target.
    fn number_of(&self, holder: RunId, target: &Resource) -> Option<u64> {
        let mut targets = self.runs.holder(holder)?.grant.numbered_targets();
        targets.find(|(own, _)| own.contains(target)).map(|(_, number)| number)
    }

    fn audit_force(&mut self, id: RunId) {
        let Some(request) = self.runs.get(id).map(Run::request) else { return };
        let Some(reason) = request.force.clone() else { return };
        let audit = Audit {
            at_ms: self.now,
            who: format!("{}@{}", request.label(), request.node),
            action: AuditKind::Force,
            subject: request.subject(),
            reason,
            settlement: None,
        };
        self.journal_gate.hold_back(Gated::Audit(PendingAudit { audit, caller: None }));
    }
}

fn outage(run: &Run, note: String) -> Wait {
    let target = run.request().targets().next().map(Resource::label);
    Wait { blockers: vec![Blocker::new(Rule::Unreachable, target, note)], position: None }
}
