//! `status`, `cancel` and `check`.

use crate::{TOUCH, expect_untouched};
use onelane_tests::{Gate, Node, is_running};
use serde_json::json;

const UNKNOWN_RUN: &str = "00000000-0000-4000-8000-000000000001";

#[test]
fn status_of_an_unused_machine_is_empty_and_healthy() {
    let node = Node::new();
    assert_eq!(node.status()["runs"], json!([]));
    node.onelane("status --unhealthy").finish().expect_code(0);
}

#[test]
fn status_lists_holders_then_waiters_in_their_order() {
    let (node, gate) = (Node::named("mac-07"), Gate::new());
    let holder = node.hold("holder", "--key a --key b", &gate);
    let _late = node.enqueue("patient", "--key a", ["true"]);
    let _early = node.enqueue("urgent", "--key a --priority 1", ["true"]);

    let status = node.status();
    let row = |run: &serde_json::Value| json!([run["job"], run["state"], run["resources"], run["node"]]);
    let expected = [
        json!(["holder", "holding", ["key:a", "key:b"], "mac-07"]),
        json!(["urgent", "waiting", ["key:a"], "mac-07"]),
        json!(["patient", "waiting", ["key:a"], "mac-07"]),
    ];
    assert_eq!(status["runs"].as_array().unwrap().iter().map(row).collect::<Vec<_>>(), expected);
    let text = node.onelane("status").finish();
    for part in ["key:a", "holder", "urgent", "patient"] {
        text.expect_stdout(part);
    }
    node.onelane("status --unhealthy").finish().expect_code(0);

    gate.open();
    assert_eq!(status["runs"][0]["run_id"], holder.wait().run_id());
}

#[test]
fn status_of_one_resource_leaves_out_the_rest() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holders = [node.hold("on-a", "--key a", &gate), node.hold("on-b", "--key b", &gate)];
    let runs = |resource| node.onelane("status --json").arg(resource).finish().expect_code(0).json()["runs"].take();
    assert_eq!(runs("key:B").as_array().unwrap().iter().map(|run| &run["job"]).collect::<Vec<_>>(), ["on-b"]);
    assert_eq!(runs("key:c"), json!([]));
}

#[test]
fn cancel_stops_a_holder_and_the_next_run_starts() {
    let (node, never) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &never);
    let next = node.enqueue("next", "--key k", ["true"]);
    node.onelane("cancel").arg(node.run_id("holder")).finish().expect_code(0);
    holder.wait().expect_outcome("cancelled", "operator", 81);
    assert!(!is_running(never.wait_for_arrival()));
    next.wait().expect_code(0);
}

#[test]
fn cancel_ends_a_waiter_alone() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    let waiter = node.enqueue("waiter", "--key k", TOUCH);
    node.onelane("cancel").arg(node.run_id("waiter")).finish().expect_code(0);
    waiter.wait().expect_outcome("cancelled", "operator", 81);
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    expect_untouched(&node);
}

#[test]
fn cancel_stops_even_a_protected_run() {
    let (node, never) = (Node::new(), Gate::new());
    let upload = format!("onelane protect && {}", never.command().line());
    let run = node.hold_with("upload", "--key k --policy supersede --group g", &never, ["sh", "-c", &upload]);
    node.onelane("cancel").arg(node.run_id("upload")).finish().expect_code(0);
    run.wait().expect_outcome("cancelled", "operator", 81);
}

#[test]
fn cancel_of_an_ended_unknown_or_malformed_run_fails() {
    let node = Node::new();
    let ended = node.run("--key k", ["true"]).finish().run_id();
    for (id, code) in [(ended.as_str(), 1), (UNKNOWN_RUN, 1), ("812", 2)] {
        node.onelane("cancel").arg(id).finish().expect_code(code).expect_stderr(id);
    }
}

#[test]
fn check_and_protect_succeed_only_inside_a_live_run() {
    let node = Node::new();
    for verb in ["check", "protect"] {
        let ended = node.run("--key k", ["onelane", verb]).finish().expect_outcome("ran", "", 0).run_id();
        for id in [&ended, UNKNOWN_RUN] {
            node.onelane(verb).env("ONELANE_RUN_ID", id).finish().expect_code(1);
        }
        let outside = node.onelane(verb).finish();
        assert_ne!(outside.expect_stderr("ONELANE_RUN_ID").code, 0);
    }
}

#[test]
fn check_fails_once_another_job_has_taken_the_lock_directory() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let check = node.onelane("check").env("ONELANE_RUN_ID", node.run_id("holder"));
    std::fs::write(node.lock_dir("k").join("owner"), "token=of-another-job\npid=1\n").unwrap();
    check.finish().expect_code(1);
}
