//! What goes wrong, and when. Every fault heals by itself, and up to three overlap.

use crate::stage::{COORDINATORS, MEMBERS, NODES, Stage};
use clap::ValueEnum;
use fastrand::Rng;
use onelane_tests::{Finished, Process, Proxy, Signal, eventually_some};
use rustix::process::{Pid, kill_process};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

const AT_ONCE: usize = 3;

pub struct Fault {
    kind: Kind,
    /// It strikes once this many jobs have been taken up.
    after: usize,
    /// Picks the victim.
    choice: usize,
    lasts: Duration,
}

/// The short drill asks for as many faults as there are kinds.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Kind {
    KillWrapper,
    StopWrapper,
    KillAgent,
    StopAgent,
    KillCoordinator,
    StopCoordinator,
    KillEtcd,
    StopEtcd,
    CutNode,
    CutCoordinator,
    Freeze,
}

/// Each kind comes once before any comes again, so that a short drill has them all.
pub fn plan(random: &mut Rng, faults: u64, runs: u64) -> Vec<Fault> {
    let mut kinds = Kind::value_variants().to_vec();
    let (faults, runs) = (faults as usize, runs as usize);
    let fault = |index: usize| {
        if index.is_multiple_of(kinds.len()) {
            random.shuffle(&mut kinds);
        }
        // The long ones outlast the leader's lease, or the silence after which a lease is lost.
        let lasts_ms = if random.u8(..4) == 0 { random.u64(5_000..13_000) } else { random.u64(50..2_000) };
        let after = (index + 1) * runs / (faults + 1);
        Fault {
            kind: kinds[index % kinds.len()],
            after,
            choice: random.usize(..),
            lasts: Duration::from_millis(lasts_ms),
        }
    };
    (0..faults).map(fault).collect()
}

/// Returns the faults that found a victim, once all have healed.
pub fn inflict(stage: &Stage, faults: &[Fault]) -> Vec<Kind> {
    thread::scope(|scope| {
        let mut begun: Vec<thread::ScopedJoinHandle<_>> = Vec::new();
        // Should this fail, the jobs must still come to their end.
        let allowance = Allowance(stage);
        for (index, fault) in faults.iter().enumerate() {
            // Jobs go no further than the next fault, so that each one strikes a busy fleet.
            stage.allowed.store(faults.get(index + 1).map_or(usize::MAX, |next| next.after), SeqCst);
            let is_due = || stage.taken.load(SeqCst) >= fault.after;
            while !is_due() || begun.iter().filter(|fault| !fault.is_finished()).count() >= AT_ONCE {
                sleep(Duration::from_millis(5));
            }
            begun.push(scope.spawn(|| fault.strike(stage).map(|()| fault.kind)));
        }
        drop(allowance);
        begun.into_iter().filter_map(|fault| fault.join().expect("a fault can be healed")).collect()
    })
}

impl Fault {
    fn strike(&self, stage: &Stage) -> Option<()> {
        let (node, coordinator, member) = (self.choice % NODES, self.choice % COORDINATORS, self.choice % MEMBERS);
        let fleet = || stage.fleet.lock().unwrap();
        match self.kind {
            Kind::KillWrapper => self.wrapper(stage)?.signal(Signal::KILL),
            Kind::StopWrapper => {
                let wrapper = self.wrapper(stage)?;
                self.pause(|signal| wrapper.signal(signal));
            }
            Kind::KillAgent => kill_process(agent(stage, node)?, Signal::KILL).ok()?,
            Kind::StopAgent => {
                let (agent, node) = (agent(stage, node)?, &stage.nodes[node]);
                // Another fault may have killed it meanwhile, and then its pid is no longer ours to signal.
                let is_ours = || node.running_agent() == Some(agent.as_raw_pid());
                self.pause(|signal| _ = is_ours().then(|| kill_process(agent, signal)));
            }
            Kind::KillCoordinator => {
                fleet().coordinators[coordinator].kill();
                sleep(self.lasts);
                fleet().coordinators[coordinator].restart();
            }
            Kind::StopCoordinator => self.pause(|signal| fleet().coordinators[coordinator].process().signal(signal)),
            Kind::KillEtcd => {
                fleet().etcd.process(member).kill();
                sleep(self.lasts);
                fleet().etcd.restart(member);
            }
            Kind::StopEtcd => self.pause(|signal| fleet().etcd.process(member).signal(signal)),
            Kind::CutNode => self.cut(&stage.node_links[node]),
            Kind::CutCoordinator => self.cut(&stage.etcd_links[coordinator]),
            Kind::Freeze => self.freeze(stage),
        }
        Some(())
    }

    /// A holder half of the time, if there is one, since most wrappers are waiters.
    fn wrapper(&self, stage: &Stage) -> Option<Arc<Process>> {
        let recent = stage.log.builds("begin").pop().and_then(|build| build.split_once('/')?.0.parse().ok());
        let wrappers = stage.wrappers.lock().unwrap();
        let holder = recent.filter(|_| self.choice.is_multiple_of(2)).and_then(|number| wrappers.get(&number));
        holder.or_else(|| wrappers.values().nth(self.choice.checked_rem(wrappers.len())?)).cloned()
    }

    /// Notes the target's last sequence number just after the freeze begins, and just before it ends.
    fn freeze(&self, stage: &Stage) {
        let mut freezes = stage.freezes.lock().unwrap();
        let insist = |words: &str| {
            // An answer that was lost may have been a yes.
            let is_done = |answer: &Finished| answer.code == 0 || answer.stderr.contains("no freeze");
            eventually_some(words, || Some(stage.operator.onelane(words).finish()).filter(is_done)).stdout
        };
        insist("freeze 'st*' --reason drill");
        let first = insist("sequence store");
        sleep(self.lasts.min(Duration::from_secs(1)));
        freezes.push([first, insist("sequence store")]);
        insist("unfreeze 'st*'");
    }

    fn pause(&self, send: impl Fn(Signal)) {
        send(Signal::STOP);
        sleep(self.lasts);
        send(Signal::CONT);
    }

    /// What was sent during the cut arrives late half of the time, and otherwise never.
    fn cut(&self, links: &Mutex<Vec<Proxy>>) {
        // Two cuts of one link take turns, lest one heal it while the other resets it.
        let links = links.lock().unwrap();
        links.iter().for_each(Proxy::cut);
        sleep(self.lasts);
        if self.lasts.as_millis().is_multiple_of(2) {
            links.iter().for_each(Proxy::reset);
        }
        links.iter().for_each(Proxy::heal);
    }
}

/// Lets every job start when it is dropped.
struct Allowance<'a>(&'a Stage);

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.0.allowed.store(usize::MAX, SeqCst);
    }
}

fn agent(stage: &Stage, node: usize) -> Option<Pid> {
    stage.nodes[node].running_agent().and_then(Pid::from_raw)
}
