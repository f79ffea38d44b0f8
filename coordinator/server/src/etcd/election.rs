//! Electing a leader: whoever creates one key, on a lease.

use super::Etcd;
use anyhow::{Result, anyhow};
use etcd_client::{Compare, CompareOp, PutOptions, Txn, TxnOp};
use onelane_proto::clock::boot_ms;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::time::sleep;

const KEY: &str = "/onelane/leader";
const TTL_SECONDS: i64 = 5;
/// For clocks that run at different rates.
const MARGIN_MS: u64 = 250;
const RENEW_EVERY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_millis(1_500);

/// Proof of leadership, for as long as [`Self::is_live`].
#[derive(Clone)]
pub struct Mandate {
    lease: i64,
    /// When the election key was created.
    revision: i64,
    /// On the boot clock, counted from when the last acknowledged renewal was sent.
    until: Arc<AtomicU64>,
}

/// Tries once to become the leader. `None` if another coordinator is.
pub async fn campaign(etcd: &Etcd, name: &str) -> Result<Option<Mandate>> {
    // Looking first keeps a standby from writing.
    let found = etcd.call(PATIENCE, |mut client| async move { client.get(KEY, None).await }).await?;
    match found.kvs().first() {
        // Nobody else can reach a private etcd, so this is the key of a coordinator that died.
        Some(key) if etcd.is_private() => revoke(etcd, key.lease()).await,
        Some(_) => return Ok(None),
        None => {}
    }
    let asked_at = boot_ms();
    let lease =
        etcd.call(PATIENCE, |mut client| async move { client.lease_grant(TTL_SECONDS, None).await }).await?.id();
    let put = TxnOp::put(KEY, name, Some(PutOptions::new().with_lease(lease)));
    let claim = Txn::new().when([Compare::create_revision(KEY, CompareOp::Equal, 0)]).and_then([put]);
    match etcd.call(PATIENCE, |mut client| async move { client.txn(claim).await }).await {
        Ok(claimed) if claimed.succeeded() => {
            let revision = claimed.header().map_or(0, |header| header.revision());
            Ok(Some(Mandate { lease, revision, until: Arc::new(expiry(asked_at).into()) }))
        }
        lost => {
            revoke(etcd, lease).await;
            lost.map(|_| None)
        }
    }
}

/// Keeps `etcd` on a member that answers. Otherwise the first to find a dead one would be a commit, which ends the term.
pub async fn patrol(etcd: Etcd) -> anyhow::Error {
    loop {
        sleep(RENEW_EVERY / 2).await;
        let _ = etcd.call(PATIENCE, |mut client| async move { client.get(KEY, None).await }).await;
    }
}

impl Mandate {
    pub fn is_live(&self) -> bool {
        boot_ms() < self.until.load(Ordering::Relaxed)
    }

    /// The condition on every write of this term, which no later term's key can meet.
    pub fn guard(&self) -> Compare {
        Compare::create_revision(KEY, CompareOp::Equal, self.revision)
    }

    /// Renews the lease, and returns why once it can no longer be proved live.
    pub async fn keep(&self, etcd: &Etcd) -> anyhow::Error {
        let mut last_error = anyhow!("the coordinator was suspended");
        while self.is_live() {
            let (asked_at, lease) = (boot_ms(), self.lease);
            // Opening the stream is a renewal whose answer is checked. Later ones on it would not be.
            match etcd.call(PATIENCE, |mut client| async move { client.lease_keep_alive(lease).await }).await {
                Ok(_) if self.is_live() => {
                    self.until.store(expiry(asked_at), Ordering::Relaxed);
                    sleep(RENEW_EVERY).await;
                }
                Ok(_) => {}
                Err(error) => {
                    last_error = error;
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        last_error.context("cannot renew the leader's lease")
    }

    /// Ends the term for certain, so that a write of unknown outcome can no longer land.
    pub async fn resign(self, etcd: &Etcd) {
        self.until.store(0, Ordering::Relaxed);
        revoke(etcd, self.lease).await;
    }
}

/// A second try goes to another member. If both fail, the lease runs out by itself.
async fn revoke(etcd: &Etcd, lease: i64) {
    for _ in 0..2 {
        if etcd.call(PATIENCE, |mut client| async move { client.lease_revoke(lease).await }).await.is_ok() {
            return;
        }
    }
}

fn expiry(asked_at: u64) -> u64 {
    asked_at + TTL_SECONDS as u64 * 1000 - MARGIN_MS
}
