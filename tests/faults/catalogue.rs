//! Each misbehaving build meets each fault, with and without the agent reading
//! environments, which macOS does not always allow. In every cell a second run is
//! waiting, and no write of the old build may follow that one's start.

use onelane_tests::{Build, BuildLog, Gate, Node, Process, Signal, eventually, is_running, signal};
use std::io::{PipeReader, Read};
use std::sync::Mutex;
use std::thread;

/// How many cells of one fault run at once.
const LANES: usize = 3;

/// A main process and perhaps a worker. Every process writes to the log and holds stdout.
struct Misbehaviour {
    name: &'static str,
    main: &'static str,
    worker: Option<Worker>,
}

struct Worker {
    /// What it sheds of the marks by which a run's processes are found.
    sheds: &'static str,
    /// It is started through a process that exits at once, so it is nobody's descendant.
    orphan: bool,
    flags: &'static str,
}

const IGNORES_SIGNALS: &str = "--trap";
const ALL_BUT_THE_ENVIRONMENT: &str = "--new-session --no-descriptors";

const CATALOGUE: [Misbehaviour; 12] = [
    alone("obeys signals", ""),
    alone("ignores signals", IGNORES_SIGNALS),
    child("child in the same group", "", IGNORES_SIGNALS),
    child("Xcode task: own group, no descriptors", "--new-group --no-descriptors", ""),
    child("child in its own session", "--new-session", IGNORES_SIGNALS),
    child("child that closes descriptors", ALL_BUT_THE_ENVIRONMENT, ""),
    child("child that clears its environment", "--new-session --no-environment", ""),
    child("child that sheds every mark", "--new-session --no-descriptors --no-environment", IGNORES_SIGNALS),
    orphan("orphan known by its session", "--new-group --no-descriptors --no-environment", IGNORES_SIGNALS),
    orphan("orphan known by its descriptor", "--new-session --no-environment", IGNORES_SIGNALS),
    orphan("orphan known by its environment", ALL_BUT_THE_ENVIRONMENT, IGNORES_SIGNALS),
    orphan("relay of short-lived orphans", "--new-group", "--trap --relay --ms 30 --new-group"),
];

#[derive(Clone, Copy)]
enum Fault {
    SignalWrapper(Signal),
    KillWrapper,
    StopWrapper,
    KillAgent,
    KillBoth,
}

macro_rules! faults {
    ($($name:ident: $fault:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn lets_no_build_overlap_the_next() {
                meet_catalogue($fault, true);
            }

            #[test]
            fn lets_no_build_overlap_the_next_when_environments_are_hidden() {
                meet_catalogue($fault, false);
            }
        }
    )*};
}

faults! {
    term_of_the_wrapper: Fault::SignalWrapper(Signal::TERM),
    int_of_the_wrapper: Fault::SignalWrapper(Signal::INT),
    hup_of_the_wrapper: Fault::SignalWrapper(Signal::HUP),
    kill_of_the_wrapper: Fault::KillWrapper,
    stop_of_the_wrapper: Fault::StopWrapper,
    kill_of_the_agent: Fault::KillAgent,
    kill_of_both: Fault::KillBoth,
}

/// The documented limit, which also shows that the cells can fail.
#[test]
fn an_orphan_that_sheds_every_mark_unseen_escapes_and_the_checker_says_so() {
    let (node, log, gate, worker_gate) = (Node::new(), BuildLog::new(), Gate::new(), Gate::new());
    let worker = worker_gate.command().logged(&log, "old", "k");
    let escape = Build::new().spawning("--new-session --no-descriptors --no-environment", worker);
    let script = format!("{}; {}; touch escaped", gate.command().line(), escape.line());
    let old = node.hold_with("old", "--key k", &gate, ["sh", "-c", &script]);

    unseen(&node, || {
        gate.open();
        worker_gate.wait_for_arrival();
        eventually("the worker is an orphan", || node.dir().join("escaped").exists());
    });
    old.wait().expect_code(0);
    node.run("--key k", Build::new().logged(&log, "next", "k")).finish().expect_code(0);
    eventually("the checker sees the overlap", || !log.overlaps(|_| 1).is_empty());
}

fn meet_catalogue(fault: Fault, read_environments: bool) {
    let findable = |build: &&Misbehaviour| {
        let only_by_environment = |worker: &Worker| worker.orphan && worker.sheds == ALL_BUT_THE_ENVIRONMENT;
        read_environments || !build.worker.as_ref().is_some_and(only_by_environment)
    };
    let builds = Mutex::new(CATALOGUE.iter().filter(findable));
    let next = || builds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..LANES {
            scope.spawn(|| {
                while let Some(build) = next() {
                    // The thread's name heads the message of a failure.
                    let cell = thread::Builder::new().name(build.name.to_owned());
                    let cell = cell.spawn_scoped(scope, move || meet(build, fault, read_environments));
                    assert!(cell.unwrap().join().is_ok(), "failed for: {}", build.name);
                }
            });
        }
    });
}

