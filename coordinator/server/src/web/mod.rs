//! The coordinator's HTTP side.

use crate::view::{Role, View};
use axum::{Router, extract::State, http::StatusCode, routing::get};

pub fn router(view: View) -> Router {
    Router::new().route("/readyz", get(ready)).with_state(view)
}

async fn ready(State(view): State<View>) -> (StatusCode, String) {
    match view.role() {
        Role::Leader => (StatusCode::OK, "leader\n".into()),
        Role::Standby => (StatusCode::OK, "standby\n".into()),
        Role::Unready(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
    }
}
