//! The seam between the probes and the language runtimes. No probe outside this folder knows one runtime from another.
//!
//! User space recognises the runtime of a process and enters it in the `RUNTIMES` map. The functions here pass each
//! step of a capture on to that runtime's implementation of `Runtime`.
//!
//! To add a runtime, implement `Runtime` in a new module here, and add a line to `for_each_runtime!`. What it shares
//! with its decoder in user space goes in `fdtrace_ebpf::runtime`.

mod go;
mod interface;
mod jvm;
mod node;
mod python;
pub mod scheduled;

use fdtrace_ebpf::wire::{Kind, RuntimeNotes};

use self::interface::{Handoff, Native, Runtime};
use crate::call::Call;
use crate::loop_state::MAX_NOTES;
use crate::maps::{RUNTIME_LAYOUTS, RUNTIMES};
use crate::record::Record;

/// Repeats `$body` for each runtime, with `$R` as the name of its type.
#[rustfmt::skip]
macro_rules! for_each_runtime {
    (|$R:ident| $body:expr) => {
        { type $R = node::Node; $body }
        { type $R = python::Python; $body }
        { type $R = go::Go; $body }
        { type $R = jvm::Jvm; $body }
    };
}

/// Evaluates `$body` with `$R` as the name of the runtime of the record's process.
macro_rules! dispatch {
    ($record:ident, |$R:ident| $body:expr) => {
        'result: {
            let id = $record.loops.runtime.id;
            for_each_runtime!(|$R| if id == $R::ID {
                break 'result $body;
            });
            type $R = Native;
            $body
        }
    };
}

/// Whether the record's process has a language runtime.
#[inline(always)]
pub fn is_managed(record: &Record) -> bool {
    record.loops.runtime.id != Native::ID
}

/// Gives `child` the map entries of the record's process, if its runtime goes on running after a fork.
#[inline(always)]
pub fn on_fork(record: &Record, child: u32) {
    if !dispatch!(record, |R| R::SURVIVES_FORK) {
        return;
    }
    // If an insertion fails, the reader reports the child's frames as unread.
    // SAFETY: the value is copied at once, and any bits are valid.
    if let Some(layout) = unsafe { RUNTIME_LAYOUTS.get(record.header.pid) } {
        let _ = RUNTIME_LAYOUTS.insert(child, layout, 0);
    }
    let _ = RUNTIMES.insert(child, record.loops.runtime, 0);
}

/// Forgets the runtime of a process that has started another program.
#[inline(always)]
pub fn on_exec(record: &Record) {
    if is_managed(record) {
        let _ = RUNTIMES.remove(record.header.pid);
    }
}

/// Starts the notes of a new stack, with the frames that do not lie on the native stack.
#[inline(always)]
pub fn begin_notes(record: &mut Record) {
    record.loops.notes.clear();
    dispatch!(record, |R| R::note_frames(record));
    // A stack that is continued by its task's scheduler is never cached, and must not be taken for one that is.
    if dispatch!(record, |R| R::current_task(record)) != 0 {
        record.loops.notes.hash = !record.loops.notes.hash;
    }
}

/// Sends the notes of the stack whose pieces have just been sent.
#[inline(always)]
pub fn send_notes(record: &mut Record) {
    if !is_managed(record) {
        return;
    }
    let task = dispatch!(record, |R| R::current_task(record));
    *record.body() = RuntimeNotes { task, state: record.loops.notes.state };
    let size = record.loops.notes.count.min(MAX_NOTES as u64) * size_of::<[u64; 2]>() as u64;
    record.append_kernel(record.loops.notes.entries.as_ptr() as u64, size);
    // If the notes are lost, the reader marks the frames that it cannot confirm.
    record.try_send(Kind::RuntimeNotes);
}

// The remaining functions only choose the runtime. `Runtime` documents each under the same name.

#[inline(always)]
pub fn function_identity(record: &Record, function: u64) -> u64 {
    dispatch!(record, |R| R::function_identity(record, function))
}

#[inline(always)]
pub fn stack_bytes_in_use(sp: u64) -> u64 {
    for_each_runtime!(|R| {
        let bytes = R::stack_bytes_in_use(sp);
        if bytes != 0 {
            return bytes;
        }
    });
    0
}

#[inline(always)]
pub fn max_native_bytes(record: &Record) -> u64 {
    dispatch!(record, |R| R::max_native_bytes(record))
}

#[inline(always)]
pub fn inspect_piece(record: &mut Record, address: u64, size: u64) {
    dispatch!(record, |R| R::inspect_piece(record, address, size));
}

#[inline(always)]
pub fn request_to_open(record: &mut Record, call: Call, path: u64) -> u64 {
    dispatch!(record, |R| R::request_to_open(record, call, path))
}

#[inline(always)]
pub fn request_to_create(record: &Record) -> u64 {
    dispatch!(record, |R| R::request_to_create(record))
}

#[inline(always)]
pub fn request_to_close(record: &mut Record, call: Call, fd: i32) -> u64 {
    dispatch!(record, |R| R::request_to_close(record, call, fd))
}

#[inline(always)]
pub fn on_uprobe(cookie: u64) -> Option<Handoff> {
    for_each_runtime!(|R| if R::UPROBE_COOKIES.contains(&cookie) {
        return R::on_uprobe(cookie);
    });
    None
}

#[inline(always)]
pub fn on_watchpoint(record: &Record, address: u64) {
    dispatch!(record, |R| R::on_watchpoint(record, address));
}
