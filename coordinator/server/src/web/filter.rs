//! What a page is asked to show. It is all in the query string, so that a link shares it.

use super::layout::Problem;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use maud::{Markup, html};
use onelane_explain::history::{self, OUTCOMES};
use onelane_explain::words;
use onelane_proto::clock::{timestamp, to_system_time, to_unix_ms, unix_ms};
use onelane_proto::config::Span;
use onelane_proto::text::quoted;
use onelane_proto::{HistoryRequest, Outcome, RunStatus, limits};
use serde::Deserialize;

const PERIODS: [&str; 7] = ["15m", "1h", "3h", "12h", "1d", "7d", "30d"];

/// The query string as given. Empty means not set.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Params {
    pub resource: String,
    pub node: String,
    pub job: String,
    pub outcome: String,
    pub period: String,
    /// The period's end, if that is not now.
    pub until: String,
    pub refresh: String,
}

/// A checked query string, and the page that it is for.
#[derive(Clone, Default)]
pub struct Filter {
    pub params: Params,
    pub path: String,
    pub now: u64,
    pub since_ms: u64,
    pub until_ms: u64,
    outcome: Outcome,
}

impl Params {
    pub fn link(&self, path: &str) -> String {
        let Self { resource, node, job, outcome, period, until, refresh } = self;
        let names = ["resource", "node", "job", "outcome", "period", "until", "refresh"];
        let pairs = names.into_iter().zip([resource, node, job, outcome, period, until, refresh]);
        let set: Vec<_> =
            pairs.filter(|(name, value)| !value.is_empty() && (*name != "outcome" || path == "/runs")).collect();
        if set.is_empty() {
            path.into()
        } else {
            format!("{path}?{}", serde_urlencoded::to_string(set).unwrap_or_default())
        }
    }

    /// The same, for a period that ends at `ms`.
    pub fn ending_at(&self, ms: u64) -> Self {
        let until = humantime::format_rfc3339_millis(to_system_time(ms));
        Self { until: until.to_string(), ..self.clone() }
    }
}

impl Filter {
    pub fn request(&self, limit: u32) -> HistoryRequest {
        HistoryRequest {
            resource: self.params.resource.clone(),
            node: self.params.node.clone(),
            job: self.params.job.clone(),
            outcome: self.outcome.into(),
            since_ms: self.since_ms,
            // A node whose clock is ahead must not have its runs hidden.
            before_at_ms: if self.params.until.is_empty() { 0 } else { self.until_ms.max(1) },
            limit,
            summary: false,
        }
    }

    /// The live runs that match.
    pub fn select<'a>(&self, runs: &'a [RunStatus]) -> Vec<&'a RunStatus> {
        let request = self.request(0);
        runs.iter().filter(|run| !self.narrows() || history::matches(&request, &run.story())).collect()
    }

    pub fn narrows(&self) -> bool {
        let Params { resource, node, job, .. } = &self.params;
        [resource, node, job].iter().any(|text| !text.is_empty()) || self.outcome != Outcome::Unspecified
    }

    /// The period in words, such as `last 3h`.
    pub fn period(&self) -> String {
        let length = words::duration(self.until_ms - self.since_ms);
        if self.params.until.is_empty() {
            format!("last {length}")
        } else {
            format!("{length} to {}", super::parts::date(self.until_ms))
        }
    }

    pub fn form(&self) -> Markup {
        let params = &self.params;
        let period = if params.period.is_empty() { usual_period(&self.path) } else { &params.period };
        let periods = PERIODS.into_iter().chain((!PERIODS.contains(&period)).then_some(period));
        let field = |label, name, value: &str, example| {
            html! { label { span { (label) } input type="search" name=(name) value=(value) placeholder=(example); } }
        };
        html! {
            form.filter role="search" action=(self.path) {
                @if self.path == "/nodes" {
                    (field("Node", "node", &params.node, "part of its name"))
                } @else {
                    (field("Resource", "resource", &params.resource, "part of its name"))
                    (field("Node", "node", &params.node, "its whole name"))
                    (field("Job", "job", &params.job, "name, branch, commit"))
                    @if self.path == "/runs" {
                        label { span { "Outcome" } select name="outcome" {
                            option value="" { "any" }
                            @for outcome in OUTCOMES { option selected[outcome == self.outcome] { (outcome.word()) } }
                        } }
                    }
                    label { span { "Period" } select name="period" {
                        @for choice in periods { option selected[choice == period] { (choice) } }
                    } }
                }
                @for (name, value) in [("until", &params.until), ("refresh", &params.refresh)] {
                    @if !value.is_empty() { input type="hidden" name=(name) value=(value); }
                }
                button { "Filter" }
                @if self.narrows() || !params.until.is_empty() { a href=(self.path) { "Clear" } }
            }
        }
    }

    fn parse(path: &str, mut params: Params, now: u64) -> Result<Self, String> {
        for text in [&mut params.resource, &mut params.node, &mut params.job] {
            if text.len() > limits::PATH + limits::NAME {
                return Err(format!("The filter {} is longer than any name.", quoted(text)));
            }
            *text = text.trim().to_owned();
        }
        let period = if params.period.is_empty() { usual_period(path) } else { &params.period };
        let period: Span = period.parse().map_err(|error| format!("The period is wrong: {error}."))?;
        let until_ms = match &*params.until {
            "" => now,
            until => to_unix_ms(
                humantime::parse_rfc3339_weak(until)
                    .map_err(|_| format!("{} is not a time in UTC like {}.", quoted(until), timestamp(now)))?,
            ),
        };
        let outcome = match &*params.outcome {
            word if word.is_empty() || path != "/runs" => Outcome::Unspecified,
            word => OUTCOMES.into_iter().find(|outcome| outcome.word() == word).ok_or_else(|| {
                format!("{} is not an outcome; use one of {}.", quoted(word), OUTCOMES.map(Outcome::word).join(", "))
            })?,
        };
        Ok(Self { params, path: path.into(), now, since_ms: until_ms.saturating_sub(period.ms), until_ms, outcome })
    }
}

impl<S: Sync> FromRequestParts<S> for Filter {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Query(params) = Query::try_from_uri(&parts.uri).map_err(|error| Problem::bad_request(error.body_text()))?;
        Self::parse(parts.uri.path(), params, unix_ms()).map_err(Problem::bad_request)
    }
}

/// A timeline is legible over hours, while a ranking needs days.
fn usual_period(path: &str) -> &'static str {
    match path {
        "/contention" => "7d",
        "/runs" => "30d",
        _ => "3h",
    }
}
