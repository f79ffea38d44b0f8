//! The course of one seed: a spell of faults, a calm, and a last look at what is left.

use crate::coordinators::{Coordinators, holds};
use crate::faults::Odds;
use crate::gates::Gates;
use crate::mac::{Mac, Origin};
use crate::network::Network;
use crate::planted::Defect;
use crate::pushes::Pushes;
use crate::referee::{Promise, Referee, Violation};
use crate::tally::{Sighting, Tally};
use crate::world::{DAY_MS, START_MS, World, trace};
use fastrand::Rng;
use onelane_commit::MemoryStore;
use onelane_model::records::Record;
use onelane_model::{Policy, Request, RunId};

const FAULTS_MS: u64 = 25_000;
/// After the faults, everything must end within this time.
const CALM_MS: u64 = 300_000;
/// The fleet is at rest once it has looked so for this long. Whatever is still on its way has then done its harm.
const QUIET_MS: u64 = 2_000;
/// Faults, jobs and operators each get a turn about this often.
pub const TURN_MS: u64 = 100;
/// More steps than this in one instant mean that a deadline is stuck in the past.
const MOST_STEPS_PER_INSTANT: u32 = 5_000;
/// Restoring etcd takes at least this long, so no agent is still listening to the old leader.
pub const RESTORE_MS: u64 = 7_000;

pub struct Simulation {
    pub world: World,
    pub macs: Vec<Mac>,
    pub coordinators: Coordinators,
    pub gates: Gates,
    pub odds: Odds,
    pub backup: MemoryStore,
    pub pushes: Pushes,
    /// When the store was last restored. The operator then sees to it that every node is heard.
    pub restored_at_ms: Option<u64>,
    /// When the operator will retire a Mac that is only out of touch, and which one.
    pub mistaken_retirement: Option<(u64, usize)>,
    /// The holders that such a retirement has freed, and that have yet to call `check`.
    pub mistakenly_freed: Vec<RunId>,
    /// Only some seeds have jobs with scopes, since no fault destroys the records of a Mac while it has a scope.
    has_pipelines: bool,
    /// The duplicate triggers that are yet to come, each with its time.
    duplicates: Vec<(u64, Request)>,
}

