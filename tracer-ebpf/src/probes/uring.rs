//! io_uring. The stack is taken when a request is submitted, and the descriptor when it completes.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::RawTracePointContext;
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::standing;
use fdtrace_ebpf::wire::{Failure, Kind, Request, URING_CALL};

use crate::file::NOT_A_COPY;
use crate::kernel::{has, member, read};
use crate::maps::{SETTINGS, opaque, standing_of};
use crate::record::{Probe, Record};
use crate::syscall::{self, EBADF};
use crate::task::Task;
use crate::{births, stack};

// `enum io_uring_op`.
const ACCEPT: u32 = 13;
const OPENAT: u32 = 18;
const CLOSE: u32 = 19;
const OPENAT2: u32 = 28;
const SOCKET: u32 = 45;
const FIXED_FD_INSTALL: u32 = 54;
const PIPE: u32 = 62;

#[derive(Clone, Copy)]
#[repr(C)]
struct Pending {
    request: u64,
    table: u64,
    /// The descriptor of a close, or where a pipe's ends go.
    argument: u64,
    pid: u32,
    opcode: u32,
}

/// Each request is here under all the keys by which its completion may name it.
#[map]
static PENDING: LruHashMap<[u64; 2], Pending> = LruHashMap::with_max_entries(32_768, 0);

#[inline(always)]
pub fn submitted(request: u64) {
    let pid = Task::current_pid();
    if standing_of(pid) != standing::TRACED {
        return;
    }
    let opcode = u32::from(member::<u8>(request, Field::RequestOpcode));
    if !changes_table(request, opcode) {
        // The kernel reuses requests, and one that asked for no completion has left its entry.
        return forget(request, opcode);
    }
    let Some(record) = Record::begin(Probe::Submit, pid, URING_CALL + opcode) else { return };
    let mut pending = Pending { request, table: record.header.table, argument: 0, pid, opcode };
    if opcode == CLOSE {
        pending.argument = member::<u32>(request, Field::RequestCloseFd).into();
        syscall::closing(record, pending.argument as i32);
    } else {
        if opcode == PIPE {
            pending.argument = member(request, Field::RequestPipeFds);
        }
        stack::capture(record);
        // libuv passes its own request, which a uprobe has seen being made.
        let on_behalf_of = if opcode == OPENAT { member(request, Field::RequestUserData) } else { 0 };
        record.send_body(Kind::Submitted, Request { id: request, on_behalf_of });
    }
    // An LRU map makes room for every insertion.
    let _ = PENDING.insert([request, 0], pending, 0);
    let _ = PENDING.insert(overflow_key(multishot_key(request)), pending, 0);
    if opcode == ACCEPT {
        let _ = PENDING.insert(multishot_key(request), pending, 0);
    }
}

/// A request with a slot works on the ring's own files, which are not descriptors.
#[inline(always)]
fn changes_table(request: u64, opcode: u32) -> bool {
    let has_no_slot = |slot| has(slot) && member::<u32>(request, slot) == 0;
    match opcode {
        OPENAT | OPENAT2 => has_no_slot(Field::RequestOpenSlot),
        ACCEPT => has_no_slot(Field::RequestAcceptSlot),
        SOCKET => has_no_slot(Field::RequestSocketSlot),
        CLOSE => has_no_slot(Field::RequestCloseSlot),
        PIPE => has_no_slot(Field::RequestPipeSlot),
        _ => opcode == FIXED_FD_INSTALL,
    }
}

/// A multishot accept completes without its request.
#[inline(always)]
fn multishot_key(request: u64) -> [u64; 2] {
    [member(request, Field::RequestRing), member(request, Field::RequestUserData)]
}

/// So does any request when the completion queue is full.
#[inline(always)]
fn overflow_key([ring, user_data]: [u64; 2]) -> [u64; 2] {
    [ring + 1, user_data]
}

#[inline(always)]
fn forget(request: u64, opcode: u32) {
    let _ = PENDING.remove([request, 0]);
    let _ = PENDING.remove(overflow_key(multishot_key(request)));
    if opcode == ACCEPT {
        let _ = PENDING.remove(multishot_key(request));
    }
}

#[inline(always)]
fn find(key: [u64; 2]) -> Option<Pending> {
    // SAFETY: the value is copied at once, and any bits are a valid `Pending`.
    unsafe { PENDING.get(key) }.copied()
}

#[inline(always)]
pub fn completed(context: &RawTracePointContext) {
    let request: u64 = context.arg(1);
    let (user_data, result): (u64, i32) = if opaque(&SETTINGS.completion_passes_cqe) != 0 {
        (read(context.arg(2)), read(context.arg::<u64>(2) + 8))
    } else {
        (context.arg(2), context.arg(3))
    };
    let Some(pending) = find(if request == 0 { [context.arg(0), user_data] } else { [request, 0] }) else { return };
    if request != 0 {
        forget(request, pending.opcode);
    }
    report(Probe::Complete, &pending, result);
}

#[inline(always)]
pub fn overflowed(ring: u64, user_data: u64, result: i32) {
    let Some(pending) = find(overflow_key([ring, user_data])) else { return };
    forget(pending.request, pending.opcode);
    report(Probe::Overflow, &pending, result);
}

#[inline(always)]
fn report(probe: Probe, pending: &Pending, result: i32) {
    if standing_of(pending.pid) == standing::TRACED
        && let Some(record) = Record::begin(probe, pending.pid, URING_CALL + pending.opcode)
    {
        record.header.table = pending.table;
        send_outcome(record, pending, result);
    }
}

#[inline(always)]
fn send_outcome(record: &mut Record, pending: &Pending, result: i32) {
    const ECANCELED: i32 = 125;
    record.loops.birth_count = 0;
    match pending.opcode {
        // A cancelled close was reported when it was submitted, and has left the descriptor open.
        CLOSE if result < 0 && result != -EBADF => births::note(record, pending.argument as i32),
        CLOSE => {}
        _ if result < 0 => {
            if result != -ECANCELED && syscall::is_failure(pending.opcode == ACCEPT, -result) {
                record.send_body(Kind::Failed, Failure { request: pending.request, errno: -result, fd: -1 });
            }
        }
        PIPE => births::note_pair(record, pending.argument),
        _ => births::note(record, result),
    }
    births::send(record, NOT_A_COPY, if pending.opcode == CLOSE { 0 } else { pending.request });
}
