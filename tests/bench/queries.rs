//! The reports and the dashboard, at a usual size and at ten times that.

use crate::measure::{medians, ms_since, onelane, percentile, row, runtime, time, warmed};
use crate::puppet::{Event, Puppet, Route, typical_request};
use onelane_proto::clock::unix_ms;
use onelane_proto::kinds::{Kind, Rule, Step};
use onelane_proto::{Archive, Decision, Grant, NodeMessage, Story, node_message};
use onelane_tests::Fleet;
use std::time::{Duration, Instant};

const NODES: usize = 20;
const ROUNDS: usize = 15;

pub fn measure() {
    let [usual, large] = [(10_000, 100), (100_000, 1_000)].map(|(past, live)| timings(past, live));
    for ((what, usual), (_, large)) in usual.into_iter().zip(large) {
        row(
            &format!("{what}: 10,000 past and 100 live runs, then ten times both"),
            &format!("{}, then {}", time(usual), time(large)),
            "",
        );
    }
}

fn timings(past: usize, live: usize) -> Vec<(&'static str, f64)> {
    let fleet = Fleet::start();
    let (node, coordinator) = (warmed(fleet.node("a"), "--target t"), &fleet.coordinators[0]);
    let mut id = String::new();
    for index in 0..NODES {
        id = runtime().block_on(populate(&fleet, format!("mac-{index}"), past / NODES, live / NODES));
    }
    // The first query copies history from etcd.
    coordinator.get("/runs");
    let commands = [
        ("`status`", "status"),
        ("`plan` for xcodebuild", "plan -- xcodebuild -project App.xcodeproj -scheme App archive -archivePath out"),
        ("`why`", &format!("why {id}")),
        ("`history`", "history"),
        ("`history --summary`", "history --summary"),
    ];
    let times = medians(ROUNDS, commands.map(|(_, words)| onelane(&node, words)));
    let page = |path: &str| {
        let load = |_| {
            let began = Instant::now();
            assert_eq!(coordinator.get(path).status, 200, "{path}");
            ms_since(began)
        };
        percentile((0..ROUNDS).map(load).collect(), 0.5)
    };
    let pages = ["/", "/timeline", "/contention", "/runs", "/runs?job=nothing", "/nodes", &format!("/runs/{id}")];
    let slowest = pages.map(page).into_iter().fold(0.0, f64::max);
    commands.map(|(what, _)| what).into_iter().zip(times).chain([("The dashboard's slowest page", slowest)]).collect()
}

/// Gives one node its past and its live runs, and returns the id of a past one.
async fn populate(fleet: &Fleet, node: String, past: usize, live: usize) -> String {
    let mut puppet = Puppet::new(node.clone(), Route::Own { urls: vec![fleet.urls()], credentials: None });
    (0..live).for_each(|line| _ = puppet.request(&format!("line/{line}")));
    let stories: Vec<_> = (0..past).map(|_| past_run(&node)).collect();
    let mut chunks = stories.chunks(200);
    while let Some(event) = puppet.next((Instant::now() + Duration::from_secs(30)).into()).await {
        if matches!(event, Event::Attached | Event::Archived) {
            let Some(chunk) = chunks.next() else { break };
            let archive = Archive { stories: chunk.to_vec(), ..Archive::default() };
            puppet.send(NodeMessage { kind: Some(node_message::Kind::Archive(archive)) });
        }
    }
    stories[past / 2].request().run_id.clone()
}

/// A run of the last 24 hours, so that every page's default span covers it. One in three waited.
fn past_run(node: &str) -> Story {
    let key = format!("derived-data-{}", fastrand::u8(..20));
    let mut request = typical_request(node, Kind::Key, &key);
    request.created_at_ms = unix_ms() - fastrand::u64(1_800_000..86_000_000);
    let (mut at, resource) = (request.created_at_ms, request.claims[0].name().clone());
    let mut story = Story::new(request);
    if fastrand::u8(..3) == 0 {
        let holder = typical_request(node, Kind::Key, &key).as_blocker(Rule::Holder, resource.to_string(), at - 60_000);
        story.push(Decision { position: 1, ..Decision::new(Step::Waiting, at).because_of(vec![holder]) });
        at += fastrand::u64(..600_000);
    }
    story.push(Decision {
        grant: Some(Grant { resources: vec![resource], ..Grant::default() }),
        ..Decision::new(Step::Granted, at)
    });
    story.push(Decision::ran(0, at + fastrand::u64(..900_000)));
    story
}
