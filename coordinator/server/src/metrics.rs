//! Prometheus metrics. Counters follow the history as it is committed, and
//! gauges are read from the fleet's status at each scrape.

use onelane_explain::{waits, words};
use onelane_proto::{Archive, Outcome, Reason, RunStatus, State, StatusResponse, VERSION};
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram};
use prometheus_client::registry::Registry;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Targets, and apart from them keys and pools, that get series of their own.
const NAMED: usize = 50;

const RUN_BUCKETS: [f64; 12] = [1., 5., 15., 30., 60., 120., 300., 600., 1200., 1800., 3600., 7200.];
const COMMIT_BUCKETS: [f64; 11] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 5.];

const ACTIONS: [&str; 10] =
    ["cancel", "recover", "freeze", "unfreeze", "force", "sequence", "drain", "undrain", "retire", "other"];

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

#[derive(Clone, Default)]
pub struct Metrics(Arc<Counters>);

impl Metrics {
    /// Counts finished runs and operator actions.
    pub fn archived(&self, archive: &Archive) {
        let counters = &self.0;
        for story in &archive.stories {
            let Some(ending) = story.ending() else { continue };
            counters.runs.get_or_create(&ending_labels(ending.outcome(), ending.reason())).inc();
            for cost in waits::costs(story) {
                let resource = counters.resource(&cost.resource);
                if cost.wait_ms > 0 {
                    counters.waits.get_or_create(&resource).observe(seconds(cost.wait_ms));
                }
                counters.turned_away.get_or_create(&resource).inc_by(cost.turned_away.into());
            }
            if let Some((from, until)) = waits::held(story, ending.at_ms) {
                for resource in counters.resources(story.request().resources()) {
                    counters.holds.get_or_create(&resource).observe(seconds(until - from));
                }
            }
        }
        for audit in &archive.audits {
            let action = ACTIONS.into_iter().find(|known| *known == audit.action).unwrap_or("other");
            counters.actions.get_or_create(&label("action", action)).inc();
        }
    }

    /// Counts one transaction on etcd.
    pub fn committed(&self, took: Duration, ok: bool) {
        self.0.commit_time.observe(took.as_secs_f64());
        self.0.commit_failures.inc_by((!ok).into());
    }

    /// Counts a term that this coordinator won.
    pub fn elected(&self) {
        self.0.elections.inc();
    }

    /// Everything, in the OpenMetrics text format. Without a status, the fleet's gauges are
    /// left out, since zeros would say that all is well.
    pub fn render(&self, leader: bool, ready: bool, status: Option<&StatusResponse>, now: u64) -> String {
        let mut gauges = Registry::with_prefix("onelane");
        gauge(&mut gauges, "build_info", "The coordinator's version", [(label("version", VERSION), 1)]);
        gauge(&mut gauges, "leader", "1 on the coordinator that grants", [(vec![], leader.into())]);
        gauge(&mut gauges, "ready", "1 on a serving leader or a healthy standby", [(vec![], ready.into())]);
        if let Some(status) = status {
            self.fleet(&mut gauges, status);
            self.queues(&mut gauges, &status.runs, now);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = [&gauges, &self.0.registry].map(|registry| encode_registry(&mut text, registry));
        let _ = encode_eof(&mut text);
        text
    }

    fn fleet(&self, gauges: &mut Registry, status: &StatusResponse) {
        let states = [State::Waiting, State::Holding, State::Stopping, State::Stuck, State::Lost, State::Foreign];
        let runs = status.runs.iter().map(|run| run.state().word());
        gauge(gauges, "live_runs", "Live runs", by_state(states.map(State::word), runs));
        let nodes = status.nodes.iter().map(|node| words::node_state(node).to_owned());
        gauge(gauges, "nodes", "Known nodes", by_state(["connected", "draining", "silent"].map(String::from), nodes));
        gauge(gauges, "freezes", "Freezes in force", [(vec![], status.freezes.len() as i64)]);
        gauge(gauges, "paused", "1 while nothing is being granted", [(vec![], (!status.paused.is_empty()).into())]);
    }

    fn queues(&self, gauges: &mut Registry, runs: &[RunStatus], now: u64) {
        let mut queues: BTreeMap<Labels, [i64; 3]> = BTreeMap::new();
        for run in runs {
            let age = (now.saturating_sub(run.since_ms) / 1000) as i64;
            let awaited = run.blockers.first().map(|first| vec![waits::at_stake(run.request(), first)]);
            for resource in self.0.resources(awaited.unwrap_or_else(|| run.request().resources())) {
                let [length, longest_wait, longest_hold] = queues.entry(resource).or_default();
                let longest = if run.state().is_waiting() { longest_wait } else { longest_hold };
                *longest = age.max(*longest);
                *length += i64::from(run.state().is_waiting());
            }
        }
        // `increase` misses a series' first count unless it has seen the series at zero.
        for resource in queues.keys() {
            drop(self.0.waits.get_or_create(resource));
            drop(self.0.holds.get_or_create(resource));
            drop(self.0.turned_away.get_or_create(resource));
        }
        let column = |index: usize| queues.iter().map(move |(resource, queue)| (resource.clone(), queue[index]));
        gauge(gauges, "queue_length", "Runs that wait for a resource now", column(0));
        gauge(gauges, "oldest_wait_seconds", "How long a resource's oldest waiter has waited", column(1));
        gauge(gauges, "oldest_hold_seconds", "How long a resource's oldest holder has held it", column(2));
    }
}

struct Counters {
    registry: Registry,
    runs: Family<Labels, Counter>,
    waits: Histograms,
    holds: Histograms,
    turned_away: Family<Labels, Counter>,
    actions: Family<Labels, Counter>,
    commit_time: Histogram,
    commit_failures: Counter,
    elections: Counter,
    /// The targets, and the keys and pools, that have series of their own.
    named: Mutex<[HashSet<String>; 2]>,
}

impl Default for Counters {
    fn default() -> Self {
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(RUN_BUCKETS));
        let mut new = Self {
            registry: Registry::with_prefix("onelane"),
            runs: Family::default(),
            waits: histograms(),
            holds: histograms(),
            turned_away: Family::default(),
            actions: Family::default(),
            commit_time: Histogram::new(COMMIT_BUCKETS),
            commit_failures: Counter::default(),
            elections: Counter::default(),
            named: Mutex::default(),
        };
        let registry = &mut new.registry;
        registry.register("runs", "Finished runs", new.runs.clone());
        registry.register("wait_seconds", "How long a resource held up each finished run", new.waits.clone());
        registry.register("hold_seconds", "How long each finished run held a resource", new.holds.clone());
        registry.register("turned_away", "Runs that never started because of a resource", new.turned_away.clone());
        registry.register("operator_actions", "Recorded operator actions", new.actions.clone());
        registry.register("commit_seconds", "How long each transaction on etcd took", new.commit_time.clone());
        registry.register("commit_failures", "Transactions on etcd that failed", new.commit_failures.clone());
        registry.register("elections", "Terms that this coordinator has won", new.elections.clone());
        ACTIONS.into_iter().for_each(|action| drop(new.actions.get_or_create(&label("action", action))));
        endings().for_each(|(outcome, reason)| drop(new.runs.get_or_create(&ending_labels(outcome, reason))));
        new
    }
}

