//! One stream to the agent, from connecting to its breaking.

use crate::{client, settings::Settings};
use onelane_proto::agent_client::AgentClient;
use onelane_proto::run_update::Kind as Update;
use onelane_proto::wrapper_message::Kind as Say;
use onelane_proto::{WrapperMessage, dial::cause};
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;

pub struct Line {
    messages: UnboundedSender<WrapperMessage>,
    updates: UnboundedReceiver<Result<Update, Broken>>,
}

pub enum Broken {
    /// No agent could be started or reached.
    NoAgent(String),
    /// The agent went away, and the next may well do better.
    Dropped(String),
}

impl Line {
    /// Connects after `delay`. What is sent meanwhile is kept in order.
    pub fn open(settings: Arc<Settings>, delay: Duration) -> Self {
        let (messages, outgoing) = unbounded_channel();
        let (incoming, updates) = unbounded_channel();
        tokio::spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let Err(broken) = relay(&settings, outgoing, &incoming).await;
            let _ = incoming.send(Err(broken));
        });
        Self { messages, updates }
    }

    pub fn send(&self, message: Say) {
        let _ = self.messages.send(WrapperMessage { kind: Some(message) });
    }

    pub async fn next(&mut self) -> Result<Update, Broken> {
        self.updates.recv().await.unwrap_or_else(|| Err(Broken::Dropped("the stream has ended".into())))
    }
}

async fn relay(
    settings: &Settings,
    outgoing: UnboundedReceiver<WrapperMessage>,
    incoming: &UnboundedSender<Result<Update, Broken>>,
) -> Result<std::convert::Infallible, Broken> {
    let channel = client::connect(settings).await.map_err(|error| Broken::NoAgent(format!("{error:#}")))?;
    let dropped = |status: tonic::Status| Broken::Dropped(cause(&status));
    let mut updates =
        AgentClient::new(channel).run(UnboundedReceiverStream::new(outgoing)).await.map_err(dropped)?.into_inner();
    while let Some(update) = updates.message().await.map_err(dropped)? {
        update.kind.into_iter().for_each(|update| _ = incoming.send(Ok(update)));
    }
    Err(Broken::Dropped("the agent closed the stream".into()))
}
