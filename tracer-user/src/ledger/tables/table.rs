//! One descriptor table, and what each kind of event does to it.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::{Context, Entry, Origin};
use super::older::OlderActivity;
use super::pools;
use super::watches::{InstanceId, Watches};
use crate::event::{Description, Fd, Kind, Pairs, Pid, Provenance, Stack, StackId, TableListing, Text, Time, Use};
use crate::ledger::bounds;
use crate::ledger::sites::{Sites, Subject};
use crate::ledger::time_series::TimeSeries;

/// The ledger's copy of one of the kernel's descriptor tables.
///
/// Events are not its only input. Listings from the system and attributions from the hook describe the table as it was
/// a moment ago, and by the time they arrive, a number may have been closed and reused. So the table remembers when
/// each number last changed, and ignores any statement about a number that has changed since the statement was true.
#[derive(Debug, Default)]
pub struct Table {
    pub entries: BTreeMap<Fd, Entry>,
    /// The processes that share the table.
    pub users: BTreeSet<Pid>,
    /// How many entries the table had when the trace began.
    pub count_at_start: usize,
    /// The number of entries over time.
    pub counts: TimeSeries,
    /// The kind of each descriptor or watch from before the trace that was released, and when. A pool that renews
    /// itself does that, and the analysis must not take the replacements for a leak.
    pub older_released: Vec<(Kind, Time)>,
    /// This is None for a table that held little at the attach.
    pub older: Option<OlderActivity>,
    /// Whether the table belongs to a target that has exited. A frozen table ignores all changes.
    pub is_frozen: bool,
    /// When the language runtime last closed something on its way out. The table ignores changes for a while after.
    pub shutdown: Option<Time>,
    /// When the table was last copied or narrowed as a whole. A listing from before that says nothing about it.
    pub rebuilt_at: Time,
    pub last_changes: FxHashMap<Fd, LastChange>,
}

/// What last happened to one descriptor number.
#[derive(Clone, Debug, Default)]
pub struct LastChange {
    /// When the number was last opened or closed.
    pub at: Time,
    /// Whether an open descriptor with this number has been seen to close.
    pub was_closed: bool,
    /// The time of the latest such close.
    pub closed_at: Time,
    /// The stack of that close.
    pub close_stack: Option<StackId>,
    /// What the descriptor that it closed referred to.
    pub description: Option<Arc<Description>>,
    /// The stack that had opened that descriptor, as an index into `Stacks::all`.
    pub open_stack: Option<usize>,
    /// Whether the descriptors that were closed with this number came from more than one stack.
    pub was_reused: bool,
}

impl Table {
    /// The process that the members are counted for: the lowest pid of those that share the table, or else 0.
    pub(in crate::ledger) fn holder(&self) -> Pid {
        self.users.first().copied().unwrap_or_default()
    }

    /// The close that left `fd` free, if it was seen.
    pub(in crate::ledger) fn last_close(&self, fd: Fd) -> Option<&LastChange> {
        self.last_changes.get(&fd).filter(|change| change.was_closed && !self.entries.contains_key(&fd))
    }

    /// Keeps the table as it is, unless a process other than `pid` goes on using it.
    pub(in crate::ledger) fn freeze_if_only_user(&mut self, pid: Pid) {
        self.is_frozen = self.has_no_user_but(pid);
    }

    pub(super) fn has_no_user_but(&self, pid: Pid) -> bool {
        self.users.iter().all(|&user| user == pid)
    }

    /// The inotify instance that `fd` refers to.
    pub(super) fn instance(&self, fd: Fd) -> Option<InstanceId> {
        self.entries.get(&fd)?.instance
    }

    /// Is like `instance`, but gives the hook's journal one too, for the directory watchers of macOS.
    pub(super) fn instance_for_new_watch(&mut self, fd: Fd, context: &mut Context<'_>) -> Option<InstanceId> {
        let entry = self.entries.get_mut(&fd)?;
        if entry.instance.is_none() && entry.description.is_journal() {
            entry.instance = Some(context.watches.create());
        }
        entry.instance
    }

