//! The fleet's state in etcd: loading it, and the guarded write.

use super::Etcd;
use super::election::Mandate;
use anyhow::{Result, ensure};
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, KeyValue, Txn, TxnOp};
use onelane_proto::limits;
use onelane_queue::Write;
use onelane_queue::fleet::{HEAD_KEY, HISTORY_PREFIX};
use std::time::Duration;

const STATE: &str = "/onelane/state/";
/// Beside the state and not within it, so that a new leader need not read it.
const ROOT: &str = "/onelane/";
const READ_PATIENCE: Duration = Duration::from_secs(10);
const WRITE_PATIENCE: Duration = Duration::from_secs(4);
const HISTORY_PAGE: i64 = 2_000;

/// etcd allows 128 operations in a transaction, and gives one nested in it those
/// that are left. So 64 nested ones of 64 each fit, and commit as one.
const FLAT: usize = 128;
const NESTED: usize = 64;
/// etcd allows 1.5 MiB.
const TRANSACTION_BYTES: usize = 1024 * 1024;

/// The state at one revision.
pub struct Snapshot(Vec<KeyValue>);

/// Writes for one term.
pub struct Writer {
    etcd: Etcd,
    mandate: Mandate,
    /// The head's last revision. A store that was swapped under a live leader has another.
    head_revision: i64,
}

pub async fn load(etcd: &Etcd) -> Result<Snapshot> {
    read(etcd, STATE.into(), GetOptions::new().with_prefix()).await.map(Snapshot)
}

/// The next of history's chunks from the key `from` on, each with its key.
pub async fn read_history(etcd: &Etcd, from: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let end = format!("{ROOT}{HISTORY_PREFIX}~");
    let found = read(etcd, place(from), GetOptions::new().with_range(end).with_limit(HISTORY_PAGE)).await?;
    let chunk = |(key, value): (Vec<u8>, _)| (String::from_utf8_lossy(&key[ROOT.len()..]).into_owned(), value);
    Ok(found.into_iter().map(KeyValue::into_key_value).map(chunk).collect())
}

/// Deletes history's chunks before the key `until`. With none there, it writes nothing.
pub async fn expire_history(etcd: &Etcd, until: &str) -> Result<()> {
    let (start, end) = (place(HISTORY_PREFIX), place(until));
    if !read(etcd, start.clone(), GetOptions::new().with_range(end.clone()).with_keys_only().with_limit(1))
        .await?
        .is_empty()
    {
        let range = Some(DeleteOptions::new().with_range(end));
        etcd.call(READ_PATIENCE, |mut client| async move { client.delete(start, range).await }).await?;
    }
    Ok(())
}

impl Snapshot {
    pub fn records(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|record| (&record.key_str().unwrap_or(STATE)[STATE.len()..], record.value()))
    }
}

impl Writer {
    pub fn new(etcd: Etcd, mandate: Mandate, snapshot: &Snapshot) -> Self {
        let head = snapshot.0.iter().find(|record| record.key() == place(HEAD_KEY).as_bytes());
        Self { etcd, mandate, head_revision: head.map_or(0, KeyValue::mod_revision) }
    }

    /// Stores `writes` in order: in one transaction, unless they are too many for etcd.
    /// After an error the term must end, as some of them may have been stored.
    pub async fn commit(mut self, writes: Vec<Write>) -> Result<Self> {
        let mut writes = writes.into_iter().peekable();
        while writes.peek().is_some() {
            let (mut operations, mut bytes, mut has_head) = (Vec::new(), 0, false);
            while let Some(write) = writes.next_if(|_| bytes < TRANSACTION_BYTES && operations.len() < NESTED * NESTED)
            {
                bytes += write.key.len() + write.value.as_ref().map_or(0, Vec::len) + 32;
                has_head |= write.key == HEAD_KEY;
                operations.push(match write.value {
                    Some(value) => TxnOp::put(place(&write.key), value, None),
                    None => TxnOp::delete(place(&write.key), None),
                });
            }
            let unchanged = Compare::mod_revision(place(HEAD_KEY), CompareOp::Equal, self.head_revision);
            let transaction = Txn::new().when([self.mandate.guard(), unchanged]).and_then(nest(operations));
            let done =
                self.etcd.call(WRITE_PATIENCE, |mut client| async move { client.txn(transaction).await }).await?;
            ensure!(done.succeeded(), "etcd no longer has this coordinator as the leader");
            if has_head {
                self.head_revision = done.header().map_or(0, |header| header.revision());
            }
        }
        Ok(self)
    }
}

fn nest(operations: Vec<TxnOp>) -> Vec<TxnOp> {
    if operations.len() <= FLAT {
        return operations;
    }
    let mut rest = operations.into_iter().peekable();
    let next = || {
        rest.peek().is_some().then(|| TxnOp::txn(Txn::new().and_then(rest.by_ref().take(NESTED).collect::<Vec<_>>())))
    };
    std::iter::from_fn(next).collect()
}

/// Where the queue's key is in etcd.
fn place(key: &str) -> String {
    [if key.starts_with(HISTORY_PREFIX) { ROOT } else { STATE }, key].concat()
}

async fn read(etcd: &Etcd, key: String, options: GetOptions) -> Result<Vec<KeyValue>> {
    let get = |client: etcd_client::Client| async move {
        client.kv_client().max_decoding_message_size(4 * limits::ANSWER).get(key, Some(options)).await
    };
    Ok(etcd.call(READ_PATIENCE, get).await?.take_kvs())
}
