//! The wrapper: one loop that owns signals, the command's exit, the agent's words and all deadlines.
//!
//! It starts the command itself, so the command keeps the job's environment,
//! streams, terminal and keychain. The agent decides, watches and stops.

mod backstop;
mod line;
mod parked;
mod program;
mod progress;
mod signals;
mod terminal;

pub use parked::{Launch, Parked};
pub use program::{cannot_execute, check_program};
pub use terminal::{Interrupt, Terminal};

use crate::failure::OTHER;
use crate::settings::Settings;
use backstop::Backstop;
use line::{Broken, Line};
use onelane_proto::clock::{boot_ms, unix_ms};
use onelane_proto::kinds::Step;
use onelane_proto::run_update::Kind as Update;
use onelane_proto::wrapper_message::Kind as Say;
use onelane_proto::{Decision, Exited, Lease, Open, Outcome, Reason, Story};
use parked::Change;
use progress::Progress;
use prost::Message;
use signals::Signals;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep_until};

/// How much longer than it should take the agent is given, before it is taken to be hung.
const SLACK: Duration = Duration::from_secs(15);
/// How long a wrapper with nothing left to guard tries to get an agent back.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(10);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(5);
/// How long the agent has to begin a stop before the wrapper does it.
const AGENT_LEAD_MS: u64 = 2_000;

pub struct Wrapper {
    settings: Arc<Settings>,
    open: Open,
    story: Story,
    command: Option<Parked>,
    terminal: Option<Terminal>,
    line: Line,
    progress: Progress,
    signal: Option<i32>,
    exited: Option<Exited>,
    /// One for a signal, and one for the offline limit.
    backstops: [Option<Backstop>; 2],
    give_up_at: Option<Instant>,
    broken_since: Option<Instant>,
}

pub struct Wrapped {
    pub story: Story,
    /// Set if INT ended the run at a terminal.
    pub interrupted: Option<Interrupt>,
}

/// Takes a run from its request to its end, or a hold to its grant.
pub fn wrap(
    settings: Settings,
    open: Open,
    command: Option<Parked>,
    terminal: Option<Terminal>,
) -> anyhow::Result<Wrapped> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let wrapped = runtime.block_on(async {
        let signals = Signals::listen()?;
        let (settings, story) = (Arc::new(settings), Story::new(open.request.clone().unwrap_or_default()));
        let mut line = Line::open(settings.clone(), Duration::ZERO);
        line.send(Say::Open(open.clone()));
        let give_up_at = Some(Instant::now() + Duration::from_millis(story.request().wait_ms) + SLACK);
        let (progress, backstops) = Default::default();
        let wrapper = Wrapper {
            settings,
            open,
            story,
            command,
            terminal,
            line,
            progress,
            signal: None,
            exited: None,
            backstops,
            give_up_at,
            broken_since: None,
        };
        anyhow::Ok(wrapper.drive(signals).await)
    });
    // The process is about to exit, which is quicker than taking the runtime apart.
    std::mem::forget(runtime);
    wrapped
}

impl Wrapper {
    async fn drive(mut self, mut signals: Signals) -> Wrapped {
        // The parked process may have been signalled before there was a handler to hear of it.
        self.child_changed();
        while self.story.ending().is_none() && !(self.command.is_none() && self.has_started()) {
            let wake_at = self.wake_at();
            tokio::select! {
                biased;
                signal = signals.next() => if signal == libc::SIGCHLD { self.child_changed() } else { self.signalled(signal) },
                update = self.line.next() => match update {
                    Ok(update) => self.hear(update),
                    Err(broken) => self.reconnect(broken),
                },
                () = sleep_until(wake_at) => self.wake(),
            }
        }
        if !self.has_started() {
            self.command.iter_mut().for_each(Parked::discard);
            let _ = std::fs::remove_file(self.settings.marker(&self.story.request().run_id));
        }
        self.take_terminal_back();
        if self.command.is_none() {
            signals.stop_listening();
        }
        let command_alone = self.signal.is_none()
            && self.exited.is_some_and(|exited| exited.interrupted && exited.signal == libc::SIGINT);
        let wrapper = self.terminal.is_some() && self.signal == Some(libc::SIGINT);
        Wrapped { story: self.story, interrupted: (command_alone || wrapper).then_some(Interrupt { command_alone }) }
    }

