//! Node.js: JavaScript frames from V8's heap, read from outside the process.

mod async_ids;
mod code;
mod decoder;
mod function;
mod heap;
mod layout;
mod libuv;
mod listener;
mod packages;
mod positions;
mod resolver;
mod script;
mod source_map;
mod strings;
mod translation;

pub use async_ids::task_counters;
pub use decoder::Decoder;
pub use layout::Layout;
pub use libuv::hooks;
pub use packages::application_package;
pub use resolver::Resolver;
pub use script::Script;

use crate::event::{Cleanup, Frame, Text};
use crate::stack::Module;

/// The small program that a shared libnode is started by.
pub fn is_launcher(module: &Module) -> bool {
    matches!(&*module.name, "node" | "nodejs")
}

pub fn is_glue(frame: &Frame) -> bool {
    frame.function.as_ref().is_none_or(|function| function.starts_with("v8::") || function.starts_with("Builtins_"))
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
