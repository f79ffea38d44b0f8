//! `onelane run` and `onelane acquire`, after `agent/src/wrapper/event_loop/`, whose names and times it keeps.

use super::host::{Host, Received};
use super::kernel::Kernel;
use super::table::{helpers, look};
use crate::planted::Defect;
use crate::referee::Promise;
use crate::tally::Sighting;
use crate::world::{NEVER, World, trace};
use onelane_agent_core::processes::{KILL, Life, Watcher};
use onelane_agent_core::{ConnectionId, FallbackStops, Input, NewScope, Opened};
use onelane_model::agent::{Attempt, Exited, Open, Process, RunUpdate, Setup, StoppedFor, Supervision};
use onelane_model::{Ending, Event, Grant, Request, RunId, Token};

const HUNG_AGENT_TIMEOUT_MS: u64 = 15_000;
const RECONNECT_TIMEOUT_MS: u64 = 10_000;
const STOP_CHECK_INTERVAL_MS: u64 = 20;
const FINAL_OUTCOME_TIMEOUT_MS: u64 = 5_000;
/// How long an attempt to connect waits for an agent to start.
const AGENT_START_TIMEOUT_MS: u64 = 5_000;

pub struct Wrapper {
    pub process: Process,
    pub open: Open,
    link: Link,
    has_permit: bool,
    fallback_stops: FallbackStops,
    /// When the stops were last driven, on the boot clock.
    stops_checked_at_ms: u64,
    signal: Option<i32>,
    exited: Option<Exited>,
    stop_cause: Option<Ending>,
    pub is_stuck: bool,
    ending: Option<Ending>,
    is_stopping_abandoned_command: bool,
    give_up_at_ms: Option<u64>,
    disconnected_since_ms: Option<u64>,
    /// When its last suspension ends.
    pub suspended_until_ms: u64,
    pub suspends_at_grant: bool,
}

#[derive(Clone, Copy)]
enum Link {
    Connecting { from_ms: u64 },
    Connected(ConnectionId),
}

/// How a wrapper's loop has ended.
pub enum Departure {
    /// Its process has exited or been killed.
    Gone,
    /// It is a hold's, and has been granted this. Its process goes on to keep the hold.
    Acquired(Grant),
}

impl Wrapper {
    pub fn new(now: u64, process: Process, request: Request, supervision: Supervision) -> Self {
        let protocol = request.protocol();
        let attempt = Attempt::First(Setup { protocol, ..Setup::default() });
        Self {
            process,
            link: Link::Connecting { from_ms: now },
            has_permit: false,
            fallback_stops: FallbackStops::new(request.id, supervision),
            stops_checked_at_ms: 0,
            signal: None,
            exited: None,
            stop_cause: None,
            is_stuck: false,
            ending: None,
            is_stopping_abandoned_command: false,
            give_up_at_ms: Some(now + request.wait_ms + HUNG_AGENT_TIMEOUT_MS),
            disconnected_since_ms: None,
            suspended_until_ms: 0,
            suspends_at_grant: false,
            open: Open { protocol, request, supervision, attempt, job_process: None },
        }
    }

    pub fn id(&self) -> RunId {
        self.open.request.id
    }

    pub fn grant(&self) -> Option<&Grant> {
        match &self.open.attempt {
            Attempt::Again { started } => started.as_ref(),
            Attempt::First(_) => None,
        }
    }

    /// Whether a wrapper that has gone did so before its run had ended.
    pub fn was_killed(&self) -> bool {
        self.ending.is_none()
    }

    pub fn suspend(&mut self, world: &mut World, kernel: &mut Kernel) {
        self.suspends_at_grant = false;
        self.suspended_until_ms = world.within(12_000);
        kernel.suspend(self.process.pid, self.suspended_until_ms);
    }

