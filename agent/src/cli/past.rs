//! `onelane why` and `onelane history`

use super::ask;
use crate::output;
use crate::settings::Settings;
use anyhow::Result;
use onelane_explain::{history, json, words};
use onelane_proto::clock::unix_ms;
use onelane_proto::config::Span;
use onelane_proto::{HistoryRequest, HistoryResponse, Outcome, RunId, WhyRequest};
use std::time::Duration;
use tonic::{Code, Status};

#[derive(clap::Args)]
pub struct Why {
    run_id: RunId,
    #[arg(long, help = super::JSON)]
    json: bool,
}

#[derive(clap::Args)]
pub struct History {
    /// Show the most contended resources in place of runs
    #[arg(long)]
    summary: bool,
    /// Only resources whose printed name contains TEXT
    #[arg(long, value_name = "TEXT")]
    resource: Option<String>,
    /// Only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only this outcome
    #[arg(long, value_parser = ["ran", "busy", "skipped", "superseded", "cancelled", "error"])]
    outcome: Option<String>,
    /// Only jobs whose name, repository, branch or commit contains TEXT
    #[arg(long, value_name = "TEXT")]
    job: Option<String>,
    /// Only what ended within this time
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
    #[arg(long, help = super::JSON)]
    json: bool,
}

pub async fn why(args: Why, mut settings: Settings) -> Result<i32> {
    let request = WhyRequest { run_id: args.run_id.to_string() };
    let mut story = match ask::local(&mut settings).await? {
        Some(mut agent) => ask::reply(agent.why(request.clone())).await,
        None => Err(Status::not_found("")),
    };
    if story.as_ref().is_err_and(|status| status.code() == Code::NotFound) && !settings.coordinators.is_empty() {
        let call = move |mut leader: ask::Control| {
            let request = request.clone();
            async move { leader.why(request).await }
        };
        story = ask::fleet(&settings, Duration::ZERO, call).await;
    }
    let story = story.map_err(ask::failure)?;
    output::report(args.json, || json::story(&story, unix_ms()), || words::story(&story, unix_ms()));
    Ok(0)
}

pub async fn history(args: History, mut settings: Settings) -> Result<i32> {
    let outcome = args.outcome.and_then(|word| Outcome::from_str_name(&format!("OUTCOME_{}", word.to_uppercase())));
    let request = HistoryRequest {
        resource: args.resource.unwrap_or_default(),
        node: args.node.unwrap_or_default(),
        outcome: outcome.unwrap_or_default().into(),
        job: args.job.unwrap_or_default(),
        since_ms: args.since.map_or(0, |since| unix_ms().saturating_sub(since.ms)),
        before_at_ms: 0,
        limit: args.limit,
        summary: args.summary,
    };
    let local = match ask::local(&mut settings).await? {
        Some(mut agent) => Some(ask::answer(agent.history(request.clone())).await?),
        None => None,
    };
    let mut fleet = HistoryResponse::default();
    if !settings.coordinators.is_empty() {
        let asked = request.clone();
        let call = move |mut leader: ask::Control| {
            let request = asked.clone();
            async move { leader.history(request).await }
        };
        match ask::fleet(&settings, Duration::ZERO, call).await.map_err(ask::failure) {
            Ok(answer) => fleet = answer,
            Err(error) if local.is_none() => return Err(error),
            Err(error) => output::say(format!("showing this node alone: {error}")),
        }
    }
    let all = history::merge(local.unwrap_or_default(), fleet, &request);
    match args.summary {
        true => output::report(args.json, || json::summary(&all.contention), || words::summary(&all.contention)),
        false => output::report(args.json, || json::history(&all), || words::history(&all, unix_ms())),
    }
    Ok(0)
}
