//! The agent's end of each wrapper's connection.

use super::node::Handle;
use onelane_proto::frames::{Frames, frame};
use onelane_proto::wrapper_message::Kind as Said;
use onelane_proto::{Request, RunUpdate, WrapperMessage};
use tokio::{io::AsyncWriteExt, net::UnixStream, sync::mpsc};

/// Carries one run. A connection that does not begin with `open` is dropped.
pub async fn carry(socket: UnixStream, node: Handle) {
    let (messages, mut outlet) = socket.into_split();
    let mut messages = Frames::new(messages);
    let Ok(WrapperMessage { kind: Some(Said::Open(open)) }) = messages.next().await else { return };
    let id = open.request.as_ref().map(Request::id).unwrap_or_default();
    let (wrapper, mut updates) = mpsc::unbounded_channel::<RunUpdate>();
    // A task of its own, so that a wrapper which does not read is still heard.
    tokio::spawn(async move {
        while let Some(update) = updates.recv().await
            && outlet.write_all(&frame(&update)).await.is_ok()
        {}
    });
    let own = wrapper.clone();
    node.tell(|node| node.open(open, wrapper)).await;
    while let Ok(WrapperMessage { kind: Some(said) }) = messages.next().await {
        node.tell(move |node| node.hear(id, said)).await;
    }
    node.tell(move |node| node.detach(id, &own)).await;
}
