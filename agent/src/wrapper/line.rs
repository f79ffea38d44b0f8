//! One connection to the agent, from its making to its breaking.

use crate::{client, settings::Settings};
use onelane_proto::frames::{Frames, frame};
use onelane_proto::run_update::Kind as Update;
use onelane_proto::wrapper_message::Kind as Say;
use onelane_proto::{RunUpdate, WrapperMessage};
use std::{io::ErrorKind, pin::Pin, sync::Arc, time::Duration};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub struct Line {
    state: State,
    unsent: Vec<u8>,
}

enum State {
    Connecting(Pin<Box<dyn Future<Output = anyhow::Result<UnixStream>>>>),
    Open(Frames<OwnedReadHalf>, OwnedWriteHalf),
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
        let connecting = async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            client::connect_for_run(&settings).await
        };
        Self { state: State::Connecting(Box::pin(connecting)), unsent: Vec::new() }
    }

    pub fn send(&mut self, message: Say) {
        self.unsent.extend(frame(&WrapperMessage { kind: Some(message) }));
        self.flush();
    }

    /// Nothing is lost if this is dropped unfinished. After an error, the line is of no more use.
    pub async fn next(&mut self) -> Result<Update, Broken> {
        loop {
            match &mut self.state {
                State::Connecting(connecting) => {
                    let socket = connecting.await.map_err(|error| Broken::NoAgent(format!("{error:#}")))?;
                    let (updates, messages) = socket.into_split();
                    self.state = State::Open(Frames::new(updates), messages);
                }
                State::Open(updates, messages) => tokio::select! {
                    biased;
                    update = updates.next::<RunUpdate>() => {
                        if let Some(update) = update.map_err(|error| Broken::Dropped(error.to_string()))?.kind {
                            return Ok(update);
                        }
                    }
                    _ = messages.writable(), if !self.unsent.is_empty() => {}
                },
            }
            self.flush();
        }
    }

    fn flush(&mut self) {
        let (State::Open(_, messages), false) = (&self.state, self.unsent.is_empty()) else { return };
        match messages.try_write(&self.unsent) {
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The agent hangs up in turn, which reading shows once its last words are in.
            Err(_) => {
                self.unsent.clear();
                let _ = rustix::net::shutdown(messages.as_ref(), rustix::net::Shutdown::Write);
            }
        }
    }
}
