//! Finds and reads the journals of all hooked processes in a trace.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use super::install::HookDirectory;
use super::journal::{Journal, writer_of};
use super::journal_directory::JournalDirectory;
use super::process_notes::ProcessNotes;
use super::resolver::Resolver;
use super::table_match::{CLOCK_TOLERANCE, TableSnapshot};
use super::unmatched::UnmatchedProcesses;
use crate::event::{Description, EventQueue, Fd, Gap, Pid, StackId, TableId, Text, Time};
use crate::os::clock::Clock;
use crate::os::{Listing, System};

/// A process has one journal for each thread. The limit guards against one that opens look-alike files.
const MAX_JOURNALS: usize = 1024;
/// Under these options Node refuses to read a file that the user has not allowed, such as the hook.
const PERMISSION_OPTIONS: [&str; 2] = ["--permission", "--experimental-permission"];

/// A signal that the hook has seen being sent.
pub struct Signal {
    pub sender: Pid,
    /// The first argument of `kill`, in which zero or a negative number stands for a process group.
    pub kill_pid: i32,
    pub name: Text,
    pub stack: StackId,
}

/// Turns the journals of a trace into events.
///
/// A backend calls [`discover`](Self::discover) with each listing of a table, then [`attribute`](Self::attribute),
/// and [`forget`](Self::forget) when the process is gone. Every method does nothing for a process without the hook.
/// `children.rs` adds the methods for child processes, and `dtrace_match.rs` those for a backend that sees calls.
pub struct HookReader {
    pub(super) system: Arc<dyn System>,
    pub(super) clock: Clock,
    trace_start: Time,
    trace_end: Option<Time>,
    pub(super) processes: BTreeMap<Pid, ProcessNotes>,
    pub(super) unmatched: UnmatchedProcesses,
    /// Only a launch has one.
    directory: Option<JournalDirectory>,
    has_found_hook: bool,
}

impl HookReader {
    pub fn new(system: Arc<dyn System>, clock: Clock, trace_start: Time) -> Self {
        Self {
            system,
            clock,
            trace_start,
            trace_end: None,
            processes: BTreeMap::new(),
            unmatched: UnmatchedProcesses::default(),
            directory: None,
            has_found_hook: false,
        }
    }

    /// Ignores what the program does after `end`, so that its shutdown does not erase the evidence.
    pub fn set_trace_end(&mut self, end: Option<Time>) {
        self.trace_end = end;
    }

    /// Makes `command` load the hooks, or reports why it cannot.
    pub fn add_to_command(&mut self, hook: &HookDirectory, command: &mut Command, events: &mut EventQueue) {
        let node_options = std::env::var_os("NODE_OPTIONS").unwrap_or_default();
        if command.get_args().chain([&*node_options]).any(has_permission_option) {
            return events.push_gap(Gap::HookForbidden);
        }
        match JournalDirectory::for_command(hook, command) {
            Ok(directory) => self.directory = Some(directory),
            Err(error) => events.push_gap(Gap::HookNotWritten { error: error.to_string().into() }),
        }
    }

    /// Whether any process of the trace has had the hook, including those that are gone.
    pub fn has_found_hook(&self) -> bool {
        self.has_found_hook
    }

    pub fn is_hooked(&self, pid: Pid) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Whether the runtime has begun its exit, in which it closes what the program has left open.
    pub fn is_exiting(&self, pid: Pid) -> bool {
        self.processes.get(&pid).is_some_and(ProcessNotes::is_exiting)
    }

    /// Reads the new records of all known journals.
    pub fn read(&mut self, events: &mut EventQueue) {
        for notes in self.processes.values_mut() {
            notes.read(self.clock, self.trace_end, events);
        }
    }

    /// Opens the new journals of `pid`, and reads all of its journals. `listing` is its table, if that is at hand.
    pub fn discover(&mut self, pid: Pid, listing: Option<&Listing>, events: &mut EventQueue) {
        if let Some(directory) = &mut self.directory {
            for (name, file) in directory.take_journals(pid, self.clock.now()) {
                self.add_journal(pid, name, file);
            }
        }
        let journals = listing.into_iter().flatten().filter(|(_, description)| description.is_journal());
        let mut open_names = Vec::new();
        for (&fd, description) in journals.take(MAX_JOURNALS) {
            let name = Text::from(description.path.file_name());
            self.open_if_new(pid, fd, description, &name, events);
            open_names.push(name);
        }
        let Some(notes) = self.processes.get_mut(&pid) else { return };
        notes.read(self.clock, self.trace_end, events);
        if listing.is_some() {
            // A worker thread closes its journal as it ends, and its last records have just been read.
            notes.journals.retain(|name, journal| open_names.contains(name) || !journal.is_from_worker());
        }
    }

