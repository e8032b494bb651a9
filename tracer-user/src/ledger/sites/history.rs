//! What the number of a site's members did over time.

use crate::event::{Pid, Time};
use crate::ledger::time_series::TimeSeries;

/// The count of a busy site goes up and down all the time, whether it leaks or not. What gives a leak away is the
/// *floor*: the level that the count no longer falls below. The history keeps that exactly, with one entry for each
/// present member.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// `floor[n]` is when the count last rose to `n + 1`, and it has not been lower since. The times are sorted.
    pub floor: Vec<Time>,
    /// The highest that the count has been.
    pub peak: usize,
    /// Each release by the program since the count last rose, sorted by time.
    pub decline: Vec<Release>,
    pub counts: TimeSeries,
}

#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub at: Time,
    /// The process that held the member. A checkpoint of version 1 does not say.
    pub holder: Option<Pid>,
}

impl History {
    /// The history of a count that only rose, at these sorted times.
    pub fn of_rises(times: impl IntoIterator<Item = Time>) -> Self {
        let mut history = Self::default();
        for at in times {
            history.rise(at);
        }
        history
    }

    pub(super) fn rise(&mut self, at: Time) {
        // Events from different CPUs can be a moment out of order.
        self.floor.push(self.floor.last().map_or(at, |&last| last.max(at)));
        self.decline.clear();
        self.peak = self.peak.max(self.floor.len());
        self.counts.record(at, self.floor.len());
    }

    pub(super) fn fall(&mut self, at: Time) {
        self.floor.pop();
        self.counts.record(at, self.floor.len());
    }

    /// Records that a fall was the program's own doing.
    pub(super) fn record_release(&mut self, release: Release) {
        // Releases can be out of order too, but only slightly, so the search starts at the end.
        let position = self.decline.iter().rposition(|earlier| earlier.at <= release.at).map_or(0, |index| index + 1);
        self.decline.insert(position, release);
    }

    pub fn release_times(&self) -> Vec<Time> {
        self.decline.iter().map(|release| release.at).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_forgets_what_was_released() {
        let mut history = History::of_rises([1, 2, 3].map(Time::from_secs));
        history.fall(Time::from_secs(4));
        history.fall(Time::from_secs(4));
        history.rise(Time::from_secs(5));
        assert_eq!((history.floor, history.peak), ([1, 5].map(Time::from_secs).to_vec(), 3));
    }

    #[test]
    fn releases_that_come_out_of_order_are_sorted() {
        let mut history = History::default();
        for second in [2, 4, 3, 1] {
            history.record_release(Release { at: Time::from_secs(second), holder: None });
        }
        assert_eq!(history.release_times(), [1, 2, 3, 4].map(Time::from_secs));
    }
}
