//! Starting up: carrying on from where the last agent left off, whatever its journal has lost.

use super::restart_pause::RestartPause;
use super::storing::Storing;
use super::{Agent, Timers};
use crate::processes::{Activity, Survivor};
use crate::run::{Delivery, Holder, Phase, Run, Step, Waiter, grants};
use crate::{Config, Inheritance, Task};
use onelane_fleet::Link;
use onelane_model::agent::Exited;
use onelane_model::records::{Change, JournalChange, JournalRun, JournalState, LinkMemory, Record};
use onelane_model::{CancelReason, Ending, Event, Grant, RunId, State};
use onelane_scheduler::{Queue, QueueKind, Rules};
use std::collections::BTreeMap;

impl Agent {
    pub fn start(now: u64, config: Config, inheritance: Inheritance) -> Self {
        let Inheritance { journal, endings, mut exits, survivors } = inheritance;
        let has_changed_fleet = has_changed_fleet(&config, &journal);
        let mut memory = if has_changed_fleet { LinkMemory::default() } else { journal.link.clone() };
        if config.fleet.is_some() {
            memory.fleet.clone_from(&config.fleet);
        }
        // Until a leader has answered, the journal keeps what it has of the earlier fleet.
        let stored_link = if has_changed_fleet { memory.clone() } else { journal.link.clone() };
        let earlier_store = if has_changed_fleet { journal.link.seen.map(|seen| seen.store_id) } else { None };
        let (queue, corrections) = restore_queue(journal.queue, &journal.runs);
        let mut agent = Self {
            link: Link::new(config.node.clone(), config.instance.clone(), config.offline_limit_ms, memory),
            storing: Storing::new(stored_link, corrections),
            earlier_store,
            config,
            now,
            started_at_ms: now,
            queue,
            runs: Default::default(),
            fleet_failure: None,
            connections: BTreeMap::new(),
            arrivals: Default::default(),
            restart_pause: None,
            foreign_locks: BTreeMap::new(),
            calls: Default::default(),
            evictions: Vec::new(),
            journal_gate: Default::default(),
            watching: Default::default(),
            archiving: Default::default(),
            timers: Timers::default(),
            tasks: Default::default(),
            effects: Vec::new(),
        };

        let awaited = survivors.iter().filter(|survivor| agent.must_wait_for(survivor, &journal.runs));
        let restart_pause = RestartPause::new(now, awaited.copied());
        agent.begin_restart_pause(restart_pause);
        if agent.config.fleet.is_none() {
            agent.queue.set_drain(now, &agent.config.node, None);
        }

        // Every run is entered before any can end, since an ancestor must wait for the runs in it.
        let mut records: Vec<JournalRun> = journal.runs.into_values().collect();
        records.sort_by_key(|record| (record.story.request.ancestors.len(), record.story.request.created_at_ms));
        let mut adopted = Vec::new();
        for record in records {
            let is_at_work = |survivor: &Survivor| matches!(survivor.activity, Activity::AtWork { .. });
            let is_running =
                survivors.iter().any(|survivor| is_at_work(survivor) && agent.is_run_of(&record, survivor));
            let id = record.story.request.id;
            agent.enter(record);
            agent.restore_place(id, is_running || exits.contains_key(&id));
            adopted.push(id);
        }
        let tokens = agent.runs.iter().map(|run| run.token.clone()).collect();
        agent.begin_task(Task::SweepLocks(tokens));
        for id in adopted.into_iter().rev() {
            agent.settle(id, endings.get(&id), exits.remove(&id));
        }
        agent.find_forgotten_locks();
        agent.timers.patrol.set_no_later_than(now);
        agent.timers.watch.set_no_later_than(now);
        agent.follow_queue();
        agent
    }

    /// Whether nothing may be granted until a surviving wrapper has come back: the journal does not know its run, or
    /// has it as a waiter, whose place is kept.
    fn must_wait_for(&self, survivor: &Survivor, records: &BTreeMap<RunId, JournalRun>) -> bool {
        match records.values().find(|record| self.is_run_of(record, survivor)) {
            None => true,
            Some(record) => survivor.activity == Activity::Idle && record.story.grant().is_none(),
        }
    }

