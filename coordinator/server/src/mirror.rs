//! History for queries: a scratch SQLite copy of the chunks in etcd, which every coordinator keeps.

use crate::etcd::{Etcd, store};
use crate::serve::Shared;
use anyhow::{Context, Result};
use onelane_explain::history::{self, History};
use onelane_proto::Archive;
use onelane_proto::clock::unix_ms;
use onelane_queue::fleet::{HISTORY_PREFIX, history_key};
use prost::Message;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// With about 1 KiB for each, this keeps history to a tenth of etcd's default quota.
const RUNS_KEPT: usize = 200_000;
const TEND_EVERY: Duration = Duration::from_secs(15);

pub struct Mirror {
    history: Arc<Mutex<History>>,
    /// The first key that has not been copied.
    next: tokio::sync::Mutex<String>,
}

impl Mirror {
    pub fn new() -> Result<Self> {
        // With no name, SQLite uses a private file that it deletes.
        let history = Arc::new(History::open(Path::new(""))?.into());
        Ok(Self { history, next: HISTORY_PREFIX.to_owned().into() })
    }

    /// Copies what is new. Keys only ever rise, so no watch is needed, and compaction cannot matter.
    pub async fn catch_up(&self, etcd: &Etcd) -> Result<()> {
        let mut next = self.next.lock().await;
        loop {
            let chunks = store::read_history(etcd, &next).await?;
            let Some(after) = chunks.last().map(|(key, _)| format!("{key}\0")) else { return Ok(()) };
            self.with(move |history| {
                let decoded = chunks.into_iter().filter_map(|(key, chunk)| {
                    Archive::decode(&chunk[..]).inspect_err(|error| tracing::warn!("{key} is damaged: {error}")).ok()
                });
                // Chunks of about the same time go in together, as a transaction for each would be slow.
                let mut merged = Archive::default();
                for mut chunk in decoded {
                    if merged.stories.len() >= 500 {
                        history.add(&std::mem::take(&mut merged))?;
                    }
                    merged.stories.append(&mut chunk.stories);
                    merged.audits.append(&mut chunk.audits);
                    merged.through = if merged.through == 0 { chunk.through } else { merged.through };
                }
                history.add(&merged)
            })
            .await?;
            *next = after;
        }
    }

    pub async fn with<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut History) -> Result<T, history::Error> + Send + 'static,
    ) -> Result<T> {
        let history = self.history.clone();
        let query =
            tokio::task::spawn_blocking(move || query(&mut history.lock().unwrap_or_else(PoisonError::into_inner)));
        query.await?.context("cannot use history")
    }
}

/// Keeps the copy near the present, and on the leader, expires what is too old or too much.
pub async fn tend(shared: Arc<Shared>) {
    let retention = shared.config.history_retention;
    loop {
        let tended = async {
            shared.mirror.catch_up(&shared.side_etcd).await?;
            let too_old = unix_ms().saturating_sub(retention.ms);
            let too_many = shared.mirror.with(move |history| history.expire(too_old, RUNS_KEPT)).await?;
            if shared.leader().is_ok() {
                store::expire_history(&shared.side_etcd, &history_key(too_old.max(too_many))).await?;
            }
            anyhow::Ok(())
        };
        let pause = match tended.await {
            Ok(()) => TEND_EVERY.min(retention.duration()),
            Err(error) => {
                tracing::debug!("cannot tend history: {error:#}");
                Duration::ZERO
            }
        };
        tokio::time::sleep(pause.max(Duration::from_secs(1))).await;
    }
}
