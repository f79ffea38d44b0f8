//! Runs a fleet of real processes under random kills, pauses and cuts, and
//! judges it by what the builds themselves wrote.

mod faults;
mod judge;
mod stage;
mod work;

use clap::Parser;
use stage::Stage;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::thread;
use std::time::Instant;

/// Runs 5 agents, 2 coordinators and 3 etcd members under random faults, and exits 1 if a promise is broken
#[derive(Parser)]
#[command(name = "onelane-drill")]
struct Options {
    /// How many runs to ask for
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// How many faults to spread among them
    #[arg(long, value_name = "N", default_value_t = 200)]
    faults: u64,
    /// Fixes the runs and the faults, though not their timing [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Give each build a resource that its run does not lock, to see the judge catch it
    #[arg(long)]
    plant_fault: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let (seed, began) = (options.seed.unwrap_or_else(|| fastrand::u64(..)), Instant::now());
    println!("onelane-drill --runs {} --faults {} --seed {seed}", options.runs, options.faults);
    let mut random = fastrand::Rng::with_seed(seed);
    let jobs = work::plan(&mut random, options.runs, options.plant_fault);
    let faults = faults::plan(&mut random, options.faults, options.runs);

    let stage = Stage::new();
    let (endings, struck) = thread::scope(|scope| {
        let struck = scope.spawn(|| faults::inflict(&stage, &faults));
        (work::perform(&stage, &jobs), struck.join().expect("the faults can be inflicted"))
    });
    let freezes = stage.freezes.lock().unwrap().clone();
    let evidence =
        judge::Evidence { leftovers: stage.leftovers(), stories: stage.stories(&jobs, &endings), endings, freezes };
    let violations = judge::judge(&jobs, &stage.log, &evidence);

    println!("faults:   {}", tally(struck.iter().map(|kind| format!("{kind:?}"))));
    println!("outcomes: {}", tally(evidence.endings.iter().map(judge::outcome)));
    violations.iter().for_each(|violation| println!("VIOLATION {violation}"));
    let (builds, seconds) = (stage.log.builds("begin").len(), began.elapsed().as_secs());
    println!("{} runs, {builds} builds and {} violations in {seconds}s", jobs.len(), violations.len());
    if violations.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("{}", stage.logs());
    ExitCode::FAILURE
}

fn tally(names: impl Iterator<Item = String>) -> String {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_insert(0) += 1);
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
