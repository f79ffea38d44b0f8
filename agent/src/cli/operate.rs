//! The operators' commands: `cancel`, `recover`, `freeze`, `unfreeze`, `sequence` and `store accept`.

use super::ask;
use super::status::fleet_status;
use crate::settings::Settings;
use crate::{failure, os, output};
use anyhow::Result;
use onelane_proto::action::{self, Kind as Act};
use onelane_proto::config::Span;
use onelane_proto::text::one_line;
use onelane_proto::{Action, RunId, StatusRequest};
use serde_json::json;
use tonic::{Code, Status};

// What goes on record with an action that needs no justifying.
#[derive(clap::Args)]
pub struct Remark {
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[arg(long, help = super::JSON)]
    json: bool,
}

// What goes on record with an action that does.
#[derive(clap::Args)]
pub struct Justification {
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[arg(long, help = super::JSON)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Cancel {
    run_id: RunId,
    #[command(flatten)]
    remark: Remark,
}

#[derive(clap::Args)]
pub struct Recover {
    #[arg(value_name = "RUN_ID|RESOURCE")]
    subject: String,
    /// Whether a --once run did its work; if so, its duplicates are skipped
    #[arg(long, value_parser = ["yes", "no"])]
    published: Option<String>,
    #[command(flatten)]
    justification: Justification,
}

#[derive(clap::Args)]
pub struct Freeze {
    /// A target's name, in which * and ? are wildcards
    target_glob: String,
    /// Lift it by itself after this long
    #[arg(long = "for", value_name = "DURATION")]
    length: Option<Span>,
    /// Let runs of these branches through, but never a pull request
    #[arg(long, value_name = "GLOB")]
    allow_branch: Vec<String>,
    #[command(flatten)]
    justification: Justification,
}

#[derive(clap::Args)]
pub struct Unfreeze {
    /// The glob as it was given to `freeze`
    target_glob: String,
    #[command(flatten)]
    remark: Remark,
}

#[derive(clap::Args)]
pub struct Sequence {
    target: String,
    /// Make the next number N or more; it never goes down
    #[arg(long, value_name = "N")]
    at_least: Option<u64>,
    #[command(flatten)]
    remark: Remark,
}

#[derive(clap::Subcommand)]
pub enum Store {
    /// Resume grants after etcd went backwards, as it does in a restore
    Accept(Justification),
}

pub async fn cancel(args: Cancel, settings: Settings) -> Result<i32> {
    anywhere(settings, vec![Act::Cancel(args.run_id.to_string())], &args.remark).await
}

pub async fn recover(args: Recover, settings: Settings) -> Result<i32> {
    let base = action::Recover { published: args.published.map(|answer| answer == "yes"), ..Default::default() };
    let meanings = match args.subject.parse::<RunId>() {
        Ok(id) => vec![action::Recover { run_id: id.to_string(), ..base }],
        Err(_) => {
            let resources = ask::resources(&args.subject, &settings)?.into_iter();
            resources.map(|resource| action::Recover { resource: Some(resource), ..base.clone() }).collect()
        }
    };
    anywhere(settings, meanings.into_iter().map(Act::Recover).collect(), &args.justification.into()).await
}

pub async fn freeze(args: Freeze, mut settings: Settings) -> Result<i32> {
    if args.length == Some(Span::default()) {
        return Err(failure::usage("--for must be longer than 0; leave it out for a freeze with no end"));
    }
    let (glob, for_ms) = (bare(&args.target_glob), args.length.unwrap_or_default().ms);
    let freeze = Act::Freeze(action::NewFreeze { glob, allow_branches: args.allow_branch, for_ms });
    in_fleet(&mut settings, freeze, &args.justification.into()).await
}

pub async fn unfreeze(args: Unfreeze, mut settings: Settings) -> Result<i32> {
    in_fleet(&mut settings, Act::Unfreeze(bare(&args.target_glob)), &args.remark).await
}

pub async fn sequence(args: Sequence, mut settings: Settings) -> Result<i32> {
    let target = ask::target(&args.target)?;
    ask::require_fleet(&mut settings).await?;
    if let Some(at_least) = args.at_least {
        let set = Act::SetSequence(action::SetSequence { target: Some(target.clone()), at_least });
        output::say(one_line(&at_leader(&settings, args.remark.action(set)).await.map_err(ask::failure)?));
    }
    let request = StatusRequest { resource: Some(target.clone()), without_runs: true, job: None };
    let last = fleet_status(&settings, ask::FAILOVER, request)
        .await
        .map_err(ask::failure)?
        .target
        .unwrap_or_default()
        .sequence;
    output::report(
        args.remark.json,
        || json!({ "target": target.name, "sequence": last, "next": last + 1 }),
        || last.to_string(),
    );
    Ok(0)
}

pub async fn store(Store::Accept(justification): Store, mut settings: Settings) -> Result<i32> {
    in_fleet(&mut settings, Act::AcceptStore(action::AcceptStore {}), &justification.into()).await
}

pub async fn in_fleet(settings: &mut Settings, act: Act, remark: &Remark) -> Result<i32> {
    ask::require_fleet(settings).await?;
    remark.done(at_leader(settings, remark.action(act)).await)
}

pub async fn at_leader(settings: &Settings, action: Action) -> Result<String, Status> {
    let call = move |mut leader: ask::Control| {
        let action = action.clone();
        async move { leader.operate(action).await }
    };
    Ok(ask::fleet(settings, ask::FAILOVER, call).await?.summary)
}

/// Tries this node's agent, which needs no fleet, and then the leader.
async fn anywhere(mut settings: Settings, meanings: Vec<Act>, remark: &Remark) -> Result<i32> {
    let mut refusals = Vec::new();
    let mut agent = ask::local(&mut settings).await?;
    for (act, is_local) in
        [true, false].into_iter().flat_map(|is_local| meanings.iter().map(move |act| (act, is_local)))
    {
        let action = remark.action(act.clone());
        let result = match (&mut agent, is_local) {
            (Some(agent), true) => ask::reply(agent.operate(action)).await.map(|result| result.summary),
            (_, false) if !settings.coordinators.is_empty() => at_leader(&settings, action).await,
            _ => continue,
        };
        match result {
            Err(refusal) if matches!(refusal.code(), Code::NotFound | Code::FailedPrecondition) => {
                refusals.push(refusal)
            }
            // The agent's own objection says more than the fleet's absence, or its rules on roles.
            Err(_) if refusals.iter().any(|refusal| refusal.code() == Code::FailedPrecondition) => break,
            result => return remark.done(result),
        }
    }
    refusals.sort_by_key(|refusal| refusal.code() != Code::NotFound);
    remark.done(Err(refusals.pop().unwrap_or_else(|| Status::not_found("there is nobody to ask"))))
}

impl Remark {
    pub fn action(&self, act: Act) -> Action {
        let host = rustix::system::uname();
        let who = format!("{}@{}", os::account().name, host.nodename().to_string_lossy());
        Action { who, reason: self.reason.clone().unwrap_or_default(), kind: Some(act) }
    }

    pub fn done(&self, result: Result<String, Status>) -> Result<i32> {
        let summary = result.map_err(ask::failure)?;
        output::report(self.json, || json!({ "summary": summary }), || one_line(&summary));
        Ok(0)
    }
}

impl From<Justification> for Remark {
    fn from(Justification { reason, json }: Justification) -> Self {
        Self { reason: Some(reason), json }
    }
}

/// A glob may be given as targets are printed.
fn bare(glob: &str) -> String {
    glob.strip_prefix("target:").unwrap_or(glob).to_owned()
}