impl Counters {
    /// A printed resource as a label. Paths, simulators, and names past the limit count as `KIND:*`.
    fn resource(&self, printed: &str) -> Labels {
        let kind = printed.split(':').next().unwrap_or_default();
        let budget = match kind {
            "target" => 0,
            "key" | "pool" => 1,
            "path" | "read" => return label("resource", "path:*"),
            "simulator" | "member" => return label("resource", &format!("{kind}:*")),
            _ => return label("resource", "other"),
        };
        let name = onelane_proto::text::one_line(printed);
        let named = &mut self.named.lock().unwrap_or_else(PoisonError::into_inner)[budget];
        if named.len() < NAMED {
            named.insert(name.clone());
        }
        vec![("resource", if named.contains(&name) { name } else { format!("{kind}:*") })]
    }

    /// The labels for one run's resources, each once.
    fn resources(&self, printed: Vec<String>) -> HashSet<Labels> {
        printed.iter().map(|resource| self.resource(resource)).collect()
    }
}

/// Every way that a run can end.
fn endings() -> impl Iterator<Item = (Outcome, Reason)> {
    use Reason::*;
    let reasons: [(Outcome, &[Reason]); 6] = [
        (Outcome::Ran, &[Unspecified]),
        (Outcome::Busy, &[Held, WaitTimeout, Frozen, Draining, QueueFull, Deadlock, FleetUnreachable]),
        (Outcome::Skipped, &[Held, Duplicate, Frozen]),
        (Outcome::Superseded, &[NewerRun, Outdated]),
        (Outcome::Cancelled, &[Signal, Operator, MaxRuntime, LeaseLost, ParentGone, WrapperGone]),
        (Outcome::Error, &[Unspecified]),
    ];
    reasons.into_iter().flat_map(|(outcome, reasons)| reasons.iter().map(move |reason| (outcome, *reason)))
}

fn ending_labels(outcome: Outcome, reason: Reason) -> Labels {
    vec![
        ("outcome", outcome.word()),
        ("reason", if reason == Reason::Unspecified { "none".into() } else { reason.word() }),
    ]
}

fn by_state<const N: usize>(all: [String; N], found: impl Iterator<Item = String>) -> Vec<(Labels, i64)> {
    let mut counts = BTreeMap::from(all.map(|state| (state, 0)));
    found.for_each(|state| *counts.entry(state).or_default() += 1);
    counts.into_iter().map(|(state, count)| (label("state", &state), count)).collect()
}

fn gauge(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, i64)>) {
    let family = Family::<Labels, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.
}
