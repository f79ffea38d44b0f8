//! The command gets what it would have got without onelane.

use onelane_tests::{Gate, Node};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

#[test]
fn stdin_and_stdout_carry_any_bytes_and_an_uncontended_run_says_nothing() {
    let bytes: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let run = Node::new().run("--key k", ["cat"]).input(&bytes).finish();
    assert!(run.stdout_bytes == bytes, "stdout differs from stdin");
    assert_eq!((run.code, run.stderr.as_str()), (0, ""));
}

#[test]
fn a_run_that_waited_keeps_its_input_and_adds_nothing_to_stdout() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let waiter = node.run("--key k", ["sh", "-c", "cat; echo complaint >&2"]).input("input").spawn();
    waiter.wait_for_stderr("waiting");
    gate.open();
    assert_eq!(waiter.wait().expect_stderr("complaint\n").stdout, "input");
}

#[test]
fn arguments_reach_the_command_unchanged_and_meet_no_shell() {
    let words: [&[u8]; 9] = [b"a b", b"", b"$HOME", b"*", b"; false", b"--key", b"--", "é".as_bytes(), b"\xff\xfe"];
    let run = Node::new().run("--key k", ["printf", "%s|"]).args(words.map(OsStr::from_bytes)).finish();
    assert_eq!(run.stdout_bytes, [&words.join(&b'|')[..], b"|"].concat(), "{run}");
}

#[test]
fn the_command_keeps_the_jobs_variables_directory_and_umask() {
    let node = Node::new();
    let job = "mkdir sub && cd sub && umask 027 && onelane run --key k -- sh -c 'pwd -P; umask; printenv ODD'";
    let run = node.shell(job).env("ODD", OsStr::from_bytes(b"a=\xff")).finish();
    let expected = [node.dir().as_os_str().as_bytes(), b"/sub\n0027\na=\xff\n"].concat();
    assert_eq!(run.stdout_bytes, expected, "{run}");
}

#[test]
fn the_command_keeps_the_jobs_extra_descriptors() {
    let node = Node::new();
    let job = "onelane run --key k -- sh -c 'echo three >&3; echo seven >&7' 3>three 7>seven";
    node.shell(job).finish().expect_code(0);
    assert_eq!([node.read("three"), node.read("seven")], ["three\n", "seven\n"]);
}

#[test]
fn a_pipeline_ends_when_its_reader_does() {
    let node = Node::new();
    let run = node.shell("{ onelane run --key k -- yes; echo $? >code; } | head -n 1").finish();
    assert_eq!((run.stdout.as_str(), node.read("code").as_str()), ("y\n", "141\n"), "{run}");
    node.expect_free("--key k");
}

#[test]
fn a_script_without_an_interpreter_line_runs_as_under_env() {
    let node = Node::new();
    node.shell("echo 'echo built' >build; chmod +x build").finish().expect_code(0);
    node.run("--key k", ["./build"]).finish().expect_code(0).expect_stdout("built");
}

#[test]
fn a_job_with_closed_streams_still_locks_and_reports() {
    let node = Node::new();
    node.shell("onelane run --key k -- sh -c 'echo noise; echo noise >&2; exit 7' <&- >&- 2>&-")
        .finish()
        .expect_code(7);
    node.expect_free("--key k");
}

#[test]
fn a_waiter_whose_stderr_nobody_reads_any_more_still_runs() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("holder", "--key k", &gate);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let waiter = node.run("--key k", ["true"]).with(|command| command.stderr(writer)).spawn();
    reader.read_exact(&mut [0]).unwrap();
    drop(reader);
    let _overtaker = node.enqueue("overtaker", "--key k --priority 1", ["true"]);
    gate.open();
    waiter.wait().expect_outcome("ran", "", 0);
}