    fn open_if_new(&mut self, pid: Pid, fd: Fd, description: &Description, name: &Text, events: &mut EventQueue) {
        let is_known = self.processes.get(&pid).is_some_and(|notes| notes.journals.contains_key(name));
        // Between fork and exec, a child holds its parent's journal.
        if is_known || writer_of(name) != Some(self.system.pid_in_namespace(pid)) {
            return;
        }
        match self.system.open_descriptor(pid, fd, description) {
            Ok(file) => self.add_journal(pid, name.clone(), file),
            // In a launch, the journal arrives through the directory instead.
            Err(_) if self.directory.is_some() || !self.system.is_running(pid) => {}
            Err(error) => events
                .push_gap(Gap::JournalUnreadable { path: description.path.clone(), error: error.to_string().into() }),
        }
    }

    fn add_journal(&mut self, pid: Pid, name: Text, file: File) {
        let mut journal = Journal::new(file);
        let changes = journal.read(self.clock, self.trace_end);
        if !self.processes.contains_key(&pid) {
            let Ok(filesystem) = self.system.filesystem(pid) else { return };
            let started = self.system.status(pid).map_or_else(SystemTime::now, |status| status.started);
            let resolver = Resolver::new(started, filesystem, self.system.identity(pid));
            self.processes.insert(pid, ProcessNotes::new(pid, resolver));
            self.has_found_hook = true;
        }
        if let Some(notes) = self.processes.get_mut(&pid) {
            notes.add(changes);
            notes.journals.insert(name, journal);
        }
    }

    /// Gives a stack to each descriptor and watch in `snapshot` that a note of `pid` matches.
    pub fn attribute(&mut self, pid: Pid, table: TableId, snapshot: &TableSnapshot<'_>, events: &mut EventQueue) {
        if let Some(notes) = self.processes.get_mut(&pid) {
            let older_than = if snapshot.is_from_attach { self.trace_start } else { Time::ZERO };
            notes.attribute(table, snapshot, older_than, events);
        }
    }

    /// Emits what snapshots cannot show: failed calls, and descriptors that came and went between two of them.
    /// Returns the signals that were sent, whose receivers the caller knows better.
    pub fn emit_calls(&mut self, at: Time, events: &mut EventQueue) -> Vec<Signal> {
        let mut signals = Vec::new();
        for (&sender, notes) in &mut self.processes {
            notes.emit_short_lived(at, events);
            notes.emit_failures_and_collections(Time::MAX, at, events);
            for signal in notes.signals.drain(..).filter(|signal| signal.at + CLOCK_TOLERANCE >= self.trace_start) {
                let stack = notes.resolver.stack_id(&signal.stack, events);
                signals.push(Signal { sender, kill_pid: signal.pid, name: signal.name.as_str().into(), stack });
            }
        }
        signals
    }

    /// Emits what `pid` did after its last snapshot, for a process of which no further snapshot can be taken.
    pub fn emit_last_changes(&mut self, pid: Pid, table: TableId, at: Time, events: &mut EventQueue) {
        self.discover(pid, None, events);
        if let Some(notes) = self.processes.get_mut(&pid) {
            notes.emit_last_changes(table, at, events);
            notes.emit_short_lived(at, events);
            notes.emit_failures_and_collections(Time::MAX, at, events);
        }
    }

    /// Drops the notes of a process that has exited or runs another program.
    pub fn forget(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }
}

/// `text` is an argument, or a whole command line as `sh -c` takes it.
fn has_permission_option(text: &OsStr) -> bool {
    let is_in_option = |character: char| character.is_alphanumeric() || character == '-';
    text.to_string_lossy().split(|character| !is_in_option(character)).any(|word| PERMISSION_OPTIONS.contains(&word))
}
