//! One agent process: the product's [`Agent`], and a driver that does for it what `onelane agent` does.

use super::host::Host;
use super::kernel::{LAUNCHD, Placement};
use super::process::{FakeProcess, Role};
use super::table::{Table, helpers};
use super::transcript;
use super::workers::Workers;
use crate::network::{Arrival, TermId};
use crate::planted::Defect;
use crate::referee::Promise;
use crate::tally::{Occurrence, Sighting};
use crate::world::{NEVER, World};
use onelane_agent_core::processes::{Activity, KILL, Watcher, find_survivors};
use onelane_agent_core::{Agent, Config, Effect, FleetFailure, HistoryTask, Inheritance, Input, Task};
use onelane_fleet::{HEARTBEAT_MS, SessionId};
use onelane_model::ResourceKind::Target;
use onelane_model::agent::Process;
use onelane_model::fleet::{LeaderMessageKind, NodeMessage};
use onelane_model::{Blocker, Event, Reason};
use std::rc::Rc;

pub struct Driver {
    pub agent: Agent,
    pub workers: Workers,
    process: Process,
    has_fleet: bool,
    stream: Option<SessionId>,
    /// When to look for a leader, if there is no stream.
    retry_at_ms: u64,
    /// When the last heartbeat went out on this stream.
    heartbeat_at_ms: Option<u64>,
    /// When the agent is next to be asked for its effects, if no input comes first.
    deadline_ms: u64,
    /// The agent crashes after this many more steps that change something.
    pub steps_until_crash: Option<u32>,
}

/// The agent's process has died in the middle of its work.
pub struct Crashed;

impl Driver {
    /// It returns `None` if the processes cannot be listed, which no agent starts without.
    pub fn start(world: &mut World, host: &mut Host, config: Config) -> Option<Self> {
        let mut own = FakeProcess::new(Role::Bystander, "onelane");
        own.arguments = Rc::new(["onelane", "agent", "--detached"].map(String::from));
        let process = host.kernel.spawn(LAUNCHD, Placement::OwnSession, own);
        let Some(inheritance) = inherit(world, host, &config, process) else {
            host.kernel.exit(process.pid, 1 << 8);
            return None;
        };
        transcript::start(world, host.index, &inheritance);
        if !host.is_disk_full {
            host.home.journal.rewrite(inheritance.journal.clone());
        }
        host.socket.is_listening = true;
        Some(Self {
            has_fleet: config.fleet.is_some(),
            agent: Agent::start(world.now, config, inheritance),
            workers: Workers::new(process.pid),
            process,
            stream: None,
            retry_at_ms: world.now,
            heartbeat_at_ms: None,
            deadline_ms: world.now,
            steps_until_crash: None,
        })
    }

    pub fn next_step_at(&self, world: &World) -> u64 {
        let fleet_at_ms = match self.stream {
            Some(stream) => world.network.next_down_at(stream),
            None if self.has_fleet => self.retry_at_ms,
            None => NEVER,
        };
        fleet_at_ms.min(self.deadline_ms).min(self.workers.next_step_at())
    }

    pub fn step(&mut self, world: &mut World, host: &mut Host, serving: Option<TermId>) -> Result<(), Crashed> {
        while let Some(input) = self.next_input(world, host, serving)? {
            transcript::input(world, host.index, &input);
            self.agent.handle(world.now, input);
            // A real driver handles what has piled up before it asks for effects.
            if host.socket.to_agent.is_empty() || world.rng.bool() {
                self.carry_out_effects(world, host)?;
            }
        }
        if world.now >= self.deadline_ms {
            self.carry_out_effects(world, host)?;
        }
        if self.heartbeat_at_ms.is_some_and(|at_ms| world.now > at_ms + HEARTBEAT_MS) {
            world.referee.fail(Promise::Progress, format!("the heartbeat of mac-{} is late", host.index));
        }
        Ok(())
    }

    pub fn die(self, world: &mut World, host: &mut Host) {
        if let Some(stream) = self.stream {
            world.network.hang_up(stream);
        }
        self.workers.die(world, host);
        host.socket.lose_agent();
        host.lock_root.forget_holders();
        host.kernel.exit(self.process.pid, KILL);
    }

    fn next_input(
        &mut self,
        world: &mut World,
        host: &mut Host,
        serving: Option<TermId>,
    ) -> Result<Option<Input>, Crashed> {
        if let Some(input) = host.socket.to_agent.pop_front() {
            return Ok(Some(input));
        }
        if let Some(input) = self.hear_fleet(world, host, serving) {
            return Ok(Some(input));
        }
        if self.workers.work(world, host) {
            self.survive_step(world, Sighting::CrashBeforeTaskResult)?;
        }
        Ok(self.workers.take_result(world.now))
    }

    fn hear_fleet(&mut self, world: &mut World, host: &Host, serving: Option<TermId>) -> Option<Input> {
        let Some(stream) = self.stream else {
            if !self.has_fleet || world.now < self.retry_at_ms {
                return None;
            }
            self.stream = serving.and_then(|term| world.network.open(world.now, host.index, term));
            return Some(if self.stream.is_some() { Input::StreamOpened } else { self.lose_fleet(world) });
        };
        match world.network.receive_down(world.now, stream)? {
            Arrival::Message(mut message) => {
                if world.has_defect(Defect::WaitsNameNoRun)
                    && let LeaderMessageKind::Verdict(verdict) = &mut message.kind
                    && let Event::Waiting(wait) = &mut verdict.decision.event
                {
                    for blocker in &mut wait.blockers {
                        blocker.run_id = None;
                    }
                }
                if world.has_defect(Defect::LocalRunsAreNotTold)
                    && let LeaderMessageKind::Verdict(verdict) = &message.kind
                    && world.referee.request(verdict.run_id).targets().next().is_none()
                {
                    message.kind = LeaderMessageKind::Released(verdict.run_id);
                }
                Some(Input::FromLeader(message))
            }
            Arrival::End => Some(self.lose_fleet(world)),
        }
    }

