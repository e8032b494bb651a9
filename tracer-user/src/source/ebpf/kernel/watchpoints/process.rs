//! Finds the threads of one process that schedule tasks, and the addresses to watch in each.
//!
//! A watchpoint belongs to one thread, and a new thread takes a while to set its addresses up. So each thread is
//! searched again and again, at growing intervals, until they are found. Most threads never have any, and a search
//! takes about a millisecond. Only a thread that is likely to run scripts is therefore searched often.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use super::budget::Sampler;
use super::hardware::Hardware;
use super::thread::ThreadWatchpoints;
use crate::event::{Gap, Pid};
use crate::os::Memory;
use crate::os::linux::process;
use crate::source::ebpf::translate::SeenThread;
use crate::stack::{TaskAddresses, WatchpointFinder};

/// How often the hits are counted, and a predictor is checked for having moved.
const UPDATE_INTERVAL: Duration = Duration::from_millis(20);
/// How often the threads are listed. The translator reports a new one sooner, if it makes an event loop.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);
/// How much of a thread's outer frames the finder is given.
const OUTER_STACK_BYTES: u64 = 32 * 1024;
/// A main thread that has no task counter at this age will not get one.
const MAX_STARTUP_TIME: Duration = Duration::from_secs(4);

/// The wait between two searches of a thread, which grows with the time since the first.
#[derive(Clone, Copy)]
struct Backoff {
    min_wait: Duration,
    share_of_age: f64,
}

const EAGER: Backoff = Backoff { min_wait: Duration::from_millis(1), share_of_age: 0.1 };
const PATIENT: Backoff = Backoff { min_wait: Duration::from_millis(100), share_of_age: 3.0 };

/// The watchpoints of one process.
pub struct ProcessWatchpoints {
    pid: Pid,
    memory: Memory,
    find: WatchpointFinder,
    /// Whether the task counters are watched all the time, and not only sampled.
    always: bool,
    attached: Instant,
    /// The end of the latest request for sampling.
    wanted_until: Option<Instant>,
    threads: BTreeMap<Pid, Thread>,
    next_listing: Instant,
    next_update: Instant,
    /// Why the kernel first refused a watchpoint.
    refusal: Option<String>,
}

struct Thread {
    outer_stack: Option<Range<u64>>,
    watchpoints: Option<ThreadWatchpoints>,
    backoff: Backoff,
    first_search: Instant,
    next_search: Instant,
}

impl Thread {
    fn new(backoff: Backoff, now: Instant) -> Self {
        Self { outer_stack: None, watchpoints: None, backoff, first_search: now, next_search: now }
    }

    fn restart_searches(&mut self, backoff: Backoff, now: Instant) {
        self.backoff = backoff;
        self.first_search = now;
        self.next_search = now;
    }

    fn needs_search(&self) -> bool {
        self.watchpoints.as_ref().is_none_or(ThreadWatchpoints::lacks_predictor)
    }
}

impl ProcessWatchpoints {
    /// Returns `None` if the process has exited.
    pub fn new(pid: Pid, find: WatchpointFinder, always: bool) -> Option<Self> {
        let now = Instant::now();
        Some(Self {
            pid,
            memory: Memory::of(pid).ok()?,
            find,
            always,
            attached: now,
            wanted_until: None,
            threads: BTreeMap::new(),
            next_listing: now,
            next_update: now,
            refusal: None,
        })
    }

    pub fn thread_seen(&mut self, seen: SeenThread) {
        let now = Instant::now();
        let thread = self.threads.entry(seen.thread).or_insert_with(|| Thread::new(PATIENT, now));
        if seen.makes_event_loop {
            thread.restart_searches(EAGER, now);
        }
        if thread.outer_stack.is_none() && seen.thread != self.pid {
            thread.outer_stack = Some(seen.stack_top.saturating_sub(OUTER_STACK_BYTES)..seen.stack_top);
            thread.next_search = now;
        }
    }

    pub fn request_sampling(&mut self, duration: Duration) {
        let now = Instant::now();
        self.wanted_until = Some(now + duration);
        self.next_update = now;
        for watchpoints in self.threads.values_mut().filter_map(|thread| thread.watchpoints.as_mut()) {
            watchpoints.request_sampling(now + duration);
        }
    }

