//! An agent's end of the fleet protocol with no machine behind it, so that one
//! process can be a thousand nodes. It is the product's own `Link`.

use onelane_proto::clock::unix_ms;
use onelane_proto::fleet_client::FleetClient;
use onelane_proto::kinds::{Kind, Step};
use onelane_proto::{Decision, Job, JournalLink, LeaderMessage, NodeMessage, Request, Resource, RunId, Story, Trace};
use onelane_queue::fleet::{Heard, Link};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};

pub struct Puppet {
    pub link: Link,
    name: String,
    route: Route,
    stream: Option<(UnboundedSender<NodeMessage>, Streaming<LeaderMessage>)>,
    stories: HashMap<RunId, Story>,
}

#[derive(Clone)]
pub enum Route {
    /// A connection of its own, to whichever of these leads.
    Own {
        urls: Vec<String>,
        credentials: Option<PathBuf>,
    },
    Shared(Channel),
}

pub enum Event {
    Attached,
    Granted(RunId),
    Released,
    Archived,
}

impl Puppet {
    pub fn new(name: String, route: Route) -> Self {
        let link = Link::new(name.clone(), RunId::random().to_string(), 0, JournalLink::default());
        Self { link, name, route, stream: None, stories: HashMap::new() }
    }

    pub fn request(&mut self, target: &str) -> RunId {
        let request = typical_request(&self.name, Kind::Target, target);
        let id = request.id();
        self.link.request(request.clone());
        self.link.set_ready(id, true);
        self.stories.insert(id, Story::new(request));
        id
    }

    pub fn end(&mut self, id: RunId) {
        let mut story = self.stories.remove(&id).expect("it is this puppet's run");
        story.push(Decision::ran(0, unix_ms()));
        self.link.end(&story);
    }

    pub fn send(&self, message: NodeMessage) {
        self.stream.iter().for_each(|(sender, _)| _ = sender.send(message.clone()));
    }

    /// Keeps the link alive until something happens, or `until`.
    pub async fn next(&mut self, until: Instant) -> Option<Event> {
        loop {
            if self.stream.is_none() || self.link.has_timed_out(unix_ms()) {
                self.attach().await;
            }
            let (sender, messages) = self.stream.as_mut().expect("it has just attached");
            let (now, was_up) = (unix_ms(), self.link.is_up(unix_ms()));
            self.link.poll(now, None).into_iter().for_each(|message| _ = sender.send(message));
            let beat = Instant::now() + Duration::from_millis(self.link.deadline().unwrap_or(now).saturating_sub(now));
            match timeout_at(until.min(beat), messages.message()).await {
                Ok(Ok(Some(message))) => match self.link.receive(unix_ms(), message) {
                    Some(Heard::Receipt { .. }) if !was_up => return Some(Event::Attached),
                    Some(Heard::Verdict(id, decision)) if decision.kind() == Step::Waiting => self.follow(id, decision),
                    Some(Heard::Verdict(id, decision)) => {
                        self.link.start(id, decision.grant.clone().expect("no run is turned away"));
                        self.follow(id, decision);
                        return Some(Event::Granted(id));
                    }
                    Some(Heard::Released(_)) => return Some(Event::Released),
                    Some(Heard::Archived(_)) => return Some(Event::Archived),
                    _ => {}
                },
                Ok(_) => self.stream = None,
                Err(_) if Instant::now() >= until => return None,
                Err(_) => {}
            }
        }
    }

    /// Adds a decision to its run's story, as an agent would.
    fn follow(&mut self, id: RunId, decision: Decision) {
        if let Some(story) = self.stories.get_mut(&id).filter(|story| story.is_news(&decision)) {
            story.push(decision);
        }
    }

    /// Retries as often as an agent does, for a minute at most.
    async fn attach(&mut self) {
        let mut channels = HashMap::new();
        for _ in 0..200 {
            if let Route::Own { urls, credentials } = &self.route {
                for url in urls.iter().filter(|&url| !channels.contains_key(url)).collect::<Vec<_>>() {
                    channels.extend(
                        onelane_proto::dial::dial(url, credentials.as_deref())
                            .await
                            .ok()
                            .map(|channel| (url.clone(), channel)),
                    );
                }
            }
            let shared = if let Route::Shared(channel) = &self.route { Some(channel) } else { None };
            for channel in channels.values().chain(shared) {
                let (sender, receiver) = unbounded_channel();
                if let Ok(response) =
                    FleetClient::new(channel.clone()).attach(UnboundedReceiverStream::new(receiver)).await
                {
                    let _ = sender.send(self.link.connect(unix_ms()));
                    self.stream = Some((sender, response.into_inner()));
                    return;
                }
            }
            sleep(Duration::from_millis(fastrand::u64(200..500))).await;
        }
        panic!("{} found no leader", self.name);
    }
}

/// With as much in it as a GitHub job's has.
pub fn typical_request(node: &str, kind: Kind, resource: &str) -> Request {
    let (id, number) = (RunId::from_u128(fastrand::u128(1..)), fastrand::u64(1..100_000));
    let job = Job {
        provider: "github".into(),
        repository: "example/client".into(),
        repository_url: "https://git.example.com/example/client".into(),
        commit: format!("{:040x}", fastrand::u128(..)),
        branch: "main".into(),
        pipeline: "release".into(),
        label: format!("release #{number}"),
        url: format!("https://ci.example.com/runs/{number}"),
        ..Job::default()
    };
    Request {
        run_id: id.to_string(),
        claims: vec![Resource::named(kind, resource).expect("the name is valid").into()],
        wait_ms: 3_600_000,
        group: "example/client/release/main".into(),
        order: Some(number),
        job: Some(job),
        program: "fastlane".into(),
        arguments_digest: format!("{:032x}", fastrand::u128(..)),
        trace: Some(Trace { trace_id: onelane_proto::text::hex(id.as_bytes()), ..Trace::default() }),
        node: node.into(),
        created_at_ms: unix_ms(),
        ..Request::default()
    }
}
