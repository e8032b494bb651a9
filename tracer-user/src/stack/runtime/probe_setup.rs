//! The trait through which a language runtime says what the probes must capture in one process.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::event::Frame;
use crate::os::Memory;
use crate::stack::unwind::{AddressSpace, Module};

/// What the probes must know about one process. The loader stores it in their maps, and only the runtime's own module
/// in the probes interprets it.
#[derive(Clone, Debug)]
pub struct ProbeConfig {
    /// Selects that module.
    pub id: u32,
    pub parameter: u32,
    /// Where the runtime keeps its data, if `parameter` is too small to say.
    pub layout: Option<Vec<u8>>,
}

/// A place for a uprobe: a function in which the runtime hands work to another thread, or uses a pooled connection.
/// The stack there names the code that is responsible, which the stack of the system call does not.
#[derive(Clone, Debug)]
pub struct Uprobe {
    pub module: Arc<Module>,
    pub file_offset: u64,
    /// The uprobe's cookie, which the runtime's module in the probes interprets.
    pub parameter: u64,
    /// This is set to the ktime from which the uprobe is in place, if the kernel accepts it.
    pub attached: Arc<OnceLock<u64>>,
}

/// Finds the words on which hardware watchpoints show who schedules a thread's tasks. `outer_stack` is where the
/// thread's outermost frames lie.
///
/// A new thread may not have those words yet, so the finder is called again later.
pub type WatchpointFinder = Box<dyn Fn(Memory, &Range<u64>) -> Option<TaskAddresses> + Send>;

/// The two words of a thread that `fdtrace_ebpf::watchpoint` describes.
pub struct TaskAddresses {
    pub counter: u64,
    pub predictor: Option<Predictor>,
}

/// A predictor, which lies in an object that the garbage collector may move.
#[derive(Clone, Copy)]
pub struct Predictor {
    pub address: u64,
    pub object: u64,
    /// The first words of the object, which are not there any more once it has moved.
    pub header: [u64; 3],
}

impl Predictor {
    pub fn has_moved(&self, memory: &Memory) -> bool {
        memory.words(self.object, self.header.len()) != self.header
    }
}

/// Decides whether a task is followed back to the stack at which a watchpoint was hit. Each test is given the script
/// frames that lie between a call and the application's code, innermost first.
#[derive(Clone, Copy)]
pub struct TaskRules {
    /// The code reads the predictor and then schedules the task. Any other read of it predicts nothing.
    pub predicts: FrameTest,
    /// The code is what a predicted task runs. A prediction holds for no other stack.
    pub is_predicted: FrameTest,
    /// The code gives a connection back to its pool, so what it starts is for whoever was waiting for one.
    pub gives_back: FrameTest,
    /// The code puts one request in a queue. The task serves only that request, however long it has to wait.
    pub queues_request: FrameTest,
}

pub type FrameTest = fn(&[&Frame]) -> bool;

/// What the probes must capture for the runtime in one process.
pub trait ProbeSetup {
    /// Returns the configuration, which is first stored before any uprobe is attached.
    fn probe_config(&self) -> ProbeConfig;

    /// Returns the configuration if a walk has changed it since the last call. A runtime that is detected as it is
    /// mapped may not have set its data up yet.
    fn take_changed_config(&mut self) -> Option<ProbeConfig> {
        None
    }

    /// Returns the uprobes to attach. `None` means that their module is not mapped yet, and the question is then
    /// repeated after each new mapping.
    fn uprobes(&self, _space: &AddressSpace) -> Option<Vec<Uprobe>> {
        Some(Vec::new())
    }

    /// Returns a finder if the runtime's tasks can be followed with watchpoints.
    fn watchpoint_finder(&self) -> Option<WatchpointFinder> {
        None
    }

    /// A runtime has these if and only if it has a `watchpoint_finder`.
    fn task_rules(&self) -> Option<TaskRules> {
        None
    }
}
