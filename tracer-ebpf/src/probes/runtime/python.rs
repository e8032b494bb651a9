//! CPython: the frames of the thread that made the call, and the code objects that they run.
//!
//! Frames are gone within microseconds, and a module's code once it has run, so both are copied here.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use fdtrace_ebpf::familiar::{FINGERPRINTS, Fingerprint, fingerprint_index, mix};
use fdtrace_ebpf::python::{ABSENT, LARGEST_COPY, LARGEST_HEAD, Layout, REMEMBERED_FOR, part, state};
use fdtrace_ebpf::settings::RUNTIME_LIMIT;
use fdtrace_ebpf::wire::{CodePart, Kind};

use crate::kernel::{read_user, read_user_into, repeat};
use crate::maps::{SETTINGS, has_room_for_stacks, opaque};
use crate::record::Record;
use crate::task::Task;

const MOST_THREADS: u32 = 4096;
const MOST_FRAMES: u32 = 2048;
const REMEMBERED_THREADS: u32 = 4096;
/// In a `PyThreadState`, after `prev`.
const THREAD_NEXT: u64 = 8;
/// An owner from here on marks a frame that only links the interpreter to its caller in C.
const OWNED_BY_INTERPRETER: u8 = 3;

#[map]
static PYTHONS: HashMap<u32, Layout> = HashMap::with_max_entries(RUNTIME_LIMIT, 0);
/// The thread state that each thread had last. It is checked before use, so threads may share a slot.
#[map]
static THREAD_STATES: Array<u64> = Array::with_max_entries(REMEMBERED_THREADS, 0);
#[map]
static SENT_CODE: Array<Fingerprint> = Array::with_max_entries(FINGERPRINTS, 0);

#[repr(C)]
pub struct Walk {
    layout: Layout,
    interpreter: u64,
    thread: u64,
    frame: u64,
    code_id: u64,
    head: [u64; LARGEST_HEAD as usize / 8],
}

impl Walk {
    /// One read serves all members of a frame or a code object.
    #[inline(always)]
    fn read_head(&mut self, address: u64, size: u32) {
        let words = (opaque(&size) as usize / 8).min(self.head.len());
        read_user_into(&mut self.head[..words], address);
    }

    /// A narrower member is in the low bits.
    #[inline(always)]
    fn member(&self, offset: u32) -> u64 {
        self.head[opaque(&offset) as usize / 8 % self.head.len()] >> (offset % 8 * 8)
    }
}

#[inline(always)]
fn follow(object: u64, offset: u32) -> u64 {
    read_user(object.wrapping_add(offset.into()))
}

#[inline(always)]
pub fn inherit(parent: u32, child: u32) {
    // SAFETY: the value is copied at once, and any bits are valid.
    if let Some(layout) = unsafe { PYTHONS.get(parent) } {
        // Without the entry, the reader reports the child's frames as unread.
        let _ = PYTHONS.insert(child, layout, 0);
    }
}

#[inline(never)]
pub fn note_frames(record: &mut Record) {
    // SAFETY: the value is copied at once, and any bits are valid.
    let Some(layout) = (unsafe { PYTHONS.get(record.header.pid) }) else { return };
    record.loops.python.layout = *layout;
    find_innermost_frame(record);
    repeat(MOST_FRAMES, |_| record.loops.python.frame != 0 && note_frame(record));
    let bit = |word: u64, bit: u64| word.min(1) * bit;
    let finalizing = read_user(record.loops.python.layout.finalizing);
    record.loops.note_state =
        state::IS_READ | bit(record.loops.python.frame, state::IS_CUT_SHORT) | bit(finalizing, state::IS_FINALIZING);
}

/// A call that blocks has released the GIL, so the thread's state is looked for by its `pthread_t`.
/// That works with any libc, and needs no symbol that stripping removes.
#[inline(always)]
fn find_innermost_frame(record: &mut Record) {
    let walk = &mut record.loops.python;
    let Some(remembered) = THREAD_STATES.get_ptr_mut(record.header.tid % REMEMBERED_THREADS) else { return };
    walk.frame = 0;
    walk.interpreter = read_user(walk.layout.first_interpreter);
    // SAFETY: any bits are valid, and the value is checked.
    walk.thread = unsafe { *remembered };
    // A thread has a state in each interpreter that it has entered, and the newest comes first.
    if follow(walk.interpreter, walk.layout.interpreter_next) == 0 && is_listed(walk) && take_if_own(walk) {
        return;
    }
    walk.thread = follow(walk.interpreter, walk.layout.interpreter_threads);
    repeat(MOST_THREADS, |_| {
        if walk.thread == 0 {
            walk.interpreter = follow(walk.interpreter, walk.layout.interpreter_next);
            walk.thread = follow(walk.interpreter, walk.layout.interpreter_threads);
        } else if take_if_own(walk) {
            return false;
        } else {
            walk.thread = read_user(walk.thread.wrapping_add(THREAD_NEXT));
        }
        walk.interpreter != 0
    });
    // SAFETY: as above.
    unsafe { *remembered = walk.thread };
}

/// Whether the thread state has not been freed.
#[inline(always)]
fn is_listed(walk: &Walk) -> bool {
    let link = match read_user::<u64>(walk.thread) {
        0 => follow(walk.interpreter, walk.layout.interpreter_threads),
        previous => read_user(previous.wrapping_add(THREAD_NEXT)),
    };
    link == walk.thread
}

