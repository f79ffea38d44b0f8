//! Telling each waiter who is in its way.
//!
//! In a long line that moves fast, telling everybody of every change would cost more than the granting. So news
//! goes out a little after a change, and the further back a waiter is, the less often it is told.

use crate::conflicts::{Among, Availability, Obstacle};
use crate::lane_key::LaneKey;
use crate::releases::publications::entry_as_blocker;
use crate::run::{Explanation, Run};
use crate::{Queue, QueueKind};
use onelane_model::State;
use onelane_model::{
    Blocker, BusyReason, Claim, Ending, Event, Outcome, Policy, Rule, RunId, SkipReason, Wait, limits,
};
use std::collections::BTreeMap;

/// Waiters hear of a change this long after it, so that telling them never delays a hand-off.
const DELAY_MS: u64 = 50;
/// The longest that a waiter with old news goes without being told.
const LONGEST_INTERVAL_MS: u64 = 30_000;
/// How many waiters make up the front of a line. The rest are looked at only once in [`WHOLE_LINE_INTERVAL_MS`].
const FRONT_LENGTH: usize = 32;
const WHOLE_LINE_INTERVAL_MS: u64 = 1_000;

/// Which waiters may have old news, and when to tell them.
#[derive(Default)]
pub struct ExplanationSchedule {
    /// How many times the lanes have changed.
    pub change_count: u64,
    /// The lanes in which some waiter may have old news, each with the count of changes at its latest change.
    stale_lanes: BTreeMap<LaneKey, u64>,
    pub due_at_ms: Option<u64>,
    /// When to look beyond the fronts of those lanes.
    pub whole_lines_due_at_ms: u64,
}

impl ExplanationSchedule {
    pub fn note_change(&mut self, now: u64, lane: &LaneKey) {
        self.stale_lanes.insert(lane.clone(), self.change_count);
        self.schedule_if_idle(now + DELAY_MS);
    }

    fn schedule_if_idle(&mut self, at_ms: u64) {
        if self.due_at_ms.is_none() {
            self.due_at_ms = Some(at_ms);
        }
    }
}

impl Queue {
    /// Makes the run's next explanation go out even if it is the same as the last, which may have been lost.
    pub fn forget_told(&mut self, id: RunId) {
        if let Some(run) = self.find_run_mut(id) {
            run.last_explanation = None;
        }
    }

    /// Tells a waiter its blockers if they have changed. It turns the waiter away instead if that tries only once,
    /// or can never be granted.
    pub(crate) fn explain_wait(&mut self, now: u64, id: RunId) {
        self.refuse_deadlock(now, id);
        let Some(run) = self.find_run(id) else { return };
        if !run.is_in_line() {
            return;
        }
        let wait = self.wait_of(run);
        let is_held_up = wait.blockers.first().is_some_and(|first| first.rule != Rule::Paused);
        if is_held_up && run.request().tries_once() {
            let outcome = match run.request().policy {
                Policy::Skip => Outcome::Skipped(SkipReason::Held),
                Policy::Wait | Policy::Supersede => Outcome::Busy(BusyReason::Held),
            };
            self.turn_away(now, id, Ending::new(outcome).because_of(wait.blockers));
            return;
        }
        if run.last_explanation.as_ref().is_none_or(|last| last.wait != wait) {
            self.decide(now, id, Event::Waiting(wait.clone()));
        }
        let explanation = Explanation { wait, at_ms: now, change_count: self.explanations.change_count };
        if let Some(run) = self.find_run_mut(id) {
            run.last_explanation = Some(explanation);
        }
    }

    /// Tells the waiters of the lanes that have changed, if it is time.
    pub(crate) fn explain_changes(&mut self, now: u64) {
        if self.explanations.due_at_ms.is_none_or(|due_at_ms| now < due_at_ms) {
            return;
        }
        self.explanations.due_at_ms = None;
        let mut reach = FRONT_LENGTH;
        if now >= self.explanations.whole_lines_due_at_ms {
            reach = usize::MAX;
            self.explanations.whole_lines_due_at_ms = now + WHOLE_LINE_INTERVAL_MS;
        }
        let mut stale_lanes = std::mem::take(&mut self.explanations.stale_lanes);
        if self.kind == QueueKind::Fleet {
            self.add_lanes_behind(&mut stale_lanes, reach);
        }
        for (lane, change_count) in stale_lanes {
            let has_told_everybody = self.explain_lane(now, &lane, change_count, reach);
            if !has_told_everybody {
                self.explanations.stale_lanes.entry(lane).or_insert(change_count);
                self.explanations.schedule_if_idle(now + 2 * DELAY_MS);
            }
        }
    }

    /// A waiter may be told of the holders that keep those ahead of it from their other targets. So a change to one
    /// lane makes stale the other lanes of its first `reach` waiters, and so on.
    fn add_lanes_behind(&self, stale_lanes: &mut BTreeMap<LaneKey, u64>, reach: usize) {
        let mut pending: Vec<LaneKey> = stale_lanes.keys().cloned().collect();
        while let Some(key) = pending.pop() {
            let Some(lane) = self.lanes.get(&key) else { continue };
            let change_count = stale_lanes[&key];
            for access in lane.active.ids().take(reach).flat_map(|id| self.run(id).accesses()) {
                if stale_lanes.get(&access.lane).is_none_or(|&known| known < change_count) {
                    stale_lanes.insert(access.lane.clone(), change_count);
                    pending.push(access.lane.clone());
                }
            }
        }
    }

