//! What a gate's ticket promises, checked against each state that a leader commits.

use super::{Promise, Referee};
use crate::requests::slots;
use onelane_model::records::Entry;
use onelane_model::{RunId, State};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Tickets {
    /// The reservations whose gates have printed their tickets, and that no leader has been seen to end.
    outstanding: BTreeSet<RunId>,
    /// The reservations that a leader has been seen to end.
    ended: BTreeSet<RunId>,
    /// The runs that may have given a grant back. An agent that loses its journal counts their epochs anew.
    yielded: BTreeSet<RunId>,
}

impl Referee {
    pub fn ticket_printed(&mut self, id: RunId) {
        if !self.tickets.ended.contains(&id) {
            self.tickets.outstanding.insert(id);
        }
    }

    /// A restored store may never have had them.
    pub(super) fn excuse_tickets(&mut self) {
        self.tickets.outstanding.clear();
    }

    /// This must come before the grants among `entries` are noted.
    pub(super) fn check_reservations(&mut self, entries: &[&Entry]) {
        self.tickets.yielded.extend(entries.iter().filter(|entry| entry.epoch > 0).map(|entry| entry.request.id));
        let mut faults = Vec::new();
        for reservation in entries.iter().filter(|entry| entry.request.is_reservation()) {
            let id = reservation.request.id;
            if reservation.state == State::Ended {
                self.tickets.outstanding.remove(&id);
                self.tickets.ended.insert(id);
            }
            faults.extend(self.fault_of(reservation, entries).map(|fault| format!("the reservation {id} {fault}")));
        }
        for id in &self.tickets.outstanding {
            if !entries.iter().any(|entry| entry.request.id == *id && entry.state == State::Holding) {
                faults.push(format!("the reservation {id} has a ticket, and keeps nothing"));
            }
        }
        for fault in faults {
            self.fail(Promise::Reservation, fault);
        }
    }

    fn fault_of(&self, reservation: &Entry, entries: &[&Entry]) -> Option<String> {
        match reservation.state {
            State::Waiting => None,
            State::Holding => self.intruder(reservation, entries),
            State::Ended => self.gap_after(reservation, entries),
            other => Some(format!("is {other:?}")),
        }
    }

    fn intruder(&self, reservation: &Entry, entries: &[&Entry]) -> Option<String> {
        let kept = reservation.grant.as_ref()?;
        if !kept.sequences.is_empty() {
            return Some("has a number".to_owned());
        }
        for target in kept.resources.iter().filter(|target| slots(target) == 1) {
            for other in entries.iter().filter(|other| other.request.id != reservation.request.id) {
                let Some(grant) = other.grant.as_ref().filter(|_| other.state == State::Holding) else { continue };
                // A run that turns up running was granted before. A restarted agent can also guess that a run has
                // started. Such a grant has no number, unlike any that the leader makes.
                let was_granted_before = || {
                    grant.sequences.is_empty()
                        || self.runs[&other.request.id].granted_at_ms.contains_key(&grant.sequences)
                };
                let is_new = other.request.is_reservation() || !was_granted_before();
                if is_new && grant.resources.contains(target) {
                    return Some(format!("keeps {target}, which {} is granted", other.request.id));
                }
            }
        }
        None
    }

    /// A reservation must last until its run is granted, unless that leaves or is set aside for a doubt.
    fn gap_after(&self, reservation: &Entry, entries: &[&Entry]) -> Option<String> {
        let taker = reservation.verdict.as_ref().filter(|ending| ending.succeeded())?.blockers[0].run_id?;
        let run = entries.iter().find(|entry| entry.request.id == taker && entry.state == State::Waiting)?;
        let may_have_had_a_grant = self.tickets.yielded.contains(&taker) || !self.runs[&taker].granted_at_ms.is_empty();
        // A run whose end was never stored can come back under the same id, and then finds its reservation gone.
        let has_come_back = run.takeover.as_ref().is_none_or(|takeover| takeover.reservation().is_none());
        if may_have_had_a_grant || has_come_back || run.request.once.is_some() {
            return None;
        }
        Some(format!("has ended while {taker} still waits"))
    }
}
