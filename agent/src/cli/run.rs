//! `onelane run`: running a command once it has its resources.

use super::outcome::OutcomeFlags;
use super::supervision::SupervisionFlags;
use crate::settings::Settings;
use crate::wrapper::{self, ChildSpec, GatedChild, Interrupt, Registration, Terminal, Wrapped};
use crate::{failure, os, output, plan, shim};
use anyhow::Result;
use onelane_host::clock::unix_ms;
use onelane_model::agent::{Exited, Process};
use onelane_model::{ClaimRole, Decision, Event, Request, Story};
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    request: plan::Options,
    #[command(flatten)]
    supervision: SupervisionFlags,
    #[command(flatten)]
    outcome: OutcomeFlags,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> i32 {
    if let Err(error) = args.outcome.prepare() {
        return failure::report(&error);
    }
    match plan_and_wrap(args) {
        Ok((story, interrupted)) => {
            let exit_code = args.outcome.report(Ok(story));
            if let Some(interrupt) = interrupted {
                interrupt.pass_on();
            }
            exit_code
        }
        Err(error) => args.outcome.report(Err(error)),
    }
}

/// Returns the run's story, and the Ctrl-C that ended it, if one did.
fn plan_and_wrap(args: &Args) -> Result<(Story, Option<Interrupt>)> {
    // The parent is looked up before anything slow, so that one that dies meanwhile is still noticed.
    let parent = if args.supervision.outlive_parent { None } else { ci_step() };
    let settings = Settings::load()?;
    let mut plan = plan::plan(&args.request, &args.command, &settings)?;
    if let Err(error) = wrapper::check_program(&args.command[0]) {
        show_warnings(&plan.warnings);
        return Err(error);
    }
    if plan.is_query {
        show_warnings(&plan.warnings);
        return Ok((run_query(args, plan.request)?, None));
    }
    let shims = shims_for(&args.request, &settings, &mut plan.warnings);
    let terminal = Terminal::find();
    let child = GatedChild::fork(&ChildSpec {
        command: &args.command,
        steering: &plan.steering,
        shims: shims.as_deref(),
        is_planned_tool: plan.planned_tool.is_some(),
        keeps_ignored_signals: false,
        on_dirty: args.supervision.on_dirty.as_deref(),
        marker: settings.marker(plan.request.id),
        own_session: terminal.is_none(),
    })?;
    // A message may start a thread, so the warnings come after the fork.
    show_warnings(&plan.warnings);
    let supervision = args.supervision.supervision(Some(child.process), parent);
    let may_have_products = shims.is_some() || plan.request.claims.iter().any(|claim| claim.role != ClaimRole::Plain);
    let job_process = if may_have_products { plan::job_process() } else { None };
    let registration = Registration { request: plan.request, supervision, job_process, copies: plan.copies };
    let Wrapped { story, interrupted, .. } = wrapper::wrap(settings, registration, Some(child), terminal)?;
    Ok((story, interrupted))
}

/// The folder of shims for the PATH of a run's command, or of a hold's later steps. If it cannot be made, the run
/// still takes its own locks, with a warning.
pub fn shims_for(options: &plan::Options, settings: &Settings, warnings: &mut Vec<String>) -> Option<PathBuf> {
    if options.no_infer {
        return None;
    }
    shim::folder_for_run(&settings.home).unwrap_or_else(|error| {
        warnings.push(format!("the tools that the command starts will not be locked: {error:#}"));
        None
    })
}

/// In CI, the process that started this one. A runner that cancels a job may kill only that.
fn ci_step() -> Option<Process> {
    let parent = rustix::process::getppid()?;
    if parent.is_init() || !plan::in_ci() {
        return None;
    }
    let pid = parent.as_raw_pid();
    // A parent that has just died gets a start time that no process has, so the agent finds it gone.
    Some(os::identify(pid).unwrap_or(Process { pid, started: 0 }))
}

pub fn show_warnings(warnings: &[String]) {
    for warning in warnings {
        output::say(format!("warning: {warning}"));
    }
}

/// A query locks nothing, so it needs no agent. Unless there is a result to write, it replaces this process.
fn run_query(args: &Args, request: Request) -> Result<Story> {
    let program = &args.command[0];
    let mut command = std::process::Command::new(program);
    command.args(&args.command[1..]);
    if !args.outcome.wants_result() {
        let error = command.exec();
        return Err(wrapper::cannot_execute(program, &error));
    }
    let status = command.status().map_err(|error| wrapper::cannot_execute(program, &error))?;
    let ending = Exited::from_wait_status(status.into_raw()).ending();
    Ok(Story { request, decisions: vec![Decision::new(unix_ms(), Event::Ended(ending))] })
}
