//! The ledger entries of every target, with indexes that let each rule read only a few of them.

use crate::expiry::SWEEP_INTERVAL_MS;
use crate::keys;
use onelane_model::records::{Change, Record};
use onelane_model::text::fold;
use onelane_model::{Blocker, Commit, Publication, Published, ReleaseLine, Request, Resource, Rule, RunId};
use onelane_model::{Standing, State};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How many of a line's latest entries are compared with a newcomer, and never expire.
pub const LATEST: usize = 20;

#[derive(Default)]
pub struct Publications {
    /// Each entry is under the key that it is stored with.
    entries: BTreeMap<Arc<str>, Box<Publication>>,
    indexes: BTreeMap<Index, BTreeSet<Place>>,
    /// When to look at whether each entry may be forgotten.
    expiries: BTreeSet<(u64, Arc<str>)>,
    last_serial: u64,
    /// The keys that have changed since [`Self::take_changes`].
    unsaved: BTreeSet<Arc<str>>,
    /// How many entries have been read, which is how the tests measure work.
    #[cfg(test)]
    pub reads: std::cell::Cell<u64>,
}

/// A set of entries that can be read newest first. Each `String` named `target` is a resource's lane.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    All {
        target: String,
    },
    Published {
        target: String,
    },
    /// These are published, and count for the rules.
    CountedPublished {
        target: String,
    },
    /// These are published, and are kept only to be shown.
    OnlyShown {
        target: String,
    },
    /// These count for the rules.
    Line {
        target: String,
        line: Option<ReleaseLine>,
    },
    Frontier {
        target: String,
        line: Option<ReleaseLine>,
    },
    Commit {
        target: String,
        short_id: String,
    },
    Work {
        target: String,
        short_id: String,
        digest: String,
    },
    OpenDoubts,
    OpenDoubtsOn {
        target: String,
    },
    DoubtsOfRun(RunId),
    DoubtsOfReceipt(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    serial: u64,
    key: Arc<str>,
}

impl Index {
    pub fn commit(target: &Resource, commit: &Commit) -> Self {
        Self::Commit { target: target.lane(), short_id: commit.short_id().to_owned() }
    }

    pub fn work(target: &Resource, commit: &Commit, digest: &str) -> Self {
        Self::Work { target: target.lane(), short_id: commit.short_id().to_owned(), digest: digest.to_owned() }
    }

    pub fn line(target: &Resource, line: &Option<ReleaseLine>) -> Self {
        Self::Line { target: target.lane(), line: line.clone() }
    }

    pub fn frontier(target: &Resource, line: &Option<ReleaseLine>) -> Self {
        Self::Frontier { target: target.lane(), line: line.clone() }
    }
}

impl Publications {
    /// Takes in an entry that is already stored.
    pub fn restore(&mut self, entry: Publication) {
        self.put_in(key_of(&entry), entry);
    }

    /// Adds an entry, or replaces the one of the same run and target.
    pub fn put(&mut self, entry: Publication) {
        let key = key_of(&entry);
        self.unsaved.insert(key.clone());
        self.put_in(key, entry);
    }

    pub fn delete(&mut self, entry: &Publication) {
        self.delete_key(key_of(entry));
    }

    /// Deletes the entries of an index that came before the one with this serial.
    pub fn delete_before(&mut self, index: &Index, serial: u64) {
        let earlier = self.indexes.get(index).into_iter().flatten().take_while(|place| place.serial < serial);
        let keys: Vec<Arc<str>> = earlier.map(|place| place.key.clone()).collect();
        for key in keys {
            self.delete_key(key);
        }
    }

