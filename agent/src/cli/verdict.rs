//! Telling the job how a run ended: the exit code, `--result` and GitHub's step outputs.

use crate::{failure, output, settings::variable};
use anyhow::{Context, Result};
use onelane_proto::clock::unix_ms;
use onelane_proto::{Decision, Outcome, Story};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Outcome")]
pub struct Verdict {
    /// The exit code for a skipped or superseded run, in place of 79 or 80
    #[arg(long, value_name = "N")]
    skip_exit_code: Option<u8>,
    /// Write the result to FILE as JSON, whatever the outcome
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
}

impl Verdict {
    /// Whether anything but the exit code is to be told.
    pub fn is_wanted(&self) -> bool {
        self.result.is_some() || variable("GITHUB_OUTPUT").is_some()
    }

    /// Carries out `run` and tells how it ended, also if it fails. Returns the exit code.
    pub fn of(&self, run: impl FnOnce() -> Result<Story>) -> i32 {
        if let Err(error) = self.result.as_deref().map_or(Ok(()), prepare) {
            return failure::report(&error);
        }
        let story = run().unwrap_or_else(|error| {
            let ending = Decision::error(failure::report(&error), format!("{error:#}"), unix_ms());
            Story { request: None, decisions: vec![ending] }
        });
        let ending = story.ending().cloned().unwrap_or_default();
        let gave_way = matches!(ending.outcome(), Outcome::Skipped | Outcome::Superseded);
        let code = self.skip_exit_code.filter(|_| gave_way).map_or(ending.exit_status(), i32::from);
        if self.is_wanted()
            && let Err(error) = self.write(&story, code)
        {
            output::say(format!("{error:#}"));
        }
        code
    }

    /// Writes the result of a command line that could not be parsed, if it asks for one.
    pub fn of_mistake(error: &clap::Error) {
        let flags: Vec<_> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
        let joined = flags.iter().find_map(|flag| flag.to_str()?.strip_prefix("--result=")).map(PathBuf::from);
        let result =
            joined.or_else(|| flags.windows(2).find(|pair| pair[0] == "--result").map(|pair| (&pair[1]).into()));
        if flags.first().is_some_and(|command| command == "run" || command == "acquire") {
            let ending = Decision::error(failure::USAGE, error.kind().to_string(), unix_ms());
            let result = result.filter(|path| !path.to_string_lossy().starts_with('-'));
            let story = Story { request: None, decisions: vec![ending] };
            let _ = Self { skip_exit_code: None, result }.write(&story, failure::USAGE);
        }
    }

    fn write(&self, story: &Story, code: i32) -> Result<()> {
        let mut result = onelane_explain::json::result(story, unix_ms());
        result["exit_code"] = code.into();
        if let Some(path) = &self.result {
            fs::write(path, format!("{result:#}\n")).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if let Some(path) = variable("GITHUB_OUTPUT") {
            let line = |name: &str| format!("{name}={}\n", result[name].as_str().unwrap_or_default());
            let lines = ["outcome", "reason", "run_id"].map(line).concat();
            let appended = File::options()
                .create(true)
                .append(true)
                .open(path)
                .and_then(|mut file| file.write_all(lines.as_bytes()));
            appended.context("cannot write to GITHUB_OUTPUT")?;
        }
        Ok(())
    }
}

/// Finds out before the wait whether the result can be written, and removes an
/// earlier one, which would be taken for this run's if the wrapper were killed.
fn prepare(path: &Path) -> Result<()> {
    let prepared = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Ok(()),
        _ => File::create(path).and_then(|_| fs::remove_file(path)),
    };
    prepared.map_err(|error| failure::usage(format!("cannot write the --result file {}: {error}", path.display())))
}
