//! Node.js: JavaScript frames from V8's heap, read from outside the process.

mod async_ids;
mod code;
mod decoder;
mod function;
#[cfg(any(test, fuzzing))]
pub mod harness;
mod heap;
mod layout;
mod libuv;
mod listener;
mod positions;
mod script;
mod strings;
mod translation;

pub use async_ids::task_counters;
pub use decoder::{Decoder, SHELF_LIFE};
pub use layout::Layout;
pub use libuv::hooks;

use crate::event::{Cleanup, Frame, Text};
use crate::stack::Module;

/// The small program that a shared libnode is started by.
pub fn is_launcher(module: &Module) -> bool {
    matches!(&*module.name, "node" | "nodejs")
}

pub fn is_glue(frame: &Frame) -> bool {
    frame.function.as_ref().is_none_or(|function| function.starts_with("v8::") || function.starts_with("Builtins_"))
}

/// The allocator and the collector read a few files in `/proc` and `/sys`, whenever they first need to.
pub fn is_housekeeping(frame: &Frame) -> bool {
    const ALLOCATOR: [&str; 5] = ["malloc", "calloc", "realloc", "free", "cfree"];
    const PREFIXES: [&str; 6] =
        ["_int_free", "arena_get", "operator new", "operator delete", "v8::internal::Heap::", "absl::"];
    let function = frame.function.as_deref().filter(|_| frame.runtime).unwrap_or_default();
    ALLOCATOR.contains(&function) || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

pub fn cleanup(functions: &[Text]) -> Option<Cleanup> {
    let has = |start: &str| functions.iter().any(|function| function.starts_with(start));
    // The collector also opens and closes files of its own, wherever it has interrupted the program.
    let closes_handle = has("node::fs::FileHandle::") || has("node::fs_dir::DirHandle::");
    if closes_handle && (has("v8::internal::GlobalHandles::") || has("v8::internal::Heap::")) {
        Some(Cleanup::Collector)
    } else {
        // A worker's end is no shutdown: the process goes on without what the worker had.
        (has("node::FreeEnvironment") && !has("node::worker::Worker::Run")).then_some(Cleanup::Shutdown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runtimes_memory_management_is_housekeeping() {
        let judge = |function: &str, runtime| {
            is_housekeeping(&Frame { function: Some(function.into()), runtime, ..Frame::default() })
        };
        assert!(judge("malloc", true) && judge("v8::internal::Heap::CollectGarbage()", true));
        assert!(!judge("freopen", true) && !judge("node::fs::Open()", true) && !judge("absl::OpenLog()", false));
    }
}
