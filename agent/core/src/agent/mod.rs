//! The state machine. Its files follow a run's life:
//!
//! | File | What it decides |
//! |---|---|
//! | `arrival` | Whether a wrapper brings a new run, or comes back to one |
//! | `waiting` | The way from the line to a grant: local resources first, then targets |
//! | `holding` | Delivering a grant, taking an unused one back, protecting and stopping |
//! | `watching` | When a holder's processes are looked at, and what follows from what is seen |
//! | `publishing`, `uploads` | Whether a holder published, and what an upload means for the runs around it |
//! | `scopes` | Opening and closing a job's scope, and keeping products |
//! | `observing` | Calls that hold nothing, and record whom they would have waited for |
//! | `copies` | Going back in line when a simulator's copy cannot be made ready |
//! | `set_aside` | Whether a failed clean-up counts against its members |
//! | `ending` | Freeing what a run held, telling its wrapper, and forgetting it |
//! | `adoption`, `restart_pause` | Carrying on from an earlier agent, and granting nothing until its runs are accounted for |
//! | `fleet` | What the leader's messages mean, and leases under an offline limit |
//! | `foreign` | Locks that scripts and forgotten runs hold |
//! | `calls`, `operators` | `status`, `check`, `release`, `cancel` and `recover` |
//! | `storing`, `archiving` | The journal and history |

mod adoption;
mod archiving;
mod arrival;
mod calls;
mod copies;
mod ending;
mod fleet;
mod foreign;
mod holding;
mod observing;
mod operators;
mod publishing;
mod restart_pause;
mod scopes;
mod set_aside;
mod stories;
mod storing;
mod uploads;
mod waiting;
mod watching;

pub use calls::repeated_release;
pub use publishing::late_publication;

use crate::journal_gate::{Gated, JournalGate};
use crate::run::{Phase, Step};
use crate::runs::Runs;
use crate::task_counter::{TaskCounter, TaskNumber};
use crate::timer::Timer;
use crate::{Config, ConnectionId, Effect, FleetFailure, ForeignLock, HistoryResult, Input, Level, Task, TaskResult};
use onelane_fleet::Link;
use onelane_model::agent::RunUpdate;
use onelane_model::{Decision, Event, NodeName, RunId, Story};
use onelane_scheduler::Queue;
use std::collections::BTreeMap;

/// How often waiters and lock directories are looked over.
const PATROL_MS: u64 = 1_000;

pub struct Agent {
    config: Config,
    /// The time of the input in hand.
    now: u64,
    started_at_ms: u64,
    runs: Runs,
    /// It decides among this node's runs, and knows foreign locks as holders.
    queue: Queue,
    link: Link,
    /// Why the fleet is out of reach. It is unset until the first attempt has failed.
    fleet_failure: Option<FleetFailure>,
    /// The store that the last agent reported to, if this one has other coordinators and has not heard from them yet.
    earlier_store: Option<String>,
    connections: BTreeMap<ConnectionId, RunId>,
    arrivals: arrival::Arrivals,
    /// It is set while nothing is granted, after a start.
    restart_pause: Option<restart_pause::RestartPause>,
    foreign_locks: BTreeMap<RunId, ForeignLock>,
    calls: calls::Calls,
    evictions: Vec<operators::Eviction>,
    journal_gate: JournalGate,
    storing: storing::Storing,
    watching: watching::Watching,
    archiving: archiving::Archiving,
    timers: Timers,
    tasks: TaskCounter,
    effects: Vec<Effect>,
}

#[derive(Default)]
struct Timers {
    patrol: Timer,
    watch: Timer,
    foreign_locks: Timer,
    restart_pause: Timer,
    archive: Timer,
}

impl Agent {
    /// Takes in one input. Call [`Self::take_effects`] afterwards.
    pub fn handle(&mut self, now: u64, input: Input) {
        self.now = now;
        match input {
            Input::Opened(connection, opened) => self.on_opened(connection, *opened),
            Input::Signalled(connection, signal) => self.on_wrapper(connection, arrival::News::Signalled(signal)),
            Input::Exited(connection, exited) => self.on_wrapper(connection, arrival::News::Exited(exited)),
            Input::Disconnected(connection) => self.on_wrapper(connection, arrival::News::Disconnected),
            Input::StreamOpened => self.on_stream_opened(),
            Input::FromLeader(message) => self.on_leader_message(message),
            Input::FleetFailed(failure) => self.on_fleet_failure(failure),
            Input::Call(id, call) => self.on_call(id, call),
            Input::TaskDone(result) => self.on_task_done(result),
            Input::HistoryDone(HistoryResult::Add(result)) => self.on_archived(result),
            Input::HistoryDone(HistoryResult::FindEnding { connection, ending }) => {
                self.arrivals.note_past(connection, ending);
            }
            Input::HistoryDone(HistoryResult::ReadUpload(archive)) => self.on_upload_read(archive),
            Input::WritersFound { run, writers } => self.on_writers_found(run, writers),
        }
        self.follow_queue();
    }

