//! The kernel's time stamps, on the trace's clock.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::event::Time;
use crate::source::clock::Clock;

/// `CLOCK_MONOTONIC` at time zero.
#[derive(Clone, Copy)]
pub struct Stamps(Duration);

impl Stamps {
    pub fn on(clock: Clock) -> nix::Result<Self> {
        Ok(Self(Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).saturating_sub(clock.now())))
    }

    pub fn time_of(self, nanoseconds: u64) -> Time {
        Duration::from_nanos(nanoseconds).saturating_sub(self.0)
    }
}
