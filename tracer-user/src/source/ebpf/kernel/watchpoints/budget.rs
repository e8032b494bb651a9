//! Limits the share of a thread's time that one watchpoint may take.

use std::time::{Duration, Instant};

/// What one hit costs the thread: the debug exception, and the copy of its stack. This was measured in a virtual
/// machine, where an exception is several times slower than on bare hardware.
const HIT_COST: Duration = Duration::from_micros(25);

/// The limits of a `Budget`.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The share of the time that hits may take in the long run.
    pub share: f64,
    /// The most time that can be saved up, which is also what a budget starts with.
    pub capacity: Duration,
    /// Once the budget has run out, it stays closed until it has this much again. Otherwise the periods in which the
    /// watchpoint is armed would be too short to follow a caller through several tasks.
    pub resume_balance: Duration,
}

/// A token bucket whose tokens are processor time. Time that passes fills it, and hits empty it.
///
/// A thread with few hits never empties it, so its watchpoint stays armed. A busy thread is sampled in short
/// periods. Hits are counted some milliseconds after they happen, so the balance can fall below zero, and that debt
/// lengthens the pause.
pub struct Budget {
    allowance: Allowance,
    /// In seconds.
    balance: f64,
    updated: Instant,
    is_open: bool,
}

impl Budget {
    pub fn new(allowance: Allowance, now: Instant) -> Self {
        Self { allowance, balance: allowance.capacity.as_secs_f64(), updated: now, is_open: true }
    }

    /// Charges the `hits` since the previous call, and returns whether the watchpoint may be armed from `now` on.
    pub fn spend(&mut self, hits: u64, now: Instant) -> bool {
        let Allowance { share, capacity, resume_balance } = self.allowance;
        let earned = now.saturating_duration_since(self.updated).as_secs_f64() * share;
        self.updated = now;
        self.balance = (self.balance + earned).min(capacity.as_secs_f64()) - hits as f64 * HIT_COST.as_secs_f64();
        self.is_open = self.balance > if self.is_open { 0.0 } else { resume_balance.as_secs_f64() };
        self.is_open
    }
}

/// Decides when the watchpoint on a thread's task counter is armed.
///
/// It is armed only on request, and only as its budget allows. When a request has run out, the watchpoint stays for a
/// fixed number of further hits. That costs a busy thread one more period, and lets a quiet one catch a slow leak.
pub struct Sampler {
    budget: Budget,
    wanted_until: Instant,
    spare_hits: u64,
}

impl Sampler {
    const ALLOWANCE: Allowance =
        Allowance { share: 0.03, capacity: Duration::from_millis(100), resume_balance: Duration::from_millis(30) };
    const SPARE_HITS: u64 = 4000;

    pub fn new(now: Instant) -> Self {
        Self { budget: Budget::new(Self::ALLOWANCE, now), wanted_until: now, spare_hits: 0 }
    }

    pub fn request(&mut self, until: Instant) {
        self.wanted_until = self.wanted_until.max(until);
        self.spare_hits = Self::SPARE_HITS;
    }

    /// Charges the `hits` since the previous call, and returns whether the watchpoint is to be armed from `now` on.
    pub fn spend(&mut self, hits: u64, now: Instant) -> bool {
        if now >= self.wanted_until {
            self.spare_hits = self.spare_hits.saturating_sub(hits);
        }
        self.budget.spend(hits, now) && self.spare_hits > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(10);
    const BUSY: u64 = 300;

    /// Runs a thread that has `hits` in each step for which it is armed. Returns whether it was, for each step.
    fn armed_steps(requested: Option<Duration>, hits: u64, seconds: u32) -> Vec<bool> {
        let start = Instant::now();
        let mut sampler = Sampler::new(start);
        if let Some(duration) = requested {
            sampler.request(start + duration);
        }
        let mut is_armed = false;
        let step = |index| {
            is_armed = sampler.spend(if is_armed { hits } else { 0 }, start + STEP * index);
            is_armed
        };
        (0..seconds * 100).map(step).collect()
    }

    #[test]
    fn nothing_is_armed_without_a_request() {
        assert!(!armed_steps(None, 1, 10).contains(&true));
    }

    #[test]
    fn a_quiet_thread_stays_armed_after_the_request_has_run_out() {
        assert!(!armed_steps(Some(Duration::from_secs(5)), 1, 40).contains(&false));
    }

    #[test]
    fn a_busy_thread_is_sampled_in_periods_that_keep_to_the_share() {
        let steps = armed_steps(Some(Duration::from_secs(100)), BUSY, 100);
        let hits = steps.iter().filter(|&&is_armed| is_armed).count() as u64 * BUSY;
        let share = hits as f64 * HIT_COST.as_secs_f64() / 100.0;
        assert!((0.028..0.032).contains(&share), "{share}");
        assert!(steps.chunk_by(|one, next| one == next).count() > 100);
    }

    #[test]
    fn a_busy_thread_is_left_alone_soon_after_the_request_has_run_out() {
        let steps = armed_steps(Some(Duration::from_secs(5)), BUSY, 60);
        assert!(steps[..500].contains(&true) && !steps[1000..].contains(&true));
    }
}
