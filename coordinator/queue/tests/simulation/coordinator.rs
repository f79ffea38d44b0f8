//! Coordinators taking turns to lead, as `onelane-coordinator` does: commit first, then speak.

use super::World;
use crate::support::{Store, rules};
use onelane_proto::action::Kind as Act;
use onelane_proto::{Action, Entry, RunId, State};
use onelane_queue::fleet::{Batch, HISTORY_PREFIX, Leader, Outgoing};

const LEASE_MS: u64 = 5_000;

#[derive(Default)]
pub struct Coordinators {
    pub store: Store,
    /// The last is the elected one, until its lease runs out. The others only believe that they lead.
    terms: Vec<Term>,
    elected: u64,
    election_at: u64,
}

struct Term {
    id: u64,
    leader: Leader,
    /// How far its clock is from the others'.
    skew: u64,
    /// Set once it cannot reach etcd: when its lease runs out, and when it notices.
    doom: Option<(u64, u64)>,
    /// The batch being written, when that will be done, and the actions that it confirms.
    in_flight: Option<(Batch, u64, Vec<Act>)>,
    unconfirmed: Vec<Act>,
    /// Runs about which `job_ended_command` has been asked, and when it will answer.
    inquiries: Vec<(RunId, u64)>,
}

impl Coordinators {
    /// The term that takes new streams.
    pub fn serving(&self) -> Option<u64> {
        self.terms.last().map(|term| term.id)
    }

    pub fn leader(&self) -> Option<&Leader> {
        self.terms.last().filter(|term| term.doom.is_none()).map(|term| &term.leader)
    }

    /// Says whether the action was taken. It may yet be lost with its leader.
    pub fn operate(&mut self, now: u64, act: Act) -> bool {
        let Some(term) = self.terms.last_mut() else { return false };
        if let Act::Unfreeze(glob) = &act {
            let confirming = term.in_flight.iter_mut().map(|(.., acts)| acts);
            for acts in confirming.chain([&mut term.unconfirmed]) {
                acts.retain(|act| !matches!(act, Act::Freeze(freeze) if freeze.glob == *glob));
            }
        }
        let action = Action { who: "operator".into(), reason: "drill".into(), kind: Some(act.clone()) };
        let is_taken = term.leader.operate(now + term.skew, &action).is_ok();
        term.unconfirmed.extend(is_taken.then_some(act));
        is_taken
    }

    pub fn step(&mut self, world: &mut World) {
        if self.leader().is_none() && world.now >= self.election_at {
            self.elect(world);
        }
        for term in &mut self.terms {
            term.step(world, &mut self.store);
        }
        let now = world.now;
        for term in self.terms.extract_if(.., |term| term.doom.is_some_and(|(_, noticed_at)| noticed_at <= now)) {
            world.network.end_term(term.id, true);
        }
    }

    /// The leader dies, or gives up its term because a write's outcome is unknown.
    pub fn crash(&mut self, world: &mut World) {
        if self.leader().is_some() {
            self.lose_the_write(world);
            world.network.end_term(self.terms.pop().unwrap().id, world.rng.bool());
            self.election_at = world.now + world.rng.u64(..LEASE_MS);
        }
    }

    /// The leader loses etcd. It answers for as long as its lease lasts, and may linger in silence after that.
    pub fn cut_off(&mut self, world: &mut World) {
        if self.leader().is_some() {
            self.lose_the_write(world);
            self.election_at = world.now + world.rng.u64(..LEASE_MS);
            self.terms.last_mut().unwrap().doom = Some((self.election_at, self.election_at + world.rng.u64(..8_000)));
        }
    }

    pub fn restore(&mut self, world: &mut World, backup: Store, done_at: u64) {
        self.terms.drain(..).for_each(|term| world.network.end_term(term.id, world.rng.bool()));
        (self.store, self.election_at) = (backup, done_at);
    }

    /// Lets the leader act on a leap in time.
    pub fn catch_up(&mut self, now: u64) {
        let term = self.terms.last_mut().unwrap();
        term.leader.tick(now);
        self.store.apply(term.in_flight.take().into_iter().flat_map(|(batch, ..)| batch.writes));
        self.store.apply(term.leader.take_batch(now).writes);
    }

    fn elect(&mut self, world: &mut World) {
        self.elected += 1;
        let (id, skew) = (self.elected, world.rng.u64(..20_000));
        self.store.0.retain(|key, _| !key.starts_with(HISTORY_PREFIX));
        let leader = Leader::new(world.now + skew, rules(), &format!("term-{id}"), &self.store.0).unwrap();
        self.terms.push(Term { id, leader, skew, doom: None, in_flight: None, unconfirmed: vec![], inquiries: vec![] });
    }

    /// Of the write in flight, none, all or a leading part is stored, and the leader never learns which.
    fn lose_the_write(&mut self, world: &mut World) {
        let term = self.terms.last_mut().unwrap();
        if let Some((batch, ..)) = &term.in_flight {
            let (all, part) = (batch.writes.len(), world.rng.usize(..=batch.writes.len()));
            self.store.apply(batch.writes[..world.rng.choice([0, all, part]).unwrap()].iter().cloned());
        }
    }
}

impl Term {
    fn step(&mut self, world: &mut World, store: &mut Store) {
        let now = world.now + self.skew;
        let is_done = |&mut (_, at, _): &mut (Batch, u64, _)| at <= world.now && self.doom.is_none();
        if let Some((mut batch, _, acts)) = self.in_flight.take_if(is_done) {
            world.referee.committed(&batch.writes);
            store.apply(std::mem::take(&mut batch.writes));
            self.announce(world, batch, acts);
        }
        for (session, arrival) in world.network.receive_up(world.now, self.id) {
            match arrival {
                Some((message, _)) => self.leader.receive(now, session, message),
                None => self.leader.close(now, session),
            }
        }
        for (id, _) in self.inquiries.extract_if(.., |&mut (_, at)| at <= world.now) {
            self.leader.job_ended(now, id);
        }
        if now >= self.leader.deadline() {
            self.leader.tick(now);
        }
        if self.in_flight.is_none() {
            let (batch, acts) = (self.leader.take_batch(now), std::mem::take(&mut self.unconfirmed));
            if batch.writes.is_empty() {
                self.announce(world, batch, acts);
            } else {
                let is_slow = world.network.is_rough && world.chance(50);
                self.in_flight = Some((batch, world.now + if is_slow { world.rng.u64(..3_000) } else { 0 }, acts));
            }
        }
    }

    fn announce(&mut self, world: &mut World, batch: Batch, acts: Vec<Act>) {
        if self.doom.is_some_and(|(lease_ends_at, _)| lease_ends_at <= world.now) {
            return;
        }
        for (session, outgoing) in batch.messages {
            match outgoing {
                Outgoing::Send(message) => world.network.send_down(&mut world.rng, world.now, session, message),
                Outgoing::Close => world.network.close_down(session),
            }
        }
        acts.iter().for_each(|act| world.referee.confirmed(world.now, act));
        for request in batch.inquiries {
            // The answer is always yes, so that the offline limit alone must keep runs apart.
            let delay = if world.chance(200) { world.rng.u64(..15_000) } else { 0 };
            self.inquiries.push((request.id(), world.now + delay));
        }
    }
}

pub fn holds(entry: &Entry) -> bool {
    !matches!(entry.state(), State::Waiting | State::Ended)
}
