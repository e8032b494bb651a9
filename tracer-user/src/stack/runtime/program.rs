//! What a runtime knows about the frames of a stack, once they have names.

use std::sync::Arc;

use super::{RuntimeKind, ScriptFrame, go, node, python};
use crate::event::{Cleanup, Excerpt, Frame, Package, Text};
use crate::stack::{Application, Module, ScriptResolver};

/// One run of a program on a runtime.
#[derive(Debug)]
pub struct Program {
    pub(super) kind: RuntimeKind,
    /// The module that holds the runtime.
    pub(super) engine: Arc<Module>,
    pub(super) application: Application,
}

/// What has been read of the files of programs.
#[derive(Default)]
pub struct Sources {
    scripts: ScriptResolver,
    distributions: python::Distributions,
}

impl Sources {
    /// What could not be read, as sentences.
    pub fn take_gaps(&mut self) -> Vec<Text> {
        self.scripts.take_gaps()
    }
}

impl Program {
    /// Whether the module is a part of the runtime.
    pub fn is_own(&self, module: &Module) -> bool {
        let is_engine = module.id == self.engine.id || module.name == self.engine.name;
        match self.kind {
            RuntimeKind::Node => is_engine || node::is_launcher(module),
            RuntimeKind::Python => is_engine || python::is_own(module),
            // The engine holds the application too.
            RuntimeKind::Go => false,
        }
    }

    /// Whether one of the runtime's native frames only connects others.
    pub fn is_glue(&self, frame: &Frame) -> bool {
        self.kind == RuntimeKind::Node && node::is_glue(frame)
    }

    /// Whether native code without lines leaves the blame to the code that called it.
    pub fn prefers_lines(&self) -> bool {
        self.kind != RuntimeKind::Node
    }

    /// Whether a native frame shows that the runtime is looking after its own needs.
    pub fn is_housekeeping(&self, frame: &Frame) -> bool {
        match self.kind {
            RuntimeKind::Node => node::is_housekeeping(frame),
            RuntimeKind::Python => false,
            RuntimeKind::Go => go::is_housekeeping(frame),
        }
    }

    /// Why the runtime acts on its own, to judge by its functions on a stack.
    pub fn cleanup(&self, functions: &[Text]) -> Option<Cleanup> {
        match self.kind {
            RuntimeKind::Node => node::cleanup(functions),
            RuntimeKind::Python => None,
            RuntimeKind::Go => go::cleanup(functions),
        }
    }

    /// The dependency that the file at `path` belongs to.
    pub fn package_of(&self, path: &str, sources: &mut Sources) -> Option<Package> {
        match self.kind {
            RuntimeKind::Node => sources.scripts.package_of(path, &self.application),
            RuntimeKind::Python => sources.distributions.find(path, &self.application),
            RuntimeKind::Go => None,
        }
    }

    /// The frame with its package and, where there is a source map, its original place.
    pub fn resolve(&self, frame: &ScriptFrame, sources: &mut Sources) -> (Frame, Option<Excerpt>) {
        let ScriptFrame { frame, excerpt, script, .. } = frame;
        if self.kind == RuntimeKind::Node {
            return sources.scripts.resolve(frame.clone(), excerpt.clone(), script.as_ref(), &self.application);
        }
        let package = frame.file.as_ref().and_then(|file| self.package_of(file, sources));
        (Frame { package, ..frame.clone() }, None)
    }

    /// The line of a frame whose source the runtime does not keep.
    pub fn excerpt_from_file(&self, frame: &Frame, sources: &mut Sources) -> Option<Excerpt> {
        (self.kind == RuntimeKind::Python).then(|| sources.scripts.excerpt_from_file(frame, &self.application))?
    }
}
