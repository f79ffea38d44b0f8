//! The processes of one run.
//!
//! Xcode gives each build task its own process group and closes inherited
//! descriptors, and macOS hides some environments, so no one sign is enough. A
//! member is the command, or is in a group or session that a member leads, or is
//! a member's child, or has the run's id in its environment or its marker open.

use super::census::{GAP_MS, Newcomer, Scan};
use crate::os::{self, Facts, Life};
use crate::settings::Settings;
use onelane_proto::{Open, Process};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

pub struct Members {
    run_id: String,
    command: Process,
    wrapper: i32,
    members: BTreeMap<i32, Member>,
    /// Groups and sessions that members lead or led. While one has a process in
    /// it, the system gives its id to nobody else.
    circles: BTreeSet<i32>,
    /// Circles that were found occupied after a gap in watching, with no known
    /// member in them. Their id may have been reused.
    doubtful: BTreeSet<i32>,
    watched_at: u64,
    /// The last scan can be trusted to have missed nobody.
    settled: bool,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub facts: Facts,
    /// Otherwise it is waited for, but never signalled.
    pub verified: bool,
    /// A shared helper, or the descendant of one.
    pub spare: bool,
}

impl Members {
    /// Watches a command that has been in sight until `watched_at`, and the processes `known` to be its own.
    pub fn new(run_id: &str, open: &Open, known: &[Process], watched_at: u64) -> Self {
        let command = open.command.unwrap_or_default();
        let member = |process: &Process| {
            let facts = Facts {
                pid: process.pid,
                parent: 0,
                group: 0,
                session: 0,
                started: process.started,
                life: Life::Running,
            };
            (process.pid, Member { facts, verified: true, spare: false })
        };
        Self {
            run_id: run_id.to_owned(),
            command,
            wrapper: open.wrapper.unwrap_or_default().pid,
            members: known.iter().chain([&command]).map(member).collect(),
            circles: known.iter().chain([&command]).map(|process| process.pid).collect(),
            doubtful: BTreeSet::new(),
            watched_at,
            settled: false,
        }
    }

    /// Catches up with a scan. It must see every scan of its census.
    pub fn update(&mut self, scan: &Scan, settings: &Settings) -> io::Result<()> {
        self.settled = false;
        let died_meanwhile = self.refresh(scan)?;
        self.check_circles(scan);
        let mut rest: Vec<_> = scan.newcomers.iter().filter(|newcomer| self.could_join(&newcomer.facts)).collect();
        loop {
            let before = rest.len();
            rest.retain(|newcomer| !self.admit(newcomer, settings));
            if rest.len() == before {
                break;
            }
        }
        self.settled = !(died_meanwhile || scan.blurred);
        // A circle that has emptied is finished with, and its id may go to a stranger.
        if self.settled {
            let occupied: BTreeSet<_> =
                self.members.values().flat_map(|m| [m.facts.group, m.facts.session, m.facts.pid]).collect();
            self.circles.retain(|circle| occupied.contains(circle));
            self.doubtful.retain(|circle| occupied.contains(circle));
        }
        self.watched_at = scan.at;
        Ok(())
    }

    /// Marks the shared helpers. A process takes its name only when it executes,
    /// so this is done when it matters and not when the process is first seen.
    ///
    /// A helper leaves the command's group. So if the run `is_cut_short`, one of that name
    /// within it is a client at work, such as `adb install`.
    pub fn find_spare(&mut self, spare: &[String], is_cut_short: bool) {
        let mut unmarked: Vec<_> =
            self.active().map(|member| member.facts).filter(|facts| facts.pid != self.command.pid).collect();
        unmarked.retain(|facts| !(is_cut_short && facts.group == self.command.pid));
        unmarked.sort_by_key(|facts| (facts.started, facts.pid));
        for facts in unmarked {
            let inherits = self.members.get(&facts.parent).is_some_and(|parent| parent.spare);
            if inherits || super::is_spare(facts.pid, spare) {
                self.members.entry(facts.pid).and_modify(|member| member.spare = true);
            }
        }
    }

