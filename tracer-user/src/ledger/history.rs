//! What a site's count did over time, in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::samples::Samples;
use crate::event::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// For each level up to the present count, when the count last rose to it. This is the floor:
    /// the count has not been below a level since.
    pub floor: Vec<Time>,
    pub peak: usize,
    /// When the program has released members since the count last rose.
    pub decline: Vec<Time>,
    pub counts: Samples,
}

impl History {
    /// The history of a count that only rose, at these sorted times.
    pub fn of_rises(times: impl IntoIterator<Item = Time>) -> Self {
        let mut history = Self::default();
        times.into_iter().for_each(|at| history.rise(at));
        history
    }

    pub(super) fn rise(&mut self, at: Time) {
        // Events from different CPUs can be a moment out of order.
        self.floor.push(self.floor.last().map_or(at, |&last| last.max(at)));
        self.decline.clear();
        self.peak = self.peak.max(self.floor.len());
        self.counts.note(at, self.floor.len());
    }

    pub(super) fn fall(&mut self, at: Time) {
        self.floor.pop();
        self.counts.note(at, self.floor.len());
    }
}

/// How long the members that were released had lived, to within an eighth.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lifetimes {
    /// By milliseconds, rounded down to four significant bits.
    counts: BTreeMap<u64, u64>,
}

impl Lifetimes {
    fn bucket(lifetime: Duration) -> u64 {
        let milliseconds = lifetime.as_millis() as u64;
        let dropped_bits = (u64::BITS - milliseconds.leading_zeros()).saturating_sub(4);
        milliseconds >> dropped_bits << dropped_bits
    }

    pub(super) fn add(&mut self, lifetime: Duration, count: u64) {
        *self.counts.entry(Self::bucket(lifetime)).or_default() += count;
    }

    pub fn count_at_least(&self, lifetime: Duration) -> u64 {
        self.counts.range(Self::bucket(lifetime)..).map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_forgets_what_was_released() {
        let mut history = History::of_rises([1, 2, 3].map(Duration::from_secs));
        history.fall(Duration::from_secs(4));
        history.fall(Duration::from_secs(4));
        history.rise(Duration::from_secs(5));
        assert_eq!((history.floor, history.peak), ([1, 5].map(Duration::from_secs).to_vec(), 3));
    }

    #[test]
    fn lifetimes_are_counted_from_a_threshold() {
        let mut lifetimes = Lifetimes::default();
        [0, 3, 400, 400, 60_000].into_iter().for_each(|lived| lifetimes.add(Duration::from_millis(lived), 1));
        let counts = [0, 4, 400, 460, 70_000].map(|least| lifetimes.count_at_least(Duration::from_millis(least)));
        assert_eq!(counts, [5, 3, 3, 1, 0]);
    }
}
