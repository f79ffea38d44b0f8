//! Job scopes: who is in one, what it keeps, and how it ends.

use crate::driver::{Driver, config, key, process};
use crate::jobs::{A, B, ancestor, call, id, path, product, run, scope_opened_by};
use onelane_agent_core::{Call, CallId, ConnectionId, Effect, Inheritance, Input, NewScope, Reply, Task};
use onelane_model::agent::Exited;
use onelane_model::records::{JournalState, Record};
use onelane_model::text::hex;
use onelane_model::{Action, ActionKind, Policy, Reason, Recover, RecoverSubject, Request, RunKind, Token, Trace};
use onelane_model::{Claim, ClaimRole, Event};
use std::path::Path;

#[test]
fn a_product_stays_with_its_job_between_calls_and_until_the_job_ends() {
    let mut driver = after_a_build();
    driver.submit_in_job(B, call(2, B, vec![product("/dd")]));
    driver.submit_in_job(A, call(3, A, vec![product("/dd")]));
    assert!(driver.is_granted(3));
    driver.exit(3, 0);
    assert!(!driver.is_granted(2));

    driver.end_job(A);
    assert!(driver.is_granted(2));
    assert!(driver.archived(scope_opened_by(1)).unwrap().ending().unwrap().succeeded());
}

#[test]
fn what_is_no_product_is_held_for_the_call_alone() {
    let mut driver = Driver::start();
    driver.submit_in_job(A, call(1, A, vec![product("/dd"), key("cache").into()]));
    driver.exit(1, 0);
    driver.submit_in_job(B, call(2, B, vec![key("cache").into()]));
    assert!(driver.is_granted(2));
}

#[test]
fn the_journal_has_what_is_kept_and_the_scope_has_its_lock_before_the_call_may_start() {
    let mut driver = Driver::start();
    driver.submit_in_job(A, call(1, A, vec![product("/dd")]));
    assert!(driver.is_granted(1));
    let stores_grant = |task: &Task| {
        let Task::Store { changes, .. } = task else { return None };
        let mut batch = JournalState::default();
        for change in changes {
            batch.apply(change.clone());
        }
        batch.runs.get(&id(1))?.story.grant()?;
        Some(batch)
    };
    let batch = driver.done.iter().find_map(stores_grant).unwrap();
    assert_eq!(batch.runs[&scope_opened_by(1)].kept, [path("/dd")]);
    let keeps_lock = |task: &Task| matches!(task, Task::KeepLocks(claim) if claim.resources == [path("/dd")]);
    assert!(driver.done.iter().any(keeps_lock));
}

#[test]
fn a_scope_that_keeps_nothing_is_in_neither_status_nor_history() {
    let mut driver = Driver::start();
    driver.submit_in_job(A, call(1, A, Vec::new()));
    assert!(driver.is_granted(1));
    driver.exit(1, 0);
    assert_eq!(driver.status(), []);
    driver.end_job(A);
    assert!(driver.archived(id(1)).is_some() && driver.archived(scope_opened_by(1)).is_none());
    assert!(!driver.journal().runs.contains_key(&scope_opened_by(1)));
}

#[test]
fn a_calls_span_is_under_its_scopes_only_if_that_has_one() {
    let trace = Some(Trace { trace_id: "1".repeat(32), ..Trace::default() });
    let mut driver = Driver::start();
    driver.submit_in_job(A, Request { trace: trace.clone(), ..call(1, A, Vec::new()) });
    assert_eq!(driver.story(id(1)).request.trace, trace);
    driver.submit_in_job(A, call(2, A, vec![product("/dd")]));
    assert_eq!(driver.story(id(2)).request.trace.unwrap().parent_span_id, hex(&scope_opened_by(1).span_id()));
}

#[test]
fn a_run_that_names_no_worker_joins_by_descent_or_by_its_key() {
    let mut driver = after_a_build();
    driver.submit(run(2, A, vec![path("/dd").into()]));
    assert!(driver.is_granted(2));
    driver.exit(2, 0);

    let without_variables = Request::new(id(3), config().node, vec![path("/dd").into()]);
    driver.ancestries.insert(id(3), vec![ancestor(106, false), ancestor(A, false)]);
    driver.submit(without_variables);
    assert!(driver.is_granted(3));
    assert_eq!(driver.story(id(3)).request.job_key.unwrap(), format!("job {A}"));
}

