//! One run, as its agent knows it.

use crate::process::{Members, Stop};
use onelane_proto::kinds::{Kind, Step};
use onelane_proto::{Decision, Grant, JournalRun, Open, Request, RunId, RunUpdate, Story};
use std::collections::BTreeSet;
use std::sync::LazyLock;
use tokio::sync::mpsc::UnboundedSender;

pub type Wrapper = UnboundedSender<RunUpdate>;

#[derive(Default)]
pub struct Run {
    /// All that survives a restart.
    pub record: JournalRun,
    /// Whether the journal has had it, and so knows its token.
    pub journaled: bool,
    pub wrapper: Option<Wrapper>,
    /// Its wrapper is suspended, so a grant would go unused.
    pub suspended: bool,
    /// What the local queue, and the fleet's, last said that it waits for.
    pub local_wait: Decision,
    pub fleet_wait: Option<Decision>,
    /// It was granted, but its wrapper lost the stream before it heard.
    pub grant_owed: bool,
    /// The live runs nested in it, at any depth.
    pub nested: BTreeSet<RunId>,
    pub members: Option<Members>,
    pub stop: Option<Stop>,
    /// When it last started, exited or was told to stop. It is watched closely after each.
    pub stirred_at: u64,
    pub exited_at: u64,
    pub writers_checked_at: u64,
    /// When to tell the wrapper of the end even if the fleet has not committed it.
    pub farewell_at: Option<u64>,
    pub archived: bool,
}

impl Run {
    pub fn open(&self) -> &Open {
        static NONE: LazyLock<Open> = LazyLock::new(Open::default);
        self.record.open.as_ref().unwrap_or(&NONE)
    }

    pub fn story(&self) -> &Story {
        static NONE: LazyLock<Story> = LazyLock::new(Story::default);
        self.record.story.as_ref().unwrap_or(&NONE)
    }

    pub fn request(&self) -> &Request {
        self.story().request()
    }

    pub fn ancestors(&self) -> Vec<RunId> {
        self.request().ancestors.iter().filter_map(|id| id.parse().ok()).collect()
    }

    pub fn has_started(&self) -> bool {
        self.story().find(Step::Granted).is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.story().ending().is_some()
    }

    pub fn is_waiting(&self) -> bool {
        !self.has_started() && !self.has_ended()
    }

    pub fn is_holding(&self) -> bool {
        self.has_started() && !self.has_ended()
    }

    pub fn is_protected(&self) -> bool {
        self.story().find(Step::Protected).is_some()
    }

    /// Why it is being stopped, if it is.
    pub fn cause(&self) -> Option<&Decision> {
        self.story().find(Step::Stopping)
    }

    pub fn has_local_claims(&self) -> bool {
        self.request().claims.iter().any(|claim| !claim.is_fleet())
    }

    /// The number that it was given for the target with this identity.
    pub fn sequence_of(&self, identity: &str) -> Option<u64> {
        let grant = self.story().grant()?;
        let targets = grant.resources.iter().filter(|resource| resource.kind() == Kind::Target);
        targets.zip(&grant.sequences).find(|(target, _)| target.identity == identity).map(|(_, &number)| number)
    }
}

/// Parts a whole grant into what the local queue and the fleet each gave.
pub fn split(request: &Request, whole: &Grant) -> (Grant, Grant) {
    let (mut local, mut fleet) = (Grant::default(), Grant::default());
    let claims = request.claims.iter().flat_map(|claim| std::iter::repeat_n(claim, claim.needed()));
    let mut numbers = whole.sequences.iter();
    for (claim, resource) in claims.zip(&whole.resources) {
        let part = if claim.is_fleet() { &mut fleet } else { &mut local };
        part.resources.push(resource.clone());
        part.sequences.extend(numbers.by_ref().take(usize::from(resource.kind() == Kind::Target)));
    }
    (local, fleet)
}
