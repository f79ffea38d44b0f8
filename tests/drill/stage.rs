//! The fleet that the drill plays on, and how far the play has come.

use crate::work::{self, Job};
use onelane_tests::{BuildLog, Etcd, Finished, Fleet, Node, PATIENCE, Process, Proxy};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub const NODES: usize = 5;
pub const COORDINATORS: usize = 2;
pub const MEMBERS: usize = 3;

pub struct Stage {
    pub nodes: Vec<Node>,
    /// A machine that no fault reaches.
    pub operator: Node,
    /// Each node's links to the coordinators, and each coordinator's to etcd.
    pub node_links: Vec<Mutex<Vec<Proxy>>>,
    pub etcd_links: Vec<Mutex<Vec<Proxy>>>,
    pub fleet: Mutex<Fleet>,
    pub log: BuildLog,
    /// A frozen target's sequence number at both ends of each freeze.
    pub freezes: Mutex<Vec<[String; 2]>>,
    /// The live wrappers, by the number of their job.
    pub wrappers: Mutex<BTreeMap<usize, Arc<Process>>>,
    /// How many jobs have been taken up, and how many may start before the next fault has struck.
    pub taken: AtomicUsize,
    pub allowed: AtomicUsize,
}

impl Stage {
    pub fn new() -> Self {
        let etcd = Etcd::start(MEMBERS);
        let to_etcd = || (0..MEMBERS).map(|member| Proxy::to(&etcd.url(member))).collect::<Vec<_>>();
        let etcd_links: Vec<_> = (0..COORDINATORS).map(|_| to_etcd()).collect();
        let mut urls = etcd_links.iter().map(|links| links.iter().map(Proxy::url).collect::<Vec<_>>().join(","));
        let config = format!("[slots]\n{} = {}", work::FARM, work::FARM_SLOTS);
        let fleet =
            Fleet::on(etcd, COORDINATORS, |coordinator| coordinator.etcd(&urls.next().unwrap()).config(&config));
        let (nodes, node_links): (_, Vec<_>) =
            (0..NODES).map(|node| fleet.node_behind_proxies(&format!("mac-{node}"))).unzip();
        Self {
            nodes,
            operator: fleet.node("operator"),
            node_links: node_links.into_iter().map(Mutex::new).collect(),
            etcd_links: etcd_links.into_iter().map(Mutex::new).collect(),
            fleet: Mutex::new(fleet),
            log: BuildLog::new(),
            freezes: Mutex::default(),
            wrappers: Mutex::default(),
            taken: AtomicUsize::new(0),
            allowed: AtomicUsize::new(0),
        }
    }

    /// What is still held or waiting once the healed fleet has had time to settle, with no operator's help.
    pub fn leftovers(&self) -> Vec<String> {
        // An agent that was killed while idle comes back with the node's next job.
        let last_job = |node: &Node| node.run("--key last --wait 1m", ["true"]).finish();
        let refusals = self.nodes.iter().map(last_job).filter(|run| run.code != 0).map(|run| run.to_string());
        let (refusals, began): (Vec<_>, _) = (refusals.collect(), Instant::now());
        loop {
            let left: Vec<_> = self.nodes.iter().flat_map(held_on).collect();
            if left.is_empty() || began.elapsed() > PATIENCE {
                return [refusals, left].concat();
            }
            sleep(Duration::from_millis(250));
        }
    }

    /// What history says of each job whose wrapper was killed, and so wrote no result.
    pub fn stories(&self, jobs: &[Job], endings: &[Finished]) -> BTreeMap<usize, Value> {
        let killed = jobs.iter().zip(endings).filter(|(_, ending)| ending.signal.is_some());
        let story = |job: &Job| {
            let history = self.nodes[job.node].onelane(&format!("history --json --job {}", job.label())).finish();
            serde_json::from_str::<Value>(&history.stdout).unwrap_or_default()["runs"][0].clone()
        };
        killed.map(|(job, _)| (job.number, story(job))).collect()
    }

    pub fn logs(&self) -> String {
        let fleet = self.fleet.lock().unwrap();
        let coordinators = fleet.coordinators.iter().map(|one| format!("--- coordinator {}\n{}", one.url(), one.log()));
        let agents = self.nodes.iter().map(|node| format!("--- {}\n{}", node.name(), node.agent_log()));
        coordinators.chain(agents).collect()
    }
}

fn held_on(node: &Node) -> Vec<String> {
    let status = node.onelane("status --json").finish();
    let json: Value = serde_json::from_str(&status.stdout).unwrap_or_default();
    let mut held: Vec<_> = node.locks().iter().map(|lock| lock.display().to_string()).collect();
    match json["runs"].as_array().filter(|_| json["fleet_error"].is_null() && json["paused"].is_null()) {
        Some(runs) => held.extend(runs.iter().map(Value::to_string)),
        None => held.push(format!("the fleet has not healed\n{status}")),
    }
    held
}