/// Returns whether the thread state is this thread's and runs Python code.
#[inline(always)]
fn take_if_own(walk: &mut Walk) -> bool {
    /// A `pthread_t` is the thread pointer on x86-64, and lies just below it on arm64.
    const LARGEST_DESCRIPTOR: u64 = 4096;
    let id = follow(walk.thread, walk.layout.thread_id);
    if id == 0 || Task::current_thread_pointer().wrapping_sub(id) >= LARGEST_DESCRIPTOR {
        return false;
    }
    walk.frame = follow(walk.thread, walk.layout.thread_frame);
    if walk.layout.c_frame_current != ABSENT {
        walk.frame = follow(walk.frame, walk.layout.c_frame_current);
    }
    walk.frame != 0
}

/// Returns false when there is no room for more notes.
#[inline(always)]
fn note_frame(record: &mut Record) -> bool {
    /// The low bits of a `_PyStackRef`.
    const TAG: u64 = 3;
    let walk = &mut record.loops.python;
    walk.read_head(walk.frame, walk.layout.frame_head);
    let previous = walk.member(walk.layout.frame_previous);
    if walk.layout.frame_owner != ABSENT && walk.member(walk.layout.frame_owner) as u8 >= OWNED_BY_INTERPRETER {
        walk.frame = previous;
        return true;
    }
    let code = walk.member(walk.layout.frame_code) & !TAG;
    let position = walk.member(walk.layout.frame_instruction).wrapping_sub(bytecode_of(walk, code)) as u32;
    walk.read_head(code, walk.layout.code_head);
    walk.code_id = identify(walk, mix(record.header.pid.into(), code));
    if !record.note_unless_repeated([record.loops.python.code_id, position.into()]) {
        return false;
    }
    record.loops.python.frame = previous;
    send_code_if_new(record);
    true
}

/// What the instruction pointer of the frame in `head` counts from.
#[inline(always)]
fn bytecode_of(walk: &Walk, code: u64) -> u64 {
    if walk.layout.frame_copy != ABSENT {
        // The entries of a `_PyCodeArray` follow its size.
        let index = walk.member(walk.layout.frame_copy) as u32;
        follow(follow(code, walk.layout.code_copies), index.wrapping_add(1).wrapping_mul(8))
    } else if walk.layout.code_bytecode != ABSENT {
        code.wrapping_add(walk.layout.code_bytecode.into())
    } else {
        0
    }
}

/// An id for the code object in `head`. The allocator soon gives a dead one's address to the next,
/// and those of its strings too, so some of their contents count as well.
#[inline(always)]
fn identify(walk: &Walk, start: u64) -> u64 {
    let layout = &walk.layout;
    let (file, lines) = (walk.member(layout.code_file), walk.member(layout.code_lines));
    let mut id = mix(mix(start, layout.salt), walk.member(layout.code_first_line) & u64::from(u32::MAX));
    id = mix(mix(mix(id, walk.member(layout.code_name)), file), lines);
    let last_word = |start: u64, length: u64| read_user::<u64>(start.wrapping_add(length.saturating_sub(8)));
    let length = follow(file, layout.length);
    id = mix(mix(id, length), last_word(file.wrapping_add(layout.ascii_characters.into()), length));
    let table = lines.wrapping_add(layout.length.into());
    let [length, _hash, first_word]: [u64; 3] = read_user(table);
    mix(mix(mix(id, length), first_word), last_word(table.wrapping_add(16), length))
}

#[inline(always)]
fn send_code_if_new(record: &mut Record) {
    let id = record.loops.python.code_id;
    let Some(sent) = SENT_CODE.get_ptr_mut(fingerprint_index(id)) else { return };
    // SAFETY: any bits are valid. A torn entry has the code sent once more, or a second later.
    let sent = unsafe { &mut *sent };
    if (sent.hash == id && sent.expires > record.header.time) || !has_room_for_stacks() {
        return;
    }
    let layout = &record.loops.python.layout;
    let (name, file, lines) = (layout.code_name, layout.code_file, layout.code_lines);
    if send_part(record, part::NAME, name)
        && send_part(record, part::FILE, file)
        && send_part(record, part::LINES, lines)
    {
        *sent = Fingerprint { hash: id, expires: record.header.time + REMEMBERED_FOR };
    }
}

/// Sends the object that the code's member at `offset` refers to, as far as it is in memory.
#[inline(never)]
fn send_part(record: &mut Record, part: u32, offset: u32) -> bool {
    const LARGEST_HEADER: u64 = 96;
    let walk = &record.loops.python;
    let (address, first_line) = (walk.member(offset), walk.member(walk.layout.code_first_line) as u32);
    let widest_element = if part == part::LINES { 1 } else { 4 };
    let size =
        (LARGEST_HEADER + follow(address, walk.layout.length).min(LARGEST_COPY) * widest_element).min(LARGEST_COPY);
    *record.body() = CodePart { code: record.loops.python.code_id, address, part, first_line };
    if !record.append_user(address, size) {
        let page = u64::from(opaque(&SETTINGS.page_size));
        record.append_user(address, (page - (address & (page - 1))).min(size));
    }
    record.try_send(Kind::CodePart)
}
