//! Notices when descriptors whose callers are hidden pile up in a process.
//!
//! A runtime that makes a call some tasks after it was asked to hides the caller. Only a watchpoint on its task counter
//! can find that caller, and it slows every task. So it is asked for only while it may explain a leak, which is judged
//! here from the *pile*: the descriptors that such a stack opened or used last, and that have been left alone since. A
//! healthy server closes or reuses them quickly, or keeps a pool of a steady size, so its pile stops growing.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::event::{Fd, Pid, Time};

/// A descriptor joins the pile once it has been neither closed nor used for this long.
const MIN_SILENCE: Duration = Duration::from_millis(200);
/// A pile that has grown asks for sampling for this many times as long as it took to grow, so that it is still going on
/// when a slow leak strikes again.
const PATIENCE: u32 = 4;
const MIN_REQUEST: Duration = Duration::from_secs(5);
const MAX_REQUEST: Duration = Duration::from_secs(120);
/// A pile that has shrunk forgets its record, down to twice its size and this many more. A leak after a spike is thus
/// noticed, while a small pool that empties and fills again is not taken for one.
const RECORD_SLACK: usize = 16;

/// The pile of each process that has had a descriptor with a hidden caller.
#[derive(Default)]
pub struct HiddenCallers(FxHashMap<Pid, Pile>);

#[derive(Default)]
struct Pile {
    descriptors: FxHashMap<Fd, State>,
    /// When descriptors became `Recent`, oldest first. An entry is stale if its descriptor has changed since.
    recent: VecDeque<(Fd, Time)>,
    /// How many descriptors are `Silent`.
    size: usize,
    /// The size beyond which the pile counts as growing.
    record: usize,
    last_growth: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Recent(Time),
    Silent,
}

impl HiddenCallers {
    /// A stack has opened or used `fd`. `is_hidden` says whether it takes the task counter to name its caller, even if
    /// the counter has just done so. Otherwise sampling that works would remove its own reason.
    pub fn touched(&mut self, pid: Pid, fd: Fd, is_hidden: bool, at: Time) {
        self.closed(pid, fd, fd);
        if is_hidden {
            let pile = self.0.entry(pid).or_default();
            pile.descriptors.insert(fd, State::Recent(at));
            pile.recent.push_back((fd, at));
        }
    }

    /// The descriptors from `first` to `last`, both included, were closed.
    pub fn closed(&mut self, pid: Pid, first: Fd, last: Fd) {
        let Some(pile) = self.0.get_mut(&pid) else { return };
        pile.size -= if first == last {
            usize::from(pile.descriptors.remove(&first) == Some(State::Silent))
        } else {
            let closed = pile.descriptors.extract_if(|fd, _| (first..=last).contains(fd));
            closed.filter(|&(_, state)| state == State::Silent).count()
        };
    }

    /// The process has exited, or runs another program.
    pub fn forget(&mut self, pid: Pid) {
        self.0.remove(&pid);
    }

    /// Returns the processes whose piles have grown by `now`, each with the time for which it needs sampling.
    pub fn growing(&mut self, now: Time) -> impl Iterator<Item = (Pid, Duration)> {
        self.0.iter_mut().filter_map(move |(&pid, pile)| Some((pid, pile.grow(now)?)))
    }
}

impl Pile {
    fn grow(&mut self, now: Time) -> Option<Duration> {
        while let Some((fd, since)) = self.recent.pop_front_if(|&mut (_, since)| since + MIN_SILENCE <= now) {
            if let Some(state) = self.descriptors.get_mut(&fd).filter(|state| **state == State::Recent(since)) {
                *state = State::Silent;
                self.size += 1;
            }
        }
        if self.size <= self.record {
            self.record = self.record.min(2 * self.size + RECORD_SLACK);
            return None;
        }
        self.record = self.size;
        let pause = self.last_growth.replace(now).map_or(Duration::ZERO, |last| now.saturating_sub(last));
        Some(pause.saturating_mul(PATIENCE).clamp(MIN_REQUEST, MAX_REQUEST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PID: Pid = 7;

    fn at(milliseconds: u64) -> Time {
        Time::from_millis(milliseconds)
    }

    fn request(callers: &mut HiddenCallers, milliseconds: u64) -> Option<u64> {
        callers.growing(at(milliseconds)).next().map(|(_, duration)| duration.as_secs())
    }

    #[test]
    fn descriptors_that_are_soon_closed_or_used_again_are_no_reason() {
        let mut callers = HiddenCallers::default();
        for time in (0..10_000).step_by(100) {
            callers.closed(PID, 3, 3);
            callers.touched(PID, 3, true, at(time));
            callers.touched(PID, 4, true, at(time));
            callers.touched(PID, 5 + time as Fd, false, at(time));
            assert_eq!(request(&mut callers, time + 99), None);
        }
    }

    #[test]
    fn a_slower_leak_asks_for_longer() {
        let mut callers = HiddenCallers::default();
        let requests = [(3, 0), (4, 500), (5, 10_500), (6, 900_000)].map(|(fd, time)| {
            callers.touched(PID, fd, true, at(time));
            request(&mut callers, time + 200)
        });
        assert_eq!(requests, [5, 5, 40, 120].map(Some));
        assert_eq!(request(&mut callers, 999_000), None);
    }

    #[test]
    fn a_pool_that_refills_is_no_reason_but_a_leak_after_a_spike_is() {
        let mut callers = HiddenCallers::default();
        let mut refill = |count: Fd, time: u64| {
            callers.closed(PID, 0, Fd::MAX);
            assert_eq!(request(&mut callers, time), None);
            (0..count).for_each(|fd| callers.touched(PID, fd, true, at(time)));
            request(&mut callers, time + 500).is_some()
        };
        assert_eq!([refill(10, 0), refill(10, 1000), refill(1000, 2000), refill(20, 3000)], [true, false, true, true]);
    }
}
