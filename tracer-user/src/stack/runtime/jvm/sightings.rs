//! Caches what has been read at an address, and decides whether it was also there when a stack was captured.
//!
//! fdtrace reads the JVM's memory some time after the call. By then the JVM may have freed a method or its compiled
//! code, and put another in its place. One of the JVM's counters rises before that can happen, and the probe has noted
//! it. So a value is *confirmed* if the counter is still the same after the read. A value that never comes back once it is
//! gone is also confirmed if it was seen before the counter moved on, since it then was there both before and after.

use std::sync::Arc;

use crate::stack::cache::Cache;

/// An evicted value is read again.
const MAX_SIGHTINGS: usize = 16_384;

/// What is known of a counter at the time of a capture.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub value: u32,
    /// The probe has read `value`. Otherwise the counter may have been higher.
    pub is_exact: bool,
}

pub trait Sighted: PartialEq {
    /// Whether this value, once it has been replaced, can never be at its address again.
    fn never_returns(&self) -> bool;
}

pub struct Found<T> {
    pub value: Arc<T>,
    pub is_confirmed: bool,
}

pub struct Sightings<T>(Cache<u64, Sighting<T>, MAX_SIGHTINGS>);

struct Sighting<T> {
    value: Arc<T>,
    /// The counter after the first and the latest of the reads between which the value is known to have stayed.
    first_seen: u32,
    last_seen: u32,
    /// The count of the latest capture for which the value was confirmed. It holds for every capture with that count.
    confirmed_for: Option<u32>,
    /// The address has held something else.
    is_reused: bool,
}

impl<T> Default for Sightings<T> {
    fn default() -> Self {
        Self(Cache::default())
    }
}

impl<T: Sighted> Sightings<T> {
    /// Returns what was at `address` during a capture. `read` gives the present value and, read after it, the counter.
    ///
    /// A value that is not confirmed is nearly always right. But it is withheld if the address is known to be reused.
    pub fn find(&mut self, address: u64, capture: Count, read: impl FnOnce() -> Option<(T, u32)>) -> Option<Found<T>> {
        let earlier = self.0.get(&address);
        if let Some(earlier) = earlier.filter(|_| capture.is_exact) {
            if earlier.confirmed_for == Some(capture.value) {
                return Some(Found { value: earlier.value.clone(), is_confirmed: true });
            }
            // The cached value was read after this capture, so reading again would show nothing new. This saves reads
            // when fdtrace lags.
            if capture.value < earlier.last_seen {
                return earlier.found_for(capture);
            }
        }
        let (value, now) = read()?;
        let same = earlier.filter(|earlier| *earlier.value == value);
        let first_seen = same.filter(|_| value.never_returns()).map_or(now, |same| same.first_seen);
        let sighting = Sighting {
            value: Arc::new(value),
            first_seen,
            last_seen: now,
            confirmed_for: Some(capture.value).filter(|&count| capture.is_exact && first_seen <= count),
            is_reused: same.map_or(earlier.is_some(), |same| same.is_reused),
        };
        let found = sighting.found_for(capture);
        self.0.put(address, sighting);
        found
    }
}

impl<T> Sighting<T> {
    /// The latest read must have come after the capture.
    fn found_for(&self, capture: Count) -> Option<Found<T>> {
        let is_confirmed = self.first_seen <= capture.value;
        (is_confirmed || !self.is_reused).then(|| Found { value: self.value.clone(), is_confirmed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A capital letter stands for a value that never returns.
    impl Sighted for char {
        fn never_returns(&self) -> bool {
            self.is_uppercase()
        }
    }

    /// Each capture is its count, and the value and the count that a read gives afterwards.
    fn outcomes<const COUNT: usize>(captures: [(u32, char, u32); COUNT]) -> [Option<(char, bool)>; COUNT] {
        let mut sightings = Sightings::default();
        captures.map(|(count, value, now)| {
            let found = sightings.find(8, Count { value: count, is_exact: true }, || Some((value, now)))?;
            Some((*found.value, found.is_confirmed))
        })
    }

    #[test]
    fn a_confirmed_value_holds_for_its_count_after_it_has_been_replaced() {
        assert_eq!(
            outcomes([(1, 'a', 1), (1, 'b', 2), (2, 'b', 2)]),
            [('a', true), ('a', true), ('b', true)].map(Some)
        );
    }

    #[test]
    fn only_what_never_returns_is_confirmed_by_an_earlier_sighting() {
        assert_eq!(outcomes([(1, 'A', 2), (2, 'A', 3)]), [Some(('A', false)), Some(('A', true))]);
        assert_eq!(outcomes([(1, 'a', 1), (2, 'a', 3)]), [Some(('a', true)), Some(('a', false))]);
    }

    #[test]
    fn one_read_serves_all_the_captures_before_it() {
        let found = outcomes([(1, 'A', 1), (2, 'A', 9), (3, 'B', 10), (9, 'A', 9)]);
        assert_eq!(found, [Some(('A', true)); 4]);
    }

    #[test]
    fn a_doubtful_value_at_a_reused_address_is_withheld() {
        assert_eq!(outcomes([(1, 'A', 1), (2, 'B', 3), (2, 'B', 3)]), [Some(('A', true)), None, None]);
    }
}
