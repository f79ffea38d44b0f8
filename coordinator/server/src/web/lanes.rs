//! Laying stories out in time, with a lane for each resource.

use onelane_explain::waits;
use onelane_proto::{Blocker, Story};
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Lane<'a> {
    pub resource: String,
    /// Empty for a target.
    pub node: String,
    pub holds: Vec<Bar<'a>>,
    pub waits: Vec<Bar<'a>>,
    /// The moments at which runs left without starting.
    pub refusals: Vec<Bar<'a>>,
}

#[derive(Clone, Copy)]
pub struct Bar<'a> {
    pub story: &'a Story,
    pub blocker: Option<&'a Blocker>,
    pub from: u64,
    pub until: u64,
}

impl<'a> Lane<'a> {
    pub fn waited_ms(&self) -> u64 {
        self.waits.iter().fold(0, |total, bar| (bar.until - bar.from).saturating_add(total))
    }

    pub fn bars(&self) -> impl Iterator<Item = &Bar<'a>> {
        self.holds.iter().chain(&self.waits).chain(&self.refusals)
    }
}

/// The lanes with anything in them between `since` and `until`, the most waited for first.
pub fn lanes<'a>(stories: impl Iterator<Item = &'a Story>, since: u64, until: u64, now: u64) -> Vec<Lane<'a>> {
    let mut lanes: BTreeMap<(String, &str), Lane> = BTreeMap::new();
    for story in stories {
        let request = story.request();
        let mut add =
            |resource: String, list: for<'l> fn(&'l mut Lane<'a>) -> &'l mut Vec<Bar<'a>>, blocker, (from, to)| {
                if from <= until && to >= since {
                    let node = waits::home(request, &resource);
                    list(lanes.entry((resource, node)).or_default()).push(Bar { story, blocker, from, until: to });
                }
            };
        if let Some(held) = waits::held(story, now) {
            waits::resources(story).into_iter().for_each(|resource| add(resource, |lane| &mut lane.holds, None, held));
        }
        for wait in waits::waits(story) {
            let time = (wait.decision.at_ms, wait.until_ms(now));
            add(waits::at_stake(request, wait.blocker), |lane| &mut lane.waits, Some(wait.blocker), time);
        }
        if let Some((blocker, ending)) = waits::turned_away_by(story).zip(story.ending()) {
            add(
                waits::at_stake(request, blocker),
                |lane| &mut lane.refusals,
                Some(blocker),
                (ending.at_ms, ending.at_ms),
            );
        }
    }
    let named = lanes.into_iter().map(|((resource, node), lane)| Lane { resource, node: node.into(), ..lane });
    let mut lanes: Vec<_> = named.collect();
    lanes.sort_by_cached_key(|lane| Reverse((lane.waited_ms(), lane.refusals.len(), lane.holds.len())));
    lanes
}

/// Gives each bar a row in which it covers no other. Past `most` rows, bars share the last.
/// A run stays in its row from one blocker to the next.
pub fn stack<'a, 'b>(bars: &'b [Bar<'a>], most: usize) -> Vec<(usize, &'b Bar<'a>)> {
    let mut bars: Vec<_> = bars.iter().collect();
    bars.sort_by_key(|bar| (bar.from, bar.until));
    let mut rows: Vec<&Bar> = Vec::new();
    let place = |bar: &'b Bar<'a>| {
        let own = rows.iter().position(|last| std::ptr::eq(last.story, bar.story));
        // Two nodes' clocks never quite agree, so a hand-off may seem to overlap a little.
        let slack = (bar.until - bar.from) / 100;
        let row = own.or_else(|| rows.iter().position(|last| last.until <= bar.from + slack));
        let row = row.unwrap_or(rows.len().min(most - 1));
        match rows.get_mut(row) {
            Some(last) if bar.until >= last.until => *last = bar,
            Some(_) => {}
            None => rows.push(bar),
        }
        (row, bar)
    };
    bars.into_iter().map(place).collect()
}