#[test]
fn another_job_does_not_join_by_descent_or_through_the_scopes_daemon() {
    let mut driver = after_a_build();
    driver.ancestries.insert(id(2), vec![ancestor(104, false), ancestor(A, false)]);
    driver.submit(call(2, B, vec![product("/dd")]));

    driver.ancestries.insert(id(3), vec![ancestor(106, false), ancestor(50, true), ancestor(A, false)]);
    driver.submit_in_job(A, Request { job: Default::default(), job_key: None, ..call(3, B, vec![product("/dd")]) });

    // Two legs of a matrix have the same variables.
    driver.submit_in_job(B, call(4, A, vec![product("/dd")]));
    assert!((2..=4).all(|number| !driver.is_granted(number)));
}

#[test]
fn a_dead_jobs_calls_are_stopped_and_its_products_wait_for_them_and_for_any_writer() {
    let mut driver = after_a_build();
    driver.submit_in_job(A, call(2, A, Vec::new()));
    driver.submit_in_job(B, call(3, B, vec![product("/dd")]));
    driver.end_job(A);
    assert!(driver.is_stopping(2) && !driver.is_granted(3));

    driver.exit(2, 143);
    let scope = scope_opened_by(1);
    let is_search = |effect: &Effect| match effect {
        Effect::FindWriters(run, search) => *run == scope && search.paths == [Path::new("/dd")],
        _ => false,
    };
    assert!(driver.effects.iter().any(is_search) && !driver.is_granted(3));
    driver.input(Input::WritersFound { run: scope, writers: None });
    driver.work();
    assert!(driver.is_granted(3));
}

#[test]
fn a_call_that_arrives_after_its_job_has_died_is_not_started() {
    let mut driver = Driver::start();
    driver.gone.push(process(A));
    driver.submit_in_job(A, call(1, A, vec![path("/dd").into()]));
    assert!(
        matches!(driver.events(1)[..], [Event::Ended(ending)] if ending.reason() == Some(Reason::ParentGone)),
        "{:?}",
        driver.events(1)
    );
}

#[test]
fn a_scope_that_a_writer_keeps_stuck_is_recovered_by_its_product_which_is_then_dirty() {
    let mut driver = after_a_build();
    driver.submit_in_job(A, call(2, A, Vec::new()));
    driver.submit_in_job(B, call(3, B, vec![product("/dd")]));
    driver.end_job(A);
    driver.exit(2, 143);
    driver.input(Input::WritersFound { run: scope_opened_by(1), writers: Some("cp has it open".into()) });
    driver.work();
    assert!(!driver.is_granted(3));

    let kind = ActionKind::Recover(Recover { subject: RecoverSubject::Resource(path("/dd")), published: None });
    driver.input(Input::Call(CallId(1), Call::Operate(Action { who: "ann".into(), reason: "harmless".into(), kind })));
    driver.work();
    assert_eq!(driver.story(id(3)).grant().unwrap().dirty, [path("/dd").label()]);
}

#[test]
fn a_jobs_good_end_does_not_clean_what_its_killed_call_left_dirty() {
    let mut driver = Driver::start();
    driver.submit_in_job(A, call(1, A, vec![product("/dd")]));
    driver.input(Input::Exited(ConnectionId(1), Exited::from_wait_status(9)));
    driver.work();
    driver.input(Input::WritersFound { run: id(1), writers: None });
    driver.end_job(A);
    driver.submit_in_job(B, call(2, B, vec![product("/dd")]));
    assert_eq!(driver.story(id(2)).grant().unwrap().dirty, [path("/dd").label()]);
}

#[test]
fn a_scopes_end_leaves_a_wrapped_run_alone_but_cancel_does_not() {
    let mut driver = after_a_build();
    driver.submit_in_job(A, run(2, A, vec![key("k").into()]));
    driver.end_job(A);
    driver.submit_inside(2, call(3, A, vec![product("/dd")]));
    assert!(!driver.is_stopping(2) && driver.is_granted(3));

    let kind = ActionKind::Cancel(scope_opened_by(1));
    let cancel = Action { who: "ann".into(), reason: "stuck".into(), kind };
    driver.input(Input::Call(CallId(1), Call::Operate(cancel)));
    driver.work();
    assert!(driver.is_stopping(2) && driver.is_stopping(3));
}

#[test]
fn a_newcomer_that_tries_once_is_not_turned_away_by_a_job_that_has_just_ended() {
    let mut driver = after_a_build();
    driver.gone.push(process(A));
    driver.submit(Request { wait_ms: 0, ..run(2, B, vec![path("/dd").into()]) });
    assert!(driver.is_granted(2));
}

