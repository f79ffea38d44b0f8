//! The gap between one command's end and the next one's start.

use crate::commands::{Holder, finish};
use crate::measure::{Owned, bare, etcdctl, members, onelane, percentile, time_row, warmed};
use onelane_tests::{Fleet, repository, scratch};
use std::{fs, process::Command, thread::sleep, time::Duration};
use tempfile::TempDir;

const HANDOFFS: usize = 250;

/// Makes the wrapper for the waiter with this index.
type Wrapper<'a> = &'a dyn Fn(usize) -> Command;

pub fn measure() {
    let (stamp, loaded) = (Stamp::build("-static"), Stamp::build(""));
    let with_loader = "16 waiters, counting the next command's dynamic loader";
    let alone = [
        (2, &stamp, "2 waiters"),
        (16, &stamp, "16 waiters"),
        (128, &stamp, "128 waiters"),
        (16, &loaded, with_loader),
    ];
    for (size, lines) in [(1, &alone[..]), (3, &alone[1..2])] {
        let fleet = Fleet::with(1, size, "");
        let nodes = ["a", "b"].map(|name| warmed(fleet.node(name), "--target t"));
        let (file, peer) = (nodes[0].dir().join("f"), etcdctl(&fleet.etcd));
        let wrappers: [Wrapper; 4] = [
            &|_| peer("lock t --"),
            &|index| onelane(&nodes[index % 2], "run --target t --"),
            &|_| bare("flock", &file.display().to_string()),
            &|_| onelane(&nodes[0], "run --key k --"),
        ];
        for &(waiters, stamp, line) in lines {
            let gaps = gaps(waiters, stamp, &wrappers[..if size == 1 { 4 } else { 2 }]);
            let peer = ("`etcdctl lock`", gaps[0]);
            if let [.., flock, own] = gaps[2..] {
                time_row(&format!("Hand-off, local key, {line}"), own, &[peer, ("`flock`", flock)]);
            }
            time_row(&format!("Hand-off, fleet target, {}, {line}", members(size)), gaps[1], &[peer]);
        }
    }
}

/// `stamp.c`, built, and its log.
pub struct Stamp(TempDir);

impl Stamp {
    pub fn build(flags: &str) -> Self {
        let (directory, mut cc) = (scratch(), bare("cc", &format!("-O2 {flags}")));
        cc.arg(repository().join("tests/bench/stamp.c")).arg("-o").arg(directory.path().join("stamp"));
        finish(Owned::spawn(&mut cc));
        Self(directory)
    }

    /// Starts it under `wrapper`, to last for `ms`.
    pub fn under(&self, mut wrapper: Command, ms: u64) -> Owned {
        Owned::spawn(wrapper.args(["stamp", "log"].map(|name| self.0.path().join(name))).arg(ms.to_string()))
    }

    /// When each run of it since the last call began and ended, in nanoseconds.
    pub fn take_log(&self) -> Vec<(u128, u128)> {
        let log = self.0.path().join("log");
        let text = fs::read_to_string(&log).expect("a command has run");
        fs::remove_file(log).expect("it is ours");
        let times = text.lines().filter_map(|line| line.split_once(' '));
        times.map(|(began, ended)| (began.parse().unwrap(), ended.parse().unwrap())).collect()
    }
}

/// The median gap of each wrapper. They take turns, so that all meet the same machine.
fn gaps(waiters: usize, stamp: &Stamp, wrappers: &[Wrapper]) -> Vec<f64> {
    let mut gaps = vec![Vec::new(); wrappers.len()];
    while gaps[0].len() < HANDOFFS.min(30 * waiters) {
        for (wrapper, gaps) in wrappers.iter().zip(&mut gaps) {
            let holder = Holder::start(wrapper(0));
            let line: Vec<_> = (0..waiters).map(|index| stamp.under(wrapper(index), 5)).collect();
            sleep(Duration::from_millis(60 + 20 * waiters as u64));
            holder.let_go();
            line.into_iter().for_each(finish);
            let gap = |pair: &[(u128, u128)]| pair[1].0.checked_sub(pair[0].1).expect("no overlap") as f64 / 1e6;
            gaps.extend(stamp.take_log().windows(2).map(gap));
        }
    }
    gaps.into_iter().map(|gaps| percentile(gaps, 0.5)).collect()
}
