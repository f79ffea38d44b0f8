//! `onelane acquire` and `onelane release`

use super::ask::{self, own_run_id};
use super::run::Running;
use super::verdict::Verdict;
use crate::failure::{coded, usage};
use crate::settings::{Settings, variable};
use crate::{client, output, plan, process, wrapper};
use anyhow::{Context, Result};
use onelane_proto::agent_client::AgentClient;
use onelane_proto::clock::unix_ms;
use onelane_proto::{Decision, Grant, KeepRequest, Open, ReleaseRequest, Request, RunId};
use serde_json::json;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Acquire {
    /// Release when this process exits; on GitHub, by default the job's worker
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Append the run's variables to FILE, for later steps
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// Print the run id and the variables as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    request: plan::Options,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    verdict: Verdict,
}

#[derive(clap::Args)]
pub struct Release {
    /// What `acquire` printed; by default $ONELANE_RUN_ID
    run_id: Option<RunId>,
    /// The work was done, which --once and --forward-only remember
    #[arg(long)]
    succeeded: bool,
}

pub fn acquire(args: Acquire) -> i32 {
    args.verdict.of(|| {
        let pid = args.pid.or_else(plan::job_worker);
        if pid.is_none() && args.running.max_runtime.is_none() {
            return Err(usage("acquire needs --pid or --max-runtime, so that a job that dies does not hold for ever"));
        }
        let parent =
            pid.map(|pid| process::identify(pid).ok_or_else(|| usage(format!("no process has the pid {pid}"))));
        let (parent, settings) = (parent.transpose()?, Settings::load()?);
        let request = plan::plan(&args.request, &[], &settings)?.request;
        let env_file = args.env_file.as_deref().map(open_env_file).transpose()?;
        let open = Open { parent, ..args.running.open(request, &settings) };
        let mut story = wrapper::wrap(settings.clone(), open, None, None)?.story;
        let Some(grant) = story.grant().filter(|_| story.ending().is_none()) else { return Ok(story) };
        if let Err(error) = hand_over(&args, story.request(), grant, env_file) {
            ask::block_on(end(&settings, story.request().id(), false))?;
            return Err(error);
        }
        // Until now the hold would end with this process, as nobody else could have released it.
        let id = story.request().id();
        let keep = |mut agent: AgentClient<_>| async move { agent.keep(KeepRequest { run_id: id.to_string() }).await };
        ask::block_on(ask::across_restarts(&settings, keep))?;
        // For `acquire` itself, getting the hold is success.
        story.push(Decision::ran(0, unix_ms()));
        Ok(story)
    })
}

pub async fn release(args: Release, settings: Settings) -> Result<i32> {
    let nested = end(&settings, args.run_id.map_or_else(own_run_id, Ok)?, args.succeeded).await?;
    if nested > 0 {
        output::say(format!("the hold lasts until the {nested} run(s) nested in it end"));
    }
    Ok(0)
}

async fn end(settings: &Settings, id: RunId, succeeded: bool) -> Result<u32> {
    let release = |mut agent: AgentClient<_>| async move {
        agent.release(ReleaseRequest { run_id: id.to_string(), succeeded }).await
    };
    Ok(ask::across_restarts(settings, release).await?.nested)
}

fn hand_over(args: &Acquire, request: &Request, grant: &Grant, env_file: Option<File>) -> Result<()> {
    let variables = plan::command_variables(request, grant);
    if let Some(command) = args.running.on_dirty.as_deref().filter(|_| !grant.dirty.is_empty()) {
        clean_up(command, request, &variables)?;
    }
    if let Some(mut file) = env_file {
        let for_github = args.env_file.as_deref().map(Path::as_os_str) == variable("GITHUB_ENV").as_deref();
        let lines: String = variables.iter().map(|(name, value)| env_line(name, value, for_github, request)).collect();
        file.write_all(lines.as_bytes()).context("cannot write to the --env-file")?;
    }
    let as_json =
        || variables.iter().map(|(name, value)| (name.to_string(), json!(value))).collect::<serde_json::Map<_, _>>();
    output::report(
        args.json,
        || json!({ "run_id": request.run_id, "variables": as_json() }),
        || request.run_id.clone(),
    );
    Ok(())
}

/// As a nested run, so that the hold outlasts the clean-up's processes whatever happens to this one.
fn clean_up(command: &OsStr, request: &Request, variables: &[(&str, String)]) -> Result<()> {
    let assignments =
        variables.iter().filter(|(name, _)| *name == "ONELANE_DIRTY").map(|(n, v)| OsString::from(format!("{n}={v}")));
    let status = std::process::Command::new(client::own_program()?)
        .args(["run", "--key", &format!("on-dirty-{}", request.run_id), "--", "/usr/bin/env"])
        .args(assignments.chain(["/bin/sh".into(), "-c".into(), command.to_owned()]))
        .envs(variables.iter().cloned())
        .env_remove("GITHUB_OUTPUT")
        .stdout(std::io::stderr())
        .status()?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| coded(status.code().unwrap_or(1), format!("--on-dirty failed ({status})")))
}

fn open_env_file(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(path);
    file.map_err(|error| usage(format!("cannot write the --env-file {}: {error}", path.display())))
}

/// GitHub reads its file as plain text. Any other is for a shell to source.
fn env_line(name: &str, value: &str, for_github: bool, request: &Request) -> String {
    match (for_github, value.contains('\n')) {
        (true, true) => format!("{name}<<{id}\n{value}\n{id}\n", id = request.run_id),
        (true, false) => format!("{name}={value}\n"),
        (false, _) => format!("{name}={}\n", shlex::try_quote(value).unwrap_or_default()),
    }
}
