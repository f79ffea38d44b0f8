//! From a request to its grant: local resources first, then targets.

use super::node::Node;
use crate::failure::OTHER;
use crate::lockdir::Refused;
use crate::process::Members;
use onelane_proto::kinds::{Kind, Rule, Step};
use onelane_proto::run_update::Kind as Update;
use onelane_proto::{Audit, Blocker, Decision, Grant, Outcome, Policy, Reason, RunId, State};

impl Node {
    /// Acts on the local queue's decisions until it has no more.
    pub fn follow_queue(&mut self) {
        loop {
            let decisions = self.queue.take_decisions();
            if decisions.is_empty() {
                return self.locks.remove_released();
            }
            for (id, decision) in decisions {
                let is_waiting = self.runs.get(&id).is_some_and(|run| run.is_waiting());
                match decision.kind() {
                    Step::Stopping => self.halt(id, decision),
                    _ if !is_waiting => {}
                    Step::Waiting => {
                        self.runs.get_mut(&id).into_iter().for_each(|run| run.local_wait = decision.clone());
                        self.narrate(id);
                    }
                    Step::Reserved => self.reserved(id, decision),
                    Step::Yielded => self.yielded(id, decision),
                    _ => self.turn_away(id, decision),
                }
            }
        }
    }

    /// Brings the queue and the wrapper up to date with what a waiter could do now.
    pub fn refresh(&mut self, id: RunId) {
        if self.runs.get(&id).is_some_and(|run| run.is_waiting()) {
            self.queue.set_present(self.now, id, self.is_present(id));
            self.narrate(id);
        }
    }

    /// Whether a waiter should have local resources set aside for it. One that
    /// cannot expect its targets soon must not keep them from others.
    pub fn is_present(&self, id: RunId) -> bool {
        let run = &self.runs[&id];
        let is_listening = run.wrapper.is_some() && !run.suspended;
        if !is_listening || !run.request().needs_fleet() {
            return is_listening;
        }
        let may_block = match &run.fleet_wait {
            // It stops nobody here before the fleet has said that it may run at all.
            None => run.request().policy() != Policy::Supersede,
            Some(wait) => !waits_for_the_lost(wait),
        };
        self.link.can_grant(self.now) && (may_block || !run.has_local_claims())
    }

    /// Tells a waiter what is in its way, if anything is.
    pub fn narrate(&mut self, id: RunId) {
        if let Some(wait) = self.wait_of(id).filter(|_| self.runs[&id].is_waiting()) {
            self.decide(id, Decision { at_ms: self.now, ..wait });
        }
    }

    /// What a waiter waits for, in whichever queue.
    pub fn wait_of(&self, id: RunId) -> Option<Decision> {
        let run = self.runs.get(&id)?;
        if let Some(error) = self.uplink.error.as_ref().filter(|_| run.request().needs_fleet()) {
            return Some(self.outage(id, error.clone()));
        }
        let stalled = run.fleet_wait.as_ref().filter(|wait| waits_for_the_lost(wait) || !self.link.can_grant(self.now));
        let waits = [stalled, Some(&run.local_wait), run.fleet_wait.as_ref()];
        waits.into_iter().flatten().find(|wait| !wait.blockers.is_empty()).cloned()
    }

    /// Lets a run start, on its local resources and on what the `fleet` granted.
    pub fn start(&mut self, id: RunId, fleet: Grant) {
        let boot_ms = self.clock.to_boot(self.now);
        let inherited = self.runs[&id].ancestors().iter().find_map(|id| self.runs.get(id)?.record.lease);
        if inherited.is_some_and(|lease| lease.stop_at_ms <= boot_ms) {
            return self.halt(id, Decision::ended(Outcome::Cancelled, Reason::LeaseLost, self.now));
        }
        let Some(local) = self.queue.start(self.now, id) else { return };
        let grant = self.join(id, local, &fleet);
        self.link.start(id, fleet);
        let granted = Decision { grant: Some(grant), ..Decision::new(Step::Granted, self.now) };
        self.record(id, granted.clone());
        if self.runs[&id].request().needs_fleet() {
            self.renew(id);
        } else if let Some(lease) = inherited {
            self.set_lease(id, lease);
        }
        // A command that the journal does not know of would outlive a crash unwatched.
        if let Err(error) = self.save() {
            self.change(id, |run| run.record.story.iter_mut().for_each(|story| _ = story.decisions.pop()));
            return self.finish(id, Decision::error(OTHER, format!("{error:#}"), self.now));
        }
        if self.holding.iter().all(|other| self.runs[other].members.is_none()) {
            self.census.baseline(self.now);
        }
        self.watch_from(id, self.now);
        self.send(id, Update::Decision(granted));
        self.audit_force(id);
    }

