//! Scopes: opening and closing a job's, and keeping a run's products for the runs that follow it.
//!
//! A job scope is a holder with no command, no wrapper and no claims. Its runs have it as their last ancestor.

use super::Agent;
use crate::journal_gate::Gated;
use crate::processes::Ancestor;
use crate::run::{Delivery, Holder, Phase, Reach, Run};
use crate::task_counter::TaskNumber;
use crate::{CallId, NewScope, Probe, Reply, Task, job_scopes};
use onelane_model::agent::{Exited, Process, Supervision};
use onelane_model::{CancelReason, Ending, Event, Grant, Reason, Refusal, Request, Resource, RunId, RunKind};
use onelane_model::{Story, Token};

/// A scope whose process serves many jobs, and whose `scope end` never came, must not keep anything for ever.
const LONGEST_JOB_MS: u64 = 24 * 60 * 60 * 1_000;

impl Agent {
    /// Makes its job's scope the last ancestor of a new run. The scope is opened if the run names the job's process.
    pub(super) fn join_job_scope(
        &mut self,
        request: &mut Request,
        job_process: Option<Process>,
        ancestry: &[Ancestor],
        new_scope: NewScope,
    ) {
        let is_job_scope = |id: &RunId| self.runs.get(*id).is_some_and(|run| run.request().is_job_scope());
        if request.ancestors.iter().any(is_job_scope) {
            return;
        }
        let job_process = job_scopes::trusted_job_process(job_process, ancestry);
        if let Some(scope) = job_scopes::scope_to_join(&self.runs, request, job_process, ancestry) {
            request.ancestors.push(scope);
        } else if let Some(process) = job_process {
            request.ancestors.push(new_scope.id);
            self.open_job_scope(request, process, new_scope);
        }
    }

    /// Answers `onelane scope begin`.
    pub(super) fn begin_scope(&mut self, call: CallId, request: &Request, process: Process, new_scope: NewScope) {
        if let Err(invalid) = request.validate() {
            return self.reply(call, Reply::Refused(Refusal::Invalid(invalid.to_string())));
        }
        let id = match job_scopes::scope_of_process(&self.runs, request, process) {
            Some(id) => id,
            None if self.runs.live_count() >= self.config.max_runs => {
                let cause = "this node has as many runs as its agent can serve; see `onelane status`";
                return self.reply(call, Reply::Refused(Refusal::NotNow(cause.into())));
            }
            None => {
                let id = new_scope.id;
                self.open_job_scope(request, process, new_scope);
                id
            }
        };
        self.journal_gate.hold_back(Gated::Promise(call, Reply::Scope(Some(id))));
    }

    /// Answers `onelane scope end`.
    pub(super) fn end_scope(&mut self, call: CallId, job_key: Option<&str>, ancestry: &[Ancestor]) {
        let scope = job_scopes::scope_to_end(&self.runs, job_key, ancestry);
        if let Some(id) = scope {
            self.close_job_scope(id);
        }
        self.journal_gate.hold_back(Gated::Promise(call, Reply::Scope(scope)));
    }

    /// The job is over. If it had a command at work it was cut short, but `simctl` in the background shows nothing.
    pub(super) fn close_job_scope(&mut self, id: RunId) {
        let cause = end_of_job();
        if self.runs.awaited_by(id).any(|run| !run.request().shares_with_job) {
            return self.stop(id, cause);
        }
        self.on_exit(id, Exited::default());
        self.stop_inside_job_scope(id, &cause);
    }

    /// Stops a job scope's calls. A run that the user wrapped has limits of its own, and gives way only to an operator.
    pub(super) fn stop_inside_job_scope(&mut self, id: RunId, cause: &Ending) {
        let is_by_operator = cause.reason() == Some(Reason::Operator);
        let to_stop = self.runs.awaited_by(id).filter(|run| is_by_operator || run.request().is_call());
        for nested in to_stop.map(Run::id).collect::<Vec<_>>() {
            self.request_stop(nested, cause.clone(), Reach::Alone);
        }
    }

