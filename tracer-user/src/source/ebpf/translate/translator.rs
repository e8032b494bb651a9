//! The translator's entry point, which hands each record to the file that deals with its kind.

use std::sync::Arc;

use fdtrace_ebpf::settings::Counter;
use fdtrace_ebpf::wire::{self, Kind};

use super::description_cache::DescriptionCache;
use super::environment::{Host, ProbeControls};
use super::list_pieces::ListPieces;
use super::output::{Item, Output};
use super::pairing::{self, PendingOpens};
use super::processes::{self, Processes};
use super::programs::Programs;
use super::record::{Record, Unusable};
use super::runtimes::Runtimes;
use super::stack_cache::StackCache;
use super::stacks::Stacks;
use super::{descriptors, ktime};
use crate::event::{Fact, Gap, Pid, StackId, TableChange, TableId, Time, Use};
use crate::os::{Identity, System};

#[derive(Clone, Copy, Default)]
pub struct TranslatorOptions {
    pub time_zero: ktime::TimeZero,
    /// Whether fdtrace starts the target itself, rather than attaching to it.
    pub is_launch: bool,
}

/// Turns the records of the probes into events.
///
/// A record speaks the kernel's language: it names a table by its address, and a stack by a raw copy or a fingerprint
/// that came earlier. The translator keeps the state that gives these a meaning. It assumes that the records of one
/// thread arrive in order, but not that all of them arrive.
///
/// At the attach, the caller names what exists already, with `new_table_id`, `follow` and `expect_private_table`. It
/// then passes every record to `translate`, and collects each batch with `take_items`. All of this runs on the thread
/// that empties the ring, so stacks are only walked here. Their names and lines are looked up later.
pub struct Translator {
    processes: Processes,
    stacks: Stacks,
    lists: ListPieces,
    descriptions: DescriptionCache,
    pending_opens: PendingOpens,
    output: Output,
    time_zero: ktime::TimeZero,
    latest_time: Time,
    launcher: Pid,
    /// Records have been lost, and the ring has not been emptied since.
    is_recovering: bool,
}

impl Translator {
    pub fn new(
        system: Arc<dyn System>,
        host: Arc<dyn Host>,
        controls: ProbeControls,
        options: TranslatorOptions,
    ) -> Self {
        // A hold raises the load average, which matters on a server. Launched programs are the ones that are brief.
        let holds_memory = options.is_launch;
        let runtimes = Runtimes::new(controls.runtimes, host.clone(), holds_memory);
        Self {
            launcher: host.launcher_pid(),
            processes: Processes::new(system, Programs::new(host, runtimes)),
            stacks: Stacks::new(StackCache::new(controls.stack_cache)),
            lists: ListPieces::default(),
            descriptions: DescriptionCache::default(),
            pending_opens: PendingOpens::default(),
            output: Output::default(),
            time_zero: options.time_zero,
            latest_time: Time::ZERO,
            is_recovering: false,
        }
    }

    /// Gives an id to a descriptor table that is older than the trace.
    pub fn new_table_id(&mut self) -> TableId {
        self.processes.table_ids.new_id()
    }

    /// Starts to follow a process that is older than the trace.
    pub fn follow(&mut self, pid: Pid, main_table: TableId) {
        self.processes.follow(pid, main_table);
    }

    /// Says that `thread` uses `table` rather than the main table of its process.
    pub fn expect_private_table(&mut self, thread: Pid, table: TableId) {
        self.processes.table_ids.expect_private(thread, table);
    }

    /// Translates one record. One that cannot be used counts as a lost event.
    pub fn translate(&mut self, bytes: &[u8]) {
        if let Err(Unusable) = Record::parse(bytes).and_then(|record| self.translate_record(&record)) {
            self.output.emit(Fact::Gap(Gap::EventsLost(1)));
        }
    }

