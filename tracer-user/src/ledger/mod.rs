//! The ledger: the state of the traced processes, as the events so far have left it.
//!
//! The ledger mirrors the kernel's descriptor tables, inotify watches and process tree. Each descriptor, watch or child
//! process that is acquired during the trace is *charged* to a *site*, the line of source that acquired it, and is a
//! *member* of that site until it is released. The analysis reads the ledger to decide which sites leak.
//!
//! The ledger is pure: it does no I/O, reads no clock and knows no platform, so replaying a recording gives the same
//! ledger as the trace did. It accepts any sequence of events, because events get lost and recordings get edited.
//! Whatever comes, this invariant holds for each stack of each site: `opened - closed` is the number of its members.
//!
//! Fields are public so that later stages can read them, and so that `recording::checkpoint` can save and restore them.
//! Only [`Ledger::apply`] should change them.

mod activity;
pub mod bounds;
mod compaction;
mod failures;
mod gaps;
mod lifecycle;
#[cfg(test)]
pub mod model;
mod orphans;
mod pairs;
mod processes;
mod references;
mod sites;
mod tables;
mod time_series;

use std::collections::BTreeSet;
use std::time::SystemTime;

pub use compaction::CompactionSchedule;
pub use failures::{ClosedDescriptor, FailedCalls, Failures};
pub use gaps::Gaps;
pub use processes::{Orphaning, Process, Processes, ReceivedSignal, Spawn, State};
pub use sites::{
    Activity, Charge, Connection, Departed, History, Lifetimes, Member, Release, Site, SiteIndex, SiteStack, Sites,
    Stacks, Subject,
};
pub use tables::{Entry, InstanceId, LastChange, OlderActivity, Origin, Table, Tables, Watch, WatchList, Watches};
pub use time_series::TimeSeries;

use crate::event::{
    Attempt, Cleanup, Event, Fact, Failure, Kind, Pid, Resource, TableChange, TableId, Terminals, Text, Time,
};

/// A Go program chooses the text of its own version, so the number of different versions needs a bound.
const MAX_RUNTIMES: usize = 16;

#[derive(Default)]
pub struct Ledger {
    /// The name of the backend. It is empty until the first event.
    pub backend: Text,
    /// The machine that the trace ran on. It is None in a redacted trace, and in an early recording.
    pub host: Option<Text>,
    /// An early recording has neither this nor the runtimes.
    pub fdtrace_version: Option<Text>,
    pub runtimes: BTreeSet<Text>,
    pub has_async_stacks: bool,
    /// Whether the source compares snapshots, and so misses what is brief.
    pub is_sampled: bool,
    /// The wall clock at time zero.
    pub time_zero: Option<SystemTime>,
    /// When the trace began.
    pub start: Time,
    /// When the trace of the present targets began. It differs from `start` after a restart.
    pub run_start: Time,
    pub restarts: u64,
    /// When the user set the mark, to ask what is left open from then on.
    pub mark: Option<Time>,
    /// The time of the latest event.
    pub now: Time,
    pub watch_limit: Option<u64>,
    pub inotify_instance_limit: Option<u64>,
    /// A spawn fails once a descriptor that it passes on has a number this high.
    pub spawn_ceiling: Option<u64>,
    pub terminals: Option<Terminals>,
    pub gaps: Gaps,
    pub sites: Sites,
    pub processes: Processes,
    pub failures: Failures,
    pub tables: Tables,
}

impl Ledger {
    /// The main descriptor table of `process`. Some of its threads may have others.
    pub fn table_of(&self, process: &Process) -> Option<&Table> {
        self.tables.get(*process.tables.first()?)
    }

    pub fn apply(&mut self, Event { at, fact }: Event) {
        self.now = self.now.max(at);
        match fact {
            Fact::Began { .. } if self.time_zero.is_some() => self.restart(at),
            Fact::Began { backend, clock, async_stacks, is_sampled } => {
                self.backend = backend;
                self.has_async_stacks = async_stacks;
                self.is_sampled = is_sampled;
                // A time before the epoch could not be saved in a checkpoint.
                self.time_zero = clock.checked_sub(at).map(|zero| zero.max(SystemTime::UNIX_EPOCH));
                self.start = at;
                self.run_start = at;
            }
            Fact::Tracer { host, version } => {
                self.host = host;
                self.fdtrace_version = Some(version);
            }
            Fact::Runtime(runtime) if self.runtimes.len() < MAX_RUNTIMES => {
                self.runtimes.insert(runtime);
            }
            Fact::Runtime(_) | Fact::Tick => {}
            Fact::Mark { is_set } => self.mark = is_set.then_some(at),
            Fact::Stack(id, stack) => self.sites.stacks.define(id, *stack),
            Fact::StacksRetired(ids) => self.sites.stacks.retire(ids),
            Fact::Compact => self.compact(),
            Fact::Table(table, change) => self.change_table(table, change, at),
            Fact::Process(pid, change) => self.change_process(pid, change, at),
            Fact::Failed(failure) => self.add_failure(*failure),
            Fact::WatchLimits { watches, instances } => {
                self.watch_limit = Some(watches);
                self.inotify_instance_limit = Some(instances);
            }
            Fact::SpawnCeiling(ceiling) => self.spawn_ceiling = Some(ceiling),
            Fact::Released { resource, stack, lifetime, count, age } => {
                let opened_at = age.map(|age| at.saturating_sub(age));
                self.sites.add_released(resource, stack, lifetime, bounds::event_count(count), opened_at, at);
            }
            Fact::Terminals(terminals) => self.terminals = Some(terminals),
            Fact::Collected { stack, count } => {
                self.sites.add_collected(stack, bounds::event_count(count), self.is_sampled, at);
            }
            Fact::Paired(pairs) => self.add_pairs(&pairs, at),
            Fact::Activity(sample) => self.record_activity(*sample, at),
            Fact::Gap(gap) => self.gaps.add(gap),
        }
    }

