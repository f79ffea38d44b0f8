//! A short drill. For the long one, run `onelane-drill` itself.

use onelane_tests::Launch;

#[test]
fn a_short_drill_with_each_kind_of_fault_breaks_no_promise() {
    drill("--runs 300 --faults 11 --seed 1").expect_code(0).expect_stdout("300 runs").expect_stdout(" 0 violations");
}

#[test]
fn the_drill_fails_when_builds_share_something_that_they_did_not_lock() {
    drill("--runs 40 --faults 0 --seed 1 --plant-fault").expect_code(1).expect_stdout("VIOLATION overlap");
}

/// A drill bounds its own waits, and on a busy machine outlasts the harness's patience.
fn drill(flags: &str) -> onelane_tests::Finished {
    let given = std::env::var_os("ONELANE_BIN_DIR").map(|directory| ("ONELANE_BIN_DIR", directory));
    let drill = Launch::new(env!("CARGO_BIN_EXE_onelane-drill")).words(flags).envs(given).spawn();
    for _ in (0..6_000).take_while(|_| drill.is_running()) {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    drill.wait()
}
