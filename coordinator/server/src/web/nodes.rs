//! The fleet's Macs.

use super::filter::Filter;
use super::layout::{Page, tab};
use super::parts::{self, badge, section, table};
use super::present::{Present, Sight};
use crate::view::View;
use axum::extract::State;
use maud::{Markup, html};
use onelane_explain::words;
use onelane_proto::text::{fold, one_line};
use onelane_proto::{NodeStatus, VERSION};

const NODES: usize = 2000;

pub async fn page(State(view): State<View>, filter: Filter) -> Page {
    let present = Present::look(&view).await;
    if present.sight != Sight::Whole {
        return tab(&filter, "Nodes", present.caveat());
    }
    let mut nodes = present.status.nodes;
    let wanted = fold(&filter.params.node);
    nodes.retain(|node| fold(&node.name).contains(&wanted));
    // A silent node that holds something is what people come here for.
    nodes.sort_by_cached_key(|node| (node.connected || node.holding == 0, !node.connected, node.name.clone()));
    let connected = nodes.iter().filter(|node| node.connected).count();
    let content = if nodes.is_empty() && wanted.is_empty() {
        html! {
            p.nothing {
                "No node has connected. Set " code { "ONELANE_COORDINATOR" } " on a Mac, and its next run connects it."
            }
        }
    } else if nodes.is_empty() {
        html! { p.nothing { "No node has that in its name. " a href="/nodes" { "Clear the filter" } } }
    } else {
        let rows = html! { @for node in nodes.iter().take(NODES) { (row(node, filter.now)) } };
        table(&["Node", "State", ">Holding", ">Waiting", "Version", "Last heard", "Notes"], rows)
    };
    tab(&filter, "Nodes", section("The fleet", html! { (connected) " of " (nodes.len()) " connected" }, content))
}

fn row(node: &NodeStatus, now: u64) -> Markup {
    let tone = match node {
        NodeStatus { connected: true, drain: None, .. } => "good",
        NodeStatus { connected: false, holding: 1.., .. } => "bad",
        _ => "gave",
    };
    html! {
        tr {
            td { (parts::node(&node.name)) }
            td { (badge(tone, words::node_state(node))) }
            td.number { (node.holding) }
            td.number { (node.waiting) }
            td {
                @if node.version == VERSION || node.version.is_empty() {
                    (node.version)
                } @else {
                    (badge("wait", &one_line(&node.version)))
                }
            }
            td { @if node.heard_at_ms == 0 { "never" } @else { (words::since(node.heard_at_ms, now)) " ago" } }
            td {
                @if let Some(drain) = &node.drain { div { "Drained " (words::drain(drain, now)) } }
                @if node.offline_limit_ms > 0 {
                    div { "Stops its runs after " (words::duration(node.offline_limit_ms)) " offline" }
                }
            }
        }
    }
}
