//! Durable acquire and release cycles a second, against etcd's own Lock RPC.

use crate::measure::{members, percentile, row, runtime};
use crate::puppet::{Event, Puppet, Route};
use etcd_client::{Client, LockOptions};
use onelane_tests::{Etcd, Fleet};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::Instant;

const CLIENTS: usize = 256;
const WARM_UP: Duration = Duration::from_secs(1);
const MEASURED: Duration = Duration::from_secs(3);
const ROUNDS: usize = 3;

pub fn measure() {
    for size in [1, 3] {
        for connections in [CLIENTS, 4] {
            let round = |_| {
                let own = runtime().block_on(onelane(&Fleet::with(1, size, ""), connections));
                (own, runtime().block_on(lock_rpc(&Etcd::start(size), connections)))
            };
            let (own, peer) = (0..ROUNDS).map(round).unzip();
            let (own, peer) = (percentile(own, 0.5), percentile(peer, 0.5));
            let measure = format!("Cycles a second, {CLIENTS} clients on {connections} connections, {}", members(size));
            row(&measure, &format!("{own:.0}"), &format!("Lock RPC {peer:.0} ({:.1}x)", own / peer));
        }
    }
}

async fn onelane(fleet: &Fleet, connections: usize) -> f64 {
    let mut channels = Vec::new();
    for _ in 0..connections {
        channels.push(onelane_proto::dial::dial(&fleet.urls(), None).await.expect("the coordinator answers"));
    }
    rate(|client, mut tally| {
        let mut puppet = Puppet::new(format!("mac-{client}"), Route::Shared(channels[client % connections].clone()));
        async move {
            let target = format!("testflight/com.example.app{client}");
            while let Some(event) = puppet.next(tally.until).await {
                match event {
                    Event::Granted(id) => puppet.end(id),
                    _ if tally.count() => _ = puppet.request(&target),
                    _ => break,
                }
            }
            tally
        }
    })
    .await
}

async fn lock_rpc(etcd: &Etcd, connections: usize) -> f64 {
    let (url, mut clients) = (etcd.url(etcd.leader()), Vec::new());
    for _ in 0..connections {
        clients.push(Client::connect([&url], None).await.expect("etcd answers"));
    }
    rate(|index, mut tally| {
        let mut client = clients[index % connections].clone();
        async move {
            let lease = client.lease_grant(600, None).await.expect("etcd grants a lease").id();
            let name = format!("testflight/com.example.app{index}");
            while tally.count() {
                let held =
                    client.lock(name.as_str(), Some(LockOptions::new().with_lease(lease))).await.expect("it locks");
                client.unlock(held.key()).await.expect("it unlocks");
            }
            tally
        }
    })
    .await
}

#[derive(Clone, Copy)]
struct Tally {
    from: Instant,
    until: Instant,
    cycles: u32,
}

impl Tally {
    /// Counts a cycle, and says whether there is time for another.
    fn count(&mut self) -> bool {
        let now = Instant::now();
        self.cycles += u32::from((self.from..self.until).contains(&now));
        now < self.until
    }
}

async fn rate<F: Future<Output = Tally> + Send + 'static>(client: impl Fn(usize, Tally) -> F) -> f64 {
    let from = Instant::now() + WARM_UP;
    let clients: JoinSet<_> =
        (0..CLIENTS).map(|index| client(index, Tally { from, until: from + MEASURED, cycles: 0 })).collect();
    f64::from(clients.join_all().await.iter().map(|tally| tally.cycles).sum::<u32>()) / MEASURED.as_secs_f64()
}