    /// The table of a forked child. No entry in the copy counts against a site, since the original does already.
    pub(super) fn inherited_copy(&self, watches: &mut Watches, at: Time) -> Self {
        let copy = |(&fd, entry): (&Fd, &Entry)| {
            if let Some(instance) = entry.instance {
                watches.add_reference(instance);
            }
            let origin = Origin::Inherited { site: entry.origin.site(), is_incidental: true };
            (fd, Entry { description: entry.description.clone(), origin, instance: entry.instance, connection: None })
        };
        Self { entries: self.entries.iter().map(copy).collect(), rebuilt_at: at, ..Self::default() }
    }

    /// Adds a descriptor that was open before the trace.
    pub(super) fn add_older(&mut self, fd: Fd, description: Arc<Description>, context: &mut Context<'_>) {
        self.count_at_start += 1;
        let entry = Entry::new(description, Origin::OlderThanTrace(None), None, context.watches);
        if let Some(replaced) = self.entries.insert(fd, entry) {
            replaced.write_off(context);
        }
    }

    /// Adds a descriptor that a child was listed with. What the child has opened itself, or has closed since it was
    /// listed, stays as it is.
    pub(super) fn add_inherited(
        &mut self,
        fd: Fd,
        description: Arc<Description>,
        origin: Origin,
        context: &mut Context<'_>,
    ) {
        if !self.entries.contains_key(&fd) && !self.has_changed_after(fd, context.at) {
            self.entries.insert(fd, Entry::new(description, origin, None, context.watches));
        }
    }

    /// Adds a new descriptor, and closes whatever had its number, as `dup2` does.
    pub(super) fn open(
        &mut self,
        fd: Fd,
        description: Arc<Description>,
        copy_of: Option<Fd>,
        stack: Option<StackId>,
        context: &mut Context<'_>,
    ) {
        let original = copy_of.and_then(|original_fd| self.entries.get(&original_fd));
        let original = original.filter(|original| original.description.may_be(&description));
        let shared_instance = original.and_then(|original| original.instance);
        let description = match original {
            Some(original) if description.is_provisional => original.description.clone(),
            // A socket's original knows the addresses that it was given.
            Some(original) if description.socket.is_some() => Arc::new(original.description.refreshed(&description)),
            _ => description,
        };
        record_change(&mut self.last_changes, fd, context.at);

        // The order matters. The new entry refers to its inotify instance before the replaced one lets go of it. But
        // the new entry is charged only after the replaced one is released, or a site's peak would be one too high.
        let uncharged = Entry::new(description.clone(), Origin::OlderThanTrace(None), shared_instance, context.watches);
        let entry = match self.entries.entry(fd) {
            btree_map::Entry::Vacant(free) => free.insert(uncharged),
            btree_map::Entry::Occupied(mut taken) => {
                let replaced = taken.insert(uncharged);
                // Only a copy can take a number that is in use. Otherwise the listing at the attach saw this very
                // descriptor before its event came, and nothing was released.
                if replaced.is_older_than_trace() && copy_of.is_some() {
                    self.older_released.push((replaced.description.kind, context.at));
                }
                replaced.release(None, context);
                taken.into_mut()
            }
        };
        let grouping = pools::grouping_at_open(description.kind, context.sites.stack(stack).map(|stack| &**stack));
        let subject = Subject::Descriptor(description);
        entry.origin = Origin::Opened(context.sites.charge_grouped(&subject, stack, grouping, context.at));
    }

    /// Adds what `newer` knows to the description of `fd`, unless it describes another kind of thing.
    pub(super) fn describe(&mut self, fd: Fd, newer: &Description, context: &mut Context<'_>) {
        let Some(entry) = self.entries.get_mut(&fd).filter(|entry| entry.description.may_be(newer)) else { return };
        if *entry.description != *newer {
            let had_dialled = entry.description.has_dialled();
            entry.description = Arc::new(entry.description.refreshed(newer));
            if !had_dialled && entry.description.has_dialled() {
                entry.regroup_by_peer(context);
            }
        }
        if newer.kind == Kind::Inotify && entry.instance.is_none() {
            entry.instance = Some(context.watches.create());
        }
    }

