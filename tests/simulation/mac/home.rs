//! The files in a Mac's onelane home: the journal, history, permits and exit files.

use fastrand::Rng;
use onelane_agent_core::IoFailure;
use onelane_model::agent::Exited;
use onelane_model::records::{JournalChange, JournalState};
use onelane_model::{Archive, Audit, RunId, Story};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

/// A batch that matters after a power cut reaches the disk itself within this time.
pub const SYNC_MS: u64 = 1_000;
const UPLOAD_LIMIT: usize = 8;

#[derive(Default)]
pub struct Home {
    pub journal: Journal,
    pub history: History,
    pub permits: BTreeSet<RunId>,
    pub exit_files: BTreeMap<RunId, Exited>,
}

#[derive(Default)]
pub struct Journal {
    /// The first batch, which an agent writes whole at its start.
    base: JournalState,
    batches: Vec<Batch>,
    /// What all the batches come to.
    state: JournalState,
}

struct Batch {
    changes: Vec<JournalChange>,
    /// When it will be on the disk itself, together with all before it.
    synced_at_ms: Option<u64>,
}

#[derive(Default)]
pub struct History {
    rows: Vec<Row>,
    /// How many rows the coordinator has confirmed.
    uploaded: usize,
}

enum Row {
    Story(Box<Story>),
    Audit(Audit),
}

pub fn disk_is_full() -> IoFailure {
    IoFailure("no space left on device".to_owned())
}

impl Journal {
    pub fn append(&mut self, now: u64, changes: Vec<JournalChange>, needs_sync: bool) {
        for change in &changes {
            self.state.apply(change.clone());
        }
        self.batches.push(Batch { changes, synced_at_ms: if needs_sync { Some(now + SYNC_MS) } else { None } });
    }

    pub fn read(&self) -> &JournalState {
        &self.state
    }

    /// Replaces the batches with one that holds `state`.
    pub fn rewrite(&mut self, state: JournalState) {
        *self = Self { base: state.clone(), batches: Vec::new(), state };
    }

    pub fn has_later_batches(&self) -> bool {
        !self.batches.is_empty()
    }

    pub fn cut_short(&mut self, rng: &mut Rng) {
        let kept = self.random_batch(rng);
        self.lose(kept..);
    }

    pub fn lose_middle(&mut self, rng: &mut Rng) {
        let first = self.random_batch(rng);
        let end = self.batches.len().min(first + rng.usize(1..4));
        self.lose(first..end);
    }

    /// Loses some of what has not reached the disk itself.
    pub fn cut_power(&mut self, now: u64, rng: &mut Rng) {
        let last_synced = self.batches.iter().rposition(|batch| batch.synced_at_ms.is_some_and(|at_ms| at_ms <= now));
        let kept = rng.usize(last_synced.map_or(0, |index| index + 1)..=self.batches.len());
        self.lose(kept..);
    }

    fn lose(&mut self, batches: impl RangeBounds<usize>) {
        self.batches.drain(batches);
        self.state = self.base.clone();
        for change in self.batches.iter().flat_map(|batch| &batch.changes) {
            self.state.apply(change.clone());
        }
    }

    /// Damage among the last batches is the likeliest to touch a live run.
    fn random_batch(&self, rng: &mut Rng) -> usize {
        let earliest = if rng.u8(..3) == 0 { 0 } else { self.batches.len().saturating_sub(8) };
        rng.usize(earliest..self.batches.len())
    }
}

impl History {
    pub fn add(&mut self, archive: Archive) {
        self.rows.extend(archive.stories.into_iter().map(|story| Row::Story(Box::new(story))));
        self.rows.extend(archive.audits.into_iter().map(Row::Audit));
    }

    /// A later story of a run replaces an earlier one.
    pub fn story(&self, id: RunId) -> Option<&Story> {
        self.rows.iter().rev().find_map(|row| match row {
            Row::Story(story) if story.request.id == id => Some(&**story),
            _ => None,
        })
    }

    pub fn read_upload(&mut self, confirmed: Option<u64>) -> Option<Archive> {
        if let Some(confirmed) = confirmed {
            self.uploaded = self.rows.len().min(confirmed as usize);
        }
        let end = self.rows.len().min(self.uploaded + UPLOAD_LIMIT);
        let mut archive = Archive { through: end as u64, ..Archive::default() };
        for row in &self.rows[self.uploaded..end] {
            match row {
                Row::Story(story) => archive.stories.push(Story::clone(story)),
                Row::Audit(audit) => archive.audits.push(audit.clone()),
            }
        }
        if archive.is_empty() { None } else { Some(archive) }
    }
}
