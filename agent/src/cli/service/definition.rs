//! The service, in launchd's words and in systemd's.

use crate::client;
use crate::settings::{Settings, variable};
use anyhow::{Context, Result, bail};
use serde_json::json;
use std::collections::BTreeMap;
use std::{env, ffi::OsStr, path::PathBuf};

pub const LABEL: &str = "dev.onelane.agent";
pub const UNIT: &str = "onelane-agent.service";

/// The most that macOS allows; its default is 256.
const OPEN_FILES: u32 = 10_240;
const EXIT_SECONDS: u32 = 30;
const RESTART_SECONDS: u32 = 2;

pub struct Definition {
    program: String,
    /// Set for a system service, which would otherwise run as root.
    account: Option<String>,
    variables: BTreeMap<String, String>,
    log: String,
}

impl Definition {
    pub fn new(settings: &Settings, account: Option<String>, keep_secrets: bool) -> Result<Self> {
        let mut variables = BTreeMap::new();
        for (name, value) in client::agent_variables(settings) {
            let (name, value) = (name.to_string_lossy().into_owned(), text(&value)?);
            let is_secret = name.ends_with("_HEADERS") || name.ends_with("_ENDPOINT") && value.contains(['@', '?']);
            if is_secret && !keep_secrets {
                bail!("{name} may hold a secret; unset it, or store it in the service's file with --keep-secrets");
            }
            variables.insert(name, value);
        }
        let log = text(settings.home.join("agent.log").as_os_str())?;
        Ok(Self { program: text(lasting_path()?.as_os_str())?, account, variables, log })
    }

    pub fn plist(&self) -> Result<String> {
        let mut job = json!({
            "Label": LABEL,
            "ProgramArguments": [self.program, "service", "run"],
            "EnvironmentVariables": self.variables,
            "KeepAlive": true,
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": EXIT_SECONDS,
            // This lifts launchd's throttling: every build waits on the agent.
            "ProcessType": "Interactive",
            "Umask": 0o077,
            "StandardErrorPath": self.log,
        });
        match &self.account {
            // In a daemon the file limit would change the whole system's, so there the agent raises its own.
            Some(account) => job["UserName"] = json!(account),
            None => job["SoftResourceLimits"] = json!({ "NumberOfFiles": OPEN_FILES }),
        }
        let mut xml = Vec::new();
        plist::to_writer_xml(&mut xml, &job)?;
        Ok(String::from_utf8(xml)?)
    }

    pub fn unit(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"));
        let variable = |(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        let variables: String = self.variables.iter().map(variable).collect();
        let (user, target) = match &self.account {
            Some(account) => (format!("User={account}\n"), "multi-user"),
            None => (String::new(), "default"),
        };
        let program = quoted(&self.program);
        format!(
            "[Unit]
Description=onelane agent
StartLimitIntervalSec=0

[Service]
Type=exec
{user}ExecStart={program} service run
{variables}Restart=always
RestartSec={RESTART_SECONDS}
TimeoutStopSec={EXIT_SECONDS}
LimitNOFILE={OPEN_FILES}

[Install]
WantedBy={target}.target
"
        )
    }
}

/// This program by the name that it has on `PATH`, which outlasts a Homebrew upgrade.
fn lasting_path() -> Result<PathBuf> {
    let own = client::own_program()?.canonicalize()?;
    let path = variable("PATH").unwrap_or_default();
    let mut named = env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join("onelane"));
    Ok(named.find(|named| named.canonicalize().is_ok_and(|real| real == own)).unwrap_or(own))
}

/// Neither format can hold other text. The error leaves it out, as it may be secret.
fn text(value: &OsStr) -> Result<String> {
    let text = value.to_str().filter(|text| !text.contains(char::is_control));
    text.map(str::to_owned).context("a service's paths and variables must be UTF-8, with no control character")
}
