//! Who goes next.

use onelane_tests::{Build, BuildLog, Gate, Node, Process, Signal};

#[test]
fn a_hundred_and_fifty_queued_runs_each_run_once_in_order() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    // The agent must not keep the low limit on open files of the job that starts it.
    node.shell("ulimit -Sn 64; onelane run --key k -- true").finish().expect_code(0);
    let _holder = node.hold("holder", "--key k", &gate);
    let names: Vec<_> = (1..=150).map(|number| format!("run-{number}")).collect();
    let join = |name: &String| {
        let run = node.run("--key k", Build::new().logged(&log, name, "k")).spawn();
        run.wait_for_stderr("waiting");
        run
    };
    let runs: Vec<_> = names.iter().map(join).collect();
    node.wait_for_count("waiting", 150);

    gate.open();
    expect_all_succeed(runs);
    assert_eq!(log.builds("start"), names);
    log.expect_no_overlap();
    node.wait_until_idle();
}

#[test]
fn requests_for_two_keys_in_opposite_orders_never_deadlock() {
    let (node, log) = (Node::new(), BuildLog::new());
    let shapes = [("--key a --key b", "a,b"), ("--key b --key a", "b,a"), ("--key a", "a"), ("--key b", "b")];
    let start = |(index, (options, keys)): (usize, &(&str, &str))| {
        node.run(options, Build::new().logged(&log, &format!("run-{index}"), keys).lasting_ms(5)).spawn()
    };
    expect_all_succeed(shapes.iter().cycle().take(40).enumerate().map(start).collect::<Vec<_>>());
    assert_eq!(log.builds("end").len(), 40);
    log.expect_no_overlap();
}

#[test]
fn a_waiter_holds_none_of_its_keys_yet_is_not_overtaken_on_them() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let holder = node.hold("holder", "--key a", &gate);
    let large = node.enqueue("large", "--key a --key b", Build::new().logged(&log, "large", "a,b"));
    assert_eq!(node.locks(), [node.lock_dir("a")]);
    let small = node.enqueue("small", "--key b", Build::new().logged(&log, "small", "b"));
    node.expect_free("--key c");

    gate.open();
    expect_all_succeed([holder, large, small]);
    assert_eq!(log.builds("start"), ["large", "small"]);
}

#[test]
fn a_waiter_that_leaves_unblocks_those_behind_it() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key a", &gate);
    for signal in [Signal::TERM, Signal::KILL] {
        let large = node.enqueue("large", "--key a --key b", ["true"]);
        let small = node.enqueue("small", "--key b", ["true"]);
        large.signal(signal);
        small.wait().expect_code(0);
    }
}

#[test]
fn priority_goes_first_then_arrival_and_never_stops_the_holder() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let holder = node.hold("holder", "--key k --priority -9", &gate);
    let waiters = [("low", -1), ("plain-1", 0), ("high-1", 5), ("plain-2", 0), ("top", 100), ("high-2", 5)];
    let waiters = waiters.map(|(name, priority)| {
        node.enqueue(name, &format!("--key k --priority {priority}"), Build::new().logged(&log, name, "k"))
    });
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    expect_all_succeed(waiters);
    assert_eq!(log.builds("start"), ["top", "high-1", "high-2", "plain-1", "plain-2", "low"]);
}

#[test]
fn a_key_named_twice_is_one_lock() {
    Node::new().expect_free("--key k --key k --key K");
}

fn expect_all_succeed(runs: impl IntoIterator<Item = Process>) {
    for run in runs {
        run.wait().expect_outcome("ran", "", 0);
    }
}
