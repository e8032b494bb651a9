//! The trait through which a language runtime turns the probes' captures of one process into frames.

use std::sync::Arc;
use std::time::Duration;

use super::probe_setup::ProbeSetup;
use super::script_frame::ScriptFrame;
use crate::event::{Cleanup, Frame, Gap, Pid, Text};
use crate::os::Memory;
use crate::stack::application::Application;
use crate::stack::unwind::{AddressSpace, Exit, StackCopy, Step};

/// How long decoded frames may be reused for the same addresses, by a decoder or by the stack cache. Both check that
/// the function is the same, but a JIT compiler may compile it again to the address of code that it has dropped.
pub const FRAME_TTL: Duration = Duration::from_millis(250);

/// Makes the decoder for a process in which a runtime has been detected, given that process's memory.
pub type DecoderFactory = Box<dyn FnOnce(Memory, &Application) -> Box<dyn Decoder>>;

/// What one native frame shows about the runtime. The default is that it shows nothing.
#[derive(Default)]
pub struct StepFacts {
    /// The runtime is acting of its own accord, for this reason.
    pub cleanup: Option<Cleanup>,
    /// The thread is executing this task, or none if it is 0. The outermost frame that gives a task decides.
    pub task: Option<u64>,
    /// The probe's notes stand for this frame and all its callers, so unwinding stops here.
    pub notes_take_over: bool,
}

/// What runs in one frame of generated code, and how to find its caller.
pub struct GeneratedFrame {
    /// These take the frame's place, innermost first. There are several where functions were inlined, and none in a
    /// frame of the runtime's own.
    pub scripts: Arc<[Arc<ScriptFrame>]>,
    pub exit: Exit,
}

impl GeneratedFrame {
    pub fn with_frame_pointer(scripts: Arc<[Arc<ScriptFrame>]>) -> Self {
        Self { scripts, exit: Exit::Usual }
    }
}

/// A frame that the probe has noted, because it does not lie on the copied stack.
pub enum NotedFrame<'a> {
    Native(Step<'a>),
    Script(Arc<ScriptFrame>),
}

pub struct NotedFrames<'a> {
    /// The innermost frame comes first.
    pub frames: Vec<NotedFrame<'a>>,
    /// Whether the frames reach the start of the thread.
    pub is_complete: bool,
}

/// The runtime in one process, from its detection until the process exits or runs another program.
///
/// For each captured stack the walker calls, in this order:
///
/// 1. `inspect` for each native frame from the innermost on, and then `generated_frame` if its code is generated;
/// 2. `noted_frames`, once unwinding has ended;
/// 3. `find_listener`, for the first few captures of a stack that reaches dependencies but not the application.
///
/// These run on the thread that empties the ring buffer, so slow work such as reading sources belongs in the
/// `SourceReader`. The process has run on since the capture, so whatever is read from its memory must be checked. What
/// an answer depends on must be added to the copy's `Basis`.
pub trait Decoder: ProbeSetup + Send {
    /// Names the runtime with its version, as in `CPython 3.12`.
    fn version(&self) -> Option<Text> {
        None
    }

    /// Does the slow work that would otherwise delay the first stack, which a brief program may not outlive.
    fn warm_up(&self) {}

    /// Returns the decoder for a forked child. `None` suits a runtime whose children only start another program, and
    /// their stacks go to the parent's decoder until they do.
    fn forked(&self, _child: Pid) -> Option<Box<dyn Decoder>> {
        None
    }

    /// Whether the decoder keeps anything that depends on the process's user, and must be made anew when that changes.
    fn depends_on_identity(&self) -> bool {
        false
    }

    /// Takes a record that the runtime's module in the probes has sent. `body` is all that follows the header. A
    /// record arrives before the stacks that rely on it, unless it was lost.
    fn add_record(&mut self, _thread: Pid, _body: &[u8]) {}

    /// Returns what could not be decoded since the last call.
    fn drain_gaps(&mut self) -> Vec<Gap> {
        Vec::new()
    }

    /// Whether the runtime generates machine code that `generated_frame` can decode.
    fn generates_code(&self) -> bool {
        false
    }

    /// Whether each thread numbers its own tasks. If not, a task has one id whichever thread executes it.
    fn numbers_tasks_per_thread(&self) -> bool {
        false
    }

    fn inspect(&self, _step: &Step<'_>, _copy: &StackCopy) -> StepFacts {
        StepFacts::default()
    }

    fn generated_frame(&mut self, _step: &Step<'_>, _copy: &StackCopy) -> GeneratedFrame {
        GeneratedFrame::with_frame_pointer(Arc::default())
    }

    /// Returns the frames that follow the unwound ones. `notes_took_over` says whether `inspect` stopped the unwinding,
    /// in which case there must be an answer.
    fn noted_frames<'a>(
        &mut self,
        _copy: &StackCopy,
        _space: &'a AddressSpace,
        _notes_took_over: bool,
    ) -> Option<NotedFrames<'a>> {
        None
    }

    /// Whether a call with these frames, innermost first, only loads code, and so is made for no listener.
    fn is_loading_code(&self, _frames: &[&Frame]) -> bool {
        false
    }

    /// Searches for a function of the application, such as a callback, that the objects in some frames refer to.
    /// `frame_pointers` are those of the generated frames that lie in dependencies.
    fn find_listener(&mut self, _copy: &StackCopy, _frame_pointers: &[u64]) -> Option<Arc<ScriptFrame>> {
        None
    }
}
