//! Gathers the evidence of use that tells a leak from a filling pool, in the same way for every backend.
//!
//! No backend sees reads and writes, which would cost the target too much. So the sampler learns what is open from the
//! delivered events, and asks the system about it now and then. Like a snapshot, such a sample is held back until the
//! backend's events have passed its time, and whatever has been closed by then is cut out of it.

mod children;
mod descriptor;
mod tables;
#[cfg(test)]
mod tests;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use super::listing::MAX_EVENT_SKEW;
use super::live_processes::LiveProcesses;
use crate::event::{ActivitySample, Event, Fact, Pid, Time, WatchId};
use crate::os::System;
use crate::os::clock::{Clock, thread_time};
use children::Children;
use tables::{Finding, Tables};
use watches::NewWatches;

const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// The interval is this many times the processor time of the last sample, which keeps the cost to 2% of one core.
const INTERVAL_FACTOR: u32 = 50;
/// The interval also grows with what the last sample has found, so that a busy server's recording stays small.
const INTERVAL_PER_FINDING: Duration = Duration::from_millis(2);

pub struct ActivitySampler {
    system: Arc<dyn System>,
    clock: Clock,
    tables: Tables,
    children: Children,
    watches: NewWatches,
    held_back: Vec<PendingSample>,
    next_look: Time,
    has_taken_last_sample: bool,
    /// Ctrl-C reaches a launched command too, so what that does after the end is its shutdown.
    is_launch: bool,
}

struct PendingSample {
    began: Time,
    ended: Time,
    findings: Vec<Finding>,
    busy_processes: Vec<Pid>,
    watches_of_new_files: Vec<WatchId>,
}

impl ActivitySampler {
    pub fn new(system: Arc<dyn System>, clock: Clock, trace_start: Time, is_launch: bool) -> Self {
        Self {
            system,
            clock,
            tables: Tables::default(),
            children: Children::default(),
            watches: NewWatches::new(trace_start),
            held_back: Vec::new(),
            next_look: trace_start + MIN_INTERVAL,
            has_taken_last_sample: false,
            is_launch,
        }
    }

    /// Takes account of an event that is being delivered.
    pub fn update(&mut self, event: &Event) {
        match &event.fact {
            Fact::Table(table, change) => {
                self.tables.update(*table, change, event.at);
                self.watches.update(*table, change, event.at);
            }
            Fact::Process(pid, change) => self.children.update(*pid, change, event.at),
            Fact::Activity(sample) => {
                for activity in &sample.descriptors {
                    self.tables.check_delivered(activity);
                }
            }
            _ => {}
        }
    }

    pub fn sample_if_due(&mut self, live: &LiveProcesses) {
        let now = self.clock.now();
        if now < self.next_look || !self.held_back.is_empty() {
            return;
        }
        let time_before = thread_time();
        let sample = self.sample(live, now, None);
        let for_cost = thread_time().saturating_sub(time_before) * INTERVAL_FACTOR;
        let for_size = INTERVAL_PER_FINDING * (sample.findings.len() + sample.busy_processes.len()) as u32;
        self.next_look = now + MIN_INTERVAL.max(for_cost).max(for_size);
        self.held_back.push(sample);
    }

    /// Looks once more, just after the trace has ended at `end`. Further calls do nothing.
    pub fn take_last_sample(&mut self, live: &LiveProcesses, end: Time) {
        if !std::mem::replace(&mut self.has_taken_last_sample, true) {
            let sample = self.sample(live, self.clock.now(), self.is_launch.then_some(end));
            self.held_back.push(sample);
        }
    }

    fn sample(&mut self, live: &LiveProcesses, began: Time, shutdown: Option<Time>) -> PendingSample {
        let system = &*self.system;
        let holders = live.traced().map(|(pid, table)| (table, pid)).collect();
        let (findings, own_sockets) = self.tables.sample(system, &holders, began, shutdown);
        let busy_processes = self.children.sample(system, &own_sockets, began, shutdown);
        let watches_of_new_files = self.watches.sample(system, self.clock, &holders);
        PendingSample { began, ended: self.clock.now(), findings, busy_processes, watches_of_new_files }
    }

    /// Returns the events of the samples that the backend's events have passed by reaching `through`.
    /// None of them is dated after `end`.
    pub fn take_ready(&mut self, through: Time, end: Option<Time>) -> Vec<Event> {
        let mut events = Vec::new();
        for pending in self.held_back.extract_if(.., |pending| pending.ended + MAX_EVENT_SKEW <= through) {
            let at = end.map_or(pending.began, |end| end.min(pending.began));
            let PendingSample { busy_processes, watches_of_new_files, .. } = pending;
            let mut sample = ActivitySample { descriptors: Vec::new(), busy_processes, watches_of_new_files };
            // A socket that is closed after the end causes no event, and would seem to have been reset. So a late sample
            // changes no description.
            let is_in_trace = end.is_none_or(|end| pending.ended + MAX_EVENT_SKEW <= end);
            for finding in &pending.findings {
                sample.descriptors.extend(self.tables.activity(finding, at));
                events.extend(
                    self.tables.new_description(finding).filter(|_| is_in_trace).map(|fact| Event { at, fact }),
                );
            }
            if sample != ActivitySample::default() {
                events.push(Event { at, fact: Fact::Activity(Box::new(sample)) });
            }
        }
        events
    }
}
