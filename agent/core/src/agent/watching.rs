//! Watching holders: their limits, their wrappers and parents, and their processes.

use super::Agent;
use crate::processes::{self, Leftover, Liveness, Observation, Remains, Stage, Suspects, Vitals, Watch, WriterSearch};
use crate::run::{Holder, Progress, Run, WriterCheck};
use crate::task_counter::TaskNumber;
use crate::{Effect, Level, Probe, Task};
use onelane_model::agent::RunUpdate;
use onelane_model::{CancelReason, Ending, Event, ResourceKind, RunId, State};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Processes come and go fastest just after a start or a stop, so looks begin this close together and draw apart.
const SHORTEST_PAUSE_MS: u64 = 10;
const LONGEST_PAUSE_MS: u64 = 200;
/// The pause between two searches for writers.
const WRITERS_PAUSE_MS: u64 = 500;
/// A search that takes this long has met a dead mount, and the run is shown as stuck.
const WRITERS_TIMEOUT_MS: u64 = 10_000;

#[derive(Default)]
pub struct Watching {
    /// The holders with a stop that waits for a probe.
    pub unprobed: BTreeSet<RunId>,
    pub is_look_due: bool,
    /// The latest of each regular task. A new one is begun only once it is done, so none piles up on a slow machine.
    last_look: TaskNumber,
    last_probe: TaskNumber,
    last_patrol: TaskNumber,
}

impl Agent {
    /// Has a holder looked at often for a while.
    pub(super) fn watch_closely(&mut self, id: RunId) {
        if let Some(holder) = self.runs.holder_mut(id) {
            holder.changed_at_ms = self.now;
            self.timers.watch.set_no_later_than(self.now + SHORTEST_PAUSE_MS);
        }
    }

    /// Has a holder's processes looked at without delay, or ends it if they are known to be gone.
    pub(super) fn look_at_once(&mut self, id: RunId) {
        self.watch_closely(id);
        match self.runs.holder(id) {
            Some(holder) if holder.are_processes_gone => self.end_if_done(id),
            Some(_) => self.watching.is_look_due = true,
            None => {}
        }
    }

    /// Applies each holder's limits, and sets off the probes and the look that are due.
    pub(super) fn watch_holders(&mut self) {
        let may_probe = self.tasks.is_done(self.watching.last_probe);
        let mut probes = Vec::new();
        for id in self.runs.holder_ids() {
            self.apply_limits(id);
            self.end_if_done(id);
            let Some(supervision) = self.runs.get(id).map(|run| run.supervision) else { continue };
            let may_learn_exit = self.may_learn_exit(id);
            let Some(holder) = self.runs.holder_mut(id) else { continue };
            let pause_ms =
                (self.now.saturating_sub(holder.changed_at_ms) / 8).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
            if may_probe && (!holder.is_over() || may_learn_exit) && holder.probe_at_ms <= self.now {
                holder.probe_at_ms = self.now + pause_ms;
                probes.push(Probe { run: id, supervision });
            }
            self.timers.watch.set_no_later_than(self.now + pause_ms);
            if let Progress::Stopping(stop) = &holder.progress
                && stop.kill_at_ms > self.now
            {
                self.timers.watch.set_no_later_than(stop.kill_at_ms);
            }
            self.watching.is_look_due |= !holder.are_processes_gone;
        }
        if !probes.is_empty() {
            self.watching.last_probe = self.begin_task(Task::Probe(probes));
        }
    }

    /// Checks on every waiter's wrapper and parent, and on every lock directory.
    pub(super) fn patrol_waiters_and_locks(&mut self) {
        if self.runs.live_count() == 0 || !self.tasks.is_done(self.watching.last_patrol) {
            return;
        }
        let waiters: Vec<RunId> = self.runs.waiters().map(Run::id).collect();
        if !waiters.is_empty() {
            self.probe_waiters(waiters);
        }
        self.watching.last_patrol = self.begin_task(Task::TendLocks);
    }

