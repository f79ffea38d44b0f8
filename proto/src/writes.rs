//! Changes to a store of keys and values: etcd, or the agent's journal.

use crate::{Write, Writes};
use prost::Message;
use std::collections::BTreeMap;

/// All that a store holds.
pub type Records = BTreeMap<String, Vec<u8>>;

impl Write {
    pub fn put(key: impl Into<String>, value: &impl Message) -> Self {
        Self { key: key.into(), value: Some(value.encode_to_vec()) }
    }

    pub fn apply(self, records: &mut Records) {
        match self.value {
            Some(value) => records.insert(self.key, value),
            None => records.remove(&self.key),
        };
    }
}

impl FromIterator<(String, Option<Vec<u8>>)> for Writes {
    fn from_iter<I: IntoIterator<Item = (String, Option<Vec<u8>>)>>(changes: I) -> Self {
        Self { writes: changes.into_iter().map(|(key, value)| Write { key, value }).collect() }
    }
}
