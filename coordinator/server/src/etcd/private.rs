//! A real etcd of the coordinator's own, for when it is given none.

use super::Etcd;
use anyhow::{Context, Result, anyhow, bail};
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf, absolute};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

/// In the data directory, where only this account can reach it. etcd wants the form `host:port`.
pub const SOCKET: &str = "etcd.sock:0";
const PEER_SOCKET: &str = "peer.sock:0";
const LOG: &str = "etcd.log";
const LONGEST_LOG: u64 = 10 * 1024 * 1024;
const EXIT_PATIENCE: Duration = Duration::from_secs(15);

/// macOS has no signal for a parent's death. So a shell beside etcd waits for
/// the end of a pipe from the coordinator, and then stops their process group.
const WATCHDOG: &str = r#"exec 3<&0; { read -r _ <&3; kill 0; } & exec "$@" </dev/null 3<&-"#;

pub struct Private {
    program: PathBuf,
    directory: PathBuf,
    _guard: File,
}

impl Private {
    /// Takes the data directory and moves into it, which keeps the socket's path short.
    pub fn claim(directory: &Path) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let program = std::env::split_paths(&path).map(|directory| directory.join("etcd")).find(|etcd| etcd.is_file());
        let hint =
            "etcd is not on PATH: install it (`brew install etcd`, `apt-get install etcd-server`) or pass --etcd";
        let program = absolute(program.context(hint)?)?;
        let guard = DirBuilder::new().recursive(true).mode(0o700).create(directory).and_then(|()| {
            std::env::set_current_dir(directory)?;
            File::create("coordinator.lock")
        });
        let guard = guard.with_context(|| format!("cannot write to the data directory {}", directory.display()))?;
        if guard.try_lock().is_err() {
            bail!("another coordinator is using {}; several coordinators need --etcd", directory.display());
        }
        Ok(Self { program, directory: directory.to_owned(), _guard: guard })
    }

    /// Keeps etcd running until `stop`. It fails if etcd keeps exiting at once.
    pub async fn supervise(self, mut stop: oneshot::Receiver<()>) -> Result<()> {
        let mut quick_exits = 0;
        loop {
            let (mut etcd, began) = (self.start().await?, Instant::now());
            let pipe = etcd.stdin.take();
            let status = tokio::select! {
                status = etcd.wait() => status?,
                _ = &mut stop => {
                    drop(pipe);
                    let _ = timeout(EXIT_PATIENCE, etcd.wait()).await;
                    return Ok(());
                }
            };
            quick_exits =
                if began.elapsed() < Duration::from_secs(2) && status.code().is_some() { quick_exits + 1 } else { 0 };
            if quick_exits == 3 {
                bail!("the private etcd keeps exiting ({status}); see {}", self.directory.join(LOG).display());
            }
            tracing::warn!("the private etcd has exited ({status}); starting it again");
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn start(&self) -> Result<Child> {
        // etcd inherits the log's kernel lock, so this waits for a dead coordinator's etcd to be gone.
        let (log, began) = (File::options().create(true).append(true).open(LOG)?, Instant::now());
        while log.try_lock().is_err() {
            if began.elapsed() > EXIT_PATIENCE {
                bail!("an earlier etcd is still running in {}", self.directory.display());
            }
            sleep(Duration::from_millis(20)).await;
        }
        if log.metadata()?.len() > LONGEST_LOG {
            log.set_len(0)?;
        }
        let _ = (fs::remove_file(SOCKET), fs::remove_file(PEER_SOCKET));
        let (clients, peers) = (format!("unix://{SOCKET}"), format!("unix://{PEER_SOCKET}"));
        Command::new("/bin/sh")
            .args(["-c", &format!("umask 077; {WATCHDOG}"), "sh"])
            .arg(&self.program)
            .args(["--name", "onelane", "--data-dir", "etcd", "--logger", "zap", "--log-level", "warn"])
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .args(["--initial-cluster", &format!("onelane={peers}"), "--enable-grpc-gateway=false"])
            .args(["--auto-compaction-mode", "periodic", "--auto-compaction-retention", "2m"])
            // etcd reads its flags from ETCD_* too. Its 3.4 line needs this one to start on Arm.
            .env_clear()
            .envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .map_err(|error| anyhow!("cannot start etcd: {error}"))
    }
}

pub fn is_listening() -> bool {
    std::os::unix::net::UnixStream::connect(SOCKET).is_ok()
}

/// What an operator would do about NOSPACE: compact, defragment, and disarm the alarm.
pub async fn make_room(etcd: &Etcd) -> Result<()> {
    let steps = |mut client: etcd_client::Client| async move {
        let status = client.status().await?;
        let (revision, member) = status.header().map_or((0, 0), |header| (header.revision(), header.member_id()));
        // It fails if this revision is compacted already, which is as good.
        let _ = client.compact(revision, Some(CompactionOptions::new().with_physical())).await;
        client.defragment().await?;
        let mut alarm = AlarmOptions::new();
        alarm.with_member(member);
        client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(alarm)).await
    };
    etcd.call(Duration::from_secs(120), steps).await.map(drop)
}
