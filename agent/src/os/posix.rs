//! The calls that are the same everywhere but have no safe wrapper.

use rustix::process::Pid;
use std::os::fd::{BorrowedFd, RawFd};
use std::{fs, io, mem, ptr};

/// Returns the child's pid in the parent, and `None` in the child. It must be
/// called while the process has no thread of its own making but the main one.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock is held that the child could wait for.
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

/// Changes a forked child's own environment, which spares copying it when it executes.
pub fn set_variables<'a>(unset: &str, set: impl Iterator<Item = (&'a str, &'a str)>) {
    // SAFETY: a forked child has one thread.
    unsafe {
        std::env::remove_var(unset);
        set.for_each(|(name, value)| std::env::set_var(name, value));
    }
}

/// Closes all that was inherited but the standard streams. It must be called
/// while the process has nothing open of its own.
pub fn close_inherited() -> io::Result<()> {
    let names = fs::read_dir("/dev/fd")?.flatten();
    let descriptors: Vec<RawFd> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns the descriptor.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null action only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn restore_default(signal: i32) {
    // SAFETY: the default action is no handler of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// A process inherits its parent's blocked signals, and would never hear them.
pub fn unblock(signals: &[i32]) {
    // SAFETY: all zeros is an empty set, and the old mask is not asked for.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Makes `group` the terminal's foreground, even from the background.
pub fn give_terminal(terminal: BorrowedFd<'_>, group: Pid) -> io::Result<()> {
    // SAFETY: the second call puts back the very action that the first found.
    unsafe {
        let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        let given = rustix::termios::tcsetpgrp(terminal, group);
        libc::signal(libc::SIGTTOU, before);
        Ok(given?)
    }
}
