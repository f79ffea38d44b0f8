//! The frame around every page, and the page for when there is none.

use super::filter::{Filter, Params};
use super::parts::date;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use onelane_proto::VERSION;
use onelane_proto::clock::unix_ms;

const TABS: [(&str, &str); 5] = [
    ("/", "Overview"),
    ("/timeline", "Timeline"),
    ("/contention", "Contention"),
    ("/runs", "Runs"),
    ("/nodes", "Nodes"),
];

const REFRESH_SECONDS: &str = "10";

pub type Page = Result<Markup, Problem>;

pub struct Problem {
    status: StatusCode,
    message: String,
}

/// A page with the filter's form at its top.
pub fn tab(filter: &Filter, title: &str, content: Markup) -> Page {
    Ok(frame(filter, title, html! { div.top { h1 { (title) } (filter.form()) } (content) }))
}

pub fn frame(filter: &Filter, title: &str, content: Markup) -> Markup {
    let params = &filter.params;
    let refreshing = !params.refresh.is_empty();
    let toggled = Params { refresh: if refreshing { String::new() } else { "on".into() }, ..params.clone() };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if refreshing { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                title { (title) " · onelane" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href="/" { img src="/icon.svg" alt="" width="24" height="24"; "onelane" }
                    nav aria-label="Pages" {
                        @for (index, (path, name)) in TABS.into_iter().enumerate() {
                            @let current = (path == filter.path).then_some("page");
                            a href=(params.link(path)) accesskey=(index + 1) aria-current=[current] { (name) }
                        }
                    }
                    div.clock {
                        (date(filter.now)) " UTC"
                        @if !filter.path.is_empty() {
                            a.on[refreshing] href=(toggled.link(&filter.path)) {
                                @if refreshing { "Refreshing every " (REFRESH_SECONDS) "s" } @else { "Auto-refresh" }
                            }
                        }
                    }
                }
                main #main { (content) }
                footer { "onelane " (VERSION) " · read-only · " a href="/metrics" { "metrics" } }
            }
        }
    }
}

impl Problem {
    pub fn bad_request(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self { status: StatusCode::NOT_FOUND, message: message.into() }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, message: format!("The coordinator cannot say: {error:#}.") }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default();
        let mut filter = Filter::default();
        filter.now = unix_ms();
        // A screen on a wall must come back by itself.
        if self.status.is_server_error() {
            filter.params.refresh = "on".into();
        }
        let content =
            html! { section.empty { h1 { (title) } p { (self.message) } p { a href="/" { "Back to the overview" } } } };
        (self.status, frame(&filter, title, content)).into_response()
    }
}
