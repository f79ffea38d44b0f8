//! A `--once` run that exited 0 is never repeated, whatever became of the agent.

use crate::journal;
use onelane_tests::{Gate, Node, Signal, eventually, is_running, signal};

const ONCE: &str = "--key k --once --once-key publish --repo acme/app --commit 3fa9c1e";

#[test]
fn a_command_that_ends_while_there_is_no_agent_is_reported_and_released() {
    let (node, gate) = (Node::new(), Gate::new());
    let run = node.hold("old", ONCE, &gate);
    run.pause();
    node.kill_agent();
    gate.open();
    eventually("the command has ended", || !is_running(gate.wait_for_arrival()));

    // The next agent starts before the wrapper can tell it how the command ended.
    let duplicate = node.run(ONCE, ["true"]).spawn();
    node.agent_pid();
    run.signal(Signal::CONT);
    run.wait().expect_outcome("ran", "", 0);
    duplicate.wait().expect_outcome("skipped", "duplicate", 79);
    assert!(node.locks().is_empty());
}

#[test]
fn a_success_survives_a_second_crash_long_after_the_first() {
    let (node, gate) = (Node::new(), Gate::new());
    let run = node.hold("old", ONCE, &gate);
    node.kill_agent();
    // Longer than a wrapper tries to get an agent back, which must count afresh for each outage.
    node.run("--key k --wait 11s", ["true"]).finish().expect_code(75);

    signal(node.agent_pid(), Signal::STOP);
    gate.open();
    eventually("the command has ended", || !is_running(gate.wait_for_arrival()));
    node.kill_agent();
    assert_eq!(run.wait().expect_outcome("ran", "", 0).stderr, "");
    node.run(ONCE, ["true"]).finish().expect_outcome("skipped", "duplicate", 79);
}

#[test]
fn a_success_survives_when_no_agent_can_start_until_the_wrapper_has_left() {
    let (node, gate) = (Node::new(), Gate::new());
    let run = node.hold("old", ONCE, &gate);
    run.pause();
    node.kill_agent();
    let format = journal::replace_format(&node, 1000);
    run.signal(Signal::CONT);
    gate.open();
    run.wait()
        .expect_outcome("ran", "", 0)
        .expect_stderr(&format!("cannot open the journal {}", journal::path(&node).display()));

    journal::replace_format(&node, format);
    node.run(ONCE, ["true"]).finish().expect_outcome("skipped", "duplicate", 79);
    node.wait_until_idle();
}