    pub fn next_step_at(&self, host: &Host) -> u64 {
        let Some(process) = host.kernel.get(self.process.pid).filter(|found| found.facts.is(&self.process)) else {
            return 0;
        };
        if process.facts.life == Life::Stopped {
            return NEVER;
        }
        let child_life = self.open.supervision.command.and_then(|child| host.kernel.life_of(child));
        let has_news = !process.pending_signals.is_empty() || matches!(child_life, Some(Life::Zombie(_)));
        if has_news || !process.facts.can_fork() {
            return 0;
        }
        let link_at_ms = match self.link {
            _ if self.ending.is_some() => NEVER,
            Link::Connecting { from_ms } if host.socket.is_listening => from_ms,
            Link::Connecting { from_ms } => from_ms + AGENT_START_TIMEOUT_MS,
            Link::Connected(id) => host.socket.readable_at(id).unwrap_or(NEVER),
        };
        link_at_ms.min(self.deadline(host))
    }

    pub fn step(&mut self, world: &mut World, host: &mut Host) -> Option<Departure> {
        if !host.kernel.is_alive(self.process) {
            trace!(world, "mac-{} the wrapper of {} is dead", host.index, self.id());
            self.hang_up(host);
            return Some(Departure::Gone);
        }
        if let Link::Connected(id) = self.link
            && self.suspends_at_grant
            && host.socket.has_unread_grant(id)
        {
            trace!(world, "mac-{} the wrapper of {} is suspended with its grant unread", host.index, self.id());
            self.suspend(world, &mut host.kernel);
            return None;
        }
        let signals = std::mem::take(&mut host.kernel.get_mut(self.process.pid)?.pending_signals);
        self.check_child(world, host);
        if self.ending.is_some() {
            // The loop is over, and the wrapper is stopping a command that nobody else watches.
            self.drive_fallback_stops(world, host);
        } else {
            for signal in signals {
                self.on_signal(world, host, signal);
            }
            self.read_connection(world, host);
            if !self.is_done() && world.now >= self.deadline(host) {
                self.on_deadline(world, host);
            }
        }
        if self.is_done() { self.leave(world, host) } else { None }
    }

    fn is_done(&self) -> bool {
        self.ending.is_some() || self.open.request.is_hold() && self.grant().is_some()
    }

    fn is_command_running(&self) -> bool {
        !self.open.request.is_hold() && self.grant().is_some() && self.exited.is_none()
    }

    fn deadline(&self, host: &Host) -> u64 {
        let due_at_ms = self.grant().and(self.fallback_stops.due_at_ms());
        let earliest_ms = self.stops_checked_at_ms + STOP_CHECK_INTERVAL_MS;
        let check_at_ms = due_at_ms.map(|due_at_ms| due_at_ms.max(earliest_ms) + host.booted_at_ms);
        let give_up_at_ms = if self.ending.is_none() { self.give_up_at_ms } else { None };
        check_at_ms.unwrap_or(NEVER).min(give_up_at_ms.unwrap_or(NEVER))
    }

    fn read_connection(&mut self, world: &mut World, host: &mut Host) {
        while !self.is_done() {
            match self.link {
                Link::Connecting { from_ms } if host.socket.is_listening && world.now >= from_ms => {
                    self.connect(world, host);
                }
                Link::Connecting { from_ms } if world.now >= from_ms + AGENT_START_TIMEOUT_MS => {
                    let is_hopeless = matches!(self.open.attempt, Attempt::First(_));
                    self.on_connection_error(world, host, is_hopeless);
                }
                Link::Connecting { .. } => return,
                Link::Connected(id) => match host.socket.receive(world.now, id) {
                    Some(Received::Update(update)) => self.on_update(world, host, update),
                    Some(Received::End) => self.on_connection_error(world, host, false),
                    None => return,
                },
            }
        }
    }

