//! Collects the frames of one captured stack from the unwinder, the runtime's decoder and the perf map.

use std::ops::ControlFlow;
use std::sync::Arc;

use fdtrace_ebpf::watchpoint::PREDICTED;

use super::generated::GeneratedCode;
use super::process_runtime::ProcessRuntime;
use super::tasks::Scheduler;
use super::unresolved::UnresolvedFrame;
use crate::event::{Cleanup, Frame, UnwindFailure};
use crate::stack::blame::{Role, role_without_scripts};
use crate::stack::runtime::decoder::NotedFrame;
use crate::stack::runtime::script_frame::ScriptFrame;
use crate::stack::unwind::{AddressSpace, Exit, StackCopy, Step, UnwindEnd, Unwinder};

/// The most frames that a stack keeps. Direct recursion counts as one frame.
pub const MAX_FRAMES: usize = 1024;
/// A caller is followed back through this many tasks. Further back it is no longer the cause.
const MAX_TASK_HOPS: u8 = 6;
/// Room for this many frames is reserved at once, which is enough for most stacks.
const TYPICAL_FRAMES: usize = 32;

/// An `UnresolvedFrame` that only borrows its module, since most stacks are known already and are not kept.
pub enum WalkedFrame<'a> {
    Native(Step<'a>),
    Script(Arc<ScriptFrame>),
    Generated(Arc<ScriptFrame>),
}

impl WalkedFrame<'_> {
    pub fn to_unresolved(&self) -> UnresolvedFrame {
        match self {
            Self::Native(step) => UnresolvedFrame::Native(step.to_frame()),
            Self::Script(frame) => UnresolvedFrame::Script(frame.clone()),
            Self::Generated(frame) => UnresolvedFrame::Generated(frame.clone()),
        }
    }

    fn key(&self) -> [u64; 2] {
        /// The key of a native frame starts with its module's id, which never gets this high.
        const NOT_NATIVE: u64 = u64::MAX;
        match self {
            Self::Native(step) => step.key(),
            Self::Script(frame) | Self::Generated(frame) => [NOT_NATIVE, frame.id],
        }
    }
}

/// What the walk of one stack has found.
pub struct WalkedStack<'a> {
    pub frames: Vec<WalkedFrame<'a>>,
    /// `None` if the frames reach the start of the thread.
    pub failure: Option<UnwindFailure>,
    pub cleanup: Option<Cleanup>,
    /// The highest role among the frames, as far as the walk can tell.
    pub role: Role,
    /// The frame pointers of the generated frames that lie in dependencies.
    pub dependency_frame_pointers: Vec<u64>,
    pub scheduler: Option<Scheduler>,
}

impl WalkedStack<'_> {
    /// The script frames that lie between the call and the application's code.
    pub fn library_frames(&self) -> Vec<&Frame> {
        let scripts = self.frames.iter().filter_map(|frame| match frame {
            WalkedFrame::Script(script) => Some(script),
            _ => None,
        });
        scripts.take_while(|script| script.role != Role::Application).map(|script| &script.frame).collect()
    }

    /// Whether scripts made the call in a task of their own, whose scheduler only the task counter can show.
    pub fn needs_task_counter(&self) -> bool {
        self.role != Role::Application
            && self.frames.iter().any(|frame| matches!(frame, WalkedFrame::Script(_)))
            && !self.scheduler.as_ref().is_some_and(|scheduler| scheduler.is_predictable)
    }
}

/// The process that a stack was captured in.
pub struct Process<'a, 'state> {
    pub space: &'a AddressSpace,
    pub runtime: Option<&'state mut ProcessRuntime>,
    /// `None` leaves the code that only a perf map could name without names.
    pub generated: Option<&'state mut GeneratedCode>,
}

/// Walks `copy`, and replaces the contents of `key` with words that are equal exactly when two stacks are the same.
pub fn collect<'a>(
    unwinder: &mut Unwinder,
    copy: &StackCopy,
    process: Process<'a, '_>,
    key: &mut Vec<u64>,
) -> WalkedStack<'a> {
    key.clear();
    let space = process.space;
    let runtime = process.runtime.as_deref();
    let jit_module = runtime.and_then(ProcessRuntime::jit_module);
    let stack = WalkedStack {
        frames: Vec::with_capacity(TYPICAL_FRAMES),
        failure: None,
        cleanup: None,
        role: runtime.map_or(Role::Runtime, |runtime| role_without_scripts(runtime.runtime())),
        dependency_frame_pointers: Vec::new(),
        scheduler: None,
    };
    let mut collector = Collector { copy, process, key, stack, task: copy.task, notes_took_over: false };
    collector.stack.failure = match unwinder.unwind(copy, space, jit_module, |step| collector.visit(step)) {
        UnwindEnd::ThreadStart => None,
        UnwindEnd::Failed(failure) => Some(failure),
        // The other reason to stop is that the notes take over, and they then decide how the stack ends.
        UnwindEnd::Stopped => Some(UnwindFailure::TooManyFrames),
    };
    collector.add_noted_frames();
    collector.finish()
}

