//! The main promise, under fire.

use crate::steps::{depose, macs, wait_until_released};
use onelane_tests::{Build, BuildLog, Fleet, Node};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{thread, time::Duration};

const ROUNDS: u64 = 200;
const SIDE_BY_SIDE: usize = 10;
const ROUNDS_BETWEEN_KILLS: u64 = 20;

#[test]
fn three_simultaneous_triggers_publish_exactly_once_200_times_with_the_leader_killed() {
    let fleet = Fleet::with(2, 1, "");
    let (nodes, log, next) = (macs(&fleet), BuildLog::new(), AtomicU64::new(0));
    let fleet = Mutex::new(fleet);
    thread::scope(|scope| {
        for _ in 0..SIDE_BY_SIDE {
            scope.spawn(|| {
                let rounds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                rounds.take_while(|&round| round < ROUNDS).for_each(|round| play(round, &nodes, &log, &fleet))
            });
        }
    });

    let mut published: Vec<u64> = log.builds("start").iter().map(|round| round.parse().unwrap()).collect();
    published.sort_unstable();
    assert_eq!(published, (0..ROUNDS).collect::<Vec<_>>());
    wait_until_released(&nodes[0]);
}

fn play(round: u64, nodes: &[Node; 3], log: &BuildLog, fleet: &Mutex<Fleet>) {
    let mut random = fastrand::Rng::with_seed(round);
    let target = format!("app-{round}");
    let publish = Build::new().logged(log, &round.to_string(), &target).lasting_ms(random.u64(0..40));
    let options = format!("--target {target} --once --repo example/app --commit 3fa9c1e");
    let killer = (round % ROUNDS_BETWEEN_KILLS == ROUNDS_BETWEEN_KILLS / 2).then(|| {
        let fleet = fleet.lock().unwrap();
        (fleet.leader(), fleet)
    });

    let triggers = nodes.each_ref().map(|node| node.run(&options, publish.clone()).spawn());
    if let Some((leader, mut fleet)) = killer {
        thread::sleep(Duration::from_millis(random.u64(0..80)));
        fleet.coordinators[leader].kill();
        // This saves waiting for its lease to run out.
        depose(&fleet);
        fleet.coordinators[leader].restart();
    }

    let mut results = triggers.map(|trigger| trigger.wait());
    results.sort_by_key(|result| result.code);
    let original = results[0].expect_outcome("ran", "", 0).run_id();
    for duplicate in &results[1..] {
        duplicate.expect_outcome("skipped", "duplicate", 79).expect_stderr(&original);
    }
}
