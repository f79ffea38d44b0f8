//! The commands of a script, and the queue that they act on.

use super::options::{duration, option};
use super::repository::Repository;
use super::transcript;
use crate::support::{Store, claim, nest, node, start, target};
use onelane_model::agent::CleanUp;
use onelane_model::records::Record;
use onelane_model::{Blocker, Doubt, Proof, Published, Rule, RunKind, TargetRule, Wait};
use onelane_model::{CancelReason, Drain, Ending, Event, Freeze, Grant, Policy, Request, RunId, State};
use onelane_scheduler::{Queue, QueueKind, Rules};
use std::collections::BTreeMap;

const OPERATOR: &str = "operator";
const OPERATORS_REASON: &str = "launch day";

pub struct Stage {
    kind: QueueKind,
    queue: Queue,
    store: Store,
    now: u64,
    repository: Repository,
    /// By name, which is also each run's label.
    requests: BTreeMap<String, Request>,
    grants: BTreeMap<RunId, Grant>,
    /// The transcript of the current command.
    output: String,
}

impl Stage {
    pub fn new(kind: QueueKind, config: &[&str]) -> Self {
        let allowed = Vec::from_iter(option(config, "--allow").map(String::from));
        let slots = option(config, "--slots").and_then(|slots| slots.split_once('='));
        let rules = Rules::new(&allowed, slots.map(|(glob, count)| (glob.to_owned(), count.parse().unwrap())));
        Self {
            kind,
            queue: Queue::new(kind, rules.with_targets(target_rules(config))),
            store: Store::default(),
            now: 0,
            repository: Repository::default(),
            requests: BTreeMap::new(),
            grants: BTreeMap::new(),
            output: String::new(),
        }
    }

    /// Carries out one command, and returns what the queue decided in the time that it took.
    pub fn perform(&mut self, words: &[&str]) -> String {
        let mut takes_ms = 1_000;
        match *words {
            ["after", time] => takes_ms = duration(time),
            ["the", "date", "moves", "on", time] => self.change_date(duration(time) as i64),
            ["the", "date", "moves", "back", time] => self.change_date(-(duration(time) as i64)),
            ["run", name, ref options @ ..] => self.run(name, options),
            ["gate", name, ref options @ ..] => self.run(name, &[options, &["--reserve"]].concat()),
            ["scope", name] => self.run(name, &["--job-scope", "--job", name]),
            ["list", "the", "runs"] => {
                for run in self.queue.status(None) {
                    let kept: Vec<String> = run.kept.iter().map(|resource| format!(", keeps {resource}")).collect();
                    self.output += &format!("    {} is {}{}\n", run.request.label(), run.state.word(), kept.concat());
                }
            }
            ["list", "what", "is", "set", "aside"] => {
                for one in self.queue.set_aside(self.now) {
                    self.output += &format!("    {} since {}\n", one.member, one.failure.run.job);
                }
            }
            ["commit", name, ref options @ ..] => self.repository.commit(self.now, name, options),
            ["reset", name] => assert!(self.queue.reset_target(self.now, &target(name))),
            ["show", name] => {
                self.output += &transcript::describe_target(self.queue.show_target(self.now, &target(name)))
            }
            ["list", "the", "targets"] => {
                for summary in self.queue.list_targets(self.now, None) {
                    self.output += &transcript::describe_target(Some(summary));
                }
            }
            ["restart", "with", ref config @ ..] => {
                self.queue = self.store.restore(self.kind, Rules::default().with_targets(target_rules(config)));
            }
            ["freeze", glob, ref options @ ..] => self.freeze(glob, options),
            ["unfreeze", glob] => assert!(self.queue.unfreeze(self.now, glob)),
            ["drain", name] => self.drain(name),
            ["undrain", name] => self.queue.set_drain(self.now, &node(name), None),
            ["sequence", name, "--at-least", number] => {
                let next = self.queue.raise_sequence(&target(name), number.parse().unwrap());
                self.output += &format!("    the next number is {next}\n");
            }
            ["restart"] => self.queue = self.store.restore(self.kind, self.queue.rules().clone()),
            ["pause"] => self.queue.pause(self.now, Some("paused".into())),
            ["resume"] => self.queue.pause(self.now, None),
            ["list", "the", "keys"] => {
                for key in self.store.records.keys() {
                    self.output += &format!("    {key}\n");
                }
            }
            [name, ref deed @ ..] => self.act(self.requests[name].clone(), deed),
            [] => {}
        }
        self.follow_decisions();
        let until = self.now + takes_ms;
        while let Some(deadline) = self.queue.deadline()
            && deadline <= until
        {
            self.now = self.now.max(deadline);
            self.queue.tick(self.now);
            self.follow_decisions();
        }
        self.now = until;
        std::mem::take(&mut self.output)
    }

    fn change_date(&mut self, delta_ms: i64) {
        self.queue.shift_time(delta_ms);
        self.now = self.now.checked_add_signed(delta_ms).unwrap();
    }

