//! What the probes capture for a language runtime, beyond the native stack.
//!
//! The loader recognises the runtime and fills `RUNTIMES`. Each runtime has a module here, and a
//! decoder of the same name in the loader.

pub mod node;

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use fdtrace_ebpf::settings::{RUNTIME_LIMIT, runtime};

use crate::call::Call;
use crate::record::Record;

#[map]
static RUNTIMES: HashMap<u32, [u32; 2]> = HashMap::with_max_entries(RUNTIME_LIMIT, 0);

/// Set with the first entry. An array is quicker to look into, which a trace of native programs gains by.
#[map]
static HAS_RUNTIMES: Array<u32> = Array::with_max_entries(1, 0);

/// The runtime of a process, or 0, and the number that goes with it.
#[inline(always)]
pub fn of(pid: u32) -> [u32; 2] {
    if HAS_RUNTIMES.get(0) == Some(&0) {
        return [0; 2];
    }
    // SAFETY: the value is copied at once, and any bits are valid.
    unsafe { RUNTIMES.get(pid) }.copied().unwrap_or_default()
}

/// The frames that matter in a managed program lie far up its stack.
#[inline(always)]
pub fn is_managed(record: &Record) -> bool {
    record.loops.runtime[0] != 0
}

/// What stays the same of a function object that a frame holds.
#[inline(always)]
pub fn identify_function(record: &Record, function: u64) -> u64 {
    node::shared_of(record, function)
}

#[inline(always)]
pub fn begin_stack(record: &mut Record) {
    record.loops.note_count = 0;
}

/// The record holds a piece of stack: `size` bytes from `address`.
#[inline(always)]
pub fn inspect_piece(record: &mut Record, address: u64, size: u64) {
    if record.loops.runtime[0] == runtime::NODE {
        node::note_functions(record, address, size);
    }
}

#[inline(always)]
pub fn end_stack(record: &mut Record) {
    if record.loops.runtime[0] == runtime::NODE {
        node::send_notes(record);
    }
}

/// The request from another thread for which this thread has opened `path`, or 0.
#[inline(always)]
pub fn request_behind(record: &mut Record, call: Call, path: u64) -> u64 {
    let is_pool_thread = record.loops.runtime[0] == runtime::NODE && record.header.tid != record.header.pid;
    if is_pool_thread { node::request_behind(record, call, path) } else { 0 }
}
