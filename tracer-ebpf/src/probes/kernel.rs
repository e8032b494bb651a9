//! Safe forms of the helpers that read memory and loop. A read that faults gives zeros.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_kernel, bpf_probe_read_user};
use bytemuck::Pod;
use fdtrace_ebpf::layout::{ABSENT, Field};
use fdtrace_ebpf::settings::CAST_PLACEHOLDER;

use crate::maps::{LAYOUT, SETTINGS, opaque};

#[inline(always)]
pub fn offset(field: Field) -> u64 {
    opaque(&LAYOUT[field as usize]).into()
}

#[inline(always)]
pub fn has(field: Field) -> bool {
    offset(field) != u64::from(ABSENT)
}

#[inline(always)]
pub fn is_arm64() -> bool {
    has(Field::RegisterLink)
}

#[inline(always)]
pub fn reads_directly() -> bool {
    opaque(&SETTINGS.reads_directly) != 0
}

#[inline(always)]
pub fn read<T: Pod>(address: u64) -> T {
    if size_of::<T>() <= 8 && reads_directly() {
        // SAFETY: cast to type 0, an address may be loaded from at will. That costs a tenth of the helper.
        return unsafe {
            let cast: extern "C" fn(u64, u32) -> *const T = core::mem::transmute(CAST_PLACEHOLDER as usize);
            cast(address, 0).read_volatile()
        };
    }
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper fills all of `value`, with zeros on a fault, and any bits are a `T`.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const _);
        value.assume_init()
    }
}

#[inline(always)]
pub fn read_user<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: as in `read`.
    unsafe {
        bpf_probe_read_user(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const _);
        value.assume_init()
    }
}

#[inline(always)]
pub fn read_user_into(words: &mut [u64], address: u64) {
    // SAFETY: the helper writes no more than the size of `words`.
    unsafe { bpf_probe_read_user(words.as_mut_ptr().cast(), size_of_val(words) as u32, address as *const _) };
}

#[inline(always)]
pub fn member<T: Pod>(object: u64, field: Field) -> T {
    read(object + offset(field))
}

/// Calls `step` with 0, 1, ... until it returns false, at most `times` times.
///
/// What changes between steps belongs in the `Record`: the verifier does not track map memory,
/// so it needs to check the body only once.
#[inline(always)]
pub fn repeat<Step: FnMut(u32) -> bool>(times: u32, mut step: Step) {
    /// `BPF_MAX_LOOPS`. Asked for more, the helper does nothing at all.
    const MOST: u32 = 1 << 23;

    extern "C" fn callback<Step: FnMut(u32) -> bool>(index: u64, step: &mut Step) -> u64 {
        if step(index as u32) { 0 } else { 1 }
    }
    // SAFETY: `step` outlives the call, and `callback` has the signature that the helper expects.
    unsafe { bpf_loop(times.min(MOST), callback::<Step> as *mut _, (&raw mut step).cast(), 0) };
}
