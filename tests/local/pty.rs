//! An interactive shell on a real pseudo-terminal.

use onelane_tests::{Node, Process};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;

pub const CTRL_C: &str = "\x03";
pub const CTRL_Z: &str = "\x1a";

/// Dropping it closes the window: the shell and its jobs get HUP.
pub struct Terminal {
    window: File,
    /// What has appeared since the text last expected.
    unread: String,
    shell: Process,
}

impl Terminal {
    /// Returns at the first prompt. Each prompt is the last exit code, as in `[0]$ `.
    pub fn open(node: &Node) -> Self {
        let shell = node.launch("bash").words("--norc --noprofile --noediting -i");
        let (shell, window) = shell.at_terminal();
        rustix::io::ioctl_fionbio(&window, true).unwrap();
        let shell = shell.envs([("PS1", "[$?]$ "), ("TERM", "xterm"), ("HISTFILE", "/dev/null")]).with(|command| {
            #[allow(unsafe_code)]
            // SAFETY: an `ioctl` is safe between fork and exec.
            unsafe {
                command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?))
            }
        });
        let mut terminal = Self { window, unread: String::new(), shell: shell.spawn() };
        terminal.expect_prompt(0);
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.window.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and skips its echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\n"));
        self.expect(&format!("{line}\r\n"));
    }

    /// Waits for `text`, and returns what appeared before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let Self { window, unread, shell } = self;
        shell.wait_until(&format!("the terminal showed {text:?}"), || {
            let mut bytes = Vec::new();
            let stopped = window.read_to_end(&mut bytes);
            *unread += &String::from_utf8_lossy(&bytes);
            assert!(stopped.is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "the terminal closed");
            unread.contains(text)
        });
        let (before, after) = unread.split_once(text).map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
        *unread = after;
        before
    }

    /// Waits for the next prompt, checks its exit code, and returns what appeared before it.
    #[track_caller]
    pub fn expect_prompt(&mut self, code: i32) -> String {
        let before = self.expect("]$ ");
        assert!(before.ends_with(&format!("[{code}")), "expected exit code {code} after {before:?}");
        before
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- last on the terminal\n{:?}", self.unread);
        }
        self.shell.signal(onelane_tests::Signal::HUP);
    }
}