    /// Reports that the probes have missed something `increase` more times.
    pub fn counter_rose(&mut self, counter: Counter, increase: u64) {
        let gap = match counter {
            Counter::EventsLost => {
                self.processes.check_after_loss();
                self.is_recovering = true;
                Gap::EventsLost(increase)
            }
            Counter::StacksDropped => Gap::StacksDropped(increase),
            Counter::ForeignCalls => Gap::ForeignCalls(increase),
            Counter::ProcessesNotFollowed => Gap::ProcessesNotFollowed(increase),
        };
        self.output.emit(Fact::Gap(gap));
    }

    /// Reports that every record so far has been translated, which completes the recovery from a loss.
    pub fn ring_emptied(&mut self) {
        if self.is_recovering {
            self.is_recovering = false;
            self.processes.forget_gone();
        }
        if let Some(module_ids) = self.processes.programs.sweep_modules_if_due() {
            self.stacks.retain_stacks_within(&module_ids);
        }
    }

    /// Reports that every record up to `now` has been translated. This should be called several times a second.
    pub fn time_passed(&mut self, now: Time) {
        self.processes.programs.runtimes.request_sampling(now);
        self.stacks.time_passed(self.time_zero.ktime_of(now));
    }

    /// The latest time of any record so far.
    pub fn latest_time(&self) -> Time {
        self.latest_time
    }

    /// How many items are waiting for `take_items`.
    pub fn item_count(&self) -> usize {
        self.output.item_count()
    }

    /// Returns what has been produced since the previous call.
    pub fn take_items(&mut self) -> Vec<Item> {
        for gap in self.processes.programs.take_gaps() {
            self.output.emit(Fact::Gap(gap));
        }
        for version in self.processes.programs.runtimes.take_versions() {
            self.output.emit(Fact::Runtime(version));
        }
        self.stacks.retire_unused_if_due(&self.processes.programs, &mut self.output);
        self.output.take()
    }

    /// Stores the records that only carry data for a later one, and passes the others on.
    fn translate_record(&mut self, record: &Record<'_>) -> Result<(), Unusable> {
        let wire::Header { pid, tid, time, .. } = record.header;
        self.output.at = self.time_zero.time_of(time);
        self.latest_time = self.latest_time.max(self.output.at);
        match record.kind {
            Kind::StackPiece => {
                let (piece, bytes) = record.body_and_tail::<wire::StackPiece>()?;
                self.processes.programs.update_identity(pid, Identity { uid: piece.user.uid, gid: piece.user.gid });
                self.stacks.pieces.add(tid, &piece, bytes);
            }
            Kind::RuntimeNotes => {
                let (notes, pairs) = record.body_and_tail()?;
                self.stacks.pieces.add_runtime_notes(tid, &notes, pairs);
            }
            Kind::RuntimeData => {
                if let Some(runtime) = self.processes.programs.runtimes.get(pid) {
                    runtime.add_record(tid, record.payload);
                }
            }
            Kind::OpenBitsPiece | Kind::WatchesPiece => self.lists.add(record)?,
            Kind::OpenedEarlier if !self.pending_opens.is_first_copy(record)? => {}
            // A thread's own table can be flushed just after its process has exited, which must not bring that back.
            Kind::OpenedEarlier if !self.processes.is_followed(pid) => {}
            Kind::Paired => {
                let pairs = pairing::pairs(record, &self.processes.table_ids, &mut self.stacks, self.time_zero)?;
                self.output.emit(Fact::Paired(Box::new(pairs)));
            }
            Kind::Forked if pid == self.launcher => self.processes.launched(record, &mut self.output)?,
            _ => self.translate_event(record)?,
        }
        Ok(())
    }

