//! The agent starts on demand, apart from the job that needed it.

use onelane_tests::{Gate, Node, Signal, eventually, is_running};
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[test]
fn jobs_that_start_together_share_one_agent() {
    let (node, gate) = (Node::new(), Gate::new());
    let runs: Vec<_> = (0..12).map(|key| node.run(&format!("--key k{key}"), gate.command()).spawn()).collect();
    node.wait_for_count("holding", 12);
    gate.open();
    for run in runs {
        assert_eq!(run.wait().expect_code(0).stderr, "");
    }
}

#[test]
fn the_agent_keeps_none_of_the_jobs_descriptors() {
    // Each `cat` ends only when nothing holds its pipe.
    let node = Node::new();
    node.shell("onelane run --key k -- true 2>&1 3>&1 9>&1 | cat").finish().expect_code(0);
    assert!(node.running_agent().is_some());
}

#[test]
fn the_agent_keeps_none_of_the_jobs_variables() {
    let node = Node::new().config("max_pipeline_time = '1s'\njob_ended_command = 'env >\"$ONELANE_HOME/seen\"; false'");
    let job = [("RUNNER_TRACKING_ID", "job-812"), ("BUILD_ID", "job-812"), ("API_TOKEN", "job-812")];
    node.run("--key k", ["true"]).envs(job).finish().expect_code(0);

    // The hook inherits the agent's environment, so it shows that on any system.
    node.plant_lock("old", onelane_tests::NO_PID, std::time::Duration::from_secs(60));
    node.onelane("reap").finish();
    let seen = node.read(node.home().join("seen"));
    assert!(seen.contains("PATH=") && !seen.contains("job-812"), "{seen}");
}

#[test]
fn the_agents_home_is_private_whatever_the_jobs_umask() {
    let node = Node::new();
    node.shell("umask 0; onelane run --key k -- true").finish().expect_code(0);
    assert_eq!(fs::metadata(node.home()).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn an_idle_agent_exits_when_its_home_is_deleted() {
    let node = Node::new();
    node.expect_free("--key k");
    let agent = node.agent_pid();
    node.purge(node.home());
    eventually("the agent exits", || !is_running(agent));
}

#[test]
fn a_job_works_straight_after_the_home_of_an_idle_agent_is_deleted() {
    let node = Node::new();
    node.expect_free("--key k");
    node.purge(node.home());
    node.expect_free("--key k");
}

#[test]
fn a_job_works_after_a_cleaner_has_removed_either_socket() {
    let node = Node::new();
    for socket in ["runs.sock", "agent.sock"] {
        node.expect_free("--key k");
        fs::remove_file(node.home().join(socket)).unwrap();
        node.expect_free("--key k");
        node.status();
    }
}

#[test]
fn an_agent_started_from_inside_a_run_is_no_leftover_of_it() {
    let (node, other) = (Node::new(), Node::new());
    let (home, root) = (other.home().display(), other.lock_root().display());
    let lane =
        format!("onelane agent restart; ONELANE_HOME={home} ONELANE_LOCK_ROOT={root} onelane run --key k -- true");
    node.run("--key k --grace 1h", ["sh", "-c", &lane]).finish().expect_outcome("ran", "", 0);
    assert!(node.running_agent().is_some() && other.running_agent().is_some());
}

#[test]
fn an_agent_in_the_foreground_serves_until_term_and_refuses_a_twin() {
    let node = Node::new();
    let agent = node.onelane("agent").spawn();
    assert_eq!(node.agent_pid(), agent.pid());
    assert_ne!(node.onelane("agent").finish().expect_stderr("already").code, 0);
    node.expect_free("--key k");
    assert_eq!(node.agent_pid(), agent.pid());
    agent.signal(Signal::TERM);
    agent.wait().expect_code(0);
}

#[test]
fn agent_stop_ends_it_and_the_next_job_starts_another() {
    let node = Node::new();
    node.expect_free("--key k");
    node.onelane("agent stop").finish().expect_code(0);
    assert_eq!(node.running_agent(), None);
    node.expect_free("--key k");
}
