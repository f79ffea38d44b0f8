//! Messages go to stderr and reports to stdout. A stream that is closed, full or paused is no reason to
//! leave a build unwatched.
//!
//! A wrapper must go on while nobody reads its stderr. It cannot make that descriptor non-blocking, because the
//! job shares it. So a thread does the writing, and the wrapper waits for each message unless a write has stalled.

use onelane_model::text::{escape_ci_commands, escape_ci_commands_in_json};
use rustix::fs::FileType;
use serde::Serialize;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Every message begins with this.
pub const MESSAGE_PREFIX: &str = "onelane: ";

/// A write that has taken this long has stalled, and the wrapper goes on without it.
const WRITE_TIMEOUT: Duration = Duration::from_millis(250);
/// A slow reader gets this long to take each of the last messages before the process exits.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// When more messages than this wait behind a stalled write, the oldest are dropped.
const MAX_QUEUED: usize = 100;

static MUST_NOT_BLOCK: AtomicBool = AtomicBool::new(false);
static IS_SHIM: AtomicBool = AtomicBool::new(false);
static QUEUE: Mutex<Queue> = Mutex::new(Queue { messages: VecDeque::new(), writing_since: None, has_thread: false });
static QUEUE_CHANGED: Condvar = Condvar::new();
static STDERR: LazyLock<Stderr> = LazyLock::new(inspect_stderr);

#[derive(PartialEq, Eq)]
enum Stderr {
    /// A file has no reader to wait for, so writing to it needs no thread.
    File,
    /// This is so after `2>&1 |`, when messages go through whatever formats the command's output.
    PipedWithStdout,
    Other,
}

struct Queue {
    messages: VecDeque<String>,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
    has_thread: bool,
}

/// From now on, no message blocks this process for long. The first message may start a thread, so a process
/// that forks must say nothing until it has. It must call [`flush`] before it exits.
pub fn never_block() {
    MUST_NOT_BLOCK.store(true, Ordering::Relaxed);
}

/// Does what [`never_block`] does, and words each message for the program that reads a shimmed tool's output.
pub fn speak_as_shim() {
    never_block();
    IS_SHIM.store(true, Ordering::Relaxed);
}

/// Whether a message has started the thread that writes to stderr.
pub fn has_thread() -> bool {
    lock_queue().has_thread
}

/// Whether an earlier message is still waiting for stderr's reader.
pub fn is_stalled() -> bool {
    lock_queue().writing_since.is_some()
}

/// Gives stderr's reader a last chance to take the messages that are still queued.
pub fn flush() {
    wait_until_written(lock_queue(), FLUSH_TIMEOUT);
}

/// Prints a message on stderr.
pub fn say(message: impl std::fmt::Display) {
    write_stderr(&as_line(message));
}

/// Prints a message without waiting for the thread that writes it. What another process writes next may come first.
pub fn say_in_passing(message: impl std::fmt::Display) {
    drop(write_or_queue(&as_line(message)));
}

/// Writes `text` in one piece, so that lines from several runs in one log do not mix.
pub fn write_stderr(text: &str) {
    if let Some(queue) = write_or_queue(text) {
        wait_until_written(queue, WRITE_TIMEOUT);
    }
}

fn as_line(message: impl std::fmt::Display) -> String {
    let mut text = escape_ci_commands(format!("{MESSAGE_PREFIX}{message}\n"));
    if IS_SHIM.load(Ordering::Relaxed) {
        text = without_error_marks(&text);
    }
    if MUST_NOT_BLOCK.load(Ordering::Relaxed) && *STDERR == Stderr::PipedWithStdout {
        text = as_warnings(&text);
    }
    text
}

/// fastlane fails an upload if any line from altool has "error: ", in any case. A job's name could bring that in.
fn without_error_marks(text: &str) -> String {
    let mut result = String::new();
    for piece in text.split_inclusive(':') {
        match piece.strip_suffix(':') {
            Some(before) if before.to_ascii_lowercase().ends_with("error") => result += &format!("{before} -"),
            _ => result += piece,
        }
    }
    result
}

