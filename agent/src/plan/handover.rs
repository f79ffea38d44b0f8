//! What a command is told about its grant.

use super::trace;
use onelane_proto::{Grant, Request, kinds::Kind, text::one_line};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const PLACEHOLDER: &str = "{simulator}";

/// The variables that the command receives. Lists have one item a line.
pub fn command_variables(request: &Request, grant: &Grant) -> Vec<(&'static str, String)> {
    let trace = request.trace.as_ref();
    let simulator = grant.resources.iter().find(|resource| resource.kind() == Kind::Simulator);
    let dirty: Vec<_> = grant.dirty.iter().map(|resource| one_line(resource)).collect();
    let variables = [
        ("ONELANE_RUN_ID", Some(request.run_id.clone())),
        ("TRACEPARENT", trace.map(|trace| trace::parent_header(trace, request.id()))),
        ("TRACESTATE", trace.map(|trace| trace.state.clone())),
        ("ONELANE_SEQUENCE", grant.sequences.first().map(u64::to_string)),
        ("ONELANE_SIMULATOR_UDID", simulator.map(|simulator| simulator.name.clone())),
        ("ONELANE_POOL_MEMBERS", Some(pool_members(request, grant).join("\n"))),
        ("ONELANE_DIRTY", Some(dirty.join("\n"))),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))).collect()
}

/// `command` with each `{simulator}` replaced, and every other byte as it was.
pub fn substitute(command: &[OsString], udid: &str) -> Vec<OsString> {
    let replaced = |word: &OsString| {
        let mut bytes = Vec::new();
        for chunk in word.as_bytes().utf8_chunks() {
            bytes.extend(chunk.valid().replace(PLACEHOLDER, udid).bytes());
            bytes.extend(chunk.invalid());
        }
        OsString::from_vec(bytes)
    };
    command.iter().map(replaced).collect()
}

pub fn names_simulator(word: &OsStr) -> bool {
    word.to_string_lossy().contains(PLACEHOLDER)
}

fn pool_members<'a>(request: &Request, grant: &'a Grant) -> Vec<&'a str> {
    let claims = request.claims.iter().flat_map(|claim| std::iter::repeat_n(claim, claim.needed()));
    let from_pools = claims.zip(&grant.resources).filter(|(claim, _)| claim.name().kind() == Kind::Pool);
    from_pools.map(|(_, member)| member.name.as_str()).collect()
}
