//! Who held each resource when, and who waited behind them.

use super::axis::Axis;
use super::filter::Filter;
use super::lanes::{Bar, Lane, lanes, stack};
use super::layout::{Page, tab};
use super::parts::{self, date, run_path, section};
use super::present::Present;
use crate::view::View;
use axum::extract::State;
use maud::{Markup, html};
use onelane_explain::{waits, words};
use onelane_proto::text::{fold, one_line};
use onelane_proto::{RunStatus, Story};

/// More runs than this would be less than a pixel each.
pub const RUNS: u32 = 1000;
const LANES: usize = 40;
const ROWS: usize = 5;

const LEGEND: [(&str, &str); 4] =
    [("good", "succeeded"), ("hold", "holding"), ("bad", "failed, stuck or lost"), ("gave", "stopped")];

/// How much text fits across a chart on a laptop.
const CHARACTERS_ACROSS: f64 = 165.;
const HOLD_ROW: usize = 22;
const WAIT_ROW: usize = 10;

pub async fn page(State(view): State<View>, filter: Filter) -> Page {
    let request = filter.request(RUNS);
    let stories = view.history(move |history| history.during(&request)).await?;
    let present = Present::look(&view).await;
    let ending_at = |ms| filter.params.ending_at(ms).link("/timeline");
    let steps = html! {
        (filter.period()) " · " a href=(ending_at(filter.since_ms)) rel="prev" { "earlier" } " · "
        @if filter.params.until.is_empty() {
            a href=(ending_at(filter.now)) { "link to this moment" }
        } @else {
            a href=(ending_at(2 * filter.until_ms - filter.since_ms)) rel="next" { "later" }
        }
    };
    let drawing = draw(&filter, &stories, &filter.select(&present.status.runs), LANES);
    tab(&filter, "Timeline", html! { (present.caveat()) (section("Holds and waits, by resource", steps, drawing)) })
}

/// Draws past and live runs in at most `most` lanes.
pub fn draw(filter: &Filter, past: &[Story], live: &[&RunStatus], most: usize) -> Markup {
    let live: Vec<Story> = live.iter().take(RUNS as usize).map(|run| run.story()).collect();
    let until = if filter.params.until.is_empty() { u64::MAX } else { filter.until_ms };
    let mut all = lanes(past.iter().chain(&live), filter.since_ms, until, filter.now);
    let wanted = fold(&filter.params.resource);
    all.retain(|lane| fold(&lane.resource).contains(&wanted));
    let shown = &all[..all.len().min(most)];
    let Some(axis) = Axis::around(shown, filter.since_ms, until) else { return parts::nothing(filter, "No run") };
    html! {
        (chart(filter, shown, &axis))
        p.legend {
            @for (tone, meaning) in LEGEND {
                span { i class=(tone) {} (meaning) }
            }
            span { i.wait {} "waited (leads to its blocker)" }
            span { i.refusal {} "turned away" }
            span.aside {
                @if past.len() == RUNS as usize { "the newest " (RUNS) " runs; " }
                (shown.len()) " of " (all.len()) " resources"
            }
        }
    }
}

/// Draws a run with the others around it, in the lanes that it was in.
pub fn draw_around(filter: &Filter, story: &Story, others: &[Story]) -> Markup {
    let mut all = lanes(others.iter().chain([story]), 0, u64::MAX, filter.now);
    all.retain(|lane| lane.bars().any(|bar| std::ptr::eq(bar.story, story)));
    html! { @if let Some(axis) = Axis::around(&all, 0, u64::MAX) { (chart(filter, &all, &axis.about(story))) } }
}

fn chart(filter: &Filter, lanes: &[Lane], axis: &Axis) -> Markup {
    html! {
        div.timeline {
            div.lane { div {} svg.axis height="20" aria-hidden="true" {
                @for at in axis.ticks() { text x=(axis.x(at)) y="13" { (axis.name(at)) } }
            } }
            @for one in lanes { (lane(filter, one, axis)) }
        }
    }
}

