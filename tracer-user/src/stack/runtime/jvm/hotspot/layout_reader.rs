//! Makes the `Layout` of a running HotSpot.
//!
//! The offsets come from the JVM's own tables. The release decides only what those do not say: which fields there are,
//! what they mean, and how numbers are compressed.

use rustc_hash::FxHashMap;

use super::layout::{
    BlobLayout, CodeHeap, CounterLayout, FrameLayout, Layout, MethodLayout, NmethodLayout, Part, SourceIndex,
};
use super::tables::{self, Tables};
use super::unsigned5::Encoding;
use crate::os::Memory;

/// A real code cache has at most three heaps. This bound guards against a corrupt length.
const MAX_CODE_HEAPS: u32 = 8;
const WORD: u64 = 8;

pub enum LayoutError {
    /// The JVM has not started, or its memory is gone.
    NotRunning,
    MissingEntry(&'static str),
}

type Result<T> = std::result::Result<T, LayoutError>;

impl Layout {
    /// `symbols` has the addresses of the variables that lead to the tables.
    pub fn read(memory: &Memory, release: u32, symbols: &FxHashMap<Vec<u8>, u64>) -> Result<Self> {
        let tables = tables::read(memory, symbols).ok_or(LayoutError::NotRunning)?;
        let reader = LayoutReader { memory, release, tables };
        Ok(Self {
            frames: reader.frames()?,
            release,
            encoding: if release >= 21 { Encoding::WithoutZeros } else { Encoding::Plain },
            code_heaps: reader.code_heaps()?,
            blob: reader.blob()?,
            nmethod: reader.nmethod()?,
            method: reader.method()?,
            counters: reader.counters()?,
        })
    }
}

struct LayoutReader<'a> {
    memory: &'a Memory,
    release: u32,
    tables: Tables,
}

