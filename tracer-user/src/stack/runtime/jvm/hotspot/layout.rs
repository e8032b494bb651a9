//! Where one HotSpot keeps what fdtrace reads. A negative offset is held in two's complement.

use std::ops::Range;

use super::unsigned5::Encoding;

/// The releases of Java that the tests compare with the JVM's own stack traces.
pub const KNOWN_RELEASES: [u32; 5] = [8, 11, 17, 21, 25];

pub struct Layout {
    pub frames: FrameLayout,
    pub(super) release: u32,
    pub(super) encoding: Encoding,
    pub(super) code_heaps: Vec<CodeHeap>,
    pub(super) blob: BlobLayout,
    pub(super) nmethod: NmethodLayout,
    pub(super) method: MethodLayout,
    pub(super) counters: CounterLayout,
}

/// The frames of the interpreter, and of the call stub through which native code calls Java.
pub struct FrameLayout {
    pub interpreter: Range<u64>,
    /// The offsets from an interpreted frame's frame pointer to its `Method` and to its current bytecode.
    pub method: i64,
    pub bytecode: i64,
    /// The offset from there to the caller's stack pointer, as it was before an adapter made room for the arguments.
    pub caller_sp: i64,
    pub call_stub_return: u64,
    /// The offset from the call stub's frame pointer to the address of its `JavaCallWrapper`.
    pub call_wrapper: i64,
    /// The offsets in that wrapper of the registers of the thread's previous Java frame.
    pub last_sp: u64,
    pub last_ip: u64,
    pub last_fp: u64,
}

pub(super) struct CodeHeap {
    pub addresses: Range<u64>,
    pub segment_map: u64,
    pub segment_shift: u32,
}

/// A `CodeBlob` is one piece of generated code. It follows the header of a block in a code heap.
pub(super) struct BlobLayout {
    pub block_is_used: u64,
    pub block_header_bytes: u64,
    pub name: u64,
    pub size: u64,
    pub frame_words: u64,
}

/// An `nmethod` is the blob of a compiled method.
pub(super) struct NmethodLayout {
    pub method: u64,
    pub compile_id: u64,
    pub original_ip_offset: u64,
    pub code: Part,
    pub deoptimization_handlers: [Part; 2],
    /// The array of `PcDesc`, which has an entry for each call.
    pub calls: Part,
    pub calls_end: Part,
    pub scopes: Part,
    pub metadata: Part,
    pub call_bytes: u64,
    pub call_code_offset: u64,
    pub call_scope: u64,
}

/// How to find one part of an `nmethod`. Both members are the offsets of fields.
#[derive(Clone, Copy)]
pub(super) struct Part {
    /// The field points to the part, or to the block of memory that it lies in. Without one, the blob is that block.
    pub base: Option<u64>,
    /// The field holds the part's distance from the start of that block.
    pub distance: Option<u64>,
}

/// A `Method` points to its `ConstMethod`, which is followed by the bytecode and then by the table of lines.
pub(super) struct MethodLayout {
    pub access_flags: u64,
    pub const_method: u64,
    pub header_bytes: u64,
    pub total_words: u64,
    pub code_bytes: u64,
    pub flags: u64,
    pub has_lines_flag: u64,
    pub name_index: u64,
    pub pool: u64,
    pub pool_header_bytes: u64,
    pub pool_length: u64,
    pub pool_class: u64,
    pub class_name: u64,
    pub class_loader_data: u64,
    pub loader: u64,
    pub source_index: SourceIndex,
    pub symbol_length: u64,
    pub symbol_text: u64,
}

/// The field that has the index of the source file's name in the constant pool.
#[derive(Clone, Copy)]
pub(super) enum SourceIndex {
    InClass(u64),
    InPool(u64),
}

/// The count of collections, and the performance counters that `jstat` shows.
pub(super) struct CounterLayout {
    pub collections_address: u64,
    pub prologue_address: u64,
    pub is_accessible: u64,
    pub first_entry: u64,
    pub entry_count: u64,
    pub entry_bytes: u64,
    pub entry_name: u64,
    pub entry_value: u64,
}
