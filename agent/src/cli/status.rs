//! `onelane status` and `onelane gate`

use super::ask;
use crate::failure::REFUSED;
use crate::output;
use crate::settings::Settings;
use anyhow::Result;
use onelane_explain::{json, words};
use onelane_proto::clock::unix_ms;
use onelane_proto::config::Span;
use onelane_proto::kinds::Rule;
use onelane_proto::{Blocker, Decision, Outcome, Reason, RunStatus, State, StatusRequest, StatusResponse};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Only this resource, such as key:NAME, path:DIR or target:NAME
    resource: Option<String>,
    /// Show only what is stuck or lost, and exit 1 if anything is, or if the fleet cannot say
    #[arg(long)]
    unhealthy: bool,
    #[arg(long, help = super::JSON)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Gate {
    target: String,
    /// Wait this long for it to be open and free
    #[arg(long, value_name = "DURATION", default_value = "0", allow_negative_numbers = true)]
    wait: Span,
    /// The branch, for a freeze that allows some; by default the CI's
    #[arg(long)]
    branch: Option<String>,
    #[arg(long, help = super::JSON)]
    json: bool,
}

pub async fn status(args: Args, mut settings: Settings) -> Result<i32> {
    let resources = args.resource.as_deref().map(|text| ask::resources(text, &settings)).transpose()?;
    // A bare name has two meanings, so it is filtered here.
    let request = StatusRequest {
        resource: resources.clone().filter(|all| all.len() == 1).and_then(|mut one| one.pop()),
        ..Default::default()
    };
    let local = match ask::local(&mut settings).await? {
        Some(mut agent) => Some(ask::answer(agent.status(request.clone())).await?.runs),
        None => None,
    };
    let (mut status, mut outage) = (StatusResponse::default(), None);
    if !settings.coordinators.is_empty() {
        match fleet_status(&settings, Duration::ZERO, request).await {
            Ok(fleet) => status = fleet,
            Err(error) if error.code() == Code::InvalidArgument || local.is_none() => return Err(ask::failure(error)),
            Err(error) => outage = Some(ask::failure(error).to_string()),
        }
    }
    if let Some(local) = local {
        status.runs = merge(local, status.runs, &settings.node);
    }
    status.runs.retain(|run| resources.as_ref().is_none_or(|all| all.iter().any(|one| run.request().touches(one))));
    status.runs.retain(|run| !args.unhealthy || run.is_unhealthy());
    outage.iter().for_each(|outage| output::say(format!("showing this node alone: {outage}")));
    let as_json = || {
        let mut report = json::status(&status);
        report["fleet_error"] = outage.clone().into();
        report
    };
    output::report(args.json, as_json, || match args.unhealthy && status.runs.is_empty() {
        true => "nothing is stuck or lost".to_owned(),
        false => words::status(&status, unix_ms()),
    });
    Ok(if args.unhealthy && (!status.runs.is_empty() || outage.is_some()) { REFUSED } else { 0 })
}

pub async fn gate(args: Gate, mut settings: Settings) -> Result<i32> {
    let target = ask::target(&args.target)?;
    ask::require_fleet(&mut settings).await?;
    let flags = [Some(format!("--target={}", target.name)), args.branch.map(|branch| format!("--branch={branch}"))];
    let job = ask::request(&flags.into_iter().flatten().collect::<Vec<_>>(), &settings)?.job;
    let request = StatusRequest { resource: Some(target.clone()), without_runs: true, job };
    let (deadline, mut told) = (Instant::now() + args.wait.duration(), Vec::new());
    loop {
        let blockers = match fleet_status(&settings, Duration::ZERO, request.clone()).await {
            Ok(status) => status.target.unwrap_or_default().blockers,
            Err(error) if error.code() != Code::Unavailable => return Err(ask::failure(error)),
            Err(error) => {
                let (resource, note) = (target.to_string(), error.message().to_owned());
                vec![Blocker { rule: Rule::Unreachable.into(), resource, note, ..Blocker::default() }]
            }
        };
        if blockers != told {
            blockers.iter().for_each(|blocker| output::say(words::blocker(blocker, unix_ms())));
        }
        if blockers.is_empty() || Instant::now() >= deadline {
            let reason = blockers.first().map(|first| match first.rule() {
                Rule::Freeze => Reason::Frozen,
                Rule::Unreachable | Rule::Paused => Reason::FleetUnreachable,
                _ => Reason::Held,
            });
            let (open, all) = (blockers.is_empty(), blockers.iter().map(json::blocker).collect::<Vec<_>>());
            let as_json = || serde_json::json!({ "target": target.name, "open": open, "reason": reason.map(Reason::word), "blockers": all });
            output::report(args.json, as_json, || match reason {
                None => format!("{target} is open and free"),
                Some(reason) => format!("{target} is not available ({})", reason.word()),
            });
            return Ok(reason.map_or(0, |reason| Decision::ended(Outcome::Busy, reason, 0).exit_status()));
        }
        told = blockers;
        sleep(Duration::from_millis(500).min(deadline - Instant::now())).await;
    }
}

pub async fn fleet_status(
    settings: &Settings,
    patience: Duration,
    request: StatusRequest,
) -> Result<StatusResponse, Status> {
    ask::fleet(settings, patience, move |mut leader| {
        let request = request.clone();
        async move { leader.status(request).await }
    })
    .await
}

/// The agent knows its own node best, except that only the fleet can see a lease as lost.
fn merge(local: Vec<RunStatus>, fleet: Vec<RunStatus>, node: &str) -> Vec<RunStatus> {
    let order: Vec<_> = local.iter().map(|run| run.request().id()).collect();
    let mut local: HashMap<_, _> = order.iter().copied().zip(local).collect();
    let mut runs = Vec::new();
    for run in fleet {
        let is_own_news = run.request().node == node && !run.request().needs_fleet();
        // The fleet's view of this node's local runs is a moment old, and its order is the agent's to give.
        if !is_own_news {
            let own =
                local.remove(&run.request().id()).filter(|own| run.state() != State::Lost && !own.state().is_waiting());
            runs.push(own.unwrap_or(run));
        }
    }
    runs.extend(order.iter().filter_map(|id| local.remove(id)));
    runs.sort_by_key(|run| run.state().is_waiting());
    runs
}
