#![allow(dead_code, unused_imports)]
mod access;
mod pki;

fn main() {}
