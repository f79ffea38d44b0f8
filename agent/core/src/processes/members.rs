//! The processes of one run.
//!
//! Xcode gives each build task its own process group and closes inherited descriptors, and macOS hides some
//! environments, so no one sign is enough. A member is the command, or is in a group or session that a member leads,
//! or is a member's child, or has the run's marker open or its id in its environment.

use super::groups::Groups;
use super::names::{Helpers, is_onelane};
use super::scanner::{Hidden, Newcomer, PID_REUSE_MS, Snapshot};
use super::table::{Facts, Life, ProcessTable};
use onelane_model::RunId;
use onelane_model::agent::Process;
use std::collections::{BTreeMap, BTreeSet};

/// While a command runs, its known members are inspected only this often. The list of pids shows that they are there.
const REINSPECT_MS: u64 = 1_000;

pub struct Members {
    run: RunId,
    command: Process,
    /// The wrapper and the agent, which are never members.
    outsiders: [Option<i32>; 2],
    reads_environments: bool,
    members: BTreeMap<i32, Member>,
    groups: Groups,
    /// The sessions in which the run does its own work, as opposed to those that daemons have made for themselves.
    work_sessions: BTreeSet<i32>,
    watched_at_ms: Option<u64>,
    inspected_at_ms: u64,
    /// The last snapshot can be trusted to have missed nobody.
    is_complete: bool,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub facts: Facts,
    pub standing: Standing,
    /// It is a shared helper, or the descendant of one, so it is neither waited for nor stopped.
    pub is_spared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It is proved to be the run's, so it may be signalled.
    Verified,
    /// It may be the run's, so it is waited for, but never signalled.
    Suspected,
    /// It is waited for like a suspected member, as the system will not describe it.
    Hidden,
}

impl Members {
    /// Watches a command that has been in sight until `watched_at_ms`, and the processes `known` to be its own.
    pub fn new(
        run: RunId,
        command: Process,
        known: &[Process],
        outsiders: [Option<i32>; 2],
        reads_environments: bool,
        watched_at_ms: Option<u64>,
    ) -> Self {
        let mut members = BTreeMap::new();
        // An agent that a run's own command started can find itself in the journal among that run's processes.
        for process in known.iter().chain([&command]).filter(|process| !outsiders.contains(&Some(process.pid))) {
            let Process { pid, started } = *process;
            let facts = Facts { pid, parent: 0, group: pid, session: pid, started, life: Life::Running };
            members.insert(pid, Member { facts, standing: Standing::Verified, is_spared: false });
        }
        Self {
            run,
            command,
            outsiders,
            reads_environments,
            groups: Groups::new(members.keys().copied(), watched_at_ms),
            members,
            work_sessions: BTreeSet::from([command.pid]),
            watched_at_ms,
            inspected_at_ms: 0,
            is_complete: false,
        }
    }

    /// Catches up with a snapshot. It must see each snapshot of its scanner. Only a `thorough` update can show that
    /// the members are gone, or make them safe to signal.
    pub fn update(&mut self, snapshot: &Snapshot, table: &impl ProcessTable, helpers: &Helpers, thorough: bool) {
        let follows_gap = self.watched_at_ms.is_none_or(|watched| snapshot.at_ms >= watched + PID_REUSE_MS);
        let thorough = thorough || follows_gap || snapshot.at_ms >= self.inspected_at_ms + REINSPECT_MS;
        let mut died_meanwhile = false;
        if thorough {
            died_meanwhile = self.reinspect(snapshot, table, follows_gap);
            self.inspected_at_ms = snapshot.at_ms;
        } else {
            self.members.retain(|&pid, _| snapshot.may_have(pid));
        }
        if snapshot.pids.is_err() {
            self.is_complete = false;
            return;
        }
        self.review_groups(snapshot, thorough, follows_gap);
        self.admit_all(snapshot, table, helpers);
        self.is_complete =
            thorough && !died_meanwhile && !snapshot.may_have_missed_child && !self.has_missed_signs(snapshot, table);
        if self.is_complete {
            self.forget_empty_groups();
        }
        self.watched_at_ms = Some(snapshot.at_ms);
    }

