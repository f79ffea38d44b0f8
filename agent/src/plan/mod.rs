//! From a command line to a request: which resources, for which job, and why.
//!
//! Planning is synchronous and starts no thread, since the wrapper forks next.
//! It reads a file or runs a program only when the request depends on the answer.

mod claims;
mod handover;
mod job;
mod options;
mod paths;
mod pools;
mod simulators;
mod surroundings;
mod tool;
mod trace;
mod xcode;

pub use handover::{command_variables, substitute};
pub use job::{in_ci, job_worker};
pub use options::Options;
pub use simulators::Simulators;
pub use surroundings::Surroundings;

use crate::{failure::usage, settings::Settings};
use anyhow::Result;
use claims::Claims;
use onelane_proto::{Policy, Request, RunId, clock, kinds::Kind, limits, text};
use std::{ffi::OsString, os::unix::ffi::OsStrExt, path::Path};
use xcode::Seen;

#[derive(Debug)]
pub struct Plan {
    pub request: Request,
    /// Why each of the request's claims is there, in the same order.
    pub reasons: Vec<String>,
    /// What the command may touch that no claim covers.
    pub warnings: Vec<String>,
    /// Why nothing could be inferred from a command that seems to build.
    pub unseen: Option<&'static str>,
    /// The command only asks a question and there are no claims: just run it.
    pub query: bool,
}

/// Plans a run of `command`, or a hold if that is empty.
pub fn plan(options: &Options, command: &[OsString], settings: &Settings) -> Result<Plan> {
    let here = &Surroundings::current(&settings.account_home);
    let mut claims = named_claims(here, options, settings)?;
    if command.iter().any(|word| handover::names_simulator(word)) && !claims.has_simulator() {
        return Err(usage("the command uses {simulator}, so it needs --simulator, or a --pool of simulators"));
    }
    let seen =
        if options.no_infer { xcode::classify(here, command) } else { xcode::infer(here, command, &mut claims)? };
    let (claims, reasons, warnings) = claims.finish();
    let query = claims.is_empty();
    let unseen = if let Seen::Opaque(why) = seen { Some(why) } else { None };
    if query && seen != Seen::Query {
        let why = unseen.map(|why| format!("\n  {why}")).unwrap_or_default();
        return Err(usage(format!(
            "nothing to lock: name a resource with --key, --path, --read, --simulator, --pool or --target{why}"
        )));
    }
    if options.forward_only && options.group.is_none() {
        return Err(usage("--forward-only needs --group, since by default each branch or tag is a group of its own"));
    }

    let id = RunId::random();
    let origin = job::Origin::find(here, options)?;
    let program = command.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    let ancestor = here.text("ONELANE_RUN_ID").and_then(|id| id.parse().ok()).filter(|&id| id != RunId::default());
    let mut request = Request {
        run_id: id.to_string(),
        claims,
        policy: Policy::from(options.policy).into(),
        priority: options.priority,
        wait_ms: options.wait.ms,
        group: origin.group,
        order: origin.order,
        explicit_group: options.group.is_some(),
        forward_only: options.forward_only,
        force: options.force.clone().unwrap_or_default(),
        ancestors: ancestor.iter().map(RunId::to_string).collect(),
        hold: command.is_empty(),
        job: Some(origin.job),
        program: text::clip(&program.to_string_lossy(), limits::TEXT).to_owned(),
        arguments_digest: text::digest(command.iter().skip(1).map(|word| word.as_bytes())),
        trace: Some(trace::continued(here, id)),
        created_at_ms: clock::unix_ms(),
        ..Request::default()
    };
    if options.runs_once() && !query {
        request.once = work_digest(here, &request, options, command)?;
    }
    if !query {
        request.validate().map_err(usage)?;
    }
    Ok(Plan { request, reasons, warnings, unseen, query })
}

/// The claims that flags name. Simulators come first, as the first is `{simulator}`.
fn named_claims(here: &Surroundings, options: &Options, settings: &Settings) -> Result<Claims> {
    let mut claims = Claims::new(here);
    for wanted in &options.simulator {
        let claim = claims.simulators.any(wanted)?;
        claims.add(claim, "named by --simulator");
    }
    for wanted in &options.pool {
        let claim = pools::claim(wanted, settings, &mut claims.simulators)?;
        claims.add(claim, "named by --pool");
    }
    for key in &options.key {
        claims.add_named(Kind::Key, key, "named by --key")?;
    }
    for (kind, paths) in [(Kind::Path, &options.path), (Kind::Read, &options.read)] {
        for path in paths {
            claims.add_path(kind, &here.locate(path)?, &format!("named by --{}", kind.word()))?;
        }
    }
    for target in &options.target {
        claims.add_named(Kind::Target, target, "named by --target")?;
    }
    Ok(claims)
}

/// Names the work that `--once` does only once, the same on every Mac.
fn work_digest(here: &Surroundings, request: &Request, options: &Options, command: &[OsString]) -> Result<String> {
    let job = request.job();
    if job.commit.is_empty() {
        return Err(usage("--once needs the commit, and neither the CI nor git knows it here; pass --commit"));
    }
    let mut lanes: Vec<_> = request.targets().map(|target| target.lane()).collect();
    if lanes.is_empty() {
        lanes = request.claims.iter().map(|claim| claim.name().lane()).collect();
    }
    lanes.sort();
    let work = match &options.once_key {
        Some(key) => text::digest(["key", key]),
        None => {
            let directory = job::directory_in_repository(here)?;
            let words = command.iter().map(|word| word.as_bytes());
            text::digest([b"command", directory.as_os_str().as_bytes()].into_iter().chain(words))
        }
    };
    Ok(text::digest([text::digest(lanes), text::fold(&job.repository), text::fold(&job.commit), work]))
}

/// Property tests try the same cases each time, and leave no file.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
