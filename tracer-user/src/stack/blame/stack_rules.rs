//! The rules of blame that need to know the process's language runtime, or the other frames on the stack.

use crate::event::{Cleanup, Frame, Stack, Text};
use crate::stack::blame::Role;
use crate::stack::runtime::blame_facts::{BlameFacts, CodeForm};
use crate::stack::unwind::Module;

/// The language runtime in a process, and the module that holds it.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub facts: &'a dyn BlameFacts,
    pub module: &'a Module,
}

impl Engine<'_> {
    /// Whether all the code in `module` is the runtime's.
    pub fn owns(&self, module: &Module) -> bool {
        let is_engine = module.id == self.module.id || module.name == self.module.name;
        // The engine of a compiled language holds the application too.
        (is_engine && self.facts.code_form() == CodeForm::Scripts)
            || self.facts.is_own_module(&module.name, &module.path)
    }
}

/// Returns whose code a stack counts as while it is walked, before any script frame is found on it.
pub fn role_without_scripts(facts: &dyn BlameFacts) -> Role {
    match facts.code_form() {
        CodeForm::Scripts => Role::Runtime,
        // Native frames have no names yet, and may be anyone's. This role keeps the stack as a task's scheduler, and
        // lets it have a scheduler of its own.
        CodeForm::MachineCode => Role::Dependency,
    }
}

/// Which kinds of frames a captured stack has.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// A runtime's decoder has found frames of scripts.
    pub scripts: bool,
    /// A module's own function table covers some of the native frames.
    pub function_table_code: bool,
    /// A perf map has named some of the frames.
    pub perf_map_code: bool,
}

/// Judges the native frames of one captured stack, which are given to it from the innermost on.
///
/// A resolved stack can be joined from several captures: that of the call, and those that scheduled it. Each of them
/// gets its own `StackRules`.
pub struct StackRules<'a> {
    facts: Option<&'a dyn BlameFacts>,
    contents: Contents,
    /// The frames so far lie between the system call and the innermost script.
    is_below_scripts: bool,
    /// The scripts so far are all the runtime's own.
    is_below_other_scripts: bool,
    has_housekeeping_frame: bool,
    runtime_functions: Vec<Text>,
}

impl<'a> StackRules<'a> {
    /// `joined` holds the frames of the captures before this one. `facts` is `None` in a process without a runtime.
    pub fn new(facts: Option<&'a dyn BlameFacts>, contents: Contents, joined: &Stack) -> Self {
        Self {
            facts,
            contents,
            is_below_scripts: joined.frames.is_empty(),
            is_below_other_scripts: joined.frames.is_empty(),
            has_housekeeping_frame: false,
            runtime_functions: Vec::new(),
        }
    }

    /// Records that a script's frame comes next on the stack.
    pub fn pass_script(&mut self, frame: &Frame) {
        self.is_below_scripts = false;
        self.is_below_other_scripts &= frame.runtime;
        self.has_housekeeping_frame |=
            self.is_below_other_scripts && self.facts.is_some_and(|facts| facts.is_housekeeping(frame));
        if frame.runtime {
            self.runtime_functions.extend(frame.function.clone());
        }
    }

    /// Takes the next native frame. Returns it with its final `runtime` flag, or `None` if it is to be left out.
    pub fn judge(&mut self, mut frame: Frame) -> Option<Frame> {
        frame.runtime |= self.leaves_blame_to_caller(&frame);
        if frame.runtime {
            self.runtime_functions.extend(frame.function.clone());
        }
        let Some(facts) = self.facts else { return Some(frame) };
        self.has_housekeeping_frame |= self.is_below_scripts && facts.is_housekeeping(&frame);
        // The engine's frames around a script's differ with how that script was compiled, and would split one stack.
        let is_noise = self.contents.scripts && frame.runtime && (!self.is_below_scripts || facts.is_glue(&frame));
        (!is_noise).then_some(frame)
    }

    /// Whether a frame has no line, on a stack where a caller can say more.
    fn leaves_blame_to_caller(&self, frame: &Frame) -> bool {
        let prefers_lines = self.has_language_frames() && self.facts.is_some_and(BlameFacts::prefers_lines);
        // A frame without a module is generated code that the perf map lacks, which may be the one to blame.
        let is_called_by_generated_code = self.contents.perf_map_code && frame.module.is_some();
        frame.line.is_none() && (prefers_lines || is_called_by_generated_code)
    }

    /// Whether the stack has frames in a runtime's own language.
    fn has_language_frames(&self) -> bool {
        self.contents.scripts || self.contents.function_table_code
    }

    /// Whether the runtime made the call for its own needs, and merely interrupted the application to do so.
    pub fn is_housekeeping(&self) -> bool {
        self.has_language_frames() && self.has_housekeeping_frame
    }

    /// Returns why the runtime made the call of its own accord, if its frames show that it did.
    pub fn cleanup(&self) -> Option<Cleanup> {
        self.facts?.cleanup(&self.runtime_functions)
    }
}

/// Removes the code that the runtime's housekeeping happened to interrupt, so that it is not blamed.
pub fn blame_runtime_alone(stack: &mut Stack) {
    stack.frames.retain(|frame| frame.runtime && !frame.is_script());
    stack.excerpt = None;
    stack.application_excerpt = None;
}
