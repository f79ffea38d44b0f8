//! When the journal is written, and what follows each write.

use super::Agent;
use crate::journal_gate::Gated;
use crate::run::Step;
use crate::{Effect, IoFailure, Level, Reply, Task};
use onelane_model::records::{JournalChange, LinkMemory};
use onelane_model::{Ending, Refusal};

/// A batch waits up to this long for the tasks under way, whose results would make it out of date at once.
/// A hand-off thus takes one write.
const GATHER_MS: u64 = 5;

#[derive(Default)]
pub struct Storing {
    /// A stop has begun that the journal has not been given. No signal may go out before it has, or the next agent
    /// would take the command's exit for its own outcome.
    pub has_unstored_stop: bool,
    /// What the journal has of the link.
    stored_link: LinkMemory,
    /// Changes that the queue knows nothing of.
    corrections: Vec<JournalChange>,
    gathering_since_ms: Option<u64>,
    is_retry_due: bool,
}

impl Storing {
    pub fn new(stored_link: LinkMemory, corrections: Vec<JournalChange>) -> Self {
        Self { stored_link, corrections, ..Self::default() }
    }

    /// Has a failed write tried again, even if nothing else is to be written.
    pub fn retry_soon(&mut self) {
        self.is_retry_due = true;
    }

    pub fn forget_times(&mut self) {
        self.gathering_since_ms = None;
    }
}

impl Agent {
    /// Begins the write and the look that are due, in a safe order.
    pub(super) fn store_and_look(&mut self) {
        // A stop that waits for its probe belongs in the same batch as the answer to whoever asked for it.
        if self.journal_gate.is_busy() || !self.watching.unprobed.is_empty() {
            return;
        }
        if !self.storing.has_unstored_stop {
            self.look_if_due();
            let gathering_since_ms = *self.storing.gathering_since_ms.get_or_insert(self.now);
            if !self.tasks.are_all_done() && self.now < gathering_since_ms + GATHER_MS {
                return;
            }
        }
        self.storing.gathering_since_ms = None;
        self.storing.has_unstored_stop = false;
        loop {
            let is_writing = self.begin_batch();
            if is_writing || !self.journal_gate.has_waiting() {
                break;
            }
            // There is nothing to write, so what waits for the journal can go on at once. It may change more.
            let waiting = self.journal_gate.take_waiting();
            self.let_through(waiting, None);
        }
        self.look_if_due();
    }

    pub(super) fn on_stored(&mut self, result: Result<(), IoFailure>) {
        match (&result, self.journal_gate.failure()) {
            (Err(failure), None) => self.log(Level::Error, failure.0.clone()),
            (Ok(()), Some(_)) => self.log(Level::Info, "the journal can be written again".into()),
            _ => {}
        }
        let waiting = self.journal_gate.end_batch(result.clone());
        let confirmed = self.journal_gate.take_confirmed();
        for &id in &confirmed {
            if let Some(run) = self.runs.get_mut(id) {
                run.is_journaled = true;
            }
        }
        self.let_through(waiting, result.err());
        for id in confirmed {
            self.forget_if_done(id);
        }
    }

    /// Hands the journal all that has changed. Returns false if that is nothing.
    fn begin_batch(&mut self) -> bool {
        for id in self.queue.take_changed_contenders() {
            self.link.set_contender(id, self.queue.contender(id));
        }
        for report in self.link.take_reports() {
            self.journal_gate.hold_back(Gated::Report(report));
        }
        let backlog = self.journal_gate.take_backlog();
        let mut changes = std::mem::take(&mut self.storing.corrections);
        changes.extend(self.queue.take_writes().into_iter().map(JournalChange::Queue));
        let mut needs_sync = backlog.needs_sync || !changes.is_empty();
        for id in backlog.changed {
            changes.push(match self.runs.get(id) {
                Some(run) => JournalChange::Run(Box::new(run.to_journal())),
                None => JournalChange::ForgetRun(id),
            });
        }
        let link = self.link.memory();
        if self.storing.stored_link != *link {
            // A position that is out of date is only weaker evidence, and it changes with every commit in the fleet.
            needs_sync |= self.storing.stored_link.instance != link.instance;
            self.storing.stored_link = link.clone();
            changes.push(JournalChange::Link(link.clone()));
        }
        let must_retry =
            self.journal_gate.failure().is_some() && (self.storing.is_retry_due || self.journal_gate.has_waiting());
        self.storing.is_retry_due = false;
        if changes.is_empty() && !must_retry {
            return false;
        }
        self.journal_gate.begin_batch();
        self.begin_task(Task::Store { changes, needs_sync });
        true
    }

    fn let_through(&mut self, waiting: Vec<Gated>, failure: Option<IoFailure>) {
        let mut ended = Vec::new();
        for gated in waiting {
            match gated {
                Gated::TakeLocks(id) if self.runs.waiter(id).is_none_or(|own| own.step != Step::AwaitsJournal) => {}
                Gated::TakeLocks(id) => match &failure {
                    None => self.take_locks(id),
                    Some(failure) => self.finish(id, Ending::error(Ending::FAILURE, &failure.0)),
                },
                Gated::Arrival(id) => {
                    if let (Some(failure), Some(_)) = (&failure, self.runs.waiter(id)) {
                        self.finish(id, Ending::error(Ending::FAILURE, &failure.0));
                    }
                }
                Gated::Grant(id) => self.on_grant_stored(id, failure.as_ref()),
                Gated::End(id) => ended.push(id),
                Gated::Promise(call, reply) => self.effects.push(match &failure {
                    None => Effect::Reply(call, reply),
                    Some(failure) => Effect::Reply(call, Reply::Refused(Refusal::NotNow(failure.0.clone()))),
                }),
                Gated::Update(connection, update) => self.effects.push(Effect::ToWrapper(connection, update)),
                Gated::Report(message) => self.send_report(message),
                Gated::Audit(audit) => self.archive_audit(audit),
            }
            self.follow_queue();
        }
        // A wrapper hears of its end after all else that was said to it, and after the next run has had its grant.
        for id in ended {
            self.on_end_stored(id);
        }
    }
}