/// The state of `collect`. A method that returns `Break` wants no more frames from the unwinder.
struct Collector<'a, 'state, 'walk> {
    copy: &'walk StackCopy,
    process: Process<'a, 'state>,
    key: &'walk mut Vec<u64>,
    stack: WalkedStack<'a>,
    /// The asynchronous task that the thread was executing, or 0.
    task: u64,
    notes_took_over: bool,
}

impl<'a> Collector<'a, '_, '_> {
    fn visit(&mut self, step: Step<'a>) -> ControlFlow<(), Exit> {
        let Some(runtime) = &mut self.process.runtime else { return self.add_machine_code(step) };
        let facts = runtime.decoder.inspect(&step, self.copy);
        self.stack.cleanup = self.stack.cleanup.or(facts.cleanup);
        self.task = facts.task.unwrap_or(self.task);
        if facts.notes_take_over {
            self.notes_took_over = true;
            return ControlFlow::Break(());
        }
        if !step.is_generated {
            return self.add_machine_code(step);
        }
        let generated = runtime.decoder.generated_frame(&step, self.copy);
        for frame in generated.scripts.iter() {
            if frame.role == Role::Dependency {
                self.stack.dependency_frame_pointers.push(step.registers.fp);
            }
            self.stack.role = self.stack.role.max(frame.role);
            self.add(WalkedFrame::Script(frame.clone()))?;
        }
        ControlFlow::Continue(generated.exit)
    }

    /// Adds a frame that no decoder has claimed. Outside ELF files, the perf map may have a name for it.
    fn add_machine_code(&mut self, step: Step<'a>) -> ControlFlow<(), Exit> {
        if !step.is_in_elf_file()
            && let Some(generated) = &mut self.process.generated
            && let Some(frame) = generated.frame(&step, self.copy.at, self.process.space.identity)
        {
            self.add(WalkedFrame::Generated(frame))?;
        } else {
            self.add(WalkedFrame::Native(step))?;
        }
        ControlFlow::Continue(Exit::Usual)
    }

    fn add_noted_frames(&mut self) {
        let Some(runtime) = &mut self.process.runtime else { return };
        let Some(noted) = runtime.decoder.noted_frames(self.copy, self.process.space, self.notes_took_over) else {
            return;
        };
        self.stack.failure = (!noted.is_complete).then_some(UnwindFailure::RuntimeFramesTruncated);
        for frame in &noted.frames {
            if let NotedFrame::Script(frame) = frame {
                self.stack.role = self.stack.role.max(frame.role);
            }
        }
        for frame in noted.frames {
            let frame = match frame {
                NotedFrame::Native(step) => WalkedFrame::Native(step),
                NotedFrame::Script(frame) => WalkedFrame::Script(frame),
            };
            if self.add(frame).is_break() {
                self.stack.failure = Some(UnwindFailure::TooManyFrames);
                break;
            }
        }
    }

    /// Adds a frame, unless it repeats the one before. Direct recursion thus gives one stack at any depth.
    fn add(&mut self, frame: WalkedFrame<'a>) -> ControlFlow<()> {
        let frame_key = frame.key();
        if !self.key.ends_with(&frame_key) {
            self.key.extend(frame_key);
            self.stack.frames.push(frame);
        }
        if self.stack.frames.len() < MAX_FRAMES {
            return ControlFlow::Continue(());
        }
        self.copy.forbid_caching();
        ControlFlow::Break(())
    }

    /// Whether the task is the one that its predictor has announced, if it was predicted at all.
    fn is_as_predicted(&self, runtime: &ProcessRuntime) -> bool {
        let rules = runtime.decoder.task_rules().filter(|_| self.task & PREDICTED != 0);
        rules.is_none_or(|rules| (rules.is_predicted)(&self.stack.library_frames()))
    }

    /// Whether this stack uses a connection on behalf of someone else, while it gives that connection back.
    fn is_previous_user(&self) -> bool {
        let follows_request = self.copy.earliest_task != 0;
        let rules = self.process.runtime.as_ref().and_then(|runtime| runtime.decoder.task_rules());
        self.copy.is_handover
            || (follows_request && rules.is_some_and(|rules| (rules.gives_back)(&self.stack.library_frames())))
    }

    fn finish(mut self) -> WalkedStack<'a> {
        if self.task != 0 {
            // The same frames work for another task each time.
            self.copy.forbid_caching();
        }
        if self.stack.role == Role::Application && self.is_previous_user() {
            self.copy.forbid_caching();
            self.stack.frames.clear();
            self.key.clear();
        }
        // A stack that reaches the application has named the responsible code itself.
        if self.stack.role != Role::Application
            && let Some(runtime) = &self.process.runtime
            && let Some(scheduler) = runtime.scheduler_of(self.copy.thread, self.task)
            && scheduler.hops < MAX_TASK_HOPS
            && self.is_as_predicted(runtime)
            && (scheduler.ktime >= self.copy.earliest_task || scheduler.is_queued_request)
        {
            self.stack.scheduler = Some(scheduler.clone());
        }
        // The reason for a failure is left out, because the same frames are one stack however their walk broke off.
        let flags = u64::from(self.stack.failure.is_none()) | u64::from(self.stack.cleanup.is_some()) << 1;
        self.key.extend([flags, self.stack.scheduler.as_ref().map_or(0, |scheduler| scheduler.stack.id.0)]);
        self.stack
    }
}
