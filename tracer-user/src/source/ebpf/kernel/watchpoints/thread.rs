//! Keeps the watchpoints of one thread where they belong, and within their budgets.

use std::time::{Duration, Instant};

use anyhow::Result;
use aya::programs::perf_event::{PerfBreakpointType, PerfEventLink};
use fdtrace_ebpf::watchpoint::WatchedThread;

use super::budget::{Allowance, Budget, Sampler};
use super::hardware::Hardware;
use crate::event::Pid;
use crate::os::Memory;
use crate::stack::Predictor;

/// A predictor is meant to stay armed, and a program that does real work between its hits stays well within this. The
/// limit is for one that reads the word in a tight loop, or has put other data where it used to be.
const PREDICTOR_ALLOWANCE: Allowance =
    Allowance { share: 0.3, capacity: Duration::from_secs(1), resume_balance: Duration::from_millis(100) };

/// The watchpoints of a thread whose task counter is known. Dropping this removes them.
pub struct ThreadWatchpoints {
    thread: Pid,
    /// The counter's address, and the hits that have been charged so far.
    charged: WatchedThread,
    /// `None` keeps the counter armed whatever it costs, which makes a predictor needless.
    sampler: Option<Sampler>,
    counter_link: Option<PerfEventLink>,
    predictor: Option<Predictor>,
    predictor_budget: Budget,
    predictor_link: Option<PerfEventLink>,
}

impl ThreadWatchpoints {
    pub fn new(thread: Pid, counter: u64, sampler: Option<Sampler>, hardware: &mut Hardware) -> Result<Self> {
        hardware.register(thread, counter)?;
        Ok(Self {
            thread,
            charged: WatchedThread { counter, ..WatchedThread::default() },
            sampler,
            counter_link: None,
            predictor: None,
            predictor_budget: Budget::new(PREDICTOR_ALLOWANCE, Instant::now()),
            predictor_link: None,
        })
    }

    pub fn counter(&self) -> u64 {
        self.charged.counter
    }

    pub fn lacks_predictor(&self) -> bool {
        self.predictor.is_none()
    }

    pub fn set_predictor(&mut self, predictor: Option<Predictor>) {
        self.predictor = predictor;
        self.predictor_link = None;
    }

    /// Drops the predictor if the garbage collector has moved it, and returns whether it has.
    pub fn drop_moved_predictor(&mut self, memory: &Memory) -> bool {
        let has_moved = self.predictor.is_some_and(|predictor| predictor.has_moved(memory));
        if has_moved {
            log::debug!("{}: the predictor has moved", self.thread);
            self.set_predictor(None);
        }
        has_moved
    }

    pub fn request_sampling(&mut self, until: Instant) {
        if let Some(sampler) = &mut self.sampler {
            sampler.request(until);
        }
    }

    /// Charges the latest hits to the budgets, and arms or disarms each watchpoint accordingly.
    pub fn update(&mut self, hardware: &Hardware, now: Instant) -> Result<()> {
        let total = hardware.hits(self.thread).unwrap_or(self.charged);
        let before = std::mem::replace(&mut self.charged, total);
        let counter_hits = total.counter_hits.saturating_sub(before.counter_hits);
        let predictor_hits = total.predictor_hits.saturating_sub(before.predictor_hits);

        let arms_counter = self.sampler.as_mut().is_none_or(|sampler| sampler.spend(counter_hits, now));
        let arms_predictor = self.predictor_budget.spend(predictor_hits, now) && self.sampler.is_some();
        let counter = arms_counter.then_some(total.counter);
        let predictor = self.predictor.filter(|_| arms_predictor).map(|predictor| predictor.address);

        let thread = self.thread;
        let set = |link: &mut Option<PerfEventLink>, address: Option<u64>, access, name: &str| -> Result<()> {
            if link.is_some() != address.is_some() {
                *link = address.map(|address| hardware.watch(thread, address, access)).transpose()?;
                log::debug!("{thread}: the {name} is {}", if link.is_some() { "watched" } else { "no longer watched" });
            }
            Ok(())
        };
        let counter = set(&mut self.counter_link, counter, PerfBreakpointType::Write, "task counter");
        // x86 has no watchpoint for reads alone.
        counter.and(set(&mut self.predictor_link, predictor, PerfBreakpointType::ReadWrite, "predictor"))
    }
}
