//! What outlives a run, besides its publications: receipts, marks, arrivals, sequence numbers, dirty marks, writes
//! of products, freezes and drains.

use crate::expiry::{ExpiryClock, SWEEP_INTERVAL_MS};
use crate::keys;
use onelane_model::records::{Arrival, Change, Dirt, ProductWrite, Record, Sequence, Success};
use onelane_model::text::fold;
use onelane_model::{Blocker, Drain, Freeze, NodeName, Request, Resource, ResourceKind, ResourceLabel, Rule};
use onelane_model::{CleanUpFailure, RunId, State, limits};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

/// How long successes, dirty marks and revocations are remembered: 30 days.
const KEPT_MS: u64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Default)]
pub struct Ledger {
    pub clock: ExpiryClock,
    /// Every record but those of runs and publications, by the key that it is stored under.
    records: BTreeMap<String, Record>,
    /// The keys of each resource's marks, by its folded label. A key may stay here after its record has gone.
    mark_keys: BTreeMap<ResourceLabel, BTreeSet<String>>,
    /// The keys that have changed since [`Self::take_changes`].
    unsaved: BTreeSet<String>,
    /// The date of the first sweep that may find something expired.
    sweep_at_ms: Option<u64>,
}

impl Ledger {
    /// Takes in a record that is already stored.
    pub fn restore(&mut self, key: String, record: Record) {
        if let Some(expires_at_ms) = expiry_of(&record) {
            let sweep_at_ms = expires_at_ms.next_multiple_of(SWEEP_INTERVAL_MS);
            if self.sweep_at_ms.is_none_or(|planned| sweep_at_ms < planned) {
                self.sweep_at_ms = Some(sweep_at_ms);
            }
        }
        if let Record::Forward(mark) = &record
            && let Some(resource) = &mark.run.resource
        {
            self.mark_keys.entry(folded(resource)).or_default().insert(key.clone());
        }
        self.records.insert(key, record);
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let unsaved = std::mem::take(&mut self.unsaved);
        unsaved.into_iter().map(|key| Change { record: self.records.get(&key).cloned(), key }).collect()
    }

    pub fn next_sweep(&self) -> Option<u64> {
        self.clock.deadline(self.sweep_at_ms?)
    }

    /// Deletes the records that have expired, if it is time to. That only keeps the store bounded, since each lookup
    /// checks expiry itself.
    pub fn sweep(&mut self, now: u64) {
        if self.next_sweep().is_none_or(|sweep_at_ms| now < sweep_at_ms) {
            return;
        }
        self.sweep_at_ms = None;
        self.mark_keys.clear();
        for (key, record) in std::mem::take(&mut self.records) {
            if self.is_in_force(now, &record) {
                self.restore(key, record);
            } else {
                self.unsaved.insert(key);
            }
        }
    }

    /// Applies `change` to every record, and stores those that it alters.
    pub fn change_all(&mut self, change: impl Fn(&mut Record)) {
        self.sweep_at_ms = None;
        self.mark_keys.clear();
        for (key, before) in std::mem::take(&mut self.records) {
            let mut record = before.clone();
            change(&mut record);
            if record != before {
                self.unsaved.insert(key.clone());
            }
            self.restore(key, record);
        }
    }

    /// Remembers for `--once` that `run` has done the work with this digest.
    pub fn record_receipt(&mut self, now: u64, work_digest: &str, run: Blocker) {
        let key = keys::once(work_digest);
        if self.success(now, &key).is_some_and(|earlier| earlier.run.run_id == run.run_id) {
            return;
        }
        let success = Success { key: work_digest.to_owned(), run, order: 0, expires_at_ms: Some(self.new_expiry(now)) };
        self.put(key, Record::Once(Box::new(success)));
    }

    /// Remembers for `--forward-only` that `request` has succeeded with this `order` of `group`.
    pub fn record_order_reached(&mut self, now: u64, request: &Request, group: &str, order: u64) {
        for resource in ordered_resources(request) {
            let key = keys::forward(resource, group);
            let earlier = self.success(now, &key);
            if earlier.is_some_and(|earlier| earlier.order > order || earlier.run.run_id == Some(request.id)) {
                continue;
            }
            // A series of releases may rest for more than 30 days, so a forward-only run's mark never expires.
            let is_permanent = request.forward_only || earlier.is_some_and(|earlier| earlier.expires_at_ms.is_none());
            let success = Success {
                key: key.clone(),
                run: Blocker::of_run(request, State::Ended, now, Rule::Newer, Some(resource.label())),
                order,
                expires_at_ms: if is_permanent { None } else { Some(self.new_expiry(now)) },
            };
            self.put(key, Record::Forward(Box::new(success)));
        }
    }

