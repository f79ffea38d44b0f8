//! What wrapping a command costs: its time, the gap between two, and its memory.

use crate::measure::{Owned, bare, etcdctl, mebibytes, medians, members, onelane, percentile, row, time_row, warmed};
use onelane_tests::{Fleet, Node, binary, eventually_some, repository, scratch};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::{fs, thread::sleep, time::Duration};
use tempfile::TempDir;

const ROUNDS: usize = 300;
const HANDOFFS: usize = 128;
const IDLE: Duration = Duration::from_secs(20);

pub fn wrap() {
    let node = warmed(Node::new(), "--key k");
    for others in [0, 1_000] {
        let _others: Vec<_> = (0..others).map(|_| Owned::spawn(&mut bare("sleep", "600"))).collect();
        let mut shell = bare(repository().join("tests/shell-lock.sh"), "s true");
        shell.env("ONELANE_LOCK_ROOT", node.dir());
        let flock = bare("flock", &format!("{} true", node.dir().join("f").display()));
        let [own, shell, flock] = medians(ROUNDS, [onelane(&node, "run --key k -- true"), shell, flock]);
        let beside = if others == 0 { "" } else { ", beside 1,000 other processes" };
        time_row(&format!("Wrap `true`, local key{beside}"), own, &[("shell lock", shell), ("`flock`", flock)]);
    }
    for size in [1, 3] {
        let fleet = Fleet::with(1, size, "");
        let node = warmed(fleet.node("a"), "--target t");
        let [own, peer] =
            medians(ROUNDS, [onelane(&node, "run --target t -- true"), etcdctl(&fleet.etcd, "lock t true")]);
        time_row(&format!("Wrap `true`, fleet target, {}", members(size)), own, &[("`etcdctl lock`", peer)]);
    }
}

pub fn handoff() {
    for (size, lines) in [(1, &[2, 16, 128][..]), (3, &[16][..])] {
        let fleet = Fleet::with(1, size, "");
        let nodes = ["a", "b"].map(|name| warmed(fleet.node(name), "--target t"));
        let file = nodes[0].dir().join("f");
        for &waiters in lines {
            let peer = ("`etcdctl lock`", gap(waiters, |_| etcdctl(&fleet.etcd, "lock t --")));
            if size == 1 {
                let flock = ("`flock`", gap(waiters, |_| bare("flock", &file.display().to_string())));
                let own = gap(waiters, |_| onelane(&nodes[0], "run --key k --"));
                time_row(&format!("Hand-off, local key, {waiters} waiters"), own, &[peer, flock]);
            }
            let own = gap(waiters, |index| onelane(&nodes[index % 2], "run --target t --"));
            time_row(&format!("Hand-off, fleet target, {waiters} waiters, {}", members(size)), own, &[peer]);
        }
    }
}

pub fn footprint() {
    let fleet = Fleet::start();
    let node = warmed(fleet.node("a"), "--target t");
    let waiter = |wrapper: &dyn Fn() -> Command| {
        let holder = Holder::start(wrapper());
        let waiter = Owned::spawn(wrapper().arg("true"));
        sleep(Duration::from_secs(2));
        // A forked child shares the program's pages with its parent, so only its others are added.
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", waiter.pid())).expect("it is alive");
        let children: f64 = children.split_whitespace().map(|pid| mebibytes(pid.parse().unwrap(), "RssAnon")).sum();
        let size = mebibytes(waiter.pid(), "VmRSS") + children;
        holder.let_go();
        finish(waiter);
        size
    };
    let (own, peer) = (waiter(&|| onelane(&node, "run --target t --")), waiter(&|| etcdctl(&fleet.etcd, "lock t --")));
    row("A waiting wrapper's memory", &format!("{own:.1} MiB"), &format!("`etcdctl lock` {peer:.1} MiB"));

    let agent = node.agent_pid();
    let nanoseconds = || -> f64 {
        let threads = fs::read_dir(format!("/proc/{agent}/task")).expect("the agent is alive").flatten();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok()).sum()
    };
    // Until its pool's threads have gone, whose time would go with them.
    sleep(Duration::from_secs(12));
    let before = nanoseconds();
    sleep(IDLE);
    let share = 100.0 * (nanoseconds() - before) / IDLE.as_nanos() as f64;
    row("An idle agent, in a fleet", &format!("{:.1} MiB, {share:.3}% of a core", mebibytes(agent, "VmRSS")), "");
}

/// A wrapper whose command runs until it is let go.
pub struct Holder {
    pub wrapper: Owned,
    /// The writing end of a named pipe that the command reads. `etcdctl` passes on no stdin.
    pipe: fs::File,
    _directory: TempDir,
}

impl Holder {
    /// Returns once the command runs.
    pub fn start(mut wrapper: Command) -> Self {
        let directory = scratch();
        let path = directory.path().join("pipe");
        assert!(bare("mkfifo", "").arg(&path).status().expect("mkfifo runs").success());
        let wrapper = Owned::spawn(wrapper.arg("cat").arg(&path));
        let open = || fs::File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path).ok();
        Self { wrapper, pipe: eventually_some("the command runs", open), _directory: directory }
    }

    pub fn command_runs(&mut self) -> bool {
        self.pipe.write_all(b"\n").is_ok()
    }

    pub fn let_go(self) {
        drop(self.pipe);
        finish(self.wrapper);
    }
}

pub fn finish(mut process: Owned) {
    assert!(process.0.wait().expect("it is our child").success());
}

/// The times, in nanoseconds, at which each `stamp` in a log began and ended.
pub fn stamps(log: &Path) -> Vec<(u128, u128)> {
    let text = fs::read_to_string(log).expect("a command has run");
    let parse =
        |line: &str| line.split_once(' ').map(|(began, ended)| (began.parse().unwrap(), ended.parse().unwrap()));
    text.lines().filter_map(parse).collect()
}

/// The median time from one command's end to the next one's start.
fn gap(waiters: usize, wrapper: impl Fn(usize) -> Command) -> f64 {
    let mut gaps = Vec::new();
    while gaps.len() < HANDOFFS.min(30 * waiters) - 1 {
        let directory = scratch();
        let (log, holder) = (directory.path().join("log"), Holder::start(wrapper(0)));
        let line: Vec<_> =
            (0..waiters).map(|index| Owned::spawn(wrapper(index).arg(binary("stamp")).arg(&log).arg("5"))).collect();
        sleep(Duration::from_millis(60 + 20 * waiters as u64));
        holder.let_go();
        line.into_iter().for_each(finish);
        let stamps = stamps(&log);
        gaps.extend(stamps.windows(2).map(|pair| pair[1].0.checked_sub(pair[0].1).expect("no overlap") as f64 / 1e6));
    }
    percentile(gaps, 0.5)
}