    fn connect(&mut self, world: &mut World, host: &mut Host) {
        let id = host.socket.connect();
        self.link = Link::Connected(id);
        let token = Token::from_bytes(world.rng.u128(..).to_le_bytes());
        let new_scope = NewScope {
            id: RunId::from_u128(world.rng.u32(1..).into()),
            token: Token::from_bytes(world.rng.u128(..).to_le_bytes()),
        };
        let mut opened = Opened { open: self.open.clone(), token, new_scope, date_ms: world.now };
        if world.has_defect(Defect::WrapperStartsAgain) && self.grant().is_some() {
            opened.open.attempt = Attempt::Again { started: None };
        }
        host.socket.send_to_agent(id, Input::Opened(id, Box::new(opened)));
        let known_stop = self.stop_cause.as_ref().filter(|_| self.grant().is_some());
        if let Some(signal) = self.signal.or(known_stop.map(Ending::stop_signal)) {
            host.socket.send_to_agent(id, Input::Signalled(id, signal));
        }
        if let Some(exited) = &self.exited {
            host.socket.send_to_agent(id, Input::Exited(id, exited.clone()));
        }
    }

    fn on_update(&mut self, world: &mut World, host: &mut Host, update: RunUpdate) {
        self.disconnected_since_ms = None;
        if matches!(self.open.attempt, Attempt::First(_)) {
            self.open.attempt = Attempt::Again { started: None };
        }
        match update {
            RunUpdate::Admitted(request) => self.open.request = *request,
            RunUpdate::Notice(_) => {}
            RunUpdate::Lease(lease) => {
                self.fallback_stops.renew_lease(host.boot_ms(world.now), lease, self.stop_cause.is_some())
            }
            RunUpdate::Decision(decision) => self.on_event(world, host, decision.event),
            RunUpdate::PassThrough => {
                world.referee.fail(Promise::NoOverlap, format!("{} is let through, and no helper made it", self.id()));
            }
            RunUpdate::Unrecorded(_) => {
                world.count(Sighting::UnrecordedResult);
                self.give_up(world, host);
            }
        }
    }

    fn on_event(&mut self, world: &mut World, host: &mut Host, event: Event) {
        match event {
            Event::Waiting(_) if !self.open.request.is_hold() && self.grant().is_none() && !self.has_permit => {
                self.has_permit = !host.is_disk_full;
                if self.has_permit {
                    host.home.permits.insert(self.id());
                }
            }
            Event::Granted(grant) => self.on_grant(world, host, grant),
            Event::Stopping(cause) if self.stop_cause.is_none() => {
                self.fallback_stops.defer_to_agent();
                self.stop_cause = Some(cause);
            }
            Event::Stuck { .. } => {
                world.count(Sighting::StuckRun);
                self.is_stuck = true;
                self.write_exit_file(world, host);
                self.end_without_agent();
            }
            Event::Ended(ending) => self.ending = Some(ending),
            _ => {}
        }
    }

    fn on_grant(&mut self, world: &mut World, host: &mut Host, grant: Grant) {
        let id = self.id();
        if let Some(first) = self.grant() {
            if first.resources != grant.resources || first.sequences != grant.sequences {
                world.referee.fail(Promise::OneStart, format!("{id} has started, and is granted something else"));
            } else if world.has_defect(Defect::WrapperStartsAgain) {
                world.referee.started(world.now, id, &grant);
            }
            return;
        }
        if self.signal.is_some() || self.exited.is_some() {
            return;
        }
        let had_permit = std::mem::take(&mut self.has_permit);
        if had_permit && !host.home.permits.remove(&id) {
            trace!(world, "mac-{} the wrapper of {id} finds its permit gone", host.index);
            self.give_up_no_sooner_than(world.now + HUNG_AGENT_TIMEOUT_MS);
            self.reconnect(host, world.now);
            return;
        }
        if let Some(child) = self.open.supervision.command
            && host.kernel.is_alive(child)
        {
            host.report_processes(world);
            world.referee.started(world.now, id, &grant);
            count_nesting(world, &self.open.request);
            count_scopes(world, &self.open.request);
            host.kernel.execute(child, &self.open.request);
            host.report_processes(world);
        }
        self.open.attempt = Attempt::Again { started: Some(grant) };
        self.give_up_at_ms = None;
    }

    fn on_signal(&mut self, world: &mut World, host: &mut Host, signal: i32) {
        if let Link::Connected(id) = self.link {
            host.socket.send_to_agent(id, Input::Signalled(id, signal));
        }
        let is_first = self.signal.is_none();
        self.signal = Some(signal);
        if is_first && self.grant().is_some() {
            self.fallback_stops.expect_stop_for_signal(host.boot_ms(world.now), signal);
        } else if is_first {
            self.give_up_no_later_than(world.now + FINAL_OUTCOME_TIMEOUT_MS);
        }
    }

