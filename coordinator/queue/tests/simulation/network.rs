//! Streams. As with gRPC, each keeps its order, and loses messages only by breaking.

use fastrand::Rng;
use onelane_proto::node_message::Kind;
use onelane_proto::{LeaderMessage, NodeMessage};
use onelane_queue::fleet::SessionId;
use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub struct Network {
    /// Whether messages are held up and repeated.
    pub is_rough: bool,
    streams: BTreeMap<SessionId, Stream>,
    opened: SessionId,
    /// Until when each machine is cut off.
    partitions: BTreeMap<usize, u64>,
}

struct Stream {
    machine: usize,
    term: u64,
    up: Pipe<NodeMessage>,
    down: Pipe<LeaderMessage>,
}

/// What comes out of a stream: a message and when it was sent, or `None` for the stream's end.
pub type Arrival<T> = Option<(T, u64)>;

struct Pipe<T> {
    in_flight: VecDeque<(u64, Arrival<T>)>,
    is_closed: bool,
}

impl Network {
    pub fn open(&mut self, now: u64, machine: usize, term: u64) -> Option<SessionId> {
        (!self.is_cut_off(now, machine)).then(|| {
            self.opened += 1;
            self.streams.insert(self.opened, Stream { machine, term, up: Pipe::new(), down: Pipe::new() });
            self.opened
        })
    }

    pub fn send_up(&mut self, rng: &mut Rng, now: u64, id: SessionId, message: NodeMessage) {
        // A coordinator ends a stream on which `hello` comes twice.
        let may_repeat = !matches!(message.kind, Some(Kind::Hello(_)));
        let (delay, copies) = self.fate(rng, may_repeat);
        self.streams.get_mut(&id).into_iter().for_each(|stream| stream.up.send(now, delay, copies, &message));
    }

    pub fn send_down(&mut self, rng: &mut Rng, now: u64, id: SessionId, message: LeaderMessage) {
        let (delay, copies) = self.fate(rng, true);
        self.streams.get_mut(&id).into_iter().for_each(|stream| stream.down.send(now, delay, copies, &message));
    }

    pub fn receive_up(&mut self, now: u64, term: u64) -> Vec<(SessionId, Arrival<NodeMessage>)> {
        let mut arrivals = Vec::new();
        for (&id, stream) in self.streams.iter_mut().filter(|(_, stream)| stream.term == term) {
            if self.partitions.get(&stream.machine).is_none_or(|&until| until <= now) {
                arrivals.extend(std::iter::from_fn(|| stream.up.receive(now)).map(|arrival| (id, arrival)));
            }
        }
        arrivals
    }

    pub fn receive_down(&mut self, now: u64, machine: usize, id: SessionId) -> Option<Arrival<LeaderMessage>> {
        if self.is_cut_off(now, machine) { None } else { self.streams.get_mut(&id)?.down.receive(now) }
    }

    /// The agent lets go of a stream. What it has sent may still arrive, even after its next stream has.
    pub fn hang_up(&mut self, id: SessionId) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.up.close();
            stream.down.cut(0);
        }
    }

    pub fn close_down(&mut self, id: SessionId) {
        self.streams.get_mut(&id).into_iter().for_each(|stream| stream.down.close());
    }

    /// A term is over. Its agents may be told so, or be left to find out by its silence.
    pub fn end_term(&mut self, term: u64, tell: bool) {
        for stream in self.streams.values_mut().filter(|stream| stream.term == term) {
            stream.up.cut(0);
            if tell {
                stream.down.close();
            }
        }
    }

    /// Breaks one direction of a stream or both. Each end may or may not be told.
    pub fn break_one(&mut self, rng: &mut Rng) {
        let Some(stream) = rng.choice(self.streams.values_mut()) else { return };
        let directions = rng.u8(1..4);
        if directions & 1 != 0 {
            stream.up.fail(rng);
        }
        if directions & 2 != 0 {
            stream.down.fail(rng);
        }
    }

    pub fn partition(&mut self, machine: usize, until: u64) {
        self.partitions.insert(machine, until);
    }

    pub fn heal(&mut self, now: u64) {
        self.is_rough = false;
        self.partitions.clear();
        for stream in self.streams.values_mut() {
            stream.up.in_flight.iter_mut().for_each(|(at, _)| *at = now);
            stream.down.in_flight.iter_mut().for_each(|(at, _)| *at = now);
        }
    }

    pub fn tidy(&mut self) {
        self.streams.retain(|_, stream| !(stream.up.is_spent() && stream.down.is_spent()));
    }

    fn is_cut_off(&self, now: u64, machine: usize) -> bool {
        self.partitions.get(&machine).is_some_and(|&until| now < until)
    }

    fn fate(&self, rng: &mut Rng, may_repeat: bool) -> (u64, usize) {
        match rng.u16(..1_000) {
            _ if !self.is_rough => (0, 1),
            0..4 => (rng.u64(..14_000), 1),
            4..40 => (rng.u64(..1_500), 1),
            40..80 if may_repeat => (0, 2),
            _ => (0, 1),
        }
    }
}

impl<T: Clone> Pipe<T> {
    fn new() -> Self {
        Self { in_flight: VecDeque::new(), is_closed: false }
    }

    fn send(&mut self, now: u64, delay: u64, copies: usize, message: &T) {
        if !self.is_closed {
            self.in_flight.extend((0..copies).map(|_| (now + delay, Some((message.clone(), now)))));
        }
    }

    fn receive(&mut self, now: u64) -> Option<Arrival<T>> {
        self.in_flight.front().filter(|&&(at, _)| at <= now)?;
        self.in_flight.pop_front().map(|(_, arrival)| arrival)
    }

    fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.in_flight.push_back((0, None));
        }
    }

    /// Loses all but the first `kept` messages, and all later ones, without a word.
    fn cut(&mut self, kept: usize) {
        self.in_flight.truncate(kept);
        self.is_closed = true;
    }

    fn fail(&mut self, rng: &mut Rng) {
        self.cut(rng.usize(..=self.in_flight.len()));
        self.in_flight.extend(rng.bool().then_some((0, None)));
    }

    fn is_spent(&self) -> bool {
        self.is_closed && self.in_flight.is_empty()
    }
}