    fn run(&mut self, name: &str, words: &[&str]) {
        let text = |flag| option(words, flag).map(String::from);
        let id = RunId::from_u128(self.requests.len() as u128 + 1);
        let claims = words.iter().take_while(|word| !word.starts_with("--")).map(|word| claim(word)).collect();
        let mut request = Request::new(id, node(option(words, "--node").unwrap_or("mac")), claims);
        request.policy = match option(words, "--policy") {
            None | Some("wait") => Policy::Wait,
            Some("skip") => Policy::Skip,
            Some("supersede") => Policy::Supersede,
            Some(other) => panic!("{other} is not a policy"),
        };
        request.priority = option(words, "--priority").map_or(0, |priority| priority.parse().unwrap());
        request.wait_ms = duration(option(words, "--wait").unwrap_or("1h"));
        request.group = Some(option(words, "--group").unwrap_or("default").into());
        request.explicit_group = words.contains(&"--group");
        request.order = option(words, "--order").map(|order| order.parse().unwrap());
        request.once = text("--once");
        request.forward_only = words.contains(&"--forward-only");
        request.force = text("--force");
        if words.contains(&"--hold") {
            request.kind = RunKind::Hold;
        } else if words.contains(&"--job-scope") {
            request.kind = RunKind::JobScope;
        } else if words.contains(&"--call") {
            request.kind = RunKind::Call;
        } else if words.contains(&"--observed") {
            request.kind = RunKind::Call;
            request.observed = std::mem::take(&mut request.claims);
        }
        request.shares_with_job = words.contains(&"--simctl");
        request.job_key = text("--job").or(text("--session"));
        if words.contains(&"--job") {
            request.job.provider = "ci".into();
        }
        request.created_at_ms = self.now;
        request.job.trigger = text("--trigger").unwrap_or_default();
        request.job.label = name.into();
        request.job.branch = text("--branch").unwrap_or_default();
        request.job.pull_request = text("--pr").unwrap_or_default();
        request.job.tag = text("--tag").unwrap_or_default();
        request.job.commit = option(words, "--bare-commit").map(Repository::id_of).unwrap_or_default();
        if words.contains(&"--commit") {
            self.repository.give_provenance(&mut request, words);
        }
        if let Some(parent) = option(words, "--in") {
            nest(&mut request, self.requests[parent].id, |id| self.request(id));
        }
        request.ticket = option(words, "--ticket").map(|gate| self.requests[gate].id);
        if words.contains(&"--reserve") {
            request.kind = RunKind::Reservation;
            request.claim_within_ms = Some(duration(option(words, "--claim-within").unwrap_or("10m")));
        }
        request.validate().unwrap();
        assert!(!self.requests.contains_key(name), "two runs are called {name}");
        self.requests.insert(name.into(), request.clone());
        if request.is_reservation() {
            self.queue.request_reservation(self.now, request);
        } else {
            self.queue.request(self.now, request, !words.contains(&"--away"));
        }
    }

    fn freeze(&mut self, glob: &str, words: &[&str]) {
        let freeze = Freeze {
            glob: glob.into(),
            allow_tags: Vec::from_iter(option(words, "--allow-tag").map(String::from)),
            allow_commits: Vec::from_iter(
                option(words, "--allow-commit").map(|name| Repository::id_of(name)[..7].into()),
            ),
            allow_branches: Vec::from_iter(option(words, "--allow-branch").map(String::from)),
            reason: OPERATORS_REASON.into(),
            who: OPERATOR.into(),
            since_ms: self.now,
            expires_at_ms: option(words, "--for").map(|time| self.now + duration(time)),
        };
        self.queue.freeze(self.now, freeze).unwrap();
    }

    fn drain(&mut self, name: &str) {
        let drain =
            Drain { node: node(name), reason: OPERATORS_REASON.into(), who: OPERATOR.into(), since_ms: self.now };
        self.queue.set_drain(self.now, &node(name), Some(drain));
    }

