//! Keeping each line's frontier: the entries that a `--forward-only` run must pass.

use super::age::{Age, Origin};
use super::publications::{Index, LATEST, Publications};
use onelane_model::{Publication, Resource, Standing};

/// Runs that are under no `--forward-only` need not pass each other, so a frontier needs a limit.
const LONGEST_FRONTIER: usize = 20;

impl Publications {
    /// Adds a new entry. One that counts for the rules comes with [`Standing::Frontier`], which it may not keep.
    pub fn add(&mut self, entry: Publication) {
        let target = entry.target.clone();
        let line = entry.line.clone();
        let is_counted = entry.standing != Standing::Uncounted;
        self.place(entry);
        if !is_counted {
            return;
        }
        let frontier = Index::frontier(&target, &line);
        if self.count(&frontier) > LONGEST_FRONTIER {
            let age = |entry: &&Publication| (entry.commit().and_then(|commit| commit.time_s), entry.serial);
            if let Some(oldest) = self.newest_first(&frontier).min_by_key(age).cloned() {
                self.change_standing(oldest, Standing::Passed);
            }
        }
        let no_longer_latest = self.newest_first(&Index::line(&target, &line)).nth(LATEST).cloned();
        if let Some(entry) = no_longer_latest {
            let standing = entry.standing;
            self.change_standing(entry, standing);
        }
    }

    /// Puts an entry that is new, or has turned out to be published, and updates those that it bears on.
    pub fn place(&mut self, mut entry: Publication) {
        let mut frontier = self.copies(&Index::frontier(&entry.target, &entry.line));
        frontier.retain(|other| other.run_id != entry.run_id);
        if entry.standing == Standing::Frontier && !belongs_on_frontier(&entry, &frontier) {
            entry.standing = Standing::Passed;
        }
        // An entry in doubt may yet be deleted, so it takes the place of no other.
        if !entry.state.is_yes() {
            self.put(entry);
            return;
        }
        if matches!(entry.standing, Standing::Frontier | Standing::Passed) {
            for other in frontier {
                if takes_place_of(&entry, &other) {
                    self.change_standing(other, Standing::Passed);
                }
            }
        }
        self.overtake_doubts(&entry);
        entry.is_overtaken = false;
        let only_shown = Index::OnlyShown { target: entry.target.lane() };
        let serial = entry.serial;
        // Deleting comes second, so that the target's indexes are not emptied and made again.
        self.put(entry);
        self.delete_before(&only_shown, serial);
    }

    /// Makes every entry of `target` stop counting for order, and says whether any did count.
    pub fn forget_order(&mut self, target: &Resource) -> bool {
        let mut counted = Vec::new();
        for line in self.lines_of(target) {
            counted.extend(self.copies(&Index::frontier(target, &line)));
            let latest = self.newest_first(&Index::line(target, &line)).take(LATEST);
            counted.extend(latest.filter(|entry| entry.standing == Standing::Passed).cloned());
        }
        let has_forgotten = !counted.is_empty();
        for entry in counted {
            self.change_standing(entry, Standing::Reset);
        }
        has_forgotten
    }

    /// No rule reads the ancestors of an entry that is neither on the frontier nor among the latest, and they are
    /// most of its size.
    fn change_standing(&mut self, mut entry: Publication, standing: Standing) {
        entry.standing = standing;
        if standing != Standing::Frontier && !self.is_among_latest(&entry) {
            drop_ancestors(&mut entry);
        }
        self.put(entry);
    }

    fn overtake_doubts(&mut self, published: &Publication) {
        let is_release = published.standing != Standing::Uncounted || published.receipt.is_some();
        if !is_release {
            return;
        }
        for mut doubt in self.copies(&Index::OpenDoubtsOn { target: published.target.lane() }) {
            let shares_line = doubt.line == published.line || doubt.line.is_none() || published.line.is_none();
            if doubt.serial < published.serial && shares_line && overtakes(published, &doubt) {
                doubt.is_overtaken = true;
                self.put(doubt);
            }
        }
    }
}

pub fn drop_ancestors(entry: &mut Publication) {
    if let Some(commit) = entry.provenance.as_mut().and_then(|provenance| provenance.commit.as_mut()) {
        commit.ancestors = Vec::new();
    }
}

/// A rollback or a repeat adds nothing that a newcomer must pass, beyond the entry that is ahead of it.
fn belongs_on_frontier(entry: &Publication, frontier: &[Publication]) -> bool {
    let Some(own) = Origin::of_entry(entry) else { return false };
    for other in frontier {
        if other.state.is_yes()
            && let Some(other) = Origin::of_entry(other)
            && (own.age(other) == Age::Older
                || own.has_same_commit(other) && own.explicit_age(other) != Some(Age::Newer))
        {
            return false;
        }
    }
    own.can_be_ordered()
}

fn takes_place_of(published: &Publication, other: &Publication) -> bool {
    let (Some(own), Some(others)) = (Origin::of_entry(published), Origin::of_entry(other)) else { return false };
    if own.has_same_commit(others) {
        return published.standing == Standing::Frontier;
    }
    own.passes(others)
}

/// Other work on the same commit says nothing of a doubt, and neither does a rollback.
fn overtakes(published: &Publication, doubt: &Publication) -> bool {
    let (Some(own), Some(doubted)) = (Origin::of_entry(published), Origin::of_entry(doubt)) else { return true };
    if own.has_same_commit(doubted) {
        return own.provenance.work.digest == doubted.provenance.work.digest;
    }
    !doubted.passes(own)
}
