//! A made-up afternoon on an iOS team's fleet, for pages that need hours of history.

use onelane_proto::kinds::{Kind, Rule, Step};
use onelane_proto::{Blocker, Decision, Grant, Job, Outcome, Reason, Request, Resource, RunId, RunStatus};
use onelane_proto::{State, Story, Trace};

const MINUTE: u64 = 60_000;
const DERIVED_DATA: &str = "/Users/ci/Library/Developer/Xcode/DerivedData";
const BRANCHES: [&str; 5] = ["main", "checkout-redesign", "fix/push-token", "widgets", "swift-6"];

pub const NODES: [&str; 8] = ["mac-01", "mac-02", "mac-03", "mac-04", "mac-05", "mac-06", "mac-07", "mac-08"];

#[derive(Default)]
pub struct Afternoon {
    pub finished: Vec<Story>,
    pub live: Vec<RunStatus>,
}

/// One resource, and the jobs that keep coming for it.
struct Demand {
    resource: Resource,
    /// Empty if any node may ask.
    node: &'static str,
    job: &'static str,
    /// The usual minutes between triggers, and the usual minutes that a job takes.
    every: u64,
    lasts: u64,
}

impl Afternoon {
    /// The three hours before `now`. It is the same afternoon each time.
    pub fn until(now: u64) -> Self {
        let named = |kind, name| Resource::named(kind, name).unwrap();
        let path = |name| {
            let name = format!("{DERIVED_DATA}/{name}");
            Resource { kind: Kind::Path.into(), identity: name.clone(), name }
        };
        let demands = [
            (named(Kind::Target, "testflight/com.example.shop"), "", "release", 27, 17),
            (path("Shop-bxkqjfhw"), "mac-03", "unit tests", 12, 9),
            (named(Kind::Simulator, "iPhone 17 Pro"), "mac-05", "ui tests", 20, 14),
            (named(Kind::Target, "firebase/shop-qa"), "", "qa build", 22, 8),
            (named(Kind::Key, "signing-keychain"), "mac-02", "archive", 16, 7),
            (path("Courier-dqzmtrpa"), "mac-06", "snapshots", 25, 10),
        ];
        let (mut afternoon, mut random) = (Self::default(), fastrand::Rng::with_seed(7));
        for (index, (resource, node, job, every, lasts)) in demands.into_iter().enumerate() {
            afternoon.play(&Demand { resource, node, job, every, lasts }, 800 + 650 * index as u64, now, &mut random);
        }
        afternoon
    }

    fn play(&mut self, demand: &Demand, first_number: u64, now: u64, random: &mut fastrand::Rng) {
        let mut holders: Vec<(Blocker, u64)> = Vec::new();
        let mut at = now - 180 * MINUTE;
        for number in first_number.. {
            // Triggers come in bursts, and everything is busy at the end.
            let gap = if random.u8(..3) == 0 { 2 } else { demand.every * 3 / 2 };
            let gap = if now - at < 25 * MINUTE { gap.min(demand.every / 2) } else { gap };
            at += random.u64(gap * MINUTE / 2..gap * MINUTE * 5 / 4);
            if at > now {
                return;
            }
            let mut story = Story::new(request(demand, number, at, random));
            holders.retain(|(_, until)| *until > at);
            if !holders.is_empty() && random.u8(..4) == 0 {
                story.push(Decision::ended(Outcome::Skipped, Reason::Held, at).because_of(vec![holders[0].0.clone()]));
                self.finished.push(story);
                continue;
            }
            let mut from = at;
            for (index, (holder, until)) in holders.iter().enumerate() {
                let waiting = Decision::new(Step::Waiting, from).because_of(vec![holder.clone()]);
                story.push(Decision { position: (holders.len() - index) as u32, ..waiting });
                from = *until;
            }
            let until = from + random.u64(demand.lasts * MINUTE * 2 / 3..demand.lasts * MINUTE * 5 / 4);
            let grant = Grant { resources: vec![demand.resource.clone()], ..Grant::default() };
            story.push(Decision { grant: Some(grant), ..Decision::new(Step::Granted, from) });
            story.push(Decision::ran(if random.u8(..9) == 0 { 65 } else { 0 }, until));
            let holder = story.request().as_blocker(Rule::Holder, demand.resource.to_string(), from);
            holders.push((Blocker { state: State::Holding.into(), ..holder }, until));
            match story.decisions.iter().rfind(|decision| decision.at_ms <= now) {
                Some(latest) if latest.kind() != Step::Ended => self.live.push(status(story.request(), latest)),
                _ => self.finished.push(story),
            }
        }
    }
}

fn request(demand: &Demand, number: u64, created_at_ms: u64, random: &mut fastrand::Rng) -> Request {
    let job = Job {
        label: format!("{} #{number}", demand.job),
        url: format!("https://ci.example.com/runs/{number}"),
        repository: "acme/shop".into(),
        branch: if demand.job == "release" { "main" } else { random.choice(BRANCHES).unwrap() }.into(),
        commit: format!("{:032x}{:08x}", random.u128(..), random.u32(..)),
        trigger: "push".into(),
        ..Job::default()
    };
    Request {
        run_id: RunId::from_u128(random.u128(..)).to_string(),
        claims: vec![demand.resource.clone().into()],
        wait_ms: 60 * MINUTE,
        job: Some(job),
        program: if demand.node.is_empty() { "fastlane" } else { "xcodebuild" }.into(),
        trace: Some(Trace { trace_id: format!("{:032x}", random.u128(..)), ..Trace::default() }),
        node: if demand.node.is_empty() { random.choice(&NODES[..7]).unwrap() } else { demand.node }.into(),
        created_at_ms,
        ..Request::default()
    }
}

fn status(request: &Request, latest: &Decision) -> RunStatus {
    let waiting = latest.kind() == Step::Waiting;
    // The leader takes a node's word for how long a target has been held only if it is inherited.
    let mut shown = request.clone();
    shown.claims[0].inherited_from = request.run_id.clone();
    RunStatus {
        request: Some(shown),
        state: if waiting { State::Waiting } else { State::Holding }.into(),
        since_ms: if waiting { request.created_at_ms } else { latest.at_ms },
        grant: latest.grant.clone(),
        blockers: latest.blockers.clone(),
        position: latest.position,
        ..RunStatus::default()
    }
}
