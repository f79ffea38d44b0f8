//! The short commands that ask something of the agent, and the holds that they keep and release.

use super::Mac;
use super::process::Role;
use super::wrapper::Wrapper;
use crate::planted::Defect;
use crate::referee::Promise;
use crate::tally::Sighting;
use crate::world::{NEVER, World, trace};
use onelane_agent_core::{Call, CallId, Input, ReleasedAs, Reply, repeated_release};
use onelane_model::agent::Process;
use onelane_model::{Action, ActionKind, CancelReason, Grant, Outcome, RunId};

/// A job that has called `onelane acquire`, from the grant until the job ends.
pub struct Hold {
    pub id: RunId,
    pub shell: Process,
    acquire: Process,
    grant: Grant,
    stage: HoldStage,
    /// A call of its own is on its way.
    is_calling: bool,
    /// The agent has ended it for a reason that it may end a hold for. The job is then no longer covered.
    has_lapsed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HoldStage {
    Keeping,
    Working {
        until_ms: u64,
    },
    /// A post step calls `release` again, after the job's own call.
    Releasing {
        succeeded: bool,
        is_repeat: bool,
    },
    Done,
}

/// What a call that has not been answered yet is for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Keep(RunId),
    Release { hold: RunId, succeeded: bool },
    Check { run: RunId, protects: bool, was_freed: bool },
    ProtectUpload(RunId),
    Published(RunId),
    Operate,
}

impl Hold {
    pub fn is_at_work(&self) -> bool {
        matches!(self.stage, HoldStage::Working { .. }) && !self.has_lapsed
    }

    fn stop_work(&self, world: &mut World) {
        if self.is_at_work() {
            world.referee.writer_ended(self.id);
        }
    }
}

impl Mac {
    /// A run that is at work calls `check` or `protect`.
    pub fn call_check(&mut self, world: &mut World) {
        let mut runs = self.live_runs();
        runs.retain(|&run| world.referee.is_writing(run));
        let Some(run) = world.rng.choice(runs) else { return };
        let protects = world.chance(300);
        self.call_check_of(world, run, protects);
    }

    pub fn call_check_of(&mut self, world: &mut World, run: RunId, protects: bool) {
        // `protect` needs no coordinator, so it says nothing about the run's targets.
        let was_freed = !protects && world.referee.is_freed(run);
        if was_freed {
            world.count(Sighting::CheckOfFreedRun);
        }
        if world.has_defect(Defect::CheckAlwaysPasses) {
            return world.referee.check_passed(run, was_freed, false);
        }
        let call = if protects { Call::Protect(run) } else { Call::Check(run) };
        self.call(call, Purpose::Check { run, protects, was_freed });
    }

    /// An operator on the Mac itself acts through its agent.
    pub fn operate(&mut self, kind: ActionKind) {
        self.call(Call::Operate(Action { who: "operator".into(), reason: "drill".into(), kind }), Purpose::Operate);
    }

    /// Says whether there was an agent to call.
    pub(super) fn call(&mut self, call: Call, purpose: Purpose) -> bool {
        if self.driver.is_none() {
            return false;
        }
        self.last_call += 1;
        let id = CallId(self.last_call);
        self.calls.insert(id, purpose);
        self.host.socket.to_agent.push_back(Input::Call(id, call));
        self.step_soon();
        true
    }

    /// The agent has gone. `keep` and `release` try again at the next one.
    pub(super) fn abandon_calls(&mut self, world: &mut World) {
        self.read_replies(world);
        self.calls.clear();
        for hold in &mut self.holds {
            hold.is_calling = false;
        }
    }

    pub(super) fn begin_hold(&mut self, wrapper: &Wrapper, grant: Grant) {
        let Some(shell) = wrapper.open.supervision.parent else { return };
        // `acquire` no longer handles signals, and its shell goes on after it.
        if let Some(acquire) = self.host.kernel.get_mut(wrapper.process.pid) {
            acquire.role = Role::Bystander;
        }
        if self.host.kernel.is_alive(shell)
            && let Some(shell) = self.host.kernel.get_mut(shell.pid)
        {
            shell.ends_at_ms = NEVER;
        }
        self.holds.push(Hold {
            id: wrapper.id(),
            shell,
            acquire: wrapper.process,
            grant,
            stage: HoldStage::Keeping,
            is_calling: false,
            has_lapsed: false,
        });
    }

    pub(super) fn next_hold_step_at(&self) -> u64 {
        let next_step_at = |hold: &Hold| match hold.stage {
            HoldStage::Working { until_ms } => until_ms,
            HoldStage::Done => 0,
            _ if hold.is_calling || self.driver.is_none() => NEVER,
            HoldStage::Keeping | HoldStage::Releasing { .. } => 0,
        };
        self.holds.iter().map(next_step_at).min().unwrap_or(NEVER)
    }

    pub(super) fn step_holds(&mut self, world: &mut World) {
        for mut hold in std::mem::take(&mut self.holds) {
            self.step_hold(world, &mut hold);
            if hold.stage != HoldStage::Done {
                self.holds.push(hold);
                continue;
            }
            trace!(world, "mac-{} the job with the hold {} ends", self.index(), hold.id);
            for process in [hold.acquire, hold.shell] {
                if self.host.kernel.is_alive(process) {
                    self.host.kernel.exit(process.pid, 0);
                }
            }
        }
    }

