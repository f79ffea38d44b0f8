//! Asking this node's agent and the fleet's leader, for the commands that do.

use crate::failure::{REFUSED, USAGE, coded, usage};
use crate::settings::{Settings, mismatch, variable};
use crate::{client, plan};
use anyhow::{Result, bail};
use clap::{Args, FromArgMatches};
use onelane_proto::agent_client::AgentClient;
use onelane_proto::control_client::ControlClient;
use onelane_proto::dial::{cause, dial};
use onelane_proto::kinds::Kind;
use onelane_proto::{InfoRequest, Request, Resource, RunId, limits};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

/// Long enough for a new leader to take over.
pub const FAILOVER: Duration = Duration::from_secs(10);
const FLEET_TIMEOUT: Duration = Duration::from_secs(8);
const AGENT_TIMEOUT: Duration = Duration::from_secs(120);

pub type Control = ControlClient<Channel>;

pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Connects to the agent, and checks that it has the settings that this command names.
pub async fn agent(settings: &mut Settings) -> Result<Channel> {
    let channel = client::connect(settings).await?;
    let setup = answer(AgentClient::new(channel.clone()).info(InfoRequest {})).await?.setup.unwrap_or_default();
    if let Some(mismatch) = mismatch(&settings.named, &setup) {
        bail!(mismatch);
    }
    settings.follow(&setup);
    Ok(channel)
}

/// The agent, unless this machine only ever looks at the fleet: an operator's laptop is no node.
pub async fn local(settings: &mut Settings) -> Result<Option<Control>> {
    let is_node = settings.coordinators.is_empty() || settings.journal().exists();
    Ok(if is_node { Some(control(agent(settings).await?)) } else { None })
}

/// For a command that only the fleet can answer. A running agent knows the coordinators too.
pub async fn require_fleet(settings: &mut Settings) -> Result<()> {
    if settings.coordinators.is_empty() && client::connect_if_running(settings).await?.is_some() {
        agent(settings).await?;
    }
    if settings.coordinators.is_empty() {
        return Err(usage("this needs a coordinator, and none is configured; set ONELANE_COORDINATOR"));
    }
    Ok(())
}

/// Makes a call at every coordinator at once, for only the leader takes it. If none does
/// within `patience`, the status is UNAVAILABLE and says what each of them answered.
pub async fn fleet<T, F>(
    settings: &Settings,
    patience: Duration,
    call: impl Fn(Control) -> F + Clone + Send + 'static,
) -> Result<T, Status>
where
    T: Send + 'static,
    F: Future<Output = Result<Response<T>, Status>> + Send,
{
    let deadline = Instant::now() + patience;
    loop {
        let mut attempts = JoinSet::new();
        for url in settings.coordinators.clone() {
            let (call, credentials) = (call.clone(), settings.credentials.clone());
            attempts.spawn(async move {
                let channel = dial(&url, credentials.as_deref()).await.map_err(Status::unavailable);
                let answer = timeout(FLEET_TIMEOUT, async move { call(control(channel?)).await }).await;
                (url, answer.unwrap_or_else(|_| Err(Status::unavailable("no answer"))))
            });
        }
        let mut errors = Vec::new();
        while let Some(Ok((url, answer))) = attempts.join_next().await {
            match answer {
                Err(status) if is_outage(&status) => errors.push(format!("{url}: {}", cause(&status))),
                answer => return answer.map(Response::into_inner),
            }
        }
        if Instant::now() >= deadline {
            return Err(Status::unavailable(format!("the fleet is unreachable: {}", errors.join("; "))));
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Waits for the agent's answer, though not for ever.
pub async fn reply<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let answer = timeout(AGENT_TIMEOUT, call).await.map_err(|_| Status::unavailable("the agent does not answer"))?;
    answer.map(Response::into_inner)
}

pub async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
    reply(call).await.map_err(failure)
}

/// Makes a call again if the agent goes away under it, as its restart must not fail a build.
pub async fn across_restarts<T, F>(settings: &Settings, call: impl Fn(AgentClient<Channel>) -> F) -> Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let deadline = Instant::now() + FAILOVER;
    loop {
        match reply(call(AgentClient::new(client::connect(settings).await?))).await {
            Err(status) if is_outage(&status) && Instant::now() < deadline => sleep(Duration::from_millis(50)).await,
            answer => return answer.map_err(failure),
        }
    }
}

pub fn failure(status: Status) -> anyhow::Error {
    let code = match status.code() {
        Code::InvalidArgument => USAGE,
        Code::NotFound | Code::FailedPrecondition | Code::PermissionDenied => REFUSED,
        _ => crate::failure::OTHER,
    };
    coded(code, onelane_proto::text::one_line(&cause(&status)))
}

/// The run that this command is inside.
pub fn own_run_id() -> Result<RunId> {
    let id = variable("ONELANE_RUN_ID").ok_or_else(|| usage("ONELANE_RUN_ID is not set: this is not inside a run"))?;
    id.to_string_lossy().parse().map_err(|cause| usage(format!("ONELANE_RUN_ID: {cause}")))
}

/// What a resource on the command line may mean. A bare name is a key or a target.
pub fn resources(text: &str, settings: &Settings) -> Result<Vec<Resource>> {
    let kinds = [Kind::Key, Kind::Target, Kind::Path, Kind::Read, Kind::Simulator, Kind::Pool, Kind::Member];
    let named =
        kinds.into_iter().find_map(|kind| Some((vec![kind], text.strip_prefix(kind.word())?.strip_prefix(':')?)));
    let bare = if text.starts_with(['/', '.']) { vec![Kind::Path] } else { vec![Kind::Key, Kind::Target] };
    let (kinds, name) = named.unwrap_or((bare, text));
    let resource = |kind| match kind {
        Kind::Path | Kind::Read => Ok(request(&[format!("--path={name}")], settings)?.claims[0].name().clone()),
        kind => Resource::named(kind, name).map_err(usage),
    };
    kinds.into_iter().map(resource).collect()
}

pub fn target(text: &str) -> Result<Resource> {
    Resource::named(Kind::Target, text.strip_prefix("target:").unwrap_or(text)).map_err(usage)
}

/// The request that `run` would make of `flags`.
pub fn request(flags: &[String], settings: &Settings) -> Result<Request> {
    let matches =
        plan::Options::augment_args(clap::Command::new("onelane").no_binary_name(true)).try_get_matches_from(flags);
    let options = matches
        .and_then(|matches| plan::Options::from_arg_matches(&matches))
        .map_err(|e| usage(e.kind().to_string()))?;
    Ok(plan::plan(&options, &[], settings)?.request)
}

fn control(channel: Channel) -> Control {
    ControlClient::new(channel).max_decoding_message_size(limits::ANSWER)
}

fn is_outage(status: &Status) -> bool {
    status.code() == Code::Unavailable || std::error::Error::source(status).is_some()
}
