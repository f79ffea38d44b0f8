//! The `onelane.v1` API, and what both ends of the wire share.

pub mod clock;
pub mod config;
pub mod credentials;
pub mod dial;
pub mod frames;
pub mod hook;
pub mod limits;
pub mod text;

mod decisions;
mod exits;
mod refusal;
mod requests;
mod resources;
mod run_id;
mod writes;

pub use refusal::Refusal;
pub use run_id::RunId;
pub use v1::*;
pub use writes::Records;

/// The version of the wire protocols. Ends that differ refuse each other.
pub const PROTOCOL: u32 = 1;

/// The release that this build belongs to.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The API's file descriptors, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Names for the enums that the API nests in messages.
pub mod kinds {
    pub use crate::v1::blocker::Rule;
    pub use crate::v1::decision::Kind as Step;
    pub use crate::v1::report::Phase;
    pub use crate::v1::resource::Kind;
}

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("onelane.v1");
}