    /// Tells those of the first `reach` waiters in a lane who are due to hear of the change that was counted as
    /// `change_count`. It says whether every waiter in the lane has now heard.
    fn explain_lane(&mut self, now: u64, key: &LaneKey, change_count: u64, reach: usize) -> bool {
        let Some(lane) = self.lanes.get(key) else { return true };
        let mut waiters: Vec<(u64, RunId)> = Vec::new();
        for line in [&lane.active, &lane.inactive] {
            waiters.extend((1..).zip(line.ids().take(reach)));
        }
        let mut has_told_everybody = waiters.len() == lane.waiter_count();
        for (position, id) in waiters {
            let Some(run) = self.find_run(id) else { continue };
            if let Some(last) = &run.last_explanation {
                if last.change_count >= change_count {
                    continue;
                }
                let interval_ms = (DELAY_MS * position * position).min(LONGEST_INTERVAL_MS);
                if now < last.at_ms + interval_ms {
                    has_told_everybody = false;
                    continue;
                }
            }
            self.explain_wait(now, id);
            self.grant_all_possible(now);
        }
        has_told_everybody
    }

    /// A waiter's blockers, and its position in the longest of the lines that it is held up in.
    pub(crate) fn wait_of(&self, run: &Run) -> Wait {
        if !run.is_in_line() {
            return Wait::default();
        }
        let doubt = if run.repeats_work_in_doubt { self.doubt_against(run.request()) } else { None };
        let obstacles = match self.availability(run, Among::All) {
            Availability::Blocked(obstacles) => obstacles,
            Availability::Free(_) if doubt.is_some() => Vec::new(),
            Availability::Free(chosen) => {
                return Wait { blockers: Vec::from_iter(self.pauses.blocker_of(run, &chosen)), position: None };
            }
        };
        let mut blockers: Vec<Blocker> = Vec::from_iter(doubt.map(|entry| entry_as_blocker(entry, Rule::Duplicate)));
        for obstacle in &obstacles {
            let is_named = blockers.iter().any(|blocker| blocker.run_id == Some(obstacle.run));
            if !is_named && blockers.len() < limits::BLOCKERS {
                let rule = if run.needs[obstacle.at.need].is_work() { Rule::Duplicate } else { obstacle.rule };
                blockers.push(self.run(obstacle.run).as_obstacle(rule, run, obstacle.at));
            }
        }
        self.put_keepers_first(&mut blockers);
        let request = run.request();
        let may_hold_up_its_node = !request.ancestors.is_empty() || !request.claims.iter().all(Claim::is_fleet);
        if self.kind == QueueKind::Fleet && may_hold_up_its_node && !request.tries_once() {
            self.add_holders_further_ahead(run, &obstacles, &mut blockers);
        }
        let mut most_ahead = 0;
        for at_one_candidate in obstacles.chunk_by(|one, other| one.at == other.at) {
            for (_, lane) in self.lanes.overlapping(&run.access_at(at_one_candidate[0].at).lane) {
                most_ahead = most_ahead.max(lane.count_ahead_of(run));
            }
        }
        Wait { blockers, position: Some(most_ahead as u32 + 1) }
    }

    /// Names the holders on the node of `run` that hold up the waiters ahead of it. That node cannot see those
    /// waiters, so it would otherwise miss a cycle that runs through one of them.
    fn add_holders_further_ahead(&self, run: &Run, obstacles: &[Obstacle], blockers: &mut Vec<Blocker>) {
        let first_ahead = |found: &[Obstacle]| found.iter().find(|one| one.rule == Rule::Ahead).map(|one| one.run);
        let holds_on_node =
            |one: &Obstacle| one.rule == Rule::Holder && self.run(one.run).request().node == run.request().node;
        let mut ahead = first_ahead(obstacles);
        for _ in 0..limits::BLOCKERS {
            let Some(waiter) = ahead.map(|id| self.run(id)) else { return };
            let Availability::Blocked(further) = self.availability(waiter, Among::All) else { return };
            // Any one holder of a target could make room, so they are named all together or not at all.
            for holders in further.chunk_by(|one, other| one.at.need == other.at.need) {
                let is_news = holders.iter().any(|one| blockers.iter().all(|named| named.run_id != Some(one.run)));
                let fits = blockers.len() + holders.len() <= limits::BLOCKERS;
                if is_news && fits && holders.iter().all(holds_on_node) {
                    blockers.extend(holders.iter().map(|one| self.run(one.run).as_obstacle(one.rule, waiter, one.at)));
                }
            }
            ahead = first_ahead(&further);
        }
    }

    /// A scope outlasts the runs in it, so it is what a waiter really waits for. Those runs are named only while they
    /// are in trouble, or the waiter would hear of each one that comes and goes.
    fn put_keepers_first(&self, blockers: &mut Vec<Blocker>) {
        let keepers = blockers.iter().filter(|blocker| blocker.rule == Rule::Keeper);
        let keepers: Vec<RunId> = keepers.filter_map(|keeper| keeper.run_id).collect();
        if keepers.is_empty() {
            return;
        }
        blockers.retain(|blocker| {
            let is_healthy = matches!(blocker.state, Some(State::Reserved | State::Holding));
            let run = blocker.run_id.and_then(|id| self.find_run(id));
            let is_inside = run.is_some_and(|run| keepers.iter().any(|&keeper| run.is_nested_in(keeper)));
            !(blocker.rule == Rule::Holder && is_healthy && is_inside)
        });
        blockers.sort_by_key(|blocker| !matches!(blocker.rule, Rule::Duplicate | Rule::Keeper));
    }
}
