//! The promises, checked against what the fake processes really do, and not against what any queue believes.

mod excuses;
mod products;
mod releases;
mod reservations;
mod starts;
mod superseding;

pub use products::JobNumber;

use crate::world::shorten_ids;
use onelane_model::records::Entry;
use onelane_model::{Ending, Grant, Policy, Reason, Request, Resource, RunId};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Unrelated runs never write to one resource at once, beyond a target's slots.
    NoOverlap,
    /// A run starts once, with all that it asked for.
    OneStart,
    /// A wrapper exits with 0 only if its command did.
    HonestExit,
    Once,
    /// No release is uploaded twice, however its first run ended.
    PublishedOnce,
    /// A run is skipped as a duplicate only of work that was published.
    HonestSkip,
    ForwardOnly,
    NewNumbers,
    Freeze,
    /// A protected run is never superseded.
    Protect,
    /// A run gives way, with no resource in common, only to one that replaces it.
    HonestSupersede,
    /// While all is well, a run that has been replaced is stopped at once, on whichever Mac it is.
    NoWastedMac,
    /// `check` fails for a run whose target was freed before the call.
    HonestCheck,
    /// Only the processes of a run that is being stopped are signalled.
    NoStraySignal,
    /// A job never reads what another has written over its own build.
    OwnProducts,
    /// Nobody else gets a product of a job that has a scope, until that ends.
    Keeping,
    /// Of scopes that wait for each other on one Mac, one is told long before its time-out.
    NoLastingCycle,
    /// A reservation takes no number, outlasts its leader, and keeps others out until its run is granted.
    Reservation,
    /// Heartbeats go on, calls are answered, and after the faults everything ends.
    Progress,
}

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    detail: String,
}

#[derive(Default)]
pub struct Referee {
    /// The first promise that was broken.
    pub violation: Option<Violation>,
    runs: BTreeMap<RunId, Run>,
    jobs: BTreeMap<JobNumber, products::Job>,
    tickets: reservations::Tickets,
    /// Two Macs have waited for each other, which neither can see, so calls may time out from then on.
    has_had_cycle_across_macs: bool,
    starts: u64,
    /// For each target, the numbers that commands were given, and on which Mac.
    numbers: BTreeMap<String, BTreeMap<u64, usize>>,
    /// When the operator was told that each target is frozen.
    frozen_at_ms: BTreeMap<String, u64>,
    /// When the operator last asked to lift each target's freeze.
    thawed_at_ms: BTreeMap<String, u64>,
    /// The keys under which scripts are working, each with its Mac.
    scripts: Vec<(usize, Resource)>,
}

struct Run {
    request: Request,
    mac: usize,
    /// The runs that it was really started inside.
    ancestors: Vec<RunId>,
    /// The job of several calls that it is a part of, if any.
    job: Option<JobNumber>,
    /// When a leader first granted it each set of numbers.
    granted_at_ms: BTreeMap<Vec<u64>, u64>,
    /// What it started with. It is empty until then.
    grant: Grant,
    /// Its place among all starts, from 1.
    start: Option<u64>,
    /// How many of its processes can write. A hold's job counts as one.
    writers: u32,
    has_succeeded: bool,
    /// When its wrapper, or `release --succeeded`, exited with 0.
    reported_success_at_ms: Option<u64>,
    may_be_forgotten: bool,
    is_protected: bool,
    /// The leader has committed its end.
    is_freed: bool,
    /// It was freed without its node's word.
    is_revoked: bool,
    may_overlap_on_targets: bool,
    may_overlap_locally: bool,
    release: releases::Release,
    timing: superseding::Timing,
}

impl Referee {
    pub fn fail(&mut self, promise: Promise, detail: String) {
        self.violation.get_or_insert(Violation { promise, detail: shorten_ids(&detail) });
    }

    pub fn submitted(&mut self, mac: usize, request: &Request, parent: Option<RunId>) {
        let ancestors = parent.map(|parent| self.lineage(parent).collect()).unwrap_or_default();
        let run = Run {
            request: request.clone(),
            mac,
            ancestors,
            job: parent.and_then(|parent| self.runs[&parent].job),
            granted_at_ms: BTreeMap::new(),
            grant: Grant::default(),
            start: None,
            writers: 0,
            has_succeeded: false,
            reported_success_at_ms: None,
            may_be_forgotten: false,
            is_protected: false,
            is_freed: false,
            is_revoked: false,
            may_overlap_on_targets: false,
            may_overlap_locally: false,
            release: releases::Release::default(),
            timing: superseding::Timing::default(),
        };
        self.runs.insert(request.id, run);
    }