    /// The members that can still write.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.facts.is_alive() && !member.spare)
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    pub fn are_gone(&self) -> bool {
        self.settled && self.active().next().is_none()
    }

    /// The command, until its wrapper has collected it.
    pub fn command(&self) -> Option<&Facts> {
        self.members.get(&self.command.pid).map(|member| &member.facts).filter(|facts| facts.is(&self.command))
    }

    pub fn command_group(&self) -> i32 {
        self.command.pid
    }

    /// Whether a signal to the whole group would reach only those that may be signalled.
    pub fn can_signal_group(&self, group: i32) -> bool {
        let mut inside = self.members.values().filter(|member| member.facts.group == group).peekable();
        self.circles.contains(&group)
            && inside.peek().is_some()
            && inside.all(|member| member.verified && !member.spare)
    }

    /// What to put in the journal, so that the next agent can verify them.
    pub fn known(&self) -> Vec<Process> {
        let known = self.active().filter(|member| member.verified && member.facts.pid != self.command.pid);
        known.map(|member| member.facts.process()).collect()
    }

    /// Drops those that are gone, and says whether any went after the list was made.
    fn refresh(&mut self, scan: &Scan) -> io::Result<bool> {
        let mut died_meanwhile = false;
        for (pid, member) in self.members.clone() {
            let listed = scan.pids.binary_search(&pid).is_ok();
            let found = if listed { os::inspect(pid)? } else { None };
            let same = found.filter(|facts| facts.is(&member.facts.process()));
            died_meanwhile |= listed && member.facts.is_alive() && !same.is_some_and(|facts| facts.is_alive());
            match same {
                Some(facts) => _ = self.members.insert(pid, Member { facts, ..member }),
                None => _ = self.members.remove(&pid),
            }
            if found.is_some() && same.is_none() {
                self.circles.remove(&pid);
            }
        }
        Ok(died_meanwhile)
    }

    fn check_circles(&mut self, scan: &Scan) {
        let verified = self.members.values().filter(|member| member.verified);
        let anchored: BTreeSet<_> = verified.flat_map(|member| [member.facts.group, member.facts.session]).collect();
        if scan.at >= self.watched_at + GAP_MS {
            self.doubtful.extend(std::mem::take(&mut self.circles));
        }
        self.circles.extend(self.doubtful.extract_if(.., |circle| anchored.contains(circle)));
        // A circle's id is its leader's pid. If a stranger has that pid, the circle is the stranger's.
        for newcomer in scan.newcomers.iter().filter(|newcomer| !self.members.contains_key(&newcomer.facts.pid)) {
            self.circles.remove(&newcomer.facts.pid);
            self.doubtful.remove(&newcomer.facts.pid);
        }
    }

    fn could_join(&self, facts: &Facts) -> bool {
        let is_onelane = facts.pid == self.wrapper || facts.pid == std::process::id() as i32;
        !is_onelane && self.members.get(&facts.pid).is_none_or(|member| !member.verified)
    }

    /// Says whether the newcomer is now a verified member.
    fn admit(&mut self, newcomer: &Newcomer, settings: &Settings) -> bool {
        let facts = newcomer.facts;
        let parent = self.members.get(&facts.parent).copied();
        let is_in = |circles: &BTreeSet<i32>| circles.contains(&facts.group) || circles.contains(&facts.session);
        let is_marked =
            || newcomer.holds_marker(&self.run_id) || settings.read_environments && newcomer.has_variable(&self.run_id);
        // Age only spares the costly look-ups: on macOS, start times follow the date, which can be set back.
        let verified = is_in(&self.circles)
            || parent.is_some_and(|parent| parent.verified)
            || facts.started >= self.command.started && is_marked();
        if verified {
            // One that leads no circle yet may do so by the next scan.
            self.circles.insert(facts.pid);
            self.circles.extend([facts.group, facts.session].into_iter().filter(|circle| self.doubtful.remove(circle)));
        }
        if verified || parent.is_some() || is_in(&self.doubtful) {
            self.members
                .insert(facts.pid, Member { facts, verified, spare: parent.is_some_and(|parent| parent.spare) });
        }
        verified
    }
}
