//! One run's story.

use super::filter::{Filter, Params};
use super::layout::{Page, Problem, frame};
use super::parts::{self, date, outside, run_path, section};
use super::present::Present;
use super::{live, runs, timeline};
use crate::view::View;
use axum::extract::{Path, State};
use maud::{Markup, html};
use onelane_explain::history::{self, History};
use onelane_explain::{waits, words};
use onelane_proto::kinds::Step;
use onelane_proto::text::one_line;
use onelane_proto::{Decision, Request, RunId, RunStatus, Story};

/// The most runs shown around this one, of each kind.
const OTHERS: usize = 50;

pub async fn page(State(view): State<View>, Path(id): Path<String>, filter: Filter) -> Page {
    let id: RunId = id.parse().map_err(|error| Problem::not_found(format!("{error}.")))?;
    let run_id = id.to_string();
    let present = Present::look(&view).await;
    let live_runs = &present.status.runs;
    let live = live_runs.iter().find(|run| run.request().run_id == run_id);
    let live_story = live.map(RunStatus::story);
    let Some(Past { story, blockers, held_up }) = view.history(move |history| past(history, id, live_story)).await?
    else {
        return Err(Problem::not_found(format!(
            "Run {id} is not known here. It may have expired, or this coordinator may not have heard of it yet. \
             On its own node, try: onelane why {id}"
        )));
    };

    let request = story.request();
    let blocker_ids = blocker_ids(&story);
    let is_near = |run: &&RunStatus| {
        blocker_ids.contains(&&*run.request().run_id)
            || run.blockers.first().is_some_and(|first| first.run_id == run_id)
    };
    let mut others: Vec<Story> = live_runs.iter().filter(is_near).take(OTHERS).map(RunStatus::story).collect();
    others.extend(blockers.into_iter().chain(held_up.iter().cloned()));
    others.sort_by_key(|other| other.request().id());
    others.dedup_by_key(|other| other.request().id());

    let next = live.and_then(words::advice_on).or_else(|| story.decisions.last().and_then(words::next_step));
    let content = html! {
        div.top {
            h1 {
                (parts::label(request)) " "
                @if let Some(run) = live { (parts::state(run.state())) }
                @else if let Some(ending) = story.ending() { (parts::ending(ending)) }
            }
            div.links { (links(&view, &story, filter.now)) }
        }
        p.upshot { (one_line(&words::time_spent(&story, filter.now))) }
        @if let Some(next) = next { (live::advice(&next)) }
        div.columns {
            (section("Story", html! {}, html! { ol.story { @for one in &story.decisions { (step(request, one)) } } }))
            (section("Request", html! {}, facts(&story)))
        }
        @if !others.is_empty() {
            (section("Among the others", html! {}, timeline::draw_around(&filter, &story, &others)))
        }
        @if !held_up.is_empty() {
            (section("Runs that it was in the way of", html! {}, runs::list(&filter, &held_up, &[])))
        }
    };
    Ok(frame(&filter, &parts::label(request), content))
}

/// A run, and the finished runs on either side of its waits.
struct Past {
    story: Story,
    blockers: Vec<Story>,
    held_up: Vec<Story>,
}

fn past(history: &History, id: RunId, live: Option<Story>) -> history::Result<Option<Past>> {
    let Some(story) = live.or(history.story(&id.to_string())?) else { return Ok(None) };
    let blockers = blocker_ids(&story).into_iter().filter_map(|id| history.story(id).transpose());
    let blockers = blockers.collect::<Result<_, _>>()?;
    Ok(Some(Past { blockers, held_up: history.held_up_by(id, OTHERS)?, story }))
}

fn blocker_ids(story: &Story) -> Vec<&str> {
    story.decisions.iter().filter_map(|decision| Some(&*decision.blockers.first()?.run_id)).collect()
}

fn links(view: &View, story: &Story, now: u64) -> Markup {
    let request = story.request();
    let trace_id = request.trace.as_ref().map(|trace| &trace.trace_id);
    let trace_id = trace_id.filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let ended_at_ms = story.ending().map_or(now, |ending| ending.at_ms);
    let seconds = ended_at_ms.saturating_sub(request.created_at_ms) / 1000;
    let around = Params { period: format!("{}m", seconds / 60 + 60), ..Params::default() };
    html! {
        (outside(&request.job().url, "CI job"))
        @if let Some((url, id)) = view.trace_url().zip(trace_id) { (outside(&url.replace("{trace_id}", id), "Trace")) }
        a.button href=(around.ending_at(ended_at_ms.saturating_add(30 * 60_000)).link("/timeline")) { "Timeline" }
    }
}

fn step(request: &Request, decision: &Decision) -> Markup {
    let tone = match decision.kind() {
        Step::Granted | Step::Protected => "hold",
        Step::Stuck => "bad",
        Step::Stopping | Step::Ended => parts::ending_tone(decision),
        _ => "wait",
    };
    html! {
        li class=(tone) {
            span.date { (date(decision.at_ms)) }
            p { b { (words::headline(request, decision)) } }
            @for blocker in &decision.blockers {
                p.blocker {
                    @if waits::at_stake(request, blocker) == waits::at_stake(request, &decision.blockers[0]) {
                        (words::cause(blocker, decision.at_ms))
                    } @else {
                        (words::blocker(blocker, decision.at_ms))
                    }
                    @if let Some(path) = run_path(&blocker.run_id) { " · " a href=(path) { "its story" } }
                    @if let Some(url) = words::web_url(&blocker.job_url) {
                        " · " a href=(url) rel="noreferrer" { "its CI job ↗" }
                    }
                }
            }
            @for damage in words::damage(decision) { p.blocker { (one_line(&damage)) } }
        }
    }
}

fn facts(story: &Story) -> Markup {
    html! {
        dl.facts {
            dt { "run" } dd { code { (story.request().run_id) } }
            @for (name, value) in words::facts(story) {
                dt { (name) }
                dd {
                    @match name {
                        "node" => (parts::node(&value)),
                        "nested in" => a href=[run_path(&value)] { (value) },
                        _ => (one_line(&value)),
                    }
                }
            }
        }
    }
}
