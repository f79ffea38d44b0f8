//! The log that a busy leader writes, since etcd's work goes by the key and hardly by the byte.
//!
//! A large batch is stored as one value. The first commit a second or more later folds the log
//! into the keys themselves, which costs nothing for a run that has come and gone meanwhile.
//! Replaying the log gives the same state however much of a fold was stored, so it is deleted last.

use onelane_proto::{Records, Write, Writes};
use onelane_queue::fleet::{HEAD_KEY, HISTORY_PREFIX, LINEAGE_KEY};
use prost::Message;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

pub const LOG_PREFIX: &str = "log/";
/// A batch of more writes than this begins a log.
const FEW: usize = 32;
const FOLD_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Log {
    /// Set while there is a log. Until it is folded, every batch must go after it.
    fold_at: Option<Instant>,
    batches: u64,
    /// What folding will write.
    changes: HashMap<String, Option<Vec<u8>>>,
    /// The keys that etcd has, apart from the log.
    stored: HashSet<String>,
}

impl Log {
    /// Brings what etcd holds up to date with the log in it. A batch that is
    /// damaged stays among the records, for the queue to refuse.
    pub fn replay(records: &mut Records) -> Self {
        let mut batches = Vec::new();
        records.retain(|key, value| {
            let batch = key.starts_with(LOG_PREFIX).then(|| Writes::decode(&value[..]).ok()).flatten();
            batch.map(|batch| batches.push(batch)).is_none()
        });
        let fold_at = (!batches.is_empty()).then(Instant::now);
        let mut log = Self { fold_at, stored: records.keys().cloned().collect(), ..Self::default() };
        batches.into_iter().for_each(|batch| log.note(batch));
        log.changes.clone().into_iter().for_each(|(key, value)| Write { key, value }.apply(records));
        log
    }

    /// If it is time, the writes after which the log must be deleted, before anything else is written.
    pub fn fold(&mut self, now: Instant) -> Option<Vec<Write>> {
        self.fold_at.take_if(|at| *at <= now)?;
        let Writes { writes } = self.changes.drain().collect();
        Some(self.write_directly(writes))
    }

    /// What to write in etcd for `writes`.
    pub fn route(&mut self, now: Instant, mut writes: Vec<Write>) -> Vec<Write> {
        if self.fold_at.is_none() && writes.len() <= FEW {
            return self.write_directly(writes);
        }
        self.fold_at.get_or_insert(now + FOLD_AFTER);
        self.batches += 1;
        let mut routed: Vec<_> = writes.extract_if(.., |write| is_never_logged(&write.key)).collect();
        let batch = Writes { writes };
        routed.push(Write::put(format!("{LOG_PREFIX}{:012}", self.batches), &batch));
        self.note(batch);
        routed
    }

    fn note(&mut self, batch: Writes) {
        for Write { key, value } in batch.writes {
            if value.is_some() || self.stored.contains(&key) {
                self.changes.insert(key, value);
            } else {
                self.changes.remove(&key);
            }
        }
    }

    fn write_directly(&mut self, writes: Vec<Write>) -> Vec<Write> {
        for Write { key, value } in writes.iter().filter(|write| !is_never_logged(&write.key)) {
            match value {
                Some(_) => self.stored.insert(key.clone()),
                None => self.stored.remove(key),
            };
        }
        writes
    }
}

/// These are read by the guard, by releases of other formats, and by standbys.
fn is_never_logged(key: &str) -> bool {
    key == HEAD_KEY || key == LINEAGE_KEY || key.starts_with(HISTORY_PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(records: &mut Records, writes: Vec<Write>) {
        writes.into_iter().for_each(|write| write.apply(records));
    }

    /// Batches of all sizes, with leaders that die between them and in the middle of folds.
    #[test]
    fn a_new_leader_finds_what_was_committed_wherever_the_last_one_stopped() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut etcd, mut expected, mut log) = (Records::new(), Records::new(), Log::default());
        let (mut now, mut folds) = (Instant::now() + Duration::from_secs(3600), 0);
        for round in 0..3_000 {
            now += FOLD_AFTER.mul_f64(rng.f64() / 2.0);
            let mut dies = rng.u8(..20) == 0;
            if let Some(mut changes) = log.fold(now) {
                changes.sort_by(|one, other| one.key.cmp(&other.key));
                dies |= rng.u8(..4) == 0;
                changes.truncate(if dies { rng.usize(..=changes.len()) } else { usize::MAX });
                apply(&mut etcd, changes);
                etcd.retain(|key, _| dies || !key.starts_with(LOG_PREFIX));
                folds += 1;
            }
            if !dies {
                let size = if rng.u8(..4) == 0 { 3 * FEW } else { 3 };
                let write = |_| (format!("run/{}", rng.u8(..100)), rng.bool().then(|| vec![rng.u8(..)]));
                let Writes { writes } = (0..size).map(write).collect();
                apply(&mut expected, writes.clone());
                apply(&mut etcd, log.route(now, writes));
            }
            let mut found = etcd.clone();
            let next = Log::replay(&mut found);
            assert_eq!(found, expected, "in round {round}");
            if dies {
                log = next;
            }
        }
        assert!(folds > 100);
    }
}
