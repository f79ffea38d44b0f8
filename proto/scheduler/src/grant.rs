//! Granting. After each event, everything that can be granted is.

use crate::conflicts::{Among, Availability, Obstacle};
use crate::index::blocked::{BlockedNeed, Retry, Sharing};
use crate::run::{CandidateIndex, Purpose, Run};
use crate::{Queue, QueueKind};
use onelane_model::{Blocker, Event, Grant, Rule, RunId, State};
use std::collections::BTreeSet;

impl Queue {
    /// Turns a reservation into a hold, and returns what the run was given.
    pub fn start(&mut self, now: u64, id: RunId) -> Option<Grant> {
        let run = self.find_run(id)?;
        if run.state() != State::Reserved {
            return None;
        }
        let reserved = run.entry.grant.clone().expect("a reservation has a grant");
        let grant = self.complete_grant(now, id, reserved);
        self.update(id, |run| run.set_grant(now, State::Holding, grant.clone()));
        self.note_product_writes(now, id);
        self.replace_older_contenders(now, id);
        self.grant_all_possible(now);
        Some(grant)
    }

    /// Tries, earliest first, the waiters that the latest changes could let through.
    pub(crate) fn grant_all_possible(&mut self, now: u64) {
        loop {
            self.follow_lane_changes(now);
            let Some(id) = self.blocked.take_next_due() else { return };
            self.try_grant(now, id);
        }
    }

    /// Grants a waiter if it can be granted, and otherwise records what it is blocked on.
    pub(crate) fn try_grant(&mut self, now: u64, id: RunId) {
        let Some(run) = self.find_run(id) else { return };
        // A pause guards resources, and a job scope or an observed call takes none.
        let is_paused = self.paused().is_some() && !run.request().claims.is_empty();
        if !run.is_active_waiter() || is_paused {
            return;
        }
        match self.availability(run, Among::All) {
            Availability::Blocked(_) if self.has_only_part_promised(run) => {
                self.redeem_promises(now, id);
                self.try_grant(now, id);
            }
            Availability::Blocked(obstacles) => {
                let need = obstacles[0].at.need;
                let retry = self.when_to_retry(run, need, &obstacles);
                self.record_blocked(id, need, retry);
            }
            Availability::Free(chosen) => match self.pauses.first_paused(run, &chosen) {
                Some(paused) => self.record_blocked(id, paused.at.need, Retry::AfterOwnLanesChange),
                None => self.grant(now, id, &chosen),
            },
        }
    }

    /// Makes due what follows from the lanes that have changed: tries at granting now, and explanations later.
    fn follow_lane_changes(&mut self, now: u64) {
        let changed = self.lanes.take_changed();
        if changed.is_empty() {
            return;
        }
        self.explanations.change_count += 1;
        self.blocked.retry_after_any_change();
        for changed_key in &changed {
            for (key, lane) in self.lanes.overlapping(changed_key) {
                if lane.waiter_count() > 0 {
                    self.blocked.retry_in_lane(key);
                    self.explanations.note_change(now, key);
                }
            }
        }
    }

    /// A holder that has started is in the way until its lane changes. But a nested run may come to pass a waiter,
    /// or to displace a reservation, through a change elsewhere.
    fn when_to_retry(&self, run: &Run, need: usize, obstacles: &[Obstacle]) -> Retry {
        let has_not_started = |obstacle: &Obstacle| self.run(obstacle.run).state().is_waiting();
        if self.may_pass_anybody(run)
            && obstacles.iter().filter(|obstacle| obstacle.at.need == need).any(has_not_started)
        {
            Retry::AfterAnyChange
        } else {
            Retry::AfterOwnLanesChange
        }
    }

    fn record_blocked(&mut self, id: RunId, need: usize, retry: Retry) {
        let run = self.run(id);
        let need = &run.needs[need];
        let mut sharing = None;
        if self.may_have_partners(run) {
            let request = run.request();
            sharing = Some(Sharing { job_key: request.job_key.clone(), shares_with_job: request.shares_with_job });
        }
        let blocked_need = BlockedNeed {
            ancestors: self.ancestors_of(run).map(Run::id).collect(),
            sharing,
            own_reservations: self.own_reservations(run),
            candidates: need.candidates.iter().map(|candidate| candidate.access.clone()).collect(),
            count: need.count,
        };
        self.blocked.insert(run.rank(), blocked_need, retry);
    }

