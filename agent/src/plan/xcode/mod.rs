//! What a build tool's command line says that it will touch.
//!
//! Inference errs towards locking too much, and says so where it cannot see.

mod arguments;
mod derived_data;
mod destination;
mod fastlane;
mod launchers;
mod settings;
mod xcodebuild;

use super::{claims::Claims, surroundings::Surroundings};
use anyhow::Result;
use arguments::Arguments;
use std::ffi::OsString;

/// What kind of command it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// It only prints something, and needs no lock.
    Query,
    /// Its resources are among the claims now.
    Work,
    /// It runs builds that its command line does not describe; the text says why.
    Opaque(&'static str),
    Unknown,
}

/// Adds the resources that `command` implies.
pub fn infer(here: &Surroundings, command: &[OsString], claims: &mut Claims) -> Result<Seen> {
    let (here, command) = launchers::look_through(here, command)?;
    let Some((program, words)) = command.split_first() else { return Ok(Seen::Unknown) };
    match launchers::program_name(program).as_str() {
        "xcodebuild" => xcodebuild::infer(&here, &Arguments::parse(words), claims),
        "fastlane" => fastlane::infer(&here, words, claims),
        "gym" | "scan" => fastlane::infer(&here, &[&[launchers::program_name(program).into()], words].concat(), claims),
        _ if words.iter().any(|word| launchers::mentions_xcodebuild(word)) => Ok(Seen::Opaque(
            "xcodebuild's arguments cannot be seen inside a shell or an unknown launcher; put onelane right before it",
        )),
        _ => Ok(Seen::Unknown),
    }
}