    /// The run that has already done the work of a `--once` request.
    pub fn duplicate_of(&self, now: u64, request: &Request) -> Option<Blocker> {
        let success = self.success(now, &keys::once(request.once.as_ref()?))?;
        Some(success.run.clone())
    }

    /// The run with a higher order whose success makes a `--forward-only` request outdated.
    pub fn newer_than(&self, now: u64, request: &Request) -> Option<Blocker> {
        if !request.forward_only {
            return None;
        }
        let group = request.group.as_ref()?;
        let order = request.order?;
        for resource in ordered_resources(request) {
            if let Some(success) = self.success(now, &keys::forward(resource, group))
                && success.order > order
            {
                let note = format!("order {} has succeeded, and this is {order}", success.order);
                return Some(Blocker { note, ..success.run.clone() });
            }
        }
        None
    }

    /// The marks on `resource` of one group, or with `None`, of every group.
    pub fn marks(&self, now: u64, resource: &Resource, group: Option<&str>) -> Vec<&Success> {
        if let Some(group) = group {
            return Vec::from_iter(self.success(now, &keys::forward(resource, group)));
        }
        let keys = self.mark_keys.get(&folded(&resource.label())).into_iter().flatten();
        keys.filter_map(|key| self.success(now, key)).collect()
    }

    /// Deletes the marks on `resource`, and says whether any was in force.
    pub fn delete_marks(&mut self, now: u64, resource: &Resource) -> bool {
        let had_marks = !self.marks(now, resource, None).is_empty();
        for key in self.mark_keys.remove(&folded(&resource.label())).unwrap_or_default() {
            self.delete(key);
        }
        had_marks
    }

    pub fn arrival(&self, now: u64, key: &str) -> Option<&Arrival> {
        match self.records.get(key)? {
            record @ Record::Arrival(arrival) if self.is_in_force(now, record) => Some(arrival),
            _ => None,
        }
    }

    pub fn put_arrival(&mut self, key: String, arrival: Arrival) {
        self.put(key, Record::Arrival(Box::new(arrival)));
    }

    /// Remembers that a doubt about `run` was answered with no.
    pub fn record_unpublished(&mut self, now: u64, target: &Resource, run: RunId) {
        self.put(keys::unpublished(target, run), Record::Unpublished { expires_at_ms: self.new_expiry(now) });
    }

    pub fn is_unpublished(&self, now: u64, target: &Resource, run: RunId) -> bool {
        self.records.get(&keys::unpublished(target, run)).is_some_and(|record| self.is_in_force(now, record))
    }

    /// The identity of each target that has issued a number.
    pub fn numbered_targets(&self) -> impl Iterator<Item = &str> {
        self.records_under(keys::SEQUENCE_PREFIX).filter_map(|record| match record {
            Record::Sequence(sequence) => Some(sequence.target.as_str()),
            _ => None,
        })
    }

    /// The last number issued for `target`, or 0 if none has been.
    pub fn last_number(&self, target: &Resource) -> u64 {
        match self.records.get(&keys::sequence(target)) {
            Some(Record::Sequence(sequence)) => sequence.last,
            _ => 0,
        }
    }

    pub fn issue_number(&mut self, target: &Resource) -> u64 {
        let number = self.last_number(target) + 1;
        self.set_last_number(target, number);
        number
    }

    pub fn raise_last_number(&mut self, target: &Resource, last: u64) {
        if last > self.last_number(target) {
            self.set_last_number(target, last);
        }
    }

