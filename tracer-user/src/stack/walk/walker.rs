//! Gives each distinct captured stack an id, and hands each one out once to be resolved.

use std::sync::Arc;

use fdtrace_ebpf::watchpoint::PREDICTED;
use rustc_hash::FxHashSet;

use super::collector::{Process, WalkedFrame, WalkedStack, collect};
use super::generated::GeneratedCode;
use super::process_runtime::ProcessRuntime;
use super::tasks::Scheduler;
use super::unresolved::UnresolvedStack;
use crate::event::StackId;
use crate::stack::blame::Role;
use crate::stack::cache::Cache;
use crate::stack::unwind::{AddressSpace, StackCopy, Unwinder};

/// A stack that is evicted gets a new id when it comes again, and is resolved once more. Until then the ledger has to
/// keep its frames, so each one costs several kilobytes.
const MAX_KNOWN_STACKS: usize = 4096;
/// A search of the heap is slow, and can fail just because objects were moving. So each stack gets this many.
const MAX_LISTENER_SEARCHES: u8 = 4;

/// Walks the stacks of all traced processes.
///
/// A program makes its calls from few distinct stacks, and resolving one is slow. So each walk yields a key, made of
/// module ids, link-time addresses and the ids of script frames, and only a stack with a new key is kept and resolved.
/// An id always stands for the same frames, but the same frames can come to have several ids. The ledger merges those.
#[derive(Default)]
pub struct StackWalker {
    unwinder: Unwinder,
    known: Cache<Vec<u64>, KnownStack, MAX_KNOWN_STACKS>,
    /// The stacks for which `needs_task_counter` is true.
    deferred: Cache<StackId, (), MAX_KNOWN_STACKS>,
    /// The key of the latest walk. The buffer is reused, so that looking up a known stack allocates no key.
    key: Vec<u64>,
    last_id: u64,
}

struct KnownStack {
    stack: Arc<UnresolvedStack>,
    /// `walk` has handed the stack out. One that has only scheduled tasks is resolved as a part of their stacks.
    is_handed_out: bool,
    listener_searches: u8,
}

impl StackWalker {
    /// Returns the id of the stack in `copy`. The stack itself comes with the id the first time, to be resolved.
    pub fn walk(
        &mut self,
        copy: &StackCopy,
        space: &AddressSpace,
        mut runtime: Option<&mut ProcessRuntime>,
        generated: &mut GeneratedCode,
    ) -> (StackId, Option<Arc<UnresolvedStack>>) {
        let process = Process { space, runtime: runtime.as_deref_mut(), generated: Some(generated) };
        let walked = collect(&mut self.unwinder, copy, process, &mut self.key);
        let known = self.known.get_or_insert_mut_ref(self.key.as_slice(), || {
            KnownStack::new(keep(&walked, space, runtime.as_deref(), &mut self.last_id))
        });

        let is_deferred =
            walked.needs_task_counter() && runtime.as_deref().is_some_and(ProcessRuntime::needs_watchpoints);
        let ends_in_dependencies = walked.role == Role::Dependency && !walked.dependency_frame_pointers.is_empty();
        if ends_in_dependencies
            && known.listener_searches < MAX_LISTENER_SEARCHES
            && let Some(runtime) = runtime
            && !runtime.decoder.is_loading_code(&walked.library_frames())
        {
            known.listener_searches += 1;
            // The next search needs the stack itself, and not just its hash.
            copy.forbid_caching();
            if let Some(listener) = runtime.decoder.find_listener(copy, &walked.dependency_frame_pointers) {
                // The stack may have been handed out without its listener, so it gets a new id.
                let stack = keep(&walked, space, Some(runtime), &mut self.last_id);
                *known = KnownStack::new(UnresolvedStack { listener: Some(listener), ..stack });
                known.listener_searches = MAX_LISTENER_SEARCHES;
            }
        }

        if is_deferred {
            self.deferred.put(known.stack.id, ());
        }
        let to_resolve = (!known.is_handed_out).then(|| known.stack.clone());
        known.is_handed_out = true;
        (known.stack.id, to_resolve)
    }

    /// Whether only a watchpoint on the task counter can name the caller of a stack that `walk` has returned.
    pub fn needs_task_counter(&mut self, stack: StackId) -> bool {
        self.deferred.promote(&stack)
    }

    /// The ids that `walk` may still return without their stacks.
    pub fn known_ids(&self) -> impl Iterator<Item = StackId> {
        self.known.iter().map(|(_, known)| known.stack.id)
    }

    /// Forgets the stacks that need any module but these, because a stack keeps the files of its modules open.
    pub fn retain_stacks_within(&mut self, module_ids: &FxHashSet<u64>) {
        self.known.retain(|_, known| known.stack.needs_only(module_ids));
        self.unwinder.retain_rules_of(module_ids);
    }

