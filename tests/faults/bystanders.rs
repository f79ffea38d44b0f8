//! What is not the run's is never signalled.

use crate::{journal, kill_together};
use onelane_tests::{Build, Gate, Node, Signal, is_running, signal};

#[test]
fn the_jobs_other_processes_and_other_runs_are_left_alone() {
    let (node, never, gate) = (Node::new(), Gate::new(), Gate::new());
    let bystander = gate.command().flags("--trap");
    let other_run = node.hold_with("other", "--key other", &gate, bystander.clone());
    // One shares the wrapper's parent, group, session, directory and streams; one starts after the run.
    let job = format!(
        "{} & onelane run --key k --job old --grace 50ms -- {}; wait",
        bystander.line(),
        never.command().flags("--trap").line()
    );
    let _job = never.admit(node.shell(&job));
    let _later = gate.admit(node.unlocked(bystander));
    onelane_tests::eventually("every bystander is ready", || gate.arrivals().len() == 3);

    node.onelane("cancel").arg(node.run_id("old")).finish().expect_code(0);
    node.run("--key k", ["true"]).finish().expect_code(0);
    assert!(!is_running(never.wait_for_arrival()));
    assert!(gate.arrivals().into_iter().all(is_running) && gate.signals().is_empty());
    gate.open();
    other_run.wait().expect_outcome("ran", "", 0);
}

#[test]
fn a_process_that_only_mentions_the_run_id_is_left_alone() {
    let (node, never, gate) = (Node::new(), Gate::new(), Gate::new());
    let old = node.hold_with("old", "--key k --grace 50ms", &never, never.command().flags("--trap"));
    let assignment = format!("ONELANE_RUN_ID={}", node.run_id("old"));
    let watcher = node.unlocked(gate.command().flags("--trap").spawning("", ["true", &assignment]));
    let watcher = gate.admit(watcher.env("NOTE", &assignment).env("LAST_ONELANE_RUN_ID", node.run_id("old")));

    old.signal(Signal::TERM);
    old.wait().expect_code(143);
    assert!(watcher.is_running() && gate.signals().is_empty());
    gate.open();
}

#[test]
fn a_process_that_reuses_a_members_pid_is_left_alone() {
    let (node, never, gate) = (Node::new(), Gate::new(), Gate::new());
    let old = node.hold_with("old", "--key k --grace 50ms", &never, never.command());
    kill_together(&node, &[&old]);
    signal(never.wait_for_arrival(), Signal::KILL);

    // Start times are counted in hundredths of a second, and no real pid comes round within one.
    node.unlocked(Build::new().lasting_ms(20)).finish();
    // Like the command, the heir leads a group and a session, with another process in them.
    let heir = gate.admit(node.unlocked(gate.command().flags("--trap").spawning("", gate.command().flags("--trap"))));
    onelane_tests::eventually("the heir's child is ready", || gate.arrivals().len() == 2);
    journal::rewrite_runs(&node, |run| {
        let open = run.open.as_mut().unwrap();
        let processes = run.members.iter_mut().chain(&mut open.command).chain(&mut open.wrapper);
        processes.for_each(|process| process.pid = heir.pid());
    });

    node.run("--key k", ["true"]).finish().expect_outcome("ran", "", 0);
    assert!(gate.arrivals().into_iter().all(is_running) && gate.signals().is_empty());
    gate.open();
}
