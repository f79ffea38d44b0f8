//! The command of the hand-off benchmarks: `stamp LOG MILLISECONDS` appends when it began and ended.

use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).map(|since| since.as_nanos());
    let began = now()?;
    let arguments: Vec<_> = std::env::args().collect();
    let mut log = std::fs::File::options().create(true).append(true).open(&arguments[1])?;
    std::thread::sleep(Duration::from_millis(arguments[2].parse()?));
    Ok(log.write_all(format!("{began} {}\n", now()?).as_bytes())?)
}
