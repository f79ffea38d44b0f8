//! A cleaner removes the lock root, or the agent's home, under live runs.

use onelane_tests::{Build, BuildLog, Gate, Node, Signal, eventually, signal};
use std::fs;

#[test]
fn a_purged_lock_is_still_held_and_is_put_back() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let holder = node.hold_with("holder", "--key k", &gate, gate.command().logged(&log, "holder", "k"));
    let owner = node.read(node.lock_dir("k").join("owner"));
    node.purge(node.lock_root());
    let next = node.enqueue("next", "--key k", Build::new().logged(&log, "next", "k"));
    node.expect_free("--key other");
    eventually("the lock is back", || node.read(node.lock_dir("k").join("owner")) == owner);
    node.shell_lock("k", ["true"]).finish().expect_code(75);

    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    next.wait().expect_outcome("ran", "", 0);
    log.expect_no_overlap();
    assert!(node.locks().is_empty());
}

#[test]
fn a_script_that_took_a_purged_lock_keeps_it() {
    let (node, gate, scripts_gate) = (Node::new(), Gate::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    signal(node.agent_pid(), Signal::STOP);
    node.purge(node.lock_root());
    let script = scripts_gate.admit(node.shell_lock("k", scripts_gate.command()));
    signal(node.agent_pid(), Signal::CONT);
    gate.open();
    holder.wait();

    assert!(node.read(node.lock_dir("k").join("owner")).contains(&format!("pid={}", script.pid())));
    node.expect_held("--key k");
    scripts_gate.open();
    node.run("--key k", ["true"]).finish().expect_code(0);
}

#[test]
fn a_lock_that_was_purged_while_there_was_no_agent_is_still_held() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    holder.pause();
    node.kill_agent();
    node.purge(node.lock_root());
    node.expect_held("--key k");
    eventually("the lock is back", || node.lock_dir("k").join("heartbeat").exists());
    holder.signal(Signal::CONT);
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
}

#[test]
fn a_purge_does_not_let_a_second_agent_in() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    node.purge(node.lock_root());
    assert_ne!(node.onelane("agent").finish().code, 0);
    node.expect_held("--key k");
}

#[test]
fn a_holder_outlasts_the_loss_of_the_agents_home() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    holder.pause();
    node.kill_agent();
    fs::remove_dir_all(node.home()).unwrap();
    node.expect_held("--key k");

    holder.signal(Signal::CONT);
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    node.run("--key k", ["true"]).finish().expect_code(0);
}

#[test]
fn when_the_home_of_a_busy_agent_is_deleted_its_holder_goes_on_and_others_queue() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let holder = node.hold_with("holder", "--key k", &gate, gate.command().logged(&log, "holder", "k"));
    node.purge(node.home());
    let next = node.enqueue("next", "--key k", Build::new().logged(&log, "next", "k"));
    let id = node.wait_for_state("holder", "holding")["run_id"].as_str().unwrap().to_owned();
    node.onelane("check").env("ONELANE_RUN_ID", id).finish().expect_code(0);

    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    next.wait().expect_outcome("ran", "", 0);
    log.expect_no_overlap();
}

#[test]
fn nested_runs_that_the_journal_has_lost_are_no_rivals_even_if_the_inner_one_returns_first() {
    let (node, gate) = (Node::new(), Gate::new());
    let lane =
        format!("onelane run --key k --job middle -- onelane run --key k --job inner -- {}", gate.command().line());
    let outer = node.hold_with("outer", "--key k", &gate, ["sh", "-c", &lane]);
    outer.pause();
    signal(node.agent_pid(), Signal::STOP);
    fs::remove_file(crate::journal::path(&node)).unwrap();
    node.kill_agent();
    node.wait_for_count("holding", 2);

    outer.signal(Signal::CONT);
    node.wait_for_count("holding", 3);
    node.expect_held("--key k");
    gate.open();
    outer.wait().expect_outcome("ran", "", 0);
    node.wait_until_idle();
}

#[test]
fn a_readers_lock_that_lost_its_owner_file_blocks_readers_and_nobody_else() {
    let (node, gate) = (Node::new(), Gate::new());
    let reader = node.hold("reader", "--read sources", &gate);
    let lock = node.locks().remove(0);
    gate.open();
    reader.wait().expect_code(0);

    fs::create_dir(&lock).unwrap();
    node.run("--read sources --wait 100ms", ["true"]).finish().expect_outcome("busy", "wait_timeout", 75);
    node.expect_free("--key other");
    fs::remove_dir(&lock).unwrap();
    node.run("--read sources", ["true"]).finish().expect_code(0);
}
