//! Runs inside runs, as when a lane that holds a lock calls a script that takes it too.

use onelane_tests::{Build, BuildLog, Gate, Launch, Node};

#[test]
fn a_nested_run_inherits_what_its_ancestors_hold_under_any_policy() {
    let node = Node::new();
    for policy in ["wait", "skip", "supersede"] {
        let run = |keys| format!("onelane run {keys} --policy {policy} --group g --wait 0 --");
        let lane = format!("{} {} {} echo built", run("--key a"), run("--key b"), run("--key a --key b"));
        node.shell(&lane).finish().expect_code(0).expect_stdout("built");
        assert!(node.locks().is_empty());
    }
}

#[test]
fn a_nested_run_frees_only_what_it_added() {
    let (node, gate) = (Node::new(), Gate::new());
    let lane = format!("onelane run --key a --key b -- true && {}", gate.command().line());
    let _outer = node.hold_with("outer", "--key a", &gate, ["sh", "-c", &lane]);
    assert_eq!(node.locks(), [node.lock_dir("a")]);
    node.expect_held("--key a");
    node.expect_free("--key b");
}

#[test]
fn nested_siblings_exclude_each_other() {
    let (node, log) = (Node::new(), BuildLog::new());
    let sibling =
        |name| format!("onelane run --key k -- {} & ", Build::new().logged(&log, name, "k").lasting_ms(50).line());
    let lane = ["a", "b", "c", "d"].map(sibling).concat() + "wait";
    node.run("--key k", ["sh", "-c", &lane]).finish().expect_code(0);
    assert_eq!(log.builds("end").len(), 4);
    log.expect_no_overlap();
}

#[test]
fn a_nested_run_passes_the_waiters_that_its_ancestor_blocks() {
    let (node, gate) = (Node::new(), Gate::new());
    let _outer = node.hold("outer", "--key a", &gate);
    let blocked = node.enqueue("blocked", "--key a --key b --priority 5", ["true"]);
    let behind = node.enqueue("behind", "--key b --key c", ["true"]);
    for keys in ["--key a", "--key b", "--key c"] {
        inside(&node, "outer", &format!("{keys} --wait 0"), ["true"]).finish().expect_outcome("ran", "", 0);
    }
    gate.open();
    blocked.wait().expect_code(0);
    behind.wait().expect_code(0);
}

#[test]
fn a_nested_run_still_waits_for_a_stranger() {
    let (node, gate, strangers_gate) = (Node::new(), Gate::new(), Gate::new());
    let _holders = [node.hold("outer", "--key a", &gate), node.hold("stranger", "--key b", &strangers_gate)];
    let inner = inside(&node, "outer", "--key b", ["true"]).spawn();
    inner.wait_for_stderr("stranger");
    strangers_gate.open();
    inner.wait().expect_outcome("ran", "", 0);
}

#[test]
fn a_cycle_is_refused_at_once_and_shown() {
    let (node, left_gate, right_gate) = (Node::new(), Gate::new(), Gate::new());
    let _holders = [node.hold("left", "--key a", &left_gate), node.hold("right", "--key b", &right_gate)];
    let first = inside(&node, "left", "--key b", ["true"]).spawn();
    first.wait_for_stderr("waiting");

    let second = inside(&node, "right", "--key a", ["true"]).finish();
    second.expect_outcome("busy", "deadlock", 75).expect_stderr("left");
    right_gate.open();
    first.wait().expect_outcome("ran", "", 0);
}

#[test]
fn protect_in_a_nested_run_covers_its_ancestors() {
    let (node, gate) = (Node::new(), Gate::new());
    let lane = format!("onelane run --key upload -- onelane protect && {}", gate.command().line());
    let outer = node.hold_with("outer", "--key k --policy supersede --group g --order 1", &gate, ["sh", "-c", &lane]);
    let newer = node.enqueue("newer", "--key k --policy supersede --group g --order 2", ["true"]);
    gate.open();
    outer.wait().expect_outcome("ran", "", 0);
    newer.wait().expect_code(0);
}

#[test]
fn stopping_a_run_stops_those_nested_in_it_before_its_lock_goes() {
    let (node, never, log) = (Node::new(), Gate::new(), BuildLog::new());
    let stubborn = never.command().logged(&log, "inner", "a").flags("--trap");
    let lane = format!("onelane run --key b --grace 1h -- {}; true", stubborn.line());
    let outer = node.hold_with("outer", "--key a --grace 300ms", &never, ["sh", "-c", &lane]);
    let next = node.enqueue("next", "--key a", Build::new().logged(&log, "next", "a").lasting_ms(100));

    node.onelane("cancel").arg(node.run_id("outer")).finish().expect_code(0);
    outer.wait().expect_outcome("cancelled", "operator", 81);
    next.wait().expect_code(0);
    node.wait_until_idle();
    assert!(!onelane_tests::is_running(never.wait_for_arrival()));
    log.expect_no_overlap();
}

#[test]
fn stopping_a_nested_run_leaves_its_ancestor_running() {
    let (node, never) = (Node::new(), Gate::new());
    let lane = format!("onelane run --key k --job inner -- {}; echo inner-gave-$?", never.command().line());
    let outer = node.hold_with("outer", "--key k", &never, ["sh", "-c", &lane]);
    node.onelane("cancel").arg(node.run_id("inner")).finish().expect_code(0);
    outer.wait().expect_outcome("ran", "", 0).expect_stdout("inner-gave-81");
}

#[test]
fn a_nested_run_left_in_the_background_keeps_its_ancestors_lock() {
    let (node, gate, inner_gate, log) = (Node::new(), Gate::new(), Gate::new(), BuildLog::new());
    let inner = inner_gate.command().logged(&log, "inner", "a");
    let lane = format!("onelane run --key b -- {} & {}", inner.line(), gate.command().line());
    let outer = node.hold_with("outer", "--key a --grace 1h", &gate, ["sh", "-c", &lane]);
    inner_gate.wait_for_arrival();
    let next = node.enqueue("next", "--key a", Build::new().logged(&log, "next", "a"));
    gate.open();
    node.run("--key a --wait 300ms", ["true"]).finish().expect_code(75);

    inner_gate.open();
    outer.wait().expect_outcome("ran", "", 0);
    next.wait().expect_code(0);
    log.expect_no_overlap();
}

#[test]
fn the_id_of_an_ended_run_inherits_nothing() {
    let (node, gate) = (Node::new(), Gate::new());
    let ended = node.run("--key k", ["true"]).finish().run_id();
    let _holder = node.hold("holder", "--key k", &gate);
    let late = node.run("--key k --wait 0", ["true"]).env("ONELANE_RUN_ID", ended).finish();
    late.expect_outcome("busy", "held", 75);
}

/// A run nested in the one labelled `job`, as its command would start it.
fn inside<'a>(node: &Node, job: &str, options: &str, command: impl IntoIterator<Item = &'a str>) -> Launch {
    node.run(options, command).env("ONELANE_RUN_ID", node.run_id(job))
}
