//! How soon work goes on after a KILL.

use crate::commands::{finish, hold, stamps};
use crate::measure::{Owned, etcdctl, ms_since, onelane, percentile, row, time, warmed};
use onelane_tests::{Fleet, binary, scratch};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub fn measure() {
    let mut fleet = Fleet::with(2, 3, "");
    let nodes = ["a", "b"].map(|name| warmed(fleet.node(name), "--target t"));
    let own = (0..5).map(|_| after_wrapper_kill(|index| onelane(&nodes[index], "run --target t --"))).collect();
    let peer = after_wrapper_kill(|_| etcdctl(&fleet.etcd, "lock t --"));
    let peer = format!("`etcdctl lock` {}, with the old command still running", time(peer));
    row("KILL of a wrapper, until the next run starts on another node", &time(percentile(own, 0.5)), &peer);

    let mut worst: f64 = 0.0;
    for _ in 0..3 {
        let (build, leader) = (hold(onelane(&nodes[0], "run --target long --")), fleet.leader());
        let began = Instant::now();
        fleet.coordinators[leader].kill();
        finish(Owned::spawn(&mut onelane(&nodes[1], "run --target t -- true")));
        worst = worst.max(ms_since(began));
        finish(build);
        fleet.coordinators[leader].restart();
        fleet.coordinators[leader].wait_until_ready();
    }
    row("KILL of the leader, until grants resume (worst of 3)", &time(worst), "");
}

fn after_wrapper_kill(wrapper: impl Fn(usize) -> Command) -> f64 {
    let directory = scratch();
    let (log, mut holder) = (directory.path().join("log"), hold(wrapper(0)));
    let waiter = Owned::spawn(wrapper(1).arg(binary("stamp")).arg(&log).arg("0"));
    sleep(Duration::from_millis(500));
    let killed_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos();
    holder.0.kill().expect("it is our child");
    finish(waiter);
    (stamps(&log)[0].0 - killed_at) as f64 / 1e6
}
