//! Everything that the hook has noted in one process, and the events that follow from it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::journal::{Journal, JournalError};
use super::notes::{Change, Lifetimes, Note, NotedFailure, NotedSignal, NotedStack, NotedUser};
use super::older;
use super::records::Subject;
use super::resolver::Resolver;
use super::spawns::Spawns;
use super::table_match::{CLOCK_TOLERANCE, Slot, TableMatcher, TableSnapshot};
use crate::event::{
    ActivitySample, Description, DescriptorActivity, EventQueue, Fact, Fd, Gap, Kind, Pid, Provenance, Resource,
    StackId, TableChange, TableId, Text, Time,
};
use crate::os::clock::Clock;

/// A snapshot may have missed what was opened this shortly before the process exited.
const LAST_MOMENTS: Duration = Duration::from_millis(100);

pub struct ProcessNotes {
    pid: Pid,
    /// The key is the file's name.
    pub journals: BTreeMap<Text, Journal>,
    pub resolver: Resolver,
    pub spawns: Spawns,
    pub matcher: TableMatcher,
    /// Signals that the backend has not taken yet, oldest first.
    pub signals: Vec<Rc<NotedSignal>>,
    /// Failed calls that have not been emitted yet, oldest first.
    pub failures: VecDeque<NotedFailure>,
    /// Notes that ended before any snapshot showed them, oldest first.
    pub short_lived: VecDeque<Rc<Note>>,
    /// The hook's summaries of the notes that had ended before the journal was first read.
    earlier_lifetimes: Vec<Lifetimes>,
    /// The closes by the garbage collector that have not been emitted yet, with the stacks that had opened them.
    collected: Vec<(Rc<NotedStack>, u64)>,
}

impl ProcessNotes {
    pub fn new(pid: Pid, resolver: Resolver) -> Self {
        Self {
            pid,
            journals: BTreeMap::new(),
            resolver,
            spawns: Spawns::default(),
            matcher: TableMatcher::default(),
            signals: Vec::new(),
            failures: VecDeque::new(),
            short_lived: VecDeque::new(),
            earlier_lifetimes: Vec::new(),
            collected: Vec::new(),
        }
    }

    pub fn is_exiting(&self) -> bool {
        self.journals.values().any(Journal::shows_process_exit)
    }

    pub fn read(&mut self, clock: Clock, trace_end: Option<Time>, events: &mut EventQueue) {
        let mut changes = Vec::new();
        for journal in self.journals.values_mut() {
            changes.append(&mut journal.read(clock, trace_end));
            match journal.error.take() {
                Some(JournalError::NewerFormat) => events.push_gap(Gap::HookTooNew),
                Some(JournalError::Damaged) => events.push_gap(Gap::JournalDamaged),
                None => {}
            }
        }
        self.add(changes);
    }

