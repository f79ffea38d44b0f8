//! An operator who does anything at any time, and follows the runbook when something is lost.

use crate::coordinators::holds;
use crate::planted::Defect;
use crate::referee::Promise;
use crate::requests::{TARGETS, named};
use crate::simulation::{RESTORE_MS, Simulation};
use crate::tally::Sighting;
use onelane_fleet::SILENCE_MS;
use onelane_model::{ActionKind, NewFreeze, Recover, RecoverSubject, ResourceKind, RunId, State};

impl Simulation {
    pub fn give_order(&mut self, mac: usize) {
        let world = &mut self.world;
        let mac = &mut self.macs[mac];
        let (target, _) = world.rng.choice(TARGETS).unwrap();
        let kind = match world.rng.u8(..14) {
            0 | 1 => ActionKind::Freeze(NewFreeze { glob: target.to_owned(), ..NewFreeze::default() }),
            2..6 => {
                world.referee.may_have_thawed(world.now, target);
                ActionKind::Unfreeze(target.to_owned())
            }
            6 => ActionKind::Drain(mac.name.clone()),
            7..9 => ActionKind::Undrain(mac.name.clone()),
            9 => ActionKind::SetSequence { target: named(ResourceKind::Target, target), at_least: world.rng.u64(..30) },
            _ => {
                let Some(id) = world.rng.choice(mac.live_runs()) else { return };
                if world.rng.bool() {
                    return mac.operate(ActionKind::Cancel(id));
                }
                ActionKind::Cancel(id)
            }
        };
        self.coordinators.operate(world, kind);
    }

    pub fn give_many_orders(&mut self) {
        let at_least = self.world.now;
        for index in 0..self.world.rng.choice([40, 40, 140]).unwrap() {
            let target = named(ResourceKind::Target, &format!("other-{index}"));
            self.coordinators.operate(&mut self.world, ActionKind::SetSequence { target, at_least });
        }
    }

    /// A Mac is cut off in the middle of long builds, for long enough that the leader lets an operator retire it.
    pub fn begin_to_lose_live_node(&mut self, mac: usize) -> bool {
        let holders = self.holders_on(mac);
        if holders.is_empty() || self.mistaken_retirement.is_some() {
            return false;
        }
        let silent_at_ms = self.world.now + SILENCE_MS;
        let back_at_ms = silent_at_ms + self.world.rng.u64(500..3_000);
        let sessions = self.world.network.reset_at_leader(mac);
        self.coordinators.close(self.world.now, &sessions);
        self.world.network.partition(mac, back_at_ms);
        self.macs[mac].prolong_commands(&holders, back_at_ms + 1_000);
        self.mistaken_retirement = Some((silent_at_ms, mac));
        true
    }

    /// The operator wrongly takes that Mac to be gone.
    pub fn retire_live_node_if_due(&mut self) {
        let now = self.world.now;
        let Some((_, mac)) = self.mistaken_retirement.take_if(|(at_ms, _)| *at_ms <= now) else { return };
        for id in self.retire(mac) {
            self.world.referee.excuse_overlap(id);
            self.mistakenly_freed.push(id);
        }
    }

    /// A build whose targets were handed on under it calls `check`, once the leader has stored that.
    pub fn check_mistakenly_freed(&mut self) {
        let referee = &self.world.referee;
        self.mistakenly_freed.retain(|&id| referee.is_writing(id));
        let freed: Vec<RunId> = self.mistakenly_freed.extract_if(.., |id| referee.is_freed(*id)).collect();
        for id in freed {
            self.macs[self.world.referee.mac_of(id)].call_check_of(&mut self.world, id, false);
        }
    }

    /// Lifts every freeze and drain, so that the calm's waiters can start.
    pub fn lift_standing_orders(&mut self) {
        let Some(leader) = self.coordinators.leader() else { return };
        let frozen: Vec<_> = leader.queue().freezes(self.world.now).map(|freeze| freeze.glob.clone()).collect();
        let drained: Vec<_> = leader.queue().drains().map(|drain| drain.node.clone()).collect();
        for target in frozen {
            self.world.referee.may_have_thawed(self.world.now, &target);
            self.coordinators.operate(&mut self.world, ActionKind::Unfreeze(target));
        }
        for node in drained {
            self.coordinators.operate(&mut self.world, ActionKind::Undrain(node));
        }
    }

    /// Does what the runbook says about a store in doubt, lost runs, vanished nodes and abandoned locks.
    pub fn clear_up(&mut self) {
        self.accept_restored_store();
        if self.world.chance(100) {
            self.recover_lost_run();
        }
        if self.world.chance(if self.world.is_rough { 20 } else { 200 }) {
            self.settle_doubts();
        }
        if self.world.is_rough && self.world.chance(100) {
            self.recover_stuck_run();
        }
        for mac in 0..self.macs.len() {
            if self.macs[mac].is_destroyed && self.world.chance(30) {
                self.retire(mac);
            } else if self.world.chance(100) {
                self.macs[mac].reap(&mut self.world);
            }
        }
    }

