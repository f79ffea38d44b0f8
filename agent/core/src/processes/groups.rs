//! The process groups and sessions of one run, which share one set of ids.
//!
//! A group's id is the pid of the process that made it. While a group has a process in it, the system gives that id to
//! nobody else. Once it has been empty for a while, a stranger can get the pid and make a group with the same id.

use super::scanner::PID_REUSE_MS;
use super::table::Facts;
use std::collections::{BTreeMap, BTreeSet};

/// The ids of the groups and sessions that a run's members lead or led.
pub struct Groups(BTreeMap<i32, Ownership>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ownership {
    /// A member was in it at this time, too recently for a stranger to have its id.
    Proved { at_ms: u64 },
    /// No member has been seen in it for so long that it may be a stranger's.
    Doubtful,
}

impl Groups {
    /// The groups that these processes may lead, which were in sight until `watched_at_ms`.
    pub fn new(pids: impl Iterator<Item = i32>, watched_at_ms: Option<u64>) -> Self {
        let ownership = watched_at_ms.map_or(Ownership::Doubtful, |at_ms| Ownership::Proved { at_ms });
        Self(pids.map(|pid| (pid, ownership)).collect())
    }

    /// Takes in the pid of a new member.
    pub fn own(&mut self, id: i32, now_ms: u64) {
        self.0.insert(id, Ownership::Proved { at_ms: now_ms });
    }

    /// A member has this id as its pid, group or session. That proves nothing of a group that no member has led.
    pub fn confirm(&mut self, id: i32, now_ms: u64) {
        if let Some(ownership) = self.0.get_mut(&id) {
            *ownership = Ownership::Proved { at_ms: now_ms };
        }
    }

    pub fn doubt_unconfirmed(&mut self, now_ms: u64) {
        for ownership in self.0.values_mut() {
            if matches!(*ownership, Ownership::Proved { at_ms } if now_ms >= at_ms + PID_REUSE_MS) {
                *ownership = Ownership::Doubtful;
            }
        }
    }

    pub fn forget(&mut self, id: i32) {
        self.0.remove(&id);
    }

    pub fn retain(&mut self, ids: &BTreeSet<i32>) {
        self.0.retain(|id, _| ids.contains(id));
    }

    pub fn owns(&self, id: i32) -> bool {
        matches!(self.0.get(&id), Some(Ownership::Proved { .. }))
    }

    /// Whether the process is in a group or session that is proved to be the run's.
    pub fn include(&self, facts: &Facts) -> bool {
        self.owns(facts.group) || self.owns(facts.session)
    }

    /// Whether the process is in a group or session that is the run's, or was.
    pub fn may_include(&self, facts: &Facts) -> bool {
        self.0.contains_key(&facts.group) || self.0.contains_key(&facts.session)
    }
}
