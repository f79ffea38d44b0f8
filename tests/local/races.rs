//! A run that gives up just as it is granted either runs or does not, says
//! which, and leaves no holder behind.

use onelane_tests::{Build, BuildLog, Finished, Gate, Node, Signal};
use std::thread::sleep;
use std::time::Duration;

const ROUNDS: u64 = 20;

#[test]
fn a_time_out_racing_a_grant_leaves_no_holder() {
    let (node, log) = (Node::new(), BuildLog::new());
    let mut ends = Vec::new();
    for round in 0..ROUNDS {
        let gate = Gate::new();
        let holder = node.hold("holder", "--key k", &gate);
        let start = |wait_ms| {
            let name = format!("{round}-{wait_ms}");
            let build = Build::new().logged(&log, &name, "k");
            (node.run(&format!("--key k --wait {wait_ms}ms"), build).spawn(), name)
        };
        let waiters = [20, 30, 40, 50].map(start);
        // The sleep sweeps the release across the deadlines.
        sleep(Duration::from_millis(3 * round));
        gate.open();
        holder.wait().expect_code(0);
        ends.extend(waiters.map(|(waiter, name)| (waiter.wait(), name)));
        node.expect_free("--key k");
    }

    let started = log.builds("start");
    for (end, name) in ends {
        if started.contains(&name) {
            end.expect_outcome("ran", "", 0);
        } else {
            end.expect_outcome("busy", "wait_timeout", 75);
        }
    }
    assert_eq!(log.overlaps(|_| 1), []);
    node.wait_until_idle();
}

#[test]
fn a_signal_racing_a_grant_leaves_no_holder() {
    race_a_grant(Signal::TERM, |end| _ = end.expect_outcome("cancelled", "signal", 143));
}

#[test]
fn a_kill_racing_a_grant_leaves_no_holder() {
    race_a_grant(Signal::KILL, |end| assert_eq!(end.signal, Some(9), "{end}"));
}

#[test]
fn a_signal_during_start_up_leaves_no_holder() {
    let (node, never) = (Node::new(), Gate::new());
    node.expect_free("--key k");
    for round in 0..2 * ROUNDS {
        let run = node.run("--key k", never.command()).spawn();
        sleep(Duration::from_micros(400 * round));
        run.signal(Signal::TERM);
        run.wait().expect_code(143);
    }
    node.wait_until_idle();
    assert!(!never.arrivals().into_iter().any(onelane_tests::is_running));
}

/// Sends `signal` to a waiter from just before its turn to just after. Its command would never end by itself.
fn race_a_grant(signal: Signal, check: impl Fn(Finished)) {
    let (node, log, never) = (Node::new(), BuildLog::new(), Gate::new());
    for round in 0..ROUNDS {
        let gate = Gate::new();
        let holder = node.hold("holder", "--key k", &gate);
        let racer = node.run("--key k", never.command().logged(&log, &format!("racer-{round}"), "k")).spawn();
        racer.wait_for_stderr("waiting");
        let next = node.run("--key k", Build::new().logged(&log, &format!("next-{round}"), "k")).spawn();
        next.wait_for_stderr("waiting");

        gate.open();
        sleep(Duration::from_micros(40 * round * round));
        racer.signal(signal);
        check(racer.wait());
        holder.wait().expect_code(0);
        next.wait().expect_code(0);
    }
    node.wait_until_idle();
    assert!(!never.arrivals().into_iter().any(onelane_tests::is_running));
    log.expect_no_overlap();
}
