//! Actions that the leader carries out, or refuses, by itself.

use crate::support::{NOW, Pair, RUN, SESSION, action, local_run, node, request};
use onelane_fleet::{Leader, SILENCE_MS, StoredState};
use onelane_model::fleet::ReportedPhase;
use onelane_model::{ActionKind, NewFreeze, Recover, RecoverSubject, Refusal, Request, Rule, State};
use onelane_scheduler::Rules;

#[test]
fn a_mistyped_freeze_is_refused_with_the_nearest_target() {
    let rules = Rules::new(&["testflight/com.example.app".into(), "firebase/*".into()], []);
    let mut leader = Leader::new(0, rules, "term", StoredState::default());
    let freeze = action(ActionKind::Freeze(NewFreeze { glob: "testfligth/*".into(), ..NewFreeze::default() }));
    let cause = "the glob \"testfligth/*\" covers none of the coordinator's allowed_targets; \
                 did you mean \"testflight/com.example.app\"?";
    assert_eq!(leader.operate(NOW, &freeze), Err(Refusal::Invalid(cause.into())));
}

#[test]
fn only_a_name_that_is_close_is_suggested() {
    let rules = Rules::new(&["testflight/*".into(), "firebase/com.example.app".into()], []);
    let refusal = |glob: &str| rules.check_glob(glob).unwrap_err().to_string();
    assert!(refusal("testfligth/com.example.app").ends_with("did you mean \"testflight/*\"?"));
    assert!(refusal("play/android").ends_with("allowed_targets"));
}

#[test]
fn freeing_a_lost_holder_pauses_only_its_own_targets() {
    let mut pair = Pair::new();
    pair.report(&request(1), ReportedPhase::Ready);
    pair.report(&request(2), ReportedPhase::Preparing);
    let later = NOW + SILENCE_MS;
    pair.leader.tick(later);
    let recover = Recover { subject: RecoverSubject::Run(RUN), published: None };
    pair.leader.operate(later, &action(ActionKind::Recover(recover))).unwrap();
    let is_paused = |name| pair.blockers_of(later, name).iter().any(|blocker| blocker.rule == Rule::Paused);
    assert!(is_paused("app"));
    assert!(!is_paused("kit"));
}

#[test]
fn cancelling_a_foreign_lock_is_refused_with_the_cure() {
    let mut pair = Pair::new();
    pair.send_local_runs(vec![local_run(1, State::Foreign)]);
    let result = pair.leader.operate(NOW, &action(ActionKind::Cancel(RUN)));
    assert!(matches!(result, Err(Refusal::NotNow(cause)) if cause.contains("onelane reap")));
}

#[test]
fn cancelling_a_run_in_doubt_is_refused_with_the_cure() {
    let mut pair = Pair::new();
    pair.report(&Request { once: Some("v1".into()), ..request(1) }, ReportedPhase::Ready);
    pair.leader.close(NOW, SESSION);
    let later = NOW + SILENCE_MS;
    pair.leader.operate(later, &action(ActionKind::Retire(node("mac-1")))).unwrap();
    let result = pair.leader.operate(later, &action(ActionKind::Cancel(RUN)));
    assert!(matches!(result, Err(Refusal::NotNow(cause)) if cause.contains("--published")));
}

#[test]
fn a_node_whose_stream_has_only_just_broken_keeps_its_targets() {
    let mut pair = Pair::new();
    pair.report(&request(1), ReportedPhase::Ready);
    pair.leader.close(NOW, SESSION);
    let retire = action(ActionKind::Retire(node("mac-1")));
    let too_soon = pair.leader.operate(NOW + SILENCE_MS - 1, &retire);
    assert!(matches!(too_soon, Err(Refusal::NotNow(cause)) if cause.contains("--wait")));
    pair.leader.operate(NOW + SILENCE_MS, &retire).unwrap();
}