#[test]
fn protecting_one_run_of_a_job_shelters_no_other() {
    let mut driver = after_a_build();
    let superseding = |number, job, order| Request {
        policy: Policy::Supersede,
        group: Some("main".into()),
        order: Some(order),
        ..run(number, job, vec![key("k").into()])
    };
    driver.submit_in_job(A, run(2, A, vec![key("upload").into()]));
    driver.submit_in_job(A, superseding(3, A, 1));
    assert!(matches!(driver.ask(Call::Published(id(2))), Reply::Done));
    driver.submit_in_job(B, superseding(4, B, 2));
    assert!(driver.is_stopping(3));
    assert!(!driver.story(scope_opened_by(1)).is_protected());
}

#[test]
fn of_two_jobs_that_build_in_opposite_orders_one_is_told_at_once() {
    let mut driver = after_a_build();
    driver.submit_in_job(B, call(2, B, vec![product("/other")]));
    driver.exit(2, 0);
    driver.submit_in_job(A, call(3, A, vec![product("/other")]));
    driver.submit_in_job(B, call(4, B, vec![product("/dd")]));
    assert_eq!(driver.ending(4).unwrap().reason(), Some(Reason::Deadlock));
    driver.end_job(B);
    assert!(driver.is_granted(3));
}

#[test]
fn a_hook_begins_a_scope_once_and_ends_only_its_own() {
    let mut driver = Driver::start();
    let begin = |number| Call::BeginScope {
        request: Box::new(Request { kind: RunKind::JobScope, ..call(number, A, Vec::new()) }),
        process: process(A),
        new_scope: NewScope { id: id(number), token: Token::from_bytes([9; 16]) },
    };
    let end = |job: u64| Call::EndScope { job_key: Some(format!("job {job}")), ancestry: vec![ancestor(A, false)] };
    for number in [50, 51] {
        assert!(matches!(driver.ask(begin(number)), Reply::Scope(Some(scope)) if *scope == id(50)));
    }
    driver.submit(call(1, A, vec![product("/dd")]));
    driver.exit(1, 0);
    driver.submit(call(2, B, vec![product("/dd")]));
    assert!(matches!(driver.ask(end(B)), Reply::Scope(None)));
    assert!(!driver.is_granted(2));
    assert!(matches!(driver.ask(end(A)), Reply::Scope(Some(_))));
    assert!(driver.is_granted(2));
}

#[test]
fn a_scope_ends_after_a_day() {
    let mut driver = after_a_build();
    driver.now += 24 * 60 * 60 * 1_000;
    driver.pass(500);
    driver.input(Input::WritersFound { run: scope_opened_by(1), writers: None });
    assert_eq!(driver.story(scope_opened_by(1)).ending().unwrap().reason(), Some(Reason::MaxRuntime));
}

#[test]
fn the_next_agent_keeps_the_same_products_even_if_the_queues_record_is_lost() {
    let whole = after_a_build().journal();
    let mut damaged = whole.clone();
    damaged.queue.retain(|_, record| !matches!(record, Record::Run(_)));
    for journal in [whole, damaged] {
        let mut driver = Driver::inheriting(Inheritance { journal, ..Inheritance::default() });
        driver.work();
        let adopts_lock = |task: &Task| matches!(task, Task::AdoptLocks(claim) if claim.resources == [path("/dd")]);
        assert!(driver.done.iter().any(adopts_lock));
        driver.submit_in_job(B, call(2, B, vec![product("/dd")]));
        driver.submit_in_job(A, call(3, A, vec![product("/dd")]));
        driver.exit(3, 0);
        assert!(driver.is_granted(3) && !driver.is_granted(2));
    }
}

#[test]
fn a_matrix_leg_is_not_taken_for_the_builder_of_what_an_earlier_leg_on_its_runner_built() {
    let input = || vec![Claim { role: ClaimRole::Input, ..path("/dd").into() }];
    let (scopeless_job, second_worker) = (30, 40);
    let mut driver = Driver::start();
    driver.submit(call(1, scopeless_job, vec![product("/dd")]));
    driver.exit(1, 0);
    for (number, job) in [(2, A), (3, B)] {
        driver.submit_in_job(job, call(number, job, vec![product("/dd")]));
        driver.exit(number, 0);
        driver.end_job(job);
    }
    // This leg has the variables of the first, and has restored its products from a cache.
    driver.submit_in_job(second_worker, call(4, A, input()));
    assert!(driver.is_granted(4));

    driver.submit(call(5, scopeless_job, input()));
    assert_eq!(driver.ending(5).unwrap().reason(), Some(Reason::Overwritten));
}

/// The job `A` has built in `/dd` with the call 1, which is over.
fn after_a_build() -> Driver {
    let mut driver = Driver::start();
    driver.submit_in_job(A, call(1, A, vec![product("/dd")]));
    driver.exit(1, 0);
    assert!(driver.ending(1).unwrap().succeeded());
    driver
}
