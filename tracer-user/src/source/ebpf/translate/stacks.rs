//! Finds the stack of the thread that sent a record, from the stack cache or by walking the copy that it sent.

use std::time::Duration;

use fdtrace_ebpf::wire::{self, Kind, UseKind, flag};
use rustc_hash::FxHashSet;

use super::descriptors::use_kind;
use super::environment::SeenThread;
use super::output::Output;
use super::programs::{Program, Programs, SentStack};
use super::record::{Record, Unusable};
use super::stack_cache::StackCache;
use super::stack_pieces::StackPieces;
use crate::event::{Fact, STACKS_PER_SWEEP, StackId, Time};
use crate::stack::{StackCopy, StackWalker};

/// No record reports the exit of a thread. Once a process has the latest stacks of this many, the old ones are dropped.
const MAX_LATEST_STACKS: usize = 1024;
/// All the records of one call come well within this time, so an older stack is no longer needed.
const MAX_LATEST_STACK_AGE: Duration = Duration::from_secs(1);

/// A record gets its stack in one of three ways:
///
/// 1. The probe has recognised the stack, and the header holds its fingerprint in the stack cache.
/// 2. A copy of the stack has preceded the record, and is walked.
/// 3. An earlier record of the same call has used that copy up, as when `pipe` reports its second descriptor.
pub struct Stacks {
    pub pieces: StackPieces,
    walker: StackWalker,
    cache: StackCache,
    /// The stacks with which a runtime tries a failed request again. A runtime has only a few.
    retries: FxHashSet<StackId>,
    /// The stacks that have been emitted, and not yet retired.
    emitted: Vec<StackId>,
    emitted_since_sweep: usize,
}

impl Stacks {
    pub fn new(cache: StackCache) -> Self {
        Self {
            pieces: StackPieces::default(),
            walker: StackWalker::default(),
            cache,
            retries: FxHashSet::default(),
            emitted: Vec::new(),
            emitted_since_sweep: 0,
        }
    }

    /// Returns None if the record has no stack. A stack that has not been seen before is also emitted.
    pub fn stack_of(&mut self, record: &Record<'_>, programs: &mut Programs, output: &mut Output) -> Option<StackId> {
        let wire::Header { pid, tid, time: ktime, known_stack, .. } = record.header;
        if known_stack != 0 {
            // A cached stack has no scheduler, and nothing else can say who a connection is handed over to.
            return self.cache.get(known_stack).filter(|_| !is_handover(record));
        }
        if !record.has(flag::HAS_STACK) {
            return None;
        }
        let program = programs.by_pid.get_mut(&pid)?;
        let Some(copy) = self.take_copy(record, output.at) else {
            return program.latest_stacks.get(&tid).filter(|latest| latest.ktime == ktime).map(|latest| latest.id);
        };

        let makes_event_loop = record.header.call == libc::SYS_epoll_create1 as u32;
        if makes_event_loop || !program.latest_stacks.contains_key(&tid) {
            programs.runtimes.thread_seen(pid, SeenThread { thread: tid, stack_top: copy.end(), makes_event_loop });
        }
        let runtime = programs.runtimes.get(program.runtime_owner);
        let (id, new_stack) = self.walker.walk(&copy, &program.space, runtime, &mut program.generated_code);
        self.cache.offer(&copy, id, ktime);
        self.pieces.recycle(copy);
        programs.runtimes.stack_walked(program.runtime_owner);

        if let Some(stack) = new_stack {
            if stack.is_retry() {
                self.retries.insert(id);
            }
            output.emit_stack(id, stack);
            self.emitted.push(id);
            self.emitted_since_sweep += 1;
        }
        remember_latest(program, record, id);
        Some(id)
    }

    pub fn by_fingerprint(&mut self, fingerprint: u64) -> Option<StackId> {
        self.cache.get(fingerprint)
    }

    /// Every record up to `ktime` has been translated.
    pub fn time_passed(&mut self, ktime: u64) {
        self.cache.sweep_if_due(ktime);
    }

    /// Retires the stacks that no later record can lead to, so that the ledger can let go of them.
    pub fn retire_unused_if_due(&mut self, programs: &Programs, output: &mut Output) {
        if self.emitted_since_sweep < STACKS_PER_SWEEP {
            return;
        }
        self.emitted_since_sweep = 0;
        let of_programs = programs.by_pid.values().flat_map(Program::stack_ids);
        let in_use: FxHashSet<StackId> = self.walker.known_ids().chain(self.cache.ids()).chain(of_programs).collect();
        let unused: Vec<StackId> = self.emitted.extract_if(.., |id| !in_use.contains(id)).collect();
        self.retries.retain(|id| in_use.contains(id));
        Fact::retiring(&unused).for_each(|fact| output.emit(fact));
    }

    /// See [`StackWalker::retain_stacks_within`].
    pub fn retain_stacks_within(&mut self, module_ids: &FxHashSet<u64>) {
        self.walker.retain_stacks_within(module_ids);
    }

    pub fn is_retry(&self, stack: Option<StackId>) -> bool {
        stack.is_some_and(|stack| self.retries.contains(&stack))
    }

    /// Whether only a watchpoint on the task counter can name the caller of `stack`.
    pub fn needs_task_counter(&mut self, stack: StackId) -> bool {
        self.walker.needs_task_counter(stack)
    }

    /// The sender has scheduled a task. Its stack is kept, and continues the stacks of the calls that the task makes.
    pub fn scheduled(&mut self, record: &Record<'_>, programs: &mut Programs, at: Time) -> Result<(), Unusable> {
        let wire::Request { id: task, .. } = record.body()?;
        let wire::Header { pid, tid, .. } = record.header;
        if !record.has(flag::HAS_STACK) {
            // The stack was dropped, and that of an earlier task with the same id must not stand in for it.
            if let Some(runtime) = programs.runtimes.get(pid) {
                runtime.forget_task(tid, task);
            }
            return Ok(());
        }
        let Some(program) = programs.by_pid.get(&pid) else { return Ok(()) };
        let Some(copy) = self.take_copy(record, at) else { return Ok(()) };
        if let Some(runtime) = programs.runtimes.get(program.runtime_owner) {
            self.walker.schedule(task, &copy, &program.space, runtime);
        }
        self.pieces.recycle(copy);
        programs.runtimes.stack_walked(program.runtime_owner);
        Ok(())
    }

    fn take_copy(&mut self, record: &Record<'_>, at: Time) -> Option<StackCopy> {
        let mut copy = self.pieces.take(record.header.tid)?;
        copy.at = at;
        copy.is_outside_call = record.has(flag::OUTSIDE_CALL);
        copy.ktime = record.header.time;
        copy.earliest_task = use_in(record).map_or(0, |used| used.previous_request);
        copy.is_handover = is_handover(record);
        Some(copy)
    }
}

fn use_in(record: &Record<'_>) -> Option<wire::Use> {
    record.body().ok().filter(|_| record.kind == Kind::Used)
}

fn is_handover(record: &Record<'_>) -> bool {
    use_in(record).is_some_and(|used| matches!(use_kind(&used), Ok(UseKind::Handover)))
}

fn remember_latest(program: &mut Program, record: &Record<'_>, id: StackId) {
    let wire::Header { tid, time: ktime, .. } = record.header;
    if program.latest_stacks.len() >= MAX_LATEST_STACKS {
        let age = |stack: &SentStack| Duration::from_nanos(ktime.saturating_sub(stack.ktime));
        program.latest_stacks.retain(|_, stack| age(stack) < MAX_LATEST_STACK_AGE);
    }
    program.latest_stacks.insert(tid, SentStack { ktime, id });
}
