//! All the descriptor tables: which processes use each, and which table an event is for.

mod entry;
mod older;
mod pools;
mod table;
mod watches;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use entry::Context;
pub use entry::{Entry, Origin};
pub use older::OlderActivity;
pub use table::{LastChange, Table};
pub use watches::{InstanceId, Watch, WatchList, Watches};

use super::bounds;
use super::sites::{Charge, Member, Sites, Subject};
use crate::event::{Description, Fd, Pairs, Pid, TableChange, TableId, Text, Time};

/// For this long after a language runtime began to shut down, its table ignores changes. A process that lives on after
/// that only embeds the runtime, and the next listing puts its table right.
const MAX_SHUTDOWN_TIME: Time = Time::from_secs(5);

/// Tables are kept apart from processes, as in the kernel: several processes can share one table, and a thread can have
/// its own. A table closes when its last user leaves it.
#[derive(Default)]
pub struct Tables {
    /// Ids rise, so a parent's table comes before those of the children that share its watches.
    tables: BTreeMap<TableId, Table>,
    pub watches: Watches,
}

impl Tables {
    /// Rebuilds what `all` gave. `watches` comes from `Watches::restore`.
    pub fn restore(tables: BTreeMap<TableId, Table>, mut watches: Watches) -> Self {
        for instance in tables.values().flat_map(|table| table.entries.values()).filter_map(|entry| entry.instance) {
            watches.add_reference(instance);
        }
        Self { tables, watches }
    }