    /// A command is about to execute, or a hold's job is about to begin its work.
    pub fn started(&mut self, now: u64, id: RunId, grant: &Grant) {
        if self.runs[&id].start.is_some() {
            return self.fail(Promise::OneStart, format!("{id} starts a second time"));
        }
        self.note_start(now, id);
        self.starts += 1;
        let start = self.starts;
        let run = self.run_mut(id);
        run.start = Some(start);
        run.timing.started_at_ms = now;
        run.grant = grant.clone();
        self.check_start(id);
        self.note_products(id);
        for (target, number) in grant.numbered_targets() {
            self.numbers.entry(target.name().to_owned()).or_default().insert(number, self.runs[&id].mac);
        }
    }

    pub fn writer_began(&mut self, id: RunId) {
        self.run_mut(id).writers += 1;
    }

    pub fn writer_ended(&mut self, id: RunId) {
        self.run_mut(id).writers -= 1;
    }

    /// The command has exited with 0, or the hold's job has done its work.
    pub fn succeeded(&mut self, id: RunId) {
        self.run_mut(id).has_succeeded = true;
        self.check_published_once(id);
    }

    /// The wrapper exits, and tells its job that the run ended this way.
    pub fn wrapper_reported(&mut self, now: u64, id: RunId, ending: &Ending) {
        if ending.is_superseded() && self.runs[&id].is_protected {
            self.fail(Promise::Protect, format!("{id} is superseded after `protect` passed"));
        }
        self.check_superseding(now, id, ending);
        self.check_wait(now, id, ending);
        if ending.reason() == Some(Reason::Duplicate) {
            self.check_skip(id);
        }
        if ending.exit_status() == 0 {
            self.success_reported(now, id);
        }
    }

    pub fn success_reported(&mut self, now: u64, id: RunId) {
        self.run_mut(id).reported_success_at_ms.get_or_insert(now);
        let run = &self.runs[&id];
        if !run.has_succeeded {
            return self
                .fail(Promise::HonestExit, format!("the wrapper of {id} exits with 0, and its command did not"));
        }
        let repeat = self.duplicates_of(run).find(|other| other.start > run.start).map(|other| other.request.id);
        if let Some(repeat) = repeat
            && !run.may_be_forgotten
        {
            self.fail(Promise::Once, format!("{id} reports a success that {repeat} has already repeated"));
        }
    }

    /// A process of `owner`, or of no run, is signalled by someone who is stopping the runs in `stopping`.
    pub fn signalled(&mut self, process: &str, owner: Option<RunId>, stopping: &[RunId]) {
        if !owner.is_some_and(|owner| self.lineage(owner).any(|id| stopping.contains(&id))) {
            self.fail(Promise::NoStraySignal, format!("{process}, of {owner:?}, is signalled to stop {stopping:?}"));
        }
    }

    /// `check` or `protect` has passed. `was_freed` is what [`Self::is_freed`] said when it was called.
    pub fn check_passed(&mut self, id: RunId, was_freed: bool, protects: bool) {
        // A restore of the store may have undone that meanwhile.
        if was_freed && self.is_freed(id) {
            self.fail(Promise::HonestCheck, format!("`check` passes for {id}, whose target had been freed"));
        }
        self.run_mut(id).is_protected |= protects;
    }

    pub fn script_began(&mut self, mac: usize, key: &Resource) {
        let writer = self.writing_on(mac).find(|run| run.grant.resources.contains(key));
        if let Some(id) = writer.map(|run| run.request.id) {
            self.fail(Promise::NoOverlap, format!("a script takes {key} while {id} writes under it"));
        }
        self.scripts.push((mac, key.clone()));
    }

    pub fn script_ended(&mut self, mac: usize, key: &Resource) {
        self.scripts.retain(|(other_mac, other_key)| (*other_mac, other_key) != (mac, key));
    }

