//! The `onelane` command.
#![allow(dead_code)]

mod failure;
mod os;
mod plan;
mod settings;

fn main() {}
