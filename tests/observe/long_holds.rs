//! A hold that is far longer than its resource's usual ones, which real runs would take an hour to show.

use crate::{pretend, scenes};
use onelane_host::clock::unix_ms;
use onelane_model::RunStatus;
use onelane_model::{Archive, Decision, Ending, Event, Grant, Request, Resource, ResourceKind, RunId, Story};
use onelane_tests::{Fleet, Receiver, eventually};
use serde_json::json;

const MINUTE_MS: u64 = 60_000;

fn request(key: &str) -> Request {
    let claims = vec![Resource::named(ResourceKind::Key, key).unwrap().into()];
    Request { program: "nightly".into(), ..Request::new(RunId::random(), "mac".parse().unwrap(), claims) }
}

fn past_hold(key: &str, minutes: u64) -> Story {
    let granted = Decision::new(unix_ms() - minutes * MINUTE_MS, Event::Granted(Grant::default()));
    let ended = Decision::new(granted.at_ms + minutes * MINUTE_MS, Event::Ended(Ending::ran(0)));
    Story { request: request(key), decisions: vec![granted, ended] }
}

fn hold_of_an_hour(key: &str) -> RunStatus {
    RunStatus { since_ms: unix_ms() - 60 * MINUTE_MS, ..scenes::holding(request(key)) }
}

#[test]
fn an_hour_is_long_only_for_a_resource_that_is_usually_held_for_minutes() {
    let receiver = Receiver::start();
    let fleet = Fleet::with(1, 1, &receiver.table("json", ""));
    let metrics = || fleet.coordinators[0].get("/metrics").body;
    let mut stories = Vec::new();
    for _ in 0..5 {
        stories.extend([past_hold("sign", 4), past_hold("sign-and-soak", 50)]);
    }
    let _past = pretend::Agent::attach(&fleet, "mac", Archive { stories, ..Archive::default() }, vec![]);
    eventually("history has the past holds", || metrics().contains("outcome=\"ran\",reason=\"none\"} 10"));

    let holds = ["sign", "sign-and-soak", "never-held-before"].map(hold_of_an_hour);
    let id = holds[0].request.id;
    let present = pretend::Agent::attach(&fleet, "mac", Archive::default(), holds.into());
    let long = receiver.wait_for_message(1).only_notice();
    assert_eq!(
        json!([long["event"], long["resource"], long["detail"], long["command"]]),
        json!([
            "long_hold",
            "key:sign",
            "Nine in ten of its holds end within 4m.",
            format!("onelane cancel {id} --reason TEXT")
        ])
    );
    let named = "onelane_trouble_seconds{trouble=\"long_hold\",resource=";
    let text = metrics();
    let series: Vec<&str> = text.lines().filter(|line| line.starts_with(named)).collect();
    assert!(series.len() == 1 && series[0].contains(&id.to_string()), "{series:?}");

    drop(present);
    assert_eq!(receiver.wait_for_message(2).only_notice()["state"], "cleared");
}
