//! The promises about superseding between runs that share no resource.

use super::{Promise, Referee, Run};
use onelane_model::{Ending, Outcome, Policy, Reason, Request, RunId, State};

/// In a calm, a run stops within this time of being replaced, which is far less than a heartbeat's interval.
const STOP_WITHIN_MS: u64 = 200;

/// When a run's command ran, and whether it was left to finish.
#[derive(Default)]
pub struct Timing {
    pub started_at_ms: u64,
    exited_at_ms: u64,
    /// When its wrapper exited, by which time all that the command left running had been stopped.
    ended_at_ms: u64,
    has_run_to_its_end: bool,
}

impl Referee {
    pub fn note_exit_time(&mut self, now: u64, id: RunId) {
        self.run_mut(id).timing.exited_at_ms = now;
    }

    /// A run that is stopped with the run around it has that run's ending.
    pub(super) fn check_superseding(&mut self, now: u64, id: RunId, ending: &Ending) {
        self.run_mut(id).timing.ended_at_ms = now;
        self.run_mut(id).timing.has_run_to_its_end = matches!(ending.outcome, Outcome::Ran { .. });
        let Some(blocker) = ending.blockers.first() else { return };
        if ending.reason() != Some(Reason::NewerRun) || blocker.resource.is_some() {
            return;
        }
        let newer_id = blocker.run_id.expect("the newer run is named");
        let newer = &self.runs[&newer_id];
        if !self.lineage(id).any(|own| replaces(&newer.request, &self.runs[&own].request)) {
            self.fail(Promise::HonestSupersede, format!("{id} gives way to {newer_id}, which does not replace it"));
        } else if blocker.state == Some(State::Ended) && !newer.has_succeeded && !newer.has_published() {
            self.fail(Promise::HonestSupersede, format!("{id} gives way to {newer_id}, which ended with nothing done"));
        }
    }

    /// Checks runs that no fault has touched, once all of them have ended.
    pub fn check_replaced_runs_stopped(&mut self, ids: &[RunId]) {
        for older in ids {
            for newer in ids {
                let wasted_ms = time_wasted(&self.runs[older], &self.runs[newer]);
                if wasted_ms > STOP_WITHIN_MS {
                    self.fail(
                        Promise::NoWastedMac,
                        format!("{older} runs for {wasted_ms} ms though {newer} replaces it"),
                    );
                }
            }
        }
    }
}

/// How long `older` went on while the command of `newer` was running, or after `newer` had ended as a success.
fn time_wasted(older: &Run, newer: &Run) -> u64 {
    if !older.timing.has_run_to_its_end || !newer.timing.has_run_to_its_end || !replaces(&newer.request, &older.request)
    {
        return 0;
    }
    let ran_between = |from_ms: u64, until_ms: u64| {
        older.timing.exited_at_ms.min(until_ms).saturating_sub(older.timing.started_at_ms.max(from_ms))
    };
    let after_success_ms = if newer.has_succeeded { ran_between(newer.timing.ended_at_ms, u64::MAX) } else { 0 };
    ran_between(newer.timing.started_at_ms, newer.timing.exited_at_ms) + after_success_ms
}

/// All simulated commits are on one line, so their times say which is the ancestor.
fn replaces(newer: &Request, older: &Request) -> bool {
    let (Some(of_newer), Some(of_older)) = (&newer.provenance, &older.provenance) else { return false };
    let both_asked = newer.policy == Policy::Supersede && older.policy == Policy::Supersede;
    let is_later_commit =
        of_newer.commit.as_ref().map(|commit| commit.time_s) > of_older.commit.as_ref().map(|commit| commit.time_s);
    let is_later_push = match (&of_newer.number, &of_older.number) {
        (Some(number), Some(older_number)) => number.value > older_number.value,
        _ => true,
    };
    both_asked && newer.group == older.group && !older.is_hold() && is_later_commit && is_later_push
}
