//! Finds where to attach uprobes to libuv, the library that does Node's I/O.
//!
//! An asynchronous open or close makes its system call on a thread of libuv's pool, which has no JavaScript on its
//! stack. The caller is still on the stack when the request is submitted, so uprobes on the submitting functions capture
//! it there. A socket is made later than its handle in much the same way.

use std::sync::Arc;

use fdtrace_ebpf::runtime::node::cookie;

use super::uprobes;
use crate::stack::runtime::probe_setup::Uprobe;
use crate::stack::unwind::{AddressSpace, Module};

const FUNCTIONS: [(&[u8], u64); 8] = [
    (b"uv_fs_open", cookie::CALLBACK_IS_SIXTH),
    (b"uv_fs_close", cookie::CALLBACK_IS_FOURTH),
    (b"uv_fs_opendir", cookie::CALLBACK_IS_FOURTH),
    (b"uv_fs_scandir", cookie::CALLBACK_IS_FIFTH),
    (b"uv_tcp_init", cookie::CREATES_HANDLE),
    (b"uv_tcp_connect", cookie::CONNECTS_HANDLE),
    (b"uv_close", cookie::CLOSES_HANDLE),
    (b"uv_ref", cookie::REFERENCES_HANDLE),
];

/// Returns the uprobes for libuv, which is a library of its own or a part of `engine`.
pub fn uprobes(engine: &Arc<Module>, space: &AddressSpace) -> Vec<Uprobe> {
    let library = space.modules().find(|module| module.name.starts_with("libuv."));
    library.into_iter().chain([engine]).map(uprobes_in).find(|uprobes| !uprobes.is_empty()).unwrap_or_default()
}

fn uprobes_in(module: &Arc<Module>) -> Vec<Uprobe> {
    uprobes::on_exports(module, "libuv", |symbol| {
        FUNCTIONS.iter().find(|(name, _)| *name == symbol).map(|&(_, cookie)| cookie)
    })
}