    /// Does what is due by `now`, and returns all that the driver is to do.
    pub fn take_effects(&mut self, now: u64) -> Vec<Effect> {
        self.now = now;
        self.run_timers();
        // A wrapper that has come back can end the pause after a restart, and that lets newcomers in.
        for _ in 0..2 {
            self.end_restart_pause_if_done();
            self.admit_arrivals();
        }
        self.answer_calls();
        self.follow_queue();
        self.store_and_look();
        self.send_heartbeat_if_due();
        std::mem::take(&mut self.effects)
    }

    /// When to call [`Self::take_effects`], if no input comes first.
    pub fn deadline(&self) -> u64 {
        let Timers { patrol, watch, foreign_locks, restart_pause, archive } = self.timers;
        let timers = [patrol, watch, foreign_locks, restart_pause, archive].map(Timer::at_ms);
        let others = [self.queue.deadline(), self.link.deadline(), self.calls.deadline()];
        timers.into_iter().chain(others).flatten().fold(self.now + PATROL_MS, u64::min)
    }

    /// The story of a run or a foreign lock, unless the agent has forgotten it.
    pub fn story(&self, id: RunId) -> Option<Story> {
        match self.runs.get(id) {
            Some(run) => Some(run.story.clone()),
            None => Some(self.queue.status_of(id)?.outline(self.now)),
        }
    }

    /// Whether no run is left, not even an ended one.
    pub fn is_idle(&self) -> bool {
        self.runs.count() == 0 && self.arrivals.is_empty() && self.restart_pause.is_none()
    }

    /// Whether all that has been decided has been handed to the journal.
    pub fn is_settled(&self) -> bool {
        self.tasks.are_all_done()
    }

    /// Whether some run has no wrapper that would start another agent, if this one exited.
    pub fn has_runs_without_wrappers(&self) -> bool {
        self.runs.iter().any(|run| match run.phase {
            Phase::Waiting(_) => false,
            Phase::Holding(_) => run.wrapper.is_none(),
            Phase::Ended(_) => run.fleet.is_some(),
        })
    }

    /// Whether a command is running, or being stopped, that has no wrapper.
    pub fn has_orphans(&self) -> bool {
        self.runs.holders().any(|run| run.wrapper.is_none() && run.has_command())
    }

    pub fn node(&self) -> &NodeName {
        &self.config.node
    }

    /// Takes up a change of the system's date, after which the driver's `now` differs by `delta_ms`. It does so, and
    /// returns true, only while nothing is being timed.
    pub fn shift_time(&mut self, delta_ms: i64) -> bool {
        if !self.is_idle() || !self.tasks.are_all_done() || self.calls.deadline().is_some() {
            return false;
        }
        self.now = self.now.saturating_add_signed(delta_ms);
        self.started_at_ms = self.started_at_ms.saturating_add_signed(delta_ms);
        self.config.booted_at_ms = self.config.booted_at_ms.saturating_add_signed(delta_ms);
        self.queue.shift_time(delta_ms);
        let Timers { patrol, watch, foreign_locks, restart_pause, archive } = &mut self.timers;
        for timer in [patrol, watch, foreign_locks, restart_pause, archive] {
            timer.shift(delta_ms);
        }
        self.storing.forget_times();
        if self.link.has_stream() {
            self.close_stream("the system's date has changed");
        }
        true
    }

    /// Takes another name for the node. It does so, and returns true, only while no run has the old one.
    pub fn rename(&mut self, node: NodeName) -> bool {
        if self.runs.live_count() > 0 || !self.arrivals.is_empty() || !self.forget_unstarted_reports() {
            return false;
        }
        self.queue.set_drain(self.now, &self.config.node, None);
        self.link.rename(node.clone());
        self.config.node = node;
        true
    }

