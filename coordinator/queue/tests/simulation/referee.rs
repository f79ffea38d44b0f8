//! The promises, checked against what commands really do rather than what any queue believes.

use crate::support::{are_kin, slots};
use onelane_proto::action::Kind as Act;
use onelane_proto::kinds::Kind;
use onelane_proto::record::Kind as Item;
use onelane_proto::{Decision, Grant, Outcome, Policy, Record, Request, Resource, RunId, State, Write};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Referee {
    /// The commands that are running, each with its local resources.
    running: BTreeMap<RunId, (Request, Vec<Resource>)>,
    succeeded: BTreeSet<RunId>,
    /// The successes that the fleet can be expected to know of.
    binding: Vec<Request>,
    /// Runs that were freed without their node's word.
    revoked: BTreeSet<String>,
    /// For each target, the numbers that commands were given, and on which node.
    numbers: BTreeMap<String, BTreeMap<u64, String>>,
    /// When the operator was told that each target is frozen.
    frozen: BTreeMap<String, u64>,
}

impl Referee {
    /// A command starts, on a grant that left the leader at `sent_at`.
    pub fn started(&mut self, run: &Request, local: Grant, fleet: &Grant, sent_at: u64) {
        self.check_no_overlap(run, &local.resources);
        self.check_once(run);
        self.check_forward_only(run);
        assert!(fleet.resources.iter().eq(run.claims.iter().filter(|c| c.is_fleet()).map(|c| c.name())));
        for (target, &number) in fleet.resources.iter().zip(&fleet.sequences) {
            let is_frozen = self.frozen.get(&target.name).is_some_and(|&since| since < sent_at);
            assert!(!is_frozen, "freeze: {} starts on {target}", run.run_id);
            // The holders of several slots may hear of their grants in any order.
            let rises = slots(target) > 1 || number > self.highest_number(&target.name);
            let is_new =
                self.numbers.entry(target.name.clone()).or_default().insert(number, run.node.clone()).is_none();
            assert!(rises && is_new, "sequence: {} starts on {target} with the number {number}", run.run_id);
        }
        self.running.insert(run.id(), (run.clone(), local.resources));
    }

    pub fn exited(&mut self, id: RunId, succeeded: bool) {
        let (run, _) = self.running.remove(&id).unwrap();
        if succeeded {
            self.succeeded.insert(id);
            self.binding.push(run);
        }
    }

    /// A stop may cross a `protect` on the way, and is then declined. But no queue that knows of one may keep the other.
    pub fn committed(&mut self, writes: &[Write]) {
        for value in writes.iter().filter(|write| write.key.starts_with("run/")).filter_map(|w| w.value.as_deref()) {
            let Some(Item::Run(entry)) = Record::decode(value).unwrap().kind else { panic!("this is not a run") };
            let (run, verdict) = (entry.request(), entry.verdict.clone().unwrap_or_default());
            if verdict.reason() == onelane_proto::Reason::NewerRun {
                assert!(!entry.protected && run.policy() == Policy::Supersede, "protect: {} is superseded", run.run_id);
            }
            if entry.state() == State::Ended && entry.grant.is_some() && verdict.dirty {
                self.revoked.insert(run.run_id.clone());
            }
        }
    }

    pub fn stopped_locally(&self, stop: &Decision, is_protected: bool) {
        assert!(!is_protected || stop.outcome() != Outcome::Superseded, "protect: a run is superseded on its node");
    }

    /// The operator has been told that the action is done.
    pub fn confirmed(&mut self, now: u64, act: &Act) {
        if let Act::Freeze(freeze) = act {
            self.frozen.entry(freeze.glob.clone()).or_insert(now);
        }
    }

    pub fn may_have_thawed(&mut self, target: &str) {
        self.frozen.remove(target);
    }

    /// Successes and freezes are lost with the store, and so is what only the `gone` nodes knew.
    pub fn store_went_backwards(&mut self, gone: &[&str]) {
        self.binding.retain(|run| !run.needs_fleet());
        self.frozen.clear();
        self.numbers.values_mut().for_each(|numbers| numbers.retain(|_, node| !gone.contains(&node.as_str())));
    }

    pub fn has_succeeded(&self, id: RunId) -> bool {
        self.succeeded.contains(&id)
    }

    pub fn highest_number(&self, target: &str) -> u64 {
        self.numbers.get(target).and_then(|numbers| numbers.keys().last().copied()).unwrap_or(0)
    }

    fn check_no_overlap(&self, run: &Request, local: &[Resource]) {
        let others = || self.running.values().filter(|(other, _)| !are_kin(run, other));
        for resource in local.iter().filter(|resource| resource.kind() != Kind::Target) {
            let clashes = |held: &[Resource]| held.iter().any(|own| own.conflicts_with(resource));
            let rival = others().find(|(other, held)| other.node == run.node && clashes(held));
            assert!(rival.is_none(), "overlap: {} starts on {resource}", run.run_id);
        }
        for target in run.targets() {
            let leases: BTreeSet<_> = others().filter_map(|(other, _)| lease(other, target)).collect();
            let has_room = leases.len() < slots(target) && !leases.contains(&lease(run, target).unwrap());
            assert!(has_room, "overlap: {} starts on {target}, held by {leases:?}", run.run_id);
        }
    }

    fn check_once(&self, run: &Request) {
        let running = self.running.values().map(|(other, _)| other);
        let mut others = running.chain(&self.binding).filter(|other| !are_kin(run, other) && same_ledger(run, other));
        let original = others.find(|other| !run.once.is_empty() && other.once == run.once);
        assert!(original.is_none(), "once: {} repeats {}", run.run_id, original.unwrap().run_id);
    }

    /// A success counts from its run's end, which is when the next holder of a single slot can start.
    fn check_forward_only(&self, run: &Request) {
        let is_heard =
            |other: &Request| other.ancestors.iter().chain([&other.run_id]).all(|id| !self.revoked.contains(id));
        let newer =
            self.binding.iter().filter(|other| run.forward_only && other.group == run.group && other.order > run.order);
        for other in newer.filter(|other| same_ledger(run, other) && !are_kin(run, other) && is_heard(other)) {
            let shared = run.targets().find(|target| slots(target) == 1 && lease(other, target).is_some());
            assert!(shared.is_none(), "forward-only: {} starts after {}", run.run_id, other.run_id);
        }
    }
}

/// The run under whose lease `run` uses `target`, if it does.
fn lease<'a>(run: &'a Request, target: &Resource) -> Option<&'a String> {
    let claim = run.claims.iter().find(|claim| claim.name() == target)?;
    Some(if claim.is_fleet() { &run.run_id } else { &claim.inherited_from })
}

fn same_ledger(one: &Request, other: &Request) -> bool {
    one.needs_fleet() == other.needs_fleet() && (one.needs_fleet() || one.node == other.node)
}
