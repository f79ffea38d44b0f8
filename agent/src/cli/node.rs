//! `onelane node`

use super::ask;
use super::operate::{Remark, at_leader, in_fleet};
use super::status::fleet_status;
use crate::output;
use crate::settings::Settings;
use anyhow::Result;
use onelane_explain::{json, words};
use onelane_proto::action::{self, Kind as Act};
use onelane_proto::clock::unix_ms;
use onelane_proto::config::Span;
use onelane_proto::{Decision, NodeStatus, Outcome, Reason, StatusRequest};
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tonic::Code;

/// Longer than a node takes to tell the leader of a change in its local runs.
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the fleet's nodes, with their versions
    List {
        #[arg(long, help = super::JSON)]
        json: bool,
    },
    /// Let a node finish its runs and take no new ones
    Drain {
        /// By default, this node
        node: Option<String>,
        /// Return when the node is idle, or exit 75 after DURATION
        #[arg(long, value_name = "DURATION", num_args = 0..=1, require_equals = true, default_missing_value = "6h")]
        wait: Option<Span>,
        #[command(flatten)]
        remark: Remark,
    },
    /// Let a drained node take runs again
    Undrain {
        /// By default, this node
        node: Option<String>,
        #[command(flatten)]
        remark: Remark,
    },
    /// Free all that a node held, because it is gone for good
    Retire {
        node: String,
        /// Wait up to DURATION for a node that has just been destroyed to fall silent
        #[arg(long, value_name = "DURATION", num_args = 0..=1, require_equals = true, default_missing_value = "30s")]
        wait: Option<Span>,
        #[command(flatten)]
        remark: Remark,
    },
}

pub async fn run(command: Command, mut settings: Settings) -> Result<i32> {
    ask::require_fleet(&mut settings).await?;
    match command {
        Command::List { json } => {
            let nodes = nodes(&settings).await?;
            output::report(json, || json::nodes(&nodes), || words::nodes(&nodes, unix_ms()));
            Ok(0)
        }
        Command::Drain { node, wait, remark } => {
            let node = node.unwrap_or_else(|| settings.node.clone());
            in_fleet(&mut settings, Act::Drain(node.clone()), &remark).await?;
            match wait {
                Some(wait) => wait_until_idle(&settings, &node, wait).await,
                None => Ok(0),
            }
        }
        Command::Undrain { node, remark } => {
            let node = node.unwrap_or_else(|| settings.node.clone());
            in_fleet(&mut settings, Act::Undrain(node), &remark).await
        }
        Command::Retire { node, wait, remark } => {
            let (action, deadline) = (
                remark.action(Act::Retire(action::Retire { node })),
                Instant::now() + wait.unwrap_or_default().duration(),
            );
            loop {
                match at_leader(&settings, action.clone()).await {
                    Err(refusal) if refusal.code() == Code::FailedPrecondition && Instant::now() < deadline => {
                        sleep(POLL).await
                    }
                    result => return remark.done(result),
                }
            }
        }
    }
}

async fn nodes(settings: &Settings) -> Result<Vec<NodeStatus>> {
    let request = StatusRequest { without_runs: true, ..StatusRequest::default() };
    Ok(fleet_status(settings, ask::FAILOVER, request).await.map_err(ask::failure)?.nodes)
}

/// Only a connected node can be known to be idle.
async fn wait_until_idle(settings: &Settings, name: &str, wait: Span) -> Result<i32> {
    let deadline = Instant::now() + wait.duration();
    loop {
        sleep(POLL).await;
        let node = nodes(settings).await?.into_iter().find(|node| node.name == name).unwrap_or_default();
        if node.connected && node.holding + node.waiting == 0 {
            return Ok(0);
        }
        if Instant::now() >= deadline {
            let state = if node.connected {
                format!("still has {} run(s)", node.holding + node.waiting)
            } else {
                "is not connected".into()
            };
            output::say(format!("after {}, the node {state}", words::duration(wait.ms)));
            return Ok(Decision::ended(Outcome::Busy, Reason::WaitTimeout, 0).exit_status());
        }
    }
}