impl Simulation {
    pub fn new(seed: u64, defect: Option<Defect>, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut world = World {
            now: START_MS,
            network: Network::new(rng.fork()),
            rng,
            is_rough: true,
            gate_answers: Vec::new(),
            referee: Referee::default(),
            tally: Tally::default(),
            defect,
            is_traced,
        };
        let macs = (0..world.rng.usize(1..4)).map(|index| Mac::new(index, &mut world)).collect();
        Self {
            odds: Odds::random(&mut world.rng),
            has_pipelines: world.rng.bool(),
            world,
            macs,
            coordinators: Coordinators::default(),
            gates: Gates::default(),
            backup: MemoryStore::default(),
            pushes: Pushes::default(),
            restored_at_ms: None,
            mistaken_retirement: None,
            mistakenly_freed: Vec::new(),
            duplicates: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Tally, Violation> {
        while self.world.now < START_MS + FAULTS_MS || self.is_restoring() {
            self.world.is_rough = !self.is_restoring();
            if self.world.is_rough {
                self.inject_faults();
            }
            self.submit_jobs();
            self.take_turn()?;
        }
        trace!(self.world, "the calm begins");
        self.heal();
        self.come_to_rest()?;
        // Whatever was published is triggered once more, in case its receipt was lost.
        for request in self.world.referee.published() {
            self.submit_duplicate(Request { policy: Policy::Wait, wait_ms: DAY_MS, forward_only: false, ..request });
        }
        self.come_to_rest()?;
        if self.world.chance(300) {
            self.test_pushes_in_calm()?;
        }
        self.check_nothing_is_left()?;
        Ok(self.world.tally)
    }

    pub fn heal(&mut self) {
        self.world.is_rough = false;
        self.world.network.heal();
        for mac in &mut self.macs {
            mac.heal(&mut self.world);
        }
    }

    fn is_restoring(&self) -> bool {
        self.restored_at_ms.is_some_and(|at_ms| self.world.now < at_ms + RESTORE_MS + 6_000)
    }

    fn submit_jobs(&mut self) {
        let world = &mut self.world;
        let mac = world.rng.usize(..self.macs.len());
        if world.chance(130)
            && let Some(request) = self.macs[mac].submit_random(world)
            && request.once.is_some()
            && world.rng.bool()
        {
            self.duplicates.push((world.within(10_000), request));
        }
        if world.chance(15) {
            self.macs[mac].submit_crossing(world);
        }
        if self.has_pipelines && world.chance(40) {
            self.macs[mac].start_pipeline_job(world);
        }
        if self.has_pipelines && world.chance(60) {
            self.macs[mac].submit_crossing_at_target(world);
        }
        if world.chance(200) {
            self.macs[mac].call_check(world);
        }
        if world.chance(300) {
            self.macs[mac].begin_upload(world);
        }
        if world.chance(80) {
            self.macs[mac].start_bystander(world);
        }
        let now = world.now;
        if world.chance(30) {
            self.submit_push(mac);
        }
        if self.world.chance(25) {
            self.open_gate();
        }
        let due: Vec<_> = self.duplicates.extract_if(.., |(at_ms, _)| *at_ms <= now).collect();
        for (_, request) in due {
            self.submit_duplicate(request);
        }
    }

    /// Work with no target is known only on its own Mac, so its duplicate goes there.
    fn submit_duplicate(&mut self, request: Request) {
        let mut mac = self.world.referee.mac_of(request.id);
        if request.targets().next().is_some() {
            mac = self.world.rng.usize(..self.macs.len());
        }
        self.macs[mac].submit(
            &mut self.world,
            Request { kind: onelane_model::RunKind::Run, ticket: None, ..request },
            Origin::NewJob,
        );
    }

    /// Lets the operator act, and then lets time pass until the next turn.
    fn take_turn(&mut self) -> Result<(), Violation> {
        self.clear_up();
        self.check_mistakenly_freed();
        self.drive_gates();
        let until_ms = self.world.now + self.world.rng.u64(1..2 * TURN_MS);
        self.run_until(until_ms)
    }

    pub fn run_until(&mut self, until_ms: u64) -> Result<(), Violation> {
        let mut steps_in_instant = 0;
        loop {
            let mut next_at_ms = self.coordinators.next_step_at(&self.world);
            let mut next_mac = None;
            for (index, mac) in self.macs.iter().enumerate() {
                let at_ms = mac.next_step_at(&self.world);
                if at_ms < next_at_ms {
                    next_at_ms = at_ms;
                    next_mac = Some(index);
                }
            }
            if next_at_ms > until_ms {
                self.world.now = until_ms;
                return self.verdict();
            }
            steps_in_instant = if next_at_ms > self.world.now { 0 } else { steps_in_instant + 1 };
            if steps_in_instant > MOST_STEPS_PER_INSTANT {
                let who = next_mac.map_or("the leader".to_owned(), |index| self.macs[index].name.to_string());
                self.world.referee.fail(Promise::Progress, format!("{who} spins, and time stands still"));
            }
            self.world.now = self.world.now.max(next_at_ms);
            match next_mac {
                Some(index) => self.macs[index].step(&mut self.world, self.coordinators.serving()),
                None => {
                    for id in self.coordinators.step(&mut self.world) {
                        self.freed_by_offline_limit(id);
                    }
                }
            }
            self.verdict()?;
        }
    }

    pub fn verdict(&mut self) -> Result<(), Violation> {
        let Some(violation) = self.world.referee.violation.take() else { return Ok(()) };
        trace!(self.world, "{violation}");
        Err(violation)
    }

    fn freed_by_offline_limit(&mut self, id: RunId) {
        self.world.count(Sighting::FreedByOfflineLimit);
        self.world.referee.revoked(id);
        let mac = &self.macs[self.world.referee.mac_of(id)];
        for member in self.world.referee.family(id) {
            if !mac.could_enforce_offline_limit(&self.world, member) {
                trace!(self.world, "nobody could have stopped {member}");
                self.world.referee.excuse_overlap(member);
            }
        }
    }

    pub fn come_to_rest(&mut self) -> Result<(), Violation> {
        let give_up_at_ms = self.world.now + CALM_MS;
        let mut quiet_at_ms = self.world.now + QUIET_MS;
        while self.world.now < quiet_at_ms {
            self.lift_standing_orders();
            self.take_turn()?;
            if let Some(unrest) = self.unrest() {
                quiet_at_ms = self.world.now + QUIET_MS;
                if self.world.now >= give_up_at_ms {
                    self.world.referee.fail(Promise::Progress, format!("the fleet never comes to rest: {unrest}"));
                    return self.verdict();
                }
            }
        }
        Ok(())
    }

    fn unrest(&self) -> Option<String> {
        if let Some(unrest) = self.macs.iter().find_map(Mac::unrest).or_else(|| self.gates.unrest()) {
            return Some(unrest);
        }
        let Some(leader) = self.coordinators.leader() else { return Some("there is no leader".to_owned()) };
        if let Some(doubt) = leader.queue().doubts().next() {
            return Some(format!("the leader has {} in doubt", doubt.run_id));
        }
        let held = leader.queue().entries().find(|entry| holds(leader, entry.request.id))?;
        Some(format!("the leader has {} as {:?}", held.request.id, held.state))
    }

    fn check_nothing_is_left(&mut self) -> Result<(), Violation> {
        for mac in self.macs.iter().filter(|mac| !mac.is_destroyed) {
            let mut left = mac.leftover_record();
            // After a restore, or if a journal has lost a waiter or never had it, nobody speaks for that waiter.
            if self.restored_at_ms.is_none() && !mac.has_lost_records && !mac.has_had_full_disk {
                let stored = self.stored_runs().into_iter().find(|run| run.node == mac.name);
                left = left.or(stored.map(|run| format!("etcd keeps {}", run.id)));
            }
            if let Some(left) = left {
                self.world.referee.fail(Promise::Progress, format!("when {} is at rest, {left}", mac.name));
            }
        }
        // Those must expire. The Macs go first, since their heartbeats would fill the months with steps.
        self.macs.clear();
        for _ in 0..3 {
            self.world.now += 31 * DAY_MS;
            self.run_until(self.world.now + QUIET_MS)?;
        }
        if let Some(run) = self.stored_runs().first() {
            self.world.referee.fail(Promise::Progress, format!("etcd keeps {} for ever", run.id));
        }
        self.verdict()
    }

    fn stored_runs(&self) -> Vec<Request> {
        let mut runs = Vec::new();
        for record in self.coordinators.stored().records.into_values() {
            if let Record::Run(entry) = record {
                runs.push(entry.request);
            }
        }
        runs
    }
}
