//! Loopback ports that no other test will take.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::Mutex;

/// Below the ports that Linux and macOS give to outgoing connections.
const BLOCKS: Range<u16> = 200..640;
const BLOCK: u16 = 50;

/// A port that stays this process's until it exits, so that a server can stop
/// and start on it again. Each process claims a block of ports by listening on
/// the first, and hands out the rest once each.
pub fn free_port() -> u16 {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = crate::process::lock(&UNUSED);
    for _ in 0..10_000 {
        if let Some(port) = unused.find(|&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err()) {
            return port;
        }
        let first = fastrand::u16(BLOCKS) * BLOCK;
        if let Ok(claim) = TcpListener::bind((Ipv4Addr::LOCALHOST, first)) {
            std::mem::forget(claim);
            *unused = first + 1..first + BLOCK;
        }
    }
    panic!("no loopback port is free")
}
