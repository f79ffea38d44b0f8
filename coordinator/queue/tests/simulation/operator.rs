//! An operator who does anything at any time, but says nothing untrue.

use super::{RESTORE_MS, Simulation};
use crate::support::{TARGETS, target};
use onelane_proto::action::{AcceptStore, Kind as Act, NewFreeze, Recover, Retire, SetSequence};
use onelane_proto::{RunId, State};

impl Simulation {
    pub(super) fn give_an_order(&mut self) {
        let rng = &mut self.world.rng;
        let name = TARGETS[rng.usize(..TARGETS.len())].0;
        let machine = &self.machines[rng.usize(..self.machines.len())];
        let act = match rng.u8(..12) {
            0 | 1 => Act::Freeze(NewFreeze { glob: name.into(), ..NewFreeze::default() }),
            2..6 => {
                self.world.referee.may_have_thawed(name);
                Act::Unfreeze(name.into())
            }
            6 => Act::Drain(machine.name.clone()),
            7..9 => Act::Undrain(machine.name.clone()),
            9 => Act::SetSequence(SetSequence { target: Some(target(name)), at_least: rng.u64(..30) }),
            _ => Act::Cancel(rng.choice(machine.journal.runs.keys()).copied().unwrap_or_default().to_string()),
        };
        self.coordinators.operate(self.world.now, act);
    }

    /// Does what the runbook says about lost runs, vanished nodes and a store in doubt.
    pub(super) fn clear_up(&mut self) {
        let Some(leader) = self.coordinators.leader() else { return };
        let mut acts = Vec::new();
        let is_settled = self.restored_at.is_none_or(|at| self.world.now > at + RESTORE_MS + 3_000);
        if is_settled && leader.queue().paused().is_some_and(|why| why.contains("store accept")) {
            assert!(self.restored_at.is_some(), "a store that never went backwards is in doubt");
            acts.extend(TARGETS.map(|(name, _)| {
                let at_least = self.world.referee.highest_number(name) + 1;
                Act::SetSequence(SetSequence { target: Some(target(name)), at_least })
            }));
            acts.push(Act::AcceptStore(AcceptStore {}));
        }
        if self.world.chance(60) {
            let lost = leader.queue().select(|entry| entry.state() == State::Lost || entry.in_doubt);
            acts.extend(self.world.rng.choice(lost).and_then(|id| self.recover(id)));
        }
        if self.world.chance(15) {
            let gone: Vec<_> = self.machines.iter().filter(|machine| machine.is_destroyed).collect();
            acts.extend(self.world.rng.choice(gone).map(|machine| Act::Retire(Retire { node: machine.name.clone() })));
        }
        for act in acts {
            self.coordinators.operate(self.world.now, act);
        }
    }

    /// The operator first makes sure that nothing of the run is left, and finds out whether it published.
    fn recover(&self, id: RunId) -> Option<Act> {
        // In the calm, a node that is still there must clear up its own runs.
        let has_run = |machine: &&super::Machine| !machine.is_destroyed && machine.journal.runs.contains_key(&id);
        if self.machines.iter().find(has_run).is_some_and(|m| !self.world.network.is_rough || !m.is_quiet(id)) {
            return None;
        }
        let published = Some(self.world.referee.has_succeeded(id));
        Some(Act::Recover(Recover { run_id: id.to_string(), resource: None, published }))
    }
}