    /// Makes a holder of a run that was taken for a waiter, because its command is running. That is believed even if
    /// the queue has given its resources to another, which the queue then sorts out.
    /// Without the `grant` that its wrapper has, the agent guesses.
    pub(super) fn believe_started(&mut self, id: RunId, grant: Option<Grant>) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let delivery = if grant.is_some() { Delivery::Sent } else { Delivery::Guessed };
        let held = grant.clone().unwrap_or_else(|| grants::widest(run.request()));
        let may_have_locks = run.waiter().is_some_and(|waiter| waiter.may_have_locks());
        let holder = Holder::new(held, self.now, delivery, run.supervision.command.is_some(), self.now);
        if let Some(fleet) = &mut run.fleet {
            fleet.reported_at_ms = None;
        }
        if may_have_locks {
            self.begin_task(Task::ReleaseLocks(id));
        }
        self.runs.set_phase(id, Phase::Holding(Box::new(holder)));
        if let Some(grant) = grant {
            self.record(id, Event::Granted(grant));
        }
        self.store_and_report(id);
        self.enter_holder_in_queue(id);
        self.adopt_locks(id);
        self.keep_products(id);
        // Protecting a run takes its grant for a fact, which a guess is not.
        if delivery == Delivery::Sent {
            self.protect_upload(id);
        }
        self.begin_task(Task::RecheckForeignLocks);
        self.watch_closely(id);
    }

    /// Takes a guessed grant for a fact, because the command has shown that it started or is being stopped anyway.
    /// `real` is the grant as the wrapper has it.
    pub(super) fn confirm_guess(&mut self, id: RunId, real: Option<Grant>) {
        let Some(holder) = self.runs.holder_mut(id).filter(|holder| holder.delivery == Delivery::Guessed) else {
            return;
        };
        holder.delivery = Delivery::Sent;
        let grant = real.unwrap_or_else(|| holder.grant.clone());
        self.record(id, Event::Granted(grant));
    }

    /// Takes the grant that a command really started on, where a damaged journal had only an earlier one that was
    /// taken back.
    pub(super) fn correct_grant(&mut self, id: RunId, real: &Grant) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let Phase::Holding(holder) = &mut run.phase else { return };
        let has_same_resources = holder.grant.resources == real.resources;
        if holder.delivery == Delivery::Guessed || has_same_resources && holder.grant.sequences == real.sequences {
            return;
        }
        holder.grant = real.clone();
        for decision in &mut run.story.decisions {
            if let Event::Granted(grant) = &mut decision.event {
                grant.clone_from(real);
            }
        }
        self.store_and_report(id);
        if !has_same_resources {
            self.enter_holder_in_queue(id);
            self.restore_kept(id);
            // The directories that both grants have must stay throughout, or a script could take them.
            if let Some(claim) = self.holders_lock_claim(id) {
                self.begin_task(Task::KeepLocks(claim));
            }
            self.keep_products(id);
        }
    }

    /// Puts a run back in line whose wrapper says that it never started.
    pub(super) fn withdraw_guess(&mut self, id: RunId) {
        self.watching.unprobed.remove(&id);
        self.runs.set_phase(id, Phase::Waiting(Waiter::new(Step::InLine)));
        let Some(run) = self.runs.get_mut(id) else { return };
        if let Some(fleet) = &mut run.fleet {
            fleet.epoch += 1;
        }
        self.queue.end(self.now, run.request(), &Ending::cancelled(CancelReason::WrapperGone));
        self.begin_task(Task::ReleaseLocks(id));
        self.enqueue(id);
    }

    fn is_run_of(&self, record: &JournalRun, survivor: &Survivor) -> bool {
        record.boot_id == self.config.boot_id && record.supervision.wrapper == Some(survivor.wrapper)
    }

    fn enter(&mut self, record: JournalRun) {
        let mut run = Run::from_journal(record, self.now);
        let id = run.id();
        // A clone of a machine has its journal, but cannot speak for the original's runs.
        if run.boot.id != self.config.boot_id && run.boot.machine.differs_from(&self.config.machine) {
            run.fleet = None;
        }
        self.runs.insert(run);
        self.store_and_report(id);
    }

    /// Makes the queue and the lock root agree with a run's record. `has_started` is what the machine shows.
    fn restore_place(&mut self, id: RunId, has_started: bool) {
        let Some(run) = self.runs.get(id) else { return };
        let entry = self.queue.entry(id);
        let is_holder_in_queue = entry.is_some_and(|entry| !entry.state.is_waiting());
        match &run.phase {
            Phase::Ended(_) => {
                if let (Some(_), Some(ending)) = (entry, run.story.ending()) {
                    self.queue.end(self.now, run.request(), ending);
                }
                self.archive_soon(id);
            }
            Phase::Holding(_) => {
                if !is_holder_in_queue {
                    self.enter_holder_in_queue(id);
                }
                self.restore_kept(id);
                self.adopt_locks(id);
            }
            Phase::Waiting(_) if has_started || is_holder_in_queue => {
                self.believe_started(id, None);
            }
            Phase::Waiting(_) => self.queue.request(self.now, run.request().clone(), false),
        }
    }

    /// Ends an adopted run that is known to be over, and goes on with any stop that the queue had asked for.
    fn settle(&mut self, id: RunId, archived: Option<&Ending>, exit: Option<Exited>) {
        let Some(run) = self.runs.get(id).filter(|run| !run.has_ended()) else { return };
        if let Some(ending) = archived {
            self.confirm_guess(id, None);
            return self.finish(id, ending.clone());
        }
        if run.boot.id != self.config.boot_id {
            let dirty = run.holder().is_some();
            self.confirm_guess(id, None);
            if let Some(exited) = exit {
                self.on_exit(id, exited);
            }
            let known = self.runs.holder(id).and_then(Holder::ending);
            let lost = || Ending::cancelled(CancelReason::WrapperGone).noting("the machine restarted");
            return self.judge_and_finish(id, Ending { dirty, ..known.unwrap_or_else(lost) });
        }
        let verdict = self.queue.entry(id).and_then(|entry| entry.verdict.clone());
        if let Some(exited) = exit {
            self.on_exit(id, exited);
        }
        if let Some(cause) = verdict
            && self.runs.holder(id).is_some_and(Holder::is_undisturbed)
        {
            self.stop(id, cause);
        }
    }

    /// A holder counts against a rival only once its wrapper is there. Until then it may be one whose end the
    /// journal has lost, and no live run must be stopped for its sake.
    fn enter_holder_in_queue(&mut self, id: RunId) {
        let Some(run) = self.runs.get(id) else { return };
        let Some(holder) = run.holder() else { return };
        self.queue.adopt(self.now, run.request().clone(), grants::split(run.request(), &holder.grant).local);
        self.queue.set_present(self.now, id, run.wrapper.is_some());
        if holder.is_protected {
            self.queue.protect(self.now, id);
        }
        if let Some(why) = &holder.stuck {
            self.queue.mark(self.now, id, State::Stuck, why);
        }
    }

    fn adopt_locks(&mut self, id: RunId) {
        if let Some(claim) = self.holders_lock_claim(id) {
            self.begin_task(Task::AdoptLocks(claim));
        }
    }
}

/// Whether the journal's link is to another fleet than the config's. That fleet's position would be proof, in this
/// one, that the store had gone backwards.
fn has_changed_fleet(config: &Config, journal: &JournalState) -> bool {
    match (&journal.link.fleet, &config.fleet) {
        (Some(earlier), Some(present)) => !earlier.is_same_fleet(present),
        _ => false,
    }
}

/// The queue as it was stored, and the changes that remove the entries of runs that have no record.
fn restore_queue(records: BTreeMap<String, Record>, runs: &BTreeMap<RunId, JournalRun>) -> (Queue, Vec<JournalChange>) {
    let mut queue = Queue::new(QueueKind::Local, Rules::default());
    let mut corrections = Vec::new();
    for (key, record) in records {
        match &record {
            Record::Run(entry) if !runs.contains_key(&entry.request.id) => {
                corrections.push(JournalChange::Queue(Change { key, record: None }));
            }
            _ => queue.restore(&key, record),
        }
    }
    (queue, corrections)
}
