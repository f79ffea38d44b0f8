//! What may not be said or done before the journal has it.
//!
//! One batch is on its way to the journal at a time. Whatever depends on a change waits here until the batch with
//! that change has been tried, and is then told whether the journal took it.

use crate::{CallId, ConnectionId, IoFailure, Reply};
use onelane_model::agent::RunUpdate;
use onelane_model::fleet::NodeMessage;
use onelane_model::{Audit, RunId};
use std::collections::BTreeSet;

/// Something that waits for the journal. Each says what becomes of it if the journal fails.
pub enum Gated {
    /// The run ends with an error instead, since no directory may have a token that the journal lacks.
    TakeLocks(RunId),
    /// A waiter ends with an error, as it could not be granted anyway.
    Arrival(RunId),
    /// The run ends with an error instead.
    Grant(RunId),
    /// The wrapper is told that the end is not recorded, and leaves an exit file for the next agent.
    End(RunId),
    /// The call is refused instead, since its answer is a promise that must outlast a crash.
    Promise(CallId, Reply),
    /// It goes ahead regardless, so that runs can be stopped and released on a full disk.
    Update(ConnectionId, RunUpdate),
    /// It goes ahead regardless. For an end, the fleet then has what the journal lacks.
    Report(NodeMessage),
    /// It goes ahead regardless.
    Audit(PendingAudit),
}

#[derive(Default)]
pub struct JournalGate {
    /// The runs that have changed since the last batch was made.
    changed: BTreeSet<RunId>,
    needs_sync: bool,
    waiting: Vec<Gated>,
    /// What waits for the batch that is on its way, if one is.
    in_flight: Option<Vec<Gated>>,
    /// The runs in the batches since the last one that succeeded.
    unconfirmed: BTreeSet<RunId>,
    failure: Option<IoFailure>,
}

/// What has built up for the next batch.
pub struct Backlog {
    pub changed: BTreeSet<RunId>,
    pub needs_sync: bool,
}

impl JournalGate {
    pub fn mark_unstored(&mut self, id: RunId) {
        self.changed.insert(id);
        self.needs_sync = true;
    }

    /// Notes a change that is of no use after a power cut, such as a new process. On macOS a sync stalls the whole
    /// disk, and a build has new processes all the time.
    pub fn mark_unstored_without_sync(&mut self, id: RunId) {
        self.changed.insert(id);
    }

    pub fn hold_back(&mut self, gated: Gated) {
        self.waiting.push(gated);
    }

    /// Drops the reports for a stream that has ended. The next stream gets them all afresh.
    pub fn drop_reports(&mut self) {
        for list in self.in_flight.iter_mut().chain([&mut self.waiting]) {
            list.retain(|gated| !matches!(gated, Gated::Report(_)));
        }
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Why the last batch failed, if it did.
    pub fn failure(&self) -> Option<&IoFailure> {
        self.failure.as_ref()
    }

    /// Whether the journal has the run as it is now.
    pub fn has_stored(&self, id: RunId) -> bool {
        !self.changed.contains(&id) && !self.unconfirmed.contains(&id)
    }

    pub fn take_backlog(&mut self) -> Backlog {
        let backlog = Backlog { changed: std::mem::take(&mut self.changed), needs_sync: self.needs_sync };
        self.needs_sync = false;
        self.unconfirmed.extend(&backlog.changed);
        backlog
    }

    /// Notes that a batch is on its way. All that waits now waits for that batch.
    pub fn begin_batch(&mut self) {
        self.in_flight = Some(std::mem::take(&mut self.waiting));
    }

    /// Lets through all that waits, when there turns out to be nothing to store.
    pub fn take_waiting(&mut self) -> Vec<Gated> {
        std::mem::take(&mut self.waiting)
    }

    /// Takes in a batch's result, and returns what waited for it.
    pub fn end_batch(&mut self, result: Result<(), IoFailure>) -> Vec<Gated> {
        self.failure = result.err();
        self.in_flight.take().unwrap_or_default()
    }

    /// The runs that the batch which has just ended has stored.
    pub fn take_confirmed(&mut self) -> BTreeSet<RunId> {
        if self.failure.is_some() { BTreeSet::new() } else { std::mem::take(&mut self.unconfirmed) }
    }
}

/// An action on its way into history.
pub struct PendingAudit {
    pub audit: Audit,
    /// The call that is answered once the action is on record, with these words.
    pub caller: Option<(CallId, String)>,
}
