//! The signals that a wrapper acts on.

use std::{future::poll_fn, io, task::Poll};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals that stop a run.
pub const STOPS: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

pub struct Signals(Vec<(i32, Signal)>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // A stop comes before the child's exit, since some CI systems signal both at once.
        let all = [&STOPS[..], &[libc::SIGCHLD]].concat();
        crate::os::unblock(&all);
        // Under `nohup`, a hang-up stays ignored.
        let wanted = all.into_iter().filter(|&number| number != libc::SIGHUP || !crate::os::is_ignored(number));
        wanted.map(|number| Ok((number, signal(SignalKind::from_raw(number))?))).collect::<Result<_, _>>().map(Self)
    }

    /// Lets the signals end the process again, since nobody will be listening.
    pub fn stop_listening(self) {
        self.0.iter().for_each(|&(number, _)| crate::os::restore_default(number));
    }

    pub async fn next(&mut self) -> i32 {
        poll_fn(|context| {
            let ready =
                self.0.iter_mut().find_map(|(number, signal)| signal.poll_recv(context).is_ready().then_some(*number));
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
