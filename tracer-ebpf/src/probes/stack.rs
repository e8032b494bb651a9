//! Copies the used part of the user stack. The reader unwinds it, so no frame pointers are needed.

use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::{Counter, STACK_LIMIT};
use fdtrace_ebpf::wire::{Kind, StackPiece, flag};

use crate::call::Call;
use crate::kernel::{member, repeat};
use crate::maps::{SETTINGS, count, has_room_for_stacks, opaque};
use crate::record::{PIECE, Record};
use crate::task::Task;
use crate::{familiar, runtime};

/// Enough to get from `close` to the code that called it.
const BRIEF: u64 = 1024;
/// For a stack whose top is not known, such as a coroutine's.
const UNBOUNDED: u64 = 32 * 1024;
/// A stack pointer further than this below a top does not belong to it.
const LARGEST_STACK: u64 = 64 * 1024 * 1024;
/// glibc's `vfork` pops its return address before the call, which leaves it just below the stack.
const BELOW_SP: u64 = 8;

/// Sends the whole stack, or names it if the reader knows it, for the records that follow.
#[inline(always)]
pub fn capture(record: &mut Record) {
    copy(record, STACK_LIMIT);
}

/// Sends the innermost frames, for the records that follow.
#[inline(always)]
pub fn capture_briefly(record: &mut Record) {
    copy(record, if runtime::is_managed(record) { STACK_LIMIT } else { BRIEF });
}

#[inline(never)]
fn copy(record: &mut Record, limit: u64) {
    let registers = Call::current().registers();
    // io_uring's kernel threads have no user stack.
    if registers.sp == 0 {
        return;
    }
    runtime::begin_stack(record);
    record.loops.cursor = registers.sp - BELOW_SP;
    familiar::locate(record, &registers, limit);
    if familiar::recognise(record) {
        return;
    }
    if !has_room_for_stacks() {
        return count(Counter::StacksDropped);
    }
    let (place, seed) = (record.loops.place, record.loops.seed);
    *record.body() = StackPiece { index: 0, address: 0, place, seed, registers, user: Task::current().user() };
    record.loops.end = registers.sp + used_bytes(registers.sp).min(limit).min(runtime::native_bytes(record));
    record.loops.pieces_sent = 0;
    repeat(2 * (STACK_LIMIT / 4096) as u32, |_| send_next_piece(record));
    if record.loops.pieces_sent > 0 {
        runtime::end_stack(record);
        record.header.flags |= flag::HAS_STACK;
    }
}

/// The main thread's stack ends at `start_stack`. glibc and musl put each other thread's
/// control block right above its stack.
#[inline(always)]
fn used_bytes(sp: u64) -> u64 {
    let task = Task::current();
    let below_main = member::<u64>(task.memory(), Field::MmStackStart).wrapping_sub(sp);
    if below_main < LARGEST_STACK {
        return below_main;
    }
    let below_runtime = runtime::used_bytes(sp);
    if below_runtime != 0 {
        return below_runtime;
    }
    let below_thread = Task::current_thread_pointer().wrapping_sub(sp);
    if below_thread < LARGEST_STACK { below_thread } else { UNBOUNDED }
}

#[inline(always)]
fn send_next_piece(record: &mut Record) -> bool {
    let (address, index) = (record.loops.cursor, record.loops.pieces_sent);
    let wanted = (record.loops.end - address).min(PIECE);
    let piece = record.body::<StackPiece>();
    (piece.index, piece.address) = (index, address);

    // A probe cannot fault pages in, and a large local buffer leaves untouched ones: step over them.
    let page = u64::from(opaque(&SETTINGS.page_size));
    let in_page = (page - (address & (page - 1))).min(wanted);
    let copied = if record.append_user(address, wanted) {
        wanted
    } else if record.append_user(address, in_page) {
        in_page
    } else {
        0
    };
    if copied > 0 {
        if !record.try_send(Kind::StackPiece) {
            count(Counter::StacksDropped);
            return false;
        }
        record.loops.pieces_sent += 1;
        runtime::inspect_piece(record, address, copied);
    }
    record.loops.cursor += copied.max(in_page);
    record.loops.cursor < record.loops.end
}