    pub fn add(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Added(note) if matches!(note.subject, Subject::Child { .. }) => self.spawns.add_child(note),
                Change::Added(note) => self.matcher.unmatched.push(note),
                Change::Signalled(signal) => {
                    let signal = Rc::new(signal);
                    self.spawns.add_signal(signal.clone());
                    self.signals.push(signal);
                }
                Change::Failed(failure) => self.failures.push_back(failure),
                Change::Lifetimes(lifetimes) => self.earlier_lifetimes.push(lifetimes),
                Change::Collected(stack, count) => self.collected.push((stack, count)),
            }
        }
    }

    /// Emits a stack for everything in `snapshot` that a note matches. Notes from before `start` predate the trace.
    pub fn attribute(&mut self, table: TableId, snapshot: &TableSnapshot<'_>, start: Time, events: &mut EventQueue) {
        let outcome = self.matcher.update(snapshot);
        let older_sites = self.older_sites(&outcome.matched, start, events);
        for (slot, note) in outcome.matched {
            let stack = self.resolver.stack_id(&note.stack, events);
            let provenance = self.resolver.provenance(&note, events);
            let counts_for_site = note.at >= start
                || older_sites.contains_key(&self.resolver.stack_id(&note.charged_stack(start).0, events));
            if !counts_for_site {
                note.users.borrow_mut().retain(|user| user.at >= start);
            }
            let change = match (slot, &note.subject) {
                (Slot::Descriptor(fd), _) if counts_for_site => TableChange::Attributed { fd, provenance },
                (Slot::Descriptor(fd), _) => TableChange::Annotated { fd, stack },
                (Slot::Watch(fd, number), Subject::Watch { path, .. }) if counts_for_site => {
                    TableChange::WatchAttributed { fd, number, path: path.as_str().into(), provenance }
                }
                (Slot::Watch(fd, number), Subject::Watch { is_unlisted: true, .. }) => {
                    TableChange::WatchFound { fd, number }
                }
                (Slot::Watch(..), _) => continue,
            };
            events.push(snapshot.began, Fact::Table(table, change));
        }
        for (slot, note) in outcome.void {
            if let Slot::Descriptor(fd) = slot {
                let provenance = Provenance { stack: None, since: note.at };
                events.push(snapshot.began, Fact::Table(table, TableChange::Attributed { fd, provenance }));
            }
        }
        for slot in self.matcher.unlisted.take_ended() {
            events.push(snapshot.began, Fact::Table(table, slot.release()));
        }
        self.emit_users(table, snapshot.began, events);
        self.emit_activity(table, snapshot.began, events);

        // A pool would look like a leak if its older members were counted, but not those that it had released.
        let mut emit_released = |stack: &NotedStack, lifetime: Duration, count: u64| {
            if let Some((&stack, &resource)) =
                stack.handle.get().and_then(|handle| older_sites.get_key_value(&handle.id()))
            {
                events.push(snapshot.began, Fact::Released { resource, stack, lifetime, count, age: None });
            }
        };
        for Lifetimes { stack, counts } in self.earlier_lifetimes.drain(..) {
            for (milliseconds, count) in counts {
                emit_released(&stack, Duration::from_millis(milliseconds.into()), count.into());
            }
        }
        for note in outcome.short_lived {
            if note.ended.get().is_some_and(|&ended| ended + CLOCK_TOLERANCE < start) {
                emit_released(&note.stack, note.lifetime(), 1);
            } else {
                self.short_lived.push_back(note);
            }
        }
    }

    fn emit_users(&mut self, table: TableId, at: Time, events: &mut EventQueue) {
        for (fd, user) in self.matcher.take_users() {
            self.emit_user(table, fd, &user, at, events);
        }
    }

    fn emit_user(&mut self, table: TableId, fd: Fd, user: &NotedUser, at: Time, events: &mut EventQueue) {
        let stack = self.resolver.optional_stack_id(user.stack.as_deref(), events);
        events.push(at, Fact::Table(table, TableChange::Used { fd, how: user.how, stack, since: Some(user.at) }));
    }

    fn emit_activity(&self, table: TableId, at: Time, events: &mut EventQueue) {
        let activity =
            |(fd, used)| DescriptorActivity { table, fd, idle: Some(at.saturating_sub(used)), unread_bytes: 0 };
        let descriptors: Vec<_> = self.matcher.take_activity().map(activity).collect();
        if !descriptors.is_empty() {
            events.push(at, Fact::Activity(Box::new(ActivitySample { descriptors, ..ActivitySample::default() })));
        }
    }

    /// The stacks that hold enough from before `start` to count as sites, each with the resource that it holds.
    fn older_sites(
        &mut self,
        matched: &[(Slot, Rc<Note>)],
        start: Time,
        events: &mut EventQueue,
    ) -> FxHashMap<StackId, Resource> {
        let mut held = Vec::new();
        for (slot, note) in matched.iter().filter(|(_, note)| note.at < start) {
            let resource = if matches!(slot, Slot::Watch(..)) { Resource::Watch } else { Resource::Descriptor };
            let (stack, since) = note.charged_stack(start);
            let id = self.resolver.stack_id(&stack, events);
            let call = self.resolver.call_path_id(&stack, events);
            held.push(((call, resource), since, id));
        }
        let counting = older::call_paths_that_count(held.iter().map(|&(call, since, _)| (call, since)));
        held.into_iter()
            .filter(|(call, ..)| counting.contains(call))
            .map(|((_, resource), _, id)| (id, resource))
            .collect()
    }

    /// Emits the descriptors that came and went between two snapshots.
    pub fn emit_short_lived(&mut self, at: Time, events: &mut EventQueue) {
        for note in self.short_lived.drain(..) {
            // What a watcher holds differs between systems, and a number that the hook only guessed is no evidence.
            if matches!(note.subject, Subject::Descriptor { only: None, .. } | Subject::Directory { .. }) {
                let stack = self.resolver.stack_id(&note.stack, events);
                let lifetime = note.lifetime();
                let age = Some(at.saturating_sub(note.at));
                events.push(at, Fact::Released { resource: Resource::Descriptor, stack, lifetime, count: 1, age });
            }
        }
    }

    /// Emits the failed calls that were read from the journal by the time `read_by`, and the collector's closes.
    pub fn emit_failures_and_collections(&mut self, read_by: Time, at: Time, events: &mut EventQueue) {
        while let Some(noted) = self.failures.pop_front_if(|failure| failure.read_at <= read_by) {
            let failure = self.resolver.failure(self.pid, &noted, events);
            events.push(at, Fact::Failed(Box::new(failure)));
        }
        for (stack, count) in self.collected.drain(..) {
            let stack = self.resolver.stack_id(&stack, events);
            events.push(at, Fact::Collected { stack, count });
        }
    }

    /// Brings the table from its last snapshot up to date, from the notes alone.
    pub fn emit_last_changes(&mut self, table: TableId, at: Time, events: &mut EventQueue) {
        for slot in self.matcher.unlisted.take_ended().into_iter().chain(self.matcher.ended_slots()) {
            events.push(at, Fact::Table(table, slot.release()));
        }
        self.emit_users(table, at, events);
        for note in std::mem::take(&mut self.matcher.unmatched) {
            match &note.subject {
                _ if note.has_ended() => self.short_lived.push_back(note),
                &Subject::Descriptor { fd, inode, mode, ref path, only: None, .. } => {
                    let path = Text::from(path.as_deref().unwrap_or_default());
                    let kind = Kind::of_mode(mode, &path);
                    let description =
                        Arc::new(Description { kind, path, inode: Some(inode.rounded()), ..Description::default() });
                    let provenance = self.resolver.provenance(&note, events);
                    let opened = TableChange::Opened { fd, description, copy_of: None, stack: None };
                    events.push(at, Fact::Table(table, opened));
                    events.push(at, Fact::Table(table, TableChange::Attributed { fd, provenance }));
                    for user in note.users.take() {
                        self.emit_user(table, fd, &user, at, events);
                    }
                }
                // These notes carry no descriptor number, so only a snapshot could have placed them.
                Subject::Watch { .. } | Subject::Directory { .. } if note.at + LAST_MOMENTS > at => {
                    events.push_gap(Gap::LastOpensNotCounted);
                }
                _ => {}
            }
        }
    }
}
