//! The `onelane` command.
#![allow(dead_code)]

mod failure;
mod os;
mod settings;

fn main() {}
