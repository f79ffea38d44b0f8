//! Errors, and the one place that maps them to exit codes.

use std::fmt;

/// The exit code for an answer of no: a refused action, a failed check, nothing found.
pub const REFUSED: i32 = 1;
/// The exit code for a mistake on the command line.
pub const USAGE: i32 = 2;
/// The exit code for a program that exists but cannot be executed.
pub const CANNOT_EXECUTE: i32 = 126;
/// The exit code for a program that does not exist.
pub const NOT_FOUND: i32 = 127;
/// The exit code for any other failure of onelane itself.
pub const OTHER: i32 = 125;

/// An error that has an exit code of its own. Any other exits with [`OTHER`].
#[derive(Debug)]
struct Coded {
    code: i32,
    message: String,
}

impl fmt::Display for Coded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Coded {}

pub fn coded(code: i32, message: impl Into<String>) -> anyhow::Error {
    Coded { code, message: message.into() }.into()
}

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    coded(USAGE, message)
}

/// Prints an error, and returns its exit code.
pub fn report(error: &anyhow::Error) -> i32 {
    crate::output::say(format!("{error:#}"));
    exit_code(error)
}

pub fn exit_code(error: &anyhow::Error) -> i32 {
    error.downcast_ref::<Coded>().map_or(OTHER, |coded| coded.code)
}
