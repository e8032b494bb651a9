//! What the probes and the reader agree on about CPython.

use bytemuck::{Pod, Zeroable};

/// The offset of a member that this version lacks.
pub const ABSENT: u32 = u32::MAX;
/// The members of a frame or a code object that are of use lie within this many bytes.
pub const LARGEST_HEAD: u32 = 256;
/// The most of one string or line table that a probe sends.
pub const LARGEST_COPY: u64 = 8000;
/// For this many nanoseconds a probe counts on the reader to remember a code object.
pub const REMEMBERED_FOR: u64 = 1_000_000_000;

/// A value of the `PYTHONS` map: where one process keeps things. All after `salt` are offsets.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    /// The addresses of two members of `_PyRuntime`.
    pub first_interpreter: u64,
    pub finalizing: u64,
    /// Tells the programs apart that one process runs in turn.
    pub salt: u64,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    pub thread_id: u32,
    pub thread_frame: u32,
    /// Where `thread_frame` leads to a `_PyCFrame` first.
    pub c_frame_current: u32,
    pub frame_previous: u32,
    pub frame_code: u32,
    pub frame_instruction: u32,
    pub frame_owner: u32,
    /// Which copy of the bytecode runs, where each thread has its own.
    pub frame_copy: u32,
    pub frame_head: u32,
    pub code_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub code_first_line: u32,
    /// Absent where `frame_instruction` is an index, and no pointer.
    pub code_bytecode: u32,
    pub code_copies: u32,
    pub code_head: u32,
    /// The same in `str` and `bytes`.
    pub length: u32,
    pub ascii_characters: u32,
}

/// Bits of `RuntimeNotes::state`. Each note is the id of a code object and a position in it, innermost first.
pub mod state {
    pub const IS_READ: u64 = 1 << 0;
    pub const IS_CUT_SHORT: u64 = 1 << 1;
    pub const IS_FINALIZING: u64 = 1 << 2;
}

/// Values of `CodePart::part`, in the order in which they are sent.
pub mod part {
    pub const NAME: u32 = 0;
    pub const FILE: u32 = 1;
    pub const LINES: u32 = 2;
}
