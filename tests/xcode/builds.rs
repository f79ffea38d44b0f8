//! Builds that share folders, and builds that do not.

use crate::{folder, mac};
use onelane_tests::{Build, BuildLog, Gate, Signal, eventually};
use std::ffi::OsStr;
use std::os::unix::{ffi::OsStrExt, fs::symlink};

const BUILD: [&str; 4] = ["xcodebuild", "-scheme", "App", "build"];

#[test]
fn eight_duplicate_triggers_collide_without_onelane() {
    let gate = Gate::new();
    let node = mac().env("WORK", gate.command().line());
    let builds = [(); 8].map(|()| node.shell(&BUILD.join(" ")).spawn());
    eventually("seven have failed", || {
        builds.iter().filter(|b| b.stderr().contains("database is locked")).count() == 7
    });
    gate.open();
    assert_eq!(builds.iter().filter(|build| build.wait().code == 65).count(), 7);
}

#[test]
fn eight_duplicate_triggers_take_turns_with_onelane() {
    let (node, log, gate) = (mac(), BuildLog::new(), Gate::new());
    let work = |n: usize| Build::new().logged(&log, &n.to_string(), "dd").gated(&gate).lasting_ms(20).line();
    let builds: [_; 8] = std::array::from_fn(|n| node.run("", BUILD).env("WORK", work(n)).spawn());
    node.wait_for_count("waiting", 7);
    gate.open();
    builds.iter().for_each(|build| _ = build.wait().expect_outcome("ran", "", 0));
    assert_eq!(log.builds("end").len(), 8);
    log.expect_no_overlap();
}

#[test]
fn eight_separate_checkouts_build_side_by_side() {
    let gate = Gate::new();
    let node = mac().env("WORK", gate.command().line());
    let builds: [_; 8] = std::array::from_fn(|n| {
        let project = folder(&node, &format!("checkout {n}/App.xcodeproj"));
        node.run("", BUILD).current_dir(project.with_file_name("")).spawn()
    });
    eventually("all eight build at once", || gate.arrivals().len() == 8);
    gate.open();
    builds.iter().for_each(|build| _ = build.wait().expect_outcome("ran", "", 0));
}

#[test]
fn the_next_build_waits_for_the_workers_of_a_cancelled_one() {
    let (node, log, gate) = (mac(), BuildLog::new(), Gate::new());
    let work = |name| Build::new().logged(&log, name, "dd");
    let old = node.run("", BUILD).env("WORK", work("old").gated(&gate).line()).spawn();
    gate.wait_for_arrival();
    let new = node.run("", BUILD).env("WORK", work("new").lasting_ms(100).line()).spawn();
    node.wait_for_count("waiting", 1);
    old.signal(Signal::TERM);
    new.wait().expect_outcome("ran", "", 0);
    log.expect_no_overlap();
}

#[test]
fn a_path_conflicts_with_its_other_spellings_ancestors_and_descendants() {
    let (node, gate) = (mac(), Gate::new());
    symlink("out", node.dir().join("link")).unwrap();
    let _holder = node.hold("holder", "--path out/app", &gate);
    for flags in ["--path link/app/", "--path x/../out/./app", "--path out", "--read .", "--read link/app/deep"] {
        node.expect_held(flags);
    }
    node.expect_free("--path out/app2");
    assert!(!node.dir().join("out").exists());
}

#[test]
fn readers_share_and_do_not_starve_a_writer() {
    let (node, gate) = (mac(), Gate::new());
    let readers = ["a", "b"].map(|job| node.hold(job, "--read dd/Products", &gate));
    let writer = node.enqueue("writer", "--path dd", ["sh", "-c", "echo writer >> order"]);
    let late = node.enqueue("late", "--read dd/Products", ["sh", "-c", "echo reader >> order"]);
    gate.open();
    readers.iter().chain([&writer, &late]).for_each(|run| _ = run.wait().expect_code(0));
    assert_eq!(node.read("order"), "writer\nreader\n");
}

#[test]
fn spaces_accents_and_bytes_that_are_not_utf8_reach_the_command_unchanged() {
    let node = mac();
    let words = [&b"my dd"[..], "caf\u{e9} cafe\u{301}".as_bytes(), b"\xff\xfe", b"", b"$HOME *", b"\xff{simulator}"];
    let run = node.onelane("run --simulator 'Apple TV' --path").arg(OsStr::from_bytes(b"out\xff"));
    let run = run.args(["--", "printf", "%s\\0"]).args(words.map(OsStr::from_bytes)).finish();
    let last = [b"\xff", crate::UDID.as_bytes(), b"121A\0"].concat();
    assert_eq!(run.expect_code(0).stdout_bytes, [words[..5].join(&0), last].join(&0));
}
