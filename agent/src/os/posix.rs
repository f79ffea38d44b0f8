//! The calls that are the same everywhere but have no safe wrapper.

use rustix::fs::Mode;
use rustix::process::Pid;
use std::os::fd::{BorrowedFd, RawFd};
use std::{fs, io, mem, ptr};

/// A process's group and session, which the system tells even where it refuses an inspection.
/// `None` if the process is gone or, on macOS, exiting.
pub fn group_and_session(pid: i32) -> Option<(i32, i32)> {
    // These calls take pid 0 to mean the caller.
    if pid <= 0 {
        return None;
    }
    // SAFETY: they take no pointer. rustix's forms cannot return the 0 that Linux gives for a kernel thread.
    let (group, session) = unsafe { (libc::getpgid(pid), libc::getsid(pid)) };
    if group < 0 || session < 0 { None } else { Some((group, session)) }
}

/// Returns the child's pid in the parent, and `None` in the child.
///
/// # Safety
///
/// The process must have started no thread. One could hold a lock that the child would wait for in vain.
pub unsafe fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller promises that there is one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Ends a forked child without running its parent's exit handlers.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: it takes no pointer and never returns.
    unsafe { libc::_exit(code) }
}

/// Removes one variable from this process's own environment.
///
/// # Safety
///
/// The process must have one thread, as a forked child has.
pub unsafe fn remove_variable(name: &str) {
    // SAFETY: the caller promises that no other thread can be reading the environment.
    unsafe { std::env::remove_var(name) }
}

/// Adds one variable to this process's own environment. That spares copying the environment when the process
/// executes a command.
///
/// # Safety
///
/// The process must have one thread, as a forked child has.
pub unsafe fn set_variable(name: &str, value: &std::ffi::OsStr) {
    // SAFETY: the caller promises that no other thread can be reading the environment.
    unsafe { std::env::set_var(name, value) }
}

/// Keeps every descriptor but the standard streams from the programs that this process starts.
pub fn close_descriptors_on_exec() -> io::Result<()> {
    let names = fs::read_dir("/dev/fd")?.flatten();
    let descriptors: Vec<RawFd> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: it takes no pointer, and the descriptor stays open for whoever owns it.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

/// Stops the umask from taking this account's own rights to the files that it makes. Returns the umask as it was.
pub fn allow_owner_in_umask() -> Mode {
    let before = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(before - Mode::RWXU);
    before
}

/// Whether this process ignores the signal.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null action only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Gives the signal its default action again.
pub fn restore_default(signal: i32) {
    // SAFETY: the default action is no handler of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Ends this process by `signal`, as its child was ended. It returns only if that signal ends no process.
pub fn die_of(signal: i32) {
    // The child may have left a core file, and this process has nothing to add to it.
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
    restore_default(signal);
    unblock(&[signal]);
    // SAFETY: it takes no pointer. rustix's form cannot name a real-time signal.
    unsafe { libc::raise(signal) };
}

/// Lets these signals through. A process inherits the signals that its parent had blocked.
pub fn unblock(signals: &[i32]) {
    // SAFETY: all zeros is an empty set, and the old mask is not asked for.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Makes `group` the terminal's foreground, even from the background.
pub fn set_foreground(terminal: BorrowedFd<'_>, group: Pid) -> io::Result<()> {
    // SAFETY: the second call puts back the very action that the first found.
    unsafe {
        let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        let given = rustix::termios::tcsetpgrp(terminal, group);
        libc::signal(libc::SIGTTOU, before);
        Ok(given?)
    }
}
