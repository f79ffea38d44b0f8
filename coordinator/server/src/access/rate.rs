//! The limit on how fast one connection may call.
//!
//! It is not for each identity: a thousand cloned nodes may share one, and one
//! of them must not use up the others' turn.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use tonic::Status;

const CALLS_A_SECOND: u32 = 200;
const BURST: u32 = 2_000;
const COST: Duration = Duration::from_micros(1_000_000 / CALLS_A_SECOND as u64);

pub struct Rate {
    /// When the calls so far will have been paid for, at the steady rate.
    paid_at: Mutex<Instant>,
}

impl Rate {
    pub fn new() -> Self {
        Self { paid_at: Instant::now().into() }
    }

    pub fn admit(&self) -> Result<(), Status> {
        if self.admit_at(Instant::now()) {
            return Ok(());
        }
        let message = format!("this connection is over the limit of {CALLS_A_SECOND} calls a second; slow down");
        Err(Status::resource_exhausted(message))
    }

    fn admit_at(&self, now: Instant) -> bool {
        let mut paid_at = self.paid_at.lock().unwrap_or_else(PoisonError::into_inner);
        let next = now.max(*paid_at) + COST;
        let admitted = next <= now + COST * BURST;
        if admitted {
            *paid_at = next;
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let (rate, start) = (Rate::new(), Instant::now());
        let admitted = |after| (0..3 * BURST).filter(|_| rate.admit_at(start + Duration::from_secs(after))).count();
        assert_eq!([admitted(0), admitted(1), admitted(3600)], [2_000, 200, 2_000]);
    }
}