    fn check_child(&mut self, world: &mut World, host: &mut Host) {
        let Some(status) = self.open.supervision.command.and_then(|child| host.kernel.collect(child)) else { return };
        let exited = Exited { stopped_for: self.fallback_stops.stopped_for(), ..Exited::from_wait_status(status) };
        self.exited = Some(exited.clone());
        if exited.exit_code == 0 && self.open.request.provenance.is_some() {
            self.write_exit_file(world, host);
        }
        if let Link::Connected(id) = self.link {
            host.socket.send_to_agent(id, Input::Exited(id, exited));
        }
        self.give_up_no_later_than(world.now + 2 * self.open.supervision.grace_ms + HUNG_AGENT_TIMEOUT_MS);
    }

    fn on_connection_error(&mut self, world: &mut World, host: &mut Host, is_hopeless: bool) {
        let disconnected_for_ms = world.now - *self.disconnected_since_ms.get_or_insert(world.now);
        if !self.is_command_running() && (is_hopeless || disconnected_for_ms > RECONNECT_TIMEOUT_MS) {
            self.give_up(world, host);
        } else {
            // Wrappers race to start the next agent and to reach it, in any order.
            let lag_ms = world.rng.u64(..200);
            self.reconnect(host, world.now + disconnected_for_ms.clamp(5, 1_000) + lag_ms);
        }
    }

    fn reconnect(&mut self, host: &mut Host, from_ms: u64) {
        self.drop_permit(host);
        self.hang_up(host);
        self.link = Link::Connecting { from_ms };
    }

    fn drive_fallback_stops(&mut self, world: &mut World, host: &mut Host) {
        let now_ms = host.boot_ms(world.now);
        self.stops_checked_at_ms = now_ms;
        let Supervision { wrapper: Some(wrapper), command: Some(command), .. } = self.open.supervision else { return };
        let was_stopping = self.fallback_stops.stopped_for().is_some();
        self.fallback_stops.drive(
            now_ms,
            || Watcher::new(helpers(), true),
            |watcher, watches| {
                if !was_stopping && host.kernel.is_alive(command) {
                    world.count(Sighting::WrapperStoppedCommand);
                }
                look(world, &mut host.kernel, wrapper.pid, watcher, now_ms, watches)
            },
        );
    }

    fn on_deadline(&mut self, world: &mut World, host: &mut Host) {
        let now = world.now;
        if self.grant().is_some() {
            self.drive_fallback_stops(world, host);
        }
        if self.fallback_stops.has_finished() {
            self.give_up_no_later_than(now + FINAL_OUTCOME_TIMEOUT_MS);
        }
        match self.give_up_at_ms {
            Some(at_ms) if at_ms + FINAL_OUTCOME_TIMEOUT_MS < now => {
                self.give_up_no_sooner_than(now + FINAL_OUTCOME_TIMEOUT_MS);
            }
            Some(at_ms) if at_ms <= now => self.give_up(world, host),
            _ => {}
        }
    }

    fn give_up_no_later_than(&mut self, latest_ms: u64) {
        self.give_up_at_ms = Some(self.give_up_at_ms.map_or(latest_ms, |at_ms| at_ms.min(latest_ms)));
    }

    fn give_up_no_sooner_than(&mut self, earliest_ms: u64) {
        self.give_up_at_ms = self.give_up_at_ms.map(|at_ms| at_ms.max(earliest_ms));
    }

    /// Ends the run without the agent's word, and leaves an exit file for the next agent.
    fn give_up(&mut self, world: &mut World, host: &mut Host) {
        trace!(world, "mac-{} the wrapper of {} gives up on the agent", host.index, self.id());
        if self.grant().is_none() {
            self.ending = Some(self.signal.map_or(Ending::error(Ending::FAILURE, "no agent"), Ending::signalled));
            return;
        }
        self.write_exit_file(world, host);
        self.end_without_agent();
    }

