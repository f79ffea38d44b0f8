//! The `owner` file in a lock directory: lines of `name=value`.

use onelane_proto::kinds::Kind;
use onelane_proto::text::{clip, one_line, sha256};
use onelane_proto::{Job, JournalRun, Process, Resource, limits};
use rustix::fs::{Mode, OFlags};
use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LONGEST: u64 = 256 * 1024;

/// What an owner file says. A script's `token=` line is never read into it, so it cannot be shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub token_sha256: String,
    pub run_id: String,
    /// With a start time of 0 where a script gave only the pid.
    pub process: Option<Process>,
    pub boot_id: String,
    pub job: Job,
    pub resource: Option<Resource>,
    pub paths: Vec<PathBuf>,
}

impl Owner {
    /// `None` if the directory has no owner file that can be read.
    pub fn read(directory: &Path) -> Option<Self> {
        // Not blocking, in case the name is a pipe's.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(directory.join("owner"), flags, Mode::empty()).ok()?);
        let mut bytes = Vec::with_capacity(1024);
        file.take(LONGEST).read_to_end(&mut bytes).ok()?;
        Some(Self::parse(&String::from_utf8_lossy(&bytes)))
    }

    pub fn parse(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
        // Some scripts put every field on one line, where the token could trail any of them.
        let fields: Vec<_> = lines.map(|(name, value)| (name.trim(), before_token(value).trim())).collect();
        let all =
            |wanted: &'static str| fields.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| *value);
        let text = |name| all(name).next().map(|value| clip(value, limits::TEXT).to_owned()).unwrap_or_default();
        let pid = text("pid").parse().ok().filter(|&pid| pid > 0);
        Self {
            token_sha256: text("token_sha256"),
            run_id: text("run_id"),
            process: pid.map(|pid| Process { pid, started: text("pid_started").parse().unwrap_or(0) }),
            boot_id: text("boot_id"),
            job: Job {
                label: text("job"),
                url: without_credentials(text("job_url")),
                commit: text("commit"),
                ..Job::default()
            },
            resource: all("resource").next().and_then(|printed| resource(printed, all("identity").next()?)),
            paths: all("path").map(PathBuf::from).filter(|path| path.is_absolute()).collect(),
        }
    }

    /// The owner file for `run`'s lock on `resource`.
    pub fn render(run: &JournalRun, resource: &Resource, now: u64) -> String {
        let (open, story) = (run.open.as_ref(), run.story.as_ref());
        let Some(request) = story.map(|story| story.request()) else { return String::new() };
        let process = open.and_then(|open| open.command.or(open.parent)).unwrap_or_default();
        let mut text = String::with_capacity(512);
        let mut field = |name: &str, value: &str| {
            if !value.is_empty() {
                let _ = writeln!(text, "{name}={}", one_line(value));
            }
        };
        field("token_sha256", &sha256(&run.token));
        field("run_id", &request.run_id);
        field("pid", &process.pid.to_string());
        field("pid_started", &process.started.to_string());
        field("boot_id", &run.boot_id);
        field("started", &onelane_proto::clock::timestamp(now));
        field("node", &request.node);
        field("resource", &resource.to_string());
        field("identity", &resource.identity);
        field("program", &request.program);
        field("job", &request.job().label);
        field("job_url", &request.job().url);
        field("commit", &request.job().commit);
        for claim in request.claims.iter().filter(|claim| claim.name().kind() == Kind::Path) {
            field("path", &claim.name().name);
        }
        text
    }
}

fn before_token(value: &str) -> &str {
    &value[..value.to_ascii_lowercase().find("token=").unwrap_or(value.len())]
}

fn without_credentials(url: String) -> String {
    if url.contains(['@', '?']) { String::new() } else { url }
}

fn resource(printed: &str, identity: &str) -> Option<Resource> {
    let (word, name) = printed.split_once(':')?;
    let kinds = [Kind::Key, Kind::Path, Kind::Read, Kind::Simulator, Kind::Member];
    let kind = kinds.into_iter().find(|kind| kind.word() == word)?;
    Some(Resource { kind: kind.into(), name: name.into(), identity: identity.into() }).filter(|r| r.validate().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_scripts_token_is_never_read() {
        let owner =
            Owner::parse("\u{feff}pid=42\r\ntoken=SECRET\r\njob=été\tTOKEN=SECRET\r\ncommit=a;token=SECRET\r\n");
        assert_eq!(owner.process, Some(Process { pid: 42, started: 0 }));
        assert_eq!(owner.job.label, "été");
        assert!(!format!("{owner:?}").contains("SECRET"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_job_name_can_add_a_field(label in "(\\PC|\n|\r|pid=1|=){0,20}") {
            let job = Some(Job { label, ..Job::default() });
            let story = onelane_proto::Story::new(onelane_proto::Request { job, ..Default::default() });
            let run = JournalRun { story: Some(story), token: vec![1], ..JournalRun::default() };
            let key = Resource::named(Kind::Key, "k").unwrap();
            let owner = Owner::parse(&Owner::render(&run, &key, 0));
            prop_assert_eq!((owner.process, owner.resource, owner.token_sha256), (None, Some(key), sha256(&[1])));
        }
    }
}
