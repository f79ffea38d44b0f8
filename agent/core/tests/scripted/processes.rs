//! Membership, over a table that has what only macOS shows.

use onelane_agent_core::processes::{Facts, Helpers, KILL, Life, OpenFile, ProcessTable, Recipient, Remains};
use onelane_agent_core::processes::{Stage, Watch, Watcher};
use onelane_model::RunId;
use onelane_model::agent::Process;
use std::cell::{Cell, RefCell};
use std::io;

const COMMAND: i32 = 500;

#[derive(Default)]
struct Table {
    all: Vec<Facts>,
    hidden: Vec<i32>,
    /// These are listed, and have exited by the time that they are inspected.
    fleeting: Vec<i32>,
    wrappers: Vec<i32>,
    signals: RefCell<Vec<Recipient>>,
    inspections: Cell<usize>,
}

#[test]
fn the_kernel_and_launchd_are_never_members_even_if_they_seem_to_be_in_the_commands_session() {
    // macOS answers getsid(0) with the caller's own session.
    let kernel = Facts { parent: 0, session: COMMAND, ..process(0, 0) };
    let table = Table { all: vec![kernel, process(1, 0), process(70, 1), process(COMMAND, 70)], ..Table::default() };
    look(&table, killing());
    let signals = table.signals.into_inner();
    assert_eq!(signals, [Recipient::Group(COMMAND), Recipient::Process(COMMAND)]);
}

#[test]
fn a_stranger_that_cannot_be_inspected_stops_neither_a_kill_nor_a_release() {
    let mut table = Table { all: vec![process(70, 1), process(COMMAND, 1)], hidden: vec![70], ..Table::default() };
    assert_eq!(look(&table, killing()), Remains::Present);
    assert!(table.signals.borrow().contains(&Recipient::Process(COMMAND)));
    table.all.pop();
    assert_eq!(look(&table, killing()), Remains::Gone);
}

#[test]
fn a_process_of_the_commands_session_that_cannot_be_inspected_is_waited_for_and_shown() {
    let task = Facts { session: COMMAND, ..process(600, 1) };
    let table = Table { all: vec![task], hidden: vec![600], ..Table::default() };
    assert!(matches!(look(&table, killing()), Remains::Stuck(why) if why.contains("cannot be inspected")));
    assert!(table.signals.borrow().is_empty());
}

#[test]
fn a_task_that_is_exiting_still_holds_the_lock_although_it_has_lost_its_session() {
    let task = Facts { session: COMMAND, ..process(600, COMMAND) };
    let mut table = Table { all: vec![process(COMMAND, 1), task], ..Table::default() };
    let mut watcher = Watcher::new(Helpers::default(), true);
    watcher.look(10_000, &[watch(Stage::Running)], &table);

    table.all = vec![Facts { parent: 1, session: 0, life: Life::Exiting, ..task }];
    assert_eq!(watcher.look(10_010, &[watch(Stage::Draining)], &table)[0].remains, Remains::Present);
    table.all.clear();
    assert_eq!(watcher.look(10_020, &[watch(Stage::Draining)], &table)[0].remains, Remains::Gone);
}

#[test]
fn the_end_of_one_of_many_nested_runs_costs_no_inspection_of_the_others() {
    let inspections_with = |siblings: i32| {
        let mut table = Table { all: vec![process(COMMAND, 1)], ..Table::default() };
        let mut watches = vec![watch(Stage::Running)];
        for pid in 1_000..1_000 + siblings {
            table.all.push(process(pid, COMMAND));
            let command = Process { pid, started: 1 };
            watches.push(Watch { run: RunId::from_u128(pid as u128), command, ..watch(Stage::Running) });
        }
        let mut watcher = Watcher::new(Helpers::default(), true);
        for now_ms in [10_000, 10_010] {
            watcher.look(now_ms, &watches, &table);
        }
        table.all.pop();
        watches.last_mut().unwrap().stage = Stage::Draining;
        table.inspections.set(0);
        assert_eq!(watcher.look(10_020, &watches, &table).last().unwrap().remains, Remains::Gone);
        table.inspections.get()
    };
    assert_eq!(inspections_with(300), inspections_with(3));
}

