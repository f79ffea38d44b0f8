//! The checks of what lies beyond this machine.

use super::{Health, failed};
use crate::settings::{Settings, variable};
use onelane_explain::words::duration;
use onelane_proto::clock::timestamp;
use onelane_proto::control_client::ControlClient;
use onelane_proto::credentials::{Credentials, RENEW, Role};
use onelane_proto::dial::{NO_ANSWER, cause, dial};
use onelane_proto::{StatusRequest, clock, limits, text::quoted};
use std::{error::Error, os::unix::fs::MetadataExt, path::Path, time::Duration};
use tokio::{net::TcpStream, time::timeout};
use tonic::Code;

const PATIENCE: Duration = Duration::from_secs(8);
const RENEW_WITHIN_MS: u64 = 30 * 24 * 60 * 60 * 1000;
/// The date in an answer is in whole seconds, and may be a second old.
const CLOCK_TOLERANCE_MS: u64 = 5_000;

/// What came of asking one coordinator for its status.
pub struct Visit {
    url: String,
    answer: Answer,
    /// How far its clock is from ours, at the least.
    skew_ms: Option<u64>,
    /// When its certificate expires, if it showed one.
    expires_at_ms: Option<u64>,
}

enum Answer {
    /// With the reason why it grants nothing, if so.
    Leads(String),
    /// With the reason.
    DoesNotLead(String),
    Error(String),
}

impl Visit {
    pub fn leads(&self) -> bool {
        matches!(self.answer, Answer::Leads(_))
    }

    /// Why it could not be reached, or would not have us.
    pub fn error(&self) -> Option<String> {
        let Answer::Error(error) = &self.answer else { return None };
        Some(format!("{}: {error}", self.url))
    }
}

pub async fn visit_all(urls: &[String], credentials: Option<&Path>) -> Vec<Visit> {
    let mut visits = Vec::new();
    for url in urls {
        visits.push(visit(url, credentials).await);
    }
    visits
}

pub(super) fn credentials(settings: &Settings) -> Health {
    let Some(path) = &settings.credentials else { return Health::Skipped("none, which only loopback allows") };
    let renew = format!("{RENEW}, then run `onelane enrol FILE`");
    let identity = match Credentials::read(path).and_then(|read| read.identity.check_dates().map(|()| read.identity)) {
        Ok(identity) => identity,
        Err(error) => return failed(error, renew),
    };
    let detail = format!("{identity}, until {}", timestamp(identity.expires_at_ms));
    if identity.role == Role::Node && !identity.covers(&settings.node) {
        let detail = format!("the credentials of {identity} are not good for the node {}", quoted(&settings.node));
        failed(detail, "set `node` in config.toml to match, or issue credentials for this name")
    } else if path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0) {
        failed(
            format!("{} is not private to this account", path.display()),
            format!("run `chmod 600 {}`", path.display()),
        )
    } else if expires_soon(identity.expires_at_ms) {
        Health::Warning(detail, renew)
    } else {
        Health::Ok(detail)
    }
}

/// One finding for each coordinator. While one of them leads, another's trouble is a warning.
pub(super) fn coordinators(visits: &[Visit]) -> Vec<Health> {
    let has_leader = visits.iter().any(Visit::leads);
    let trouble = if has_leader { Health::Warning } else { Health::Failed };
    let health = |Visit { url, answer, expires_at_ms, .. }: &Visit| match (answer, expires_at_ms) {
        (Answer::Error(error), _) => {
            trouble(format!("{url}: {error}"), "check the URL, that the coordinator runs, and its log".into())
        }
        (Answer::DoesNotLead(why), _) if !has_leader || !why.contains("standby") => trouble(
            format!("{url} does not lead: {why}"),
            "list every coordinator, and check that etcd is healthy".into(),
        ),
        (Answer::Leads(why), _) if !why.is_empty() => Health::Warning(
            format!("{url} leads, but grants nothing: {why}"),
            "if it lasts, see `onelane status`".into(),
        ),
        (_, &Some(at_ms)) if expires_soon(at_ms) => Health::Warning(
            format!("the certificate of {url} expires at {}", timestamp(at_ms)),
            format!("{RENEW}, and replace its file"),
        ),
        (Answer::Leads(_), _) => Health::Ok(format!("{url} leads")),
        (Answer::DoesNotLead(_), _) => Health::Ok(format!("{url} stands by")),
    };
    visits.iter().map(health).collect()
}

pub(super) fn clock(visits: &[Visit]) -> Health {
    match visits.iter().filter_map(|visit| Some((visit.skew_ms?, &visit.url))).max() {
        None => Health::Skipped("no coordinator told the time"),
        Some((skew_ms, _)) if skew_ms <= CLOCK_TOLERANCE_MS => Health::Ok("it agrees with the fleet's".into()),
        Some((skew_ms, url)) => Health::Warning(
            format!("it is {} off that of {url}; locks are safe, but times and traces will mislead", duration(skew_ms)),
            "turn on network time on both; on a Mac, `sudo sntp -sS time.apple.com` sets it now".into(),
        ),
    }
}

/// `url` is where the agent sends spans, if anywhere.
pub(super) async fn collector(url: &str) -> Health {
    let Some((uri, host)) = url.parse::<http::Uri>().ok().and_then(|uri| Some((uri.clone(), uri.host()?.to_owned())))
    else {
        let wanted =
            ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].into_iter().find_map(variable);
        return match wanted {
            None => Health::Skipped("none is set, so no spans are exported"),
            Some(_) => Health::Warning(
                "this shell names a collector, but the agent has none".into(),
                "see agent.log, then run `onelane agent restart` or `onelane service install` from this shell".into(),
            ),
        };
    };
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let connected = timeout(PATIENCE, TcpStream::connect(format!("{host}:{port}"))).await;
    match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(_) => Health::Ok(format!("{url} accepts connections")),
        Err(error) => failed(format!("{url}: {error}"), "start the collector, or correct OTEL_EXPORTER_OTLP_ENDPOINT"),
    }
}

async fn visit(url: &str, credentials: Option<&Path>) -> Visit {
    let mut visit =
        Visit { url: url.to_owned(), answer: Answer::Error(NO_ANSWER.into()), skew_ms: None, expires_at_ms: None };
    let mut control = match dial(url, credentials).await {
        Ok(channel) => ControlClient::new(channel).max_decoding_message_size(limits::ANSWER),
        Err(error) => return Visit { answer: Answer::Error(error), ..visit },
    };
    let asked_at = clock::unix_ms();
    let question = StatusRequest { without_runs: true, ..StatusRequest::default() };
    let Ok(answer) = timeout(PATIENCE, control.status(question)).await else {
        return visit;
    };
    let headers = answer.as_ref().map_or_else(tonic::Status::metadata, tonic::Response::metadata);
    let their_date = headers.get("date").and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    visit.skew_ms = their_date.map(clock::to_unix_ms).map(|at| at.abs_diff(at.min(clock::unix_ms()).max(asked_at)));
    if let Some(credentials) = credentials {
        visit.expires_at_ms =
            onelane_proto::dial::identify(url, credentials).await.ok().map(|server| server.expires_at_ms);
    }
    visit.answer = match answer {
        Ok(status) => Answer::Leads(status.into_inner().paused),
        Err(status) if status.code() == Code::Unavailable && status.source().is_none() => {
            Answer::DoesNotLead(cause(&status))
        }
        Err(status) => Answer::Error(cause(&status)),
    };
    visit
}

fn expires_soon(at_ms: u64) -> bool {
    at_ms < clock::unix_ms() + RENEW_WITHIN_MS
}
