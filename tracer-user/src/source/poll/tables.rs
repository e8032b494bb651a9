//! Schedules the snapshots of the descriptor tables, and turns them into events.
//!
//! Listing a table costs time in proportion to its size. So each table is listed only as often as keeps the total cost
//! to a small share of one core, and the targets come before their descendants.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::inherited_fds::InheritedFds;
use super::snapshot::Snapshot;
use crate::event::{Fact, Gap, Pid, Relation, TableId, Time};
use crate::hook::TableSnapshot;
use crate::os::clock::thread_time;
use crate::source::session::Context;

const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// A target's interval is this many times the processor time of its last snapshot. A descendant's is also multiplied by the
/// number of processes, so that all descendants together cost no more than one target.
const INTERVAL_FACTOR: u32 = 6;
/// A new child is first listed after this long. Before its exec it still has everything that its parent has.
const EXEC_DELAY: Duration = Duration::from_millis(100);
/// Once a round has taken this long, the remaining descendants wait for the next.
const ROUND_BUDGET: Duration = Duration::from_millis(20);
/// A round lists at least this many tables, so that one slow target cannot starve the descendants.
const MIN_TABLES_PER_ROUND: usize = 2;

struct Followed {
    table: TableId,
    is_target: bool,
    /// This is None once the first snapshot has been applied.
    inherited: Option<InheritedFds>,
    snapshot: Snapshot,
    next_snapshot: Time,
}

#[derive(Default)]
pub struct Tables {
    followed: BTreeMap<Pid, Followed>,
    last_table_id: u64,
    longest_interval: Duration,
}

impl Tables {
    pub fn follow(&mut self, pid: Pid, relation: Relation, inherited: InheritedFds, now: Time) -> TableId {
        self.last_table_id += 1;
        let table = TableId(self.last_table_id);
        let followed = Followed {
            table,
            is_target: relation == Relation::Target,
            next_snapshot: if let InheritedFds::FromParent { .. } = inherited { now + EXEC_DELAY } else { Time::ZERO },
            inherited: Some(inherited),
            snapshot: Snapshot::default(),
        };
        self.followed.insert(pid, followed);
        table
    }

    pub fn inherited_from(&self, parent: Pid) -> InheritedFds {
        let parent = self.followed.get(&parent);
        InheritedFds::FromParent {
            table: parent.map(|parent| parent.table),
            listing: parent.map(|parent| parent.snapshot.listing.clone()).unwrap_or_default(),
        }
    }

    pub fn is_following(&self, pid: Pid) -> bool {
        self.followed.contains_key(&pid)
    }

    pub fn unfollow(&mut self, pid: Pid) -> Option<TableId> {
        self.followed.remove(&pid).map(|followed| followed.table)
    }

    pub fn all(&self) -> impl Iterator<Item = (Pid, TableId)> {
        self.followed.iter().map(|(&pid, followed)| (pid, followed.table))
    }

    /// The longest time for which a target's table went unlisted.
    pub fn longest_interval(&self) -> Duration {
        self.longest_interval.max(MIN_INTERVAL)
    }

    pub fn snapshot_all(&mut self, context: &mut Context) {
        context.system.begin_round();
        for pid in self.due_by(Time::MAX) {
            self.snapshot(context, pid, &|| false);
        }
    }

    /// Lists the tables whose turn has come. A snapshot is discarded if, by its end, the process `is_shutting_down`.
    pub fn snapshot_due(&mut self, context: &mut Context, is_shutting_down: &dyn Fn() -> bool) {
        let began = context.clock.now();
        context.system.begin_round();
        for (index, pid) in self.due_by(began).into_iter().enumerate() {
            let is_over_budget = index >= MIN_TABLES_PER_ROUND && context.clock.now() > began + ROUND_BUDGET;
            if is_over_budget && !self.followed[&pid].is_target {
                break;
            }
            self.snapshot(context, pid, is_shutting_down);
        }
    }

    /// The targets come first, and then the processes that have waited longest.
    fn due_by(&self, time: Time) -> Vec<Pid> {
        let mut due: Vec<_> = self.followed.iter().filter(|(_, followed)| followed.next_snapshot <= time).collect();
        due.sort_by_key(|(_, followed)| (!followed.is_target, followed.next_snapshot));
        due.into_iter().map(|(&pid, _)| pid).collect()
    }

    fn snapshot(&mut self, context: &mut Context, pid: Pid, is_shutting_down: &dyn Fn() -> bool) {
        let result = self.try_snapshot(context, pid, is_shutting_down);
        if result.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) && context.system.is_running(pid) {
            context.events.push_gap(Gap::ListingDenied { pid });
        }
    }

    fn try_snapshot(&mut self, context: &mut Context, pid: Pid, is_shutting_down: &dyn Fn() -> bool) -> io::Result<()> {
        let process_count = self.followed.len() as u32;
        let followed = self.followed.get_mut(&pid).ok_or(ErrorKind::NotFound)?;
        let began = context.clock.now();
        // Elapsed time would include waiting for a processor, and would give a busy machine long intervals.
        let time_before = thread_time();
        let snapshot = Snapshot::take(&*context.system, pid, &followed.snapshot);
        let cost = thread_time().saturating_sub(time_before);
        let ended = context.clock.now();

        let factor = if followed.is_target { INTERVAL_FACTOR } else { INTERVAL_FACTOR * process_count };
        let interval = MIN_INTERVAL.max(cost * factor);
        followed.next_snapshot = ended + interval;
        if followed.is_target {
            self.longest_interval = self.longest_interval.max(interval).max(ended - began);
        }

        let snapshot = snapshot?;
        if is_shutting_down() {
            return Ok(());
        }
        context.hook.discover(pid, Some(&snapshot.listing), &mut context.events);
        // An exiting runtime closes what the program has leaked, so its last snapshot before that has to stand.
        if context.hook.is_exiting(pid) && followed.inherited.is_none() {
            return Ok(());
        }
        let inherited = followed.inherited.take();
        for change in snapshot.changes_from(&followed.snapshot, inherited.as_ref()) {
            context.events.push(began, Fact::Table(followed.table, change));
        }
        let for_hook = TableSnapshot {
            listing: &snapshot.listing,
            watches: &snapshot.watches,
            began,
            ended,
            is_from_attach: matches!(inherited, Some(InheritedFds::All)),
            has_socket_inodes: context.system.has_socket_inodes(),
        };
        context.hook.attribute(pid, followed.table, &for_hook, &mut context.events);
        followed.snapshot = snapshot;
        Ok(())
    }
}
