//! A network link that a test can cut.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Forwards a loopback port to another.
pub struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Silent,
    Reset,
}

impl Proxy {
    /// A working link to `target`, which is `127.0.0.1:PORT` or an `http://` URL of that.
    pub fn to(target: &str) -> Self {
        let target: SocketAddr = target.trim_start_matches("http://").parse().expect("the target is an address");
        assert!(target.ip().is_loopback(), "tests talk only to loopback");
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, crate::free_port()));
        let listener = std::net::TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (link, watcher) = watch::channel(Link::Up);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve(listener, target, watcher)));
        Self { address, link }
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Passes nothing on and closes nothing, like a pulled cable. What was sent
    /// meanwhile arrives late after [`Self::heal`], or never after [`Self::reset`].
    pub fn cut(&self) {
        self.link.send_replace(Link::Silent);
    }

    /// Resets every connection, and each new one until [`Self::heal`].
    pub fn reset(&self) {
        self.link.send_replace(Link::Reset);
        // The listener is the one receiver that is not a connection.
        crate::eventually("every connection is reset", || self.link.receiver_count() <= 1);
    }

    pub fn heal(&self) {
        self.link.send_replace(Link::Up);
    }
}

async fn serve(listener: std::net::TcpListener, target: SocketAddr, mut link: watch::Receiver<Link>) {
    let listener = TcpListener::from_std(listener).unwrap();
    loop {
        tokio::select! {
            Ok((client, _)) = listener.accept() => drop(tokio::spawn(carry(client, target, link.clone()))),
            changed = link.changed() => if changed.is_err() { return },
        }
    }
}

async fn carry(mut client: TcpStream, target: SocketAddr, mut link: watch::Receiver<Link>) -> std::io::Result<()> {
    if !link.wait_for(|&state| state != Link::Silent).await.is_ok_and(|state| *state == Link::Up) {
        return abort(&client);
    }
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    {
        let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
        loop {
            let state = *link.borrow_and_update();
            if state == Link::Reset {
                break;
            }
            tokio::select! {
                biased;
                changed = link.changed() => if changed.is_err() { break },
                done = &mut copy, if state == Link::Up => return done.map(drop),
            }
        }
    }
    abort(&client).and(abort(&server))
}

/// Makes closing the stream send a reset.
fn abort(stream: &TcpStream) -> std::io::Result<()> {
    Ok(rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO))?)
}