    fn has_started(&self) -> bool {
        self.open.started.is_some()
    }

    fn note(&mut self, decision: Decision) {
        self.progress.show(&self.story, &decision);
        if self.story.is_news(&decision) {
            self.story.push(decision);
        }
    }

    fn hear(&mut self, update: Update) {
        (self.open.setup, self.broken_since) = (None, None);
        match update {
            Update::Admitted(request) => self.open.request = Some(request),
            Update::Notice(notice) => self.progress.say(notice),
            Update::Lease(lease) => self.renew(lease),
            Update::Decision(decision) => match decision.kind() {
                Step::Granted if self.has_started() || self.signal.is_some() || self.exited.is_some() => {}
                Step::Granted => self.start(decision),
                Step::Stopping if self.story.find(Step::Stopping).is_some() => {}
                Step::Stopping => {
                    // The agent is at work, so the wrapper need only see to it that KILL comes.
                    self.backstops.iter_mut().flatten().filter(|b| !b.has_begun()).for_each(|b| b.begin_at = b.kill_at);
                    self.note(decision);
                }
                // The lock stays. The wrapper does not, as what it waits for may be waiting for it.
                Step::Stuck => {
                    self.note(decision);
                    self.end_alone();
                }
                _ => self.note(decision),
            },
        }
    }

    fn start(&mut self, granted: Decision) {
        let grant = granted.grant.clone().unwrap_or_default();
        self.note(granted);
        if let Some(command) = &mut self.command {
            self.terminal.iter().for_each(|terminal| terminal.hand_over(command.pid));
            command.release(&crate::plan::command_variables(self.story.request(), &grant));
        }
        (self.open.started, self.give_up_at) = (Some(grant), None);
    }

    fn signalled(&mut self, signal: i32) {
        self.line.send(Say::Signalled(signal));
        if self.signal.replace(signal).is_some() {
            return;
        }
        if self.has_started() {
            let (now, cause) = (boot_ms(), Decision::signalled(signal, unix_ms()));
            self.backstops[0] =
                Some(Backstop::new(cause, now + AGENT_LEAD_MS, now + AGENT_LEAD_MS + self.open.grace_ms));
        } else {
            self.give_up_in(FAREWELL_PATIENCE);
        }
    }

    fn renew(&mut self, lease: Lease) {
        if !self.backstops[1].as_ref().is_some_and(Backstop::has_begun) {
            let cause = Decision::ended(Outcome::Cancelled, Reason::LeaseLost, 0);
            let begin_at =
                if self.story.find(Step::Stopping).is_some() { lease.kill_at_ms } else { lease.stop_at_ms + 300 };
            self.backstops[1] = Some(Backstop::new(cause, begin_at, lease.kill_at_ms));
        }
    }

    fn child_changed(&mut self) {
        let Some(command) = self.command.as_mut().filter(|_| self.exited.is_none()) else { return };
        match command.poll() {
            None => {}
            Some(Change::Suspended(signal)) => self.terminal.iter_mut().for_each(|t| t.suspended(command.pid, signal)),
            Some(Change::Exited(mut exited)) => {
                exited.interrupted =
                    self.take_terminal_back() && [libc::SIGINT, libc::SIGQUIT].contains(&exited.signal);
                exited.stopped_for =
                    self.backstops.iter().flatten().find(|b| b.has_begun()).map_or(0, |b| b.cause.reason);
                self.line.send(Say::Exited(exited.clone()));
                self.exited = Some(exited);
                // Leftovers get the grace to finish, and the grace again to stop.
                self.give_up_in(Duration::from_millis(2 * self.open.grace_ms) + SLACK);
            }
        }
    }