    /// Finds the sender's stack and table, and translates the records about processes and whole tables.
    fn translate_event(&mut self, record: &Record<'_>) -> Result<(), Unusable> {
        let Self { processes, stacks, lists, output, .. } = self;
        let main_table = processes.main_table_of(record, output);
        if record.kind == Kind::TableUnshared {
            // The address in the header is that of a new table, so it must not be looked up.
            return processes.unshared(record, main_table, output);
        }
        let table = processes.table_ids.find(record.header.table, record.header.tid, main_table);
        if record.kind == Kind::Scheduled {
            // No event names this stack, so it must not be emitted or cached.
            return stacks.scheduled(record, &mut processes.programs, output.at);
        }
        let stack = stacks.stack_of(record, &mut processes.programs, output);
        match record.kind {
            Kind::Forked => processes.forked(record, table, stack, lists.take_open_fds(record), output),
            Kind::Executed => processes.executed(record, table, lists.take_open_fds(record), output),
            Kind::Exited => processes.exited(record, output),
            Kind::Reaped => processes.reaped(record, output),
            Kind::Signalled => processes::signalled(record, stack, output),
            Kind::MappingUnread => processes.programs.look_up_mapping(record),
            Kind::Mapped => processes.programs.mapped(record),
            Kind::Submitted => processes.programs.submitted(record, stack),
            Kind::Retried if stacks.is_retry(stack) => processes.programs.submitted(record, stack),
            Kind::Retried => Ok(()),
            Kind::TableDropped => {
                processes.table_ids.forget(record.header.table);
                output.emit_table(table, TableChange::Dropped);
                Ok(())
            }
            _ => self.translate_descriptor_event(record, table, stack),
        }
    }

    fn translate_descriptor_event(
        &mut self,
        record: &Record<'_>,
        table: TableId,
        stack: Option<StackId>,
    ) -> Result<(), Unusable> {
        let at = self.output.at;
        let change = match record.kind {
            Kind::Opened | Kind::Inherited | Kind::Described | Kind::Connected | Kind::Bound => {
                let (file, tail) = record.body_and_tail::<wire::File>()?;
                let description = self.descriptions.describe(record, &file, tail);
                let stack = self.processes.programs.submitter(record, file.request).or(stack);
                descriptors::file(record.kind, &file, description, stack)
            }
            Kind::OpenedEarlier => {
                let (wire::PendingOpen { file, .. }, tail) = record.body_and_tail()?;
                descriptors::file(record.kind, &file, self.descriptions.describe(record, &file, tail), stack)
            }
            Kind::Closed | Kind::RangeClosed => {
                let range: wire::Range = record.body()?;
                descriptors::closed(&range, self.processes.programs.submitter(record, range.request).or(stack))
            }
            Kind::Borrowed => match stack {
                Some(stack) => descriptors::borrowed(record, stack)?,
                // Without the borrower's stack, the event would only erase the stack that the descriptor has.
                None => return Ok(()),
            },
            Kind::Used => descriptors::used(record, stack)?,
            Kind::WatchAdded => descriptors::watch_added(record, stack)?,
            Kind::WatchRemoved => descriptors::watch_removed(record, stack)?,
            Kind::WatchesListed => match self.lists.take_watches(record) {
                Some(numbers) => descriptors::watches_listed(record, numbers, at)?,
                None => return Ok(()),
            },
            Kind::Failed => {
                let wire::Failure { request, .. } = record.body()?;
                let stack = self.processes.programs.submitter(record, request).or(stack);
                self.output.emit(Fact::Failed(Box::new(descriptors::failed(record, table, stack)?)));
                return Ok(());
            }
            _ => return Err(Unusable),
        };
        self.note_hidden_caller(record.header.pid, &change);
        self.output.emit_table(table, change);
        Ok(())
    }

    fn note_hidden_caller(&mut self, pid: Pid, change: &TableChange) {
        let callers = &mut self.processes.programs.runtimes.hidden_callers;
        match *change {
            // The rest of a request says nothing new about who made it.
            TableChange::Used { how: Use::MoreData, .. } => {}
            TableChange::Opened { fd, stack: Some(stack), .. } | TableChange::Used { fd, stack: Some(stack), .. } => {
                callers.touched(pid, fd, self.stacks.needs_task_counter(stack), self.output.at);
            }
            TableChange::Closed { first, last, .. } => callers.closed(pid, first, last),
            _ => {}
        }
    }
}