    /// What has changed. An entry joins the stored frontier before those that it has passed leave it.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut frontier = Vec::new();
        let mut others = Vec::new();
        for key in std::mem::take(&mut self.unsaved) {
            let entry = self.entries.get(&key);
            let record = entry.map(|entry| Record::Publication(entry.clone()));
            let change = Change { key: key.to_string(), record };
            if entry.is_some_and(|entry| entry.standing == Standing::Frontier) {
                frontier.push(change);
            } else {
                others.push(change);
            }
        }
        frontier.extend(others);
        frontier
    }

    pub fn next_serial(&self) -> u64 {
        self.last_serial + 1
    }

    pub fn get(&self, target: &Resource, run: RunId) -> Option<&Publication> {
        self.entries.get(keys::publication(target, run).as_str()).map(Box::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = &Publication> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn newest_first<'a>(&'a self, index: &Index) -> impl Iterator<Item = &'a Publication> + use<'a> {
        let places = self.indexes.get(index).into_iter().flatten().rev();
        places.map(|place| {
            #[cfg(test)]
            self.reads.set(self.reads.get() + 1);
            &*self.entries[&place.key]
        })
    }

    /// Copies of the entries in an index, newest first, for a caller that goes on to change them.
    pub fn copies(&self, index: &Index) -> Vec<Publication> {
        self.newest_first(index).cloned().collect()
    }

    pub fn count(&self, index: &Index) -> usize {
        self.indexes.get(index).map_or(0, BTreeSet::len)
    }

    /// Every line that has an entry on `target`.
    pub fn lines_of(&self, target: &Resource) -> Vec<Option<ReleaseLine>> {
        let lane = target.lane();
        let mut lines = Vec::new();
        for (index, _) in self.indexes.range(Index::line(target, &None)..) {
            match index {
                Index::Line { target, line } if *target == lane => lines.push(line.clone()),
                _ => break,
            }
        }
        lines
    }

    /// Every resource that has an entry, as its latest entry spells it.
    pub fn targets(&self) -> impl Iterator<Item = &Resource> {
        let of_each_target = self.indexes.keys().take_while(|index| matches!(index, Index::All { .. }));
        of_each_target.filter_map(|index| self.newest_first(index).next()).map(|entry| &entry.target)
    }

    /// The date of the first sweep that may find something expired.
    pub fn next_sweep(&self) -> Option<u64> {
        let (expires_at_ms, _) = self.expiries.first()?;
        Some(expires_at_ms.next_multiple_of(SWEEP_INTERVAL_MS))
    }

    /// Deletes the entries that have expired by `date`, and returns them. One that must stay for now is looked at
    /// again when it is next put.
    pub fn sweep(&mut self, date: u64) -> Vec<Publication> {
        let mut deleted = Vec::new();
        while self.expiries.first().is_some_and(|(expires_at_ms, _)| *expires_at_ms <= date) {
            let Some((_, key)) = self.expiries.pop_first() else { break };
            let entry = Publication::clone(&self.entries[&key]);
            if !self.must_stay(&entry) {
                self.delete(&entry);
                deleted.push(entry);
            }
        }
        deleted
    }

    pub fn is_among_latest(&self, entry: &Publication) -> bool {
        let line = Index::line(&entry.target, &entry.line);
        self.newest_first(&line).take(LATEST).any(|latest| latest.run_id == entry.run_id)
    }

    fn must_stay(&self, entry: &Publication) -> bool {
        match entry.standing {
            Standing::Frontier => true,
            Standing::Passed | Standing::Reset => self.is_among_latest(entry),
            // A target has only one such entry that is published, which is its last.
            Standing::Uncounted => entry.state.is_yes(),
        }
    }

    fn put_in(&mut self, key: Arc<str>, entry: Publication) {
        self.take_out(&key);
        self.last_serial = self.last_serial.max(entry.serial);
        for index in indexes_of(&entry) {
            self.indexes.entry(index).or_default().insert(Place { serial: entry.serial, key: key.clone() });
        }
        self.expiries.insert((entry.expires_at_ms, key.clone()));
        self.entries.insert(key, Box::new(entry));
    }

    fn delete_key(&mut self, key: Arc<str>) {
        self.take_out(&key);
        self.unsaved.insert(key);
    }

    fn take_out(&mut self, key: &Arc<str>) {
        let Some(entry) = self.entries.remove(key) else { return };
        self.expiries.remove(&(entry.expires_at_ms, key.clone()));
        let place = Place { serial: entry.serial, key: key.clone() };
        for index in indexes_of(&entry) {
            let Some(places) = self.indexes.get_mut(&index) else { continue };
            places.remove(&place);
            if places.is_empty() {
                self.indexes.remove(&index);
            }
        }
    }
}

/// An entry, named as what is in a run's way.
pub fn entry_as_blocker(entry: &Publication, rule: Rule) -> Blocker {
    let (state, note) = match entry.state {
        Published::InDoubt(doubt) => (State::Lost, doubt.describe()),
        Published::Yes(_) | Published::No => (State::Ended, ""),
    };
    Blocker { rule, state: Some(state), note: note.to_owned(), ..entry.run.clone() }
}

/// The line that a request releases on. It is `None` for a target's default line.
pub fn line_of(request: &Request) -> Option<ReleaseLine> {
    if !request.explicit_group {
        return None;
    }
    Some(ReleaseLine { repository: fold(&request.job.repository), group: request.group.clone()? })
}

fn key_of(entry: &Publication) -> Arc<str> {
    keys::publication(&entry.target, entry.run_id).into()
}

fn indexes_of(entry: &Publication) -> Vec<Index> {
    let target = entry.target.lane();
    let is_counted = entry.standing != Standing::Uncounted;
    let mut indexes = vec![Index::All { target: target.clone() }];
    if is_counted {
        indexes.push(Index::line(&entry.target, &entry.line));
    }
    if entry.standing == Standing::Frontier {
        indexes.push(Index::frontier(&entry.target, &entry.line));
    }
    if is_counted
        && let Some(provenance) = &entry.provenance
        && let Some(commit) = &provenance.commit
    {
        indexes.push(Index::commit(&entry.target, commit));
        indexes.push(Index::work(&entry.target, commit, &provenance.work.digest));
    }
    if entry.state.is_yes() {
        indexes.push(Index::Published { target: target.clone() });
        indexes.push(if is_counted { Index::CountedPublished { target } } else { Index::OnlyShown { target } });
        return indexes;
    }
    indexes.push(Index::DoubtsOfRun(entry.run_id));
    indexes.extend(entry.receipt.clone().map(Index::DoubtsOfReceipt));
    if entry.is_open_doubt() {
        indexes.push(Index::OpenDoubts);
        indexes.push(Index::OpenDoubtsOn { target });
    }
    indexes
}
