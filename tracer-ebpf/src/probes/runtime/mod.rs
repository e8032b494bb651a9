//! What the probes capture for a language runtime, beyond the native stack.
//!
//! The loader recognises the runtime and fills `RUNTIMES`. Each runtime has a module here, and a
//! decoder of the same name in the loader.

mod go;
pub mod node;
pub mod python;

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use fdtrace_ebpf::settings::{RUNTIME_LIMIT, hook, runtime, standing};
use fdtrace_ebpf::wire::{Kind, Request, RuntimeNotes, flag};

use crate::call::Call;
use crate::maps::standing_of;
use crate::record::{MOST_NOTES, Record};
use crate::stack;
use crate::task::Task;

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

/// A child that goes on with its parent's program makes calls before the loader hears of it.
#[inline(always)]
pub fn forked(record: &Record, child: u32) {
    if record.loops.runtime[0] == runtime::PYTHON {
        python::inherit(record.header.pid, child);
        let _ = RUNTIMES.insert(child, record.loops.runtime, 0);
    }
}

#[inline(always)]
pub fn executed(record: &Record) {
    if is_managed(record) {
        let _ = RUNTIMES.remove(record.header.pid);
    }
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

/// Notes the frames that do not lie on the native stack.
#[inline(always)]
pub fn begin_stack(record: &mut Record) {
    (record.loops.note_count, record.loops.note_hash, record.loops.note_state) = (0, 0, 0);
    match record.loops.runtime[0] {
        runtime::PYTHON => python::note_frames(record),
        runtime::GO => go::note_callers(record),
        _ => {}
    }
}

/// How much of the stack at `sp` is used, if a runtime has made that stack itself, or else 0.
#[inline(always)]
pub fn used_bytes(sp: u64) -> u64 {
    go::used_bytes(sp)
}

/// How much of the native stack is of use, given the notes.
#[inline(always)]
pub fn native_bytes(record: &Record) -> u64 {
    /// Enough to get through a library to the interpreter.
    const BELOW_INTERPRETER: u64 = 16 * 1024;
    if record.loops.runtime[0] == runtime::PYTHON && record.loops.note_count > 0 { BELOW_INTERPRETER } else { u64::MAX }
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
    if !is_managed(record) {
        return;
    }
    let task = if record.loops.runtime[0] == runtime::NODE { node::current_task(record) } else { 0 };
    *record.body() = RuntimeNotes { task, state: record.loops.note_state };
    let size = record.loops.note_count.min(MOST_NOTES as u64) * 16;
    record.append_kernel(record.loops.notes.as_ptr() as u64, size);
    // Without the notes, the reader marks the frames that it cannot confirm.
    record.try_send(Kind::RuntimeNotes);
}

/// At a uprobe, which sends the stack of a function that has another thread or a pool work for it.
#[inline(always)]
pub fn hooked(parameter: u64) {
    let pid = Task::current_pid();
    let found = if parameter < hook::GO_HANDS_OVER_FIRST { node::hooked(parameter) } else { go::hooked(parameter) };
    if let Some((kind, id)) = found.filter(|_| standing_of(pid) == standing::TRACED) {
        Record::with_spare(pid, |record| {
            record.header.flags |= flag::OUTSIDE_CALL;
            stack::capture(record);
            record.send_body(kind, Request { id, on_behalf_of: 0 });
        });
    }
}

/// The request from another thread for which this thread has opened `path`, or 0.
#[inline(always)]
pub fn request_behind(record: &mut Record, call: Call, path: u64) -> u64 {
    let is_pool_thread = record.loops.runtime[0] == runtime::NODE && record.header.tid != record.header.pid;
    if is_pool_thread { node::request_behind(record, call, path) } else { 0 }
}
