//! What onelane asks of the operating system.
#![allow(unsafe_code)]
mod account;
pub use account::account;
pub mod volume;
