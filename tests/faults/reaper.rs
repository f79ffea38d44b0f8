//! The reaper removes a lock that no run accounts for only when all three of its checks pass.

use onelane_tests::{Build, BuildLog, Gate, NO_PID, Node, backdate, eventually};
use std::fs;
use std::time::Duration;

const FRESH: Duration = Duration::from_secs(5 * 3600);
const STALE: Duration = Duration::from_secs(7 * 3600);

#[test]
fn a_lock_that_fails_no_check_is_removed_and_leaves_its_key_dirty() {
    let node = node_with("");
    let lock = node.plant_lock("k", NO_PID, FRESH);
    let waiter = node.enqueue("waiter", "--key k", ["printenv", "ONELANE_DIRTY"]);
    backdate(&lock, STALE);
    reap(&node);
    waiter.wait().expect_outcome("ran", "", 0).expect_stdout("key:k");
}

#[test]
fn a_dry_run_shows_the_checks_and_removes_nothing() {
    let node = node_with("");
    let lock = node.plant_lock("k", NO_PID, STALE);
    assert_eq!(checks(&node, "--dry-run"), [true; 3]);
    node.onelane("reap --dry-run").finish().expect_stdout("k.lock");
    assert!(lock.is_dir());
}

#[test]
fn a_recent_heartbeat_alone_keeps_a_lock() {
    let node = node_with("");
    let lock = node.plant_lock("k", NO_PID, FRESH);
    expect_kept_until(&node, [false, true, true], || backdate(&lock, STALE));
}

#[test]
fn a_live_job_alone_keeps_a_lock() {
    let (node, gate) = (node_with(""), Gate::new());
    let job = gate.admit(node.unlocked(gate.command()));
    node.plant_lock("k", job.pid(), STALE);
    expect_kept_until(&node, [true, false, true], || job.kill());
}

#[test]
fn the_word_of_the_job_ended_command_alone_keeps_a_lock() {
    let node = node_with("job_ended_command = 'test -e \"$ONELANE_HOME/ended\"'");
    node.plant_lock("k", NO_PID, STALE);
    expect_kept_until(&node, [true, false, true], || fs::write(node.home().join("ended"), "").unwrap());
}

#[test]
fn an_open_writer_alone_keeps_a_lock() {
    let (node, gate) = (node_with("[protected_paths]\nk = ['../work/DerivedData']"), Gate::new());
    fs::create_dir_all(node.dir().join("DerivedData/Build")).unwrap();
    let writer = gate.admit(node.unlocked(gate.command().flags("--write DerivedData/Build/build.db")));
    node.plant_lock("k", NO_PID, STALE);
    expect_kept_until(&node, [true, true, false], || writer.kill());
}

#[test]
fn what_cannot_be_checked_keeps_a_lock() {
    for (config, owner) in [
        ("job_ended_command = 'no-such-program'", Some(format!("pid={NO_PID}\n"))),
        ("", Some("token=only\n".into())),
        ("", Some("pid=0\n".into())),
        ("", None),
    ] {
        let node = node_with(config);
        let lock = node.lock_dir("k");
        fs::create_dir_all(&lock).unwrap();
        owner.iter().for_each(|owner| fs::write(lock.join("owner"), owner).unwrap());
        fs::write(lock.join("heartbeat"), "").unwrap();
        backdate(&lock, STALE);
        assert!(!checks(&node, "")[1] && lock.is_dir(), "with {config:?} and the owner {owner:?}");
    }
}

#[test]
fn a_link_in_the_lock_root_does_not_lead_the_reaper_elsewhere() {
    let node = node_with("");
    let outside = node.dir().join("outside");
    fs::rename(node.plant_lock("k", NO_PID, STALE), &outside).unwrap();
    std::os::unix::fs::symlink(&outside, node.lock_dir("k")).unwrap();
    reap(&node);
    assert!(outside.join("owner").exists());
}

#[test]
fn a_lock_that_changes_hands_while_it_is_being_checked_is_kept() {
    let (slow_hook, gate) = (Gate::new(), Gate::new());
    let node = node_with(&format!("job_ended_command = '{}'", slow_hook.command().line()));
    let lock = node.plant_lock("k", NO_PID, STALE);
    let reaper = slow_hook.admit(node.onelane("reap"));
    fs::remove_dir_all(&lock).unwrap();
    let script = gate.admit(node.shell_lock("k", gate.command()));

    slow_hook.open();
    reaper.wait().expect_code(0);
    assert!(node.read(lock.join("owner")).contains(&format!("pid={}", script.pid())));
    gate.open();
}

#[test]
fn the_lock_of_a_killed_script_is_reaped_with_nobody_asking() {
    let (node, never) = (Node::new().config("max_pipeline_time = '1s'"), Gate::new());
    let script = never.admit(node.shell_lock("k", never.command()));
    script.signal_group(onelane_tests::Signal::KILL);
    node.run("--key k", ["true"]).finish().expect_outcome("ran", "", 0);
}

#[test]
fn eight_reapers_racing_over_one_lock_never_yield_two_holders() {
    let (node, log) = (node_with(""), BuildLog::new());
    for round in 0..100 {
        let build = |name| Build::new().logged(&log, &format!("{name}-{round}"), "k").lasting_ms(10);
        node.plant_lock("k", NO_PID, STALE);
        let run = node.run("--key k", build("run")).spawn();
        let reapers = [(); 8].map(|()| node.onelane("reap --json").spawn());
        // The script takes the key by `mkdir` alone, so a late reaper could mistake its lock for the stale one.
        eventually("the script gets the lock", || node.shell_lock("k", build("script")).finish().code == 0);
        run.wait().expect_outcome("ran", "", 0);

        let reports = reapers.map(|reaper| reaper.wait().expect_code(0).json());
        let locks = reports.iter().flat_map(|report| report["locks"].as_array().unwrap());
        assert!(locks.filter(|lock| lock["removed"] == true).count() <= 1, "in round {round}: {reports:#?}");
    }
    assert_eq!(log.builds("end").len(), 200);
    log.expect_no_overlap();
}

/// A node whose agent is up, so that its first look round is over before a lock is planted.
fn node_with(config: &str) -> Node {
    let node = Node::new().config(config);
    reap(&node);
    node
}

#[track_caller]
fn reap(node: &Node) {
    node.onelane("reap").finish().expect_code(0);
}

/// Whether the only lock's heartbeat is stale, its job has ended, and it has no writers.
#[track_caller]
fn checks(node: &Node, flags: &str) -> [bool; 3] {
    let report = node.onelane("reap --json").words(flags).finish().expect_code(0).json();
    let passed = |check| report["locks"][0][check]["passed"].as_bool().unwrap_or_else(|| panic!("{report}"));
    ["heartbeat_stale", "job_ended", "no_writers"].map(passed)
}

#[track_caller]
fn expect_kept_until(node: &Node, expected: [bool; 3], mend: impl FnOnce()) {
    assert_eq!(checks(node, ""), expected);
    node.expect_held("--key k");
    mend();
    reap(node);
    node.expect_free("--key k");
}
