//! Forging the journal of a stopped agent, to stage what a test cannot cause.

use onelane_proto::JournalRun;
use onelane_tests::Node;
use prost::Message;
use rusqlite::Connection;

pub fn open(node: &Node) -> Connection {
    assert_eq!(node.running_agent(), None, "the agent must be stopped first");
    Connection::open(node.home().join("journal.db")).unwrap()
}

/// Sets the journal's format number, and returns the one that it had.
pub fn replace_format(node: &Node, format: u32) -> u32 {
    let journal = open(node);
    let before = journal.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    journal.pragma_update(None, "user_version", format).unwrap();
    before
}

/// Changes every journalled run. There must be one.
pub fn rewrite_runs(node: &Node, change: impl Fn(&mut JournalRun)) {
    let journal = open(node);
    let mut select = journal.prepare("SELECT key, value FROM records WHERE key LIKE 'agent/run/%'").unwrap();
    let rows = select.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?))).unwrap();
    let rows: Vec<_> = rows.map(Result::unwrap).collect();
    assert!(!rows.is_empty(), "the journal holds no run");
    for (key, value) in rows {
        let mut run = JournalRun::decode(&value[..]).unwrap();
        change(&mut run);
        journal.execute("UPDATE records SET value = ? WHERE key = ?", (run.encode_to_vec(), key)).unwrap();
    }
}
