//! The life of a reservation: a place in the fleet's line that has no command and no node.
//!
//! It waits and is granted as a run is. It has no processes either, so it can end at any moment, and does when its
//! time is up. `takeover` has how a run gets its targets.

use crate::Queue;
use onelane_model::records::Entry;
use onelane_model::{CancelReason, Decision, Ending, Event, NodeName, Policy, Provenance, Request, RunId, RunKind};
use onelane_model::{State, Story, Wait};
use std::collections::BTreeSet;

/// How long an ended reservation is remembered, for a gate that has not heard and a run that comes late.
pub const ENDED_RESERVATION_KEPT_MS: u64 = 60 * 60 * 1000;
/// What stands where a run has its node's name.
const NO_NODE: &str = "-";

#[derive(Default)]
pub struct Reservations {
    /// Those that keep their targets now.
    pub holding: BTreeSet<RunId>,
    /// Each story as it was after each decision, since [`Queue::take_reservation_stories`].
    stories: Vec<Story>,
}

impl Queue {
    /// Puts a gate's valid request in line, unless the queue has it already.
    pub fn request_reservation(&mut self, now: u64, request: Request) {
        self.request(now, as_reservation(now, request), true);
    }

    /// Lets a reservation that has been granted outlive its gate.
    pub fn accept_reservation(&mut self, now: u64, id: RunId) {
        if self.entry(id).is_some_and(awaits_acceptance) {
            self.update(id, |run| run.entry.reservation.get_or_insert_default().is_accepted = true);
            self.grant_all_possible(now);
        }
    }

    /// Whether a reservation still depends on its gate: it waits, or its gate has not heard of its grant.
    pub fn needs_its_gate(&self, id: RunId) -> bool {
        self.entry(id).is_some_and(|entry| {
            entry.request.is_reservation() && entry.state == State::Waiting || awaits_acceptance(entry)
        })
    }

    /// Lets others pass a reservation whose gate is not there. A grant that the gate has not heard of is taken back.
    pub fn pass_reservation(&mut self, now: u64, id: RunId) {
        if !self.needs_its_gate(id) {
            return;
        }
        self.set_present(now, id, false);
        if self.entry(id).is_some_and(awaits_acceptance) {
            self.update(id, |run| {
                let decisions = &mut run.entry.reservation.get_or_insert_default().decisions;
                decisions.retain(|decision| !matches!(decision.event, Event::Granted(_)));
            });
            self.take_back(now, id);
        }
    }

    /// How many reservations keep their targets now.
    pub fn holding_reservation_count(&self) -> usize {
        self.reservations.holding.len()
    }

    /// A reservation's story so far.
    pub fn reservation_story(&self, id: RunId) -> Option<Story> {
        let entry = self.entry(id)?;
        let decisions = entry.reservation.as_ref()?.decisions.clone();
        Some(Story { request: entry.request.clone(), decisions })
    }

    /// The story of a reservation after each decision that has added to one since the last call.
    pub fn take_reservation_stories(&mut self) -> Vec<Story> {
        std::mem::take(&mut self.reservations.stories)
    }

    /// Adds a decision to a reservation's story. The story is stored, so a wait keeps only its first blocker.
    pub(crate) fn add_to_reservation_story(&mut self, now: u64, id: RunId, event: &Event) {
        let Some(mut story) = self.reservation_story(id) else { return };
        let event = match event {
            Event::Waiting(wait) if wait.blockers.is_empty() || !story.is_news(event) => return,
            Event::Waiting(wait) => Event::Waiting(Wait { blockers: wait.blockers[..1].to_vec(), ..*wait }),
            other => other.clone(),
        };
        story.push(Decision::new(now, event));
        if let Some(run) = self.find_run_mut(id) {
            run.entry.reservation.get_or_insert_default().decisions.clone_from(&story.decisions);
        }
        self.unsaved.insert(id);
        self.reservations.stories.push(story);
    }

    pub(crate) fn next_reservation_end(&self) -> Option<u64> {
        self.reservations.holding.iter().map(|&id| end_of(&self.run(id).entry)).min()
    }

    /// Ends the reservations whose time is up.
    ///
    /// They go by the leader's own clock, and not by the date that the fleet agrees on. That date can stand still
    /// until a Mac connects, which none may do while a reservation is in the way. An early end only makes a run queue.
    pub(crate) fn expire_reservations(&mut self, now: u64) {
        for id in self.reservations.holding.clone() {
            let entry = &self.run(id).entry;
            if entry.since_ms > now {
                // The last leader's clock was ahead of this one's.
                self.update(id, |run| run.entry.since_ms = now);
            } else if end_of(entry) <= now {
                self.turn_away(now, id, Ending::cancelled(CancelReason::Unclaimed));
            }
        }
    }

    /// Ends the reservations that a new freeze covers. They must not keep out a run that the freeze allows.
    pub(crate) fn end_frozen_reservations(&mut self, now: u64) {
        for id in self.reservations.holding.clone() {
            if let Some(ending) = self.refusal_by_freeze(now, self.run(id).request()) {
                self.turn_away(now, id, ending);
            }
        }
    }
}

/// The part of a gate's request that a reservation can have, without what would make the rules guess.
fn as_reservation(now: u64, asked: Request) -> Request {
    let node: NodeName = NO_NODE.parse().expect("the name is short and printable");
    let mut request = Request {
        kind: RunKind::Reservation,
        policy: if asked.policy == Policy::Skip { Policy::Skip } else { Policy::Wait },
        priority: asked.priority,
        wait_ms: asked.wait_ms,
        claim_within_ms: asked.claim_within_ms,
        group: asked.group,
        order: asked.order,
        explicit_group: asked.explicit_group,
        once: asked.once,
        forward_only: asked.forward_only,
        force: asked.force,
        provenance: asked.provenance,
        job: asked.job,
        trace: asked.trace,
        created_at_ms: now,
        ..Request::new(asked.id, node, asked.claims)
    };
    if let Some(provenance) = &mut request.provenance {
        // Only a key says what its run will do.
        if !provenance.work.is_keyed {
            provenance.receipt = None;
            request.once = None;
        }
        // A CI's number counts only where the commits' times agree, and the run may know a time that the gate does not.
        if !knows_commit_time(provenance) {
            provenance.number = None;
            request.order = provenance.explicit_order;
        }
    }
    request
}

fn knows_commit_time(provenance: &Provenance) -> bool {
    provenance.commit.as_ref().is_some_and(|commit| commit.time_s.is_some())
}

fn awaits_acceptance(entry: &Entry) -> bool {
    entry.state == State::Holding && entry.reservation.as_ref().is_some_and(|reservation| !reservation.is_accepted)
}

fn end_of(entry: &Entry) -> u64 {
    entry.since_ms + entry.request.claim_within_ms.unwrap_or(0)
}
