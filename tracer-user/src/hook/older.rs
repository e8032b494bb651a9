//! Decides which of the things that a process has held since before the trace count for their sites.
//!
//! The hook knows their stacks, so it can name a leak that has already happened. But a program also opens its logs,
//! listeners and watchers as it starts, and those would only swell the counts of what the trace has seen.

use std::hash::Hash;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Time;

/// This many from one call path are worth a site even if they came at once, as they do in a traversal.
const MIN_AT_ONCE: usize = 20;
/// Fewer count if the call path has acquired them on this many separate occasions.
const MIN_OCCASIONS: usize = 3;
/// What is acquired with shorter pauses than this belongs to one occasion.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// The call paths that count for their sites. `held` has the call path and the time of each thing still held.
pub fn call_paths_that_count<CallPath: Eq + Hash>(held: impl Iterator<Item = (CallPath, Time)>) -> FxHashSet<CallPath> {
    let mut times_by_path: FxHashMap<CallPath, Vec<Time>> = FxHashMap::default();
    for (path, time) in held {
        times_by_path.entry(path).or_default().push(time);
    }
    times_by_path.into_iter().filter_map(|(path, times)| count_for_site(times).then_some(path)).collect()
}

fn count_for_site(mut times: Vec<Time>) -> bool {
    times.sort_unstable();
    let occasions = times.chunk_by(|&earlier, &later| later - earlier < MIN_PAUSE).count();
    times.len() >= MIN_AT_ONCE || occasions >= MIN_OCCASIONS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_up_does_not_count_but_a_pile_or_a_repetition_does() {
        let counts =
            |count: u64, pause: u64| count_for_site((0..count).map(|n| Time::from_millis(n * pause)).collect());
        assert_eq!([counts(19, 1), counts(2, 5000), counts(20, 1), counts(3, 100)], [false, false, true, true]);
    }
}
