//! A count over time, in bounded memory.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::Time;

const MOST_SAMPLES: usize = 256;
const FINEST_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    /// The count at the end of each interval. The interval doubles as the trace grows.
    counts: Vec<u32>,
    doublings: u8,
    /// When the first interval starts.
    first: Option<Time>,
}

impl Samples {
    fn index_of(&self, at: Time) -> usize {
        let at = at.saturating_sub(self.first.unwrap_or_default());
        ((at.as_nanos() as u64 / FINEST_INTERVAL.as_nanos() as u64) >> self.doublings) as usize
    }

    pub(super) fn note(&mut self, at: Time, count: usize) {
        self.first.get_or_insert(at);
        while self.index_of(at) >= MOST_SAMPLES {
            self.counts = self.counts.chunks(2).filter_map(|pair| pair.last().copied()).collect();
            self.doublings += 1;
        }
        let length = self.counts.len().max(self.index_of(at) + 1);
        self.counts.resize(length, self.counts.last().copied().unwrap_or(0));
        self.counts[length - 1] = count as u32;
    }

    /// The count at the end of the interval that holds `at`.
    fn at(&self, at: Time) -> u64 {
        if self.first.is_none_or(|first| at < first) {
            return 0;
        }
        self.counts.get(self.index_of(at)).or(self.counts.last()).map_or(0, |&count| count.into())
    }

    /// The counts at evenly spaced times, the last of which is the end of `span`.
    pub fn over(&self, span: Range<Time>, points: u32) -> impl Iterator<Item = u64> {
        (1..=points).map(move |point| self.at(span.start + span.end.saturating_sub(span.start) * point / points))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_of_samples_stay_bounded() {
        let mut samples = Samples::default();
        (1..=72).for_each(|hour| samples.note(Duration::from_hours(hour), hour as usize));
        assert!(samples.counts.len() <= MOST_SAMPLES);
        assert_eq!(samples.at(Duration::ZERO), 0);
        assert_eq!(samples.over(Duration::ZERO..Duration::from_hours(108), 3).collect::<Vec<_>>(), [36, 72, 72]);
    }
}