    /// Moves `fd` to the site that the hook says it came from.
    pub(super) fn attribute(&mut self, fd: Fd, provenance: Provenance, context: &mut Context<'_>) {
        if self.has_changed_after(fd, context.at) {
            return;
        }
        let Some(entry) = self.entries.get_mut(&fd) else { return };
        let stack = context.sites.stack(provenance.stack).map(|stack| &**stack);
        entry.move_to(provenance, pools::grouping_at_open(entry.description.kind, stack), context);
    }

    pub(super) fn record_use(&mut self, fd: Fd, how: Use, stack: Option<StackId>, context: &mut Context<'_>) {
        let Some(entry) = self.entries.get_mut(&fd) else { return };
        entry.record_use(how, stack, context);
    }

    /// Gives a stack to a descriptor that is older than the trace, without charging it to a site.
    pub(super) fn annotate(&mut self, fd: Fd, stack: StackId) {
        if let Some(Entry { origin: Origin::OlderThanTrace(known), .. }) = self.entries.get_mut(&fd) {
            *known = Some(stack);
        }
    }

    pub(super) fn has_changed_after(&self, fd: Fd, time: Time) -> bool {
        self.last_changes.get(&fd).is_some_and(|change| change.at > time)
    }

    fn has_changed_at_or_after(&self, fd: Fd, time: Time) -> bool {
        self.last_changes.get(&fd).is_some_and(|change| change.at >= time)
    }

    /// Both ends are included.
    pub(super) fn close_range(&mut self, first: Fd, last: Fd, stack: Option<StackId>, context: &mut Context<'_>) {
        if first == last {
            return self.close(first, stack, context);
        }
        let open: Vec<Fd> = self.entries.range(first..).map(|(&fd, _)| fd).take_while(|&fd| fd <= last).collect();
        for fd in open {
            self.close(fd, stack, context);
        }
    }

    fn close(&mut self, fd: Fd, stack: Option<StackId>, context: &mut Context<'_>) {
        let change = record_change(&mut self.last_changes, fd, context.at);
        let Some(entry) = self.entries.remove(&fd) else { return };
        if !is_housekeeping(&entry.description, stack, context.sites) {
            let open_stack = entry.origin.stack(context.sites);
            change.was_reused |= change.was_closed && change.open_stack != open_stack;
            change.was_closed = true;
            change.closed_at = context.at;
            change.close_stack = stack;
            change.description = Some(entry.description.clone());
            change.open_stack = open_stack;
        }
        self.record_release_if_older(&entry, context.at);
        entry.release(stack, context);
    }

    /// Records the last close of `pairs`, whose files are like `sample`. Later events may have come first.
    pub(super) fn close_pairs(&mut self, pairs: &Pairs, sample: &Description, context: &mut Context<'_>) {
        let closed_at = pairs.last_closed_at.min(bounds::MAX_TIME);
        if closed_at < self.rebuilt_at {
            return;
        }
        let change = self.last_changes.entry(pairs.fd).or_default();
        if closed_at >= change.at {
            change.at = closed_at;
            // The listing at the attach may have caught one of these files open.
            if let Some(listed) = self.entries.remove(&pairs.fd) {
                listed.write_off(context);
            }
        }
        if is_housekeeping(sample, pairs.close_stack, context.sites) {
            return;
        }
        let open_stack = context.sites.stacks.index_of(pairs.open_stack);
        change.was_reused |= change.was_closed && change.open_stack != open_stack;
        if closed_at >= change.closed_at {
            // Even a file with the sample's inode can be another, because a filesystem reuses those at once.
            let close_stack = pairs.close_stack;
            *change = LastChange { was_closed: true, closed_at, close_stack, description: None, open_stack, ..*change };
        }
    }

    fn record_release_if_older(&mut self, entry: &Entry, at: Time) {
        if entry.is_older_than_trace() {
            self.older_released.push((entry.description.kind, at));
            if let Some(older) = &mut self.older {
                older.closed.push((entry.description.clone(), at));
            }
        }
    }