/// xcpretty and xcbeautify drop every line that they do not know. Both pass one that starts with "warning: ".
fn as_warnings(text: &str) -> String {
    let text = text.replacen(&format!("{MESSAGE_PREFIX}warning: "), MESSAGE_PREFIX, 1);
    text.lines().map(|line| format!("warning: {line}\n")).collect()
}

fn inspect_stderr() -> Stderr {
    let Ok(stderr) = rustix::fs::fstat(io::stderr()) else { return Stderr::Other };
    let is_stdout = |stdout: rustix::fs::Stat| (stdout.st_dev, stdout.st_ino) == (stderr.st_dev, stderr.st_ino);
    match FileType::from_raw_mode(stderr.st_mode) {
        FileType::RegularFile => Stderr::File,
        FileType::Fifo | FileType::Socket if rustix::fs::fstat(io::stdout()).is_ok_and(is_stdout) => {
            Stderr::PipedWithStdout
        }
        _ => Stderr::Other,
    }
}

/// Returns the queue, if the text has gone into it.
fn write_or_queue(text: &str) -> Option<MutexGuard<'static, Queue>> {
    if !MUST_NOT_BLOCK.load(Ordering::Relaxed) || *STDERR == Stderr::File {
        let _ = io::stderr().write_all(text.as_bytes());
        return None;
    }
    let mut queue = lock_queue();
    if queue.messages.len() == MAX_QUEUED {
        queue.messages.pop_front();
    }
    queue.messages.push_back(text.to_owned());
    if !queue.has_thread {
        // If the system has no thread to give, the message stays queued and the next one tries again.
        queue.has_thread = std::thread::Builder::new().stack_size(64 * 1024).spawn(write_queued_messages).is_ok();
    }
    QUEUE_CHANGED.notify_all();
    Some(queue)
}

/// Prints on stdout, with one newline at the end.
pub fn print(text: impl std::fmt::Display) {
    let text = text.to_string();
    let _ = io::stdout().write_all(format!("{}\n", text.trim_end_matches('\n')).as_bytes());
}

/// Prints a report in the form that was asked for.
pub fn report<Json: Serialize>(as_json: bool, json: impl FnOnce() -> Json, text: impl FnOnce() -> String) {
    if as_json {
        print_serialized(serde_json::to_string_pretty(&json()));
    } else {
        print(text());
    }
}

/// Prints JSON on one line.
pub fn print_json(value: &impl Serialize) {
    print_serialized(serde_json::to_string(value));
}

fn print_serialized(json: serde_json::Result<String>) {
    let json = json.expect("a report holds only what JSON can express");
    print(escape_ci_commands_in_json(json));
}

fn write_queued_messages() {
    let mut queue = lock_queue();
    loop {
        let Some(message) = queue.messages.pop_front() else {
            queue = QUEUE_CHANGED.wait(queue).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        queue.writing_since = Some(Instant::now());
        drop(queue);
        let _ = io::stderr().write_all(message.as_bytes());
        queue = lock_queue();
        queue.writing_since = None;
        QUEUE_CHANGED.notify_all();
    }
}

/// Returns when every message is written, or when one write has taken `timeout`. The time that the thread
/// waits for a processor does not count, so a busy machine loses no message and keeps their order.
fn wait_until_written(mut queue: MutexGuard<'static, Queue>, timeout: Duration) {
    loop {
        let time_left = match queue.writing_since {
            Some(since) => timeout.saturating_sub(since.elapsed()),
            None if queue.messages.is_empty() || !queue.has_thread => return,
            None => timeout,
        };
        if time_left.is_zero() {
            return;
        }
        (queue, _) = QUEUE_CHANGED.wait_timeout(queue, time_left).unwrap_or_else(PoisonError::into_inner);
    }
}

fn lock_queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
