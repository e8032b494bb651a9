//! All the descriptor tables, and which processes use them.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::sites::{Member, Sites, Subject};
use super::table::{Books, Origin, Table};
use super::watches::{InstanceId, Watches};
use crate::event::{Fd, Kind, Pid, TableChange, TableId, Time};

/// A process that lives on after this only embeds the runtime, and a listing puts its table right.
const LONGEST_SHUTDOWN: Time = Time::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
pub struct Tables {
    /// Oldest first, so that a parent comes before the children that share its watches.
    tables: BTreeMap<TableId, Table>,
    pub watches: Watches,
}

impl Tables {
    pub fn get(&self, id: TableId) -> Option<&Table> {
        self.tables.get(&id)
    }

    pub(super) fn get_or_create(&mut self, id: TableId) -> &mut Table {
        self.tables.entry(id).or_default()
    }

    /// Returns how many descriptors had to be corrected.
    pub(super) fn change(&mut self, id: TableId, change: TableChange, at: Time, sites: &mut Sites) -> u64 {
        let books = &mut Books { sites, watches: &mut self.watches, at };
        if let TableChange::Inherited { from } = change {
            let copy = self.tables.get(&from).map(|table| table.inherited_copy(books));
            self.tables.insert(id, copy.unwrap_or_default());
            return 0;
        }
        let original = match &change {
            TableChange::Copied { fd, description, from: Some(from) } => {
                let entry = self.tables.get(from).and_then(|parent| parent.entries.get(fd));
                entry.filter(|entry| entry.description.is_same_file(description)).map(|entry| entry.origin)
            }
            _ => None,
        };
        let Some(table) = self.tables.get_mut(&id).filter(|table| !table.is_frozen) else { return 0 };
        let is_shutting_down = table.shutdown.is_some_and(|began| at < began + LONGEST_SHUTDOWN);
        if is_shutting_down && !matches!(change, TableChange::Described { .. } | TableChange::Dropped) {
            return 0;
        }
        let instance = |table: &Table, fd: Fd| table.entries.get(&fd).and_then(|entry| entry.instance);
        match change {
            TableChange::Found { fd, description } => {
                table.count_at_start += 1;
                table.insert(fd, description, Origin::OlderThanTrace(None), books);
            }
            TableChange::Opened { fd, description, copy_of, stack } => {
                table.open(fd, description, copy_of, stack, books)
            }
            TableChange::Described { fd, description } => table.describe(fd, &description, books),
            TableChange::Attributed { fd, provenance } => table.attribute(fd, provenance, books),
            TableChange::Annotated { fd, stack } => table.annotate(fd, stack),
            TableChange::Copied { fd, description, .. } => {
                let origin =
                    Origin::Inherited { site: original.and_then(Origin::site), is_unasked: original.is_some() };
                table.inherit(fd, description, origin, books);
            }
            TableChange::Closed { first, last, stack } => table.close_range(first, last, stack, books),
            TableChange::Narrowed { open } => table.narrow(&open, books),
            TableChange::Listed(listing) => return table.reconcile(&listing, books),
            TableChange::Dropped => self.tables.remove(&id).into_iter().for_each(|table| table.discard(books)),
            TableChange::WatchFound { fd, number } => books.watches.found(instance(table, fd), number),
            TableChange::WatchAdded { fd, number, path, stack } => {
                if let Some(instance) = instance(table, fd) {
                    books.watches.add(instance, number, path, stack, books.sites, at);
                }
            }
            TableChange::WatchAttributed { fd, number, path, provenance } => {
                if let Some(instance) = instance(table, fd) {
                    books.watches.withdraw(instance, number, books.sites, at);
                    books.watches.add(instance, number, path, provenance.stack, books.sites, provenance.since);
                }
            }
            TableChange::WatchRemoved { fd, number, .. } => {
                instance(table, fd).into_iter().for_each(|instance| remove_watch(table, instance, number, books));
            }
            TableChange::WatchesListed { fd, since, numbers } => {
                if let Some(instance) = instance(table, fd) {
                    let gone = books.watches.missing_from(instance, &numbers, since);
                    gone.into_iter().for_each(|number| remove_watch(table, instance, number, books));
                }
            }
            TableChange::Inherited { .. } | TableChange::Unshared { .. } => {}
        }
        0
    }

    pub(super) fn sample(&mut self, id: TableId, at: Time) {
        if let Some(table) = self.tables.get_mut(&id) {
            table.counts.note(at, table.entries.len());
        }
    }

    pub(super) fn begin_shutdown(&mut self, id: TableId, at: Time) {
        self.tables.entry(id).and_modify(|table| table.shutdown = Some(at));
    }

    /// Gives a thread of `pid` a copy of `from`.
    pub(super) fn unshare(
        &mut self,
        id: TableId,
        from: TableId,
        pid: Pid,
        leaves_old: bool,
        at: Time,
        sites: &mut Sites,
    ) {
        let is_only_user = self.get(from).is_some_and(|table| table.users.iter().all(|&user| user == pid));
        if leaves_old && is_only_user {
            self.tables.remove(&from).and_then(|table| self.tables.insert(id, table));
        } else {
            self.change(id, TableChange::Inherited { from }, at, sites);
            if leaves_old {
                self.leave(from, pid, at, sites);
            }
        }
        self.get_or_create(id).users.insert(pid);
    }

    /// `pid` is done with the table, which closes with its last user.
    pub(super) fn leave(&mut self, id: TableId, pid: Pid, at: Time, sites: &mut Sites) {
        if self.tables.get_mut(&id).is_some_and(|table| table.users.remove(&pid) && table.users.is_empty()) {
            self.change(id, TableChange::Dropped, at, sites);
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        let mut seen = FxHashSet::default();
        self.tables.values().flat_map(move |table| self.members_of(table, |instance, _| seen.insert(instance)))
    }

    /// What the table's own process opened, without the watches that it only inherited.
    pub(super) fn own_members(&self, table: &Table) -> Vec<Member> {
        let mut seen = FxHashSet::default();
        self.members_of(table, |instance, origin| !matches!(origin, Origin::Inherited { .. }) && seen.insert(instance))
    }

    fn members_of(&self, table: &Table, mut has_watches_here: impl FnMut(InstanceId, Origin) -> bool) -> Vec<Member> {
        let holder = table.users.first().copied().unwrap_or_default();
        let mut members = Vec::new();
        for entry in table.entries.values() {
            if let Origin::Opened(charge) = entry.origin {
                members.push(Member { charge, holder, subject: Subject::Descriptor(entry.description.clone()) });
            }
            if let Some(instance) = entry.instance.filter(|&instance| has_watches_here(instance, entry.origin)) {
                members.extend(self.watches.members(instance, holder));
            }
        }
        members
    }

    /// How many of the table's watches are older than the trace.
    pub fn older_watches(&self, table: &Table) -> usize {
        let older = table.entries.values().filter(|entry| matches!(entry.origin, Origin::OlderThanTrace(_)));
        older.filter_map(|entry| entry.instance).map(|instance| self.watches.older_count(instance)).sum()
    }
}

fn remove_watch(table: &mut Table, instance: InstanceId, number: i32, books: &mut Books<'_>) {
    if books.watches.remove(instance, number, books.sites, books.at) {
        table.older_released.push((Kind::Watch, books.at));
    }
}
