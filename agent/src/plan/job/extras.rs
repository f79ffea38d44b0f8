//! Facts about a job that its CI keeps outside plain variables.

use crate::plan::{surroundings::Surroundings, tool};
use serde_json::Value;
use std::{collections::HashMap, path::Path};

pub type Extras = HashMap<String, String>;

/// For some events GitHub's variables describe the default branch, and only the
/// event's file says what is being built. Without it, two pull requests would
/// look like duplicates, and a fork's branch like ours.
pub fn github_event(here: &Surroundings) -> Extras {
    let indirect = ["pull_request_target", "workflow_run", "issue_comment"];
    let read = || serde_json::from_slice(&tool::read(Path::new(here.variable("GITHUB_EVENT_PATH")?))?).ok();
    let name = here.text("GITHUB_EVENT_NAME").filter(|name| indirect.contains(&name.as_str()));
    let event: Value = name.and_then(|_| read()).unwrap_or_default();
    let at = |pointer| match event.pointer(pointer)? {
        Value::String(text) => Some(text.clone()),
        other => other.as_u64().map(|number| number.to_string()),
    };

    let branch = at("/workflow_run/head_branch");
    // The event lists no pull request for a run that came from a fork.
    let fork =
        at("/workflow_run/head_repository/full_name").filter(|head| Some(head) != at("/repository/full_name").as_ref());
    let pull_request = at("/pull_request/number")
        .or_else(|| at("/issue/pull_request/html_url"))
        .or_else(|| Some(format!("{}:{}", fork?, branch.as_ref()?)))
        .or_else(|| at("/workflow_run/pull_requests/0/number").filter(|_| event["workflow_run"]["event"] != "push"))
        .or_else(|| here.text("GITHUB_REF").filter(|name| name.starts_with("refs/pull/")));
    let commit = at("/pull_request/head/sha").or_else(|| at("/workflow_run/head_sha"));
    // A comment's event names no commit, so only the checkout knows it.
    let commit = commit.or_else(|| at("/issue/pull_request/html_url").map(|_| "HEAD".into()));
    known([("pull_request", pull_request), ("branch", branch), ("commit", commit)])
}

/// Jenkins's git plugin names a branch with its remote.
pub fn jenkins_branch(here: &Surroundings) -> Extras {
    let branch = here.text("GIT_BRANCH");
    let plain = branch.as_deref().map(|name| name.trim_start_matches("refs/remotes/").trim_start_matches("origin/"));
    known([("branch", plain.map(str::to_owned))])
}

/// TeamCity's parameters are in two Java properties files, of which the first names the second.
pub fn teamcity_parameters(here: &Surroundings) -> Extras {
    let read = |path: Option<String>| path.and_then(|path| tool::read(Path::new(&path))).unwrap_or_default();
    let mut parameters = properties(&read(here.text("TEAMCITY_BUILD_PROPERTIES_FILE")));
    parameters.extend(properties(&read(parameters.get("teamcity.configuration.properties.file").cloned())));
    parameters
}

fn known<const N: usize>(facts: [(&str, Option<String>); N]) -> Extras {
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// Reads properties as Java writes them: one `name=value` a line, with backslash escapes.
fn properties(file: &[u8]) -> Extras {
    let text = String::from_utf8_lossy(file);
    let pairs = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_owned(), unescaped(value.trim()))).collect()
}

fn unescaped(value: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), value.chars());
    while let Some(mut c) = rest.next() {
        if c == '\\' {
            c = rest.next().unwrap_or(c);
            if c == 'u' {
                units.extend(u16::from_str_radix(&rest.by_ref().take(4).collect::<String>(), 16));
                continue;
            }
            c = if "nrt".contains(c) { ' ' } else { c };
        }
        units.extend(c.encode_utf16(&mut [0; 2]).iter());
    }
    String::from_utf16_lossy(&units)
}
