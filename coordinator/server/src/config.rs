//! The coordinator's settings: flags beat the config file, which beats the defaults.

use crate::access;
use anyhow::{Context, Result, anyhow, bail, ensure};
use onelane_explain::logging;
use onelane_proto::config::{self, Span};
use onelane_proto::text::quoted;
use onelane_queue::Rules;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf, absolute};

#[derive(clap::Args)]
pub struct Flags {
    /// The gRPC address, for agents and operators [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The HTTP address, for the dashboard, metrics and health [default: 127.0.0.1:7421]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// The members of an etcd cluster; with none, a private etcd is run
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    etcd: Vec<String>,
    /// Where the private etcd keeps its data [default: ~/.onelane/coordinator]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A TOML file with these settings and the rules for targets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<logging::Format>,
    #[command(flatten)]
    security: access::Options,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    listen: Option<SocketAddr>,
    http: Option<SocketAddr>,
    etcd: Vec<String>,
    data_dir: Option<PathBuf>,
    log_format: Option<logging::Format>,
    allowed_targets: Vec<String>,
    slots: BTreeMap<String, usize>,
    job_ended_command: Option<String>,
    history_retention: Option<Span>,
    trace_url: Option<String>,
    security: access::Options,
}

pub struct Config {
    pub listen: SocketAddr,
    pub http: SocketAddr,
    pub store: Store,
    pub log_format: logging::Format,
    pub rules: Rules,
    /// A shell command that exits 0 if a silent node's job has ended.
    pub job_ended_command: Option<String>,
    pub history_retention: Span,
    /// The URL of a trace, with `{trace_id}` in it.
    pub trace_url: Option<String>,
    pub security: access::Options,
}

pub enum Store {
    Cluster(Vec<String>),
    /// In this data directory.
    Private(PathBuf),
}

impl Config {
    pub fn load(flags: Flags) -> Result<Self> {
        let path = flags.config.map(absolute).transpose()?;
        let file: File =
            path.as_deref().map(config::read).transpose().map_err(|error| anyhow!(error))?.unwrap_or_default();
        let beside_file = path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        if let Some((name, _)) = file.slots.iter().find(|&(_, &count)| count == 0) {
            bail!("the target {} has 0 slots; to stop its runs, use `onelane freeze`", quoted(name));
        }
        let endpoints = if flags.etcd.is_empty() { file.etcd } else { flags.etcd };
        ensure!(
            endpoints.iter().all(|url| !url.contains('@')),
            "an etcd URL cannot hold a password; use --etcd-password-file"
        );
        let store = match flags.data_dir.or(file.data_dir.map(|directory| beside_file.join(directory))) {
            _ if !endpoints.is_empty() => Store::Cluster(endpoints.iter().map(|url| url.trim().to_owned()).collect()),
            Some(directory) => Store::Private(absolute(directory)?),
            None => Store::Private(absolute(default_home()?.join("coordinator"))?),
        };
        Ok(Self {
            listen: flags.listen.or(file.listen).unwrap_or((Ipv4Addr::LOCALHOST, 7420).into()),
            http: flags.http.or(file.http).unwrap_or((Ipv4Addr::LOCALHOST, 7421).into()),
            store,
            log_format: flags.log_format.or(file.log_format).unwrap_or_default(),
            rules: Rules::new(&file.allowed_targets, file.slots),
            job_ended_command: file.job_ended_command,
            history_retention: file.history_retention.unwrap_or(Span::seconds(30 * 24 * 60 * 60)),
            trace_url: file.trace_url,
            security: flags.security.anchored(&std::env::current_dir()?).or(file.security.anchored(beside_file)),
        })
    }
}

fn default_home() -> Result<PathBuf> {
    let named = std::env::var_os("ONELANE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(std::env::home_dir()?.join(".onelane")))
        .context("there is no home directory; pass --data-dir")
}
