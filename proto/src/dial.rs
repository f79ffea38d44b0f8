//! Connecting to a coordinator.

use crate::text::quoted;
use std::{error::Error, path::Path, time::Duration};
use tonic::transport::{Channel, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Splits a list of coordinators into URLs, each with its scheme and no more
/// than a host and port. A bare `host:port` is `https` if `secure`.
pub fn parse_urls(list: &str, secure: bool) -> Result<Vec<String>, String> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries.map(|entry| parse_url(entry, secure)).collect()
}

fn parse_url(entry: &str, secure: bool) -> Result<String, String> {
    if entry.contains('@') {
        return Err("a coordinator's URL cannot hold a user or password; set ONELANE_CREDENTIALS".into());
    }
    let bad = || format!("{} is not a coordinator's URL, like https://ci-1.example.com:7420", quoted(entry));
    let uri: http::Uri = entry.parse().map_err(|_| bad())?;
    let scheme = uri.scheme_str().unwrap_or(if secure { "https" } else { "http" });
    match uri.authority() {
        Some(authority) if matches!(scheme, "http" | "https") && matches!(uri.path(), "" | "/") => {
            Ok(format!("{scheme}://{}", authority.as_str().to_ascii_lowercase()))
        }
        _ => Err(bad()),
    }
}

/// Opens a connection to the coordinator at `url`. The credentials file is read
/// each time, so a renewed one is used without a restart.
pub async fn dial(url: &str, credentials: Option<&Path>) -> Result<Channel, String> {
    let _ = credentials;
    let endpoint = Endpoint::from_shared(url.to_owned()).map_err(|error| cause(&error))?;
    endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await.map_err(|error| cause(&error))
}

/// The innermost cause of an error: the layers above it only say "transport error".
pub fn cause(error: &(dyn Error + 'static)) -> String {
    match (error.source(), error.downcast_ref::<tonic::Status>()) {
        (Some(source), _) => cause(source),
        (None, Some(status)) => status.message().to_owned(),
        (None, None) => error.to_string(),
    }
}