#[test]
fn a_stranger_in_a_group_with_a_dead_tasks_pid_is_not_signalled_even_if_no_look_has_been_complete() {
    let mut table = Table { all: vec![process(COMMAND, 1), process(600, COMMAND)], ..Table::default() };
    let mut watcher = Watcher::new(Helpers::default(), true);
    watcher.look(10_000, &[watch(Stage::Running)], &table);
    table.all.pop();
    for look in 1..15 {
        table.fleeting = vec![700 + look];
        watcher.look(10_000 + 200 * look as u64, &[watch(Stage::Running)], &table);
    }

    // A stranger got pid 600, made a session, forked and exited, all between two looks.
    table.all.push(Facts { pid: 601, ..process(600, 1) });
    watcher.look(13_000, &[watch(killing())], &table);
    assert_eq!(table.signals.into_inner(), [Recipient::Group(COMMAND), Recipient::Process(COMMAND)]);
}

#[test]
fn after_a_restart_a_wrapper_in_a_session_with_a_dead_tasks_pid_is_not_waited_for() {
    let known = vec![Process { pid: 600, started: 1 }];
    let adopted = [Watch { known, started_at_ms: None, ..watch(Stage::Draining) }];
    let remains =
        |table: &Table| Watcher::new(Helpers::default(), true).look(10_000, &adopted, table).remove(0).remains;
    let mut table = Table { all: vec![Facts { pid: 601, ..process(600, 1) }], ..Table::default() };
    assert_eq!(remains(&table), Remains::Present);
    table.wrappers.push(601);
    assert_eq!(remains(&table), Remains::Gone);
}

/// A process that leads its own session.
fn process(pid: i32, parent: i32) -> Facts {
    Facts { pid, parent, group: pid, session: pid, started: 1, life: Life::Running }
}

fn killing() -> Stage {
    Stage::Stopping { signal: KILL, kill_at_ms: 9_000, is_cut_short: true }
}

fn watch(stage: Stage) -> Watch {
    let command = Process { pid: COMMAND, started: 1 };
    Watch { run: RunId::from_u128(1), command, wrapper: None, known: Vec::new(), started_at_ms: Some(9_999), stage }
}

/// A look one second after KILL was due if the command is there, and long after if it is not.
fn look(table: &Table, stage: Stage) -> Remains {
    let now_ms = if table.all.iter().any(|facts| facts.pid == COMMAND) { 10_000 } else { 20_000 };
    Watcher::new(Helpers::default(), true).look(now_ms, &[watch(stage)], table).remove(0).remains
}

impl ProcessTable for Table {
    fn own_pid(&self) -> i32 {
        2
    }

    fn pids(&self) -> io::Result<Vec<i32>> {
        Ok(self.all.iter().map(|facts| facts.pid).chain(self.fleeting.iter().copied()).collect())
    }

    fn inspect(&self, pid: i32) -> io::Result<Option<Facts>> {
        self.inspections.set(self.inspections.get() + 1);
        if self.hidden.contains(&pid) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(self.all.iter().find(|facts| facts.pid == pid).copied())
    }

    fn group_and_session(&self, pid: i32) -> Option<(i32, i32)> {
        self.all.iter().find(|facts| facts.pid == pid).map(|facts| (facts.group, facts.session))
    }

    fn is_own_account(&self, _: i32) -> bool {
        true
    }

    fn names(&self, pid: i32) -> Vec<String> {
        let is_onelane = pid == self.own_pid() || self.wrappers.contains(&pid);
        vec![if is_onelane { "onelane" } else { "clang" }.into()]
    }

    fn arguments(&self, _: i32) -> Vec<String> {
        Vec::new()
    }

    fn environment(&self, _: i32) -> Vec<String> {
        Vec::new()
    }

    fn open_files(&self, _: i32) -> io::Result<Vec<OpenFile>> {
        Ok(Vec::new())
    }

    fn signal(&self, to: Recipient, _: i32) {
        self.signals.borrow_mut().push(to);
    }

    fn resume(&self, _: Recipient) {}
}
