//! One node: its jobs, whose commands run on whatever becomes of the agent, and its journal.

use super::World;
use super::agent::Agent;
use crate::support::{Store, nest, random_request};
use onelane_proto::{Decision, JournalLink, Outcome, Reason, Report, Request, RunId};
use std::collections::BTreeMap;

pub struct Machine {
    pub index: usize,
    pub name: String,
    pub offline_limit_ms: u64,
    pub is_destroyed: bool,
    pub restart_at: u64,
    pub journal: Journal,
    agent: Option<Agent>,
}

/// What outlives an agent. It is up to date whenever the agent has spoken.
#[derive(Default)]
pub struct Journal {
    pub queue: Store,
    pub link: JournalLink,
    pub reports: Vec<Report>,
    /// The runs that have not ended.
    pub runs: BTreeMap<RunId, Run>,
}

#[derive(Default)]
pub struct Run {
    pub request: Request,
    pub has_started: bool,
    pub is_protected: bool,
    /// While its command runs, when that will exit.
    pub exits_at: Option<u64>,
    /// Under an offline limit, when its wrapper kills it.
    pub kill_at: Option<u64>,
    /// How it will end, once it has exited or been told to stop.
    pub ending: Option<Decision>,
}

impl Machine {
    pub fn new(index: usize, world: &mut World) -> Self {
        let offline_limit_ms = world.rng.choice([0, 0, 5_000, 12_000]).unwrap();
        let name = format!("mac-{index}");
        Self {
            index,
            name,
            offline_limit_ms,
            is_destroyed: false,
            restart_at: 0,
            journal: Journal::default(),
            agent: None,
        }
    }

    /// Starts a job, perhaps inside a running one.
    pub fn submit(&mut self, world: &mut World) {
        let Some(agent) = &mut self.agent else { return };
        let mut request = random_request(&mut world.rng, 80);
        (request.node, request.created_at_ms) = (self.name.clone(), world.now);
        request.offline_limit_ms = self.offline_limit_ms;
        let runs = &self.journal.runs;
        let parents: Vec<_> =
            runs.keys().filter(|id| runs[id].exits_at.is_some() && runs[id].ending.is_none()).collect();
        if let Some(&parent) = world.rng.choice(parents).filter(|_| world.chance(350)) {
            nest(&mut request, parent, |id| &runs[&id].request);
            // A cycle through both queues is seen by neither, and ends only by time-out.
            request.wait_ms = request.wait_ms.min(15_000);
        }
        agent.request(world, &mut self.journal, request);
    }

    pub fn step(&mut self, world: &mut World, serving: Option<u64>) {
        self.run_commands(world);
        if self.agent.is_none() && !self.is_destroyed && world.now >= self.restart_at {
            self.agent = Some(Agent::start(world, self.index, &self.name, self.offline_limit_ms, &mut self.journal));
        }
        if let Some(agent) = &mut self.agent {
            agent.step(world, &mut self.journal, serving);
        }
    }

    pub fn crash(&mut self, world: &mut World) {
        if let Some(agent) = self.agent.take() {
            agent.die(world, &mut self.journal);
            let longest = if world.chance(200) { 15_000 } else { 1_000 };
            self.restart_at = world.now + world.rng.u64(..longest);
        }
    }

    pub fn reboot(&mut self, world: &mut World) {
        self.crash(world);
        for id in self.journal.runs.keys().copied().collect::<Vec<_>>() {
            self.kill(world, id, Reason::WrapperGone);
        }
    }

    pub fn destroy(&mut self, world: &mut World) {
        self.reboot(world);
        self.is_destroyed = true;
    }

    /// Whether nothing of the run is left running, or could yet start inside it.
    pub fn is_quiet(&self, id: RunId) -> bool {
        let is_alive = |run: &Run| run.exits_at.is_some() || run.ending.is_none() && run.request.id() != id;
        !self.journal.family(id).any(|id| is_alive(&self.journal.runs[&id]))
    }

    pub fn unrest(&self) -> Option<String> {
        let run = self.journal.runs.keys().next().map(|id| format!("{id} on {} has not ended", self.name));
        let unheard = self.agent.as_ref().is_none_or(Agent::has_reports);
        run.or_else(|| unheard.then(|| format!("{} has more to report", self.name))).filter(|_| !self.is_destroyed)
    }

    fn run_commands(&mut self, world: &mut World) {
        let now = world.now;
        let lapsed = self.journal.runs.iter().filter(|(_, run)| run.kill_at.is_some_and(|at| at <= now));
        for id in lapsed.flat_map(|(&id, _)| self.journal.family(id)).collect::<Vec<_>>() {
            self.kill(world, id, Reason::LeaseLost);
        }
        for (&id, run) in &mut self.journal.runs {
            if run.exits_at.take_if(|at| *at <= now).is_some() {
                let ending = run.ending.get_or_insert(Decision::ran(i32::from(world.chance(400)), now));
                world.referee.exited(id, ending.succeeded());
            }
        }
    }

    fn kill(&mut self, world: &mut World, id: RunId, reason: Reason) {
        let run = self.journal.runs.get_mut(&id).unwrap();
        let dirty = run.exits_at.take().is_some();
        run.ending.get_or_insert(Decision { dirty, ..Decision::ended(Outcome::Cancelled, reason, world.now) });
        if dirty {
            world.referee.exited(id, false);
        }
    }
}

impl Journal {
    /// The run, and those nested in it.
    pub fn family(&self, id: RunId) -> impl Iterator<Item = RunId> {
        let name = id.to_string();
        self.runs
            .iter()
            .filter(move |(own, run)| **own == id || run.request.ancestors.contains(&name))
            .map(|(&id, _)| id)
    }
}
