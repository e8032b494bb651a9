//! Builds records in per-CPU memory, which is roomier than the BPF stack, and sends them.

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{
    bpf_ktime_get_ns, bpf_probe_read_kernel, bpf_probe_read_kernel_str, bpf_probe_read_user, bpf_probe_read_user_str,
    bpf_ringbuf_output,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use bytemuck::Pod;
use fdtrace_ebpf::familiar::mix;
use fdtrace_ebpf::settings::{ATTENTION, Counter};
use fdtrace_ebpf::wire::{Header, Kind, flag};

use crate::kernel::{read, reads_directly};
use crate::maps::{EVENTS, count, opaque};
use crate::runtime;
use crate::task::Task;

/// The most that one append adds. Nothing is appended to a payload that is this long already.
pub const PIECE: u64 = 8192;
/// The most descriptors that one call is seen to make.
pub const MOST_BIRTHS: usize = 1024;
/// The most frames of one stack that a runtime takes notes on.
pub const MOST_NOTES: usize = 256;
const SPARE_RECORDS: u32 = 3;

/// One probe can interrupt another on the same CPU, so each has a record of its own.
#[derive(Clone, Copy)]
pub enum Probe {
    Enter,
    Return,
    Fork,
    Exec,
    Exit,
    Signal,
    Submit,
    Complete,
    Overflow,
    Schedule,
    FirstSpare,
}

#[map]
static RECORDS: PerCpuArray<Record> = PerCpuArray::with_max_entries(Probe::FirstSpare as u32 + SPARE_RECORDS, 0);

#[repr(C)]
pub struct Record {
    pub header: Header,
    payload: [u8; 2 * PIECE as usize],
    length: u64,
    is_taken: u64,
    /// The time of the latest record that was sent from here.
    last_sent: u64,
    pub loops: LoopState,
}

/// What changes between the steps of a `repeat`.
#[repr(C)]
pub struct LoopState {
    pub cursor: u64,
    pub place: u64,
    pub seed: u64,
    pub hash: u64,
    pub frame_pointer: u64,
    pub end: u64,
    pub pieces_sent: u64,
    pub mount: u64,
    pub mount_root: u64,
    pub dentry: u64,
    pub birth_count: u64,
    pub births: [i32; MOST_BIRTHS],
    pub runtime: [u32; 2],
    pub bits: u64,
    pub note_count: u64,
    /// Of the notes that were taken before the stack was copied.
    pub note_hash: u64,
    pub note_state: u64,
    pub notes: [[u64; 2]; MOST_NOTES],
    pub candidates: [u64; 50],
    pub python: runtime::python::Walk,
}

impl Record {
    /// Starts the records of one event in the current thread.
    #[inline(always)]
    pub fn begin(probe: Probe, pid: u32, call: u32) -> Option<&'static mut Self> {
        // SAFETY: the kernel runs no probe twice at once on one CPU, so this is the only reference.
        let record = unsafe { &mut *RECORDS.get_ptr_mut(probe as u32)? };
        record.stamp(pid, call);
        Some(record)
    }

    /// For a uprobe, which can be preempted by another thread that then runs the same probe.
    #[inline(always)]
    pub fn with_spare(pid: u32, build: impl FnOnce(&mut Self)) {
        let spares = (0..SPARE_RECORDS).filter_map(|spare| RECORDS.get_ptr_mut(Probe::FirstSpare as u32 + spare));
        // SAFETY: a record that is not taken has no other user.
        let Some(record) = spares.map(|record| unsafe { &mut *record }).find(|record| opaque(&record.is_taken) == 0)
        else {
            return count(Counter::StacksDropped);
        };
        record.is_taken = 1;
        record.stamp(pid, 0);
        build(record);
        record.is_taken = 0;
    }

    #[inline(always)]
    fn stamp(&mut self, pid: u32, call: u32) {
        // SAFETY: the helper has no preconditions.
        self.header.time = unsafe { bpf_ktime_get_ns() };
        self.header.table = Task::current_files();
        self.header.pid = pid;
        self.header.tid = Task::current_tid();
        self.header.flags = 0;
        self.header.call = call;
        self.header.known_stack = 0;
        self.loops.runtime = runtime::of(pid);
    }

    /// Up to 64 words of the payload, from an aligned `offset` below `2 * PIECE`.
    #[inline(always)]
    pub fn words_at<const COUNT: usize>(&self, offset: u64) -> &[u64; COUNT] {
        const { assert!(COUNT <= 64) };
        let offset = opaque(&offset) & (2 * PIECE - 8);
        // SAFETY: the words are aligned, and lie in the payload or the members that follow it.
        unsafe { &*(&raw const *self).byte_add(size_of::<Header>() + offset as usize).cast() }
    }

    #[inline(always)]
    pub fn word_at(&self, offset: u16) -> u64 {
        // SAFETY: the word is aligned, and lies in the payload.
        unsafe { *self.payload.as_ptr().add(usize::from(offset) & (PIECE as usize - 8)).cast() }
    }

    /// Leaves out direct recursion. Returns false when there is no room for more notes.
    #[inline(always)]
    pub fn note_unless_repeated(&mut self, note: [u64; 2]) -> bool {
        let count = opaque(&self.loops.note_count) as usize;
        let [first, second] = self.loops.notes[count.wrapping_sub(1) % MOST_NOTES];
        if count > 0 && first == note[0] && second == note[1] {
            return true;
        }
        let Some(slot) = self.loops.notes.get_mut(opaque(&self.loops.note_count) as usize) else { return false };
        *slot = note;
        self.loops.note_count += 1;
        self.loops.note_hash = mix(mix(self.loops.note_hash, note[0]), note[1]);
        true
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Starts a payload. The caller sets every member of the body.
    #[inline(always)]
    pub fn body<Body: Pod>(&mut self) -> &mut Body {
        self.length = size_of::<Body>() as u64;
        self.header.flags &= !flag::PATH_DETACHED;
        // SAFETY: the payload is 8-aligned and larger than any body, and any bits are a `Body`.
        unsafe { &mut *self.payload.as_mut_ptr().cast() }
    }

    #[inline(always)]
    pub fn length(&self) -> u64 {
        opaque(&self.length)
    }

    /// Runs a helper that writes up to `size` bytes at the payload's end, and returns its result.
    #[inline(always)]
    fn fill(&mut self, size: u64, helper: impl FnOnce(*mut u8, u32) -> i64) -> i64 {
        let (start, size) = (self.length(), opaque(&size));
        if start >= PIECE || size > PIECE {
            return -1;
        }
        helper(self.payload.as_mut_ptr().wrapping_add(start as usize), size as u32)
    }

    #[inline(always)]
    fn grow(&mut self, result: i64, size: u64) -> bool {
        if result >= 0 {
            self.length += size;
        }
        result >= 0
    }

    #[inline(always)]
    pub fn append_kernel(&mut self, address: u64, size: u64) -> bool {
        // SAFETY: `fill` passes room inside the payload.
        let result = self.fill(size, |to, size| unsafe { bpf_probe_read_kernel(to.cast(), size, address as _) });
        self.grow(result, size)
    }

    #[inline(always)]
    pub fn append_user(&mut self, address: u64, size: u64) -> bool {
        // SAFETY: `fill` passes room inside the payload.
        let result = self.fill(size, |to, size| unsafe { bpf_probe_read_user(to.cast(), size, address as _) });
        self.grow(result, size)
    }

    /// Appends a file name with its NUL.
    #[inline(always)]
    pub fn append_kernel_name(&mut self, address: u64, length: u32) -> bool {
        const SHORT: u64 = 32;
        if reads_directly() && u64::from(length) < SHORT {
            let copied = self.fill(SHORT, |to, _| {
                for offset in [0, 8, 16, 24] {
                    // SAFETY: `fill` passes room for `SHORT` bytes. The kernel allows the stores to be unaligned.
                    unsafe { to.add(offset).cast::<u64>().write_volatile(read(address + offset as u64)) };
                }
                0
            });
            return self.grow(copied, u64::from(length) + 1);
        }
        // SAFETY: `fill` passes room inside the payload.
        let copied = self.fill(256, |to, size| unsafe { bpf_probe_read_kernel_str(to.cast(), size, address as _) });
        self.grow(copied, copied as u64)
    }

    /// Appends a path with its NUL.
    #[inline(always)]
    pub fn append_user_path(&mut self, address: u64) -> bool {
        // SAFETY: `fill` passes room inside the payload.
        let copied = self.fill(4096, |to, size| unsafe { bpf_probe_read_user_str(to.cast(), size, address as _) });
        self.grow(copied, copied as u64)
    }

    /// Sends a record whose loss the caller accounts for.
    #[inline(always)]
    pub fn try_send(&mut self, kind: Kind) -> bool {
        self.header.kind = kind as u16;
        let length = self.length();
        if length > 2 * PIECE {
            return false;
        }
        let (ring, size) = ((&raw const EVENTS).cast_mut(), size_of::<Header>() as u64 + length);
        // A wake-up costs more than all else here, and the reader comes by itself while records keep coming.
        let is_awaited = self.header.time.wrapping_sub(self.last_sent) < ATTENTION;
        self.last_sent = self.header.time;
        let flags = if is_awaited { BPF_RB_NO_WAKEUP } else { BPF_RB_FORCE_WAKEUP };
        // SAFETY: the header and `length` bytes of the payload lie together in `self`.
        unsafe { bpf_ringbuf_output(ring.cast(), (&raw mut *self).cast(), size, flags.into()) == 0 }
    }

    #[inline(always)]
    pub fn send(&mut self, kind: Kind) {
        if !self.try_send(kind) {
            count(Counter::EventsLost);
        }
    }

    #[inline(always)]
    pub fn send_body<Body: Pod>(&mut self, kind: Kind, body: Body) {
        *self.body() = body;
        self.send(kind);
    }
}
