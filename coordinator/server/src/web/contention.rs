//! Which resources cost the most Mac time.

use super::filter::Filter;
use super::layout::{Page, tab};
use super::parts::{self, minutes, percent, section, table};
use crate::view::View;
use axum::extract::State;
use maud::{Markup, html};
use onelane_explain::words::duration;
use onelane_proto::Contention;

const RESOURCES: usize = 100;

pub async fn page(State(view): State<View>, filter: Filter) -> Page {
    let request = filter.request(0);
    let all = view.history(move |history| history.contention(&request)).await?;
    let aside =
        html! { (filter.period()) @if all.len() > RESOURCES { " · the first " (RESOURCES) " of " (all.len()) } };
    let content = html! {
        (section("Resources, by the Mac time spent waiting for them", aside, ranking(&filter, &all, RESOURCES)))
        p.hint {
            "A waiting job keeps its Mac busy. Jobs that queue for a path can often be given one each, and jobs that "
            "queue for a simulator can share a pool. For a target, try " code { "--policy supersede" } ", or wait with "
            code { "onelane gate" } " on a cheaper machine."
        }
    };
    tab(&filter, "Contention", content)
}

pub fn ranking(filter: &Filter, all: &[Contention], most: usize) -> Markup {
    let Some(worst) = all.first() else { return parts::nothing(filter, "No finished run had to wait") };
    let rows = html! {
        @for one in all.iter().take(most) {
            tr {
                td { (parts::resource(filter, &one.resource, &one.node)) }
                td { @if one.node.is_empty() { span.quiet { "fleet" } } @else { (parts::node(&one.node)) } }
                td.number { b { (minutes(one.total_wait_ms)) } }
                td.meter { svg height="10" aria-hidden="true" {
                    rect width=(percent(one.total_wait_ms, worst.total_wait_ms)) height="10" rx="3" {}
                } }
                @for count in [one.waits, one.turned_away] { td.number { (count) } }
                @for ms in [one.p50_wait_ms, one.p95_wait_ms, one.max_wait_ms] { td.number { (duration(ms)) } }
            }
        }
    };
    table(
        &[
            "Resource",
            "Node",
            ">Mac-minutes lost",
            "",
            ">Held up",
            ">Turned away",
            ">p50 wait",
            ">p95 wait",
            ">Longest",
        ],
        rows,
    )
}
