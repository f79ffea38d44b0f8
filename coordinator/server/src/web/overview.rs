//! The first page: what needs a person, what is happening now, and what waiting has cost.

use super::filter::Filter;
use super::layout::{Page, tab};
use super::parts::{minutes, section};
use super::present::{Present, Sight};
use super::{contention, live, timeline};
use crate::view::View;
use axum::extract::State;
use maud::{Markup, html};
use onelane_explain::words;
use onelane_proto::{Contention, HistoryRequest, Outcome, RunStatus};

const LANES: usize = 6;
const RESOURCES: usize = 5;

pub async fn page(State(view): State<View>, filter: Filter) -> Page {
    let request = filter.request(timeline::RUNS);
    let (stories, contention, outcomes, any_history) = view
        .history(move |history| {
            let any = !history.during(&HistoryRequest { limit: 1, ..HistoryRequest::default() })?.is_empty();
            Ok((history.during(&request)?, history.contention(&request)?, history.outcomes(&request)?, any))
        })
        .await?;
    let present = Present::look(&view).await;
    let status = &present.status;
    let runs = filter.select(&status.runs);
    let more = |path| html! { (filter.period()) " · " a href=(filter.params.link(path)) { "see all" } };
    let content = html! {
        (present.caveat())
        (live::attention(&filter, status, &runs))
        @if status.runs.is_empty() && !any_history && !present.is_blind() {
            (welcome(status.nodes.len()))
        } @else {
            (tiles(&filter, &present, &runs, &contention, &outcomes))
            @if !present.is_blind() { (live::queues(&filter, &runs)) }
            (section("Timeline", more("/timeline"), timeline::draw(&filter, &stories, &runs, LANES)))
            (section("Most contended", more("/contention"), contention::ranking(&filter, &contention, RESOURCES)))
        }
    };
    tab(&filter, "Overview", content)
}

fn tiles(
    filter: &Filter,
    present: &Present,
    runs: &[&RunStatus],
    contention: &[Contention],
    outcomes: &[(Outcome, u64)],
) -> Markup {
    let (waiters, holders): (Vec<&RunStatus>, Vec<_>) = runs.iter().partition(|run| run.state().is_waiting());
    let oldest = |runs: &[&RunStatus]| match runs.iter().map(|run| run.since_ms).min() {
        Some(since_ms) => format!("longest {}", words::since(since_ms, filter.now)),
        None => "nobody".into(),
    };
    let count = |wanted| outcomes.iter().find(|(outcome, _)| *outcome == wanted).map_or(0, |(_, count)| *count);
    let (skipped, superseded) = (count(Outcome::Skipped), count(Outcome::Superseded));
    let finished: u64 = outcomes.iter().map(|(_, count)| count).sum();
    let lost_ms = contention.iter().fold(0, |total, one| one.total_wait_ms.saturating_add(total));
    let nodes = &present.status.nodes;
    let connected = nodes.iter().filter(|node| node.connected).count();
    let tiles = [
        (!present.is_blind(), "Holding", holders.len().to_string(), oldest(&holders)),
        (!present.is_blind(), "Waiting", waiters.len().to_string(), oldest(&waiters)),
        (true, "Mac-minutes lost", minutes(lost_ms), format!("{finished} runs, {}", filter.period())),
        (true, "Gave way", (skipped + superseded).to_string(), format!("{skipped} skipped, {superseded} superseded")),
        (present.sight == Sight::Whole, "Nodes connected", connected.to_string(), format!("of {}", nodes.len())),
    ];
    html! {
        dl.tiles {
            @for (is_known, name, figure, detail) in tiles {
                @if is_known { div { dt { (name) } dd.figure { (figure) } dd { (detail) } } }
            }
        }
    }
}

fn welcome(nodes: usize) -> Markup {
    html! {
        section.empty {
            h2 { "No runs yet" }
            p {
                @match nodes {
                    0 => "No node has connected.",
                    1 => "One node is known.",
                    _ => { (nodes) " nodes are known." },
                }
                " To see a queue here, run this on a Mac, with this coordinator's gRPC address:"
            }
            pre { code {
                "export ONELANE_COORDINATOR=http://127.0.0.1:7420\n"
                "onelane run --target demo --job first -- sleep 20 &\n"
                "onelane run --target demo --job second -- true"
            } }
            p { "If nothing shows up, " code { "onelane doctor" } " on that Mac says why." }
        }
    }
}
