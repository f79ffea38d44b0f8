//! Exit codes, `--result` and GitHub's step outputs.

use onelane_tests::{Build, Gate, Node};
use serde_json::{Value, json};
use std::time::{Duration, SystemTime};

#[test]
fn the_commands_exit_code_is_passed_on_even_if_it_is_one_of_ours() {
    let node = Node::new();
    for code in [0, 1, 2, 65, 75, 79, 80, 81, 125, 126, 127, 130, 255] {
        let run = node.run("--key k --skip-exit-code 0", Build::new().exit_code(code)).finish();
        run.expect_outcome("ran", "", code);
    }
}

#[test]
fn a_command_that_a_signal_ends_gives_128_plus_its_number() {
    let node = Node::new();
    for (name, code) in [("TERM", 143), ("KILL", 137), ("INT", 130), ("PIPE", 141)] {
        node.run("--key k", ["sh", "-c", &format!("kill -{name} $$")]).finish().expect_outcome("ran", "", code);
    }
}

#[test]
fn a_run_past_its_time_limit_is_stopped() {
    let (node, never) = (Node::new(), Gate::new());
    node.run("--key k --max-runtime 200ms", never.command()).finish().expect_outcome("cancelled", "max_runtime", 81);
    node.expect_free("--key k --max-runtime 1h");
}

#[test]
fn the_time_limit_does_not_count_the_wait() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let waiter = node.enqueue("waiter", "--key k --max-runtime 5s", ["true"]);
    node.run("--key k --wait 5500ms", ["true"]).finish().expect_code(75);
    gate.open();
    waiter.wait().expect_outcome("ran", "", 0);
}

#[test]
fn the_result_of_a_plain_run_has_the_id_that_its_command_got() {
    let node = Node::new();
    let run = node.run("--key k", ["printenv", "ONELANE_RUN_ID"]).finish();
    let expected = json!({
        "run_id": run.stdout.trim(), "outcome": "ran", "reason": null, "exit_code": 0, "waited_ms": 0, "blockers": [],
    });
    expect_fields(&run.result, &expected);
}

#[test]
fn the_result_says_all_about_the_blocker() {
    let (node, gate) = (Node::named("mac-07"), Gate::new());
    let options = "--key client-release-archive --commit 3fa9c1e --job-url https://ci.example.com/runs/812";
    let _holder = node.hold("release #812", options, &gate);
    let result = node.run("--key client-release-archive --policy skip", ["true"]).finish().result;

    expect_fields(&result, &json!({"outcome": "skipped", "reason": "held", "exit_code": 79, "waited_ms": 0}));
    let blocker = json!({
        "run_id": node.run_id("release #812"), "resource": "key:client-release-archive", "node": "mac-07",
        "job": "release #812", "job_url": "https://ci.example.com/runs/812", "commit": "3fa9c1e",
    });
    expect_fields(&result["blockers"][0], &blocker);
    let since = humantime::parse_rfc3339(result["blockers"][0]["since"].as_str().unwrap()).unwrap();
    assert!(SystemTime::now().duration_since(since).unwrap() < Duration::from_secs(600));
}

#[test]
fn a_run_that_waited_and_ran_says_for_whom_and_how_long() {
    let (node, gate) = (Node::new(), Gate::new());
    let holder = node.hold("holder", "--key k", &gate);
    let waiter = node.enqueue("waiter", "--key k", ["true"]);
    gate.open();
    let result = waiter.wait().expect_code(0).result.clone();
    assert_eq!(result["blockers"][0]["run_id"], holder.wait().run_id());
    assert!(result["waited_ms"].as_u64() > Some(0), "{result}");
}

#[test]
fn a_result_file_from_an_earlier_run_is_replaced_whole() {
    let node = Node::new();
    std::fs::write(node.dir().join("result.json"), "x".repeat(10_000)).unwrap();
    node.onelane("run --key k --result result.json -- false").finish().expect_code(1);
    assert_eq!(serde_json::from_str::<Value>(&node.read("result.json")).unwrap()["exit_code"], 1);
}

#[test]
fn a_killed_wrapper_leaves_no_earlier_success_in_its_result_file() {
    let (node, gate) = (Node::new(), Gate::new());
    node.onelane("run --key k --result result.json -- true").finish().expect_code(0);
    gate.admit(node.onelane("run --key k --result result.json --").args(gate.command())).kill();
    assert!(!node.read("result.json").contains("\"ran\""));
}

#[test]
fn on_github_the_outcome_and_reason_are_added_to_the_steps_outputs() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let outputs = node.dir().join("outputs");
    for (options, expected) in
        [("--key k", ["outcome=skipped", "reason=held"]), ("--key j", ["outcome=ran", "reason="])]
    {
        std::fs::write(&outputs, "earlier=kept\n").unwrap();
        let step = node.onelane(&format!("run {options} --policy skip -- true"));
        step.env("GITHUB_ACTIONS", "true").env("GITHUB_OUTPUT", &outputs).finish();
        let written = node.read(&outputs);
        for line in expected.into_iter().chain(["earlier=kept"]) {
            assert!(written.lines().any(|found| found == line), "no {line} in {written}");
        }
    }
}

#[track_caller]
fn expect_fields(found: &Value, expected: &Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(name), Some(value), "{name} in {found}");
    }
}
