//! Descriptor tables, the process tree and per-site counts, as the events leave them.
//!
//! Pure: no I/O, no clock, no platform. Its fields are also a recording's checkpoint: see
//! docs/recording.md before you change one.

mod failures;
mod fold;
mod gaps;
mod history;
mod lifecycle;
mod processes;
mod samples;
mod sites;
mod table;
mod tables;
mod watches;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use failures::FailedCalls;
pub use gaps::Gaps;
pub use history::History;
pub use processes::{Process, ReceivedSignal, State};
pub use sites::{Departed, Member, Site, SiteStack, Subject};
pub use table::{Origin, Table};

use crate::event::{Attempt, Cleanup, Event, Fact, Failure, Kind, Pid, TableChange, TableId, Text, Time};
use failures::Failures;
use processes::Processes;
use sites::Sites;
use tables::Tables;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub backend: Text,
    pub has_async_stacks: bool,
    pub is_sampled: bool,
    /// The wall clock at time zero.
    origin: Option<SystemTime>,
    /// When the trace began.
    pub start: Time,
    /// When it began with the present targets.
    run_start: Time,
    pub restarts: u64,
    pub mark: Option<Time>,
    /// The time of the latest event.
    pub now: Time,
    pub watch_limit: Option<u64>,
    pub inotify_instance_limit: Option<u64>,
    pub spawn_ceiling: Option<u64>,
    pub gaps: Gaps,
    pub sites: Sites,
    pub processes: Processes,
    pub failures: Failures,
    pub tables: Tables,
}

impl Ledger {
    pub fn apply(&mut self, Event { at, fact }: Event) {
        self.now = self.now.max(at);
        match fact {
            Fact::Began { .. } if self.origin.is_some() => self.restart(at),
            Fact::Began { backend, clock, async_stacks, is_sampled } => {
                (self.backend, self.has_async_stacks, self.is_sampled) = (backend, async_stacks, is_sampled);
                (self.origin, self.start, self.run_start) = (clock.checked_sub(at), at, at);
            }
            Fact::Tick => {}
            Fact::Mark { is_set } => self.mark = is_set.then_some(at),
            Fact::Stack(id, stack) => self.sites.define_stack(id, *stack),
            Fact::Table(table, change) => self.change_table(table, change, at),
            Fact::Process(pid, change) => self.change_process(pid, change, at),
            Fact::Failed(failure) => self.fail(*failure),
            Fact::WatchLimits { watches, instances } => {
                (self.watch_limit, self.inotify_instance_limit) = (Some(watches), Some(instances));
            }
            Fact::SpawnCeiling(ceiling) => self.spawn_ceiling = Some(ceiling),
            Fact::Released { resource, stack, lifetime, count } => {
                self.sites.add_released(resource, stack, lifetime, count, at);
            }
            Fact::Gap(gap) => self.gaps.add(gap),
        }
    }

    fn change_table(&mut self, id: TableId, change: TableChange, at: Time) {
        match change {
            TableChange::Unshared { from, pid, is_main, leaves_old } => {
                self.tables.unshare(id, from, pid, leaves_old, at, &mut self.sites);
                if let Some(process) = self.processes.get_mut(pid) {
                    process.tables.retain(|&table| !(leaves_old && table == from));
                    process.tables.insert(if is_main { 0 } else { process.tables.len() }, id);
                }
            }
            // What the runtime closes on its way out is what the program had left open.
            TableChange::Closed { stack, .. } | TableChange::WatchRemoved { stack, .. }
                if self.sites.cleanup(stack) == Some(Cleanup::Shutdown) =>
            {
                self.tables.begin_shutdown(id, at);
            }
            change => self.gaps.corrected_descriptors += self.tables.change(id, change, at, &mut self.sites),
        }
        self.tables.sample(id, at.max(self.run_start));
    }

    fn fail(&mut self, failure: Failure) {
        let mut earlier_close = None;
        match failure.attempt {
            Attempt::Close { table, fd } => {
                earlier_close = self.tables.get(table).and_then(|table| table.last_close(fd));
            }
            Attempt::Acquire { resource, .. } => {
                if failures::is_exhaustion(resource, &failure.errno)
                    && let Some(process) = self.processes.get_mut(failure.pid)
                {
                    process.exhausted.insert(resource);
                }
            }
        }
        self.failures.add(failure, earlier_close, &self.sites);
    }

    /// Makes the look-up tables that a checkpoint leaves out.
    pub fn reindex(&mut self) {
        self.sites.reindex();
        self.failures.reindex();
    }

    /// How long the trace has run.
    pub fn length(&self) -> Time {
        self.now.saturating_sub(self.start)
    }

    /// Everything that counts as open, by site.
    pub fn members(&self) -> Vec<Vec<Member>> {
        let mut by_site = vec![Vec::new(); self.sites.all().len()];
        for member in self.tables.members().chain(self.processes.members()) {
            by_site[member.charge.site.0].push(member);
        }
        by_site
    }

    /// When `holder` released things that were older than the trace, by their kind.
    pub fn releases_of_older(&self, holder: Pid) -> impl Iterator<Item = (Kind, Time)> {
        let process = self.processes.get(holder);
        let children = process.into_iter().flat_map(|process| &process.older_children_reaped);
        let tables = process.into_iter().flat_map(|process| &process.tables).filter_map(|&id| self.tables.get(id));
        let children = children.map(|&at| (Kind::Process, at));
        children.chain(tables.flat_map(|table| table.older_released.iter().copied()))
    }
}