    /// Begins a look at the machine's processes, if one is due and none is under way.
    pub(super) fn look_if_due(&mut self) {
        if !self.watching.is_look_due || !self.tasks.is_done(self.watching.last_look) {
            return;
        }
        self.watching.is_look_due = false;
        let mut watches: Vec<Watch> = self.runs.holders().filter_map(|run| self.watch_of(run)).collect();
        if watches.iter().any(|watch| watch.stage != Stage::Running) {
            // A hand-off may be near, and a waiter that has been continued since the last patrol must get its turn.
            let is_suspended = |run: &&Run| run.waiter().is_some_and(|waiter| waiter.is_suspended);
            let suspended: Vec<RunId> = self.runs.waiters().filter(is_suspended).map(Run::id).collect();
            if !suspended.is_empty() {
                self.probe_waiters(suspended);
            }
        }
        if let Some(restart_pause) = &self.restart_pause {
            watches.extend(restart_pause.watches());
        }
        if !watches.is_empty() {
            self.watching.last_look = self.begin_task(Task::Look(watches));
        }
    }

    pub(super) fn on_probed(&mut self, task: TaskNumber, all: Vec<(RunId, Vitals)>) {
        for (id, vitals) in all {
            if self.runs.waiter(id).is_some() {
                self.on_waiter_probed(id, task, vitals);
            } else if self.runs.holder(id).is_some() {
                self.on_holder_probed(id, vitals);
            } else if vitals.parent == Some(Liveness::Gone) {
                self.arrivals.note_job_gone(id);
            } else if let Some(restart_pause) = &mut self.restart_pause {
                restart_pause.on_probed(self.now, id, &vitals);
            }
            self.follow_queue();
        }
    }

    pub(super) fn on_looked(&mut self, observations: Vec<Observation>) {
        for observation in observations {
            if self.runs.holder(observation.run).is_some() {
                self.on_holder_looked_at(observation);
                self.follow_queue();
            } else if let Some(restart_pause) = &mut self.restart_pause {
                restart_pause.on_looked_at(self.now, &observation);
            }
        }
    }

    pub(super) fn on_writers_found(&mut self, id: RunId, writers: Option<String>) {
        let Some(holder) = self.runs.holder_mut(id) else { return };
        holder.writers = WriterCheck::NotBefore { at_ms: self.now + WRITERS_PAUSE_MS };
        match (writers, holder.ending()) {
            (Some(writers), _) => self.mark_stuck(id, writers),
            (None, Some(ending)) if !self.runs.awaits_nested(id) => self.judge_and_finish(id, ending),
            (None, _) => {}
        }
    }

    /// Ends a holder whose outcome is settled, once its processes, its nested runs and any other writers are gone.
    pub(super) fn end_if_done(&mut self, id: RunId) {
        let is_gone = self.runs.holder(id).is_some_and(|holder| holder.are_processes_gone && holder.is_over());
        if is_gone && self.wait_for_exit(id) {
            return;
        }
        let Some(run) = self.runs.get(id) else { return };
        let Some(holder) = run.holder().filter(|holder| holder.are_processes_gone) else { return };
        let Some(ending) = holder.ending() else { return };
        if self.runs.awaits_nested(id) {
            return;
        }
        match holder.writers {
            WriterCheck::Searching { since_ms } if self.now >= since_ms + WRITERS_TIMEOUT_MS => {
                return self.mark_stuck(id, "the search for processes that write to its paths does not finish".into());
            }
            WriterCheck::Searching { .. } => return,
            WriterCheck::NotBefore { at_ms } if self.now < at_ms => return,
            WriterCheck::NotBefore { .. } => {}
        }
        let Some(search) = self.writer_search(run, holder) else { return self.judge_and_finish(id, ending) };
        self.effects.push(Effect::FindWriters(id, search));
        if let Some(holder) = self.runs.holder_mut(id) {
            holder.writers = WriterCheck::Searching { since_ms: self.now };
        }
    }

