//! The agent's state, and the task that owns it. Everything else sends it events.

use super::journal::Journal;
use super::run::{Run, Wrapper};
use super::uplink::Uplink;
use crate::lockdir::{Foreign, Locks};
use crate::process::Census;
use crate::settings::Settings;
use anyhow::Result;
use onelane_explain::{history::History, telemetry::Telemetry};
use onelane_proto::clock::Clock;
use onelane_proto::kinds::Step;
use onelane_proto::run_update::Kind as Update;
use onelane_proto::{Audit, Decision, JournalLink, Report, RunId, RunUpdate, Write};
use onelane_queue::{Queue, fleet::Link};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

const PATROL_MS: u64 = 1_000;
/// Events handled between two writes of the journal.
const BATCH: usize = 256;

pub struct Node {
    pub settings: Arc<Settings>,
    pub boot_id: String,
    pub machine_id: String,
    pub clock: Clock,
    /// The time of the event in hand.
    pub now: u64,
    pub queue: Queue,
    pub runs: BTreeMap<RunId, Run>,
    /// The runs that have started and not ended.
    pub holding: BTreeSet<RunId>,
    pub locks: Locks,
    pub foreign: BTreeMap<RunId, Foreign>,
    pub census: Census,
    pub link: Link,
    pub uplink: Uplink,
    pub journal: Journal,
    pub journal_is_failing: bool,
    pub saved_link: JournalLink,
    pub unsaved: BTreeSet<RunId>,
    pub history: History,
    /// Ended runs and operator actions that history does not have yet.
    pub unarchived: (Vec<RunId>, Vec<Audit>),
    pub telemetry: Telemetry,
    /// Held back until the journal has what they tell of.
    pub outbox: Vec<(Wrapper, RunUpdate)>,
    pub timers: Timers,
    pub quitting: bool,
}

#[derive(Default)]
pub struct Timers {
    pub watch: Option<u64>,
    pub foreign: Option<u64>,
    pub archive: Option<u64>,
    /// When to stop waiting for the last agent's waiters to return.
    pub resume: Option<u64>,
    pub patrol: u64,
    pub expire_history: u64,
}

type Event = Box<dyn FnOnce(&mut Node) + Send>;

/// The way to the node from other tasks.
#[derive(Clone)]
pub struct Handle(mpsc::Sender<Event>);

pub struct Inbox(mpsc::Receiver<Event>);

pub fn channel() -> (Handle, Inbox) {
    let (sender, receiver) = mpsc::channel(4 * BATCH);
    (Handle(sender), Inbox(receiver))
}

impl Handle {
    pub async fn tell(&self, event: impl FnOnce(&mut Node) + Send + 'static) {
        let _ = self.0.send(Box::new(event)).await;
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        event: impl FnOnce(&mut Node) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(|node| _ = reply.send(event(node))).await;
        answer.await.map_err(|_| Status::unavailable("the agent is stopping"))
    }
}

impl Node {
    pub async fn serve(mut self, Inbox(mut inbox): Inbox) {
        let mut events = Vec::new();
        while !self.quitting {
            self.handle(Self::tick);
            self.flush();
            let sleep = Duration::from_millis(self.deadline().saturating_sub(self.clock.now()));
            let _ = tokio::time::timeout(sleep, inbox.recv_many(&mut events, BATCH)).await;
            events.drain(..).for_each(|event| self.handle(event));
        }
        self.archive();
        self.flush();
    }

    /// Adds a decision to a run's story, which is the only account of it that anything reads.
    pub fn record(&mut self, id: RunId, decision: Decision) {
        let Some(story) = self.runs.get_mut(&id).and_then(|run| run.record.story.as_mut()) else { return };
        if story.is_news(&decision) {
            story.push(decision);
            self.telemetry.decided(story);
            self.unsaved.insert(id);
        }
        self.link.touch_local(self.now);
    }

    /// Records a decision and tells the wrapper.
    pub fn decide(&mut self, id: RunId, decision: Decision) {
        self.record(id, decision.clone());
        self.send(id, Update::Decision(decision));
    }

    pub fn send(&mut self, id: RunId, update: Update) {
        if let Some(wrapper) = self.runs.get(&id).and_then(|run| run.wrapper.clone()) {
            self.outbox.push((wrapper, RunUpdate { kind: Some(update) }));
        }
    }