    /// Keeps the stack in `copy` as the caller of whatever the runtime does while it executes `task`.
    pub fn schedule(&mut self, task: u64, copy: &StackCopy, space: &AddressSpace, runtime: &mut ProcessRuntime) {
        let process = Process { space, runtime: Some(runtime), generated: None };
        let walked = collect(&mut self.unwinder, copy, process, &mut self.key);
        let rules = runtime.decoder.task_rules();
        let frames = walked.library_frames();
        let reads_predictor = rules.is_some_and(|rules| (rules.predicts)(&frames));
        let is_false_prediction = task & PREDICTED != 0 && !reads_predictor;
        if rules.is_some_and(|rules| is_false_prediction || (rules.gives_back)(&frames)) {
            return runtime.forget_task(copy.thread, task);
        }
        let stack = match (walked.role, &walked.scheduler) {
            // The runtime's own frames explain nothing, so they only pass on whatever scheduled them.
            (Role::Runtime, None) => return runtime.forget_task(copy.thread, task),
            (Role::Runtime, Some(earlier)) => earlier.stack.clone(),
            _ => {
                let create = || KnownStack::new(keep(&walked, space, Some(runtime), &mut self.last_id));
                self.known.get_or_insert_ref(self.key.as_slice(), create).stack.clone()
            }
        };
        let hops = walked.scheduler.as_ref().map_or(0, |earlier| earlier.hops + 1);
        let earlier = walked.scheduler.as_ref().filter(|earlier| !earlier.is_queued_request);
        let ktime = earlier.map_or(copy.ktime, |earlier| earlier.ktime);
        let is_queued_request = rules.is_some_and(|rules| (rules.queues_request)(&frames));
        let is_predictable = reads_predictor && walked.role == Role::Application;
        runtime.set_scheduler(copy.thread, task, Scheduler { stack, hops, ktime, is_predictable, is_queued_request });
    }
}

impl KnownStack {
    fn new(stack: UnresolvedStack) -> Self {
        Self { stack: Arc::new(stack), is_handed_out: false, listener_searches: 0 }
    }
}

/// Makes a lasting copy of a walked stack, under the next id.
fn keep(
    walked: &WalkedStack<'_>,
    space: &AddressSpace,
    runtime: Option<&ProcessRuntime>,
    last_id: &mut u64,
) -> UnresolvedStack {
    *last_id += 1;
    UnresolvedStack {
        id: StackId(*last_id),
        frames: walked.frames.iter().map(WalkedFrame::to_unresolved).collect(),
        failure: walked.failure,
        cleanup: walked.cleanup,
        identity: space.identity,
        program: runtime.map(|runtime| runtime.program.clone()),
        scheduler: walked.scheduler.as_ref().map(|scheduler| scheduler.stack.clone()),
        listener: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::UnwindFailure;
    use crate::stack::StackResolver;
    use crate::stack::unwind::{Module, Registers};
    use crate::stack::walk::collector::MAX_FRAMES;

    const STACK: u64 = 0x10_0000;

    /// Walks a chain of frame pointers with these return addresses, through a module without unwind information.
    fn walk(return_addresses: impl IntoIterator<Item = u64>) -> Arc<UnresolvedStack> {
        let mut space = AddressSpace::default();
        space.map(0..0x1000, 0, Arc::new(Module::new("unreadable".into(), None)));
        let words = return_addresses.into_iter().zip(1..).flat_map(|(address, index)| [STACK + 16 * index, address]);
        let copy = StackCopy {
            registers: Registers { ip: 0x100, sp: STACK, fp: STACK, lr: None },
            start: STACK,
            bytes: words.flat_map(u64::to_le_bytes).collect(),
            ..StackCopy::default()
        };
        StackWalker::default().walk(&copy, &space, None, &mut GeneratedCode::default()).1.unwrap()
    }

    #[test]
    fn a_stack_is_cut_at_the_most_frames_and_says_so() {
        let stack = StackResolver::default().resolve(&walk((0x200..).take(2 * MAX_FRAMES)));
        assert_eq!(stack.frames.len(), MAX_FRAMES);
        assert_eq!((stack.complete, stack.unwind_failure), (false, Some(UnwindFailure::TooManyFrames)));
    }

    #[test]
    fn direct_recursion_counts_as_one_frame() {
        let stack = walk(std::iter::repeat_n(0x200, 2 * MAX_FRAMES));
        assert_eq!((stack.frames.len(), stack.failure), (2, Some(UnwindFailure::NoUnwindInfo)));
    }
}
