//! How a probe recognises a stack that the reader has unwound before, and so need not send it.
//!
//! A walk up a stack depends on only a few of its words. The reader tells the probe where those lie
//! (a `Shape`), and the hash of what they held (a `Fingerprint`). A stack with that hash unwinds to
//! the same frames. Both maps are arrays that the reader overwrites freely: a torn or evicted entry
//! gives a hash that nobody knows, and then the stack is sent whole.

use bytemuck::{Pod, Zeroable};

/// The stacks at one place that may differ in shape.
pub const WAYS: u32 = 4;
pub const SHAPES: u32 = 512 * WAYS;
pub const FINGERPRINTS: u32 = 16_384;
/// The words of a shape lie in this many parts of the stack, which leave out large local buffers.
pub const MOST_PARTS: usize = 8;
/// The parts together are at most this long.
pub const MOST_BYTES: u32 = 8192;
/// Words are hashed this many at a time, since a step of a loop is costly.
pub const BLOCK: usize = 16;
pub const MOST_BLOCKS: usize = 16;
pub const MOST_FUNCTIONS: usize = 64;

/// The offsets of words and functions are in bytes, within the parts laid end to end.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Shape {
    pub place: u64,
    /// All ones if the walk starts from the frame pointer register.
    pub frame_pointer_mask: u64,
    /// Each part's offset from the start of the copy, and its length.
    pub parts: [[u32; 2]; MOST_PARTS],
    pub part_count: u32,
    pub block_count: u16,
    pub function_count: u16,
    pub words: [[u16; BLOCK]; MOST_BLOCKS],
    /// The slots that hold a runtime's functions. Those move, so what they refer to is hashed.
    pub functions: [u16; MOST_FUNCTIONS],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Fingerprint {
    pub hash: u64,
    /// On the clock of the records. A runtime reuses the addresses of code that it has dropped.
    pub expires: u64,
}

#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

#[inline(always)]
pub fn shape_index(place: u64, way: u32) -> u32 {
    (place as u32).wrapping_mul(WAYS).wrapping_add(way) % SHAPES
}

#[inline(always)]
pub fn fingerprint_index(hash: u64) -> u32 {
    hash as u32 % FINGERPRINTS
}
