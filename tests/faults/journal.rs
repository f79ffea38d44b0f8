//! Forging the journal of a stopped agent, to stage what a test cannot cause.

use onelane_proto::{JournalRun, Records, Writes};
use onelane_tests::Node;
use prost::Message;
use std::{fs, path::PathBuf};

pub fn path(node: &Node) -> PathBuf {
    node.home().join("journal")
}

/// Sets the journal's format number, and returns the one that it had.
pub fn replace_format(node: &Node, format: u32) -> u32 {
    let (before, batches) = read(node);
    write(node, format, &batches);
    before
}

/// Changes every journalled run. There must be one.
pub fn rewrite_runs(node: &Node, change: impl Fn(&mut JournalRun)) {
    let ((format, batches), mut records) = (read(node), Records::new());
    let mut rest = &batches[..];
    while let Some((length, after)) = rest.split_first_chunk() {
        let (body, after) = after[4..].split_at(u32::from_be_bytes(*length) as usize);
        Writes::decode(body).unwrap().writes.into_iter().for_each(|write| write.apply(&mut records));
        rest = after;
    }
    let changed = |(key, value): (String, Vec<u8>)| {
        let mut run = JournalRun::decode(&value[..]).unwrap();
        change(&mut run);
        (key, Some(run.encode_to_vec()))
    };
    let runs: Writes = records.into_iter().filter(|(key, _)| key.starts_with("agent/run/")).map(changed).collect();
    assert!(!runs.writes.is_empty(), "the journal holds no run");
    let body = runs.encode_to_vec();
    let length = (body.len() as u32).to_be_bytes();
    let checksum = crc32fast::hash(&[&length[..], &body].concat()).to_be_bytes();
    write(node, format, &[&batches[..], &length, &checksum, &body].concat());
}

fn read(node: &Node) -> (u32, Vec<u8>) {
    assert_eq!(node.running_agent(), None, "the agent must be stopped first");
    let bytes = fs::read(path(node)).unwrap();
    let (line, batches) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    (str::from_utf8(line).unwrap().split_whitespace().last().unwrap().parse().unwrap(), batches.to_vec())
}

fn write(node: &Node, format: u32, batches: &[u8]) {
    fs::write(path(node), [format!("onelane journal {format}\n").as_bytes(), batches].concat()).unwrap();
}
