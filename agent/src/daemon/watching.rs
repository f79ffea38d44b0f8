//! From a grant to the run's end: watching its processes, stopping them, and letting go.

use super::node::{Node, by};
use super::run::Run;
use super::wrappers::orphaned;
use crate::os::{self, Life};
use crate::process::{self, Excused, Progress, Stop};
use onelane_proto::kinds::{Kind, Step};
use onelane_proto::run_update::Kind as Update;
use onelane_proto::{Decision, Exited, Outcome, Reason, RunId, State};
use rustix::process::Signal;
use std::path::PathBuf;

/// Processes come and go fastest just after a start or a stop, so scans begin
/// this close together and draw apart.
pub const CLOSEST_MS: u64 = 10;
const FURTHEST_MS: u64 = 200;
const WRITERS_MS: u64 = 500;
/// A scan is repeated at once if a process exits while it is made.
const ATTEMPTS: usize = 4;

impl Node {
    /// Has a holder looked at before the agent next sleeps.
    pub fn stir(&mut self, id: RunId) {
        if let Some(run) = self.runs.get_mut(&id).filter(|run| run.is_holding()) {
            run.stirred_at = self.now;
            by(&mut self.timers.watch, self.now);
        }
    }

    /// Ends a waiter, or begins to stop a holder, for the `cause` that it will end with.
    pub fn halt(&mut self, id: RunId, cause: Decision) {
        let Some(run) = self.runs.get(&id).filter(|run| !run.has_ended()) else { return };
        if run.is_waiting() {
            let blockers = self.wait_of(id).map(|wait| wait.blockers).filter(|_| cause.reason() == Reason::Signal);
            let blockers = blockers.unwrap_or_else(|| cause.blockers.clone());
            return self.finish(id, cause.because_of(blockers));
        }
        let is_sheltered = |id: &RunId| self.runs.get(id).is_some_and(Run::is_protected);
        if cause.outcome() == Outcome::Superseded && (run.is_protected() || run.ancestors().iter().any(is_sheltered)) {
            return self.protect(id);
        }
        // A command that has finished by itself keeps its own outcome.
        let is_own_news = matches!(cause.reason(), Reason::Signal | Reason::WrapperGone);
        let finished =
            run.record.exited.is_some() || !is_own_news && run.open().command.as_ref().is_some_and(process::is_gone);
        let spares_nested = run.record.kept && cause.reason() != Reason::LeaseLost;
        let nested = if spares_nested { Vec::new() } else { run.nested.iter().copied().collect() };
        if !finished && run.cause().is_none() {
            self.decide(id, cause.clone().as_step(Step::Stopping, self.now));
        }
        if cause.reason() == Reason::LeaseLost {
            self.change(id, |run| run.record.lease_lost = true);
        }
        self.signal(id, cause.stop_signal());
        for id in nested {
            self.halt(id, cause.clone());
        }
    }

    pub fn protect(&mut self, id: RunId) {
        if self.runs.get(&id).is_some_and(|run| run.is_holding() && run.cause().is_none()) {
            if !self.runs[&id].is_protected() {
                self.record(id, Decision::new(Step::Protected, self.now));
            }
            self.queue.protect(self.now, id);
            self.link.protect(id);
        }
    }

