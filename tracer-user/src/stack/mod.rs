//! Captured bytes to frames.
//!
//! Unwinding is quick, and keeps pace with the probes. Finding names and lines is slow the first
//! time that a module is met, so it is a second step, which may run on another thread.

mod excerpt;
mod filesystem;
mod native;
mod runtime_code;

use rustc_hash::FxHashMap;

pub use filesystem::{Filesystem, Identity};
pub use native::{AddressSpace, Module, Registers, StackCopy};

use crate::event::{Stack, StackId};
use native::{NativeFrame, Symbolizer, Unwinder};

/// How many distinct stacks are remembered. One that is forgotten gets a new id when it comes again.
const REMEMBERED_STACKS: usize = 50_000;

/// A stack as addresses within modules.
#[derive(Debug)]
pub struct UnresolvedStack {
    frames: Vec<NativeFrame>,
    complete: bool,
    /// Whose rights apply to reading the source.
    identity: Identity,
}

/// Unwinds stacks and gives each distinct one an id.
#[derive(Default)]
pub struct StackWalker {
    unwinder: Unwinder,
    known: FxHashMap<Box<[u64]>, StackId>,
    key: Vec<u64>,
    issued: u64,
}

impl StackWalker {
    /// Returns the stack too if its id is new.
    pub fn walk(&mut self, copy: &StackCopy, space: &AddressSpace) -> (StackId, Option<UnresolvedStack>) {
        self.key.clear();
        let complete = self.unwinder.unwind(copy, space, |step| self.key.extend(step.key()));
        self.key.push(complete.into());
        if let Some(&id) = self.known.get(self.key.as_slice()) {
            return (id, None);
        }
        if self.known.len() >= REMEMBERED_STACKS {
            self.known.clear();
        }
        self.issued += 1;
        self.known.insert(self.key.as_slice().into(), StackId(self.issued));
        let mut frames = Vec::new();
        self.unwinder.unwind(copy, space, |step| frames.push(step.to_frame()));
        (StackId(self.issued), Some(UnresolvedStack { frames, complete, identity: space.identity }))
    }
}

/// Finds functions, files and lines.
#[derive(Default)]
pub struct StackResolver {
    symbolizer: Symbolizer,
    excerpts: excerpt::Excerpts,
}

impl StackResolver {
    pub fn resolve(&mut self, unresolved: &UnresolvedStack) -> Stack {
        let mut stack = Stack { complete: unresolved.complete, ..Stack::default() };
        let mut has_blamed = false;
        for native in &unresolved.frames {
            for frame in self.symbolizer.frames(native) {
                if !has_blamed && !frame.runtime {
                    has_blamed = true;
                    let file = native.module.as_ref().and_then(|module| module.file());
                    stack.excerpt = file.and_then(|file| {
                        self.excerpts.read(&frame, &file.filesystem, unresolved.identity, file.modified())
                    });
                }
                stack.frames.push(frame);
            }
        }
        stack
    }
}