fn meet(build: &Misbehaviour, fault: Fault, read_environments: bool) {
    let node = Node::new().config(&format!("read_environments = {read_environments}"));
    let (log, main_gate, worker_gate) = (BuildLog::new(), Gate::new(), Gate::new());
    let (stdout, writer) = std::io::pipe().unwrap();
    let start_gate = Gate::new();
    let script = format!("{}; {}", start_gate.command().line(), build.script(&log, &main_gate, &worker_gate));
    let launch = node.run("--job old --key k --grace 200ms", ["sh", "-c", &script]);
    let old = start_gate.admit(launch.with(|command| command.stdout(writer)));
    unseen(&node, || {
        start_gate.open();
        main_gate.wait_for_arrival();
        if build.worker.is_some() {
            worker_gate.wait_for_arrival();
        }
    });
    let next = node.run("--key k", Build::new().logged(&log, "next", "k")).spawn();
    next.wait_for_stderr("waiting");

    let expect_undisturbed = || {
        node.expect_held("--key k");
        assert!(is_running(main_gate.wait_for_arrival()), "the build did not survive");
        assert_eq!(
            (main_gate.signals(), worker_gate.signals(), log.builds("start").contains(&"next".into())),
            (vec![], vec![], false)
        );
    };
    match fault {
        Fault::SignalWrapper(signal) => {
            old.signal(signal);
            old.wait().expect_outcome("cancelled", "signal", 128 + signal.as_raw());
        }
        Fault::KillWrapper => old.kill(),
        Fault::StopWrapper => {
            old.pause();
            expect_undisturbed();
            node.onelane("cancel").arg(node.run_id("old")).finish().expect_code(0);
            next.wait();
            old.signal(Signal::CONT);
            old.wait().expect_outcome("cancelled", "operator", 81);
        }
        Fault::KillAgent => {
            node.kill_agent();
            expect_undisturbed();
            main_gate.open();
            old.wait().expect_outcome("ran", "", 0);
        }
        Fault::KillBoth => crate::kill_together(&node, &[&old]),
    }

    next.wait().expect_outcome("ran", "", 0);
    // A survivor would still be writing, so the log is judged only once there is none.
    expect_closed(stdout, &old, &log);
    log.expect_no_overlap();
    assert!(node.locks().is_empty());
}

/// Keeps the agent from looking meanwhile. Or it might see a worker between its
/// fork and its shedding, and the cell would prove nothing about the mark that is left.
fn unseen(node: &Node, happen: impl FnOnce()) {
    let agent = node.agent_pid();
    signal(agent, Signal::STOP);
    happen();
    signal(agent, Signal::CONT);
}

/// Waits until no process holds the old build's stdout.
fn expect_closed(mut stdout: PipeReader, old: &Process, log: &BuildLog) {
    rustix::io::ioctl_fionbio(&stdout, true).unwrap();
    eventually(&format!("nothing holds the stdout of\n{old}"), || {
        log.expect_no_overlap();
        stdout.read(&mut [0]).is_ok_and(|length| length == 0)
    });
}

impl Misbehaviour {
    fn script(&self, log: &BuildLog, main_gate: &Gate, worker_gate: &Gate) -> String {
        let part = |gate: &Gate, flags| gate.command().logged(log, "old", "k").flags(flags);
        let main = part(main_gate, self.main);
        match self.worker {
            None => format!("exec {}", main.line()),
            Some(Worker { sheds, flags, orphan: false }) => {
                format!("exec {}", main.spawning(sheds, part(worker_gate, flags)).line())
            }
            Some(Worker { sheds, flags, orphan: true }) => {
                format!("{}; exec {}", Build::new().spawning(sheds, part(worker_gate, flags)).line(), main.line())
            }
        }
    }
}

const fn alone(name: &'static str, main: &'static str) -> Misbehaviour {
    Misbehaviour { name, main, worker: None }
}

const fn child(name: &'static str, sheds: &'static str, flags: &'static str) -> Misbehaviour {
    Misbehaviour { name, main: "", worker: Some(Worker { sheds, orphan: false, flags }) }
}

const fn orphan(name: &'static str, sheds: &'static str, flags: &'static str) -> Misbehaviour {
    Misbehaviour { name, main: "", worker: Some(Worker { sheds, orphan: true, flags }) }
}