    fn change_table(&mut self, id: TableId, change: TableChange, at: Time) {
        match change {
            TableChange::Unshared { from, pid, is_main, leaves_old } => {
                if leaves_old {
                    self.tables.unshare_and_leave(id, from, pid, at, &mut self.sites);
                } else {
                    self.tables.unshare(id, from, pid, at, &mut self.sites);
                }
                if let Some(process) = self.processes.get_mut(pid) {
                    if leaves_old {
                        process.tables.retain(|&table| table != from);
                    }
                    let position = if is_main { 0 } else { process.tables.len() };
                    process.tables.insert(position, id);
                }
            }
            // What the runtime closes on its way out is what the program had left open.
            TableChange::Closed { stack, .. } | TableChange::WatchRemoved { stack, .. }
                if self.sites.stacks.cleanup(stack) == Some(Cleanup::Shutdown) =>
            {
                self.tables.begin_shutdown(id, at);
            }
            change => self.gaps.corrected_descriptors += self.tables.change(id, change, at, &mut self.sites),
        }
        self.tables.record_size(id, at.max(self.run_start));
    }

    fn add_failure(&mut self, failure: Failure) {
        let stacks = &self.sites.stacks;
        let closed_before = match &failure.attempt {
            &Attempt::Close { table, fd } => {
                let close = self.tables.get(table).and_then(|table| table.last_close(fd));
                close.map(|close| ClosedDescriptor::seen_in_table(close, stacks))
            }
            Attempt::CloseAgain(close) => Some(ClosedDescriptor::seen_by_hook(close, stacks)),
            &Attempt::Acquire { resource, .. } => {
                if failures::is_exhaustion(resource, &failure.errno)
                    && let Some(process) = self.processes.get_mut(failure.pid)
                {
                    process.exhausted.insert(resource);
                }
                None
            }
        };
        self.failures.add(failure, closed_before, stacks);
    }

    /// The system's limit on `resource`, for a process that has this `descriptor_limit`.
    pub fn limit_on(&self, resource: Resource, descriptor_limit: Option<u64>) -> Option<u64> {
        match resource {
            Resource::Descriptor => descriptor_limit,
            Resource::Watch => self.watch_limit,
            Resource::Process => None,
        }
    }

    /// Only macOS has a ceiling for spawns.
    pub fn is_of_macos(&self) -> bool {
        self.spawn_ceiling.is_some()
    }

    /// How long the trace has run.
    pub fn length(&self) -> Time {
        self.now.saturating_sub(self.start)
    }

    /// The wall clock at the trace's time `at`.
    pub fn wall_time(&self, at: Time) -> Option<SystemTime> {
        self.time_zero?.checked_add(at)
    }

    /// How long before the latest event `time` was.
    pub fn age_of(&self, time: SystemTime) -> Option<Time> {
        Some(self.wall_time(self.now)?.duration_since(time).unwrap_or_default())
    }

    /// The members of each site, in the order of `Sites::all`.
    pub fn members(&self) -> Vec<Vec<Member>> {
        let mut by_site = vec![Vec::new(); self.sites.all().len()];
        for member in self.tables.members().chain(self.processes.members()) {
            by_site[member.charge.site.0].push(member);
        }
        by_site
    }

    /// The kind of each thing from before the trace that `holder` has released, and when it did so.
    pub fn releases_of_older(&self, holder: Pid) -> impl Iterator<Item = (Kind, Time)> {
        let process = self.processes.get(holder);
        let children = process.into_iter().flat_map(|process| &process.older_children_reaped);
        let tables = process.into_iter().flat_map(|process| &process.tables).filter_map(|&id| self.tables.get(id));
        let children = children.map(|&at| (Kind::Process, at));
        children.chain(tables.flat_map(|table| table.older_released.iter().copied()))
    }
}
