//! The command's process, which is forked before the wait and held at a gate until the grant.
//!
//! So the agent knows the command's pid before it executes, and a hand-off has no fork in it. The child does as
//! little as it can, since each page that it touches must be unmapped when it executes.

use super::program::cannot_execute;
use super::signals::STOP_SIGNALS;
use crate::failure::{self, CANNOT_EXECUTE, NOT_FOUND, OTHER};
use crate::{os, output, plan, shim};
use anyhow::{Context, Result};
use onelane_model::agent::{CleanUp, Exited, Process};
use onelane_model::text::one_line;
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, WaitOptions};
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// This is above the descriptors that scripts name, and below macOS's default limit of 256.
const MARKER_DESCRIPTOR: i32 = 199;

/// The child sends one of these bytes as `--on-dirty` begins, and the other once that has succeeded.
const CLEAN_UP_BEGUN: &str = "\x01";
const CLEAN_UP_DONE: &str = "\x02";

/// What the child is to do once it is released.
pub struct ChildSpec<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// How the grant changes the arguments.
    pub steering: &'a plan::Steering,
    /// A folder of shims for the front of the command's PATH.
    pub shims: Option<&'a Path>,
    /// The command is a shimmed tool whose claims are in the request, so no shim is to lock it again.
    pub is_planned_tool: bool,
    /// The command ignores the signals that the wrapper was started to ignore, as it would with no wrapper.
    pub keeps_ignored_signals: bool,
    /// A shell command to run first if a resource is dirty.
    pub on_dirty: Option<&'a OsStr>,
    /// The file that all of the run's processes inherit a descriptor on.
    pub marker: PathBuf,
    /// Whether the child leads a session. Otherwise it stays in the terminal's, and leads only a group.
    pub own_session: bool,
}

pub struct GatedChild {
    pub pid: Pid,
    pub process: Process,
    /// The wrapper sends the command's variables on this socket. The child says how `--on-dirty` went, and why it
    /// cannot execute.
    gate: UnixStream,
    /// The child has exited and been waited for, so its pid may be another's.
    is_collected: bool,
}

pub enum ChildChange {
    /// The signal with this number has suspended the child.
    Suspended(i32),
    Exited(Exited),
}

impl GatedChild {
    /// Forks the child. The wrapper must call this before it starts its runtime or prints a message.
    pub fn fork(spec: &ChildSpec) -> Result<Self> {
        let (gate, childs_end) = UnixStream::pair()?;
        let command = command_of(spec.command);
        let is_single_threaded = !output::has_thread() && tokio::runtime::Handle::try_current().is_err();
        assert!(is_single_threaded, "a wrapper must fork before its first message and outside its runtime");
        #[allow(unsafe_code)]
        // SAFETY: only messages and the runtime start threads in a wrapper, and both are ruled out above.
        let forked = unsafe { os::fork() };
        let Some(pid) = forked.context("cannot fork")? else {
            drop(gate);
            let exit_code = wait_and_execute(childs_end, spec, command);
            output::flush();
            os::exit_now(exit_code);
        };
        let process = os::inspect(pid.as_raw_pid())?.context("the forked process has vanished")?.process();
        Ok(Self { pid, process, gate, is_collected: false })
    }

    /// Lets the command execute, with these variables. If the child has died meanwhile, [`Self::poll`] says so.
    pub fn release(&mut self, variables: &[(&str, String)]) {
        let _ = write_variables(&mut self.gate, variables);
    }

    /// What has happened to the child since the last call. It does not wait.
    pub fn poll(&mut self) -> Option<ChildChange> {
        if self.is_collected {
            return None;
        }
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        let Ok(Some((_, status))) = rustix::process::waitpid(Some(self.pid), options) else { return None };
        if let Some(signal) = status.stopping_signal() {
            return Some(ChildChange::Suspended(signal));
        }
        self.is_collected = true;
        let mut exited = Exited::from_wait_status(status.as_raw());
        if exited.exit_code != 0 {
            self.read_answer(&mut exited);
        }
        Some(ChildChange::Exited(exited))
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal)
            && !self.is_collected
        {
            let _ = rustix::process::kill_process(self.pid, signal);
        }
    }

    /// Signals the child's process group, or the child alone if it has not made that yet.
    pub fn signal_group(&self, signal: i32) {
        if let Some(named) = Signal::from_named_raw(signal)
            && !self.is_collected
            && rustix::process::kill_process_group(self.pid, named).is_err()
        {
            self.signal(signal);
        }
    }

    /// Ends a child that was never released.
    pub fn discard(&mut self) {
        if self.is_collected {
            return;
        }
        let _ = rustix::process::kill_process(self.pid, Signal::KILL);
        let _ = rustix::process::waitpid(Some(self.pid), WaitOptions::empty());
        self.is_collected = true;
    }

    /// Adds what the child said before it exited. It says nothing if it simply executed the command.
    fn read_answer(&mut self, exited: &mut Exited) {
        let mut answer = String::new();
        if self.gate.set_nonblocking(true).is_ok() {
            let _ = self.gate.read_to_string(&mut answer);
        }
        let mut error = answer.as_str();
        for (sign, clean_up) in [(CLEAN_UP_BEGUN, CleanUp::Failed), (CLEAN_UP_DONE, CleanUp::Succeeded)] {
            if let Some(rest) = error.strip_prefix(sign) {
                exited.clean_up = Some(clean_up);
                error = rest;
            }
        }
        if !error.is_empty() && matches!(exited.exit_code, OTHER | CANNOT_EXECUTE | NOT_FOUND) {
            exited.error = Some(error.to_owned());
        }
    }
}

