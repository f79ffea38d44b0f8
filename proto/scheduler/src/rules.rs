//! What a coordinator's config says about targets: which names are allowed, their slots and their release rules.

use crate::lane_key::LaneKey;
use onelane_model::records::TargetRules;
use onelane_model::text::{fold, quoted};
use onelane_model::{Resource, TargetRule};
use std::cmp::Reverse;
use wildmatch::WildMatch;

/// A name that has less than this share of its letters in common with an allowed one is no typo of it.
const LEAST_LIKENESS: f64 = 0.6;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Folded globs. If there are none, any name is allowed.
    allowed: Vec<String>,
    /// The most specific first.
    slots: Vec<Slots>,
    /// The most specific first.
    targets: Vec<GlobRule>,
}

#[derive(Clone, Debug)]
struct Slots {
    glob: WildMatch,
    count: usize,
}

#[derive(Clone, Debug)]
struct GlobRule {
    glob: WildMatch,
    rule: TargetRule,
}

/// A target's name, or a glob, that matches nothing in `allowed_targets`. It is most likely a typo.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", self.without_suggestion(), self.suggestion())]
pub struct UnknownTarget {
    name: String,
    /// The words for how the name fails to match.
    fault: &'static str,
    /// The allowed name or glob that it is closest to, if any is close.
    nearest: Option<String>,
}

impl UnknownTarget {
    pub(crate) fn without_suggestion(&self) -> String {
        let kind = if is_glob(&self.name) { "glob" } else { "target" };
        format!("the {kind} {} {} the coordinator's allowed_targets", quoted(&self.name), self.fault)
    }

    fn suggestion(&self) -> String {
        self.nearest.as_ref().map(|nearest| format!("; did you mean {}?", quoted(nearest))).unwrap_or_default()
    }
}

impl Rules {
    /// Both lists hold names or globs. Where several globs give a target its slots, its own name wins, then the
    /// longest glob.
    pub fn new(allowed: &[String], slots: impl IntoIterator<Item = (String, usize)>) -> Self {
        let mut slots: Vec<_> = slots.into_iter().collect();
        slots.sort_by_key(|(glob, _)| (is_glob(glob), Reverse(glob.len())));
        let compile =
            |(glob, count): (String, usize)| Slots { glob: WildMatch::new(&fold(&glob)), count: count.max(1) };
        Self {
            allowed: allowed.iter().map(|glob| fold(glob)).collect(),
            slots: slots.into_iter().map(compile).collect(),
            targets: Vec::new(),
        }
    }

    /// Adds the `[targets]` tables. A target comes under one of them, which is chosen as its slots are.
    pub fn with_targets(mut self, mut rules: Vec<TargetRule>) -> Self {
        rules.sort_by_key(|rule| (is_glob(&rule.glob), Reverse(rule.glob.len())));
        let compile = |rule: TargetRule| GlobRule { glob: WildMatch::new(&fold(&rule.glob)), rule };
        self.targets = rules.into_iter().map(compile).collect();
        self
    }

    pub fn rule_for(&self, target: &Resource) -> Option<&TargetRule> {
        let found = self.targets.iter().find(|ruled| ruled.glob.matches(target.identity()))?;
        Some(&found.rule)
    }

    /// The folded globs of the `[targets]` rules.
    pub fn ruled_targets(&self) -> Vec<String> {
        self.targets.iter().map(|ruled| ruled.glob.to_string()).collect()
    }

    /// The names that the config gives in full, folded.
    pub(crate) fn named_targets(&self) -> Vec<String> {
        let mut names = self.allowed.clone();
        names.extend(self.slots.iter().map(|slots| slots.glob.to_string()));
        names.extend(self.targets.iter().map(|ruled| ruled.glob.to_string()));
        names.retain(|name| !is_glob(name));
        names
    }

    /// The rules in a form that does not depend on how the config ordered or spelled them.
    pub fn to_stored(&self) -> TargetRules {
        let mut allowed_targets = self.allowed.clone();
        allowed_targets.sort();
        allowed_targets.dedup();
        let mut slots: Vec<_> = self.slots.iter().map(|slots| (slots.glob.to_string(), slots.count as u64)).collect();
        slots.sort_by(|(one, _), (other, _)| one.cmp(other));
        let mut targets = Vec::new();
        for GlobRule { glob, rule } in &self.targets {
            targets.push(TargetRule { glob: glob.to_string(), ..rule.clone() });
        }
        targets.sort_by(|one, other| one.glob.cmp(&other.glob));
        TargetRules { allowed_targets, slots, targets }
    }

    /// Refuses a target that is not allowed. A typo would otherwise be a new target, which no freeze or holder
    /// stands in the way of.
    pub fn check_target(&self, target: &Resource) -> Result<(), UnknownTarget> {
        if self.allowed.iter().any(|allowed| WildMatch::new(allowed).matches(target.identity())) {
            return Ok(());
        }
        self.refuse_unless_all_are_allowed(target.name(), "is not among")
    }

    /// Refuses the glob of a freeze that could cover no allowed target, which is a typo too.
    pub fn check_glob(&self, glob: &str) -> Result<(), UnknownTarget> {
        let folded = fold(glob);
        if self.allowed.iter().any(|allowed| could_match_the_same(allowed, &folded)) {
            return Ok(());
        }
        self.refuse_unless_all_are_allowed(glob, "covers none of")
    }

    /// How many runs may hold the lane at once.
    pub(crate) fn slots_of(&self, lane: &LaneKey) -> usize {
        if let LaneKey::Target(target) = lane
            && let Some(slots) = self.slots.iter().find(|slots| slots.glob.matches(target))
        {
            return slots.count;
        }
        1
    }

    fn refuse_unless_all_are_allowed(&self, name: &str, fault: &'static str) -> Result<(), UnknownTarget> {
        let folded = fold(name);
        // A glob says nothing of what follows its first wildcard, so only what comes before is compared.
        let typed = before_wildcard(&folded);
        let compared_bytes = if is_glob(name) { typed.len() } else { usize::MAX };
        let likeness = |allowed: &str| {
            let known = before_wildcard(allowed);
            let typed = if is_glob(allowed) { &typed[..typed.floor_char_boundary(known.len())] } else { typed };
            strsim::normalized_damerau_levenshtein(&known[..known.floor_char_boundary(compared_bytes)], typed)
        };
        let closer = |one: &&String, other: &&String| likeness(other).total_cmp(&likeness(one));
        let Some(nearest) = self.allowed.iter().min_by(closer) else { return Ok(()) };
        let nearest = if likeness(nearest) >= LEAST_LIKENESS { Some(nearest.clone()) } else { None };
        Err(UnknownTarget { name: name.to_owned(), fault, nearest })
    }
}

/// Whether some name could match both. Two globs are compared only up to their first wildcards.
fn could_match_the_same(one: &str, other: &str) -> bool {
    match (is_glob(one), is_glob(other)) {
        (true, true) => {
            let (one, other) = (before_wildcard(one), before_wildcard(other));
            one.starts_with(other) || other.starts_with(one)
        }
        (true, false) => WildMatch::new(one).matches(other),
        (false, _) => WildMatch::new(other).matches(one),
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

fn before_wildcard(glob: &str) -> &str {
    match glob.find(['*', '?']) {
        Some(wildcard) => &glob[..wildcard],
        None => glob,
    }
}
