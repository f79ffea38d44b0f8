//! The one routine that stops a run's processes, whatever the cause.

use super::{Members, describe, list};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::BTreeSet;

/// A process that is still there this long after KILL is not going to die by itself.
const STUCK_AFTER_MS: u64 = 3_000;

pub struct Stop {
    signal: Signal,
    kill_at: u64,
    group_signalled: bool,
    signalled: BTreeSet<i32>,
    killed: bool,
}

pub enum Progress {
    Gone,
    Going,
    /// With who is left, in words.
    Stuck(String),
}

impl Stop {
    pub fn new(signal: Signal, kill_at: u64) -> Self {
        Self { signal, kill_at, group_signalled: false, signalled: BTreeSet::new(), killed: false }
    }

    /// Starts over with another signal, by the same deadline. CI systems send INT and then TERM.
    pub fn press(&mut self, signal: Signal) {
        if signal != self.signal {
            *self = Self { killed: self.killed, ..Self::new(signal, self.kill_at) };
        }
    }

    /// Brings the KILL forward.
    pub fn hurry(&mut self, kill_at: u64) {
        self.kill_at = self.kill_at.min(kill_at);
    }

    pub fn kill_at(&self) -> u64 {
        self.kill_at
    }

    pub fn has_killed(&self) -> bool {
        self.killed
    }

    /// Takes the next step. `members` must be fresh from a scan, so that no pid has been reused since.
    pub fn drive(&mut self, now: u64, members: &Members) -> Progress {
        if members.are_gone() {
            return Progress::Gone;
        }
        let verified = || members.active().filter(|member| member.verified).map(|member| member.facts);
        let group = members.command_group();
        if now >= self.kill_at {
            self.killed |= verified().next().is_some();
            // A signal to a group also reaches a child that is being forked right now.
            let groups: BTreeSet<_> = verified().map(|facts| facts.group).collect();
            groups
                .into_iter()
                .filter(|&g| members.can_signal_group(g))
                .for_each(|g| send(kill_process_group, g, Signal::KILL));
            verified().for_each(|facts| send(kill_process, facts.pid, Signal::KILL));
            return self.after_kill(now, members);
        }
        // The command's group goes first, so that xcodebuild can stop its own tasks in good order.
        let first = !std::mem::replace(&mut self.group_signalled, true);
        if first && members.can_signal_group(group) {
            self.signalled.extend(verified().filter(|facts| facts.group == group).map(|facts| facts.pid));
            self.ask(kill_process_group, group);
        }
        let command_gone = members.command().is_none_or(|command| !command.is_alive());
        for facts in verified().filter(|facts| command_gone || first && (facts.group == group || facts.pid == group)) {
            if self.signalled.insert(facts.pid) {
                self.ask(kill_process, facts.pid);
            }
        }
        Progress::Going
    }

    fn after_kill(&self, now: u64, members: &Members) -> Progress {
        if now < self.kill_at + STUCK_AFTER_MS || members.active().next().is_none() {
            return Progress::Going;
        }
        Progress::Stuck(list(members.active().map(|member| {
            let why = if member.verified { "outlives KILL" } else { "may be the run's, but cannot be proved so" };
            format!("{} {why}", describe(member.facts.pid))
        })))
    }

    /// A suspended process acts on a signal only once it is continued.
    fn ask(&self, kill: Kill, id: i32) {
        send(kill, id, self.signal);
        send(kill, id, Signal::CONT);
    }
}

type Kill = fn(Pid, Signal) -> rustix::io::Result<()>;

/// Errors tell nothing: macOS answers EPERM for a group of zombies. The next scan shows who is left.
fn send(kill: Kill, id: i32, signal: Signal) {
    if let Some(id) = Pid::from_raw(id).filter(|_| id > 1) {
        let _ = kill(id, signal);
    }
}
