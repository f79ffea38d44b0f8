//! GitHub cancels a job by signalling only the step's shell, which leaves the wrapper an orphan.

use onelane_tests::{Gate, Node, Process, eventually, is_running};

#[test]
fn in_ci_a_run_is_cancelled_when_its_parent_dies() {
    let (node, never) = (in_ci(), Gate::new());
    let step = start_step(&node, "", &never);
    let build = never.wait_for_arrival();
    step.kill();
    expect_result(&node, "parent_gone");
    assert!(!is_running(build));
    node.expect_free("--key k");
}

#[test]
fn in_ci_a_waiter_leaves_when_its_parent_dies() {
    let (node, gate, never) = (in_ci(), Gate::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let step = start_step(&node, "", &never);
    node.wait_for_count("waiting", 1);
    step.kill();
    expect_result(&node, "parent_gone");
    gate.open();
    node.wait_until_idle();
    assert!(never.arrivals().is_empty());
}

#[test]
fn a_parent_that_dies_with_the_agent_is_still_missed() {
    let (node, never) = (in_ci(), Gate::new());
    let step = start_step(&node, "", &never);
    never.wait_for_arrival();
    crate::kill_together(&node, &[&step]);
    expect_result(&node, "parent_gone");
}

#[test]
fn outside_ci_or_when_told_to_a_run_outlives_its_parent() {
    for (node, options) in [(Node::new(), ""), (in_ci(), "--outlive-parent")] {
        let gate = Gate::new();
        let step = start_step(&node, options, &gate);
        gate.wait_for_arrival();
        step.kill();
        node.run("--key k --wait 2s", ["true"]).finish().expect_outcome("busy", "wait_timeout", 75);
        gate.open();
        expect_result(&node, "\"ran\"");
    }
}

fn in_ci() -> Node {
    Node::new().env("CI", "true").env("GITHUB_ACTIONS", "true")
}

fn start_step(node: &Node, options: &str, gate: &Gate) -> Process {
    // Without a second command, the shell would become the wrapper.
    node.shell(&format!("onelane run --key k --result result {options} -- {}; true", gate.command().line())).spawn()
}

#[track_caller]
fn expect_result(node: &Node, word: &str) {
    eventually("the result is written", || node.read("result").contains("outcome"));
    assert!(node.read("result").contains(word), "{}", node.read("result"));
}
