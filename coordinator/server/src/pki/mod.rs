//! `onelane-coordinator pki`: a small certificate authority for one fleet.

mod authority;
pub mod revoked;

use anyhow::{Result, anyhow, ensure};
use authority::{Authority, identity_in};
use onelane_proto::clock::{timestamp, unix_ms};
use onelane_proto::credentials::{Identity, Role, check_name};
use onelane_proto::text::{fold, one_line, quoted};
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create the fleet's certificate authority
    #[command(after_help = "Example:\n  onelane-coordinator pki init")]
    Init {
        /// How long the authority lasts
        #[arg(long, value_name = "DURATION", default_value = "10years")]
        valid_for: humantime::Duration,
        #[command(flatten)]
        authority: Authority,
    },
    /// Write one identity's credentials file, or renew it
    #[command(after_help = "Examples:
  onelane-coordinator pki issue --role coordinator --name ci-1.example.com
  onelane-coordinator pki issue --role node --name mac-07
  onelane-coordinator pki issue --role node --name 'vm-*' --out vm.pem --valid-for 90days")]
    Issue(Issue),
    /// Add certificates to the revocation list
    #[command(after_help = "Example:\n  onelane-coordinator pki revoke --name mac-07 --reason 'sold'")]
    Revoke(Revoke),
    /// List the certificates that were issued, with their expiry
    #[command(after_help = "Example:\n  onelane-coordinator pki list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        authority: Authority,
    },
}

#[derive(clap::Args)]
pub struct Issue {
    /// coordinator, node, operator or viewer
    #[arg(long)]
    role: Role,
    /// Whose it is. A node's may be a pattern, such as 'vm-*'
    #[arg(long)]
    name: String,
    /// A name or address by which clients reach a coordinator; repeatable [default: NAME]
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<String>,
    /// The file to write [default: NAME.pem]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How long the certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "365days")]
    valid_for: humantime::Duration,
    #[command(flatten)]
    authority: Authority,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Revoke {
    /// Every certificate issued to this name so far
    #[arg(long, group = "which")]
    name: Option<String>,
    /// The certificate with this serial number, from any authority
    #[arg(long, group = "which", value_name = "HEX", value_parser = revoked::serial)]
    serial: Option<String>,
    /// The first certificate in this file, from any authority
    #[arg(long, group = "which", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Why, as a comment in the list
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    #[command(flatten)]
    authority: Authority,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Init { valid_for, authority } => {
            authority.create(*valid_for)?;
            eprintln!("Created an authority in {}. Whoever can read it can join the fleet.", authority.dir.display());
            Ok(())
        }
        Command::Issue(options) => issue(options),
        Command::Revoke(options) => revoke(options),
        Command::List { json, authority } => list(&authority, json),
    }
}

fn issue(Issue { role, name, mut hosts, out, valid_for, authority }: Issue) -> Result<()> {
    check_name(&name).map_err(|error| anyhow!(error))?;
    ensure!(role == Role::Coordinator || hosts.is_empty(), "--host is only for --role coordinator");
    if hosts.is_empty() {
        hosts.push(name.clone());
    }
    let out = out.unwrap_or_else(|| format!("{}.pem", name.replace(['*', '?', '/'], "_")).into());
    let renews = |path: &Path| identity_in(path).is_ok_and(|old| old.role == role && old.name == name);
    ensure!(!out.exists() || renews(&out), "{} exists and is not this identity's; choose another --out", out.display());
    let identity = authority.issue(role, &name, &hosts, *valid_for, &out)?;
    eprintln!("Wrote {} for {identity}, good until {}.", out.display(), timestamp(identity.expires_at_ms));
    Ok(())
}

fn revoke(Revoke { name, serial, file, reason, authority }: Revoke) -> Result<()> {
    let entry = |identity: Identity| (identity.serial.clone(), identity.to_string());
    let mut chosen = Vec::new();
    if let Some(name) = name {
        chosen.extend(authority.issued()?.into_iter().filter(|issued| fold(&issued.name) == fold(&name)).map(entry));
        ensure!(!chosen.is_empty(), "nothing was issued to {}; see `onelane-coordinator pki list`", quoted(&name));
    }
    chosen.extend(file.as_deref().map(identity_in).transpose()?.map(entry));
    chosen.extend(serial.map(|serial| (serial, "a certificate".to_owned())));

    let already = authority.revoked()?;
    for (serial, whose) in chosen {
        if !already.contains(&serial) {
            authority.append_to_revoked(&format!(
                "{serial} # {whose}, {}: {}\n",
                timestamp(unix_ms()),
                one_line(&reason)
            ))?;
        }
        eprintln!("Revoked {whose}, serial {serial}.");
    }
    let list = authority.dir.join(revoked::FILE);
    eprintln!("This takes effect on each coordinator once it has {}, beside its credentials.", list.display());
    Ok(())
}

fn list(authority: &Authority, json: bool) -> Result<()> {
    let (issued, revoked) = (authority.issued()?, authority.revoked()?);
    let state = |identity: &Identity| match identity {
        _ if revoked.contains(&identity.serial) => "revoked",
        _ if identity.expires_at_ms < unix_ms() => "expired",
        _ => "valid",
    };
    if json {
        let rows = issued.iter().map(|identity| {
            serde_json::json!({
                "name": identity.name,
                "role": identity.role.to_string(),
                "state": state(identity),
                "expires": timestamp(identity.expires_at_ms),
                "serial": identity.serial,
            })
        });
        return Ok(writeln!(stdout(), "{:#}", serde_json::json!({ "certificates": rows.collect::<Vec<_>>() }))?);
    }
    writeln!(stdout(), "{:11}  {:7}  {:20}  {:32}  NAME", "ROLE", "STATE", "EXPIRES", "SERIAL")?;
    for identity @ Identity { role, name, serial, expires_at_ms, .. } in &issued {
        writeln!(stdout(), "{role:11}  {:7}  {}  {serial:32}  {name}", state(identity), timestamp(*expires_at_ms))?;
    }
    Ok(())
}