impl LayoutReader<'_> {
    fn get(&self, name: &'static str) -> Result<u64> {
        self.tables.get(name.as_bytes()).copied().ok_or(LayoutError::MissingEntry(name))
    }

    /// Is like `get`, for an entry that has had the name `newer` since `release`.
    fn renamed(&self, older: &'static str, release: u32, newer: &'static str) -> Result<u64> {
        self.get(if self.release < release { older } else { newer })
    }

    /// Reads a pointer that the JVM sets as it starts. `object` is 0 for a static field.
    fn non_null_pointer(&self, object: u64, field: &'static str) -> Result<u64> {
        let pointer = self.memory.word(object.wrapping_add(self.get(field)?));
        pointer.filter(|&pointer| pointer != 0).ok_or(LayoutError::NotRunning)
    }

    fn int(&self, object: u64, field: &'static str) -> Result<u32> {
        self.memory.half_word(object.wrapping_add(self.get(field)?)).ok_or(LayoutError::NotRunning)
    }

    fn frames(&self) -> Result<FrameLayout> {
        let words = |count: i64| count.wrapping_mul(WORD as i64);
        let queue = self.non_null_pointer(0, "AbstractInterpreter::_code")?;
        let start = self.non_null_pointer(queue, "StubQueue::_stub_buffer")?;
        let anchor = self.get("JavaCallWrapper::_anchor")?;
        let in_anchor = |field| Ok(anchor.wrapping_add(self.get(field)?));
        Ok(FrameLayout {
            interpreter: start..start.saturating_add(self.int(queue, "StubQueue::_buffer_limit")?.into()),
            // The tables lack these slots. Java 9 put one for the class between the method and the bytecode.
            caller_sp: words(-1),
            method: words(-3),
            bytecode: words(if self.release == 8 { -7 } else { -8 }),
            call_stub_return: self.non_null_pointer(0, "StubRoutines::_call_stub_return_address")?,
            call_wrapper: words(self.get("frame::entry_frame_call_wrapper_offset")? as i64),
            last_sp: in_anchor("JavaFrameAnchor::_last_Java_sp")?,
            last_ip: in_anchor("JavaFrameAnchor::_last_Java_pc")?,
            last_fp: in_anchor("JavaFrameAnchor::_last_Java_fp")?,
        })
    }

    fn code_heaps(&self) -> Result<Vec<CodeHeap>> {
        if self.release == 8 {
            return Ok(vec![self.code_heap(self.non_null_pointer(0, "CodeCache::_heap")?)?]);
        }
        let array = self.non_null_pointer(0, "CodeCache::_heaps")?;
        let length =
            self.int(array, if self.release < 17 { "GenericGrowableArray::_len" } else { "GrowableArrayBase::_len" })?;
        let heaps = self
            .memory
            .words(self.non_null_pointer(array, "GrowableArray<int>::_data")?, length.min(MAX_CODE_HEAPS) as usize);
        heaps.into_iter().map(|heap| self.code_heap(heap)).collect()
    }

    /// A heap grows within the addresses that it has reserved.
    fn code_heap(&self, heap: u64) -> Result<CodeHeap> {
        let code = heap.wrapping_add(self.get("CodeHeap::_memory")?);
        let map = heap.wrapping_add(self.get("CodeHeap::_segmap")?);
        Ok(CodeHeap {
            addresses: self.non_null_pointer(code, "VirtualSpace::_low_boundary")?
                ..self.non_null_pointer(code, "VirtualSpace::_high_boundary")?,
            segment_map: self.non_null_pointer(map, "VirtualSpace::_low_boundary")?,
            segment_shift: self.int(heap, "CodeHeap::_log2_segment_size")?,
        })
    }

    fn blob(&self) -> Result<BlobLayout> {
        Ok(BlobLayout {
            block_is_used: self.get("HeapBlock::Header::_used")?,
            block_header_bytes: self.get("sizeof HeapBlock")?,
            name: self.get("CodeBlob::_name")?,
            size: self.get("CodeBlob::_size")?,
            frame_words: self.get("CodeBlob::_frame_size")?,
        })
    }

    fn nmethod(&self) -> Result<NmethodLayout> {
        let pointer = |field| Ok(Part { base: Some(self.get(field)?), distance: None });
        let in_blob = |field| Ok(Part { base: None, distance: Some(self.get(field)?) });
        let in_block = |block, field| Ok(Part { base: Some(self.get(block)?), distance: Some(self.get(field)?) });
        let immutable = |field| in_block("nmethod::_immutable_data", field);
        let (method, code, handlers, scopes) = match self.release {
            8 => (
                "nmethod::_method",
                in_blob("CodeBlob::_code_offset")?,
                [in_blob("nmethod::_deoptimize_offset")?, in_blob("nmethod::_deoptimize_mh_offset")?],
                in_blob("nmethod::_scopes_data_offset")?,
            ),
            ..25 => (
                "CompiledMethod::_method",
                pointer("CodeBlob::_code_begin")?,
                [pointer("CompiledMethod::_deopt_handler_begin")?, pointer("CompiledMethod::_deopt_mh_handler_begin")?],
                pointer("CompiledMethod::_scopes_data_begin")?,
            ),
            _ => (
                "nmethod::_method",
                in_blob("CodeBlob::_code_offset")?,
                [in_blob("nmethod::_deopt_handler_offset")?, in_blob("nmethod::_deopt_mh_handler_offset")?],
                immutable("nmethod::_scopes_data_offset")?,
            ),
        };
        // Java 25 keeps all that is not code outside the code cache. The metadata follows the relocations there.
        let (calls, calls_end, metadata) = if self.release < 25 {
            (
                in_blob("nmethod::_scopes_pcs_offset")?,
                in_blob("nmethod::_dependencies_offset")?,
                in_blob("nmethod::_metadata_offset")?,
            )
        } else {
            (
                immutable("nmethod::_scopes_pcs_offset")?,
                scopes,
                in_block("CodeBlob::_mutable_data", "CodeBlob::_relocation_size")?,
            )
        };
        Ok(NmethodLayout {
            method: self.get(method)?,
            compile_id: self.get("nmethod::_compile_id")?,
            original_ip_offset: self.get("nmethod::_orig_pc_offset")?,
            code,
            deoptimization_handlers: handlers,
            calls,
            calls_end,
            scopes,
            metadata,
            call_bytes: self.get("sizeof PcDesc")?,
            call_code_offset: self.get("PcDesc::_pc_offset")?,
            call_scope: self.get("PcDesc::_scope_decode_offset")?,
        })
    }

    fn method(&self) -> Result<MethodLayout> {
        Ok(MethodLayout {
            access_flags: self.get("Method::_access_flags")?,
            const_method: self.get("Method::_constMethod")?,
            header_bytes: self.get("sizeof ConstMethod")?,
            total_words: self.get("ConstMethod::_constMethod_size")?,
            code_bytes: self.get("ConstMethod::_code_size")?,
            flags: self.renamed("ConstMethod::_flags", 21, "ConstMethod::_flags._flags")?,
            has_lines_flag: self.renamed(
                "ConstMethod::_has_linenumber_table",
                21,
                "ConstMethodFlags::_misc_has_linenumber_table",
            )?,
            name_index: self.get("ConstMethod::_name_index")?,
            pool: self.get("ConstMethod::_constants")?,
            pool_header_bytes: self.get("sizeof ConstantPool")?,
            pool_length: self.get("ConstantPool::_length")?,
            pool_class: self.get("ConstantPool::_pool_holder")?,
            class_name: self.get("Klass::_name")?,
            class_loader_data: self.renamed("InstanceKlass::_class_loader_data", 11, "Klass::_class_loader_data")?,
            loader: self.get("ClassLoaderData::_class_loader")?,
            source_index: match self.release {
                ..17 => SourceIndex::InClass(self.get("InstanceKlass::_source_file_name_index")?),
                _ => SourceIndex::InPool(self.get("ConstantPool::_source_file_name_index")?),
            },
            symbol_length: self.get("Symbol::_length")?,
            symbol_text: self.get("Symbol::_body")?,
        })
    }

    fn counters(&self) -> Result<CounterLayout> {
        let heap = self.non_null_pointer(0, "Universe::_collectedHeap")?;
        Ok(CounterLayout {
            collections_address: heap.wrapping_add(self.get("CollectedHeap::_total_collections")?),
            prologue_address: self.get("PerfMemory::_prologue")?,
            is_accessible: self.get("PerfDataPrologue::accessible")?,
            first_entry: self.get("PerfDataPrologue::entry_offset")?,
            entry_count: self.get("PerfDataPrologue::num_entries")?,
            entry_bytes: self.get("PerfDataEntry::entry_length")?,
            entry_name: self.get("PerfDataEntry::name_offset")?,
            entry_value: self.get("PerfDataEntry::data_offset")?,
        })
    }
}
