//! A fleet in memory: the product's queue, leader and link, joined by a bad network and a shaky store.
//!
//! Each seed is a spell of faults, watched by the [`referee`], and then a calm
//! in which everything must come to an end. For a long search:
//!
//! ```sh
//! ONELANE_SEEDS=100000 cargo test --release -p onelane-queue --test queue simulation
//! ```

mod agent;
mod coordinator;
mod machine;
mod network;
mod operator;
mod referee;

use crate::support::{DAY_MS, Store, for_seeds};
use coordinator::Coordinators;
use fastrand::Rng;
use machine::Machine;
use network::Network;
use referee::Referee;

const FAULTS_MS: u64 = 45_000;
const CALM_MS: u64 = 300_000;
/// Restoring etcd takes at least this long, so no agent is still listening to the old leader.
const RESTORE_MS: u64 = 7_000;

#[test]
fn the_fleet_is_safe_under_faults_and_comes_to_rest_after_them() {
    for_seeds(100, |rng| Simulation::new(rng).run());
}

/// What every part of the simulation shares.
pub struct World {
    pub now: u64,
    pub rng: Rng,
    pub network: Network,
    pub referee: Referee,
}

struct Simulation {
    world: World,
    machines: Vec<Machine>,
    coordinators: Coordinators,
    /// The chance in 1,000 of each kind of fault at each step. Every seed leaves some kinds out.
    odds: [u16; 9],
    backup: Store,
    /// When the store was last restored. The operator then sees to it that every node is heard.
    restored_at: Option<u64>,
}

impl World {
    pub fn chance(&mut self, in_1000: u16) -> bool {
        self.rng.u16(..1_000) < in_1000
    }
}

impl Simulation {
    fn new(mut rng: Rng) -> Self {
        let odds = [20, 8, 6, 3, 1, 5, 4, 2, 25].map(|odds| odds * rng.u16(..3));
        let mut world = World { now: DAY_MS, rng, network: Network::default(), referee: Referee::default() };
        let machines = (0..world.rng.usize(2..5)).map(|index| Machine::new(index, &mut world)).collect();
        Self {
            world,
            machines,
            coordinators: Coordinators::default(),
            odds,
            backup: Store::default(),
            restored_at: None,
        }
    }

    fn run(mut self) {
        let calm_at = self.world.now + FAULTS_MS;
        while self.world.now < calm_at || self.is_restoring() {
            self.world.network.is_rough = !self.is_restoring();
            if self.world.network.is_rough {
                self.inject_faults();
            }
            if self.world.chance(130) {
                let index = self.world.rng.usize(..self.machines.len());
                self.machines[index].submit(&mut self.world);
            }
            self.step();
        }
        self.heal();
        // Whatever is still on its way gets the time to do its harm.
        let mut quiet_at = self.world.now + 2_000;
        while self.world.now < quiet_at {
            self.step();
            if let Some(unrest) = self.unrest() {
                assert!(self.world.now < calm_at + CALM_MS, "the fleet never comes to rest: {unrest}");
                quiet_at = self.world.now + 2_000;
            }
        }
        self.check_nothing_is_left();
    }

    fn step(&mut self) {
        self.world.now += self.world.rng.u64(10..200);
        self.coordinators.step(&mut self.world);
        for machine in &mut self.machines {
            machine.step(&mut self.world, self.coordinators.serving());
        }
        self.clear_up();
        self.world.network.tidy();
    }

    fn inject_faults(&mut self) {
        let [stream, partition, crash, reboot, destroy, leader, etcd, restore, order] =
            self.odds.map(|odds| self.world.chance(odds));
        let world = &mut self.world;
        let index = world.rng.usize(..self.machines.len());
        if stream {
            world.network.break_one(&mut world.rng);
        }
        if partition {
            world.network.partition(index, world.now + world.rng.u64(..25_000));
        }
        if crash {
            self.machines[index].crash(world);
        }
        if reboot {
            self.machines[index].reboot(world);
        }
        if destroy && !self.machines[index].is_destroyed {
            self.machines[index].destroy(world);
            self.machines.push(Machine::new(self.machines.len(), world));
        }
        if leader {
            self.coordinators.crash(world);
        }
        if etcd {
            self.coordinators.cut_off(world);
        }
        if world.chance(5) {
            self.backup = self.coordinators.store.clone();
        }
        if order {
            self.give_an_order();
        }
        if restore {
            self.restore();
        }
    }

    fn restore(&mut self) {
        let now = self.world.now;
        self.coordinators.restore(&mut self.world, self.backup.clone(), now + RESTORE_MS);
        let gone: Vec<_> = self.machines.iter().filter(|m| m.is_destroyed).map(|m| m.name.as_str()).collect();
        self.world.referee.store_went_backwards(&gone);
        self.restored_at = Some(now);
        self.heal();
    }

    fn is_restoring(&self) -> bool {
        self.restored_at.is_some_and(|at| self.world.now < at + RESTORE_MS + 6_000)
    }

    fn heal(&mut self) {
        self.world.network.heal(self.world.now);
        self.machines.iter_mut().for_each(|machine| machine.restart_at = 0);
    }

    fn unrest(&self) -> Option<String> {
        let Some(leader) = self.coordinators.leader() else { return Some("there is no leader".into()) };
        let held = leader.queue().select(|entry| entry.in_doubt || coordinator::holds(entry));
        let busy = self.machines.iter().find_map(Machine::unrest);
        busy.or_else(|| held.first().map(|id| format!("{id} is still held")))
    }

    fn check_nothing_is_left(mut self) {
        for machine in self.machines.iter().filter(|machine| !machine.is_destroyed) {
            assert_eq!(machine.journal.queue.runs(), [""; 0], "the journal of {} keeps these", machine.name);
            // A restored store may have runs that their node has long forgotten. They expire.
            let kept = self.coordinators.leader().unwrap().queue().select(|entry| entry.request().node == machine.name);
            assert!(kept.is_empty() || self.restored_at.is_some(), "the fleet keeps {kept:?} of {}", machine.name);
        }
        for _ in 0..2 {
            self.world.now += 31 * DAY_MS;
            self.coordinators.catch_up(self.world.now);
        }
        assert_eq!(self.coordinators.store.runs(), [""; 0], "the store keeps these for ever");
    }
}
