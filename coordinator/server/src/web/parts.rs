//! Small pieces that several pages show. maud escapes every value.

use super::filter::{Filter, Params};
use maud::{Markup, html};
use onelane_explain::words;
use onelane_proto::clock::timestamp;
use onelane_proto::text::one_line;
use onelane_proto::{Decision, Outcome, Request, RunId, State};

pub fn section(title: &str, aside: Markup, content: Markup) -> Markup {
    html! { section.panel { div.head { h2 { (title) } span.aside { (aside) } } (content) } }
}

/// A table that scrolls sideways on a narrow screen. A head that starts with `>` is over numbers.
pub fn table(heads: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table {
            thead {
                tr {
                    @for head in heads {
                        th.number[head.starts_with('>')] scope="col" { (head.trim_start_matches('>')) }
                    }
                }
            }
            tbody { (rows) }
        } }
    }
}

/// Says that a list is empty, and how to see more.
pub fn nothing(filter: &Filter, what: &str) -> Markup {
    let month = Params { period: "30d".into(), ..filter.params.clone() };
    html! {
        p.nothing {
            (what) " (" (filter.period()) "). "
            @if filter.narrows() {
                a href=(filter.path) { "Clear the filter" }
            } @else if filter.until_ms - filter.since_ms < 30 * 86_400_000 {
                a href=(month.link(&filter.path)) { "Look back 30 days" }
            }
        }
    }
}

/// A printed resource, leading to its timeline. Of a path it shows the end, which is what differs.
pub fn resource(filter: &Filter, printed: &str, node: &str) -> Markup {
    let (kind, name) = printed.split_once(':').unwrap_or(("", printed));
    let tail = name.rmatch_indices('/').nth(1).filter(|&(at, _)| at > 0 && name.starts_with('/'));
    let short = tail.map_or_else(|| name.to_owned(), |(at, _)| format!("…{}", &name[at..]));
    let only = Params { resource: printed.into(), node: node.into(), job: String::new(), ..filter.params.clone() };
    html! {
        a.resource href=(only.link("/timeline")) title=(printed) { span.kind { (kind) ":" } (one_line(&short)) }
    }
}

pub fn node(name: &str) -> Markup {
    html! { a.node href=(Params { node: name.into(), ..Params::default() }.link("/runs")) { (one_line(name)) } }
}

/// Where a run's page is. A lock that onelane did not make has none.
pub fn run_path(run_id: &str) -> Option<String> {
    run_id.parse::<RunId>().ok().map(|id| format!("/runs/{id}"))
}

pub fn run(request: &Request) -> Markup {
    html! { a.job href=[run_path(&request.run_id)] { (label(request)) } }
}

pub fn label(request: &Request) -> String {
    if request.label().is_empty() { "unnamed".into() } else { one_line(request.label()) }
}

/// A run's branch and commit.
pub fn source(request: &Request) -> Markup {
    let job = request.job();
    html! { span.source { code { (one_line(words::short_commit(&job.commit))) } " " (one_line(&job.branch)) } }
}

/// A link out of the dashboard. Anything but a web address gets no link.
pub fn outside(url: &str, text: &str) -> Markup {
    html! { @if let Some(url) = words::web_url(url) { a.button href=(url) rel="noreferrer" { (text) " ↗" } } }
}

/// The word carries the meaning, and the colour only repeats it.
pub fn badge(tone: &str, word: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (word) } }
}

pub fn state(state: State) -> Markup {
    badge(state_tone(state), &state.word())
}

pub fn state_tone(state: State) -> &'static str {
    match state {
        State::Waiting | State::Reserved => "wait",
        State::Holding => "hold",
        State::Stuck | State::Lost => "bad",
        State::Stopping | State::Foreign | State::Ended => "gave",
    }
}

pub fn ending(ending: &Decision) -> Markup {
    badge(ending_tone(ending), &words::verdict(ending))
}

pub fn ending_tone(ending: &Decision) -> &'static str {
    match ending.outcome() {
        Outcome::Ran if ending.succeeded() => "good",
        Outcome::Ran | Outcome::Error | Outcome::Unspecified => "bad",
        Outcome::Busy | Outcome::Skipped | Outcome::Superseded | Outcome::Cancelled => "gave",
    }
}

/// Such as `2027-01-02 10:00:00`, in UTC.
pub fn date(ms: u64) -> String {
    timestamp(ms).replace('T', " ").replace('Z', "")
}

/// Mac time, to a tenth of a minute while that matters.
pub fn minutes(ms: u64) -> String {
    let decimals = usize::from((1..600_000).contains(&ms));
    format!("{:.decimals$}", ms as f64 / 60_000.)
}

/// A share of a drawing's width. Drawings are SVG because the page's policy forbids inline styles.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100. * part as f64 / whole.max(1) as f64)
}

/// An item in a list of things that need attention.
pub fn notice(tone: &str, word: &str, text: Markup) -> Markup {
    html! { li class=(tone) { (badge(tone, word)) div { (text) } } }
}
