//! Superseding with no resource in common.
//!
//! A node's queue does this among its own runs, and lists them for the leader, which does the same across nodes.
//! The fleet's queue has no live contender, and only keeps the successes that nodes report.

use crate::run::Run;
use crate::supersede::{is_contender, is_replaced_by, superseded_by};
use crate::{Queue, QueueKind};
use onelane_model::{Contender, ContenderState, Ending, Request, Rule, RunId, State};

impl Queue {
    /// The runs whose [`Self::contender`] may have changed since the last call.
    pub fn take_changed_contenders(&mut self) -> Vec<RunId> {
        std::mem::take(&mut self.changed_contenders).into_iter().collect()
    }

    /// What the leader should know of one of this node's runs, if anything.
    pub fn contender(&self, id: RunId) -> Option<Contender> {
        let Some(run) = self.find_run(id) else { return self.successes.get(id).cloned() };
        let state = self.contender_state(run)?;
        Some(Contender { request: run.request().clone(), state, since_ms: run.entry.since_ms })
    }

    /// Has a run give way to one that the leader knows of, unless it is protected.
    pub fn supersede(&mut self, now: u64, id: RunId, ending: Ending) {
        if self.find_run(id).is_some_and(|run| !self.is_sheltered(run)) {
            self.stop(now, id, ending);
        }
    }

    /// Remembers a success for a while.
    pub fn note_success(&mut self, now: u64, success: Contender) {
        let id = success.request.id;
        let forgotten = self.successes.add(now, success);
        if self.kind == QueueKind::Local {
            self.changed_contenders.insert(id);
            self.changed_contenders.extend(forgotten);
        }
    }

    /// How `request` must end, if a run that has lately succeeded replaces it.
    pub fn replacement_by_success(&self, now: u64, request: &Request) -> Option<Ending> {
        Some(superseded_by(self.successes.replacing(now, request)?.as_newer()))
    }

    /// A run that failed, was cut short or published nothing has not done an older run's work.
    pub(crate) fn remember_if_succeeded(&mut self, now: u64, request: &Request, ending: &Ending) {
        if ending.succeeded() && ending.publication().is_yes() && self.is_own_contender(request) {
            let success = Contender { request: request.clone(), state: ContenderState::Succeeded, since_ms: now };
            let replacement = superseded_by(success.as_newer());
            self.note_success(now, success);
            // An older run may have come while this one was no contender, because its leftovers were being stopped.
            self.replace_those_older_than(now, request, &replacement);
        }
    }

    pub(crate) fn note_contender_change(&mut self, run: &Run) {
        if self.is_own_contender(run.request()) {
            self.changed_contenders.insert(run.id());
        }
    }

    /// How a waiter must end, if a newer run that it shares nothing with replaces it.
    pub(crate) fn replacement_of_waiter(&self, now: u64, run: &Run) -> Option<Ending> {
        let request = run.request();
        if !self.is_own_contender(request) || self.is_sheltered(run) {
            return None;
        }
        for newer in self.fellows_of(request) {
            if self.replaces_others(newer) && is_replaced_by(request, newer.request()) {
                return Some(superseded_by(newer.as_blocker(Rule::Newer, None)));
            }
        }
        self.replacement_by_success(now, request)
    }

    /// Makes the runs that `id` replaces give way, whatever they hold.
    pub(crate) fn replace_older_contenders(&mut self, now: u64, id: RunId) {
        let Some(run) = self.find_run(id).filter(|run| self.replaces_others(run)) else { return };
        let (newer, ending) = (run.request().clone(), superseded_by(run.as_blocker(Rule::Newer, None)));
        self.replace_those_older_than(now, &newer, &ending);
    }

    fn replace_those_older_than(&mut self, now: u64, newer: &Request, ending: &Ending) {
        let mut older_runs = Vec::new();
        for older in self.fellows_of(newer) {
            if is_replaced_by(older.request(), newer) && !self.is_sheltered(older) {
                older_runs.push(older.id());
            }
        }
        for older in older_runs {
            self.give_way(now, older, ending.clone());
        }
    }

    /// The live contenders in the group of `request`.
    fn fellows_of(&self, request: &Request) -> Vec<&Run> {
        let Some(group) = &request.group else { return Vec::new() };
        let members = self.groups.members(group).into_iter().map(|id| self.run(id));
        members.filter(|other| self.is_own_contender(other.request())).collect()
    }

    fn is_own_contender(&self, request: &Request) -> bool {
        self.kind == QueueKind::Local && is_contender(request)
    }

    /// A run that is being stopped is no contender, since it will do nobody's work.
    fn contender_state(&self, run: &Run) -> Option<ContenderState> {
        if !self.is_own_contender(run.request()) || run.entry.verdict.is_some() {
            return None;
        }
        match run.state() {
            State::Holding => Some(ContenderState::Running),
            State::Waiting | State::Reserved if run.entry.has_superseded && run.is_present => {
                Some(ContenderState::Waiting)
            }
            State::Waiting | State::Reserved => Some(ContenderState::Tentative),
            State::Stopping | State::Stuck | State::Lost | State::Foreign | State::Ended => None,
        }
    }

    fn replaces_others(&self, run: &Run) -> bool {
        matches!(self.contender_state(run), Some(ContenderState::Waiting | ContenderState::Running))
    }

    /// A step of a protected run is as protected as the run, even before it starts.
    fn is_sheltered(&self, run: &Run) -> bool {
        let protects = |ancestor: &Run| ancestor.entry.protected && !ancestor.request().is_job_scope();
        run.entry.protected || self.ancestors_of(run).any(protects)
    }
}
