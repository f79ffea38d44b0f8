//! Finding the leader, and keeping a stream to it.

use super::node::Handle;
use crate::settings::Settings;
use onelane_proto::dial::{cause, dial};
use onelane_proto::fleet_client::FleetClient;
use onelane_proto::{LeaderMessage, NodeMessage};
use std::{error::Error, sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Streaming};

/// Well inside a new leader's warm-up, and spread so that a fleet does not knock all at once.
const RETRY_MS: std::ops::Range<u64> = 200..500;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// The node's end of the stream.
#[derive(Default)]
pub struct Uplink {
    /// Dropping the second half ends the stream.
    stream: Option<(mpsc::UnboundedSender<NodeMessage>, oneshot::Sender<()>)>,
    /// Why the fleet is out of reach. It is unset until the first attempt has failed.
    pub error: Option<String>,
    /// History may have something that the coordinator lacks.
    pub has_history: bool,
    pub uploading: bool,
}

impl Uplink {
    pub fn send(&self, message: NodeMessage) {
        if let Some((stream, _)) = &self.stream {
            let _ = stream.send(message);
        }
    }

    pub fn close(&mut self, error: String) {
        *self = Self { error: Some(error), ..Self::default() };
    }
}

pub async fn keep_attached(node: Handle, settings: Arc<Settings>) {
    loop {
        let (sender, mut messages) = find_leader(&node, &settings).await;
        let (keep, mut dropped) = oneshot::channel();
        node.tell(|node| {
            node.uplink = Uplink {
                stream: Some((sender, keep)),
                error: node.uplink.error.take(),
                has_history: true,
                uploading: false,
            };
            let hello = node.link.connect(node.now);
            node.uplink.send(hello);
        })
        .await;
        let error = loop {
            let message = tokio::select! {
                message = messages.message() => message,
                _ = &mut dropped => break None,
            };
            match message {
                Ok(Some(message)) => node.tell(|node| node.hear_leader(message)).await,
                Ok(None) => break Some("the coordinator closed the stream".to_owned()),
                Err(status) => break Some(cause(&status)),
            }
        };
        drop(messages);
        if let Some(error) = error {
            node.tell(|node| node.fleet_lost(error)).await;
        }
        pause().await;
    }
}

type Stream = (mpsc::UnboundedSender<NodeMessage>, Streaming<LeaderMessage>);

/// Knocks at every coordinator at once, so that a dead one holds up nothing.
async fn find_leader(node: &Handle, settings: &Arc<Settings>) -> Stream {
    let (failures, mut failed) = mpsc::unbounded_channel();
    let mut attempts = JoinSet::new();
    for index in 0..settings.coordinators.len() {
        attempts.spawn(knock(settings.clone(), index, failures.clone()));
    }
    let mut errors = vec![None; settings.coordinators.len()];
    loop {
        tokio::select! {
            Some(Ok(stream)) = attempts.join_next() => return stream,
            Some((index, error)) = failed.recv() => {
                let error = Some(format!("{}: {error}", settings.coordinators[index]));
                let is_new = std::mem::replace(&mut errors[index], error) != errors[index];
                // A standby's refusal is no outage while the leader may yet answer.
                if let Some(all) = errors.iter().cloned().collect::<Option<Vec<_>>>().filter(|_| is_new) {
                    node.tell(move |node| node.fleet_lost(all.join("; "))).await;
                }
            }
        }
    }
}

async fn knock(settings: Arc<Settings>, index: usize, failures: mpsc::UnboundedSender<(usize, String)>) -> Stream {
    loop {
        let error = match dial(&settings.coordinators[index], settings.credentials.as_deref()).await {
            Err(error) => error,
            // A standby is asked again on the same connection, which spares it a handshake each time.
            Ok(channel) => loop {
                let (sender, receiver) = mpsc::unbounded_channel();
                let mut client = FleetClient::new(channel.clone());
                match timeout(ANSWER_TIMEOUT, client.attach(UnboundedReceiverStream::new(receiver))).await {
                    Ok(Ok(response)) => return (sender, response.into_inner()),
                    Ok(Err(status)) if status.code() == Code::Unavailable && status.source().is_none() => {
                        let _ = failures.send((index, status.message().to_owned()));
                        pause().await;
                    }
                    Ok(Err(status)) => break cause(&status),
                    Err(_) => break "no answer".to_owned(),
                }
            },
        };
        let _ = failures.send((index, error));
        pause().await;
    }
}

async fn pause() {
    sleep(Duration::from_millis(fastrand::u64(RETRY_MS))).await;
}
