//! A queue's state as keys and values, for etcd or the agent's journal.

use crate::Queue;
use crate::run::Run;
use onelane_proto::record::Kind as Item;
use onelane_proto::{Record, State};
use prost::Message;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

impl Write {
    pub fn put(key: impl Into<String>, value: &impl Message) -> Self {
        Self { key: key.into(), value: Some(value.encode_to_vec()) }
    }

    fn item(key: String, item: Option<Item>) -> Self {
        Self { key, value: item.map(|item| Record { kind: Some(item) }.encode_to_vec()) }
    }
}

impl Queue {
    /// Loads one stored value. Every run comes back absent, and a reservation
    /// comes back as a place in line, until its agent or wrapper speaks for it.
    pub fn restore(&mut self, key: &str, value: &[u8]) -> Result<(), String> {
        let item = Record::decode(value).map_err(|error| error.to_string());
        let item = item.and_then(|record| record.kind.ok_or_else(|| "it is of no known kind".to_owned()));
        match item.map_err(|cause| format!("the record {key} is damaged: {cause}"))? {
            Item::Run(mut entry) => {
                if entry.state() == State::Reserved {
                    entry.set_state(State::Waiting);
                    entry.grant = None;
                }
                self.arrivals = self.arrivals.max(entry.arrival);
                let run = Run::new(entry, self.scope, false);
                let id = run.id;
                self.insert(run);
                self.unsaved.remove(&id);
            }
            item => self.ledger.restore(key.to_owned(), item),
        }
        Ok(())
    }

    /// What has changed since the last call, with each key once. Should the
    /// writes need several transactions, any leading part of them is safe to
    /// have stored alone: numbers and successes come first, and grants last.
    pub fn take_writes(&mut self) -> Vec<Write> {
        let mut writes: Vec<_> = self.ledger.take_unsaved().map(|(key, item)| Write::item(key, item)).collect();
        let mut holders = Vec::new();
        for id in std::mem::take(&mut self.unsaved) {
            let run = self.runs.get(&id);
            let holds = run.is_some_and(|run| !matches!(run.state(), State::Waiting | State::Ended));
            let write = Write::item(format!("run/{id}"), run.map(|run| Item::Run(run.entry.clone())));
            if holds { holders.push(write) } else { writes.push(write) }
        }
        writes.append(&mut holders);
        writes
    }
}
