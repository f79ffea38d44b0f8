//! Past runs and operator actions.

use super::filter::Filter;
use super::layout::{Page, tab};
use super::parts::{self, badge, date, section, table};
use crate::view::View;
use axum::extract::State;
use maud::{Markup, html};
use onelane_explain::history::ended_at_ms;
use onelane_explain::{waits, words};
use onelane_proto::text::one_line;
use onelane_proto::{Audit, Story};
use std::cmp::Reverse;

const PAGE: u32 = 100;

pub async fn page(State(view): State<View>, filter: Filter) -> Page {
    let request = filter.request(PAGE);
    let found = view.history(move |history| history.query(&request)).await?;
    let times = || found.stories.iter().map(ended_at_ms).chain(found.audits.iter().map(|audit| audit.at_ms));
    // Others may have ended in the same millisecond as the last row, so the next page includes it.
    let older = times().min().filter(|_| times().count() == PAGE as usize);
    let older = older.map(|oldest| oldest.saturating_add((times().max() > Some(oldest)).into()));
    let content = html! {
        @if times().next().is_none() {
            (parts::nothing(&filter, "No finished run"))
        } @else {
            (list(&filter, &found.stories, &found.audits))
        }
        @if let Some(until) = older {
            p.more { a href=(filter.params.ending_at(until).link("/runs")) rel="next" { "Older" } }
        }
    };
    tab(&filter, "Runs", section("Finished runs and operator actions", html! { (filter.period()) }, content))
}

/// Runs and actions together, newest first.
pub fn list(filter: &Filter, stories: &[Story], audits: &[Audit]) -> Markup {
    let runs = stories.iter().map(|story| (ended_at_ms(story), run(filter, story)));
    let mut rows: Vec<_> = runs.chain(audits.iter().map(|audit| (audit.at_ms, action(audit)))).collect();
    rows.sort_by_key(|(at_ms, _)| Reverse(*at_ms));
    let rows = html! { @for (at_ms, cells) in rows { tr { td.date { (date(at_ms)) } (cells) } } };
    table(&["Ended", "Outcome", "Job", "Node", "Resources", ">Waited", ">Held", "In its way"], rows)
}

fn run(filter: &Filter, story: &Story) -> Markup {
    let (request, waited_ms) = (story.request(), story.waited_ms(filter.now));
    html! {
        td { @if let Some(ending) = story.ending() { (parts::ending(ending)) } }
        td { (parts::run(request)) small { (parts::source(request)) } }
        td { (parts::node(&request.node)) }
        td {
            @for resource in request.resources() {
                div { (parts::resource(filter, &resource, waits::home(request, &resource))) }
            }
        }
        td.number { @if waited_ms > 0 { (words::duration(waited_ms)) } }
        td.number { @if let Some((from, until)) = waits::held(story, filter.now) { (words::since(from, until)) } }
        td {
            @if let Some(blocker) = waits::blockers(story).last() {
                a href=[parts::run_path(&blocker.run_id)] title=(words::blocker(blocker, ended_at_ms(story))) {
                    @if blocker.run_id.is_empty() { (blocker.rule().word()) } @else { (one_line(&blocker.job)) }
                }
            }
        }
    }
}

fn action(audit: &Audit) -> Markup {
    html! {
        td { (badge("cold", &one_line(&audit.action))) }
        td colspan="6" {
            b { (one_line(&audit.subject)) } " by " (one_line(&audit.who))
            @if !audit.reason.is_empty() { ": " (one_line(&audit.reason)) }
        }
    }
}
