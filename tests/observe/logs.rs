//! Logs, as a log shipper reads them.

use onelane_tests::{Etcd, Fleet, eventually};
use serde_json::Value;

fn messages(log: &str) -> Vec<String> {
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let message = |line| {
        let line: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:?} is not JSON"));
        assert!(line["timestamp"].is_string() && line["target"].as_str().unwrap().starts_with("onelane"), "{line}");
        line["message"].as_str().unwrap().to_owned()
    };
    whole_lines.map(message).collect()
}

#[test]
fn json_logs_are_one_object_a_line_and_only_our_own() {
    let fleet = Fleet::on(Etcd::start(1), 1, |one| one.flags("--log-format json").env("ONELANE_LOG", "trace"));
    let node = fleet.node("mac").env("ONELANE_LOG", "loud");
    let agent = node.onelane("agent --log-format json").spawn();
    node.agent_pid();
    node.onelane("freeze app --reason 'a \"quoted\" reason'").finish().expect_code(0);
    eventually("the freeze is logged", || {
        messages(&fleet.coordinators[0].log()).iter().any(|line| line.contains("app"))
    });
    let warned = || messages(&agent.stderr()).iter().any(|line| line.contains("ONELANE_LOG is \"loud\""));
    agent.wait_until("the agent warned of its level", warned);
}