    fn take_terminal_back(&self) -> bool {
        self.terminal.iter().zip(&self.command).any(|(terminal, command)| terminal.take_back(command.pid))
    }

    /// The next agent finds the run in the journal, or else takes this wrapper's word for it.
    fn reconnect(&mut self, broken: Broken) {
        let broken_for = self.broken_since.get_or_insert_with(Instant::now).elapsed();
        let is_guarding = self.has_started() && self.exited.is_none();
        let (is_hopeless, cause) = match broken {
            Broken::NoAgent(cause) => (self.open.setup.is_some(), cause),
            Broken::Dropped(cause) => (false, format!("the agent keeps going away: {cause}")),
        };
        if !is_guarding && (is_hopeless || broken_for > RECONNECT_PATIENCE) {
            return self.give_up(cause);
        }
        let delay = broken_for.clamp(Duration::from_millis(5), Duration::from_secs(1));
        self.line = Line::open(self.settings.clone(), delay);
        self.line.send(Say::Open(self.open.clone()));
        let news = [self.signal.map(Say::Signalled), self.exited.clone().map(Say::Exited)];
        news.into_iter().flatten().for_each(|news| self.line.send(news));
    }

    fn wake_at(&self) -> Instant {
        // Timers stop during sleep and the boot clock does not, so a backstop's time is checked often.
        let until = |backstop: &Backstop| backstop.begin_at.saturating_sub(boot_ms()).clamp(20, 250);
        let backstops = self.backstops.iter().flatten().map(|b| Instant::now() + Duration::from_millis(until(b)));
        let all = backstops.chain(self.give_up_at).chain(self.progress.due_at());
        all.min().unwrap_or_else(|| Instant::now() + Duration::from_secs(3600))
    }

    fn wake(&mut self) {
        let (run_id, has_started) = (&self.story.request().run_id, self.has_started());
        let mut backstops = self.backstops.iter_mut().flatten().filter(|_| has_started);
        if backstops.any(|backstop| backstop.drive(boot_ms(), run_id, &self.open, &self.settings)) {
            self.give_up_in(FAREWELL_PATIENCE);
        }
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now());
        if is_due(self.give_up_at) {
            self.give_up(format!("the agent does not answer; see {}", self.settings.home.join("agent.log").display()));
        } else if is_due(self.progress.due_at()) {
            self.progress.remind(&self.story);
        }
    }

    fn give_up_in(&mut self, patience: Duration) {
        let at = Instant::now() + patience;
        self.give_up_at = Some(self.give_up_at.map_or(at, |set| set.min(at)));
    }

    fn give_up(&mut self, cause: String) {
        if self.has_started() {
            self.leave_word_of_exit();
            self.progress.say(format!("{cause}\n  the run's locks stay until an agent has seen its processes go"));
        } else if self.signal.is_none() {
            return self.note(Decision::error(OTHER, cause, unix_ms()));
        }
        self.end_alone();
    }

    /// Or the next agent would take the run for cancelled, and a duplicate would repeat its work.
    fn leave_word_of_exit(&mut self) {
        let path = self.settings.exit_file(&self.story.request().run_id);
        if let Some(Err(error)) =
            self.exited.as_ref().map(|exited| std::fs::write(&path, exited.encode_length_delimited_to_vec()))
        {
            self.progress.say(format!("cannot write {}: {error}; the run will count as cancelled", path.display()));
        }
    }

    /// Ends the story as the agent will, from what the wrapper knows.
    fn end_alone(&mut self) {
        self.child_changed();
        let now = unix_ms();
        let stopping = self.story.find(Step::Stopping).cloned();
        let signalled = self.signal.map(|signal| Decision::signalled(signal, now));
        let exited = self.exited.as_ref().map(|exited| exited.cancellation(false, now).unwrap_or(exited.ending(now)));
        let ending = stopping.or(signalled).or(exited);
        self.note(ending.unwrap_or(Decision::error(OTHER, "the command will not end", now)).as_step(Step::Ended, now));
    }
}
