//! `deploy/quickstart`, as a newcomer runs it.

use onelane_tests::{Finished, Launch, Process, Signal, binary, eventually, get, repository, scratch};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

#[test]
fn it_plays_each_policy_whatever_the_caller_has_set_and_leaves_nothing() {
    let caller = scratch();
    let played = quickstart()
        .current_dir(caller.path())
        .envs(["HOME", "ONELANE_HOME", "ONELANE_LOCK_ROOT"].map(|name| (name, caller.path())))
        .envs([("GITHUB_ACTIONS", "true"), ("GITHUB_RUN_NUMBER", "7"), ("ONELANE_OFFLINE_LIMIT", "never")])
        .env("GITHUB_OUTPUT", caller.path().join("output"))
        .finish();
    played.expect_code(0).expect_stdout("the same work succeeded").expect_stdout("dashboard");
    let outcomes = played.stdout.lines().filter_map(|line| line.strip_prefix("mac-0")?.split_once(": "));
    let (ran, duplicate, newer, held) =
        ("ran, exit 0", "skipped (duplicate)", "superseded (newer_run)", "skipped (held)");
    assert_eq!(
        outcomes.map(|(_, outcome)| outcome).collect::<Vec<_>>(),
        [ran, duplicate, duplicate, newer, newer, ran, ran, held, held]
    );
    assert_eq!(played.stderr, "");
    assert_eq!(fs::read_dir(caller.path()).unwrap().count(), 0);
    expect_nothing_left(&played.stdout);
}

#[test]
fn ctrl_c_in_the_middle_leaves_nothing() {
    let script = quickstart().spawn();
    script.wait_for_stdout("== 2.");
    script.signal_group(Signal::INT);
    let Finished { stdout, .. } = script.wait().expect_code(130).clone();
    expect_nothing_left(&stdout);
}

#[test]
fn at_a_terminal_the_dashboard_stays_up_until_enter() {
    let (script, terminal) = at_a_terminal(quickstart());
    let (mut lines, mut shown) = (BufReader::new(&terminal).lines(), String::new());
    let url = loop {
        let line = lines.next().and_then(Result::ok).unwrap_or_else(|| panic!("no dashboard was offered\n{shown}"));
        shown += &format!("{line}\n");
        if let Some((_, url)) = line.split_once("The dashboard shows it too: ") {
            break url.to_owned();
        }
    };
    let history = get(&format!("{url}runs"), &[]).unwrap();
    assert!(history.body.contains("schedule #303"), "{history:?}");
    (&terminal).write_all(b"\n").unwrap();
    // On macOS a process cannot exit until its terminal has been read.
    lines.map_while(Result::ok).for_each(drop);
    script.wait().expect_code(0);
    expect_nothing_left(&shown);
}

fn quickstart() -> Launch {
    Launch::new(repository().join("deploy/quickstart")).env("ONELANE_BIN_DIR", binary("onelane").parent().unwrap())
}

fn at_a_terminal(launch: Launch) -> (Process, File) {
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let path = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
    let open = || File::options().read(true).write(true).open(&path).unwrap();
    (launch.with(|command| command.stdin(open()).stdout(open())).spawn(), terminal.into())
}

/// Everything that it starts has its scratch folder in its arguments or its environment, or is its coordinator's.
fn expect_nothing_left(output: &str) {
    let folder = output.split_whitespace().find(|word| word.starts_with("/tmp/onelane.")).expect("it names its folder");
    assert!(!Path::new(folder).exists(), "{folder} is left");
    let processes = || Launch::new("ps").arg("axeww").finish().expect_code(0).stdout.clone();
    eventually("its processes are gone", || !processes().contains(folder));
}
