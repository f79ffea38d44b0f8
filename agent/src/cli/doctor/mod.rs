//! `onelane doctor`: checks the set-up, and says how to fix what is wrong.

pub mod fleet;
mod machine;

use super::ask;
use crate::{failure::REFUSED, output, settings::Settings};
use anyhow::Result;
use onelane_proto::agent_client::AgentClient;
use onelane_proto::credentials::{Credentials, Role};
use onelane_proto::{InfoRequest, InfoResponse, VERSION, text::one_line};
use serde::Serialize;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const AGENT_PATIENCE: Duration = Duration::from_secs(35);
/// An agent that has just started, or lost its leader, needs a moment to find one.
const ATTACH_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, help = super::JSON)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: &'static str,
    detail: String,
    fix: Option<String>,
}

/// How one check came out. A problem comes with its fix.
enum Health {
    Ok(String),
    Skipped(&'static str),
    Warning(String, String),
    Failed(String, String),
}

pub async fn doctor(args: Args) -> Result<i32> {
    let mut checks = match Settings::load() {
        Ok(settings) => check_settings(settings).await,
        Err(error) => vec![("config", failed(format!("{error:#}"), "correct it; most other checks need the settings"))],
    };
    checks.push(("simctl", machine::simctl()));
    checks.extend(machine::self_test());

    let findings: Vec<_> = checks.into_iter().map(|(check, health)| health.finding(check)).collect();
    let healthy = findings.iter().all(|finding| finding.status != "failed");
    let line = |Finding { check, status, detail, fix }: &Finding| {
        let fix = fix.as_ref().map(|fix| format!("{:22}fix: {}\n", "", one_line(fix))).unwrap_or_default();
        format!("{status:8} {check:12} {}\n{fix}", one_line(detail))
    };
    let json = || serde_json::json!({ "healthy": healthy, "checks": findings });
    output::report(args.json, json, || findings.iter().map(line).collect());
    Ok(if healthy { 0 } else { REFUSED })
}

async fn check_settings(mut settings: Settings) -> Vec<(&'static str, Health)> {
    let mut checks = vec![("config", machine::config(&settings))];
    // An operator's laptop has no agent, and should not be given one.
    let credentials = settings.credentials.as_deref().and_then(|path| Credentials::read(path).ok());
    let is_visitor = credentials.is_some_and(|credentials| credentials.identity.role != Role::Node);
    let mut agent = None;
    if !is_visitor || settings.journal().exists() {
        checks.push(("lock root", machine::lock_root(&settings.lock_root)));
        match describe_agent(&mut settings).await {
            Ok(info) => {
                checks.push(("agent", Health::Ok(format!("pid {}, as the node {}", info.pid, settings.node))));
                checks.push(("versions", versions(&info)));
                checks.push(("collector", fleet::collector(&info.collector).await));
                agent = Some(info);
            }
            Err(error) => {
                let fix = format!("do as it says, or see {}", settings.home.join("agent.log").display());
                checks.push(("agent", failed(format!("{error:#}"), fix)));
            }
        }
    }
    if settings.coordinators.is_empty() {
        checks.push(("coordinator", Health::Skipped("none is set, so --target cannot be used; see `onelane enrol`")));
        return checks;
    }
    checks.push(("credentials", fleet::credentials(&settings)));
    let visits = fleet::visit_all(&settings.coordinators, settings.credentials.as_deref()).await;
    checks.extend(fleet::coordinators(&visits).into_iter().map(|health| ("coordinator", health)));
    checks.push(("clock", fleet::clock(&visits)));
    if let Some(info) = agent.filter(|_| visits.iter().any(fleet::Visit::leads)) {
        checks.push(("attached", attached(info, &mut settings).await));
    }
    checks
}

async fn describe_agent(settings: &mut Settings) -> Result<InfoResponse> {
    let info = async { ask::answer(AgentClient::new(ask::agent(settings).await?).info(InfoRequest {})).await };
    let stalled = |_| anyhow::anyhow!("it does not answer; kill the pid in agent.pid, and commands will start another");
    timeout(AGENT_PATIENCE, info).await.map_err(stalled)?
}

fn versions(agent: &InfoResponse) -> Health {
    if agent.version == VERSION {
        return Health::Ok(format!("this program and the agent are both {VERSION}"));
    }
    let detail = format!("this program is {VERSION}, and the agent is {}", agent.version);
    Health::Warning(detail, "run `onelane agent restart`; builds go on".into())
}

/// The agent can fail where this command does not: it has its own settings, and on macOS its own permissions.
async fn attached(mut agent: InfoResponse, settings: &mut Settings) -> Health {
    let deadline = Instant::now() + ATTACH_PATIENCE;
    while !agent.fleet_error.is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(50)).await;
        agent = describe_agent(settings).await.unwrap_or(agent);
    }
    match agent.fleet_error.as_str() {
        "" => Health::Ok("the leader accepts this node's agent".into()),
        error => failed(error, "mend that, then run `onelane agent restart`"),
    }
}

fn failed(detail: impl Into<String>, fix: impl Into<String>) -> Health {
    Health::Failed(detail.into(), fix.into())
}

impl Health {
    fn finding(self, check: &'static str) -> Finding {
        let (status, detail, fix) = match self {
            Self::Ok(detail) => ("ok", detail, None),
            Self::Skipped(why) => ("skipped", why.to_owned(), None),
            Self::Warning(detail, fix) => ("warning", detail, Some(fix)),
            Self::Failed(detail, fix) => ("failed", detail, Some(fix)),
        };
        Finding { check, status, detail, fix }
    }
}
