//! W3C trace context: taken from the CI, and passed on to the command.

use super::surroundings::Surroundings;
use onelane_proto::{RunId, Trace, text::hex};

/// Where a parent span and its state may be found. `TRACEPARENT` is first, as an outer run sets it.
const CARRIERS: [(&str, &str); 3] = [
    ("TRACEPARENT", "TRACESTATE"),
    ("CI_TRACEPARENT", "CI_TRACESTATE"),
    ("BUILDKITE_TRACING_TRACEPARENT", "BUILDKITE_TRACING_TRACESTATE"),
];

/// The most `tracestate` that the standard asks anyone to pass on.
const STATE_BYTES: usize = 512;

/// The trace that surrounds this process, or else a new one named after the run.
pub fn continued(here: &Surroundings, run: RunId) -> Trace {
    let found = CARRIERS.iter().find_map(|(parent, state)| {
        let (trace_id, parent_span_id) = parse(&here.text(parent)?)?;
        let sound = |state: &String| state.len() <= STATE_BYTES && state.bytes().all(|b| matches!(b, b' '..=b'~'));
        Some(Trace { trace_id, parent_span_id, state: here.text(state).filter(sound).unwrap_or_default() })
    });
    found.unwrap_or_else(|| Trace { trace_id: hex(run.as_bytes()), ..Trace::default() })
}

/// The `traceparent` that makes a command's spans children of its run's.
pub fn parent_header(trace: &Trace, run: RunId) -> String {
    format!("00-{}-{}-01", trace.trace_id, hex(&run.span_id()))
}

fn parse(header: &str) -> Option<(String, String)> {
    let fields: Vec<_> = header.split('-').collect();
    let [version, trace, span, flags, ref later @ ..] = fields[..] else { return None };
    let is_hex = |field: &str, digits| field.len() == digits && field.bytes().all(|b| b"0123456789abcdef".contains(&b));
    let is_id = |field: &str, digits| is_hex(field, digits) && field.bytes().any(|digit| digit != b'0');
    let known_version = is_hex(version, 2) && version != "ff" && (version != "00" || later.is_empty());
    (known_version && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2)).then(|| (trace.into(), span.into()))
}
