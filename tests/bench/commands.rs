//! What wrapping a command costs: its time and its memory.

use crate::measure::{Owned, bare, etcdctl, mebibytes, medians, members, onelane, percentile, row, time_row, warmed};
use onelane_tests::{Fleet, Node, eventually_some, repository, scratch};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::{fs, thread::sleep, time::Duration};
use tempfile::TempDir;

const ROUNDS: usize = 300;
const WAITERS: usize = 15;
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
            medians(ROUNDS, [onelane(&node, "run --target t -- true"), etcdctl(&fleet.etcd)("lock t true")]);
        time_row(&format!("Wrap `true`, fleet target, {}", members(size)), own, &[("`etcdctl lock`", peer)]);
    }
}

pub fn footprint() {
    let fleet = Fleet::start();
    let node = warmed(fleet.node("a"), "--target t");
    let waiter = |wrapper: &dyn Fn() -> Command| {
        let holder = Holder::start(wrapper());
        let waiters: Vec<_> = (0..WAITERS).map(|_| Owned::spawn(wrapper().arg("true"))).collect();
        sleep(Duration::from_secs(2));
        let size = |waiter: &Owned| {
            // A forked child shares most of its pages with its parent, so only its others are added.
            let children =
                fs::read_to_string(format!("/proc/{0}/task/{0}/children", waiter.pid())).expect("it is alive");
            let children = children.split_whitespace().map(|pid| mebibytes(pid.parse().unwrap(), "Private_Dirty"));
            mebibytes(waiter.pid(), "VmRSS") + children.sum::<f64>()
        };
        let sizes = waiters.iter().map(size).collect();
        holder.let_go();
        waiters.into_iter().for_each(finish);
        percentile(sizes, 0.5)
    };
    let (own, peer) = (waiter(&|| onelane(&node, "run --target t --")), waiter(&|| etcdctl(&fleet.etcd)("lock t --")));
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
