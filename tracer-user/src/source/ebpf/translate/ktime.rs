//! Converts ktime, the `CLOCK_MONOTONIC` nanoseconds with which the probes date their records, to the trace's clock.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

use crate::event::Time;
use crate::os::clock::Clock;

/// The ktime at the trace's time zero.
#[derive(Clone, Copy, Default)]
pub struct TimeZero(Duration);

impl TimeZero {
    pub fn of(clock: Clock) -> Self {
        Self(Duration::from_nanos(now()).saturating_sub(clock.now()))
    }

    pub fn time_of(self, ktime: u64) -> Time {
        Duration::from_nanos(ktime).saturating_sub(self.0)
    }

    pub fn ktime_of(self, time: Time) -> u64 {
        (self.0 + time).as_nanos() as u64
    }
}

/// The time of day at a recent `ktime`, for comparing with the times of files.
pub fn wall_time_of(ktime: u64) -> Option<SystemTime> {
    let estimate = || SystemTime::now().checked_sub(Duration::from_nanos(now().saturating_sub(ktime)));
    // An interruption between the readings of the two clocks makes an estimate too early, but rarely strikes twice.
    estimate().max(estimate())
}

pub fn now() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has this clock");
    Duration::from(now).as_nanos() as u64
}
