//! `onelane plan`: what `run` would lock, and why.

use super::{run::Running, verdict::Verdict};
use crate::plan::{self, Plan};
use crate::{output, settings::Settings};
use anyhow::Result;
use onelane_proto::{Claim, text::one_line};
use serde_json::{Value, json};
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, help = super::JSON)]
    json: bool,
    #[command(flatten)]
    request: plan::Options,
    // Accepted, so that any `run` line can be tried by changing one word.
    #[command(flatten)]
    _running: Running,
    #[command(flatten)]
    _verdict: Verdict,
    /// The command that would run; without one, what `acquire` would hold
    #[arg(last = true, help_heading = "Arguments")]
    command: Vec<OsString>,
}

pub fn run(args: &Args, settings: &Settings) -> Result<i32> {
    let plan = plan::plan(&args.request, &args.command, settings)?;
    output::report(args.json, || as_json(&plan), || as_text(&plan));
    warnings(&plan).for_each(|warning| output::say(format!("warning: {warning}")));
    Ok(0)
}

fn as_text(plan: &Plan) -> String {
    if plan.query {
        return "This is a query, so it locks nothing and runs at once.".into();
    }
    let mut lines = Vec::new();
    for (claim, reason) in plan.request.claims.iter().zip(&plan.reasons) {
        lines.extend([claim.name().to_string(), format!("  {reason}")]);
        if !claim.choices.is_empty() {
            let how_many =
                if claim.needed() == claim.choices.len() { "all".into() } else { format!("any {}", claim.count) };
            lines.push(format!("  takes {how_many} of: {}", choices(claim).join(", ")));
        }
    }
    lines.push(String::new());
    let facts = facts(plan).into_iter().filter(|(_, value)| !value.is_null());
    lines.extend(facts.map(|(name, value)| {
        format!("{:<16}{}", name.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), String::from))
    }));
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

fn as_json(plan: &Plan) -> Value {
    let claims = plan.request.claims.iter().zip(&plan.reasons).map(|(claim, reason)| {
        json!({"resource": claim.name().to_string(), "reason": reason, "count": claim.needed(), "choices": choices(claim)})
    });
    let mut report = json!({
        "resources": plan.request.resources(),
        "claims": claims.collect::<Value>(),
        "warnings": warnings(plan).collect::<Value>(),
        "query": plan.query,
    });
    for (name, value) in facts(plan) {
        report[name] = value;
    }
    report
}

/// How the run would wait, and what is known of its job. What is not known is null.
fn facts(plan: &Plan) -> [(&'static str, Value); 17] {
    let (request, job) = (&plan.request, plan.request.job());
    let text = |text: &str| json!(Some(text).filter(|text| !text.is_empty()));
    [
        ("policy", text(&request.policy().word())),
        ("group", text(&request.group)),
        ("order", json!(request.order)),
        ("once", text(&request.once)),
        ("ci", text(&job.provider)),
        ("repository", text(&job.repository)),
        ("repository_url", text(&job.repository_url)),
        ("commit", text(&job.commit)),
        ("branch", text(&job.branch)),
        ("pull_request", text(&job.pull_request)),
        ("pipeline", text(&job.pipeline)),
        ("pipeline_run", text(&job.pipeline_run)),
        ("job", text(&job.label)),
        ("job_id", text(&job.id)),
        ("job_url", text(&job.url)),
        ("attempt", json!(Some(job.attempt).filter(|&attempt| attempt > 0))),
        ("trigger", text(&job.trigger)),
    ]
}

fn choices(claim: &Claim) -> Vec<&str> {
    claim.choices.iter().map(|choice| choice.name.as_str()).collect()
}

fn warnings(plan: &Plan) -> impl Iterator<Item = &str> {
    plan.warnings.iter().map(String::as_str).chain(plan.unseen)
}