    pub fn all(&self) -> &BTreeMap<TableId, Table> {
        &self.tables
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Table> {
        self.tables.values_mut()
    }

    pub fn get(&self, id: TableId) -> Option<&Table> {
        self.tables.get(&id)
    }

    pub(super) fn get_or_create(&mut self, id: TableId) -> &mut Table {
        self.tables.entry(id).or_default()
    }

    /// Applies any change but `Unshared`, and returns how many descriptors a listing had to correct.
    pub(super) fn change(&mut self, id: TableId, change: TableChange, at: Time, sites: &mut Sites) -> u64 {
        let mut parents_origin = None;
        match &change {
            TableChange::Inherited { from } => {
                self.copy(id, *from, at, sites);
                return 0;
            }
            TableChange::Copied { fd, description, from: Some(from) } => {
                parents_origin = self.origin_of(*from, *fd, description);
            }
            _ => {}
        }
        let Some(table) = self.tables.get_mut(&id).filter(|table| !table.is_frozen) else { return 0 };
        let is_shutting_down = table.shutdown.is_some_and(|began| at < began + MAX_SHUTDOWN_TIME);
        if is_shutting_down && !matches!(change, TableChange::Described { .. } | TableChange::Dropped) {
            return 0;
        }
        let context = &mut Context { sites, watches: &mut self.watches, holder: table.holder(), at };
        match change {
            TableChange::Found { fd, description } => table.add_older(fd, description, context),
            TableChange::OlderDescribed(details) => {
                table.older = Some(OlderActivity { details: *details, ..OlderActivity::default() });
            }
            TableChange::Opened { fd, description, copy_of, stack } => {
                table.open(fd, description, copy_of, stack, context);
            }
            TableChange::Described { fd, description } => table.describe(fd, &description, context),
            TableChange::Attributed { fd, provenance } => table.attribute(fd, provenance, context),
            TableChange::Used { fd, how, stack, since } => {
                if !table.has_changed_after(fd, at) {
                    context.at = since.map_or(at, |since| since.min(bounds::MAX_TIME));
                    table.record_use(fd, how, stack, context);
                }
            }
            TableChange::Annotated { fd, stack } => table.annotate(fd, stack),
            TableChange::Copied { fd, description, .. } => {
                let site = parents_origin.and_then(Origin::site);
                let origin = Origin::Inherited { site, is_incidental: parents_origin.is_some() };
                table.add_inherited(fd, description, origin, context);
            }
            TableChange::Closed { first, last, stack } => table.close_range(first, last, stack, context),
            TableChange::Narrowed { open } => table.narrow(&open, context),
            TableChange::Listed(listing) => return table.reconcile(&listing, context),
            TableChange::Dropped => {
                if let Some(table) = self.tables.remove(&id) {
                    table.discard(context);
                }
            }
            TableChange::WatchFound { fd, number } => {
                if let Some(instance) = table.instance_for_new_watch(fd, context) {
                    context.watches.add_older(instance, number, context.sites, at);
                }
            }
            TableChange::WatchAdded { fd, number, path, stack } => {
                if let Some(instance) = table.instance(fd) {
                    context.watches.add(instance, number, path, stack, context.sites, at);
                }
            }
            TableChange::WatchAttributed { fd, number, path, provenance } => {
                if let Some(instance) = table.instance_for_new_watch(fd, context) {
                    let added_at = bounds::acquired_at(provenance);
                    context.watches.withdraw(instance, number, context.sites, at);
                    context.watches.add(instance, number, path, provenance.stack, context.sites, added_at);
                }
            }
            TableChange::WatchRemoved { fd, number, .. } => {
                if let Some(instance) = table.instance(fd) {
                    table.remove_watch(instance, number, context);
                }
            }
            TableChange::WatchesListed { fd, since, numbers } => {
                if let Some(instance) = table.instance(fd) {
                    for number in context.watches.missing_from(instance, &numbers, since) {
                        table.remove_watch(instance, number, context);
                    }
                }
            }
            TableChange::Inherited { .. } | TableChange::Unshared { .. } => {}
        }
        0
    }

    pub(super) fn close_pairs(&mut self, pairs: &Pairs, sample: &Description, at: Time, sites: &mut Sites) {
        if let Some(table) = pairs.table.and_then(|id| self.tables.get_mut(&id)) {
            let context = &mut Context { sites, watches: &mut self.watches, holder: table.holder(), at };
            table.close_pairs(pairs, sample, context);
        }
    }

    /// The charge of the descriptor that has been open at `fd` since `time` or before.
    pub(super) fn charge_of_descriptor(
        &mut self,
        id: TableId,
        fd: Fd,
        time: Time,
    ) -> Option<(&mut Charge, &Description)> {
        let table = self.tables.get_mut(&id).filter(|table| !table.is_frozen && !table.has_changed_after(fd, time))?;
        let entry = table.entries.get_mut(&fd)?;
        match &mut entry.origin {
            Origin::Opened(charge) => Some((charge, &entry.description)),
            Origin::OlderThanTrace(_) | Origin::Inherited { .. } => None,
        }
    }

    /// Notes a use of `fd`, if that is older than the trace.
    pub(super) fn record_use_of_older(&mut self, id: TableId, fd: Fd) {
        if let Some(table) = self.tables.get_mut(&id)
            && table.entries.get(&fd).is_some_and(Entry::is_older_than_trace)
            && let Some(older) = &mut table.older
        {
            older.used.insert(fd);
        }
    }

    pub(super) fn charge_of_watch(&mut self, id: TableId, fd: Fd, number: i32) -> Option<&mut Charge> {
        let instance = self.get(id)?.instance(fd)?;
        self.watches.charge_of(instance, number)
    }

    /// The origin of `fd` in a table, if the file that is open there is the one that `description` is of.
    fn origin_of(&self, id: TableId, fd: Fd, description: &Description) -> Option<Origin> {
        let entry = self.get(id)?.entries.get(&fd)?;
        entry.description.is_same_file(description).then_some(entry.origin)
    }

    /// Starts the table `id` as a copy of `from`.
    fn copy(&mut self, id: TableId, from: TableId, at: Time, sites: &mut Sites) {
        let copy = self.tables.get(&from).map(|table| table.inherited_copy(&mut self.watches, at));
        self.insert(id, copy.unwrap_or_default(), at, sites);
    }

    fn insert(&mut self, id: TableId, table: Table, at: Time, sites: &mut Sites) {
        // No source reuses an id, but the counts have to stay right even if a recording does.
        if let Some(replaced) = self.tables.insert(id, table) {
            let context = &mut Context { sites, watches: &mut self.watches, holder: replaced.holder(), at };
            replaced.discard(context);
        }
    }

    /// Adds the present size of a table to its timeline.
    pub(super) fn record_size(&mut self, id: TableId, at: Time) {
        if let Some(table) = self.tables.get_mut(&id) {
            table.counts.record(at, table.entries.len());
        }
    }

    pub(super) fn begin_shutdown(&mut self, id: TableId, at: Time) {
        if let Some(table) = self.tables.get_mut(&id) {
            table.shutdown = Some(at);
        }
    }

    /// Gives a thread of `pid` the table `id`, as a copy of `from`.
    pub(super) fn unshare(&mut self, id: TableId, from: TableId, pid: Pid, at: Time, sites: &mut Sites) {
        self.copy(id, from, at, sites);
        self.get_or_create(id).users.insert(pid);
    }

    /// The same where no thread of `pid` goes on using `from`. If no other process does either, the table only changes
    /// its id, so that its descriptors keep their sites.
    pub(super) fn unshare_and_leave(&mut self, id: TableId, from: TableId, pid: Pid, at: Time, sites: &mut Sites) {
        if self.get(from).is_some_and(|table| table.has_no_user_but(pid))
            && let Some(table) = self.tables.remove(&from)
        {
            self.insert(id, table, at, sites);
        } else {
            self.copy(id, from, at, sites);
            self.leave(from, pid, at, sites);
        }
        self.get_or_create(id).users.insert(pid);
    }

    /// `pid` is done with the table, which closes if that was its last user.
    pub(super) fn leave(&mut self, id: TableId, pid: Pid, at: Time, sites: &mut Sites) {
        let Some(table) = self.tables.get_mut(&id) else { return };
        let was_user = table.users.remove(&pid);
        if was_user && table.users.is_empty() {
            self.change(id, TableChange::Dropped, at, sites);
        }
    }

    /// The members in all tables. The watches of a shared inotify instance go with the oldest table that has it.
    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        let mut seen = FxHashSet::default();
        self.tables.values().flat_map(move |table| {
            let includes_watches = |instance, _: Origin| seen.insert(instance);
            self.members_of(table, includes_watches)
        })
    }

