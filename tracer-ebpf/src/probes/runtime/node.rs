//! Node.js: V8's frames, libuv's thread pool, and the ids that link one tick to the next.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use fdtrace_ebpf::settings::standing;
use fdtrace_ebpf::wire::{Kind, Request, StackPiece, flag};

use crate::call::{Call, PRESERVED_REGISTERS};
use crate::kernel::{is_arm64, read_user, repeat};
use crate::maps::{opaque, standing_of};
use crate::record::{Probe, Record};
use crate::stack;
use crate::task::Task;

const PIECE_START: u64 = size_of::<StackPiece>() as u64;
/// The bits that are clear in an aligned user address.
const NOT_ADDRESS: u64 = 0xFFFF_0000_0000_0007;

/// Where each watched thread keeps the async id that it is executing.
#[map]
static EXECUTION_IDS: LruHashMap<u32, u64> = LruHashMap::with_max_entries(4096, 0);

#[inline(always)]
fn is_heap_object(word: u64) -> bool {
    word & NOT_ADDRESS == 1 && word > 0xFFFF
}

/// Notes each JavaScript frame's `SharedFunctionInfo`, which stays put. The `JSFunction` that
/// leads to it is young, and will have moved by the time that the reader looks.
///
/// A frame is known by its shape: function, context, then a frame pointer further up the stack.
/// That needs no symbol, and a false match costs only a note that nobody asks for.
#[inline(always)]
pub fn note_functions(record: &mut Record, address: u64, size: u64) {
    // A step of a loop costs as much as thirty words, so the words are sifted a block at a time.
    const BLOCK: u64 = 62;
    let frames = (size / 8).saturating_sub(2);
    repeat(frames.div_ceil(BLOCK) as u32, move |block| {
        let first = u64::from(block) * BLOCK;
        let tagged = tag_bits(record.words_at(PIECE_START + first * 8));
        record.loops.bits = tagged & tagged >> 1 & !(tagged >> 2) & ((1 << (frames - first).min(BLOCK)) - 1);
        repeat(BLOCK as u32, |_| {
            let bits = opaque(&record.loops.bits);
            record.loops.bits = bits & bits.wrapping_sub(1);
            bits != 0 && note_if_frame(record, address, (first + u64::from((!bits & (bits - 1)).count_ones())) * 8)
        });
        true
    });
}

/// A bit for each word that is odd, as a pointer into V8's heap is. It has no branches, which
/// would multiply the verifier's work.
#[inline(always)]
fn tag_bits(words: &[u64; 64]) -> u64 {
    words.iter().rfold(0, |bits, word| bits << 1 | word & 1)
}

#[inline(always)]
pub fn shared_of(record: &Record, function: u64) -> u64 {
    read_user(function.wrapping_sub(1).wrapping_add(record.loops.runtime[1].into()))
}

/// Returns false when there is no room for more notes.
#[inline(always)]
fn note_if_frame(record: &mut Record, address: u64, offset: u64) -> bool {
    let [function, context, caller] = *record.words_at(PIECE_START + offset);
    let frame = address + offset + 16;
    if is_heap_object(function) && is_heap_object(context) && caller > frame && caller < record.loops.end {
        let shared = shared_of(record, function);
        let Some(note) = record.loops.notes.get_mut(opaque(&record.loops.note_count) as usize) else { return false };
        *note = [frame, shared];
        record.loops.note_count += 1;
    }
    true
}

/// The async id that the thread is executing, or 0.
#[inline(always)]
pub fn current_task(record: &Record) -> u64 {
    // SAFETY: the value is copied at once, and any bits are a valid `u64`.
    unsafe { EXECUTION_IDS.get(record.header.tid) }.copied().map_or(0, read_user)
}

/// At the start of a `uv_fs_*` function, whose callback is argument `callback_index`.
#[inline(always)]
pub fn hooked(callback_index: u64) -> Option<(Kind, u64)> {
    let [request, _, fourth, fifth, sixth] = Call::current().later_function_arguments();
    let callback = match callback_index {
        3 => fourth,
        4 => fifth,
        _ => sixth,
    };
    // Without a callback, this thread makes the call itself.
    (callback != 0).then_some((Kind::Submitted, request))
}

/// After a write to the counter at `address`, from which each tick, timer and handle takes its id.
#[inline(always)]
pub fn scheduled(address: u64) {
    /// From `kExecutionAsyncId` to `kAsyncIdCounter` in `async_id_fields`.
    const COUNTER_OFFSET: u64 = 16;
    let pid = Task::current_pid();
    let Some(record) = Record::begin(Probe::Schedule, pid, 0).filter(|_| standing_of(pid) == standing::TRACED) else {
        return;
    };
    // An LRU map makes room for every insertion.
    let _ = EXECUTION_IDS.insert(record.header.tid, address - COUNTER_OFFSET, 0);
    record.header.flags |= flag::OUTSIDE_CALL;
    stack::capture(record);
    // `stack::capture` has counted the gap if there is no stack.
    if record.header.flags & flag::HAS_STACK != 0 {
        record.send_body(Kind::Scheduled, Request { id: read_user(address), on_behalf_of: 0 });
    }
}

/// A pool thread keeps a pointer into its `uv_fs_t` in a register that calls preserve, or, below
/// `opendir`, has pushed it. The request is the one whose own copy of the path is being opened.
#[inline(never)]
pub fn request_behind(record: &mut Record, call: Call, path: u64) -> u64 {
    const O_DIRECTORY_ON_X86: u64 = 0o200_000;
    const REGISTERS: usize = PRESERVED_REGISTERS;
    const STACK_WORDS: usize = 40;
    /// No program is linked below this, and its heap lies above it. The flags of an open look like
    /// such an address, and a read that faults costs as much as all the rest.
    const LOWEST_HEAP: u64 = 0x20_0000;
    let mut count = REGISTERS;
    record.loops.candidates[..REGISTERS].copy_from_slice(&call.preserved_registers());
    // On arm64 glibc's `open` itself takes over the first of those registers.
    if is_arm64() || call.argument::<2>() & O_DIRECTORY_ON_X86 != 0 {
        crate::kernel::read_user_into(&mut record.loops.candidates[REGISTERS..][..STACK_WORDS], call.registers().sp);
        count += STACK_WORDS;
    }
    record.loops.cursor = 0;
    repeat(count as u32, |index| {
        let Some(&pointer) = record.loops.candidates.get(opaque(&index) as usize) else { return false };
        // The request itself, its `work_req`, and that one's queue.
        for request in [pointer, pointer.wrapping_sub(336), pointer.wrapping_sub(360)] {
            if pointer & NOT_ADDRESS == 0 && pointer > LOWEST_HEAP && is_request_for(request, path) {
                record.loops.cursor = request;
                return false;
            }
        }
        true
    });
    record.loops.cursor
}

#[inline(always)]
fn is_request_for(request: u64, path: u64) -> bool {
    const UV_FS: u32 = 6;
    const CALLBACK_OFFSET: u64 = 80;
    let [callback, _result, _pointer, own_path]: [u64; 4] = read_user(request + CALLBACK_OFFSET);
    own_path == path && callback != 0 && read_user::<u32>(request + 8) == UV_FS
}
