//! A large fleet over TLS: 1,000 nodes and 10,000 waiters, at 200 runs a second.
//!
//! Half of those runs move 100 lines of 100 waiters each, whose holders last a
//! second. The other half ask for targets that are free.

use crate::measure::{ms_since, runtime};
use crate::puppet::{Event, Puppet, Route};
use onelane_tests::{Etcd, Fleet, Launch, Node, binary, eventually, scratch};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::task::JoinSet;

pub const NODES: usize = 1_000;
const LINES: usize = 100;
const WAITERS_PER_NODE: usize = 10;
const HOLD: Duration = Duration::from_secs(1);
/// Between one node's runs on a free target, in milliseconds: 10 s on average.
const FREE_EVERY: std::ops::Range<u64> = 0..20_000;

pub struct Crowd {
    tally: Arc<Mutex<Tally>>,
    thread: Option<JoinHandle<()>>,
    pub fleet: Fleet,
    pki: TempDir,
}

#[derive(Default)]
pub struct Tally {
    /// While it is set, no run ends and none arrives.
    pub idle: bool,
    pub attached: usize,
    /// Milliseconds from a request for a free target, or from the last holder's end, to the grant.
    pub grants: Vec<f64>,
    freed_at: HashMap<String, Instant>,
    over: bool,
}

impl Crowd {
    pub fn gather(etcd: Etcd) -> Self {
        let pki = scratch();
        for words in [
            "init",
            "issue --role coordinator --name 127.0.0.1 --out server.pem",
            "issue --role node --name mac-* --out node.pem",
        ] {
            Launch::new(binary("onelane-coordinator"))
                .arg("pki")
                .words(words)
                .current_dir(pki.path())
                .finish()
                .expect_code(0);
        }
        let flags = format!("--credentials {}", pki.path().join("server.pem").display());
        let mut crowd =
            Self { tally: Arc::default(), thread: None, fleet: Fleet::on(etcd, 2, |one| one.flags(&flags)), pki };
        let route = Route::Own { urls: crowd.urls(), credentials: Some(crowd.pki.path().join("node.pem")) };
        let tally = crowd.tally.clone();
        crowd.thread = Some(std::thread::spawn(move || {
            let nodes = async {
                (0..NODES)
                    .map(|index| live(index, route.clone(), tally.clone()))
                    .collect::<JoinSet<_>>()
                    .join_all()
                    .await
            };
            runtime().block_on(nodes);
        }));
        eventually("every node has attached", || crowd.tally().attached >= NODES);
        crowd
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap()
    }

    /// A real node in the same fleet.
    pub fn node(&self) -> Node {
        Node::named("mac-real")
            .env("ONELANE_COORDINATOR", self.urls().join(","))
            .env("ONELANE_CREDENTIALS", self.pki.path().join("node.pem"))
    }

    pub fn leader_pid(&self) -> i32 {
        self.fleet.coordinators[self.fleet.leader()].process().pid()
    }

    /// A figure from `etcdctl endpoint status`, by its JSON pointer.
    pub fn etcd_status(&self, pointer: &str) -> u64 {
        let status = self.fleet.etcd.etcdctl("endpoint status -w json").finish().json();
        status[0]["Status"].pointer(pointer).and_then(serde_json::Value::as_u64).expect("etcd reports it")
    }

    fn urls(&self) -> Vec<String> {
        self.fleet.coordinators.iter().map(|coordinator| format!("https://{}", coordinator.address())).collect()
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.tally().over = true;
        self.thread.take().map(JoinHandle::join);
    }
}

async fn live(index: usize, route: Route, tally: Arc<Mutex<Tally>>) {
    let mut puppet = Puppet::new(format!("mac-{index}"), route);
    // Each run's target, and for a free one, when it was asked for.
    let mut runs = HashMap::new();
    for line in (0..WAITERS_PER_NODE + usize::from(index < LINES)).map(|n| format!("line/{}", (index + 7 * n) % LINES))
    {
        runs.insert(puppet.request(&line), (line, None));
    }
    let later = || Instant::now() + Duration::from_millis(fastrand::u64(FREE_EVERY));
    let (mut holding, mut free_at) = (Vec::new(), later());
    loop {
        let until = holding.iter().map(|&(_, until)| until).chain([free_at]).filter(|_| !tally.lock().unwrap().idle);
        let event = puppet.next(until.fold(Instant::now() + HOLD, Instant::min).into()).await;
        let (mut tally, now) = (tally.lock().unwrap(), Instant::now());
        match event {
            _ if tally.over => return,
            Some(Event::Attached) => tally.attached += 1,
            Some(Event::Granted(id)) => {
                let (target, asked_at) = &runs[&id];
                let since = asked_at.or_else(|| tally.freed_at.remove(target));
                tally.grants.extend(since.map(ms_since));
                holding.push((id, if asked_at.is_some() { now } else { now + HOLD.mul_f64(0.5 + fastrand::f64()) }));
            }
            _ => {}
        }
        if tally.idle {
            free_at = later();
            continue;
        }
        for (id, _) in holding.extract_if(.., |&mut (_, until)| until <= now) {
            puppet.end(id);
            if let Some((line, None)) = runs.remove(&id) {
                tally.freed_at.insert(line.clone(), now);
                runs.insert(puppet.request(&line), (line, None));
            }
        }
        if free_at <= now {
            let target = format!("free/{index}");
            runs.insert(puppet.request(&target), (target, Some(now)));
            free_at = later();
        }
    }
}