    fn apply_limits(&mut self, id: RunId) {
        let (now, boot_now) = (self.now, self.boot_now());
        let Some(run) = self.runs.get(id) else { return };
        let Some(holder) = run.holder().filter(|holder| holder.unprobed_stops.is_empty()) else { return };
        let expired_lease = holder.lease.filter(|lease| lease.stop_at_ms <= boot_now);
        let is_overdue = run.supervision.max_runtime_ms.is_some_and(|limit| now >= holder.granted_at_ms + limit);
        let breaks_rule =
            holder.grant.max_runtime_ms.is_some_and(|limit| now.saturating_sub(holder.granted_at_ms) >= limit);
        match holder.progress {
            _ if expired_lease.is_some() && !holder.has_lost_lease => {
                let note = "no coordinator was heard from within the offline limit";
                self.stop(id, Ending::cancelled(CancelReason::LeaseLost).noting(note));
            }
            Progress::Running if is_overdue => self.stop(id, Ending::cancelled(CancelReason::MaxRuntime)),
            Progress::Running if breaks_rule => {
                let note = "the limit is `max_runtime` in the coordinator's rules for its target";
                self.stop(id, Ending::cancelled(CancelReason::MaxRuntime).noting(note));
            }
            // The command keeps its own outcome. The cause is for the runs that it has left behind.
            Progress::Draining { since_ms, .. } if run.has_command() && now >= since_ms + run.supervision.grace_ms => {
                self.stop(id, Ending::cancelled(CancelReason::ParentGone));
            }
            Progress::Running | Progress::Draining { .. } | Progress::Stopping(_) => {}
        }
    }

    fn watch_of(&self, run: &Run) -> Option<Watch> {
        let holder = run.holder().filter(|holder| !holder.are_processes_gone)?;
        let stage = match &holder.progress {
            Progress::Running => Stage::Running,
            // It cannot end before its nested runs do, so the costly proof that it is gone can wait.
            Progress::Draining { .. } if self.runs.awaits_nested(run.id()) => Stage::Running,
            Progress::Draining { .. } if holder.is_cut_short() => Stage::DrainingCutShort,
            Progress::Draining { .. } => Stage::Draining,
            Progress::Stopping(stop) => {
                // KILL must be out before the leader could hand the targets on, whatever the grace.
                let lease_ends_at_ms =
                    holder.lease.map_or(u64::MAX, |lease| self.config.booted_at_ms + lease.kill_at_ms);
                let kill_at_ms = stop.kill_at_ms.min(lease_ends_at_ms);
                Stage::Stopping { signal: stop.signal, kill_at_ms, is_cut_short: holder.is_cut_short() }
            }
        };
        Some(Watch {
            run: run.id(),
            command: run.supervision.command?,
            wrapper: run.supervision.wrapper,
            known: holder.members.clone(),
            started_at_ms: holder.watched_since_ms,
            stage,
        })
    }

    fn on_holder_probed(&mut self, id: RunId, vitals: Vitals) {
        let is_command_gone = vitals.command == Some(Liveness::Gone);
        self.begin_unprobed_stops(id, is_command_gone);
        self.learn_exit_from_probe(id, &vitals);
        let Some(run) = self.runs.get(id) else { return };
        let Some(holder) = run.holder().filter(|holder| !holder.is_over()) else { return };
        let needs_wrapper = run.wrapper.is_none() && !holder.is_handed_over;
        let is_wrapper_gone = needs_wrapper && matches!(vitals.wrapper, None | Some(Liveness::Gone));
        let is_suspended = vitals.wrapper == Some(Liveness::Suspended);
        match vitals.exit {
            Some(exited) if is_wrapper_gone || is_suspended => self.on_exit(id, exited),
            _ if is_wrapper_gone => self.stop(id, Ending::cancelled(CancelReason::WrapperGone)),
            _ if vitals.parent == Some(Liveness::Gone) && holder.is_undisturbed() => self.on_parent_gone(id),
            _ if is_suspended && run.has_command() => self.revoke_if_unused(id),
            _ => {}
        }
    }

