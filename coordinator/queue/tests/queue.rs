//! The queue's rules by example, by their properties, and across a simulated fleet.

mod exchanges;
mod properties;
mod scenarios;
mod simulation;
mod support;
