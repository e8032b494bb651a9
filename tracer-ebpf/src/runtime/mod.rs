//! What the probes and user space agree on about language runtimes.
//!
//! This file holds what is the same for every runtime. Each runtime has a module beside it, which gives the runtime
//! an `ID` and says what these otherwise opaque values mean for it:
//!
//! - the `parameter` of its `RuntimeEntry`, and its `OpaqueLayout`;
//! - the notes and the state bits in a `wire::Kind::RuntimeNotes` record;
//! - the body of a `wire::Kind::RuntimeData` record;
//! - the cookies of its uprobes, which must lie in a range that no other runtime uses.

pub mod go;
pub mod jvm;
pub mod node;
pub mod python;

use bytemuck::{Pod, Zeroable};

/// The most processes with a language runtime whose frames can be captured at one time.
pub const MAX_RUNTIME_PROCESSES: u32 = 8192;

/// A value of the `RUNTIMES` map, whose keys are pids: which runtime a process runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct RuntimeEntry {
    /// The `ID` in the runtime's module, or 0 for a process without a runtime.
    pub id: u32,
    /// One number whose meaning the runtime defines. A runtime that needs more has an `OpaqueLayout` too.
    pub parameter: u32,
}

/// A value of the `RUNTIME_LAYOUTS` map, whose keys are pids: where the runtime in one process keeps its data.
///
/// It holds a struct of the runtime's own, padded with zeros, so that one map serves every runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct OpaqueLayout([u64; 16]);

impl OpaqueLayout {
    /// Pads the bytes of a runtime's struct. Gives None if they are too many.
    pub fn from_bytes(layout: &[u8]) -> Option<Self> {
        let mut opaque = Self::zeroed();
        bytemuck::bytes_of_mut(&mut opaque).get_mut(..layout.len())?.copy_from_slice(layout);
        Some(opaque)
    }

    /// Views the bytes as the runtime's struct. A struct that does not fit fails to compile.
    #[inline(always)]
    pub fn get<Layout: Pod>(&self) -> &Layout {
        const { assert!(size_of::<Layout>() <= size_of::<Self>() && align_of::<Layout>() <= align_of::<Self>()) };
        // SAFETY: the size and the alignment were just checked, and any bits are a valid `Layout`.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