    /// Changes a run in a way that the journal must have.
    pub fn change(&mut self, id: RunId, change: impl FnOnce(&mut Run)) {
        if let Some(run) = self.runs.get_mut(&id) {
            change(run);
            self.unsaved.insert(id);
        }
    }

    /// Brings the journal up to date.
    pub fn save(&mut self) -> Result<()> {
        let mut writes = self.queue.take_writes();
        for id in std::mem::take(&mut self.unsaved) {
            let key = format!("{}{id}", super::adopt::RUN_PREFIX);
            writes.push(match self.runs.get_mut(&id) {
                Some(run) => {
                    run.journaled = true;
                    run.record.report = self.link.report(id).map(without_story);
                    Write::put(key, &run.record)
                }
                None => Write { key, value: None },
            });
        }
        if self.saved_link != *self.link.memory() {
            self.saved_link = self.link.memory().clone();
            writes.push(Write::put(super::adopt::LINK_KEY, &self.saved_link));
        }
        self.journal.write(writes)
    }

    pub fn handle(&mut self, event: impl FnOnce(&mut Self)) {
        self.now = self.clock.now();
        event(self);
        self.follow_queue();
    }

    fn flush(&mut self) {
        // Runs that have started go on, and can end, even while the disk is full.
        let saved = self.save();
        if let (false, Err(error)) = (std::mem::replace(&mut self.journal_is_failing, saved.is_err()), saved) {
            tracing::error!("{error:#}");
        }
        self.send_to_fleet();
        // The next run's start comes before the last one's farewell.
        self.outbox
            .sort_by_key(|(_, update)| matches!(&update.kind, Some(Update::Decision(d)) if d.kind() == Step::Ended));
        for (wrapper, update) in self.outbox.drain(..) {
            let _ = wrapper.send(update);
        }
    }

    fn tick(&mut self) {
        let now = self.now;
        let is_due = |timer: &mut Option<u64>| timer.take_if(|at| *at <= now).is_some();
        if self.link.has_timed_out(now) {
            self.fleet_lost("the coordinator has stopped answering".into());
        }
        if is_due(&mut self.timers.watch) {
            self.watch();
        }
        if is_due(&mut self.timers.foreign) {
            self.recheck_foreign();
        }
        if is_due(&mut self.timers.resume) {
            self.queue.pause(now, None);
        }
        self.queue.tick(now);
        if is_due(&mut self.timers.archive) {
            self.archive();
        }
        if now >= self.timers.patrol {
            self.timers.patrol = now + PATROL_MS;
            self.patrol();
        }
    }

    fn patrol(&mut self) {
        self.locks.tend(self.now);
        self.check_waiters();
        self.say_overdue_farewells();
        self.tend_history();
        // No command can reach it now. Live wrappers start another agent, but an orphan's stop must be seen through.
        let is_orphan = |run: &Run| run.members.is_some() && run.wrapper.is_none();
        if !super::home::is_lost(&self.settings) {
            self.journal.tend();
        } else if !self.runs.values().any(is_orphan) {
            tracing::info!("exiting, because {} or its socket has been deleted", self.settings.home.display());
            self.quitting = true;
        }
        // With nothing being timed, a change of the system's date can be taken up.
        let fresh = Clock::start();
        if self.runs.is_empty() && fresh.now().abs_diff(self.clock.now()) > 2_000 {
            (self.clock, self.timers) = (fresh, Timers::default());
            self.fleet_lost("the system's date has changed".into());
        }
    }

    fn deadline(&self) -> u64 {
        let Timers { watch, foreign, archive, resume, patrol, .. } = self.timers;
        let all = [watch, foreign, archive, resume, self.queue.deadline(), self.link.deadline()];
        all.into_iter().flatten().fold(patrol, u64::min)
    }
}

/// Sets `timer` to go off no later than `at`.
pub fn by(timer: &mut Option<u64>, at: u64) {
    *timer = Some(timer.map_or(at, |set| set.min(at)));
}

fn without_story(report: &Report) -> Report {
    Report { story: None, grant: report.grant.clone(), stuck: report.stuck.clone(), ..*report }
}