    /// The members in one table, without the watches of inotify instances that it only inherited.
    pub(super) fn own_members(&self, table: &Table) -> Vec<Member> {
        let mut seen = FxHashSet::default();
        let includes_watches = |instance, origin| !matches!(origin, Origin::Inherited { .. }) && seen.insert(instance);
        self.members_of(table, includes_watches)
    }

    fn members_of(&self, table: &Table, mut includes_watches: impl FnMut(InstanceId, Origin) -> bool) -> Vec<Member> {
        let holder = table.holder();
        let mut members = Vec::new();
        for entry in table.entries.values() {
            if let Origin::Opened(charge) = entry.origin {
                let subject = Subject::Descriptor(entry.description.clone());
                members.push(Member { charge, holder, subject, connection: entry.connection });
            }
            if let Some(instance) = entry.instance
                && includes_watches(instance, entry.origin)
            {
                members.extend(self.watches.members(instance, holder));
            }
        }
        members
    }

    /// The path of each of the table's watches that is older than the trace. It is empty if it is not known.
    pub fn older_watch_paths(&self, table: &Table) -> Vec<Text> {
        let mut paths = Vec::new();
        for (fd, entry) in table.entries.iter().filter(|(_, entry)| entry.is_older_than_trace()) {
            let known = table.older.as_ref().and_then(|older| older.details.watch_paths.get(fd));
            let numbers = entry.instance.into_iter().flat_map(|instance| self.watches.older_numbers(instance));
            paths.extend(numbers.map(|number| known.and_then(|known| known.get(&number)).cloned().unwrap_or_default()));
        }
        paths
    }

    /// Whether the watches are the directory watchers of macOS, which belong to the hook's journal.
    pub fn has_directory_watchers(&self) -> bool {
        let mut entries = self.tables.values().flat_map(|table| table.entries.values());
        entries.any(|entry| entry.instance.is_some() && entry.description.is_journal())
    }

    /// How many of the table's watches are older than the trace.
    pub fn older_watches(&self, table: &Table) -> usize {
        let older = table.entries.values().filter(|entry| entry.is_older_than_trace());
        older.filter_map(|entry| entry.instance).map(|instance| self.watches.older_numbers(instance).count()).sum()
    }
}
