//! What operators and scripts ask of the agent, other than to run something.

use super::node::Node;
use onelane_proto::action::{Kind as Act, Recover};
use onelane_proto::kinds::Step;
use onelane_proto::{Action, Audit, Decision, Exited, Outcome, Reason, Refusal, Resource, RunId, RunStatus, State};
use onelane_queue::fleet::{check_action, choose_hold, operator_note, published_for};

/// Whether a run holds everything that it was granted.
pub enum Standing {
    Holds,
    Failed(Box<Decision>),
    /// It has targets, and no leader has vouched for them lately.
    Unknown,
}

impl Node {
    pub fn status(&mut self, touching: Option<&Resource>) -> Vec<RunStatus> {
        self.find_foreign();
        let mut runs = self.queue.status(touching);
        for run in runs.iter_mut().filter(|run| run.state().is_waiting() && run.blockers.is_empty()) {
            let wait = self.wait_of(run.request().id()).unwrap_or_default();
            (run.blockers, run.position) = (wait.blockers, wait.position);
        }
        runs
    }

    /// Carries out an action that was asked of this agent, and records it.
    pub fn operate(&mut self, action: &Action) -> Result<String, Refusal> {
        let (name, subject) = self.carry_out(action)?;
        let summary = format!("{} {subject}", if name == "cancel" { "cancelled" } else { "recovered" });
        let Action { who, reason, .. } = action.clone();
        self.audit(Audit { at_ms: self.now, who, action: name.into(), subject, reason });
        Ok(summary)
    }

    /// Returns the action's name and its subject.
    pub fn carry_out(&mut self, action: &Action) -> Result<(&'static str, String), Refusal> {
        match check_action(action)? {
            Act::Cancel(id) => {
                self.cancel(id.parse().map_err(Refusal::Invalid)?, action).map(|subject| ("cancel", subject))
            }
            Act::Recover(recover) => self.recover(recover, action).map(|subject| ("recover", subject)),
            _ => Err(Refusal::Invalid("only a coordinator can do this".into())),
        }
    }

    pub fn keep(&mut self, id: RunId) -> Result<(), Refusal> {
        let hold = self.runs.get(&id).filter(|run| run.request().hold && run.is_holding() && run.cause().is_none());
        hold.ok_or_else(|| Refusal::NotNow(format!("the hold has already ended; see `onelane why {id}`")))?;
        self.change(id, |run| run.record.kept = true);
        self.save().map_err(|error| Refusal::NotNow(format!("{error:#}")))
    }

    /// Ends a hold, and returns how many nested runs keep it alive for now.
    pub fn release(&mut self, id: RunId, succeeded: bool) -> Result<usize, Refusal> {
        let run = self.runs.get(&id).filter(|run| run.is_holding());
        let run =
            run.ok_or_else(|| Refusal::NotFound(format!("run {id} holds nothing here; see `onelane why {id}`")))?;
        if !run.request().hold {
            return Err(Refusal::NotNow(format!("run {id} has a command; to stop it, use `onelane cancel {id}`")));
        }
        let (nested, cause) = (run.nested.len(), run.cause().map(|cause| cause.reason().word()));
        if let Some(reason) = cause {
            return Err(Refusal::NotNow(format!("run {id} was cancelled ({reason}); see `onelane why {id}`")));
        }
        self.exited(id, Exited { exit_code: i32::from(!succeeded), ..Exited::default() });
        self.watch();
        Ok(nested)
    }

    /// With `protect`, a run that holds is protected in the same step, so no stop can come between.
    pub fn check(&mut self, id: RunId, protect: bool) -> Result<Standing, Refusal> {
        self.locks.tend(self.now);
        let Some(run) = self.runs.get(&id) else {
            let ending = self.history.story(&id.to_string()).ok().flatten().and_then(|story| story.ending().cloned());
            let unknown = || Refusal::NotFound(format!("this node's agent knows no run {id}"));
            return ending.map(|ending| Standing::Failed(ending.into())).ok_or_else(unknown);
        };
        let line: Vec<_> = [id].into_iter().chain(run.ancestors()).filter(|id| self.runs.contains_key(id)).collect();
        for run in line.iter().map(|id| &self.runs[id]) {
            // A hold that is over lasts for as long as the runs in it, unless its lease is gone.
            let lingers = run.request().hold && run.request().id() != id;
            let lost = run.record.lease_lost.then(|| Decision::ended(Outcome::Cancelled, Reason::LeaseLost, self.now));
            let cause = run.cause().filter(|_| !lingers);
            let waiting = run.is_waiting().then(|| Decision::new(Step::Waiting, self.now));
            let leftover =
                run.stop.as_ref().filter(|_| !lingers).and(run.record.exited.as_ref()).map(|e| e.ending(self.now));
            if let Some(failure) = run.story().ending().or(cause).cloned().or(lost).or(waiting).or(leftover) {
                return Ok(Standing::Failed(failure.into()));
            }
        }
        if let Some(directory) = line.iter().find_map(|&id| self.locks.lost_by(id)) {
            return Err(Refusal::NotNow(format!(
                "run {id} no longer holds {}: it has another owner",
                directory.display()
            )));
        }
        if protect {
            line.into_iter().for_each(|id| self.protect(id));
            // The promise must outlast a crash of the agent.
            return self.save().map(|()| Standing::Holds).map_err(|error| Refusal::NotNow(format!("{error:#}")));
        }
        let has_targets = line.iter().any(|&id| self.link.report(id).is_some());
        Ok(if has_targets && !self.link.is_vouched(self.now) { Standing::Unknown } else { Standing::Holds })
    }

    fn cancel(&mut self, id: RunId, action: &Action) -> Result<String, Refusal> {
        if self.foreign.contains_key(&id) {
            return Err(Refusal::NotNow(
                "onelane did not start this lock's holder; see `onelane reap` and `recover`".into(),
            ));
        }
        let run = self.runs.get(&id).filter(|run| !run.has_ended());
        let subject =
            run.ok_or_else(|| Refusal::NotFound(format!("run {id} is not waiting or running")))?.request().subject();
        self.halt(
            id,
            Decision::ended(Outcome::Cancelled, Reason::Operator, self.now).noting(operator_note("cancelled", action)),
        );
        Ok(subject)
    }

    fn recover(&mut self, recover: &Recover, action: &Action) -> Result<String, Refusal> {
        let run = choose_hold(self.status(recover.resource.as_ref()), recover)?;
        let (id, published) = (run.request().id(), published_for(&run, recover)?);
        if run.state() == State::Foreign {
            let lock = self.foreign[&id].clone();
            self.evict(&lock).map_err(|error| Refusal::NotNow(format!("{error:#}")))?;
            return Ok(format!("{} from {}", lock.resource, run.request().label()));
        }
        let failed = Decision::ended(Outcome::Cancelled, Reason::Operator, self.now);
        let ending = if published { Decision::ran(0, self.now) } else { failed };
        self.finish(id, Decision { dirty: true, ..ending.noting(operator_note("recovered", action)) });
        Ok(run.request().subject())
    }
}
