//! After a KILL, a lock stays while something still writes under its path.

use onelane_tests::{Gate, Node, Process, Signal, is_running};
use std::fs;

#[test]
fn a_killed_run_is_stuck_until_the_writer_goes() {
    let (node, writers_gate) = (Node::new(), Gate::new());
    let (writer, _old) = get_stuck(&node, &writers_gate);
    node.onelane("status --unhealthy").finish().expect_code(1).expect_stdout(&writer.pid().to_string());
    let next = node.enqueue("next", "--path DerivedData", ["true"]);
    next.wait_for_stderr("stuck");

    assert!(writer.is_running() && writers_gate.signals().is_empty(), "the writer is not the run's to signal");
    writers_gate.open();
    next.wait().expect_outcome("ran", "", 0);
    node.onelane("status --unhealthy").finish().expect_code(0);
}

#[test]
fn the_wrapper_of_a_stuck_run_says_so_and_does_not_hang() {
    let (node, writers_gate) = (Node::new(), Gate::new());
    let (_writer, old) = get_stuck(&node, &writers_gate);
    old.wait().expect_outcome("cancelled", "signal", 143).expect_stderr("stuck");
    node.expect_held("--path DerivedData");
}

#[test]
fn a_run_stays_stuck_when_the_agent_is_killed() {
    let (node, writers_gate) = (Node::new(), Gate::new());
    let (_writer, old) = get_stuck(&node, &writers_gate);
    old.wait();
    node.kill_agent();
    node.expect_held("--path DerivedData");
    node.wait_for_state("old", "stuck");
    writers_gate.open();
    node.wait_until_idle();
}

#[test]
fn an_operator_can_recover_a_stuck_run() {
    let (node, writers_gate) = (Node::new(), Gate::new());
    let (writer, _old) = get_stuck(&node, &writers_gate);
    let id = node.run_id("old");
    node.onelane("recover --reason 'only the indexer is writing'").arg(&id).finish().expect_code(0);
    assert!(crate::dirty_resources(&node, "--path DerivedData").ends_with("/DerivedData"));
    node.onelane("why").arg(id).finish().expect_stdout("only the indexer is writing");
    assert!(writer.is_running());
}

#[test]
fn a_reader_or_a_writer_next_door_does_not_make_a_run_stuck() {
    let (node, gate, never) = (Node::new(), Gate::new(), Gate::new());
    node.shell("mkdir DerivedData DerivedData2; touch DerivedData/build.db").finish().expect_code(0);
    let neighbour =
        format!("exec {} <DerivedData/build.db", gate.command().flags("--write DerivedData2/build.db").line());
    let _neighbour = gate.admit(node.shell(&neighbour));
    node.hold_with("old", "--path DerivedData --grace 0", &never, never.command().flags("--trap")).kill();
    node.run("--path DerivedData", ["true"]).finish().expect_code(0);
}

#[test]
fn a_waiter_that_logs_under_the_path_does_not_make_the_holder_stuck() {
    for redirection in [">out/log", "| tee out/log", "| tee out/log | cat", "| cat | tee out/log"] {
        let (node, never) = (Node::new(), Gate::new());
        fs::create_dir(node.dir().join("out")).unwrap();
        let options = "--path out --policy supersede --group g --grace 100ms";
        let old = node.hold_with("old", options, &never, never.command().flags("--trap"));
        node.shell(&format!("onelane run {options} -- echo built {redirection}")).finish().expect_code(0);
        assert_eq!(node.read("out/log"), "built\n");
        old.wait().expect_outcome("superseded", "newer_run", 80);
    }
}

#[test]
fn a_writer_does_not_hold_up_a_run_that_was_not_killed() {
    let (node, gate) = (Node::new(), Gate::new());
    let _writer = start_writer(&node, &gate);
    node.expect_free("--path DerivedData");
    node.expect_free("--path DerivedData");
    gate.open();
}

/// Returns the writer, which is no member of the run, and the stuck run's wrapper.
fn get_stuck(node: &Node, writers_gate: &Gate) -> (Process, Process) {
    let (writer, never) = (start_writer(node, writers_gate), Gate::new());
    let old = node.hold_with("old", "--path DerivedData --grace 100ms", &never, never.command().flags("--trap"));
    old.signal(Signal::TERM);
    node.wait_for_state("old", "stuck");
    assert!(!is_running(never.wait_for_arrival()));
    (writer, old)
}

fn start_writer(node: &Node, gate: &Gate) -> Process {
    fs::create_dir_all(node.dir().join("DerivedData/Build")).unwrap();
    gate.admit(node.unlocked(gate.command().flags("--trap --write DerivedData/Build/build.db")))
}