    pub fn leader_commits<'a>(&mut self, now: u64, entries: impl Iterator<Item = &'a Entry>) {
        let entries: Vec<&Entry> = entries.collect();
        self.check_reservations(&entries);
        for entry in entries.into_iter().filter(|entry| !entry.request.is_reservation()) {
            if let Some(grant) = &entry.grant {
                self.run_mut(entry.request.id).granted_at_ms.entry(grant.sequences.clone()).or_insert(now);
            }
            // A stop may cross a `protect` on the way, and is then declined. But no queue may keep both.
            let is_superseded = entry.verdict.as_ref().and_then(Ending::reason) == Some(Reason::NewerRun);
            if is_superseded && (entry.protected || entry.request.policy != Policy::Supersede) {
                self.fail(Promise::Protect, format!("the leader supersedes {}", entry.request.id));
            }
        }
    }

    pub fn leader_has_freed(&mut self, id: RunId) {
        self.run_mut(id).is_freed = true;
    }

    pub fn revoked(&mut self, id: RunId) {
        self.run_mut(id).is_revoked = true;
    }

    pub fn freeze_confirmed(&mut self, now: u64, target: String, asked_at_ms: u64) {
        if self.thawed_at_ms.get(&target).is_none_or(|&thawed_at_ms| thawed_at_ms < asked_at_ms) {
            self.frozen_at_ms.entry(target).or_insert(now);
        }
    }

    pub fn may_have_thawed(&mut self, now: u64, target: &str) {
        self.frozen_at_ms.remove(target);
        self.thawed_at_ms.insert(target.to_owned(), now);
    }

    pub fn request(&self, id: RunId) -> &Request {
        &self.runs[&id].request
    }

    /// Whether a job asked for this run, as opposed to an agent's having opened it as a scope.
    pub fn was_submitted(&self, id: RunId) -> bool {
        self.runs.contains_key(&id)
    }

    pub fn has_started(&self, id: RunId) -> bool {
        self.runs[&id].start.is_some()
    }

    pub fn mac_of(&self, id: RunId) -> usize {
        self.runs[&id].mac
    }

    pub fn is_writing(&self, id: RunId) -> bool {
        self.runs[&id].writers > 0
    }

    /// The run, and then those that it was started inside.
    pub fn lineage(&self, id: RunId) -> impl Iterator<Item = RunId> {
        std::iter::once(id).chain(self.runs[&id].ancestors.iter().copied())
    }

    /// The run, and those that were started inside it.
    pub fn family(&self, id: RunId) -> Vec<RunId> {
        self.runs.keys().copied().filter(|&other| self.lineage(other).any(|ancestor| ancestor == id)).collect()
    }

    /// Whether the leader has freed a target that the run uses.
    pub fn is_freed(&self, id: RunId) -> bool {
        let run = &self.runs[&id];
        let frees = |lender: &Run| lender.is_freed && run.grant.numbered_targets().any(|lease| lender.has(lease));
        self.lineage(id).any(|lender| frees(&self.runs[&lender]))
    }

    /// The `--once` runs whose success has been reported, and those of them that are releases and have published.
    pub fn published(&self) -> Vec<Request> {
        let is_out = |run: &Run| run.is_known_success() || run.is_release() && run.has_published();
        let runs = self.runs.values().filter(|run| run.request.once.is_some() && is_out(run));
        runs.map(|run| run.request.clone()).collect()
    }

    pub fn highest_number(&self, target: &str) -> u64 {
        self.numbers.get(target).and_then(|numbers| numbers.keys().last().copied()).unwrap_or(0)
    }

    /// The unrelated runs that have the same `--once` work, in the fleet or, if they have no target, on the same Mac.
    fn duplicates_of<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Run> {
        self.runs.values().filter(move |other| {
            let is_same_work = run.request.once.is_some() && other.request.once == run.request.once;
            is_same_work && (run.has_targets() || other.mac == run.mac) && !other.is_related_to(run)
        })
    }

    fn writing(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.writers > 0)
    }

    /// The runs that are writing on one Mac, and that its agent can be expected to know of.
    fn writing_on(&self, mac: usize) -> impl Iterator<Item = &Run> {
        self.writing().filter(move |run| run.mac == mac && !run.may_overlap_locally)
    }

    fn run_mut(&mut self, id: RunId) -> &mut Run {
        self.runs.get_mut(&id).expect("every run was submitted")
    }
}

impl Run {
    /// Whether the two are the same run, or one was started inside the other.
    fn is_related_to(&self, other: &Self) -> bool {
        let (id, other_id) = (self.request.id, other.request.id);
        id == other_id || self.ancestors.contains(&other_id) || other.ancestors.contains(&id)
    }

    fn has(&self, lease: (&Resource, u64)) -> bool {
        self.grant.numbered_targets().any(|own| own == lease)
    }

    fn has_targets(&self) -> bool {
        self.request.targets().next().is_some()
    }

    fn is_known_success(&self) -> bool {
        self.reported_success_at_ms.is_some() && !self.may_be_forgotten
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.promise, self.detail)
    }
}