/// The child's whole life as onelane. It returns only if the command is not executed, with the code to exit with.
fn wait_and_execute(mut gate: UnixStream, spec: &ChildSpec, command: Command) -> i32 {
    if spec.own_session {
        let _ = rustix::process::setsid();
    } else {
        let _ = rustix::process::setpgid(None, None);
    }
    // A shell starts its background jobs with these signals ignored, but they are how a run is stopped.
    if !spec.keeps_ignored_signals {
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            os::restore_default(signal);
        }
    }
    os::unblock(&STOP_SIGNALS);
    let marker = open_marker(&spec.marker);
    let shims_variables = spec.shims.map(shim::variables_for_run).unwrap_or_default();
    #[allow(unsafe_code)]
    // SAFETY: this is the forked child, which has printed no message yet and so has one thread.
    unsafe {
        // An ancestor's ONELANE_DIRTY must not reach a command whose own resources are clean.
        os::remove_variable("ONELANE_DIRTY");
    }
    // The gate closes unopened if the wrapper leaves or dies.
    let Ok(variables) = read_variables(&mut gate) else { return OTHER };
    // The agent makes the marker's folder, and may not have been running at the first try.
    // If this try fails too, the agent has three other ways to know the run's processes.
    let _marker = marker.or_else(|_| open_marker(&spec.marker));
    match execute(&mut gate, spec, command, &variables, shims_variables) {
        Ok(exit_code) => exit_code,
        Err(error) => {
            let _ = gate.write_all(format!("{error:#}").as_bytes());
            failure::exit_code(&error)
        }
    }
}

/// Executes the command. If `--on-dirty` fails first, it returns that command's exit code.
fn execute(
    gate: &mut UnixStream,
    spec: &ChildSpec,
    mut command: Command,
    variables: &[(String, String)],
    mut shims_variables: Vec<(&str, OsString)>,
) -> Result<i32> {
    let value_of = |wanted: &str| variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
    for (name, value) in variables {
        #[allow(unsafe_code)]
        // SAFETY: this is the forked child, which has printed no message yet and so has one thread.
        unsafe {
            os::set_variable(name, value.as_ref());
        }
    }
    if let Some(clean_up) = spec.on_dirty
        && value_of("ONELANE_DIRTY").is_some()
    {
        let _ = gate.write_all(CLEAN_UP_BEGUN.as_bytes());
        let status = Command::new("/bin/sh").arg("-c").arg(clean_up).status().context("cannot run --on-dirty")?;
        if !status.success() {
            let program = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy();
            output::say(format!("--on-dirty failed ({status}), so {} was not run", one_line(&program)));
            return Ok(Exited::from_wait_status(status.into_raw()).exit_code);
        }
        let _ = gate.write_all(CLEAN_UP_DONE.as_bytes());
    }
    let steered = spec.steering.apply(spec.command, variables);
    if let Some(words) = &steered {
        command = command_of(words);
    }
    if spec.is_planned_tool {
        let (name, value) = shim::locked_call_variable(steered.as_deref().unwrap_or(spec.command));
        shims_variables.push((name, value.into()));
    }
    for (name, value) in shims_variables {
        #[allow(unsafe_code)]
        // SAFETY: this is the forked child, which has returned if it printed a message and so has one thread.
        unsafe {
            os::set_variable(name, &value);
        }
    }
    let error = command.exec();
    Err(cannot_execute(command.get_program(), &error))
}

/// Writes a length in four bytes, and then `NAME=VALUE` and a NUL for each variable.
fn write_variables(gate: &mut UnixStream, variables: &[(&str, String)]) -> io::Result<()> {
    let mut block = String::new();
    for (name, value) in variables {
        block += &format!("{name}={}\0", value.replace('\0', ""));
    }
    let length = (block.len() as u32).to_ne_bytes();
    gate.write_all(&[&length, block.as_bytes()].concat())
}

fn read_variables(gate: &mut UnixStream) -> io::Result<Vec<(String, String)>> {
    let mut length = [0; 4];
    gate.read_exact(&mut length)?;
    let mut block = vec![0; u32::from_ne_bytes(length) as usize];
    gate.read_exact(&mut block)?;
    let block = String::from_utf8(block).map_err(io::Error::other)?;
    let variables = block.split('\0').filter_map(|variable| variable.split_once('='));
    Ok(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Opens the marker on a high descriptor that the command inherits.
pub fn open_marker(path: &Path) -> rustix::io::Result<OwnedFd> {
    let opened = rustix::fs::open(path, OFlags::RDONLY | OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)?;
    let marker = rustix::io::fcntl_dupfd_cloexec(&opened, MARKER_DESCRIPTOR)?;
    rustix::io::fcntl_setfd(&marker, FdFlags::empty())?;
    Ok(marker)
}
