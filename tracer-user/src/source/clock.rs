//! The trace's clock.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use crate::event::Time;

#[derive(Clone, Copy)]
pub struct Clock {
    began: Instant,
    /// The same moment, as the kernel stamps its records.
    began_monotonic: Duration,
}

impl Clock {
    pub fn start() -> nix::Result<Self> {
        Ok(Self { began: Instant::now(), began_monotonic: clock_gettime(ClockId::CLOCK_MONOTONIC)?.into() })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    pub fn time_of(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.began)
    }

    pub fn time_of_stamp(&self, nanoseconds: u64) -> Time {
        Duration::from_nanos(nanoseconds).saturating_sub(self.began_monotonic)
    }
}
