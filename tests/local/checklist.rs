//! The drills and the checklist that any build lock should pass before it goes live.

use crate::{TOUCH, expect_untouched};
use onelane_tests::{Build, BuildLog, Gate, NO_PID, Node, Signal, backdate, eventually, is_running};
use std::fs;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn of_eight_simultaneous_triggers_exactly_one_enters_the_build() {
    let (node, gate) = (Node::new(), Gate::new());
    let triggers: Vec<_> = (0..8).map(|_| node.run("--key k --wait 0", gate.command()).spawn()).collect();
    eventually("seven have left", || triggers.iter().filter(|run| run.is_running()).count() <= 1);
    gate.open();

    let mut codes: Vec<_> = triggers.iter().map(|run| run.wait().code).collect();
    codes.sort();
    assert_eq!(codes, [0, 75, 75, 75, 75, 75, 75, 75]);
    assert_eq!(gate.arrivals().len(), 1);
}

#[test]
fn the_lock_is_a_directory_with_an_owner_and_a_heartbeat() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("first", "--key client-release-archive", &gate);
    let lock = node.lock_dir("client-release-archive");
    assert_eq!(node.locks(), [lock.as_path()]);
    assert!(lock.join("heartbeat").is_file());
    let owner = node.read(lock.join("owner"));
    assert!(owner.contains(&node.run_id("first")), "{owner}");
}

#[test]
fn the_lock_is_gone_by_the_time_a_run_that_succeeded_or_failed_returns() {
    let node = Node::new();
    for code in [0, 65] {
        node.run("--key k", Build::new().exit_code(code)).finish().expect_outcome("ran", "", code);
        assert!(node.locks().is_empty(), "after exit code {code}");
    }
}

#[test]
fn the_lock_and_the_build_are_gone_by_the_time_a_signalled_run_returns() {
    let node = Node::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let gate = Gate::new();
        let run = node.hold("first", "--key k", &gate);
        run.signal(signal);
        run.wait().expect_outcome("cancelled", "signal", 128 + signal.as_raw());
        assert!(node.locks().is_empty(), "after {signal:?}");
        assert!(!is_running(gate.wait_for_arrival()));
    }
}

#[test]
fn a_waiter_reports_an_old_lock_and_leaves_it_alone() {
    let node = Node::new();
    let lock = node.plant_lock("k", NO_PID, HOUR);
    let owner = node.read(lock.join("owner"));
    for (options, outcome, reason, code) in [
        ("--wait 0", "busy", "held", 75),
        ("--wait 300ms", "busy", "wait_timeout", 75),
        ("--policy skip", "skipped", "held", 79),
        ("--policy supersede --group g --priority 9 --wait 300ms", "busy", "wait_timeout", 75),
    ] {
        let run = node.run(&format!("--key k {options}"), TOUCH).finish();
        run.expect_outcome(outcome, reason, code);
        assert_eq!(run.result["blockers"][0]["resource"], "key:k", "{run}");
    }
    assert_eq!(node.read(lock.join("owner")), owner);
    expect_untouched(&node);
}

#[test]
fn a_key_covers_its_own_resource_and_no_other() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("first", "--key app/café", &gate);
    for same in ["app/café", "APP/CAFÉ", "app/cafe\u{301}"] {
        node.expect_held(&format!("--key {same}"));
    }
    for other in ["app", "app/cafe", "app/café/x", "app-café", "app_café", "app%2Fcafé", "app%2fcaf%c3%a9"] {
        node.expect_free(&format!("--key {other}"));
    }
}

#[test]
fn a_run_leaves_a_lock_that_no_longer_holds_its_token() {
    let (node, gate) = (Node::new(), Gate::new());
    let run = node.hold("first", "--key k", &gate);
    let owner = node.lock_dir("k").join("owner");
    fs::write(&owner, "token=of-a-later-job\npid=1\n").unwrap();
    gate.open();
    run.wait();
    assert_eq!(node.read(owner), "token=of-a-later-job\npid=1\n");
    node.expect_held("--key k");
}

#[test]
fn an_old_heartbeat_frees_nothing_and_is_soon_renewed() {
    let (node, gate) = (Node::new().config("max_pipeline_time = '1s'"), Gate::new());
    let holder = node.hold("first", "--key k", &gate);
    backdate(&node.lock_dir("k"), 24 * HOUR);
    node.onelane("reap").finish();
    node.expect_held("--key k");

    let age = || fs::metadata(node.lock_dir("k").join("heartbeat")).unwrap().modified().unwrap().elapsed();
    eventually("the heartbeat is touched", || !age().is_ok_and(|age| age > HOUR));
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
}

#[test]
fn a_refusal_names_the_holder_and_nothing_on_disk_or_screen_holds_a_secret() {
    const SECRET: &str = "hunter2-do-not-record";
    let (node, gate) = (Node::new().env("SIGNING_PASSWORD", SECRET), Gate::new());
    let options = format!("--key k --commit 3fa9c1e0 --repo https://bot:{SECRET}@git.example.com/acme/app.git");
    let command = ["sh", "-c", &gate.command().line(), SECRET];
    let holder = node.hold_with("release #812", &options, &gate, command);

    let refused = node.expect_held("--key k");
    refused.expect_stderr("release #812").expect_stderr("3fa9c1e").expect_stderr(node.name());
    assert!(!format!("{refused}{}", node.status()).contains(SECRET));
    let search = || node.launch("grep").args(["-rlsF", "-D", "skip", SECRET]).arg(node.home()).arg(node.lock_root());
    search().finish().expect_code(1);

    gate.open();
    assert!(!holder.wait().expect_code(0).result.to_string().contains(SECRET));
    assert_eq!(search().finish().stdout, "");
    fs::write(node.home().join("planted"), SECRET).unwrap();
    search().finish().expect_stdout("planted");
}

#[test]
fn a_waiter_that_times_out_does_not_disturb_the_build() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold_with("first", "--key k", &gate, gate.command().flags("--trap"));
    let waiter = node.run("--key k --wait 500ms", TOUCH).finish();
    waiter.expect_outcome("busy", "wait_timeout", 75);
    assert!(waiter.result["waited_ms"].as_u64() >= Some(450), "{waiter}");

    assert!(node.lock_dir("k").is_dir());
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    assert_eq!(gate.signals(), [0; 0]);
    expect_untouched(&node);
}

#[test]
fn jobs_that_share_nothing_run_side_by_side() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let shard = |name: &str| {
        let options = format!("--key {name} --path {name}/DerivedData");
        node.hold_with(name, &options, &gate, gate.command().logged(&log, name, name))
    };
    let shards = ["shard-1", "shard-2", "shard-3"].map(shard);
    node.wait_for_count("holding", 3);
    gate.open();
    for shard in shards {
        assert_eq!(shard.wait().expect_code(0).result["waited_ms"], 0);
    }
    log.expect_no_overlap();
}
