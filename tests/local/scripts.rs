//! onelane and hand-written `mkdir` locks exclude each other, in both directions.

use crate::{TOUCH, expect_untouched};
use onelane_tests::{Build, BuildLog, Gate, Node};
use std::fs;

#[test]
fn a_script_is_turned_away_while_a_run_holds_its_key() {
    let node = Node::new();
    for key in ["client-release-archive", "Client_Release.v2"] {
        let gate = Gate::new();
        let holder = node.hold("release #812", &format!("--key {key}"), &gate);
        node.shell_lock(key, TOUCH).finish().expect_code(75).expect_stderr("release #812");
        gate.open();
        holder.wait().expect_code(0);
        node.shell_lock(key, ["true"]).finish().expect_code(0);
    }
    expect_untouched(&node);
}

#[test]
fn a_run_waits_for_a_script_and_starts_when_that_ends() {
    let (node, gate, log) = (Node::new(), Gate::new(), BuildLog::new());
    let script = gate.admit(node.shell_lock("k", gate.command().logged(&log, "script", "k")));
    node.expect_held("--key k");
    let waiter = node.enqueue("second", "--key k", Build::new().logged(&log, "run", "k"));
    assert_eq!(node.wait_for_count("foreign", 1)[0]["resources"][0], "key:k");

    gate.open();
    script.wait().expect_code(0);
    waiter.wait().expect_outcome("ran", "", 0);
    assert_eq!(log.builds("start"), ["script", "run"]);
    log.expect_no_overlap();
}

#[test]
fn a_script_that_spells_the_key_in_another_case_still_blocks_a_run() {
    let (node, gate) = (Node::new(), Gate::new());
    let _script = gate.admit(node.shell_lock("Archive", gate.command()));
    node.expect_held("--key Archive");
    node.expect_held("--key archive");
    gate.open();
}

#[test]
fn a_scripts_token_is_never_shown() {
    let (node, gate) = (Node::new(), Gate::new());
    let _script = gate.admit(node.shell_lock("k", gate.command()));
    let owner = node.read(node.lock_dir("k").join("owner"));
    let token = owner.lines().find_map(|line| line.strip_prefix("token=")).unwrap();

    let mut shown = node.expect_held("--key k").to_string();
    for report in ["status", "status --json", "reap --dry-run", "reap --dry-run --json", "history --json"] {
        shown += &node.onelane(report).finish().expect_code(0).to_string();
    }
    shown += &node.agent_log();
    assert!(!shown.contains(token), "{shown}");
    gate.open();
}

#[test]
fn a_token_is_hidden_wherever_on_a_line_a_script_puts_it() {
    let node = Node::new();
    let lines = ["job=nightly token=", "job=nightly\ttoken=", "commit=abc;token=", "job=nightly,TOKEN=", " token = "];
    for (index, line) in lines.iter().enumerate() {
        let lock = node.lock_dir(&format!("k{index}"));
        fs::create_dir_all(&lock).unwrap();
        fs::write(lock.join("owner"), format!("{line}hidden-token\npid=1\n")).unwrap();
        let refused = node.expect_held(&format!("--key k{index}"));
        assert!(!refused.to_string().contains("hidden-token"), "{refused}");
    }
    assert!(!node.status().to_string().contains("hidden-token"));
    node.onelane("agent stop").finish().expect_code(0);
    node.launch("grep").words("-rlF -D skip hidden-token").arg(node.home()).finish().expect_code(1);
}

#[test]
fn a_lock_is_held_whatever_its_owner_file_looks_like() {
    let node = Node::new();
    let huge = "x".repeat(8 << 20);
    let owners: [Option<&[u8]>; 6] = [
        None,
        Some(b""),
        Some(b"\xff\xfe\0\0pid=\0"),
        Some(b"\xef\xbb\xbftoken=hidden-token\r\npid=1\r\n"),
        Some(b"pid=-1\nstarted=never\njob=\x1b[2Jwiped\n"),
        Some(huge.as_bytes()),
    ];
    for (index, owner) in owners.into_iter().enumerate() {
        let lock = node.lock_dir(&format!("k{index}"));
        fs::create_dir_all(&lock).unwrap();
        owner.into_iter().for_each(|owner| fs::write(lock.join("owner"), owner).unwrap());
        let stderr = node.expect_held(&format!("--key k{index}")).stderr;
        assert!(stderr.len() < 4096 && !stderr.contains('\x1b') && !stderr.contains("hidden-token"), "{stderr}");
        assert!(lock.is_dir());
    }
}

#[test]
fn a_request_that_a_script_blocks_keeps_none_of_its_other_keys() {
    let (node, gate) = (Node::new(), Gate::new());
    let _script = gate.admit(node.shell_lock("m", gate.command()));
    let waiter = node.enqueue("all", "--key a --key m --key z", ["true"]);
    assert_eq!(node.locks(), [node.lock_dir("m")]);
    gate.open();
    waiter.wait().expect_code(0);
}

#[test]
fn scripts_and_runs_that_race_for_one_key_never_overlap() {
    const TURNS: usize = 15;
    let (node, log) = (Node::new(), BuildLog::new());
    let build = |name: String| Build::new().logged(&log, &name, "k").lasting_ms(5);
    let (node, build) = (&node, &build);
    std::thread::scope(|scope| {
        for racer in 0..2 {
            scope.spawn(move || {
                for turn in 0..TURNS {
                    node.run("--key k", build(format!("run-{racer}-{turn}"))).finish().expect_code(0);
                }
            });
            scope.spawn(move || {
                for turn in 0..TURNS {
                    let attempt = || node.shell_lock("k", build(format!("script-{racer}-{turn}"))).finish().code;
                    onelane_tests::eventually("the script gets its turn", || attempt() == 0);
                }
            });
        }
    });
    assert_eq!(log.builds("end").len(), 4 * TURNS);
    log.expect_no_overlap();
    node.wait_until_idle();
}
