//! Recognises the native code of Node and V8 by its names, and what that code is doing, so that blame can pass over it.

use std::path::Path;

use super::Node;
use super::names::is_launcher;
use crate::event::{Cleanup, Frame, Language, Text};
use crate::stack::runtime::blame_facts::{BlameFacts, CodeForm};

impl BlameFacts for Node {
    fn language(&self) -> Option<Language> {
        Some(Language::JavaScript)
    }

    fn code_form(&self) -> CodeForm {
        CodeForm::Scripts
    }

    /// Node builds its own copy of libuv.
    fn own_sources(&self) -> &'static [&'static str] {
        &["/deps/uv/src/"]
    }

    fn is_own_image(&self, name: &str) -> bool {
        name == "node" || name.starts_with("libnode.")
    }

    fn is_own_module(&self, name: &str, _path: &Path) -> bool {
        is_launcher(name)
    }

    /// A native add-on is blamed itself, even if it has no lines.
    fn prefers_lines(&self) -> bool {
        false
    }

    fn pool_markers(&self) -> &'static [&'static str] {
        &["node:_http_agent", "node:internal/http/agent", "/undici/"]
    }

    fn is_retry(&self, frame: &Frame) -> bool {
        frame.file.as_deref() == Some("node:net") && frame.function.as_deref() == Some("internalConnectMultiple")
    }

    fn is_glue(&self, frame: &Frame) -> bool {
        let Some(function) = &frame.function else { return true };
        function.starts_with("v8::") || function.starts_with("Builtins_")
    }

    /// The allocator and the collector read a few files in `/proc` and `/sys`, whenever they first need to.
    fn is_housekeeping(&self, frame: &Frame) -> bool {
        const ALLOCATOR: [&str; 5] = ["malloc", "calloc", "realloc", "free", "cfree"];
        const PREFIXES: [&str; 6] =
            ["_int_free", "arena_get", "operator new", "operator delete", "v8::internal::Heap::", "absl::"];
        let function = frame.function.as_deref().filter(|_| frame.runtime && !frame.is_script()).unwrap_or_default();
        ALLOCATOR.contains(&function) || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
    }

    fn cleanup(&self, functions: &[Text]) -> Option<Cleanup> {
        let has = |start: &str| functions.iter().any(|function| function.starts_with(start));
        // The collector also opens and closes files of its own, wherever it has interrupted the program.
        let closes_handle = has("node::fs::FileHandle::") || has("node::fs_dir::DirHandle::");
        // fetch cancels a response that was dropped unread from a `FinalizationRegistry`.
        let is_finalizing = has("v8::internal::FinalizationRegistryCleanupTask::");
        if is_finalizing || (closes_handle && (has("v8::internal::GlobalHandles::") || has("v8::internal::Heap::"))) {
            Some(Cleanup::Collector)
        } else {
            // A worker's end is no shutdown: the process goes on without what the worker had.
            (has("node::FreeEnvironment") && !has("node::worker::Worker::Run")).then_some(Cleanup::Shutdown)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runtimes_memory_management_is_housekeeping() {
        let is_housekeeping = |function: &str, runtime| {
            Node.is_housekeeping(&Frame { function: Some(function.into()), runtime, ..Frame::default() })
        };
        assert!(is_housekeeping("malloc", true) && is_housekeeping("v8::internal::Heap::CollectGarbage()", true));
        assert!(
            !is_housekeeping("freopen", true)
                && !is_housekeeping("node::fs::Open()", true)
                && !is_housekeeping("absl::OpenLog()", false)
        );
    }
}
