//! Turning times into places on a chart.

use super::lanes::{Bar, Lane};
use super::parts::{date, percent};
use onelane_proto::Story;

/// The stretch of time that a chart's width stands for.
pub struct Axis<'a> {
    from: u64,
    length: u64,
    /// The run that the chart is about, if it is about one.
    focus: Option<&'a Story>,
}

impl<'a> Axis<'a> {
    /// Fits the bars, so that a few seconds of runs are not lost in hours of nothing.
    pub fn around(lanes: &[Lane], since: u64, until: u64) -> Option<Self> {
        let bars = || lanes.iter().flat_map(Lane::bars);
        let from = bars().map(|bar| bar.from).min()?.max(since);
        let length = bars().map(|bar| bar.until).max()?.min(until).saturating_sub(from).max(1000);
        Some(Self { from: from.saturating_sub(length / 200), length: length.saturating_add(length / 100), focus: None })
    }

    pub fn about(self, story: &'a Story) -> Self {
        Self { focus: Some(story), ..self }
    }

    fn offset(&self, at: u64) -> u64 {
        at.saturating_sub(self.from).min(self.length)
    }

    pub fn x(&self, at: u64) -> String {
        percent(self.offset(at), self.length)
    }

    pub fn share(&self, bar: &Bar) -> f64 {
        (self.offset(bar.until) - self.offset(bar.from)) as f64 / self.length as f64
    }

    /// Even the shortest bar can be seen and clicked.
    pub fn width(&self, bar: &Bar) -> String {
        format!("{:.2}%", (100. * self.share(bar)).max(0.3))
    }

    pub fn emphasis(&self, bar: &Bar) -> &'static str {
        if self.focus.is_some_and(|story| !std::ptr::eq(story, bar.story)) { " other" } else { "" }
    }

    /// A round length of time that makes at most eight ticks.
    fn step(&self) -> u64 {
        const SECONDS: [u64; 15] = [1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600, 43_200];
        let least = self.length / 8;
        SECONDS
            .into_iter()
            .map(|seconds| seconds * 1000)
            .find(|step| *step >= least)
            .unwrap_or(least.next_multiple_of(86_400_000))
    }

    /// None is so near an edge that its name would be cut.
    pub fn ticks(&self) -> impl Iterator<Item = u64> {
        let (step, margin) = (self.step(), self.length / 30);
        let (first, last) = (self.from.saturating_add(margin), self.from.saturating_add(self.length - margin));
        (first.div_ceil(step)..=last / step).map(move |index| index * step)
    }

    pub fn name(&self, at: u64) -> String {
        let part = match self.step() / 1000 {
            ..60 => 11..19,
            60..21_600 => 11..16,
            21_600..86_400 => 5..16,
            _ => 5..10,
        };
        date(at)[part].to_owned()
    }
}
