//! A reboot proves that every run is gone.

use crate::{dirty_resources, journal, kill_together};
use onelane_tests::{Gate, Node, backdate, is_running};
use std::{fs, time::Duration};

#[test]
fn after_a_reboot_old_runs_are_freed_dirty_and_their_pids_are_not_signalled() {
    let (node, gate, never) = (Node::new(), Gate::new(), Gate::new());
    // It stands for a process of the new boot with the same pid and start time as the old build.
    let twin = ["env", "-u", "ONELANE_RUN_ID"].map(Into::into).into_iter().chain(gate.command().flags("--trap"));
    let holder = node.hold_with("holder", "--key k --grace 0", &gate, twin);
    let waiter = node.enqueue("waiter", "--key k", never.command());
    let id = node.run_id("holder");
    kill_together(&node, &[&holder, &waiter]);
    journal::rewrite_runs(&node, |run| run.boot_id = "an-earlier-boot".into());

    assert_eq!(dirty_resources(&node, "--key k"), "key:k");
    node.wait_until_idle();
    assert!(is_running(gate.wait_for_arrival()) && gate.signals().is_empty());
    assert!(never.arrivals().is_empty());
    assert_eq!(node.onelane("why --json").arg(id).finish().json()["outcome"], "cancelled");
}

#[test]
fn a_stale_lock_from_an_earlier_boot_is_reaped_whoever_has_its_pid_now() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    kill_together(&node, &[&holder]);
    fs::remove_dir_all(node.home()).unwrap();
    let (lock, day) = (node.lock_dir("k"), Duration::from_secs(24 * 3600));
    backdate(&lock, day);
    node.onelane("reap").finish().expect_code(0);
    node.expect_held("--key k");

    let owner = node.read(lock.join("owner")).replace("boot_id=", "boot_id=before-");
    fs::write(lock.join("owner"), owner).unwrap();
    backdate(&lock, day);
    node.onelane("reap").finish().expect_code(0);
    node.expect_free("--key k");
}
