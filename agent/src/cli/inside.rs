//! `onelane protect` and `onelane check`, which a command calls from inside its run.

use super::ask;
use crate::failure::REFUSED;
use crate::output;
use crate::settings::Settings;
use anyhow::Result;
use onelane_explain::words;
use onelane_proto::agent_client::AgentClient;
use onelane_proto::clock::unix_ms;
use onelane_proto::kinds::Step;
use onelane_proto::text::one_line;
use onelane_proto::{CheckRequest, Reason};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, help = super::JSON)]
    json: bool,
}

pub async fn check(args: Args, settings: Settings, protect: bool) -> Result<i32> {
    let request = CheckRequest { run_id: ask::own_run_id()?.to_string(), protect };
    let check = |mut agent: AgentClient<_>| {
        let request = request.clone();
        async move { agent.check(request).await }
    };
    let failure = ask::across_restarts(&settings, check).await?.failure;
    if args.json {
        let reason = failure.as_ref().map(|failure| failure.reason()).filter(|&reason| reason != Reason::Unspecified);
        output::print(
            serde_json::json!({ "run_id": request.run_id, "holds": failure.is_none(), "reason": reason.map(Reason::word) }),
        );
    }
    let Some(failure) = failure else { return Ok(0) };
    let state = match (failure.kind(), failure.reason()) {
        (Step::Waiting, _) => "has not been granted yet".to_owned(),
        (_, Reason::FleetUnreachable) => "cannot be confirmed to hold its targets".to_owned(),
        (Step::Stopping, _) => format!("is being stopped: {}", words::verdict(&failure)),
        _ => format!("is over: {}", words::verdict(&failure)),
    };
    let note = Some(one_line(&failure.note)).filter(|note| !note.is_empty());
    let details = note.into_iter().chain(failure.blockers.iter().map(|blocker| words::blocker(blocker, unix_ms())));
    output::say(
        details.fold(format!("run {} {state}", request.run_id), |message, detail| format!("{message}\n  {detail}")),
    );
    Ok(REFUSED)
}
