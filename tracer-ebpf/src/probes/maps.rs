//! State that is shared with the loader.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray, RingBuf};
use fdtrace_ebpf::layout::{Field, Layout};
use fdtrace_ebpf::settings::{Counter, PROCESS_LIMIT, Roles, Settings};

// The loader overwrites these. They are frozen afterwards, so the verifier sees constants.
#[unsafe(no_mangle)]
pub static LAYOUT: Layout = [0; Field::ALL.len()];
#[unsafe(no_mangle)]
pub static ROLES: Roles = [0; size_of::<Roles>()];
#[unsafe(no_mangle)]
pub static SETTINGS: Settings =
    Settings { ring_bytes_for_stacks: 0, pid_namespace: 0, page_size: 0, completion_passes_cqe: 0, reads_directly: 0 };

/// The loader sets its size.
#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
pub static TRACED: HashMap<u32, u32> = HashMap::with_max_entries(PROCESS_LIMIT, 0);

#[map]
static COUNTERS: PerCpuArray<u64> = PerCpuArray::with_max_entries(Counter::ALL.len() as u32, 0);

/// Reads a value that the compiler must not reason about: a global that the loader sets, or
/// a number whose bounds check the verifier has to see.
#[inline(always)]
pub fn opaque<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(value) }
}

#[inline(always)]
pub fn standing_of(pid: u32) -> u32 {
    // SAFETY: the value is copied at once, and any bits are a valid `u32`.
    unsafe { TRACED.get(pid) }.copied().unwrap_or(0)
}

#[inline(always)]
pub fn has_room_for_stacks() -> bool {
    EVENTS.query(BPF_RB_AVAIL_DATA.into()) <= opaque(&SETTINGS.ring_bytes_for_stacks)
}

#[inline(always)]
pub fn count(counter: Counter) {
    if let Some(total) = COUNTERS.get_ptr_mut(counter as u32) {
        // SAFETY: the slot belongs to this CPU.
        unsafe { *total += 1 };
    }
}
