//! One descriptor table.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::samples::Samples;
use super::sites::{Charge, SiteIndex, Sites, Subject};
use super::watches::{InstanceId, Watches};
use crate::event::{Cleanup, Description, Fd, Kind, Pid, Provenance, StackId, TableListing, Text, Time};

/// Standard input, output and error are meant to be passed on.
const FIRST_PRIVATE_FD: Fd = 3;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Table {
    pub entries: BTreeMap<Fd, Entry>,
    pub users: BTreeSet<Pid>,
    /// How many entries it had when the trace began.
    pub count_at_start: usize,
    pub counts: Samples,
    /// When something older than the trace was released: a pool that turns over does that.
    pub(super) older_released: Vec<(Kind, Time)>,
    /// Its process has exited, and it stays as it was then.
    pub(super) is_frozen: bool,
    /// When the runtime began to close things on its way out. The table stays as it was then.
    pub(super) shutdown: Option<Time>,
    /// When it was last copied or narrowed. An earlier listing says nothing about it.
    pub(super) reshaped: Time,
    /// An open counts here too, as the close of whatever had the number before.
    last_closes: FxHashMap<Fd, Close>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub description: Arc<Description>,
    pub origin: Origin,
    pub(super) instance: Option<InstanceId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// With its stack, where the target has noted that.
    OlderThanTrace(Option<StackId>),
    Opened(Charge),
    /// A copy that counts for no site. `site` opened the original, unless that is older than the trace.
    Inherited {
        site: Option<SiteIndex>,
        is_unasked: bool,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Close {
    at: Time,
    was_open: bool,
    pub stack: Option<StackId>,
}

/// What a change to a table also touches.
pub(super) struct Books<'a> {
    pub sites: &'a mut Sites,
    pub watches: &'a mut Watches,
    pub at: Time,
}

impl Origin {
    pub fn site(self) -> Option<SiteIndex> {
        match self {
            Self::OlderThanTrace(_) => None,
            Self::Opened(charge) => Some(charge.site),
            Self::Inherited { site, .. } => site,
        }
    }
}

impl Entry {
    /// Whether a program got this copy at `fd` only because nobody set close-on-exec.
    pub fn is_unasked(&self, fd: Fd) -> bool {
        fd >= FIRST_PRIVATE_FD && matches!(self.origin, Origin::Inherited { is_unasked: true, .. })
    }
}

impl Table {
    /// The close that left `fd` free, if it was seen.
    pub(super) fn last_close(&self, fd: Fd) -> Option<Close> {
        self.last_closes.get(&fd).copied().filter(|close| close.was_open && !self.entries.contains_key(&fd))
    }

    /// Keeps the table as it is, unless another process goes on using it.
    pub(super) fn freeze_for(&mut self, pid: Pid) {
        self.is_frozen = self.users.iter().all(|&user| user == pid);
    }

    /// A copy in which nothing counts for a site.
    pub(super) fn inherited_copy(&self, books: &mut Books<'_>) -> Self {
        let copy = |(&fd, entry): (&Fd, &Entry)| {
            books.watches.share(entry.instance);
            (fd, Entry { origin: Origin::Inherited { site: entry.origin.site(), is_unasked: true }, ..entry.clone() })
        };
        Self { entries: self.entries.iter().map(copy).collect(), reshaped: books.at, ..Self::default() }
    }

    pub(super) fn insert(&mut self, fd: Fd, description: Arc<Description>, origin: Origin, books: &mut Books<'_>) {
        let instance = (description.kind == Kind::Inotify).then(|| books.watches.create());
        self.entries.insert(fd, Entry { description, origin, instance });
    }

    /// What the process has opened itself, or closed since it was listed, stays as it is.
    pub(super) fn inherit(&mut self, fd: Fd, description: Arc<Description>, origin: Origin, books: &mut Books<'_>) {
        if !self.entries.contains_key(&fd) && !self.has_changed(fd, books.at + Time::from_nanos(1)) {
            self.insert(fd, description, origin, books);
        }
    }

    pub(super) fn open(
        &mut self,
        fd: Fd,
        description: Arc<Description>,
        copy_of: Option<Fd>,
        stack: Option<StackId>,
        books: &mut Books<'_>,
    ) {
        let original = copy_of.and_then(|fd| self.entries.get(&fd)).filter(|it| it.description.may_be(&description));
        let instance = original.and_then(|original| original.instance);
        let description = match original {
            Some(original) if description.is_provisional => original.description.clone(),
            // A socket's original knows the addresses that it was given.
            Some(original) if description.socket.is_some() => Arc::new(original.description.refreshed(&description)),
            _ => description,
        };
        books.watches.share(instance);
        let close = Close { at: books.at, was_open: false, stack: None };
        self.last_closes.entry(fd).and_modify(|close| close.at = books.at).or_insert(close);
        let instance = instance.or_else(|| (description.kind == Kind::Inotify).then(|| books.watches.create()));
        let entry = Entry { description: description.clone(), origin: Origin::OlderThanTrace(None), instance };
        let entry = match self.entries.entry(fd) {
            btree_map::Entry::Vacant(free) => free.insert(entry),
            btree_map::Entry::Occupied(mut taken) => {
                let earlier = taken.insert(entry);
                // Unless it is replaced by a copy, the listing at the attach saw this very descriptor.
                let is_same = copy_of.is_none() && matches!(earlier.origin, Origin::OlderThanTrace(_));
                release(&earlier, None, (!is_same).then_some(&mut self.older_released), books);
                taken.into_mut()
            }
        };
        entry.origin = Origin::Opened(books.sites.charge(&Subject::Descriptor(description), stack, books.at));
    }

    pub(super) fn describe(&mut self, fd: Fd, newer: &Description, books: &mut Books<'_>) {
        let Some(entry) = self.entries.get_mut(&fd).filter(|entry| entry.description.may_be(newer)) else { return };
        if *entry.description != *newer {
            entry.description = Arc::new(entry.description.refreshed(newer));
        }
        if newer.kind == Kind::Inotify && entry.instance.is_none() {
            entry.instance = Some(books.watches.create());
        }
    }

    pub(super) fn attribute(&mut self, fd: Fd, provenance: Provenance, books: &mut Books<'_>) {
        let is_settled = !self.has_changed(fd, books.at + Time::from_nanos(1));
        let Some(entry) = self.entries.get_mut(&fd).filter(|_| is_settled) else { return };
        if let Origin::Opened(earlier) = entry.origin {
            books.sites.withdraw(earlier, books.at);
        }
        let subject = Subject::Descriptor(entry.description.clone());
        entry.origin = Origin::Opened(books.sites.charge(&subject, provenance.stack, provenance.since));
    }

    pub(super) fn annotate(&mut self, fd: Fd, stack: StackId) {
        if let Some(Entry { origin: Origin::OlderThanTrace(known), .. }) = self.entries.get_mut(&fd) {
            *known = Some(stack);
        }
    }

    fn has_changed(&self, fd: Fd, since: Time) -> bool {
        self.last_closes.get(&fd).is_some_and(|close| close.at >= since)
    }

    pub(super) fn close_range(&mut self, first: Fd, last: Fd, stack: Option<StackId>, books: &mut Books<'_>) {
        if first == last {
            return self.close(first, stack, books);
        }
        let closed: Vec<Fd> = self.entries.range(first..).map(|(&fd, _)| fd).take_while(|&fd| fd <= last).collect();
        closed.into_iter().for_each(|fd| self.close(fd, stack, books));
    }

    fn close(&mut self, fd: Fd, stack: Option<StackId>, books: &mut Books<'_>) {
        let close = self.last_closes.entry(fd).or_insert(Close { at: books.at, was_open: false, stack: None });
        close.at = books.at;
        let Some(entry) = self.entries.remove(&fd) else { return };
        (close.was_open, close.stack) = (true, stack);
        release(&entry, stack, Some(&mut self.older_released), books);
    }

    /// Makes the table hold exactly `open`, which is sorted.
    pub(super) fn narrow(&mut self, open: &[Fd], books: &mut Books<'_>) {
        for (_, entry) in self.entries.extract_if(.., |fd, _| open.binary_search(fd).is_err()) {
            write_off(&entry, books);
        }
        for &fd in open {
            let origin = Origin::Inherited { site: None, is_unasked: true };
            self.entries.entry(fd).or_insert_with(|| Entry { description: Arc::default(), origin, instance: None });
        }
        self.last_closes.clear();
        self.reshaped = books.at;
    }

    /// A child starts `program`, which inherits all that the child holds.
    pub(super) fn hand_over(&mut self, program: &Text, sites: &mut Sites, at: Time) {
        for (&fd, entry) in &mut self.entries {
            match entry.origin {
                // What a child sets up between fork and exec is meant for the program.
                Origin::Opened(charge) => {
                    sites.write_off(charge, at);
                    entry.origin = Origin::Inherited { site: Some(charge.site), is_unasked: false };
                }
                Origin::Inherited { site: Some(site), .. } if entry.is_unasked(fd) => {
                    sites.note_passed_on(site, program)
                }
                _ => {}
            }
        }
    }

    pub(super) fn discard(self, books: &mut Books<'_>) {
        self.entries.values().for_each(|entry| write_off(entry, books));
    }

    /// Brings the table into line with a listing, and returns how many entries were wrong.
    pub(super) fn reconcile(&mut self, listing: &TableListing, books: &mut Books<'_>) -> u64 {
        if self.is_frozen || self.reshaped >= listing.since {
            return 0;
        }
        let listed = &listing.descriptors;
        let unsettled: FxHashSet<Fd> = listing.unsettled.iter().copied().collect();
        let all: BTreeSet<Fd> = self.entries.keys().chain(listed.keys()).copied().collect();
        let mut corrected = 0;
        for fd in all.into_iter().filter(|fd| !unsettled.contains(fd)) {
            let (entry, real) = (self.entries.get(&fd), listed.get(&fd));
            if let (Some(entry), Some(real)) = (entry, real)
                && entry.description.is_same_file(real)
                && !(entry.description.is_provisional && self.has_changed(fd, listing.since))
            {
                self.describe(fd, real, books);
                continue;
            }
            if self.has_changed(fd, listing.since) {
                continue;
            }
            corrected += 1;
            if let Some(entry) = self.entries.remove(&fd) {
                if matches!(entry.origin, Origin::OlderThanTrace(_)) {
                    self.older_released.push((entry.description.kind, books.at));
                }
                write_off(&entry, books);
            }
            if let Some(real) = real {
                self.open(fd, Arc::clone(real), None, None, books);
            }
        }
        corrected
    }
}

/// The program has closed `entry`, from `stack`.
fn release(entry: &Entry, stack: Option<StackId>, older: Option<&mut Vec<(Kind, Time)>>, books: &mut Books<'_>) {
    match entry.origin {
        Origin::Opened(charge) if books.sites.cleanup(stack) == Some(Cleanup::Collector) => {
            books.sites.collect(charge, books.at);
        }
        Origin::Opened(charge) => books.sites.release(charge, books.at),
        Origin::OlderThanTrace(_) => older.into_iter().for_each(|it| it.push((entry.description.kind, books.at))),
        Origin::Inherited { .. } => {}
    }
    books.watches.unshare(entry.instance, books.sites, books.at);
}

fn write_off(entry: &Entry, books: &mut Books<'_>) {
    if let Origin::Opened(charge) = entry.origin {
        books.sites.write_off(charge, books.at);
    }
    books.watches.unshare(entry.instance, books.sites, books.at);
}