    fn write_exit_file(&self, world: &mut World, host: &mut Host) {
        if let Some(mut exited) = self.exited.clone() {
            if self.stop_cause.is_some() && exited.stopped_for.is_none() {
                exited.stopped_for = Some(StoppedFor::Signal);
            }
            // A disk that has no room for the journal to grow mostly has some for a file of a few bytes.
            if host.is_disk_full && world.chance(100) {
                world.referee.excuse_unwritten_success(self.id());
            } else {
                host.home.exit_files.entry(self.id()).or_insert(exited);
            }
        }
    }

    fn end_without_agent(&mut self) {
        let ending = if let Some(cause) = &self.stop_cause {
            cause.clone()
        } else if let Some(signal) = self.signal {
            Ending::signalled(signal)
        } else if let Some(exited) = &self.exited {
            exited.cancellation(false).unwrap_or_else(|| exited.ending())
        } else {
            Ending::error(Ending::FAILURE, "the command will not end")
        };
        self.ending = Some(ending);
    }

    /// What follows the loop. It returns `None` while it is still stopping an abandoned command.
    fn leave(&mut self, world: &mut World, host: &mut Host) -> Option<Departure> {
        let Some(ending) = self.ending.clone() else {
            self.hang_up(host);
            return self.grant().cloned().map(Departure::Acquired);
        };
        if self.is_command_running() && !self.is_stuck && !self.fallback_stops.has_finished() {
            self.fallback_stops.stop_now(host.boot_ms(world.now));
            self.is_stopping_abandoned_command = true;
        }
        if self.is_stopping_abandoned_command && !self.fallback_stops.has_finished() {
            return None;
        }
        if let Some(child) = self.open.supervision.command
            && self.grant().is_none()
            && host.kernel.is_alive(child)
        {
            host.kernel.signal(child.pid, KILL);
        }
        trace!(world, "mac-{} the wrapper of {} exits: {:?}", host.index, self.id(), ending.outcome);
        host.report_processes(world);
        if let Some(newer) = ending.blockers.first().filter(|newer| ending.is_superseded() && newer.resource.is_none())
        {
            if newer.state == Some(onelane_model::State::Ended) {
                world.count(Sighting::ReplacedBySuccess);
            }
            if newer.node.as_ref() != Some(&world.referee.request(self.id()).node) {
                world.count(Sighting::ReplacedFromAnotherMac);
            }
        }
        world.referee.wrapper_reported(world.now, self.id(), &ending);
        self.drop_permit(host);
        self.hang_up(host);
        host.kernel.exit(self.process.pid, ending.exit_status() << 8);
        Some(Departure::Gone)
    }

    fn drop_permit(&mut self, host: &mut Host) {
        if std::mem::take(&mut self.has_permit) {
            host.home.permits.remove(&self.id());
        }
    }

    fn hang_up(&self, host: &mut Host) {
        if let Link::Connected(id) = self.link {
            host.socket.close(id);
        }
    }
}

/// Counts the kinds of nesting that the agent has proved or refused, once a run has started.
fn count_nesting(world: &mut World, admitted: &Request) {
    let asked = world.referee.request(admitted.id);
    let parent = admitted.ancestors.first().filter(|&&parent| world.referee.was_submitted(parent));
    let sighting = match (asked.ancestors.first(), parent) {
        (None, None) => return,
        (Some(_), None) => Sighting::LeakedIdIgnored,
        (None, Some(_)) => Sighting::NestedWithoutVariable,
        (Some(_), Some(&parent)) if world.referee.request(parent).is_hold() => Sighting::NestedInHold,
        (Some(_), Some(_)) => Sighting::NestedRun,
    };
    world.count(sighting);
}

fn count_scopes(world: &mut World, admitted: &Request) {
    if admitted.ancestors.last().is_some_and(|&outermost| !world.referee.was_submitted(outermost)) {
        world.count(Sighting::StartInJobScope);
    }
    if world.referee.is_sharing(admitted.id) {
        world.count(Sighting::SharedWithOwnJob);
    }
}
