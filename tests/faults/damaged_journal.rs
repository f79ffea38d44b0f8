//! The journal loses what it had: a bit flips in its middle, it is cut short, or it is deleted.

use crate::expect_warning;
use crate::journal::{self, Part};
use onelane_tests::{Build, BuildLog, Fleet, Gate, Node, Process, Signal};
use std::fs;

#[test]
fn a_holder_keeps_its_key_when_a_flipped_bit_loses_its_grant() {
    keeps_its_key(flip);
}

#[test]
fn a_holder_keeps_its_key_when_a_cut_loses_its_grant() {
    keeps_its_key(cut);
}

#[test]
fn a_holder_keeps_its_target_when_a_flipped_bit_loses_its_grant() {
    keeps_its_target(flip);
}

#[test]
fn a_holder_keeps_its_target_when_a_cut_loses_its_grant() {
    keeps_its_target(cut);
}

#[test]
fn receipts_that_were_written_after_a_flipped_bit_survive() {
    let once = |commit| format!("--key k --once-key publish --repo acme/app --commit {commit}");
    for part in [Part::Length, Part::Checksum, Part::Body] {
        let node = Node::new();
        let early = node.run("--key k", ["true"]).finish().expect_code(0).run_id();
        for commit in ["3fa9c1e", "4ab0d2f"] {
            node.run(&once(commit), ["true"]).finish().expect_outcome("ran", "", 0);
        }
        node.kill_agent();
        journal::flip_a_bit(&node, &early, 0, part);
        for commit in ["3fa9c1e", "4ab0d2f"] {
            node.run(&once(commit), ["true"]).finish().expect_outcome("skipped", "duplicate", 79);
        }
    }
}

#[test]
fn the_doctor_shows_the_damage() {
    for damage in [flip, cut] {
        let node = Node::new();
        let healthy = node.onelane("doctor --json").finish();
        assert!(!healthy.stdout.contains("journal.cut"), "{healthy}");
        let from = journal::length(&node);
        let id = node.run("--key k", ["true"]).finish().expect_code(0).run_id();
        node.expect_free("--key later");
        node.kill_agent();
        damage(&node, &id, from);
        let damaged = fs::read(journal::path(&node)).unwrap();

        expect_warning(&node, "journal", "journal.cut");
        assert!(fs::read(journal::cut_path(&node)).unwrap() == damaged);
    }
}

#[test]
fn a_nested_waiter_that_returns_before_its_parent_does_not_wait_for_that_parent() {
    let (node, gate) = (Node::new(), Gate::new());
    let stranger = node.hold("stranger", "--key b", &gate);
    let lane = shlex::split("onelane run --job inner --key a --key b -- echo built").unwrap();
    let outer = node.run("--job outer --key a", lane).spawn();
    outer.wait_for_stderr("by stranger");
    outer.pause();
    onelane_tests::signal(node.agent_pid(), Signal::STOP);
    fs::remove_file(journal::path(&node)).unwrap();
    node.kill_agent();
    node.wait_for_state("inner", "waiting");

    outer.signal(Signal::CONT);
    node.wait_for_state("outer", "holding");
    gate.open();
    stranger.wait().expect_outcome("ran", "", 0);
    outer.wait().expect_outcome("ran", "", 0).expect_stdout("built");
    node.wait_until_idle();
}

#[test]
fn a_command_that_exits_0_under_a_stop_is_no_success_when_the_journal_has_lost_the_stop() {
    let node = Node::new();
    let script =
        "trap : TERM; turns=$(seq 1200); echo begun; for _ in $turns; do [ -e done ] && exit 0; sleep 0.05; done";
    let run = node.run("--job stopped --key k --grace 60s", ["sh", "-c", script]).spawn();
    run.wait_for_stdout("begun");
    node.onelane(&format!("cancel {} --reason mistake", node.run_id("stopped"))).finish().expect_code(0);
    run.wait_for_stderr("mistake");
    run.pause();
    onelane_tests::signal(node.agent_pid(), Signal::STOP);
    fs::remove_file(journal::path(&node)).unwrap();
    node.kill_agent();

    fs::write(node.dir().join("done"), "").unwrap();
    run.signal(Signal::CONT);
    run.wait().expect_outcome("cancelled", "signal", 143);
    node.wait_until_idle();
}

/// Damages what a stopped agent's journal says of one run from an offset on.
type Damage = fn(&Node, &str, u64);

fn flip(node: &Node, run_id: &str, from: u64) {
    journal::flip_a_bit(node, run_id, from, Part::Body);
}

fn cut(node: &Node, _run_id: &str, from: u64) {
    journal::cut_inside_a_batch(node, from);
}

fn keeps_its_key(damage: Damage) {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let (holder, arrived) = wait_and_then_hold(&node, &node, "--key k", &gate, &log);
    let id = node.run_id("holder");
    let urgent = node.enqueue("urgent", "--key k --priority 1", Build::new().logged(&log, "urgent", "k"));
    holder.pause();
    urgent.pause();
    node.kill_agent();
    damage(&node, &id, arrived);

    urgent.signal(Signal::CONT);
    node.wait_for_runs("the urgent run is back in line", |runs| {
        assert_eq!(log.builds("start"), ["holder"]);
        runs.iter().find(|run| run["job"] == "urgent" && run["state"] == "waiting").map(drop)
    });
    holder.signal(Signal::CONT);
    expect_to_hold_on(&node, &holder, &urgent, &gate, &log);
    node.wait_until_idle();
}

fn keeps_its_target(damage: Damage) {
    let fleet = Fleet::start();
    let (a, b, gate, log) = (fleet.node("a"), fleet.node("b"), Gate::new(), BuildLog::new());
    let (holder, arrived) = wait_and_then_hold(&a, &b, "--target app", &gate, &log);
    let id = a.run_id("holder");
    let urgent = b.run("--target app --priority 1", Build::new().logged(&log, "urgent", "k")).spawn();
    urgent.wait_for_stderr("in line");
    holder.pause();
    a.kill_agent();
    damage(&a, &id, arrived);

    // The leader has heard all that the new agent has to say before it grants this.
    a.run("--target other", ["true"]).finish().expect_outcome("ran", "", 0);
    holder.signal(Signal::CONT);
    expect_to_hold_on(&a, &holder, &urgent, &gate, &log);
}

/// Returns a holder on `node` that first waited for a run on `other`, and the journal's length while it waited.
fn wait_and_then_hold(node: &Node, other: &Node, options: &str, gate: &Gate, log: &BuildLog) -> (Process, u64) {
    let first_gate = Gate::new();
    let first = other.hold("first", options, &first_gate);
    let holder = node.run(&format!("--job holder {options}"), gate.command().logged(log, "holder", "k")).spawn();
    holder.wait_for_stderr("by first");
    node.wait_for_state("holder", "waiting");
    let arrived = journal::length(node);
    first_gate.open();
    first.wait().expect_code(0);
    gate.wait_for_arrival();
    (holder, arrived)
}

#[track_caller]
fn expect_to_hold_on(node: &Node, holder: &Process, urgent: &Process, gate: &Gate, log: &BuildLog) {
    node.wait_for_state("holder", "holding");
    assert_eq!(log.builds("start"), ["holder"]);
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    urgent.wait().expect_outcome("ran", "", 0);
    assert_eq!(log.builds("start"), ["holder", "urgent"]);
    log.expect_no_overlap();
}
