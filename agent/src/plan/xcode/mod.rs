//! What a build tool's command line says that it will touch.
//!
//! Inference errs towards locking too much, and says so where it cannot see.

mod arguments;
mod derived_data;
mod destination;
mod fastlane;
mod launchers;
#[cfg(test)]
mod properties;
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
    /// It runs builds that its command line does not describe; the text says why.
    Opaque(&'static str),
    Other,
}

/// Adds the resources that `command` implies.
pub fn infer(here: &Surroundings, command: &[OsString], claims: &mut Claims) -> Result<Seen> {
    let (here, command) = launchers::look_through(here, command)?;
    if is_query(&command) {
        return Ok(Seen::Query);
    }
    let Some((program, words)) = command.split_first() else { return Ok(Seen::Other) };
    match launchers::program_name(program).as_str() {
        "xcodebuild" => xcodebuild::infer(&here, &Arguments::parse(words), claims).map(|()| Seen::Other),
        "fastlane" => fastlane::infer(&here, words, claims),
        tool @ ("gym" | "scan") => fastlane::infer(&here, &[&[tool.into()], words].concat(), claims),
        _ if words.iter().any(|word| launchers::mentions_xcodebuild(word)) => Ok(Seen::Opaque(
            "xcodebuild's arguments cannot be seen inside a shell or an unknown launcher; put onelane right before it",
        )),
        _ => Ok(Seen::Other),
    }
}

/// What kind of command it is, when its resources are not wanted.
pub fn classify(here: &Surroundings, command: &[OsString]) -> Seen {
    let is_query = launchers::look_through(here, command).is_ok_and(|(_, command)| is_query(&command));
    if is_query { Seen::Query } else { Seen::Other }
}

fn is_query(command: &[OsString]) -> bool {
    command.split_first().is_some_and(|(program, words)| match launchers::program_name(program).as_str() {
        "xcodebuild" => xcodebuild::is_query(&Arguments::parse(words)),
        "fastlane" | "gym" | "scan" => fastlane::is_query(words),
        _ => false,
    })
}
