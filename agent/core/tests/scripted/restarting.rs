//! What a new agent finds is misleading, or slow to come.

use crate::driver::{Driver, key, request};
use onelane_agent_core::processes::{Activity, Observation, Remains, Survivor};
use onelane_agent_core::{ConnectionId, Inheritance, Input, Task, TaskResult};
use onelane_model::agent::{Attempt, Exited, Process};
use onelane_model::{Event, Grant, Resource, ResourceKind, RunId};

#[test]
fn a_waiter_that_was_wrongly_taken_for_started_gets_no_grant_out_of_that_even_after_another_restart() {
    let mut driver = Driver::start();
    for number in [1, 2] {
        driver.open(number, request(number, key("a")));
        driver.work();
    }
    let mut guessing = Driver::inheriting(Inheritance {
        journal: driver.journal(),
        survivors: vec![at_work(2)],
        ..Inheritance::default()
    });
    guessing.work();
    guessing.done.splice(..0, driver.done);
    let next = Driver::inheriting(Inheritance { journal: guessing.journal(), ..Inheritance::default() });

    for mut driver in [guessing, next] {
        driver.connect(2, request(2, key("a")), Attempt::Again { started: None });
        driver.work();
        assert!(matches!(driver.events(2).last(), Some(Event::Waiting(_))) && !driver.is_granted(2));

        let started = Some(Grant { resources: vec![key("a")], ..Grant::default() });
        driver.connect(1, request(1, key("a")), Attempt::Again { started });
        driver.input(Input::Exited(ConnectionId(1), Exited::default()));
        driver.work();
        assert!(driver.is_granted(2));
    }
}

#[test]
fn nothing_is_granted_before_the_lock_root_has_been_read() {
    let mut driver = Driver::inheriting(Inheritance::default());
    driver.open(1, request(1, key("a")));
    assert!(driver.agent.story(RunId::from_u128(1)).is_none());
    driver.work();
    assert!(matches!(driver.events(1)[..], [Event::Granted(_)]), "{:?}", driver.events(1));
}

#[test]
fn a_pause_for_a_forgotten_run_that_is_stuck_names_the_process() {
    let mut driver = Driver::inheriting(Inheritance { survivors: vec![at_work(7)], ..Inheritance::default() });
    while let Some(task) = driver.tasks.pop_front() {
        let result = match task {
            Task::Look(watches) => TaskResult::Looked(vec![Observation {
                run: watches[0].run,
                remains: Remains::Stuck("ld (pid 9) outlives KILL".into()),
                members: None,
                killed: true,
                leftovers: Vec::new(),
            }]),
            Task::Store { .. } => TaskResult::Stored(Ok(())),
            _ => TaskResult::Done,
        };
        driver.input(Input::TaskDone(result));
    }
    driver.open(1, request(1, key("a")));
    driver.work();
    let Some(Event::Waiting(wait)) = driver.events(1).pop() else { panic!("it does not wait") };
    assert!(wait.blockers[0].note.contains("ld (pid 9) outlives KILL"), "{wait:?}");
}

#[test]
fn a_wrappers_grant_replaces_an_earlier_one_that_a_damaged_journal_has() {
    let member = |name| Resource::named(ResourceKind::Member, name).unwrap();
    let mut driver = Driver::start();
    let mut either = request(1, Resource::named(ResourceKind::Pool, "either").unwrap());
    either.claims[0].choices = vec![member("a"), member("b")];
    either.claims[0].count = 1;
    driver.open(1, either.clone());
    driver.work();
    assert_eq!(driver.agent.story(RunId::from_u128(1)).unwrap().grant().unwrap().resources, [member("a")]);

    let mut next = Driver::inheriting(Inheritance { journal: driver.journal(), ..Inheritance::default() });
    let real = Grant { resources: vec![member("b")], ..Grant::default() };
    next.connect(1, either, Attempt::Again { started: Some(real.clone()) });
    next.work();
    for (number, name) in [(2, "a"), (3, "b")] {
        next.open(number, request(number, member(name)));
        next.work();
    }
    assert_eq!(next.agent.story(RunId::from_u128(1)).unwrap().grant(), Some(&real));
    assert!(next.is_granted(2) && !next.is_granted(3));
}

fn at_work(number: i32) -> Survivor {
    let process = |pid| Process { pid, started: 1 };
    Survivor { wrapper: process(100 + 2 * number), activity: Activity::AtWork { command: process(101 + 2 * number) } }
}