    /// Marks as dirty what a killed or recovered run could write.
    pub fn mark_dirty(&mut self, now: u64, held: &[Resource]) {
        for resource in writable(held) {
            let earlier = self.dirt_on(resource).filter(|dirt| self.clock.earliest(now) < dirt.expires_at_ms);
            let clean_up_failure = earlier.and_then(|dirt| dirt.clean_up_failure.clone());
            let dirt = Dirt { resource: resource.clone(), expires_at_ms: self.new_expiry(now), clean_up_failure };
            self.put(keys::dirt(resource), Record::Dirty(dirt));
        }
    }

    /// Sets a member aside if it is dirty, or with `None`, takes it back.
    pub fn set_clean_up_failure(&mut self, now: u64, member: &Resource, failure: Option<CleanUpFailure>) {
        let Some(dirt) = self.dirt(now).find(|dirt| dirt.resource.lane() == member.lane()) else { return };
        let dirt = Dirt { clean_up_failure: failure.map(Box::new), ..dirt.clone() };
        self.put(keys::dirt(member), Record::Dirty(dirt));
    }

    /// The dirty mark on exactly this resource, even one that has expired and is yet to be swept.
    pub fn dirt_on(&self, resource: &Resource) -> Option<&Dirt> {
        match self.records.get(&keys::dirt(resource)) {
            Some(Record::Dirty(dirt)) => Some(dirt),
            _ => None,
        }
    }

    pub fn dirt(&self, now: u64) -> impl Iterator<Item = &Dirt> {
        self.records_under(keys::DIRT_PREFIX).filter_map(move |record| match record {
            Record::Dirty(dirt) if self.is_in_force(now, record) => Some(dirt),
            _ => None,
        })
    }

    /// Clears the dirty marks of what a successful run has rewritten.
    pub fn mark_clean(&mut self, now: u64, held: &[Resource]) {
        for resource in writable(held) {
            let rewritten = self.dirty_resources(now).filter(|dirty| resource.contains(dirty));
            let cleared: Vec<String> = rewritten.map(keys::dirt).collect();
            for key in cleared {
                self.delete(key);
            }
        }
    }

    /// Those of `resources` that overlap something dirty.
    pub fn dirty_among(&self, now: u64, resources: &[Resource]) -> Vec<ResourceLabel> {
        let is_dirty = |resource: &&Resource| self.dirty_resources(now).any(|dirty| dirty.conflicts_with(resource));
        resources.iter().filter(is_dirty).map(Resource::label).collect()
    }

    /// Remembers a write as the latest of all. If that makes too many, the earliest is forgotten.
    pub fn add_product_write(&mut self, mut write: ProductWrite) {
        let latest = self.stored_product_writes().map(|write| write.serial).max();
        write.serial = latest.unwrap_or(0) + 1;
        self.put(keys::product_write(&write.path, write.job_key.as_deref()), Record::ProductWrite(Box::new(write)));
        if self.stored_product_writes().count() > limits::PRODUCT_WRITES
            && let Some(earliest) = self.stored_product_writes().min_by_key(|write| write.serial)
        {
            self.delete(keys::product_write(&earliest.path, earliest.job_key.as_deref()));
        }
    }

    /// Takes a job's key off its writes. They keep their places, as they may have replaced another job's products.
    pub fn disown_product_writes(&mut self, job_key: &str) {
        let own = self.stored_product_writes().filter(|write| write.job_key.as_deref() == Some(job_key));
        for write in own.cloned().collect::<Vec<_>>() {
            self.delete(keys::product_write(&write.path, Some(job_key)));
            let key = keys::product_write(&write.path, None);
            let has_later =
                matches!(self.records.get(&key), Some(Record::ProductWrite(other)) if other.serial > write.serial);
            if !has_later {
                self.put(key, Record::ProductWrite(Box::new(ProductWrite { job_key: None, ..write })));
            }
        }
    }

    pub fn product_writes(&self, now: u64) -> impl Iterator<Item = &ProductWrite> {
        let date = self.clock.earliest(now);
        self.stored_product_writes().filter(move |write| date < write.expires_at_ms)
    }

    pub fn add_freeze(&mut self, freeze: Freeze) {
        self.put(keys::freeze(&freeze.glob), Record::Freeze(freeze));
    }

    pub fn remove_freeze(&mut self, glob: &str) {
        self.delete(keys::freeze(glob));
    }