    /// Makes the table hold exactly `open`, which is sorted. A source sends that after a fork or an exec.
    pub(super) fn narrow(&mut self, open: &[Fd], context: &mut Context<'_>) {
        for (_, entry) in self.entries.extract_if(.., |fd, _| open.binary_search(fd).is_err()) {
            entry.write_off(context);
        }
        for &fd in open {
            let origin = Origin::Inherited { site: None, is_incidental: true };
            self.entries.entry(fd).or_insert_with(|| Entry {
                description: Arc::default(),
                origin,
                instance: None,
                connection: None,
            });
        }
        self.last_changes.clear();
        self.rebuilt_at = context.at;
    }

    /// A child executes `program`, which inherits all that the child holds.
    pub(in crate::ledger) fn pass_to_program(&mut self, program: &Text, sites: &mut Sites, at: Time) {
        for (&fd, entry) in &mut self.entries {
            match entry.origin {
                // What a child sets up between fork and exec is meant for the program.
                Origin::Opened(charge) => {
                    sites.write_off(charge, at);
                    entry.origin = Origin::Inherited { site: Some(charge.site), is_incidental: false };
                }
                Origin::Inherited { site: Some(site), .. } if entry.is_leaked_in(fd) => {
                    sites.count_passed_on(site, program);
                }
                _ => {}
            }
        }
    }

    /// Closes the table with all that is left in it.
    pub(super) fn discard(self, context: &mut Context<'_>) {
        for entry in self.entries.into_values() {
            entry.write_off(context);
        }
    }

    /// Brings the table into line with a listing, and returns how many entries were wrong.
    pub(super) fn reconcile(&mut self, listing: &TableListing, context: &mut Context<'_>) -> u64 {
        if self.rebuilt_at >= listing.since {
            return 0;
        }
        let unsettled: FxHashSet<Fd> = listing.unsettled.iter().copied().collect();
        let all: BTreeSet<Fd> = self.entries.keys().chain(listing.descriptors.keys()).copied().collect();
        let mut corrected = 0;
        for fd in all.into_iter().filter(|fd| !unsettled.contains(fd)) {
            let listed = listing.descriptors.get(&fd);
            let is_listing_stale = self.has_changed_at_or_after(fd, listing.since);
            // A provisional description matches any kind of file, so a stale listing must not fill it in.
            if let (Some(entry), Some(listed)) = (self.entries.get(&fd), listed)
                && entry.description.is_same_file(listed)
                && !(entry.description.is_provisional && is_listing_stale)
            {
                self.describe(fd, listed, context);
            } else if !is_listing_stale {
                corrected += 1;
                self.correct(fd, listed, context);
            }
        }
        corrected
    }

    /// Makes up for a close or an open of `fd`, or both, that was not seen.
    fn correct(&mut self, fd: Fd, listed: Option<&Arc<Description>>, context: &mut Context<'_>) {
        if let Some(entry) = self.entries.remove(&fd) {
            self.record_release_if_older(&entry, context.at);
            entry.write_off(context);
        }
        if let Some(description) = listed {
            self.open(fd, Arc::clone(description), None, None, context);
        }
    }

    pub(super) fn remove_watch(&mut self, instance: InstanceId, number: i32, context: &mut Context<'_>) {
        let was_older_than_trace = context.watches.remove(instance, number, context.holder, context.sites, context.at);
        if was_older_than_trace {
            self.older_released.push((Kind::Watch, context.at));
        }
    }
}

/// A garbage collector reads the kernel's files just before it closes what it has collected. That brief use of a number
/// must not hide the descriptor that a second close is meant for.
fn is_housekeeping(closed: &Description, close_stack: Option<StackId>, sites: &Sites) -> bool {
    closed.is_kernel_file() && sites.stack(close_stack).is_some_and(|stack| is_runtime_acting_alone(stack))
}

/// Whether the runtime made the call for itself, and not for a script or for an object that the program had left.
fn is_runtime_acting_alone(stack: &Stack) -> bool {
    stack.cleanup.is_none() && stack.frames.iter().all(|frame| frame.runtime && !frame.is_script())
}

fn record_change(changes: &mut FxHashMap<Fd, LastChange>, fd: Fd, at: Time) -> &mut LastChange {
    let change = changes.entry(fd).or_default();
    change.at = at;
    change
}