    /// Sends a grant again to a wrapper that missed it, once it is known to stand.
    pub fn pay_grant(&mut self, id: RunId) {
        let stands = self.link.report(id).is_none() || self.link.is_vouched(self.now);
        let Some(run) = self.runs.get_mut(&id).filter(|run| stands && run.cause().is_none()) else { return };
        if let Some(granted) =
            std::mem::take(&mut run.grant_owed).then(|| run.story().find(Step::Granted).cloned()).flatten()
        {
            self.send(id, Update::Decision(granted));
        }
    }

    /// Begins watching a holder whose command has been in sight until `watched_at`.
    pub fn watch_from(&mut self, id: RunId, watched_at: u64) {
        if let Some(run) = self.runs.get_mut(&id) {
            let members = || Members::new(&run.request().run_id, run.open(), &run.record.members, watched_at);
            run.members = (!run.request().hold).then(members);
            run.stirred_at = self.now;
            self.holding.insert(id);
            super::node::by(&mut self.timers.watch, self.now + super::watching::CLOSEST_MS);
        }
    }

    fn reserved(&mut self, id: RunId, decision: Decision) {
        let reservation = self.queue.entry(id).filter(|entry| entry.state() == State::Reserved);
        let Some(grant) = reservation.and_then(|entry| entry.grant.clone()) else { return };
        if !self.check_waiter(id) {
            return;
        }
        // The journal must have the token before any directory does.
        let journaled = if self.runs[&id].journaled || grant.resources.is_empty() { Ok(()) } else { self.save() };
        let record = &self.runs[&id].record;
        match journaled.map_err(Refused::Failed).and_then(|()| self.locks.take(self.now, id, record, &grant.resources))
        {
            Err(Refused::Failed(error)) => self.finish(id, Decision::error(OTHER, format!("{error:#}"), self.now)),
            Err(Refused::Foreign(lock)) => {
                self.note_foreign(*lock);
                self.queue.take_back(self.now, id);
            }
            Ok(()) if self.runs[&id].request().needs_fleet() => {
                let waited_here =
                    self.runs.get_mut(&id).is_some_and(|run| !std::mem::take(&mut run.local_wait).blockers.is_empty());
                if waited_here {
                    self.record(id, decision);
                }
                self.link.set_ready(id, true);
                self.narrate(id);
            }
            Ok(()) => self.start(id, Grant::default()),
        }
    }

    fn yielded(&mut self, id: RunId, decision: Decision) {
        self.locks.release(id);
        self.link.set_ready(id, false);
        self.unsaved.insert(id);
        if !decision.blockers.is_empty() {
            self.record(id, decision);
        }
    }

    /// The local queue times every wait, but does not know what the fleet was waiting for.
    fn turn_away(&mut self, id: RunId, mut ending: Decision) {
        if ending.reason() == Reason::WaitTimeout && self.runs[&id].request().needs_fleet() {
            let silence = || self.outage(id, format!("no answer from {}", self.settings.coordinators.join(", ")));
            ending.blockers = self.wait_of(id).unwrap_or_else(silence).blockers;
            if matches!(ending.blockers[0].rule(), Rule::Unreachable | Rule::Paused) {
                ending.set_reason(Reason::FleetUnreachable);
            }
        }
        self.finish(id, ending);
    }

    fn outage(&self, id: RunId, note: String) -> Decision {
        let resource = self.runs[&id].request().targets().next().map(ToString::to_string).unwrap_or_default();
        let outage = Blocker { rule: Rule::Unreachable.into(), resource, note, ..Blocker::default() };
        Decision::new(Step::Waiting, self.now).because_of(vec![outage])
    }

    /// Puts the two queues' grants together, in the order of the claims.
    fn join(&self, id: RunId, local: Grant, fleet: &Grant) -> Grant {
        let mut whole = Grant { dirty: [local.dirty, fleet.dirty.clone()].concat(), ..Grant::default() };
        let (mut local, mut targets) = (local.resources.into_iter(), fleet.resources.iter().zip(&fleet.sequences));
        for claim in &self.runs[&id].request().claims {
            if let Some((target, &number)) = claim.is_fleet().then(|| targets.next()).flatten() {
                whole.resources.push(target.clone());
                whole.sequences.push(number);
                continue;
            }
            whole.resources.extend(local.by_ref().take(claim.needed()));
            if claim.name().kind() == Kind::Target {
                let ancestor = claim.inherited_from.parse().ok().and_then(|id| self.runs.get(&id));
                whole.sequences.push(ancestor.and_then(|run| run.sequence_of(&claim.name().identity)).unwrap_or(0));
            }
        }
        whole
    }

    fn audit_force(&mut self, id: RunId) {
        let request = self.runs[&id].request();
        if !request.force.is_empty() {
            self.audit(Audit {
                at_ms: self.now,
                who: format!("{}@{}", request.label(), request.node),
                action: "force".into(),
                subject: request.subject(),
                reason: request.force.clone(),
            });
        }
    }
}

fn waits_for_the_lost(wait: &Decision) -> bool {
    wait.blockers.iter().any(|blocker| blocker.state() == State::Lost)
}
