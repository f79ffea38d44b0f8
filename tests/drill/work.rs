//! The runs that the drill asks for.

use crate::stage::{NODES, Stage};
use fastrand::Rng;
use onelane_tests::{Build, BuildLog, Finished};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

/// The one target that takes several holders.
pub const FARM: &str = "farm";
pub const FARM_SLOTS: usize = 2;

const TARGETS: [&str; 5] = ["beta", "store", "symbols", "nightly", FARM];
const KEYS: [&str; 2] = ["archive", "keychain"];
const SIDE_BY_SIDE: usize = 16;

#[derive(Clone, Default)]
pub struct Job {
    pub number: usize,
    pub node: usize,
    pub targets: Vec<&'static str>,
    pub key: Option<&'static str>,
    /// The commit that it publishes once to its target.
    pub once: Option<usize>,
    /// Its order among the releases to its target.
    pub forward_only: Option<usize>,
    pub protects: bool,
    pub exit_code: i32,
    pub options: String,
    pub lasts_ms: u64,
    /// Its build ignores TERM, and leaves the work to a child in a group of its own.
    pub stubborn: bool,
    pub unlocked: bool,
}

pub fn plan(random: &mut Rng, runs: u64, unlocked: bool) -> Vec<Job> {
    (0..runs as usize).map(|number| Job { unlocked, ..Job::random(random, number) }).collect()
}

/// Carries out every job, a few at a time, and returns how each wrapper ended.
pub fn perform(stage: &Stage, jobs: &[Job]) -> Vec<Finished> {
    let endings = Mutex::new(vec![None; jobs.len()]);
    let worker = || {
        while let Some(job) = jobs.get(stage.taken.fetch_add(1, SeqCst)) {
            while job.number >= stage.allowed.load(SeqCst) {
                sleep(Duration::from_millis(10));
            }
            let ending = job.perform(stage);
            endings.lock().unwrap()[job.number] = Some(ending);
        }
    };
    thread::scope(|scope| (0..SIDE_BY_SIDE).for_each(|_| _ = scope.spawn(worker)));
    endings.into_inner().unwrap().into_iter().flatten().collect()
}

impl Job {
    /// No label is part of another.
    pub fn label(&self) -> String {
        format!("job-{}.", self.number)
    }

    fn random(random: &mut Rng, number: usize) -> Self {
        let mut job = Self {
            number,
            node: random.usize(..NODES),
            targets: random.choose_multiple(TARGETS, 1),
            key: random.choice(KEYS).filter(|_| random.u8(..3) == 0),
            exit_code: if random.u8(..8) == 0 { 65 } else { 0 },
            // A few last long enough for a fault to begin and end around them.
            lasts_ms: if random.u8(..40) == 0 { random.u64(300..1_500) } else { random.u64(..50) },
            stubborn: random.u8(..5) == 0,
            ..Self::default()
        };
        let order = number + random.usize(..60);
        match random.u8(..10) {
            0 => (job.targets, job.key) = (Vec::new(), random.choice(KEYS)),
            1 => job.targets = random.choose_multiple(TARGETS, 2),
            2 => job.options = "--policy skip".into(),
            3 => job.options = format!("--priority {}", random.i8(-2..=2)),
            4 | 5 => {
                (job.targets, job.protects) = (vec!["nightly"], random.bool());
                job.options = format!("--policy supersede --group nightly --order {order}");
            }
            6 => (job.targets, job.forward_only) = (vec!["store"], Some(order)),
            _ => (job.targets, job.once) = (vec![if random.bool() { "beta" } else { FARM }], Some(number / 20)),
        }
        job.options +=
            random.choice([" --wait 0", " --wait 1s"]).filter(|_| random.u8(..10) == 0).unwrap_or(" --wait 45s");
        job
    }

    fn perform(&self, stage: &Stage) -> Finished {
        let mut options = format!("--job {} --grace 1s {}", self.label(), self.options);
        options.extend(self.targets.iter().map(|target| format!(" --target {target}")));
        options.extend(self.key.map(|key| format!(" --key {key}")));
        options.extend(self.once.map(|commit| format!(" --once-key publish --repo example/app --commit c{commit}")));
        options.extend(self.forward_only.map(|order| format!(" --forward-only --group release --order {order}")));
        let run = stage.nodes[self.node].run(&options, ["sh", "-c", &self.script(&stage.log)]);
        let wrapper = Arc::new(run.spawn());
        stage.wrappers.lock().unwrap().insert(self.number, wrapper.clone());
        let ending = wrapper.wait();
        stage.wrappers.lock().unwrap().remove(&self.number);
        ending
    }

    /// Its build goes by `NUMBER/SEQUENCE` in the log.
    fn script(&self, log: &BuildLog) -> String {
        let mut resources: Vec<_> = self.targets.iter().map(ToString::to_string).collect();
        resources.extend(self.key.map(|key| format!("mac-{}:{key}", self.node)));
        resources.extend(self.once.map(|commit| format!("{}:c{commit}", self.targets[0])));
        resources.extend(self.unlocked.then(|| "unlocked".to_owned()));
        let resources = resources.join(",");
        let (name, path) = (format!("{}/${{ONELANE_SEQUENCE:-0}}", self.number), log.path().display().to_string());
        let build = Build::new().logged(log, "NAME", &resources).lasting_ms(self.lasts_ms).exit_code(self.exit_code);
        let build = build.line().replace("--name NAME", &format!("--name {name}"));
        let mut script = format!("echo {name} {resources} begin >> {path}; ");
        if self.protects {
            script += &format!("onelane protect || exit 1; echo {name} {resources} protected >> {path}; ");
        }
        match self.stubborn {
            true => {
                format!("trap '' TERM; {script} exec {}", Build::new().exit_code(self.exit_code).line())
                    + &format!(" --new-group -- {build}")
            }
            false => format!("{script} exec {build}"),
        }
    }
}
