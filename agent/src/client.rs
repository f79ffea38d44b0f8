//! Reaching this node's agent, and starting it if none is running.

use crate::settings::{Settings, variable};
use anyhow::{Context, Result, bail};
use hyper_util::rt::TokioIo;
use onelane_proto::credentials::{Credentials, Role};
use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};
use tonic::transport::{Channel, Endpoint};

const START_PATIENCE: Duration = Duration::from_secs(30);

/// The only variables that an agent gets from the command that starts it. CI
/// runners kill whatever carries their own, and a job's may hold secrets.
const PASSED_ON: &[&str] = &["PATH", "ONELANE_COORDINATOR", "ONELANE_NODE", "ONELANE_OFFLINE_LIMIT", "ONELANE_LOG"];

/// Connects to the agent's gRPC services, starting an agent if need be.
pub async fn connect(settings: &Settings) -> Result<Channel> {
    with_an_agent(settings, || connect_if_running(settings)).await
}

/// Connects to where the agent takes runs, starting one if need be.
pub async fn connect_for_run(settings: &Settings) -> Result<UnixStream> {
    let socket = settings.sockets()?.runs;
    with_an_agent(settings, || knock(&socket)).await
}

pub async fn connect_if_running(settings: &Settings) -> Result<Option<Channel>> {
    let Some(stream) = knock(&settings.sockets()?.grpc).await? else { return Ok(None) };
    // A channel lasts as long as its one connection: a new agent must be greeted anew.
    let mut stream = Some(TokioIo::new(stream));
    let connector = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the agent has gone")));
    Ok(Endpoint::from_static("http://agent").connect_with_connector(connector).await.ok())
}

/// Takes the turn to start an agent, if nobody else has it.
pub fn starter(settings: &Settings) -> Result<Option<File>> {
    let lock =
        DirBuilder::new().recursive(true).mode(0o700).create(&settings.home).and_then(|()| {
            File::options().create(true).append(true).mode(0o600).open(settings.home.join("start.lock"))
        });
    let lock = lock.with_context(|| format!("cannot write to {}; set ONELANE_HOME", settings.home.display()))?;
    Ok(lock.try_lock().is_ok().then_some(lock))
}

/// Starts an agent, and returns when it is ready or has said why it cannot be.
pub async fn start(settings: &Settings) -> Result<()> {
    let mut command = tokio::process::Command::new(own_program()?);
    command.args(["agent", "--detach"]).current_dir("/").env_clear().envs(agent_variables(settings));
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let output = child.context("cannot start the agent")?.wait_with_output().await?;
    match String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("onelane: ") {
        "" => Ok(()),
        error => bail!("{error}"),
    }
}

/// The whole environment of an agent that this command starts, or installs as a service.
pub fn agent_variables(settings: &Settings) -> Vec<(OsString, OsString)> {
    // An operator's credentials are for one command. The agent keeps the node's, from the config.
    let is_a_persons = |path: &PathBuf| Credentials::read(path).is_ok_and(|read| read.identity.role != Role::Node);
    let if_set = |name, path| Some((name, variable(name).and(path)?));
    // Paths go as absolute ones, since the agent has another working directory.
    let paths = [
        Some(("HOME", &settings.account_home)),
        Some(("ONELANE_HOME", &settings.home)),
        if_set("ONELANE_LOCK_ROOT", Some(&settings.lock_root)),
        if_set("ONELANE_CREDENTIALS", settings.credentials.as_ref()).filter(|(_, path)| !is_a_persons(path)),
    ];
    let is_passed_on = |name: &str| PASSED_ON.contains(&name) || name.starts_with("OTEL_");
    let passed_on = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed_on));
    passed_on.chain(paths.into_iter().flatten().map(|(name, path)| (name.into(), path.into()))).collect()
}

/// Where this program was started from. After an upgrade, the new one is there.
pub fn own_program() -> Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find the onelane program")?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.as_path(), Path::new).to_owned())
}

async fn with_an_agent<T, F>(settings: &Settings, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let (deadline, mut pause) = (Instant::now() + START_PATIENCE, Duration::ZERO);
    loop {
        if let Some(connected) = attempt().await? {
            return Ok(connected);
        }
        if Instant::now() >= deadline {
            bail!("the agent has not started; see {}", settings.home.join("agent.log").display());
        }
        // Of all the commands that find no agent, one starts it and the rest wait.
        match starter(settings)? {
            Some(_turn) => {
                // A start that brings no answer is not repeated at once.
                sleep(std::mem::replace(&mut pause, Duration::from_millis(100))).await;
                start(settings).await?;
            }
            None => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// `None` if no agent listens there.
async fn knock(socket: &Path) -> Result<Option<UnixStream>> {
    let stream = match UnixStream::connect(socket).await {
        Err(error) if is_absent(&error) => return Ok(None),
        stream => stream.with_context(|| format!("cannot connect to the agent at {}", socket.display()))?,
    };
    if stream.peer_cred().is_ok_and(|peer| peer.uid() != rustix::process::geteuid().as_raw()) {
        bail!("the agent at {} belongs to another account; each account needs its own ONELANE_HOME", socket.display());
    }
    Ok(Some(stream))
}

/// A full backlog is the agent's being busy, which macOS cannot tell from its absence.
fn is_absent(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, WouldBlock};
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | WouldBlock)
}