    fn lose_fleet(&mut self, world: &mut World) -> Input {
        self.close_stream(world);
        Input::FleetFailed(FleetFailure { cause: "no coordinator answers".to_owned(), is_permanent: false })
    }

    fn close_stream(&mut self, world: &mut World) {
        if let Some(stream) = self.stream.take() {
            world.network.hang_up(stream);
        }
        self.heartbeat_at_ms = None;
        self.retry_at_ms = world.now + world.rng.u64(200..500);
    }

    fn carry_out_effects(&mut self, world: &mut World, host: &mut Host) -> Result<(), Crashed> {
        for effect in self.agent.take_effects(world.now) {
            if !is_routine(&effect) {
                self.survive_step(world, Sighting::CrashBetweenEffects)?;
            }
            transcript::effect(world, host.index, &effect);
            self.carry_out(world, host, effect);
        }
        self.deadline_ms = self.agent.deadline();
        Ok(())
    }

    fn carry_out(&mut self, world: &mut World, host: &mut Host, effect: Effect) {
        match effect {
            Effect::ToWrapper(connection, update) => {
                let read_at_ms = world.now + world.lag_ms();
                host.socket.send_to_wrapper(connection, read_at_ms, update);
            }
            Effect::ToLeader(message) => {
                let Some(stream) = self.stream else { return };
                if matches!(message, NodeMessage::Heartbeat(_)) {
                    self.heartbeat_at_ms = Some(world.now);
                }
                world.network.send_up(world.now, world.is_rough, stream, message);
            }
            Effect::CloseStream => self.close_stream(world),
            Effect::Reply(call, reply) => host.socket.replies.push_back((call, reply)),
            Effect::Task(task) => self.workers.add_task(world, task),
            Effect::History(task) => {
                count_outcomes(world, &task);
                self.workers.add_history_task(world, task);
            }
            Effect::FindWriters(run, search) => self.workers.add_search(world, run, search),
            Effect::ExportSpans(_) | Effect::Log(..) => {}
        }
    }

    fn survive_step(&mut self, world: &mut World, crash: Sighting) -> Result<(), Crashed> {
        match self.steps_until_crash {
            Some(0) => {
                world.count(crash);
                return Err(Crashed);
            }
            Some(steps) => self.steps_until_crash = Some(steps - 1),
            None => {}
        }
        Ok(())
    }
}

/// Finds out about the runs of earlier agents, in the order that [`Inheritance`] asks for.
fn inherit(world: &mut World, host: &mut Host, config: &Config, agent: Process) -> Option<Inheritance> {
    host.home.permits.clear();
    let mut inheritance = Inheritance { journal: host.home.journal.read().clone(), ..Inheritance::default() };
    for (&id, run) in &inheritance.journal.runs {
        if run.story.ending().is_some() {
            continue;
        }
        if let Some(ending) = host.home.history.story(id).and_then(|story| story.ending()) {
            inheritance.endings.insert(id, ending.clone());
        }
        if let Some(exited) = host.home.exit_files.get(&id) {
            world.count(Sighting::ExitFileRead);
            inheritance.exits.insert(id, exited.clone());
        }
    }
    let table = Table::new(world, &mut host.kernel, agent.pid);
    let journal = &inheritance.journal;
    inheritance.survivors =
        find_survivors(world.now, &table, Watcher::new(helpers(), true), journal, &config.boot_id, |home| {
            home.is_none()
        })
        .ok()?;
    if inheritance.survivors.iter().any(|survivor| matches!(survivor.activity, Activity::AtWork { .. })) {
        world.count(Sighting::SurvivorAtWork);
    }
    Some(inheritance)
}

/// Most effects are of these kinds, and a crash that is aimed between two effects is not wasted on them.
fn is_routine(effect: &Effect) -> bool {
    matches!(
        effect,
        Effect::Task(Task::Look(_) | Task::Probe(_) | Task::TendLocks | Task::RecheckForeignLocks)
            | Effect::ToLeader(NodeMessage::Heartbeat(_))
            | Effect::Log(..)
    )
}

fn count_outcomes(world: &mut World, task: &HistoryTask) {
    let HistoryTask::Add(archive) = task else { return };
    for story in &archive.stories {
        let Some(ending) = story.ending() else { continue };
        if story.request.is_job_scope() {
            world.count(Sighting::ScopeInHistory);
        }
        if story.request.is_call() && ending.reason() == Some(Reason::Deadlock) {
            let is_at_target = |blocker: &Blocker| blocker.resource.as_ref().is_some_and(|label| label.kind == Target);
            let has_target = ending.blockers.iter().any(is_at_target);
            world.count(if has_target { Sighting::CycleThroughTarget } else { Sighting::CycleOfScopes });
        }
        world.count(Occurrence::Outcome(ending.outcome.kind()));
        if let Some(reason) = ending.reason() {
            world.count(Occurrence::Reason(reason));
        }
    }
}
