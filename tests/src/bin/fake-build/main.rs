//! Plays a build for the tests: it writes to the build log, and waits at a gate.

use clap::Parser;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

/// How often a build shows in the log that it is still at work.
const TICK: Duration = Duration::from_millis(10);

#[derive(Parser)]
struct Options {
    /// The build log to append to.
    #[arg(long, requires_all = ["name", "resources"])]
    log: Option<PathBuf>,
    /// The build's name in the log.
    #[arg(long)]
    name: Option<String>,
    /// What it writes to, separated by commas.
    #[arg(long)]
    resources: Option<String>,
    /// Wait at the gate in this directory.
    #[arg(long)]
    gate: Option<PathBuf>,
    /// Then work for this long.
    #[arg(long, default_value_t = 0)]
    ms: u64,
    /// Then exit with this code.
    #[arg(long, default_value_t = 0)]
    exit: i32,
}

fn main() {
    let options = Options::parse();
    options.record("start");
    thread::scope(|scope| {
        if options.log.is_some() {
            scope.spawn(|| {
                loop {
                    thread::sleep(TICK);
                    options.record("work");
                }
            });
        }
        options.gate.as_deref().map(wait_at);
        thread::sleep(Duration::from_millis(options.ms));
        options.record("end");
        process::exit(options.exit)
    })
}

impl Options {
    fn record(&self, event: &str) {
        if let (Some(log), Some(name), Some(resources)) = (&self.log, &self.name, &self.resources) {
            append(log, &format!("{name} {resources} {event}\n"));
        }
    }
}

fn wait_at(gate: &Path) {
    append(&gate.join("arrivals"), &format!("{}\n", process::id()));
    // A gate that has been dropped is open.
    let _ = File::open(gate.join("bolt")).and_then(|bolt| bolt.lock_shared());
}

/// One `write`, so that lines from several processes never mix. It fails only
/// once the test is over and its files are gone.
fn append(path: &Path, line: &str) {
    let _ = File::options().append(true).create(true).open(path).and_then(|mut file| file.write(line.as_bytes()));
}
