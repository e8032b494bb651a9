//! Detects the language runtime in a process, and holds its state. This is all that the eBPF backend sees of runtimes.

use std::sync::Arc;

use nix::errno::Errno;

use super::tasks::{Scheduler, TaskKey, Tasks};
use super::unresolved::Program;
use crate::event::{Gap, Pid, Text};
use crate::os::{Identity, Invocation, Memory};
use crate::stack::application::Application;
use crate::stack::runtime::RUNTIMES;
use crate::stack::runtime::decoder::{Decoder, DecoderFactory};
use crate::stack::runtime::interface::Runtime;
use crate::stack::runtime::probe_setup::{ProbeConfig, Uprobe, WatchpointFinder};
use crate::stack::unwind::{AddressSpace, Module};

/// What `detect_runtime` found in one module of a process.
pub enum Detection {
    /// The module holds no runtime, whichever process maps it.
    NoRuntime,
    /// The module holds a runtime that cannot be decoded, whichever process maps it.
    Unreadable(Gap),
    /// The module holds a runtime, but this process can no longer be read.
    ProcessGone,
    /// The module holds a runtime, but the system refuses to open this process's memory.
    MemoryRefused(Gap),
    Found(ProcessRuntime),
}

/// The result of `ProcessRuntime::set_identity`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityChange {
    Applied,
    /// The caller must drop the `ProcessRuntime`, and detect the runtime again.
    NeedsDetection,
}

/// The language runtime in one process, until that exits or runs another program.
///
/// After detection the caller stores `probe_config`, attaches `uprobes`, and calls `warm_up`. From then on it passes
/// the runtime to the `StackWalker` with each of the process's stacks. The traits `ProbeSetup` and `Decoder` state the
/// contracts of the methods that share their names.
pub struct ProcessRuntime {
    pub(super) program: Arc<Program>,
    pub(super) decoder: Box<dyn Decoder>,
    tasks: Tasks,
}

/// Checks whether `module`, which process `pid` has mapped in `space`, holds a language runtime. `invocation` is called
/// only if it does.
pub fn detect_runtime(
    module: &Arc<Module>,
    pid: Pid,
    space: &AddressSpace,
    invocation: impl FnOnce() -> Option<Invocation>,
) -> Detection {
    let Some(file) = module.file() else { return Detection::NoRuntime };
    for &runtime in RUNTIMES {
        let make_decoder = match runtime.detect(module, space) {
            Ok(Some(make_decoder)) => make_decoder,
            Ok(None) => continue,
            Err(gap) => return Detection::Unreadable(gap),
        };
        let memory = match Memory::of(pid).map_err(|error| Errno::from_raw(error.raw_os_error().unwrap_or(0))) {
            Ok(memory) => memory,
            Err(Errno::ENOENT | Errno::ESRCH) => return Detection::ProcessGone,
            Err(Errno::EMFILE | Errno::ENFILE) => return Detection::MemoryRefused(Gap::OutOfDescriptors),
            Err(errno) => {
                let gap = Gap::MemoryUnreadable { module: module.name.clone(), error: errno.desc().into() };
                return Detection::MemoryRefused(gap);
            }
        };
        let Some(invocation) = invocation() else { return Detection::ProcessGone };
        let application = runtime.application(&invocation, file.filesystem.clone(), space.identity);
        let application = Application { pid: Some(pid), ..application };
        let program = Program { runtime, engine: module.clone(), application };
        return Detection::Found(ProcessRuntime::new(program, make_decoder, memory));
    }
    Detection::NoRuntime
}

impl ProcessRuntime {
    pub(in crate::stack) fn new(program: Program, make_decoder: DecoderFactory, memory: Memory) -> Self {
        let decoder = make_decoder(memory, &program.application);
        Self { program: Arc::new(program), decoder, tasks: Tasks::default() }
    }

    /// Returns the runtime of a forked child, or `None` if its stacks should go on being decoded by the parent's.
    pub fn forked(&self, child: Pid) -> Option<Self> {
        Some(Self { decoder: self.decoder.forked(child)?, program: self.program.clone(), tasks: Tasks::default() })
    }

    /// Has the application's files read with the rights of `identity` for the stacks that follow.
    pub fn set_identity(&mut self, identity: Identity) -> IdentityChange {
        Arc::make_mut(&mut self.program).application.identity = identity;
        if self.decoder.depends_on_identity() { IdentityChange::NeedsDetection } else { IdentityChange::Applied }
    }

    pub fn version(&self) -> Option<Text> {
        self.decoder.version()
    }

    pub fn probe_config(&self) -> ProbeConfig {
        self.decoder.probe_config()
    }

    pub fn take_changed_config(&mut self) -> Option<ProbeConfig> {
        self.decoder.take_changed_config()
    }

    pub fn uprobes(&self, space: &AddressSpace) -> Option<Vec<Uprobe>> {
        self.decoder.uprobes(space)
    }

    pub fn watchpoint_finder(&self) -> Option<WatchpointFinder> {
        self.decoder.watchpoint_finder()
    }

    /// Whether the runtime schedules tasks that only a watchpoint can see.
    pub fn needs_watchpoints(&self) -> bool {
        self.decoder.task_rules().is_some()
    }

    pub fn warm_up(&self) {
        self.decoder.warm_up();
    }

    pub fn add_record(&mut self, thread: Pid, body: &[u8]) {
        self.decoder.add_record(thread, body);
    }

    pub fn drain_gaps(&mut self) -> Vec<Gap> {
        self.decoder.drain_gaps()
    }

    /// Records that the stack which scheduled `task` was lost, so that no earlier task with that id is taken for it.
    pub fn forget_task(&mut self, thread: Pid, task: u64) {
        let key = self.task_key(thread, task);
        self.tasks.pop(&key);
    }

    pub(super) fn set_scheduler(&mut self, thread: Pid, task: u64, scheduler: Scheduler) {
        let key = self.task_key(thread, task);
        self.tasks.put(key, scheduler);
    }

    pub(super) fn scheduler_of(&self, thread: Pid, task: u64) -> Option<&Scheduler> {
        self.tasks.peek(&self.task_key(thread, task))
    }

    fn task_key(&self, thread: Pid, task: u64) -> TaskKey {
        TaskKey { thread: if self.decoder.numbers_tasks_per_thread() { thread } else { 0 }, task }
    }

    pub(super) fn runtime(&self) -> &'static dyn Runtime {
        self.program.runtime
    }

    /// Returns the id of the module whose compiler generates the process's code, if the decoder can read such code.
    pub(super) fn jit_module(&self) -> Option<u64> {
        self.decoder.generates_code().then_some(self.program.engine.id)
    }
}
