//! The seam for language runtimes.
//!
//! A runtime says what the probes must capture (`Capture`), and decodes that into `ScriptFrame`s.
//! Nothing outside this module and its twin in the probes knows one runtime from another.

mod node;
mod tasks;

use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub use node::harness;
pub use node::{SHELF_LIFE, task_counters};

use super::native::Step;
use super::script::{Application, Invocation, ScriptFile, ScriptResolver};
use super::{AddressSpace, Identity, Memory, Module, StackCopy};
use crate::event::{Cleanup, Excerpt, Frame, Pid, Text};
use tasks::Tasks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeKind {
    Node,
}

/// What the probes have to do for one process.
#[derive(Clone, Debug)]
pub struct Capture {
    pub kind: RuntimeKind,
    /// For the runtime's module in the probes.
    pub parameter: u32,
}

/// A place for a uprobe, where the runtime hands work to another thread.
#[derive(Clone, Debug)]
pub struct Hook {
    pub module: Arc<Module>,
    pub file_offset: u64,
    /// For the runtime's module in the probes.
    pub parameter: u64,
}

/// One run of a program on a runtime.
#[derive(Debug)]
pub struct Program {
    kind: RuntimeKind,
    /// The module that holds the runtime.
    pub(super) engine: Arc<Module>,
    pub(super) application: Application,
}

/// Whose code a frame is, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Runtime,
    Dependency,
    Application,
}

/// A frame of a script, as the runtime knows it: before any source map.
#[derive(Debug)]
pub struct ScriptFrame {
    /// The same for equal frames, and never reused.
    pub id: u64,
    pub role: Role,
    frame: Frame,
    excerpt: Option<Text>,
    script: Option<Arc<ScriptFile>>,
}

/// The decoder for one process.
pub struct Runtime {
    program: Arc<Program>,
    decoder: Decoder,
    pub(super) tasks: Tasks,
}

enum Decoder {
    Node(node::Decoder),
}

impl Runtime {
    /// None if `module` holds no runtime, and `Some(None)` if the process has gone.
    /// An error says why the runtime that it holds cannot be read.
    pub fn detect(
        module: &Arc<Module>,
        pid: Pid,
        identity: Identity,
        invocation: impl FnOnce() -> Option<Invocation>,
    ) -> Result<Option<Option<Self>>, Text> {
        let start = |layout| {
            let (memory, invocation) = (Memory::of(pid).ok()?, invocation()?);
            let application = Application::new(&invocation, module.file()?.filesystem.clone(), identity);
            let program = Arc::new(Program { kind: RuntimeKind::Node, engine: module.clone(), application });
            let decoder = Decoder::Node(node::Decoder::new(memory, layout, program.clone()));
            Some(Self { program, decoder, tasks: Tasks::default() })
        };
        Ok(node::Layout::of(module).transpose()?.map(start))
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn capture(&self) -> Capture {
        match &self.decoder {
            Decoder::Node(decoder) => Capture { kind: RuntimeKind::Node, parameter: decoder.probe_parameter() },
        }
    }

    /// Empty until the modules that need hooks are mapped.
    pub fn hooks(&self, space: &AddressSpace) -> Vec<Hook> {
        match self.program.kind {
            RuntimeKind::Node => node::hooks(&self.program.engine, space),
        }
    }

    /// Does now what would otherwise delay the first stack, which a brief program may not outlive.
    pub fn warm_up(&self) {
        match &self.decoder {
            Decoder::Node(decoder) => _ = decoder.bytecode_sizes(),
        }
    }

    /// What could not be decoded since the last call, as sentences.
    pub fn take_gaps(&mut self) -> Vec<Text> {
        match &mut self.decoder {
            Decoder::Node(decoder) => decoder.take_gaps(),
        }
    }

    /// The script frames in one frame of generated code, innermost first.
    pub(super) fn frames_at(&mut self, step: &Step<'_>, copy: &StackCopy) -> Arc<[Arc<ScriptFrame>]> {
        match &mut self.decoder {
            Decoder::Node(decoder) => decoder.frames_at(step, copy),
        }
    }

    /// Application code that the objects of these frames refer to.
    pub(super) fn find_listener(&mut self, copy: &StackCopy, frame_pointers: &[u64]) -> Option<Arc<ScriptFrame>> {
        match &mut self.decoder {
            Decoder::Node(decoder) => decoder.find_listener(copy, frame_pointers),
        }
    }
}

impl Program {
    /// Whether the module is a part of the runtime.
    pub(super) fn is_own(&self, module: &Module) -> bool {
        match self.kind {
            RuntimeKind::Node => {
                module.id == self.engine.id || module.name == self.engine.name || node::is_launcher(module)
            }
        }
    }

    /// Whether one of the runtime's native frames only connects others.
    pub(super) fn is_glue(&self, frame: &Frame) -> bool {
        match self.kind {
            RuntimeKind::Node => node::is_glue(frame),
        }
    }

    /// Whether a native frame shows that the runtime is looking after its own memory.
    pub(super) fn is_housekeeping(&self, frame: &Frame) -> bool {
        match self.kind {
            RuntimeKind::Node => node::is_housekeeping(frame),
        }
    }

    /// Why the runtime acts on its own, to judge by its functions on a stack.
    pub(super) fn cleanup(&self, functions: &[Text]) -> Option<Cleanup> {
        match self.kind {
            RuntimeKind::Node => node::cleanup(functions),
        }
    }
}

impl ScriptFrame {
    pub(super) fn resolve(&self, resolver: &mut ScriptResolver, program: &Program) -> (Frame, Option<Excerpt>) {
        resolver.resolve(self.frame.clone(), self.excerpt.clone(), self.script.as_ref(), &program.application)
    }
}
