//! Locks that others hold: keeping the queue told of them, and reaping the abandoned.

use super::node::{Handle, Node, by};
use crate::lockdir::{Foreign, reaper};
use onelane_proto::{Audit, Decision, Inspection, Outcome, Reason, RunId};
use std::time::Duration;
use tonic::Status;

/// Scripts do not say when they are done, so their locks are looked at this often while anyone waits.
const POLL_MS: u64 = 25;

impl Node {
    pub fn note_foreign(&mut self, lock: Foreign) {
        let request = lock.as_request(&self.settings.node);
        let id = request.id();
        let looks_the_same = |known: &Foreign| (&known.owner, known.since_ms) == (&lock.owner, lock.since_ms);
        if !self.foreign.get(&id).is_some_and(looks_the_same) {
            self.queue.add_foreign(self.now, request, lock.since_ms, lock.note());
            self.link.touch_local(self.now);
        }
        self.foreign.insert(id, lock);
        by(&mut self.timers.foreign, self.now + POLL_MS);
    }

    /// Looks again at the foreign locks that are known.
    pub fn recheck_foreign(&mut self) {
        for (id, lock) in self.foreign.clone() {
            match lock.read_again() {
                Some(lock) => self.note_foreign(lock),
                None => self.drop_foreign(id, false),
            }
        }
        if self.timers.foreign.is_some() && self.runs.values().all(|run| !run.is_waiting()) {
            self.timers.foreign = Some(self.now + 80 * POLL_MS);
        }
    }

    /// Looks over the whole lock root.
    pub fn find_foreign(&mut self) {
        let found = self.locks.foreign();
        let is_gone = |known: &Foreign| found.iter().all(|lock| lock.directory != known.directory);
        for id in self.foreign.iter().filter(|(_, known)| is_gone(known)).map(|(&id, _)| id).collect::<Vec<_>>() {
            self.drop_foreign(id, false);
        }
        found.into_iter().for_each(|lock| self.note_foreign(lock));
    }

    /// Removes a foreign lock if it is still as it was seen.
    pub fn evict(&mut self, lock: &Foreign) -> anyhow::Result<()> {
        self.locks.evict(lock)?;
        self.drop_foreign(lock.as_request(&self.settings.node).id(), true);
        Ok(())
    }

    fn drop_foreign(&mut self, id: RunId, dirty: bool) {
        if let Some(lock) = self.foreign.remove(&id) {
            let ending = Decision { dirty, ..Decision::ended(Outcome::Cancelled, Reason::Operator, self.now) };
            self.queue.end(self.now, &lock.as_request(&self.settings.node), &ending);
            self.link.touch_local(self.now);
        }
    }

    fn reap_one(&mut self, lock: &Foreign, inspection: &Inspection) -> bool {
        let evicted = self.evict(lock).inspect_err(|error| tracing::info!("not reaped: {error:#}")).is_ok();
        if evicted {
            self.audit(Audit {
                at_ms: self.now,
                who: format!("reaper@{}", self.settings.node),
                action: "reap".into(),
                subject: lock.resource.to_string(),
                reason: reaper::findings(inspection).map(|(_, finding)| finding.detail).join("; "),
            });
        }
        evicted
    }
}

pub async fn reap_regularly(node: Handle, max_pipeline_time: Duration) {
    loop {
        tokio::time::sleep(max_pipeline_time.clamp(Duration::from_secs(20), Duration::from_secs(60))).await;
        let _ = reap(&node, false, true).await;
    }
}

/// Examines each foreign lock, or with `only_stale` those that could be reaped.
pub async fn reap(node: &Handle, dry_run: bool, only_stale: bool) -> Result<Vec<Inspection>, Status> {
    let (locks, settings, boot_id) = node
        .ask(|node| {
            node.find_foreign();
            (node.foreign.values().cloned().collect::<Vec<_>>(), node.settings.clone(), node.boot_id.clone())
        })
        .await?;
    let mut inspections = Vec::new();
    for lock in locks.into_iter().filter(|lock| !only_stale || reaper::heartbeat_stale(lock, &settings).is_ok()) {
        let mut inspection = reaper::inspect(&lock, &settings, &boot_id).await;
        if !dry_run && reaper::is_abandoned(&inspection) {
            let evidence = inspection.clone();
            inspection.removed = node.ask(move |node| node.reap_one(&lock, &evidence)).await?;
        }
        inspections.push(inspection);
    }
    inspections.sort_by(|a, b| a.directory.cmp(&b.directory));
    Ok(inspections)
}
