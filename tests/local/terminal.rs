//! At a keyboard, a wrapped command behaves like a bare one.

use crate::expect_untouched;
use crate::pty::{CTRL_C, CTRL_Z, Terminal};
use onelane_tests::{Gate, Node, eventually, is_running};

/// Like `security` and `ssh`, it asks on the terminal itself, not on its streams.
const ASK: &str = "sh -c 'printf Password: >/dev/tty; read answer </dev/tty; echo got-$answer'";

#[test]
fn a_command_can_prompt_and_the_shell_gets_the_terminal_back() {
    let node = Node::new();
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k -- {ASK}"));
    answer(&mut terminal);
    terminal.expect_prompt(0);
    terminal.enter("onelane run --key k -- sh -c 'test -t 0 && test -t 1 && test -t 2 && exit 7'");
    terminal.expect_prompt(7);
}

#[test]
fn a_command_can_prompt_when_its_streams_are_redirected() {
    let node = Node::new();
    let mut terminal = Terminal::open(&node);
    for line in [format!("onelane run --key k -- {ASK} 2>&1 | cat"), format!("true | onelane run --key k -- {ASK}")] {
        terminal.enter(&line);
        answer(&mut terminal);
        terminal.expect_prompt(0);
    }
}

#[test]
fn a_script_can_prompt_inside_a_run_and_again_after_it() {
    let node = Node::new();
    std::fs::write(node.dir().join("release.sh"), format!("onelane run --key k -- {ASK}\n{ASK}\n")).unwrap();
    let mut terminal = Terminal::open(&node);
    terminal.enter("sh release.sh");
    answer(&mut terminal);
    answer(&mut terminal);
    terminal.expect_prompt(0);
}

#[test]
fn ctrl_c_cancels_the_run_and_its_workers() {
    let (node, never) = (Node::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    let build = never.command().spawning("--new-group", never.command());
    terminal.enter(&format!("onelane run --key k --grace 1h --result result -- {}", build.line()));
    eventually("the build and its worker have started", || never.arrivals().len() == 2);

    terminal.press(CTRL_C);
    terminal.expect_prompt(130);
    assert!(node.read("result").contains("cancelled"), "{}", node.read("result"));
    assert!(node.locks().is_empty() && !never.arrivals().into_iter().any(is_running));
}

#[test]
fn ctrl_c_cancels_a_run_in_a_pipeline() {
    let (node, never) = (Node::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k --grace 1h -- {} 2>&1 | cat", never.command().line()));
    let build = never.wait_for_arrival();
    terminal.press(CTRL_C);
    terminal.expect_prompt(130);
    assert!(node.locks().is_empty() && !is_running(build));
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    let (node, gate) = (Node::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k --grace 1h -- {}", gate.command().flags("--trap").line()));
    gate.wait_for_arrival();
    terminal.press(CTRL_C);
    eventually("the command gets INT", || !gate.signals().is_empty());
    node.expect_held("--key k");
    gate.open();
    terminal.expect("]$ ");
    assert_eq!(gate.signals(), [2]);
}

#[test]
fn ctrl_c_ends_a_script_and_not_only_its_current_run() {
    let (node, never) = (Node::new(), Gate::new());
    let script = format!("onelane run --key k -- {}\ntouch ran\n", never.command().line());
    std::fs::write(node.dir().join("release.sh"), script).unwrap();
    let mut terminal = Terminal::open(&node);
    terminal.enter("bash release.sh");
    never.wait_for_arrival();
    terminal.press(CTRL_C);
    terminal.expect_prompt(130);
    expect_untouched(&node);
}

#[test]
fn int_sent_to_the_wrapper_alone_does_not_reach_the_calling_script() {
    let (node, never) = (Node::new(), Gate::new());
    let run = format!("sh -c 'echo $$ >wrapper; exec onelane run --key k -- {}'", never.command().line());
    std::fs::write(node.dir().join("release.sh"), format!("trap 'touch ran' INT\n{run}\necho gave-$?\n")).unwrap();
    let mut terminal = Terminal::open(&node);
    terminal.enter("bash release.sh");
    never.wait_for_arrival();
    onelane_tests::signal(node.read("wrapper").trim().parse().unwrap(), onelane_tests::Signal::INT);
    terminal.expect("gave-130");
    terminal.expect_prompt(0);
    expect_untouched(&node);
}

#[test]
fn ctrl_z_suspends_the_run_with_its_lock_and_fg_resumes_it() {
    let node = Node::new();
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k -- {ASK}"));
    terminal.expect("Password:");
    terminal.press(CTRL_Z);
    terminal.expect("Stopped");
    terminal.expect("]$ ");
    node.expect_held("--key k");

    terminal.enter("fg");
    terminal.expect("onelane run");
    terminal.press("sesame\n");
    terminal.expect("got-sesame");
    terminal.expect_prompt(0);
}

#[test]
fn ctrl_z_suspends_a_waiter_which_is_passed_and_can_prompt_after_fg() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("release #812", "--key k", &gate);
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k -- {ASK}"));
    terminal.expect("release #812");
    terminal.press(CTRL_Z);
    terminal.expect("]$ ");
    gate.open();
    node.run("--key k", ["true"]).finish().expect_code(0);

    terminal.enter("fg");
    terminal.expect("got-$answer");
    answer(&mut terminal);
    terminal.expect_prompt(0);
}

#[test]
fn a_run_in_the_background_leaves_the_terminal_to_the_shell() {
    let (node, gate) = (Node::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k -- {} &", gate.command().exit_code(7).line()));
    terminal.expect_prompt(0);
    gate.wait_for_arrival();
    terminal.enter(ASK);
    answer(&mut terminal);
    terminal.expect_prompt(0);
    gate.open();
    terminal.enter("wait $!");
    terminal.expect_prompt(7);
}

#[test]
fn a_waiter_keeps_one_live_line_up_to_date_until_ctrl_c() {
    let (node, gate) = (Node::new(), Gate::new());
    let _holder = node.hold("release #812", "--key k", &gate);
    let mut terminal = Terminal::open(&node);
    terminal.enter("onelane run --key k -- touch ran");
    terminal.expect("release #812");
    // A line is redrawn by going back to its start and erasing, without a line feed.
    let redraws: Vec<_> = (0..4).map(|_| terminal.expect("\x1b[K")).collect();
    assert!(!redraws[2..].concat().contains('\n'), "{redraws:?}");
    assert_ne!(redraws[2], redraws[3]);

    terminal.press(CTRL_C);
    terminal.expect_prompt(130);
    node.wait_for_count("waiting", 0);
    expect_untouched(&node);
}

#[test]
fn closing_the_window_stops_the_run() {
    let (node, never) = (Node::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("onelane run --key k -- {}", never.command().line()));
    let build = never.wait_for_arrival();
    drop(terminal);
    node.wait_until_idle();
    assert!(!is_running(build));
}

#[test]
fn stopping_a_run_spares_the_shells_other_jobs() {
    let (node, neighbour, never) = (Node::new(), Gate::new(), Gate::new());
    let mut terminal = Terminal::open(&node);
    terminal.enter(&format!("{} &", neighbour.command().flags("--trap").line()));
    terminal.expect_prompt(0);
    let pid = neighbour.wait_for_arrival();
    terminal.enter(&format!("onelane run --key k --max-runtime 100ms --grace 100ms -- {}", never.command().line()));
    terminal.expect_prompt(81);
    assert!(is_running(pid) && neighbour.signals().is_empty());
}

#[track_caller]
fn answer(terminal: &mut Terminal) {
    terminal.expect("Password:");
    terminal.press("sesame\n");
    terminal.expect("got-sesame");
}
