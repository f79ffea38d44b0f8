//! The index from each lane to its holders and its line of waiters.

use crate::lane_key::LaneKey;
use crate::run::{Access, Rank, Run};
use onelane_model::RunId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Default)]
pub struct Lanes {
    /// Only the lanes that have a holder or a waiter.
    lanes: BTreeMap<LaneKey, Box<Lane>>,
    /// The lanes that a run has joined or left since [`Self::take_changed`].
    changed: BTreeSet<LaneKey>,
}

#[derive(Default)]
pub struct Lane {
    pub holders: Holders,
    /// Those of the holders that themselves wait for something: each has only a reservation, or has a waiter nested
    /// in it. A chain of waits can lead through no other holder.
    pub dependent_holders: Holders,
    /// The waiters that could start.
    pub active: Line,
    /// The waiters that could not. They stand apart so that a long line of them costs the others nothing.
    pub inactive: Line,
}

/// Holders, by [`Run::index_serial`]. The writers are listed again by themselves, so that a reader need not look
/// through the other readers.
#[derive(Default)]
pub struct Holders {
    all: BTreeMap<u64, RunId>,
    writers: BTreeMap<u64, RunId>,
}

/// Waiters, in order. The writers are listed again by themselves, as in [`Holders`].
#[derive(Default)]
pub struct Line {
    all: VecDeque<Rank>,
    writers: VecDeque<Rank>,
}

impl Lanes {
    pub fn insert(&mut self, run: &Run) {
        for access in run.held_accesses() {
            self.lane_to_change(&access.lane).holders.insert(run, access);
        }
        if run.is_in_line() {
            for access in run.accesses() {
                self.lane_to_change(&access.lane).line_for(run).insert(run.rank(), access);
            }
        }
    }

    pub fn remove(&mut self, run: &Run) {
        for access in run.accesses().chain(run.kept_accesses()) {
            let Some(lane) = self.lanes.get_mut(&access.lane) else { continue };
            lane.holders.remove(run);
            lane.dependent_holders.remove(run);
            lane.line_for(run).remove(run.rank());
            if lane.holders.is_empty() && lane.waiter_count() == 0 {
                self.lanes.remove(&access.lane);
            }
            self.mark_changed(&access.lane);
        }
    }

    /// Says whether `holder` is among the [`Lane::dependent_holders`] of what it holds.
    pub fn set_dependent(&mut self, holder: &Run, is_dependent: bool) {
        for access in holder.held_accesses() {
            let Some(lane) = self.lanes.get_mut(&access.lane) else { continue };
            if is_dependent {
                lane.dependent_holders.insert(holder, access);
            } else {
                lane.dependent_holders.remove(holder);
            }
        }
    }

    pub fn get(&self, key: &LaneKey) -> Option<&Lane> {
        self.lanes.get(key).map(Box::as_ref)
    }

    /// The lane of `key`, and the lanes above it and beneath it.
    pub fn overlapping<'a>(&'a self, key: &'a LaneKey) -> impl Iterator<Item = (&'a LaneKey, &'a Lane)> {
        let own = self.lanes.get_key_value(key);
        let above = key.above().into_iter().filter_map(|folder| self.lanes.get_key_value(&folder));
        let beneath = match key.beneath() {
            Some(range) => self.lanes.range(range),
            None => Default::default(),
        };
        let all = own.into_iter().chain(above).chain(beneath.filter(move |(other, _)| *other != key));
        all.map(|(key, lane)| (key, lane.as_ref()))
    }

    /// Every waiter in the lane of `key`, the active ones first.
    pub fn waiters(&self, key: &LaneKey) -> Vec<RunId> {
        match self.lanes.get(key) {
            Some(lane) => lane.active.ids().chain(lane.inactive.ids()).collect(),
            None => Vec::new(),
        }
    }

    pub fn take_changed(&mut self) -> BTreeSet<LaneKey> {
        std::mem::take(&mut self.changed)
    }

    pub fn mark_changed(&mut self, key: &LaneKey) {
        self.changed.insert(key.clone());
    }

    pub fn mark_all_changed(&mut self) {
        self.changed.extend(self.lanes.keys().cloned());
    }

    fn lane_to_change(&mut self, key: &LaneKey) -> &mut Lane {
        self.mark_changed(key);
        self.lanes.entry(key.clone()).or_default()
    }
}

impl Lane {
    pub fn waiter_count(&self) -> usize {
        self.active.all.len() + self.inactive.all.len()
    }

    /// How many wait before `run`. Inactive waiters count only for each other.
    pub fn count_ahead_of(&self, run: &Run) -> usize {
        let mut count = count_before(&self.active.all, run.rank());
        if !run.is_active_waiter() {
            count += count_before(&self.inactive.all, run.rank());
        }
        count
    }

    fn line_for(&mut self, run: &Run) -> &mut Line {
        if run.is_active_waiter() { &mut self.active } else { &mut self.inactive }
    }
}

impl Holders {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = RunId> {
        self.all.values().copied()
    }

    /// Those that conflict with `access`, which is to this lane or to one that overlaps it.
    pub fn against(&self, access: &Access) -> impl Iterator<Item = RunId> {
        let holders = if access.is_read_only { &self.writers } else { &self.all };
        holders.values().copied()
    }

    fn insert(&mut self, run: &Run, access: &Access) {
        self.all.insert(run.index_serial, run.id());
        if !access.is_read_only {
            self.writers.insert(run.index_serial, run.id());
        }
    }

    fn remove(&mut self, run: &Run) {
        self.all.remove(&run.index_serial);
        self.writers.remove(&run.index_serial);
    }
}

impl Line {
    pub fn ids(&self) -> impl Iterator<Item = RunId> {
        self.all.iter().map(|rank| rank.id)
    }

    /// Those that conflict with `access` and come before `end`. With a `start`, those before that are left out.
    pub fn against(&self, access: &Access, start: Option<Rank>, end: Rank) -> impl Iterator<Item = RunId> {
        let line = if access.is_read_only { &self.writers } else { &self.all };
        let end = count_before(line, end);
        let start = start.map_or(0, |start| count_before(line, start));
        line.range(start.min(end)..end).map(|rank| rank.id)
    }

    fn insert(&mut self, rank: Rank, access: &Access) {
        insert_in_order(&mut self.all, rank);
        if !access.is_read_only {
            insert_in_order(&mut self.writers, rank);
        }
    }

    fn remove(&mut self, rank: Rank) {
        for line in [&mut self.all, &mut self.writers] {
            if let Ok(index) = line.binary_search(&rank) {
                line.remove(index);
            }
        }
    }
}

fn count_before(line: &VecDeque<Rank>, rank: Rank) -> usize {
    line.partition_point(|other| *other < rank)
}

fn insert_in_order(line: &mut VecDeque<Rank>, rank: Rank) {
    if let Err(index) = line.binary_search(&rank) {
        line.insert(index, rank);
    }
}