    /// Asks whether the other jobs' scopes and observed calls still have their processes. No wrapper reports their
    /// end, and a newcomer must not be turned away by, or said to collide with, one that has just gone.
    pub(super) fn probe_other_jobs(&mut self, newcomer: &Request) -> Option<TaskNumber> {
        let mut probes = Vec::new();
        for run in self.runs.holders().filter(|run| !run.request().is_same_job(newcomer)) {
            let keeps_something = || {
                let entry = self.queue.entry(run.id());
                entry.is_some_and(|entry| !entry.kept.is_empty() || !entry.observed_kept.is_empty())
            };
            if run.request().is_observed() || run.request().is_job_scope() && keeps_something() {
                probes.push(Probe { run: run.id(), supervision: run.supervision });
            }
        }
        if probes.is_empty() { None } else { Some(self.begin_task(Task::Probe(probes))) }
    }

    /// Has its scope keep the products of a run that has just been granted.
    pub(super) fn keep_products(&mut self, id: RunId) {
        let (Some(run), Some(holder)) = (self.runs.get(id), self.runs.holder(id)) else { return };
        let products = run.request().resources_to_keep(&holder.grant);
        let Some(scope) = self.runs.scope_of(id).map(Run::id).filter(|_| !products.is_empty()) else { return };
        let newly_kept = self.keep(scope, &products);
        if newly_kept.is_empty() {
            return;
        }
        self.record(scope, Event::Kept(newly_kept));
        if let Some(claim) = self.holders_lock_claim(scope) {
            self.begin_task(Task::KeepLocks(claim));
        }
    }

    /// Makes the queue and a scope's record agree on what it keeps, as a damaged journal may have lost either's list.
    pub(super) fn restore_kept(&mut self, id: RunId) {
        if let Some(holder) = self.runs.holder(id) {
            self.keep(id, &holder.kept.clone());
        }
    }

    /// Adds to what a scope keeps, and returns what is new.
    fn keep(&mut self, scope: RunId, resources: &[Resource]) -> Vec<Resource> {
        let newly_kept = self.queue.keep(self.now, scope, resources);
        if let (Some(entry), Some(holder)) = (self.queue.entry(scope), self.runs.holder_mut(scope)) {
            holder.kept = entry.kept.iter().map(|kept| kept.resource.clone()).collect();
        }
        newly_kept
    }

    /// Opens a scope for the job of `opener`, which lasts as long as `process`.
    fn open_job_scope(&mut self, opener: &Request, process: Process, NewScope { id, token }: NewScope) {
        let request = Request {
            kind: RunKind::JobScope,
            job: opener.job.clone(),
            job_key: opener.job_key.clone(),
            program: "job".into(),
            trace: opener.trace.clone(),
            created_at_ms: self.now,
            ..Request::new(id, self.config.node.clone(), Vec::new())
        };
        self.queue.adopt(self.now, request.clone(), Grant::default());
        let supervision =
            Supervision { parent: Some(process), max_runtime_ms: Some(LONGEST_JOB_MS), ..Supervision::default() };
        self.runs.insert(self.holder_without_wrapper(request, supervision, token));
        self.record(id, Event::Granted(Grant::default()));
        self.watch_closely(id);
    }

    /// A run that holds nothing from the start, and that only its parent process shows to be alive.
    pub(super) fn holder_without_wrapper(&self, request: Request, supervision: Supervision, token: Token) -> Run {
        let mut holder = Holder::new(Grant::default(), self.now, Delivery::Sent, false, self.now);
        holder.is_handed_over = true;
        Run {
            story: Story::new(request),
            supervision,
            token,
            boot: self.present_boot(),
            origin: None,
            wrapper: None,
            is_journaled: false,
            fleet: None,
            phase: Phase::Holding(Box::new(holder)),
        }
    }
}

/// How a call ends whose job is over.
pub(super) fn end_of_job() -> Ending {
    Ending::cancelled(CancelReason::ParentGone).noting("its job has ended")
}
