//! `onelane service`: the agent under launchd or systemd.

mod definition;
pub mod enrol;

use super::{agent, ask};
use crate::settings::Settings;
use crate::{client, daemon, os, output};
use anyhow::{Context, Result, anyhow, bail};
use definition::{Definition, LABEL, UNIT};
use onelane_proto::credentials::write_private;
use onelane_proto::text::one_line;
use std::path::{PathBuf, absolute};
use std::time::{Duration, Instant};
use std::{fs, process};

/// launchd unloads a job in its own time, and refuses to load it again until then.
const UNLOAD_PATIENCE: Duration = Duration::from_secs(40);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the agent now and after each login or boot, with this shell's ONELANE_* and OTEL_* variables
    #[command(after_help = "Example:\n  onelane service install --system")]
    Install {
        #[command(flatten)]
        place: Place,
        /// Also store the collector's headers and URL credentials in the service's file
        #[arg(long)]
        keep_secrets: bool,
        /// Print the service's file, and change nothing
        #[arg(long)]
        print: bool,
    },
    /// Remove the service; commands go on, and start an agent when they need one
    #[command(after_help = "Example:\n  onelane service uninstall")]
    Uninstall {
        #[command(flatten)]
        place: Place,
    },
    /// What the service executes
    #[command(hide = true)]
    Run,
}

#[derive(clap::Args)]
pub struct Place {
    /// From boot, with nobody logged in, and free of macOS's Local Network prompt. It calls sudo
    #[arg(long)]
    system: bool,
    /// The service manager
    #[arg(long, value_enum, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    manager: Manager,
    /// The folder for the service's file [default: where the manager looks]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Manager {
    Launchd,
    Systemd,
}

pub fn run(command: Command, settings: Settings) -> Result<i32> {
    match command {
        Command::Install { place, keep_secrets, print } => {
            if place.system && rustix::process::geteuid().is_root() && std::env::var_os("SUDO_USER").is_some() {
                bail!("run this without sudo, as the account that runs the builds; it calls sudo itself");
            }
            let definition = Definition::new(&settings, place.system.then(|| os::account().name), keep_secrets)?;
            let text = if place.manager == Manager::Launchd { definition.plist()? } else { definition.unit() };
            if print { output::print(text) } else { place.install(&text, &settings)? }
        }
        Command::Uninstall { place } => place.uninstall(&settings)?,
        Command::Run => {
            // A job may have started an agent first. Holding the turn keeps its wrapper from starting another.
            let _turn = client::starter(&settings)?;
            ask::block_on(make_way(&settings))?;
            daemon::serve(settings, false, Default::default())?;
        }
    }
    Ok(0)
}

/// Stops the agent, if one is running.
async fn make_way(settings: &Settings) -> Result<()> {
    match client::connect_if_running(settings).await? {
        Some(_) => agent::stop(settings).await,
        None => Ok(()),
    }
}

impl Place {
    fn install(&self, text: &str, settings: &Settings) -> Result<()> {
        // This makes the home, where launchd is to open the log, and finds a bad one now.
        settings.sockets().and_then(|_| client::starter(settings))?;
        let (file, draft) = (self.file(settings)?, settings.home.join("service.draft"));
        let folder = file.parent().context("the service's file has no folder")?;
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        write_private(&draft, text).map_err(|error| anyhow!(error))?;
        let file = file.to_string_lossy();
        let copied = self.call(&["install", "-m", "600", &draft.to_string_lossy(), &file]);
        fs::remove_file(draft)?;
        copied?;

        let started = match self.manager {
            Manager::Launchd => self.unload().and_then(|()| {
                self.call(&["launchctl", "enable", &self.job()])?;
                self.call(&["launchctl", "bootstrap", &self.domain(), &file])
            }),
            // `enable` reloads the units too.
            Manager::Systemd => self.systemctl(&["enable", &file]).and_then(|()| self.systemctl(&["restart", UNIT])),
        };
        if let Err(error) = started {
            let hint = if self.system { "" } else { "; if this account is not logged in at the machine, use --system" };
            self.call(&["rm", "-f", &file])?;
            bail!("{error:#}{hint}");
        }
        output::say(format!("installed {file}; check it with `onelane doctor`"));
        Ok(())
    }

    fn uninstall(&self, settings: &Settings) -> Result<()> {
        let file = self.file(settings)?;
        if !file.exists() {
            let hint = if self.system { "" } else { "; for a system service, add --system" };
            output::say(format!("there is no service at {}{hint}", file.display()));
            return Ok(());
        }
        match self.manager {
            Manager::Launchd => self.unload()?,
            Manager::Systemd => self.systemctl(&["disable", "--now", UNIT])?,
        }
        self.call(&["rm", "-f", &file.to_string_lossy()])?;
        output::say(format!("removed {}", file.display()));
        Ok(())
    }

    fn file(&self, settings: &Settings) -> Result<PathBuf> {
        let (folder, name) = match (self.manager, self.system) {
            (Manager::Launchd, true) => ("/Library/LaunchDaemons", format!("{LABEL}.plist")),
            (Manager::Launchd, false) => ("Library/LaunchAgents", format!("{LABEL}.plist")),
            (Manager::Systemd, true) => ("/etc/systemd/system", UNIT.to_owned()),
            (Manager::Systemd, false) => (".config/systemd/user", UNIT.to_owned()),
        };
        Ok(absolute(self.dir.clone().unwrap_or_else(|| settings.account_home.join(folder)))?.join(name))
    }

    fn domain(&self) -> String {
        if self.system { "system".to_owned() } else { format!("gui/{}", rustix::process::geteuid().as_raw()) }
    }

    fn job(&self) -> String {
        format!("{}/{LABEL}", self.domain())
    }

    fn unload(&self) -> Result<()> {
        let (job, began) = (self.job(), Instant::now());
        // It fails if the job is not loaded, or is still on its way out.
        let unloaded = self.call(&["launchctl", "bootout", &job]);
        while self.call(&["launchctl", "print", &job]).is_ok() {
            if began.elapsed() > UNLOAD_PATIENCE {
                return unloaded.and(Err(anyhow!("launchd has not unloaded {job}")));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn systemctl(&self, words: &[&str]) -> Result<()> {
        self.call(&[&["systemctl", if self.system { "--system" } else { "--user" }], words].concat())
    }

    fn call(&self, words: &[&str]) -> Result<()> {
        let needs_sudo = self.system && !rustix::process::geteuid().is_root();
        let words: Vec<_> = needs_sudo.then_some("sudo").into_iter().chain(words.iter().copied()).collect();
        let line = words.join(" ");
        let output = process::Command::new(words[0]).args(&words[1..]).output();
        let output = output.with_context(|| format!("cannot run `{line}`"))?;
        if !output.status.success() {
            bail!("`{line}` failed: {}", one_line(String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(())
    }
}
