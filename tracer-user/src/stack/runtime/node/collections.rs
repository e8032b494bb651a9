//! Has the probes empty the stack cache at each of V8's full collections, which alone free or move code.
//!
//! Between two of those, a frame's return address and bytecode identify its function. The probes then need not follow
//! each frame into the heap, which is most of the cost of recognising a deep stack.

use std::sync::{Arc, OnceLock};

use fdtrace_ebpf::stack_cache::FREES_CODE;

use super::uprobes;
use crate::stack::runtime::probe_setup::Uprobe;
use crate::stack::unwind::{Module, StackCopy};

/// `v8::internal::MarkCompactCollector::CollectGarbage()`. Node 24 and later do not export it.
const FULL_COLLECTION: &[u8] = b"_ZN2v88internal20MarkCompactCollector14CollectGarbageEv";

#[derive(Clone, Default)]
pub struct Collections {
    watched_since: Arc<OnceLock<u64>>,
}

impl Collections {
    pub fn uprobe(&self, engine: &Arc<Module>) -> Option<Uprobe> {
        let uprobe =
            uprobes::on_exports(engine, "full collections", |symbol| (symbol == FULL_COLLECTION).then_some(FREES_CODE))
                .pop()?;
        Some(Uprobe { attached: self.watched_since.clone(), ..uprobe })
    }

    /// Whether every collection after `copy` was taken empties the cache.
    pub fn are_watched_after(&self, copy: &StackCopy) -> bool {
        self.watched_since.get().is_some_and(|&since| since < copy.ktime)
    }
}