    fn on_task_done(&mut self, result: TaskResult) {
        let task = self.tasks.finish(self.now);
        match result {
            TaskResult::Done => {}
            TaskResult::Stored(result) => self.on_stored(result),
            TaskResult::LocksTaken { run, result } => self.on_locks_taken(run, task, result),
            TaskResult::LostLocks(lost) => self.calls.lost_locks = lost,
            TaskResult::ForeignLocks(locks) => self.on_foreign_locks(locks),
            TaskResult::Evicted { lock, result } => self.on_evicted(lock, result),
            TaskResult::Probed(all) => self.on_probed(task, all),
            TaskResult::Looked(observations) => self.on_looked(observations),
            TaskResult::Traced { run, ancestry } => self.on_traced(run, &ancestry),
            TaskResult::PermitRevoked { run, was_there } => self.on_permit_revoked(run, was_there),
        }
    }

    fn run_timers(&mut self) {
        let now = self.now;
        if self.link.has_timed_out(now) {
            self.close_stream("the coordinator has stopped answering");
        }
        // Nothing can be stored, so nothing can be reported. Heartbeats alone would make the node look healthy, and
        // then not even an operator could free its targets.
        if self.link.has_stream() && self.tasks.is_hung(now) {
            self.close_stream("this node's disk does not answer");
        }
        if self.timers.watch.take_if_due(now) {
            self.watch_holders();
        }
        if self.timers.foreign_locks.take_if_due(now) {
            self.poll_foreign_locks();
        }
        if self.timers.restart_pause.take_if_due(now) {
            self.watch_survivors();
        }
        if self.queue.deadline().is_some_and(|at_ms| at_ms <= now) {
            self.queue.tick(now);
        }
        if self.timers.archive.take_if_due(now) {
            self.archive();
        }
        if self.timers.patrol.take_if_due(now) {
            self.timers.patrol.set_no_later_than(now + PATROL_MS);
            self.patrol();
        }
        self.follow_queue();
    }

    fn patrol(&mut self) {
        self.patrol_waiters_and_locks();
        self.announce_overdue_endings();
        self.upload_history();
        self.storing.retry_soon();
    }

    fn begin_task(&mut self, task: Task) -> TaskNumber {
        self.effects.push(Effect::Task(task));
        self.tasks.begin(self.now)
    }

    fn log(&mut self, level: Level, message: String) {
        self.effects.push(Effect::Log(level, message));
    }

    /// Brings the journal and the fleet up to date with a run that has changed.
    fn store_and_report(&mut self, id: RunId) {
        self.journal_gate.mark_unstored(id);
        self.link.local_runs_changed(self.now);
        let Some(run) = self.runs.get(id) else { return };
        let is_returning = run.waiter().is_some_and(|waiter| waiter.step == Step::Returning);
        if let Some(fleet) = run.fleet
            && !is_returning
        {
            self.link.set_report(run.request(), fleet.epoch, run.reported_phase());
        }
    }

    /// Adds an event to a run's story, from which every explanation derives.
    fn record(&mut self, id: RunId, event: Event) {
        self.link.local_runs_changed(self.now);
        let Some(run) = self.runs.get_mut(id) else { return };
        if !run.story.is_news(&event) {
            return;
        }
        run.story.push(Decision::new(self.now, event));
        if self.config.exports_spans && !run.is_invisible() {
            self.effects.push(Effect::ExportSpans(Box::new(run.story.clone())));
        }
        self.journal_gate.mark_unstored(id);
    }

    /// Records an event, and tells the wrapper.
    fn record_and_tell(&mut self, id: RunId, event: Event) {
        self.record(id, event.clone());
        self.tell(id, RunUpdate::Decision(Decision::new(self.now, event)));
    }

    /// Sends a run's wrapper an update, once the journal has been given all that has been decided so far.
    fn tell(&mut self, id: RunId, update: RunUpdate) {
        if let Some(connection) = self.runs.get(id).and_then(|run| run.wrapper) {
            self.journal_gate.hold_back(Gated::Update(connection, update));
        }
    }

    /// Sends a run's wrapper an update without waiting for the journal.
    fn tell_now(&mut self, id: RunId, update: RunUpdate) {
        if let Some(connection) = self.runs.get(id).and_then(|run| run.wrapper) {
            self.effects.push(Effect::ToWrapper(connection, update));
        }
    }

    /// The present moment on the boot clock, by which leases are timed.
    fn boot_now(&self) -> u64 {
        self.now.saturating_sub(self.config.booted_at_ms)
    }
}
