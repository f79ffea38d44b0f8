//! The one overlap checker. It trusts nothing that onelane says, and no clock:
//! only the order of the builds' own appends to one file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use tempfile::TempDir;

/// An append-only file of lines `BUILD RESOURCE[,RESOURCE...] EVENT`, written by
/// [`crate::Build::logged`] or by a script's `echo >>`. A build uses a resource from its
/// first line that names it to its last, whichever of its processes wrote them.
pub struct BuildLog(TempDir);

/// Too many builds used one resource at once.
#[derive(Debug, PartialEq, Eq)]
pub struct Overlap {
    pub resource: String,
    /// The build that started too early, and on which line, from 1.
    pub intruder: String,
    pub line: usize,
    /// The builds that wrote both before and after that line.
    pub holders: Vec<String>,
}

impl BuildLog {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(crate::scratch())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("builds.log")
    }

    /// The builds that wrote `event`, in order and with any repeats. `fake-build`
    /// writes `start`, `work` and `end`.
    pub fn builds(&self, event: &str) -> Vec<String> {
        lines(&self.text()).filter(|line| line.event == event).map(|line| line.build.to_owned()).collect()
    }

    /// Every overlap, where `slots` says how many builds may share a resource.
    pub fn overlaps(&self, slots: impl Fn(&str) -> usize) -> Vec<Overlap> {
        overlaps(&self.text(), slots)
    }

    /// Fails if two builds shared a resource, or if nothing was written at all.
    #[track_caller]
    pub fn expect_no_overlap(&self) {
        assert!(!self.text().is_empty(), "no build wrote to the log, so it proves nothing");
        let overlaps = self.overlaps(|_| 1);
        assert!(overlaps.is_empty(), "builds overlapped: {overlaps:#?}");
    }

    fn text(&self) -> String {
        std::fs::read_to_string(self.path()).unwrap_or_default()
    }
}

struct Line<'a> {
    build: &'a str,
    resources: &'a str,
    event: &'a str,
}

/// The whole lines: a reader can catch the last one half written.
fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(|line| {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [build, resources, event] => Line { build, resources, event },
            _ => panic!("{line:?} is not a line of a build log"),
        }
    })
}

fn overlaps(text: &str, slots: impl Fn(&str) -> usize) -> Vec<Overlap> {
    let writes = || {
        let numbered = (1..).zip(lines(text));
        numbered.flat_map(|(at, line)| line.resources.split(',').map(move |resource| (at, resource, line.build)))
    };
    let last: HashMap<_, usize> = writes().map(|(at, resource, build)| ((resource, build), at)).collect();
    let mut using: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut found = Vec::new();
    for (line, resource, build) in writes() {
        let builds = using.entry(resource).or_default();
        if !builds.contains(build) && builds.len() >= slots(resource) {
            let holders = builds.iter().map(|&holder| holder.to_owned()).collect();
            found.push(Overlap { resource: resource.to_owned(), intruder: build.to_owned(), line, holders });
        }
        if last[&(resource, build)] == line {
            builds.remove(build);
        } else {
            builds.insert(build);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_that_take_turns_or_share_nothing_pass() {
        let log = "a k start\nc other start\na k work\nb k start\nc other end\nb k end\n";
        assert_eq!(overlaps(log, |_| 1), []);
    }

    #[test]
    fn one_late_write_of_an_old_build_is_caught() {
        let log = "a j,k start\na j,k end\nb k start\nb k end\na j,k work\n";
        let planted = Overlap { resource: "k".into(), intruder: "b".into(), line: 3, holders: vec!["a".into()] };
        assert_eq!(overlaps(log, |_| 1), [planted]);
    }

    #[test]
    fn a_resource_with_slots_takes_that_many_builds_and_no_more() {
        let log = "a k start\nb k start\nc k start\na k end\nb k end\n";
        assert_eq!(overlaps(log, |_| 3), []);
        assert_eq!(overlaps(log, |_| 2).iter().map(|overlap| overlap.line).collect::<Vec<_>>(), [3]);
    }
}