    /// Returns the holders that were freed.
    fn retire(&mut self, mac: usize) -> Vec<RunId> {
        let holders = self.holders_on(mac);
        if !self.coordinators.operate(&mut self.world, ActionKind::Retire(self.macs[mac].name.clone())) {
            return Vec::new();
        }
        for &id in &holders {
            self.world.referee.revoked(id);
        }
        holders
    }

    fn holders_on(&self, mac: usize) -> Vec<RunId> {
        let Some(leader) = self.coordinators.leader() else { return Vec::new() };
        leader.queue().select(|entry| entry.request.node == self.macs[mac].name && holds(leader, entry.request.id))
    }

    fn accept_restored_store(&mut self) {
        let Some(leader) = self.coordinators.leader() else { return };
        if !leader.is_warm() || leader.queue().paused().is_none() {
            return;
        }
        let Some(restored_at_ms) = self.restored_at_ms else {
            return self.world.referee.fail(Promise::Progress, "a store that never went backwards is in doubt".into());
        };
        if self.world.now < restored_at_ms + RESTORE_MS + 3_000 {
            return;
        }
        for (name, _) in TARGETS {
            let at_least = self.world.referee.highest_number(name) + 1;
            let target = named(ResourceKind::Target, name);
            self.coordinators.operate(&mut self.world, ActionKind::SetSequence { target, at_least });
        }
        if self.coordinators.operate(&mut self.world, ActionKind::AcceptStore) {
            self.world.count(Sighting::StoreAccepted);
        }
    }

    /// The operator first makes sure that nothing of the run is left, and finds out whether it published.
    fn recover_lost_run(&mut self) {
        let Some(leader) = self.coordinators.leader() else { return };
        let lost = leader.queue().select(|entry| entry.state == State::Lost);
        let Some(id) = self.world.rng.choice(lost) else { return };
        if !self.macs[self.world.referee.mac_of(id)].is_over(&self.world, id) {
            return;
        }
        if !self.may_need_recovery(id) {
            return;
        }
        // The leader refuses a "no" for a run inside which `onelane published` was called, and says to leave it out.
        let published =
            if leader.queue().has_published(id) { None } else { Some(self.world.referee.has_published(id)) };
        let recover = Recover { subject: RecoverSubject::Run(id), published };
        if self.coordinators.operate(&mut self.world, ActionKind::Recover(recover)) {
            self.world.count(Sighting::Recovered);
            self.world.referee.revoked(id);
        }
    }

    /// The operator looks in the store for a release that is in doubt, once nothing of its run is left.
    fn settle_doubts(&mut self) {
        let doubts = self.coordinators.leader().into_iter().flat_map(|leader| leader.queue().doubts());
        let doubts: Vec<RunId> = doubts.map(|doubt| doubt.run_id).collect();
        if let Some(recover) = self.answer_to_one_of(doubts)
            && self.coordinators.operate(&mut self.world, recover)
        {
            self.world.count(Sighting::DoubtSettled);
        }
        let mac = self.world.rng.usize(..self.macs.len());
        if let Some(recover) = self.answer_to_one_of(self.macs[mac].doubts()) {
            self.macs[mac].operate(recover);
            self.world.count(Sighting::LocalDoubtSettled);
        }
    }

    fn answer_to_one_of(&mut self, doubts: Vec<RunId>) -> Option<ActionKind> {
        let id = self.world.rng.choice(doubts)?;
        if !self.macs[self.world.referee.mac_of(id)].is_over(&self.world, id) {
            return None;
        }
        let has_published = match self.world.defect {
            Some(Defect::OperatorOverlooksUploads) => false,
            Some(Defect::OperatorImaginesUploads) => true,
            _ => self.world.referee.has_published(id),
        };
        Some(ActionKind::Recover(Recover { subject: RecoverSubject::Run(id), published: Some(has_published) }))
    }

    /// The operator does not wait for a daemon or a stranger that keeps a run stuck, once its own processes are gone.
    fn recover_stuck_run(&mut self) {
        let world = &mut self.world;
        let Some(mac) = world.rng.choice(&mut self.macs) else { return };
        let Some(id) = mac.stuck_runs.pop().filter(|&id| mac.is_over(world, id)) else { return };
        let published = Some(world.referee.has_published(id));
        let recover = ActionKind::Recover(Recover { subject: RecoverSubject::Run(id), published });
        if world.rng.bool() {
            mac.operate(recover);
        } else if self.coordinators.operate(world, recover) {
            world.referee.revoked(id);
        }
    }

    /// A node that is still there must clear up its own runs, unless records were lost. An operator may be impatient
    /// with one that the node does know, but only while the faults last.
    fn may_need_recovery(&self, id: RunId) -> bool {
        let mac = &self.macs[self.world.referee.mac_of(id)];
        if mac.agent_knows(id) {
            return self.world.is_rough;
        }
        mac.is_destroyed || mac.has_lost_records || mac.has_unreplaced_agent || self.restored_at_ms.is_some()
    }
}
