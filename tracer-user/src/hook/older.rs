//! Decides which of the things that a process has held since before the trace count for their sites.
//!
//! The hook knows their stacks, so it can name a leak that has already happened. But a program also opens its logs,
//! listeners and watchers as it starts, and those would only swell the counts of what the trace has seen.

use std::hash::Hash;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Time;

/// This many from one call are worth a site even if they came at once, as they do in a traversal.
const MIN_AT_ONCE: usize = 20;
/// Fewer count if the call has acquired them on this many separate occasions.
const MIN_OCCASIONS: usize = 3;
/// What is acquired with shorter pauses than this belongs to one occasion.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// The calls that count for their sites. `held` has the call and the time of each thing that is still held.
pub fn calls_that_count<Call: Eq + Hash>(held: impl Iterator<Item = (Call, Time)>) -> FxHashSet<Call> {
    let mut times_by_call: FxHashMap<Call, Vec<Time>> = FxHashMap::default();
    for (call, time) in held {
        times_by_call.entry(call).or_default().push(time);
    }
    times_by_call.into_iter().filter_map(|(call, times)| count_for_site(times).then_some(call)).collect()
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