    /// Marks the shared helpers. A process takes its name only when it executes, so this is done when the command is
    /// over, and not when a process is first seen.
    ///
    /// A daemon makes a session of its own. So if the run `is_cut_short`, a helper in a session where the run does its
    /// work is a client in the middle of that work, such as `sccache cc` or `adb install`, and is not spared.
    pub fn spare_helpers(&mut self, table: &impl ProcessTable, helpers: &Helpers, is_cut_short: bool) {
        let mut candidates: Vec<Facts> = self.active().map(|member| member.facts).collect();
        candidates.sort_by_key(|facts| (facts.started, facts.pid));
        for facts in candidates {
            let is_spared = |pid| self.members.get(&pid).is_some_and(|member| member.is_spared);
            let spare = if facts.pid == self.command.pid {
                false
            } else if is_spared(facts.parent) || is_spared(facts.session) {
                true
            } else {
                let is_client = is_cut_short && self.work_sessions.contains(&facts.session);
                !is_client && helpers.include(table, facts.pid)
            };
            if !spare {
                self.work_sessions.insert(facts.session);
            } else if let Some(member) = self.members.get_mut(&facts.pid) {
                member.is_spared = true;
            }
        }
    }

    /// The members that can still write.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.facts.is_alive() && !member.is_spared)
    }

    /// The active members that may be signalled.
    pub fn verified(&self) -> impl Iterator<Item = &Facts> {
        self.active().filter(|member| member.standing == Standing::Verified).map(|member| &member.facts)
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn are_gone(&self) -> bool {
        self.is_complete && self.active().next().is_none()
    }

    /// The command's pid, which is also the id of its group.
    pub fn command_pid(&self) -> i32 {
        self.command.pid
    }

    pub fn is_command_alive(&self) -> bool {
        self.members
            .get(&self.command.pid)
            .is_some_and(|member| member.facts.is(&self.command) && member.facts.is_alive())
    }

    /// Whether a signal to the whole group would reach only those that may be signalled.
    pub fn can_signal_group(&self, group: i32) -> bool {
        let mut inside = self.members.values().filter(|member| member.facts.group == group).peekable();
        self.groups.owns(group)
            && inside.peek().is_some()
            && inside.all(|member| member.standing == Standing::Verified && !member.is_spared)
    }

    /// The members to put in the journal, so that the next agent can verify them. They are sorted.
    pub fn known(&self) -> Vec<Process> {
        self.verified().filter(|facts| facts.pid != self.command.pid).map(Facts::process).collect()
    }

    /// Brings each member's facts up to date, and drops those that are gone. Returns whether any ended after the list
    /// was made, in which case it may have left a child that the list does not have.
    fn reinspect(&mut self, snapshot: &Snapshot, table: &impl ProcessTable, follows_gap: bool) -> bool {
        let mut died_meanwhile = false;
        for (pid, mut member) in std::mem::take(&mut self.members) {
            if !snapshot.may_have(pid) {
                continue;
            }
            let could_fork = member.facts.can_fork();
            // A hidden member's start time is not known, so only unbroken watching shows that its pid is still its own.
            let is_unmasked = member.standing == Standing::Hidden && !follows_gap;
            match table.inspect(pid) {
                Ok(Some(mut facts)) if facts.is(&member.facts.process()) || is_unmasked => {
                    died_meanwhile |= could_fork && !facts.can_fork();
                    if facts.life == Life::Exiting {
                        facts.session = member.facts.session;
                    }
                    if member.standing == Standing::Hidden {
                        member.standing = Standing::Suspected;
                    }
                    member.facts = facts;
                }
                Ok(Some(_stranger)) => {
                    died_meanwhile |= could_fork;
                    self.groups.forget(pid);
                    continue;
                }
                Ok(None) => {
                    died_meanwhile |= could_fork;
                    continue;
                }
                // With no gap, it is the same process as before. After one, nobody can tell.
                Err(_) if follows_gap => member.standing = Standing::Hidden,
                Err(_) => {}
            }
            self.members.insert(pid, member);
        }
        died_meanwhile
    }

    /// Decides which groups and sessions are still the run's.
    fn review_groups(&mut self, snapshot: &Snapshot, has_fresh_facts: bool, follows_gap: bool) {
        for Member { facts, standing, .. } in self.members.values() {
            // Without fresh facts, a member may have left the group that it was last seen in.
            let ids = if has_fresh_facts { &[facts.pid, facts.group, facts.session][..] } else { &[facts.pid] };
            for &id in ids {
                if *standing == Standing::Verified || !follows_gap && self.groups.owns(id) {
                    self.groups.confirm(id, snapshot.at_ms);
                }
            }
        }
        self.groups.doubt_unconfirmed(snapshot.at_ms);
        // A group's id is its leader's pid. If a stranger has that pid, the group is the stranger's.
        for newcomer in &snapshot.newcomers {
            if !self.members.contains_key(&newcomer.facts.pid) {
                self.groups.forget(newcomer.facts.pid);
            }
        }
    }

    fn admit_all(&mut self, snapshot: &Snapshot, table: &impl ProcessTable, helpers: &Helpers) {
        let could_join = |newcomer: &&Newcomer| {
            let pid = newcomer.facts.pid;
            let is_verified = self.members.get(&pid).is_some_and(|member| member.standing == Standing::Verified);
            !is_verified && !self.outsiders.contains(&Some(pid))
        };
        let mut rest: Vec<&Newcomer> = snapshot.newcomers.iter().filter(could_join).collect();
        // Each process that is admitted can be the proof for another.
        loop {
            let before = rest.len();
            rest.retain(|newcomer| self.admit(newcomer, snapshot.at_ms, table, helpers) != Some(Standing::Verified));
            if rest.len() == before {
                break;
            }
        }
        for &Hidden { pid, group, session } in &snapshot.hidden {
            let facts = Facts { pid, parent: 0, group, session, started: 0, life: Life::Running };
            if self.groups.may_include(&facts) {
                self.members.entry(pid).or_insert(Member { facts, standing: Standing::Hidden, is_spared: false });
            }
        }
    }

    /// Makes the newcomer a member if anything ties it to the run, and returns its standing.
    fn admit(
        &mut self,
        newcomer: &Newcomer,
        now_ms: u64,
        table: &impl ProcessTable,
        helpers: &Helpers,
    ) -> Option<Standing> {
        let facts = newcomer.facts;
        let parent = self.members.get(&facts.parent).copied();
        let is_marked =
            || newcomer.holds_marker(table, self.run) || self.reads_environments && newcomer.names_run(table, self.run);
        // Age only spares the costly look-ups: on macOS, start times follow the date, which can be set back.
        let is_verified = self.groups.include(&facts)
            || parent.is_some_and(|parent| parent.standing == Standing::Verified)
            || facts.started >= self.command.started && is_marked();
        let standing = if is_verified {
            // A process that leads no group yet may do so by the next snapshot.
            self.groups.own(facts.pid, now_ms);
            self.groups.confirm(facts.group, now_ms);
            self.groups.confirm(facts.session, now_ms);
            Standing::Verified
        } else if (parent.is_some() || self.groups.may_include(&facts)) && !is_onelane(table, facts.pid) {
            // A stranger's `onelane` may be waiting for this very run. One that is really nested is a run of its own.
            Standing::Suspected
        } else {
            return None;
        };
        // What a daemon starts may be another job, whose processes can lose their parents long before this run ends.
        let is_daemon = |Facts { pid, session, .. }: Facts| {
            pid == session && pid != self.command.pid && helpers.include(table, pid)
        };
        let is_spared = parent.is_some_and(|parent| parent.is_spared || is_daemon(parent.facts))
            || self.members.get(&facts.session).is_some_and(|leader| leader.is_spared);
        if is_spared {
            self.groups.forget(facts.pid);
        }
        self.members.insert(facts.pid, Member { facts, standing, is_spared });
        Some(standing)
    }

    /// Whether a newcomer that was taken for a stranger has exited since it was inspected. An exiting process shows
    /// neither its files nor its environment, so it may have been the run's, and have left a child.
    fn has_missed_signs(&self, snapshot: &Snapshot, table: &impl ProcessTable) -> bool {
        snapshot.newcomers.iter().any(|Newcomer { facts, .. }| {
            let was_searched = facts.started >= self.command.started && !self.members.contains_key(&facts.pid);
            let has_exited = || table.inspect(facts.pid).is_ok_and(|now| now.is_none_or(|now| !now.can_fork()));
            was_searched && facts.can_fork() && has_exited()
        })
    }

    /// A group that has emptied is finished with, and its id may go to a stranger.
    fn forget_empty_groups(&mut self) {
        let ids = |member: &Member| [member.facts.pid, member.facts.group, member.facts.session];
        let occupied: BTreeSet<i32> = self.members.values().flat_map(ids).collect();
        self.groups.retain(&occupied);
    }
}
