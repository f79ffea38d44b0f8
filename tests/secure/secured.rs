//! A fleet under mutual TLS, and clients that call its API directly.

use onelane_proto::control_client::ControlClient;
use onelane_proto::fleet_client::FleetClient;
use onelane_proto::{Hello, LeaderMessage, NodeMessage, PROTOCOL, StatusRequest, VERSION, dial, node_message};
use onelane_tests::{Coordinator, Launch, Node, PATIENCE, binary, eventually_some, scratch};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;
use tokio::{runtime::Runtime, sync::mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming, transport::Channel};

/// An authority. What it issues lands beside its revocation list.
pub struct Pki(TempDir);

/// One coordinator, on a private etcd, and its authority.
pub struct Secured {
    pub coordinator: Coordinator,
    pub pki: Pki,
}

/// A stream on which the test plays an agent.
pub struct Attached {
    sender: mpsc::UnboundedSender<NodeMessage>,
    answers: Streaming<LeaderMessage>,
}

impl Pki {
    pub fn new() -> Self {
        let pki = Self(scratch());
        pki.run("init").finish().expect_code(0);
        pki
    }

    /// `onelane-coordinator pki WORDS`.
    pub fn run(&self, words: &str) -> Launch {
        let pki = Launch::new(binary("onelane-coordinator")).arg("pki").words(words);
        pki.env("ONELANE_PKI", self.0.path()).current_dir(self.0.path())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn issue(&self, role: &str, name: &str) -> PathBuf {
        self.issue_with(role, name, "")
    }

    pub fn issue_with(&self, role: &str, name: &str, flags: &str) -> PathBuf {
        self.run(&format!("issue --role {role} --name '{name}' --out '{name}.pem' {flags}")).finish().expect_code(0);
        self.file(&format!("{name}.pem"))
    }

    /// Credentials for a server on loopback.
    pub fn server(&self) -> PathBuf {
        self.issue("coordinator", "127.0.0.1")
    }
}

impl Secured {
    pub fn start() -> Self {
        let pki = Pki::new();
        let coordinator = Coordinator::new().flags(&format!("--credentials {}", pki.server().display())).start();
        coordinator.wait_until_leader();
        Self { coordinator, pki }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.coordinator.address())
    }

    /// A node with credentials of its own.
    pub fn node(&self, name: &str) -> Node {
        self.node_with(name, &self.pki.issue("node", name))
    }

    pub fn node_with(&self, name: &str, credentials: &Path) -> Node {
        Node::named(name).config(&format!("coordinator = '{}'\ncredentials = {credentials:?}", self.url()))
    }

    pub fn connect(&self, credentials: &Path) -> Channel {
        connect(&self.url(), Some(credentials))
    }

    /// The error of a read with these credentials, on a new connection.
    pub fn refusal(&self, credentials: &Path) -> String {
        match dial(&self.url(), Some(credentials)) {
            Ok(channel) => read(&channel).expect_err("the read is refused").message().to_owned(),
            Err(error) => error,
        }
    }
}

impl Attached {
    /// Says hello, and waits for the welcome.
    pub fn open(channel: &Channel, hello: Hello) -> Result<Self, Status> {
        let (sender, messages) = mpsc::unbounded_channel();
        sender.send(NodeMessage { kind: Some(node_message::Kind::Hello(hello)) }).unwrap();
        let answers = wait(FleetClient::new(channel.clone()).attach(UnboundedReceiverStream::new(messages)))?;
        let mut attached = Self { sender, answers: answers.into_inner() };
        attached.next().map(|_| attached)
    }

    pub fn send(&self, kind: node_message::Kind) {
        // A stream that has ended says why in its answers.
        let _ = self.sender.send(NodeMessage { kind: Some(kind) });
    }

    pub fn next(&mut self) -> Result<onelane_proto::leader_message::Kind, Status> {
        wait(self.answers.message())?.and_then(|answer| answer.kind).ok_or_else(|| Status::ok("the stream ended"))
    }

    /// Sends a heartbeat, and returns all that came before its answer.
    pub fn beat(&mut self) -> Result<Vec<onelane_proto::leader_message::Kind>, Status> {
        self.send(node_message::Kind::Heartbeat(Default::default()));
        let mut before = Vec::new();
        loop {
            match self.next()? {
                onelane_proto::leader_message::Kind::Heard(_) => return Ok(before),
                other => before.push(other),
            }
        }
    }
}

pub fn hello(node: &str) -> Hello {
    let instance = format!("{:032x}", fastrand::u128(..));
    Hello { protocol: PROTOCOL, version: VERSION.into(), node: node.into(), instance, ..Hello::default() }
}

pub fn read(channel: &Channel) -> Result<onelane_proto::StatusResponse, Status> {
    let mut control = ControlClient::new(channel.clone()).max_decoding_message_size(onelane_proto::limits::ANSWER);
    wait(control.status(StatusRequest::default())).map(tonic::Response::into_inner)
}

/// The product's own way to connect. On a loaded machine it can time out, and is then tried again.
pub fn dial(url: &str, credentials: Option<&Path>) -> Result<Channel, String> {
    eventually_some("the server answers in time", || {
        Some(wait(dial::dial(url, credentials)))
            .filter(|dialled| !dialled.as_ref().is_err_and(|e| e == dial::NO_ANSWER))
    })
}

pub fn connect(url: &str, credentials: Option<&Path>) -> Channel {
    dial(url, credentials).unwrap()
}

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[track_caller]
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("the call ends")
}

#[track_caller]
pub fn expect_in(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}