    pub fn signal(&mut self, id: RunId, signal: i32) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let signal = Signal::from_named_raw(signal).unwrap_or(Signal::TERM);
        let kill_at = self.now + run.open().grace_ms;
        run.stop.get_or_insert(Stop::new(signal, kill_at)).press(signal);
        if self.queue.entry(id).is_some_and(|entry| entry.state() == State::Holding) {
            self.queue.mark(self.now, id, State::Stopping, "");
        }
        self.stir(id);
    }

    pub fn watch(&mut self) {
        // Halting comes first, so that its signals go out on this very scan.
        for id in self.holding.clone() {
            self.check_limits(id);
        }
        self.timers.watch = None;
        match self.scan() {
            Ok(()) => self.holding.clone().into_iter().for_each(|id| self.supervise(id)),
            // Nobody is signalled or taken for gone on an old list.
            Err(error) => {
                tracing::warn!("cannot list processes: {error}");
                self.census.forget();
            }
        }
        for run in self.holding.iter().map(|id| &self.runs[id]) {
            let pause = (self.now.saturating_sub(run.stirred_at) / 8).clamp(CLOSEST_MS, FURTHEST_MS);
            let kill_at = run.stop.as_ref().map(Stop::kill_at).filter(|&at| at > self.now);
            by(&mut self.timers.watch, kill_at.unwrap_or(u64::MAX).min(self.now + pause));
        }
    }

    fn scan(&mut self) -> std::io::Result<()> {
        let watched = self.runs.iter_mut().filter(|(id, _)| self.holding.contains(id));
        let mut all: Vec<_> = watched.filter_map(|(_, run)| run.members.as_mut()).collect();
        for _ in 0..if all.is_empty() { 0 } else { ATTEMPTS } {
            let scan = self.census.scan(self.clock.now())?;
            all.iter_mut().try_for_each(|members| members.update(&scan, &self.settings))?;
            if all.iter().all(|members| members.is_settled()) {
                break;
            }
        }
        Ok(())
    }

    fn check_limits(&mut self, id: RunId) {
        let (run, now) = (&self.runs[&id], self.now);
        let lease = run.record.lease.filter(|lease| self.clock.to_boot(now) >= lease.stop_at_ms);
        let (limit, began) = (run.open().max_runtime_ms, run.story().find(Step::Granted).map_or(now, |d| d.at_ms));
        let is_over = run.cause().is_some() || run.record.exited.is_some();
        let reason = match () {
            () if lease.is_some() && !run.record.lease_lost => Some(Reason::LeaseLost),
            () if is_over => None,
            () if limit > 0 && now >= began + limit && run.stop.is_none() => Some(Reason::MaxRuntime),
            () => orphaned(run).filter(|&reason| reason == Reason::WrapperGone || run.stop.is_none()),
        };
        if reason == Some(Reason::WrapperGone)
            && let Some(exited) = self.word_of_exit(id)
        {
            self.exited(id, exited);
        } else if let Some(reason) = reason {
            let note =
                if reason == Reason::LeaseLost { "no coordinator was heard from within the offline limit" } else { "" };
            self.halt(id, Decision::ended(Outcome::Cancelled, reason, now).noting(note));
        }
        if let (Some(lease), Some(stop)) = (lease, self.runs.get_mut(&id).and_then(|run| run.stop.as_mut())) {
            stop.hurry(now + lease.kill_at_ms.saturating_sub(self.clock.to_boot(now)));
        }
    }

    fn supervise(&mut self, id: RunId) {
        self.collect_for_suspended_wrapper(id);
        let now = self.now;
        let Some(run) = self.runs.get_mut(&id).filter(|run| run.is_holding()) else { return };
        let is_over = run.cause().is_some() || run.record.exited.is_some();
        let (is_cut_short, mut progress) = (run.cause().is_some(), Progress::Gone);
        if let Some(members) = &mut run.members {
            if is_over || run.stop.is_some() {
                members.find_spare(&self.settings.spare, is_cut_short);
            }
            progress = match &mut run.stop {
                Some(stop) => stop.drive(now, members),
                None if members.are_gone() => Progress::Gone,
                None => Progress::Going,
            };
            let (known, killed) =
                (members.known(), run.record.killed || run.stop.as_ref().is_some_and(Stop::has_killed));
            if known.iter().any(|process| !run.record.members.contains(process)) || killed != run.record.killed {
                (run.record.members, run.record.killed) = (known, killed);
                self.unsaved.insert(id);
            }
        }
        // The KILL may have reached a nested run's processes, and its wrapper before it could say so.
        for nested in run.nested.clone().into_iter().filter(|_| run.record.killed).collect::<Vec<_>>() {
            self.change(nested, |nested| nested.record.killed = true);
        }
        let run = &self.runs[&id];
        let grace_is_over =
            run.record.exited.is_some() && run.stop.is_none() && now >= run.exited_at + run.open().grace_ms;
        match progress {
            Progress::Gone if is_over && run.nested.is_empty() => self.let_go(id),
            Progress::Stuck(who) => self.stuck(id, who),
            _ if grace_is_over && !run.request().hold => self.stop_leftovers(id),
            _ => {}
        }
    }

    /// A suspended wrapper cannot collect its command, but the exit status is there to be read.
    fn collect_for_suspended_wrapper(&mut self, id: RunId) {
        let Some(run) = self.runs.get(&id).filter(|run| run.record.exited.is_none()) else { return };
        let Some(command) = run.members.as_ref().and_then(|members| members.command()) else { return };
        let Life::Zombie(status) = command.life else { return };
        let wrapper = os::inspect(command.parent).ok().flatten();
        let is_readable = os::uid(command.pid) == Some(rustix::process::geteuid().as_raw());
        if is_readable && wrapper.is_some_and(|wrapper| wrapper.life == Life::Stopped) {
            self.exited(id, Exited::from_wait_status(status));
        }
    }

    fn stop_leftovers(&mut self, id: RunId) {
        let run = &self.runs[&id];
        let leftovers = run.members.iter().flat_map(|members| members.active());
        let names = process::list(leftovers.map(|member| process::describe(member.facts.pid)));
        if !names.is_empty() {
            self.send(id, Update::Notice(format!("stopping what the command left running: {names}")));
        }
        self.halt(id, Decision::ended(Outcome::Cancelled, Reason::ParentGone, self.now));
    }

    /// Ends a run whose processes are gone. After a KILL, they may have left others to write for them.
    fn let_go(&mut self, id: RunId) {
        let (run, now) = (&self.runs[&id], self.now);
        let exited = run.record.exited.clone().unwrap_or_default();
        let dirty = run.record.killed || exited.signal == Signal::KILL.as_raw();
        let written =
            run.request().claims.iter().map(|claim| claim.name()).filter(|resource| resource.kind() == Kind::Path);
        let paths: Vec<_> = written.map(|path| PathBuf::from(&path.name)).collect();
        if dirty && !paths.is_empty() {
            if now < run.writers_checked_at + WRITERS_MS {
                return;
            }
            let who = self.writers(run, &paths);
            self.runs.get_mut(&id).into_iter().for_each(|run| run.writers_checked_at = now);
            if !who.is_empty() {
                return self.stuck(id, who);
            }
        }
        let ending = self.runs[&id].cause().cloned().unwrap_or_else(|| exited.ending(now));
        self.check_suspended();
        self.finish(id, Decision { dirty, ..ending });
    }

    fn writers(&self, run: &Run, paths: &[PathBuf]) -> String {
        // A job whose log is under the path has it open while it waits, and must not wait for itself.
        let wrappers =
            self.runs.values().filter(|run| run.is_waiting()).chain([run]).filter_map(|run| run.open().wrapper);
        let excused = Excused {
            spare: &self.settings.spare,
            started_before: run.open().command.unwrap_or_default().started,
            logs: wrappers
                .filter(|wrapper| !process::is_gone(wrapper))
                .flat_map(|wrapper| process::logs_of(wrapper.pid))
                .collect(),
        };
        match process::writers(paths, rustix::process::geteuid().as_raw(), &excused) {
            Ok(writers) => process::list(writers.iter().map(ToString::to_string)),
            Err(error) => format!("processes cannot be listed: {error}"),
        }
    }

    fn stuck(&mut self, id: RunId, who: String) {
        if self.queue.entry(id).is_some_and(|entry| entry.state() != State::Stuck || entry.note != who) {
            tracing::warn!(run = %id, "stuck: {who}");
            self.queue.mark(self.now, id, State::Stuck, &who);
            self.link.set_stuck(id, &who);
            self.decide(id, Decision::new(Step::Stuck, self.now).noting(who));
        }
    }
}