fn lane(filter: &Filter, lane: &Lane, axis: &Axis) -> Markup {
    let (holds, waits) = (stack(&lane.holds, ROWS), stack(&lane.waits, ROWS));
    let rows = |bars: &[(usize, &Bar)]| bars.iter().map(|(row, _)| row + 1).max().unwrap_or(0);
    let waits_top = 7 + rows(&holds).max(1) * HOLD_ROW;
    let height = waits_top + rows(&waits).max(1) * WAIT_ROW + 5;
    html! {
        div.lane {
            div {
                (parts::resource(filter, &lane.resource, &lane.node))
                small {
                    @if lane.node.is_empty() { "fleet" } @else { (one_line(&lane.node)) }
                    @if !lane.waits.is_empty() { " · " (words::duration(lane.waited_ms())) " waited" }
                }
            }
            svg height=(height) role="group" aria-label=(lane.resource) {
                @for at in axis.ticks() { line x1=(axis.x(at)) x2=(axis.x(at)) y1="0" y2="100%" {} }
                @for (row, bar) in holds { (hold(bar, 7 + row * HOLD_ROW, axis)) }
                @for (row, bar) in waits { (wait(bar, waits_top + row * WAIT_ROW, axis)) }
                @for bar in &lane.refusals { (refusal(bar, waits_top + WAIT_ROW / 2 - 1, axis)) }
            }
        }
    }
}

fn hold(bar: &Bar, y: usize, axis: &Axis) -> Markup {
    let (request, ending) = (bar.story.request(), bar.story.ending());
    let tone = ending.map_or_else(|| parts::state_tone(waits::state(bar.story)), parts::ending_tone);
    let end = ending.map_or_else(|| "not yet released".into(), words::verdict);
    // Half a number would name another run, so a label is shown whole, by its last word, or not at all.
    let (label, room) = (parts::label(request), (axis.share(bar) * CHARACTERS_ACROSS) as usize);
    let label =
        [&*label, label.rsplit(' ').next().unwrap_or_default()].into_iter().find(|text| text.chars().count() < room);
    html! {
        a class={ (tone) (axis.emphasis(bar)) } href=[run_path(&request.run_id)] {
            title {
                (who(bar)) " held it for " (words::since(bar.from, bar.until)) " from " (date(bar.from)) "; " (end)
            }
            rect x=(axis.x(bar.from)) y=(y) width=(axis.width(bar)) height=(HOLD_ROW - 2) rx="3" {}
            // An inner drawing clips the label to its bar.
            @if let Some(label) = label {
                svg x=(axis.x(bar.from)) y=(y) width=(axis.width(bar)) height=(HOLD_ROW) {
                    text x="5" y="14" { (label) }
                }
            }
        }
    }
}

fn wait(bar: &Bar, y: usize, axis: &Axis) -> Markup {
    // A freeze or an outage has no page, so that wait leads to the waiter's own.
    let blocker = bar.blocker.and_then(|blocker| run_path(&blocker.run_id));
    html! {
        a class={ "wait" (axis.emphasis(bar)) } href=[blocker.or_else(|| run_path(&bar.story.request().run_id))] {
            title { (who(bar)) " waited " (words::since(bar.from, bar.until)) ": " (cause(bar)) }
            rect x=(axis.x(bar.from)) y=(y) width=(axis.width(bar)) height=(WAIT_ROW - 2) rx="3" {}
        }
    }
}

fn refusal(bar: &Bar, y: usize, axis: &Axis) -> Markup {
    html! {
        a class={ "refusal" (axis.emphasis(bar)) } href=[run_path(&bar.story.request().run_id)] {
            title { (who(bar)) ", " (bar.story.ending().map(words::verdict).unwrap_or_default()) ": " (cause(bar)) }
            circle cx=(axis.x(bar.from)) cy=(y) r="4" {}
        }
    }
}

fn who(bar: &Bar) -> String {
    format!("{} on {}", parts::label(bar.story.request()), one_line(&bar.story.request().node))
}

fn cause(bar: &Bar) -> String {
    bar.blocker.map(|blocker| words::cause(blocker, bar.from)).unwrap_or_default()
}
