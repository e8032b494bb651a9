//! What the probes and user space agree on about the JVM.
//!
//! Java's frames lie on the native stack, and the reader looks their methods up in the JVM's memory. By then the JVM may
//! have put other code at the same addresses. So a stack has one note, which holds the two words that `Counters` points
//! to as they were during the call. The note is missing until user space has found those words.

use bytemuck::{Pod, Zeroable};

pub const ID: u32 = 4;

/// The addresses of two of the JVM's own counters. Each has 32 bits that matter, and only ever rises.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Counters {
    /// This changes before one class takes the memory of another.
    pub classes: u64,
    /// This changes when compiled code may have taken the memory of other code.
    pub code: u64,
}