    fn act(&mut self, request: Request, deed: &[&str]) {
        let now = self.now;
        let id = request.id;
        let lost = Ending::cancelled(CancelReason::LeaseLost);
        match *deed {
            ["succeeds"] => self.queue.end(now, &request, &Ending::ran(0)),
            ["fails"] => self.queue.end(now, &request, &Ending::ran(1)),
            ["stops"] => self.queue.end(now, &request, &self.queue.entry(id).unwrap().verdict.clone().unwrap()),
            ["fails", "to", "clean", "up"] => {
                self.queue.note_clean_up(now, id, CleanUp::Failed);
                self.queue.end(now, &request, &Ending::ran(1));
            }
            ["cleans", "up"] => self.queue.note_clean_up(now, id, CleanUp::Succeeded),
            ["is", "killed"] => self.queue.end(now, &request, &Ending { dirty: true, ..Ending::signalled(15) }),
            ["is", "cancelled"] => self.queue.stop(now, id, Ending::cancelled(CancelReason::Operator)),
            ["is", "stopping"] => self.queue.mark(now, id, State::Stopping, ""),
            ["is", "lost"] => self.queue.mark(now, id, State::Lost, ""),
            ["is", "held", "back", "for", time] => self.queue.hold_back(now, id, now + duration(time), "held back"),
            ["is", "retired"] => self.queue.revoke(now, id, lost, None),
            ["is", "recovered", "--published", answer] => self.queue.revoke(now, id, lost, Some(answer == "yes")),
            ["says", "it", "published"] => self.queue.note_published(now, id),
            ["ends", "in", "doubt"] => {
                let published = Some(Published::InDoubt(Doubt::StoppedAfterProtect));
                self.queue.end(now, &request, &Ending { published, ..Ending::signalled(15) });
            }
            ["turns", "out", "published"] => _ = self.queue.settle_doubt(now, id, None, Published::Yes(Proof::Hook)),
            ["turns", "out", "unpublished"] => _ = self.queue.settle_doubt(now, id, None, Published::No),
            ["was", "stored", "in", "doubt"] => {
                let mut entry = self.queue.entry(id).unwrap().clone();
                entry.state = State::Ended;
                entry.verdict = Some(lost);
                entry.in_doubt = true;
                self.store.records.insert(format!("run/{id}"), Record::Run(Box::new(entry)));
            }
            ["protects", "itself"] => self.queue.protect(now, id),
            ["accepts"] => self.queue.accept_reservation(now, id),
            ["hangs", "up"] => self.queue.pass_reservation(now, id),
            ["goes", "away"] => self.queue.set_present(now, id, false),
            ["comes", "back"] => self.queue.set_present(now, id, true),
            ["gets", "its", "target"] => self.start(id),
            ["hears", "that", name, "is", "held", "by", ref holders @ ..] => {
                let label = Some(claim(name).resource.label());
                let mut blockers = Vec::new();
                for holder in holders {
                    let far = Request::new(RunId::from_u128(u128::MAX), node("far"), Vec::new());
                    let holder = self.requests.get(*holder).unwrap_or(&far);
                    blockers.push(Blocker::of_run(holder, State::Holding, now, Rule::Holder, label.clone()));
                }
                self.queue.note_fleet_wait(now, id, &Wait { blockers, position: Some(1) });
            }
            ["never", "started"] => self.queue.take_back(now, id),
            ["turns", "up", "running"] => {
                self.queue.adopt(now, request, self.grants.get(&id).cloned().unwrap_or_default());
            }
            _ => panic!("a run cannot do this: {deed:?}"),
        }
    }

    /// Writes down the queue's decisions, and as an agent would, starts each run that needs no target.
    fn follow_decisions(&mut self) {
        loop {
            self.store.apply(self.queue.take_writes());
            let decisions = self.queue.take_decisions();
            if decisions.is_empty() {
                return;
            }
            for (id, decision) in decisions {
                if decision.event == Event::Reserved && !self.request(id).needs_fleet() {
                    self.start(id);
                } else {
                    self.write_down(id, &decision.event);
                }
            }
        }
    }

    fn start(&mut self, id: RunId) {
        let request = self.request(id).clone();
        let collisions = self.queue.would_wait_for(self.now, id);
        let (grant, kept) = start(&mut self.queue, self.now, &request).expect("the run has a reservation");
        if !collisions.is_empty() {
            self.write_down(id, &Event::Collided(collisions));
        } else if request.claims.is_empty() {
            self.output += &format!("    {} starts\n", request.label());
        } else {
            self.write_down(id, &Event::Granted(grant));
        }
        if let Some(&scope) = request.ancestors.last()
            && !kept.is_empty()
        {
            self.write_down(scope, &Event::Kept(kept));
        }
    }

    fn write_down(&mut self, id: RunId, event: &Event) {
        if let Event::Granted(grant) = event {
            self.grants.insert(id, grant.clone());
        }
        let request = self.request(id);
        let what =
            if request.is_reservation() { transcript::describe_for_gate(event) } else { transcript::describe(event) };
        let line = format!("    {} {what}\n", request.label());
        // A waiter is told again when its blocker goes from reserved to holding, which reads the same here.
        if !self.output.contains(&line) {
            self.output += &line;
        }
    }

    fn request(&self, id: RunId) -> &Request {
        self.requests.values().find(|request| request.id == id).unwrap()
    }
}

/// Each `--rule GLOB=SETTING,SETTING` is one `[targets]` table.
fn target_rules(config: &[&str]) -> Vec<TargetRule> {
    let mut rules = Vec::new();
    for pair in config.windows(2).filter(|pair| pair[0] == "--rule") {
        let (glob, settings) = pair[1].split_once('=').unwrap();
        let mut rule = TargetRule { glob: glob.into(), ..TargetRule::default() };
        for setting in settings.split(',') {
            match setting {
                "once" => rule.once = true,
                "forward_only" => rule.forward_only = true,
                "hook" => rule.has_published_command = true,
                limit => rule.max_runtime_ms = Some(duration(limit)),
            }
        }
        rules.push(rule);
    }
    rules
}
