//! Freezes, drains and `gate`.

use crate::steps::{Mac, macs};
use onelane_tests::{Fleet, Gate, eventually};

#[test]
fn a_freeze_lets_the_holder_finish_and_turns_everyone_else_away() {
    let fleet = Fleet::start();
    let ([a, b, c], gate) = (macs(&fleet), Gate::new());
    let holder = a.hold("holder", "--target testflight/app", &gate);
    let waiter = b.line_up("waiter", "--target testflight/app", ["true"]);
    c.ask("freeze 'TestFlight/*' --reason 'App Review is under way'");

    waiter.wait().expect_outcome("busy", "frozen", 75).expect_stderr("App Review is under way");
    b.turned_away("--target firebase --target testflight/other", "busy", "frozen", 75);
    b.turned_away("--target testflight/app --policy skip", "skipped", "frozen", 79);
    b.succeed("--target firebase --key testflight/app");
    b.ask("status").expect_stdout("TestFlight/*").expect_stdout("App Review is under way");
    gate.open();
    holder.wait().expect_outcome("ran", "", 0);

    c.refused("unfreeze testflight/app", "onelane status");
    c.ask("unfreeze 'testflight/*'");
    b.succeed("--target testflight/app");
}

#[test]
fn a_freeze_lets_an_allowed_branch_through_but_no_pull_request_of_that_name() {
    let fleet = Fleet::start();
    let ([a, b], gate) = (macs(&fleet), Gate::new());
    let _holder = a.hold("holder", "--target app", &gate);
    let hotfix = b.line_up("hotfix", "--target app --branch hotfix/login", ["true"]);
    a.ask("freeze app --reason launch --allow-branch 'hotfix/*'");
    gate.open();
    hotfix.wait().expect_outcome("ran", "", 0);

    b.turned_away("--target app --branch main", "busy", "frozen", 75);
    b.turned_away("--target app", "busy", "frozen", 75);
    let fork = [("GITHUB_ACTIONS", "true"), ("GITHUB_HEAD_REF", "hotfix/login"), ("GITHUB_REF", "refs/pull/7/merge")];
    b.run("--target app", ["true"]).envs(fork).finish().expect_outcome("busy", "frozen", 75);
    b.ask("gate app --branch hotfix/login");

    a.ask("freeze '*' --reason incident");
    b.turned_away("--target app --branch hotfix/login", "busy", "frozen", 75).expect_stderr("incident");
}

#[test]
fn a_freeze_with_an_end_lifts_itself() {
    let fleet = Fleet::start();
    let [a] = macs(&fleet);
    a.ask("freeze long --reason launch --for 1h");
    a.ask("freeze short --reason launch --for 1s");
    a.ask("gate short --wait 1m");
    a.succeed("--target short");
    a.turned_away("--target long", "busy", "frozen", 75);
}

#[test]
fn gate_says_why_a_target_is_shut_and_takes_nothing() {
    let fleet = Fleet::start();
    let ([a, linux], gate) = (macs(&fleet), Gate::new());
    linux.ask("gate app");
    let _holder = a.hold("release", "--target app", &gate);
    let held = linux.onelane("gate app --json").finish();
    assert_eq!(held.expect_code(75).expect_stderr("by release on mac-1").json()["reason"], "held");

    let waiting = linux.onelane("gate app --wait 10m").spawn();
    waiting.wait_for_stderr("by release on mac-1");
    a.ask("freeze app --reason incident");
    gate.open();
    waiting.wait_for_stderr("incident");
    a.ask("unfreeze app");
    waiting.wait().expect_code(0);
    assert_eq!(linux.ask("sequence app").stdout, "1\n");
    assert_eq!(linux.running_agent(), None);
}

#[test]
fn a_drained_node_finishes_its_runs_and_starts_no_others() {
    let fleet = Fleet::start();
    let ([a, b], gate) = (macs(&fleet), Gate::new());
    let holder = a.hold("holder", "--key archive --target app", &gate);
    let waiters = ["--key archive", "--target app"].map(|options| a.line_up("waiter", options, ["true"]));
    let drain = b.onelane("node drain mac-1 --wait --reason 'Xcode upgrade'").spawn();
    for waiter in waiters {
        waiter.wait().expect_outcome("busy", "draining", 75).expect_stderr("Xcode upgrade");
    }
    a.turned_away("--key other", "busy", "draining", 75).expect_stderr("onelane node undrain mac-1");
    b.succeed("--target other");
    b.onelane("node drain mac-1 --wait=1s").finish().expect_code(75);
    assert!(drain.is_running());

    gate.open();
    holder.wait().expect_outcome("ran", "", 0);
    drain.wait().expect_code(0);
    a.ask("agent restart");
    a.turned_away("--key other", "busy", "draining", 75);
    b.refused("node drain mac-9", "onelane node list");
    b.ask("node undrain mac-1");
    eventually("the node takes runs", || a.run("--key other --target app", ["true"]).finish().code == 0);
}