    /// Gives a waiter the `chosen` candidates, which are free, unless it may no longer run at all.
    fn grant(&mut self, now: u64, id: RunId, chosen: &[CandidateIndex]) {
        if let Some(refusal) = self.refusal_of(now, self.run(id).request()) {
            self.turn_away(now, id, refusal);
            return;
        }
        if self.doubt_against(self.run(id).request()).is_some() {
            self.follow_doubt(id);
            self.redeem_promises(now, id);
            return;
        }
        let displaced = self.displace_reservations(now, id, chosen);
        let grant = self.run(id).grant_of(chosen);
        match self.kind {
            QueueKind::Local => {
                self.update(id, |run| {
                    run.take(chosen);
                    run.set_grant(now, State::Reserved, grant);
                });
                self.decide(now, id, Event::Reserved);
            }
            QueueKind::Fleet => {
                let grant = self.complete_grant(now, id, grant);
                self.update(id, |run| {
                    run.take(chosen);
                    run.set_grant(now, State::Holding, grant.clone());
                });
                self.decide(now, id, Event::Granted(grant));
                self.redeem_promises(now, id);
                if self.run(id).request().is_reservation() {
                    self.admit_own_waiters(now, id);
                }
            }
        }
        for waiter in displaced {
            self.explain_wait(now, waiter);
        }
    }

    /// Sends back to the line the runs that have reserved any of `chosen`, and returns them.
    fn displace_reservations(&mut self, now: u64, id: RunId, chosen: &[CandidateIndex]) -> BTreeSet<RunId> {
        let run = self.run(id);
        let mut displaced = BTreeSet::new();
        let mut events = Vec::new();
        for &index in chosen {
            for holder in self.dependent_holders_against(run, run.access_at(index)) {
                if holder.state() == State::Reserved && !displaced.contains(&holder.id()) {
                    displaced.insert(holder.id());
                    let taker = Blocker::of_run(run.request(), State::Waiting, now, Rule::Ahead, run.label_at(index));
                    events.push((holder.id(), Event::Yielded { to: Some(Box::new(taker)) }));
                }
            }
        }
        for (holder, event) in events {
            self.decide(now, holder, event);
            self.return_to_line(holder);
        }
        displaced
    }

    /// Adds the dirty marks and the targets' numbers to the grant of a run that is about to hold it.
    fn complete_grant(&mut self, now: u64, id: RunId, mut grant: Grant) -> Grant {
        let run = self.run(id);
        // A gate's reservation starts no command, so all of these are left for its run.
        if run.request().is_reservation() {
            return grant;
        }
        grant.dirty = self.ledger.dirty_among(now, &grant.resources);
        grant.max_runtime_ms = run.entry.max_runtime_ms;
        grant.shared_copies = self.shared_copies(run, &grant);
        if self.kind == QueueKind::Fleet {
            for target in &grant.resources {
                grant.sequences.push(self.ledger.issue_number(target));
            }
        }
        grant
    }
}

impl Run {
    /// A grant of the resources that the `chosen` candidates stand for, in the order of the needs.
    fn grant_of(&self, chosen: &[CandidateIndex]) -> Grant {
        let mut grant = Grant::default();
        for (need_index, need) in self.needs.iter().enumerate() {
            let Purpose::Claim(claim) = need.purpose else { continue };
            for index in 0..need.candidates.len() {
                if chosen.contains(&CandidateIndex { need: need_index, candidate: index }) {
                    grant.resources.push(self.request().claims[claim].candidates()[index].clone());
                }
            }
        }
        grant
    }

    /// Marks the `chosen` candidates as taken, and no others.
    fn take(&mut self, chosen: &[CandidateIndex]) {
        for (need_index, need) in self.needs.iter_mut().enumerate() {
            for (index, candidate) in need.candidates.iter_mut().enumerate() {
                candidate.is_taken = chosen.contains(&CandidateIndex { need: need_index, candidate: index });
            }
        }
    }

    fn set_grant(&mut self, now: u64, state: State, grant: Grant) {
        self.entry.grant = Some(grant);
        self.entry.state = state;
        self.entry.since_ms = now;
    }
}