    /// A hold has no process to stop, so the job's work counts as over once the agent has stopped or ended the hold
    /// for an operator, a newer run or a time limit. Only `check` would tell the job.
    pub(super) fn note_lapsed_holds(&mut self, world: &mut World) {
        let Some(driver) = &self.driver else { return };
        for hold in self.holds.iter_mut().filter(|hold| !hold.has_lapsed) {
            let archived = || self.host.home.history.story(hold.id).cloned();
            let Some(story) = driver.agent.story(hold.id).or_else(archived) else { continue };
            let Some(cause) = story.stop_cause().or(story.ending()) else { continue };
            use CancelReason::{LeaseLost, MaxRuntime, Operator};
            if matches!(cause.outcome, Outcome::Superseded(_) | Outcome::Cancelled(Operator | MaxRuntime | LeaseLost)) {
                hold.stop_work(world);
                hold.has_lapsed = true;
            }
        }
    }

    pub(super) fn read_replies(&mut self, world: &mut World) {
        while let Some((id, reply)) = self.host.socket.replies.pop_front() {
            let Some(purpose) = self.calls.remove(&id) else {
                return world.referee.fail(Promise::Progress, format!("{} answers {id:?} twice", self.name));
            };
            match purpose {
                Purpose::Keep(hold) => self.on_kept(world, hold, &reply),
                Purpose::Release { hold, succeeded } => self.on_released(world, hold, succeeded, reply),
                Purpose::Check { run, protects, was_freed } if matches!(reply, Reply::Checked { failure: None }) => {
                    world.count(if protects { Sighting::Protected } else { Sighting::CheckPassed });
                    world.referee.check_passed(run, was_freed, protects);
                }
                Purpose::Check { .. } => world.count(Sighting::CheckFailed),
                Purpose::ProtectUpload(run) if matches!(reply, Reply::Checked { failure: None }) => {
                    self.upload(world, run)
                }
                Purpose::Published(run) if matches!(reply, Reply::Done) => {
                    world.count(Sighting::PublicationDeclared);
                    world.referee.published_answered(run);
                }
                Purpose::ProtectUpload(_) | Purpose::Published(_) | Purpose::Operate => {}
            }
        }
    }

    fn step_hold(&mut self, world: &mut World, hold: &mut Hold) {
        let has_lost_acquire = hold.stage == HoldStage::Keeping && !self.host.kernel.is_alive(hold.acquire);
        if has_lost_acquire || !self.host.kernel.is_alive(hold.shell) {
            hold.stop_work(world);
            hold.stage = HoldStage::Done;
        }
        if matches!(hold.stage, HoldStage::Working { until_ms } if until_ms <= world.now) {
            hold.stop_work(world);
            let succeeded = world.chance(700);
            if succeeded {
                world.referee.succeeded(hold.id);
            }
            let forgets_to_release = !succeeded && world.rng.bool();
            hold.stage =
                if forgets_to_release { HoldStage::Done } else { HoldStage::Releasing { succeeded, is_repeat: false } };
        }
        if hold.is_calling {
            return;
        }
        let run = hold.id;
        hold.is_calling = match hold.stage {
            HoldStage::Keeping => self.call(Call::HandOver(run), Purpose::Keep(run)),
            HoldStage::Releasing { succeeded, .. } => self.call(
                Call::Release { run, released_as: released_as(succeeded) },
                Purpose::Release { hold: run, succeeded },
            ),
            HoldStage::Working { .. } | HoldStage::Done => false,
        };
    }

    fn on_kept(&mut self, world: &mut World, id: RunId, reply: &Reply) {
        let Some(hold) = self.holds.iter_mut().find(|hold| hold.id == id) else { return };
        hold.is_calling = false;
        let is_job_alive = self.host.kernel.is_alive(hold.acquire) && self.host.kernel.is_alive(hold.shell);
        if !matches!(reply, Reply::Done) || hold.has_lapsed || !is_job_alive {
            hold.stage = HoldStage::Done;
            return;
        }
        trace!(world, "mac-{} the job with the hold {id} begins its work", self.host.index);
        world.count(Sighting::HoldKept);
        self.host.kernel.exit(hold.acquire.pid, 0);
        world.referee.started(world.now, id, &hold.grant);
        world.referee.writer_began(id);
        hold.stage = HoldStage::Working { until_ms: world.within(4_000) };
    }

    fn on_released(&mut self, world: &mut World, id: RunId, succeeded: bool, mut reply: Reply) {
        if matches!(reply, Reply::UnknownRun)
            && let Some(story) = self.host.home.history.story(id)
        {
            reply = repeated_release(story, released_as(succeeded));
        }
        let is_released = matches!(reply, Reply::Released { .. });
        if is_released && succeeded {
            world.referee.success_reported(world.now, id);
        }
        let Some(hold) = self.holds.iter_mut().find(|hold| hold.id == id) else { return };
        hold.is_calling = false;
        let is_repeat = matches!(hold.stage, HoldStage::Releasing { is_repeat: true, .. });
        if is_released {
            world.count(if is_repeat { Sighting::ReleaseRepeated } else { Sighting::HoldReleased });
        }
        let repeats = !is_repeat && world.rng.bool();
        hold.stage = if repeats { HoldStage::Releasing { succeeded: false, is_repeat: true } } else { HoldStage::Done };
    }
}

fn released_as(succeeded: bool) -> ReleasedAs {
    if succeeded { ReleasedAs::Succeeded } else { ReleasedAs::Plain }
}