    pub fn freezes(&self, now: u64) -> impl Iterator<Item = &Freeze> {
        self.records_under(keys::FREEZE_PREFIX).filter_map(move |record| match record {
            Record::Freeze(freeze) if self.is_in_force(now, record) => Some(freeze),
            _ => None,
        })
    }

    pub fn set_drain(&mut self, node: &NodeName, drain: Option<Drain>) {
        match drain {
            Some(drain) => self.put(keys::drain(node), Record::Drain(drain)),
            None => self.delete(keys::drain(node)),
        }
    }

    pub fn drain(&self, node: &NodeName) -> Option<&Drain> {
        match self.records.get(&keys::drain(node)) {
            Some(Record::Drain(drain)) => Some(drain),
            _ => None,
        }
    }

    pub fn drains(&self) -> impl Iterator<Item = &Drain> {
        self.records_under(keys::DRAIN_PREFIX).filter_map(|record| match record {
            Record::Drain(drain) => Some(drain),
            _ => None,
        })
    }

    /// When something that is remembered from `now` is to be forgotten.
    pub fn new_expiry(&self, now: u64) -> u64 {
        self.clock.latest(now) + KEPT_MS
    }

    fn set_last_number(&mut self, target: &Resource, last: u64) {
        self.put(keys::sequence(target), Record::Sequence(Sequence { target: target.identity().to_owned(), last }));
    }

    fn stored_product_writes(&self) -> impl Iterator<Item = &ProductWrite> {
        self.records_under(keys::PRODUCT_WRITE_PREFIX).filter_map(|record| match record {
            Record::ProductWrite(write) => Some(write.as_ref()),
            _ => None,
        })
    }

    fn dirty_resources(&self, now: u64) -> impl Iterator<Item = &Resource> {
        self.dirt(now).map(|dirt| &dirt.resource)
    }

    fn success(&self, now: u64, key: &str) -> Option<&Success> {
        let record = self.records.get(key)?;
        match record {
            Record::Once(success) | Record::Forward(success) if self.is_in_force(now, record) => Some(success),
            _ => None,
        }
    }

    fn is_in_force(&self, now: u64, record: &Record) -> bool {
        expiry_of(record).is_none_or(|expires_at_ms| self.clock.earliest(now) < expires_at_ms)
    }

    fn records_under(&self, prefix: &'static str) -> impl Iterator<Item = &Record> {
        let from_prefix = self.records.range::<str, _>((Included(prefix), Unbounded));
        from_prefix.take_while(move |(key, _)| key.starts_with(prefix)).map(|(_, record)| record)
    }

    fn put(&mut self, key: String, record: Record) {
        self.unsaved.insert(key.clone());
        self.restore(key, record);
    }

    fn delete(&mut self, key: String) {
        if self.records.contains_key(&key) {
            self.records.remove(&key);
            self.unsaved.insert(key);
        }
    }
}

/// The resources on which `--forward-only` orders a request: its targets, or if it has none, all of its resources.
pub fn ordered_resources(request: &Request) -> Vec<&Resource> {
    let targets: Vec<&Resource> = request.targets().collect();
    if targets.is_empty() { request.claims.iter().map(|claim| &claim.resource).collect() } else { targets }
}

fn folded(label: &ResourceLabel) -> ResourceLabel {
    ResourceLabel { kind: label.kind, name: fold(&label.name) }
}

/// `simctl shutdown all` repairs no simulator, and a mark on all of them would outlast each one's clean run.
fn writable(held: &[Resource]) -> impl Iterator<Item = &Resource> {
    held.iter().filter(|resource| resource.kind() != ResourceKind::Read && !resource.is_all_simulators())
}

fn expiry_of(record: &Record) -> Option<u64> {
    match record {
        Record::Once(success) | Record::Forward(success) => success.expires_at_ms,
        Record::Dirty(dirt) => Some(dirt.expires_at_ms),
        Record::Freeze(freeze) => freeze.expires_at_ms,
        Record::Arrival(arrival) => Some(arrival.expires_at_ms),
        Record::ProductWrite(write) => Some(write.expires_at_ms),
        Record::Unpublished { expires_at_ms } => Some(*expires_at_ms),
        Record::Run(_)
        | Record::Sequence(_)
        | Record::Drain(_)
        | Record::Publication(_)
        | Record::Contender(_)
        | Record::Node(_) => None,
    }
}