    fn on_parent_gone(&mut self, id: RunId) {
        let Some(request) = self.runs.get(id).map(Run::request) else { return };
        if request.is_job_scope() {
            // On GitHub, the next leg of a matrix on this runner has the key of the leg that has just ended.
            if request.job.provider == "github"
                && let Some(job_key) = &request.job_key
            {
                self.queue.disown_product_writes(job_key);
            }
            self.close_job_scope(id);
        } else if request.is_observed() {
            let ending = Ending::ran(0).noting("it was only observed, so its exit code is not known");
            self.judge_and_finish(id, ending);
        } else {
            self.stop(id, Ending::cancelled(CancelReason::ParentGone));
        }
    }

    fn on_holder_looked_at(&mut self, observation: Observation) {
        let Observation { run: id, remains, members, killed, leftovers } = observation;
        if !leftovers.is_empty() {
            self.tell(id, RunUpdate::Notice(leftover_notice(&leftovers)));
        }
        if killed {
            // The KILL may have reached a nested run's processes, and its wrapper before it could say so.
            for victim in self.runs.nested_in(id).chain([id]).collect::<Vec<_>>() {
                self.note_kill(victim);
            }
        }
        let Some(holder) = self.runs.holder_mut(id) else { return };
        if let Some(members) = members {
            holder.members = members;
            self.journal_gate.mark_unstored_without_sync(id);
        }
        match remains {
            Remains::Present => {}
            Remains::Stuck(why) => self.mark_stuck(id, why),
            Remains::Gone => {
                holder.are_processes_gone = true;
                self.end_if_done(id);
            }
        }
    }

    fn note_kill(&mut self, id: RunId) {
        if let Some(holder) = self.runs.holder_mut(id)
            && !holder.was_killed
        {
            holder.was_killed = true;
            self.journal_gate.mark_unstored(id);
        }
    }

    /// Who else could be writing under a run's paths. A run that ended in good order has left nobody at work. One
    /// that was cut short may have left a shared helper in the middle of a request, and a KILL may have missed a process.
    fn writer_search(&self, run: &Run, holder: &Holder) -> Option<WriterSearch> {
        let suspects = match (holder.is_cut_short(), holder.is_dirty()) {
            (false, false) => return None,
            // Nobody has followed the job's own processes, so any of them may be left.
            (true, false) if run.request().is_job_scope() => Suspects::Everyone,
            (true, false) => Suspects::OnlyHelpers,
            (false, true) => Suspects::AllButHelpers,
            (true, true) => Suspects::Everyone,
        };
        let claimed = run.request().claims.iter().map(|claim| &claim.resource).chain(&holder.kept);
        let written = claimed.filter(|resource| resource.kind() == ResourceKind::Path);
        let paths: Vec<PathBuf> = written.map(|path| PathBuf::from(path.name())).collect();
        if paths.is_empty() {
            return None;
        }
        let first_process = run.supervision.command.or(run.supervision.wrapper).or(run.supervision.parent);
        Some(WriterSearch {
            paths,
            suspects,
            started_since: first_process.map_or(0, |process| process.started),
            wrappers: self.runs.waiters().chain([run]).filter_map(|run| run.supervision.wrapper).collect(),
        })
    }

    fn mark_stuck(&mut self, id: RunId, why: String) {
        let Some(holder) = self.runs.holder_mut(id).filter(|holder| holder.stuck.as_ref() != Some(&why)) else {
            return;
        };
        holder.stuck = Some(why.clone());
        self.log(Level::Warning, format!("run {id} is stuck: {why}"));
        self.queue.mark(self.now, id, State::Stuck, &why);
        self.record_and_tell(id, Event::Stuck { note: why });
        self.store_and_report(id);
    }
}

fn leftover_notice(leftovers: &[Leftover]) -> String {
    let names =
        processes::list(leftovers.iter().map(|leftover| format!("{} (pid {})", leftover.program, leftover.pid)));
    let mut notice = format!("stopping what the command left running: {names}");
    if let Some(daemon) = leftovers.iter().find(|leftover| leftover.is_daemon && !leftover.program.is_empty()) {
        let program = &daemon.program;
        notice += &format!(
            "\n  if {program} is a daemon that jobs share, put `spare = [{program:?}]` in config.toml \
             and run `onelane agent restart`"
        );
    }
    notice
}