    /// Does whatever is due, and returns when it should next be called.
    pub fn update(&mut self, hardware: &mut Hardware) -> Instant {
        let now = Instant::now();
        if now >= self.next_listing {
            self.next_listing = now + LISTING_INTERVAL;
            self.list_threads(hardware, now);
        }
        let is_update_due = now >= self.next_update;
        if is_update_due {
            self.next_update = now + UPDATE_INTERVAL;
        }
        let mut threads = std::mem::take(&mut self.threads);
        for (&id, thread) in &mut threads {
            if let Err(error) = self.update_thread(id, thread, is_update_due, hardware) {
                // Nothing is missed in a thread that has exited meanwhile.
                if process::live_thread(id) == Some(id) && self.refusal.is_none() {
                    log::debug!("{id}: {error:#}");
                    self.refusal = Some(error.root_cause().to_string());
                }
            }
        }
        self.threads = threads;
        let searches = self.threads.values().filter(|thread| thread.needs_search()).map(|thread| thread.next_search);
        searches.fold(self.next_update, Instant::min)
    }

    /// Says why the process has no watchpoints, unless it has had no use for them.
    pub fn gaps(&self) -> Vec<Gap> {
        if !self.always && self.wanted_until.is_none() {
            return Vec::new();
        }
        // Most other threads schedule no tasks, so only a main thread without a counter is worth a warning.
        let lacks_counter = self.threads.get(&self.pid).is_some_and(|main| main.watchpoints.is_none());
        match &self.refusal {
            Some(error) => vec![Gap::WatchpointRefused { error: error.as_str().into() }],
            None if lacks_counter && self.attached.elapsed() > MAX_STARTUP_TIME => {
                vec![Gap::AsyncIdsNotFound { pid: self.pid }]
            }
            None => Vec::new(),
        }
    }

    pub fn remove(self, hardware: &mut Hardware) {
        for (id, _) in self.threads.into_iter().filter(|(_, thread)| thread.watchpoints.is_some()) {
            hardware.unregister(id);
        }
    }

    fn list_threads(&mut self, hardware: &mut Hardware, now: Instant) {
        let live: BTreeSet<Pid> = process::threads(self.pid).into_iter().collect();
        for (id, _) in self.threads.extract_if(.., |id, _| !live.contains(id)) {
            hardware.unregister(id);
        }
        for id in live {
            self.threads.entry(id).or_insert_with(|| Thread::new(if id == self.pid { EAGER } else { PATIENT }, now));
        }
    }

    fn update_thread(
        &self,
        id: Pid,
        thread: &mut Thread,
        mut is_update_due: bool,
        hardware: &mut Hardware,
    ) -> anyhow::Result<()> {
        if is_update_due
            && let Some(watchpoints) = &mut thread.watchpoints
            && watchpoints.drop_moved_predictor(&self.memory)
        {
            thread.restart_searches(EAGER, Instant::now());
        }
        if thread.needs_search()
            && thread.next_search <= Instant::now()
            && let Some(addresses) = self.search(id, thread)
        {
            self.adopt(id, thread, addresses, hardware)?;
            is_update_due = true;
        }
        match &mut thread.watchpoints {
            Some(watchpoints) if is_update_due => watchpoints.update(hardware, Instant::now()),
            _ => Ok(()),
        }
    }

    fn search(&self, id: Pid, thread: &mut Thread) -> Option<TaskAddresses> {
        if thread.outer_stack.is_none() {
            let start = process::outer_stack(self.pid, id, OUTER_STACK_BYTES);
            thread.outer_stack = start.map(|start| start..start.saturating_add(OUTER_STACK_BYTES));
        }
        let found = thread.outer_stack.as_ref().and_then(|stack| (self.find)(Memory::of(self.pid).ok()?, stack));
        // The kernel shows no stack pointer for a thread that is running. Asking again costs little.
        let Backoff { min_wait, share_of_age } = if thread.outer_stack.is_some() { thread.backoff } else { EAGER };
        thread.next_search = Instant::now() + thread.first_search.elapsed().mul_f64(share_of_age).max(min_wait);
        found
    }

    fn adopt(&self, id: Pid, thread: &mut Thread, found: TaskAddresses, hardware: &mut Hardware) -> anyhow::Result<()> {
        if thread.watchpoints.as_ref().is_none_or(|watchpoints| watchpoints.counter() != found.counter) {
            let now = Instant::now();
            let sampler = (!self.always).then(|| Sampler::new(now));
            let watchpoints = ThreadWatchpoints::new(id, found.counter, sampler, hardware)?;
            // This comes after the step that can fail, or a lasting failure would repeat the search without a pause.
            thread.restart_searches(EAGER, now);
            let watchpoints = thread.watchpoints.insert(watchpoints);
            // A main thread starts from a snapshot of old objects. Those of any other thread are young at first, so the
            // collector soon moves its predictor, and the counter stands in until the new place has been found.
            if let Some(until) = self.wanted_until.or((id != self.pid).then_some(now)) {
                watchpoints.request_sampling(until);
            }
        }
        if let Some(watchpoints) = &mut thread.watchpoints {
            watchpoints.set_predictor(found.predictor);
        }
        Ok(())
    }
}
