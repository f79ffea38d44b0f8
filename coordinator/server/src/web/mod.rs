//! The HTTP address: a read-only dashboard, metrics and health checks.
//!
//! Pages are plain HTML with no script, and all of their state is in the URL.

mod axis;
mod contention;
mod filter;
mod lanes;
mod layout;
mod live;
mod nodes;
mod overview;
mod parts;
mod present;
mod probes;
mod run;
mod runs;
mod timeline;

use crate::view::View;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};

/// Job names come from pull requests, so even markup that slipped through could load and run nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(view: View) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(overview::page))
        .route("/timeline", get(timeline::page))
        .route("/contention", get(contention::page))
        .route("/runs", get(runs::page))
        .route("/runs/{id}", get(run::page))
        .route("/nodes", get(nodes::page))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/healthz", get(probes::health))
        .route("/readyz", get(probes::readiness))
        .route("/metrics", get(probes::metrics))
        .fallback(async || layout::Problem::not_found("There is no such page."))
        .layer(middleware::map_response(harden))
        .with_state(view)
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
