//! An operator frees a foreign lock, with a reason, and never a healthy one.

use crate::dirty_resources;
use onelane_tests::{Gate, NO_PID, Node};
use std::time::Duration;

#[test]
fn recover_frees_a_foreign_lock_and_records_why() {
    let node = Node::new();
    node.plant_lock("k", NO_PID, Duration::ZERO);
    let waiter = node.enqueue("waiter", "--key k", ["printenv", "ONELANE_DIRTY"]);
    node.onelane("recover key:k --reason 'the runner was rebuilt'").finish().expect_code(0);
    waiter.wait().expect_outcome("ran", "", 0).expect_stdout("key:k");
    node.onelane("history").finish().expect_stdout("recover").expect_stdout("the runner was rebuilt");
}

#[test]
fn recover_frees_a_foreign_lock_that_nobody_waits_for() {
    let node = Node::new();
    std::fs::create_dir_all(node.lock_dir("k")).unwrap();
    node.onelane("recover key:k --reason 'it has no owner'").finish().expect_code(0);
    assert_eq!(dirty_resources(&node, "--key k --wait 0"), "key:k");
}

#[test]
fn cancel_does_not_free_a_foreign_lock() {
    let node = Node::new();
    let lock = node.plant_lock("k", NO_PID, Duration::ZERO);
    let id = node.wait_for_count("foreign", 1)[0]["run_id"].as_str().unwrap().to_owned();
    node.onelane("cancel").arg(id).finish().expect_code(1).expect_stderr("recover");
    assert!(lock.is_dir());
}

#[test]
fn recover_needs_a_reason() {
    let node = Node::new();
    let lock = node.plant_lock("k", NO_PID, Duration::ZERO);
    for words in ["recover key:k", "recover key:k --reason ''"] {
        node.onelane(words).finish().expect_code(2).expect_stderr("reason");
    }
    assert!(lock.is_dir());
}

#[test]
fn recover_refuses_a_healthy_holder_a_waiter_and_a_free_key() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    let waiter = node.enqueue("waiter", "--key k", ["true"]);
    let recover = |subject: &str| node.onelane("recover --reason impatient").arg(subject).finish();
    recover(&node.run_id("holder")).expect_code(1).expect_stderr("cancel");
    for subject in ["key:k", &node.run_id("waiter"), "key:free"] {
        recover(subject).expect_code(1);
    }
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    waiter.wait().expect_outcome("ran", "", 0);
}
