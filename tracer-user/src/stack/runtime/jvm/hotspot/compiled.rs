//! Reads what the code at a return address is, and for a compiled method which Java methods are running there.
//!
//! The JVM can turn any compiled frame back into interpreted ones, so its compilers record the exact bytecode of each
//! inlined method at every call.

use super::layout::Part;
use super::reader::{Hotspot, read_name};
use super::unsigned5::{MAX_NUMBER_BYTES, Numbers};

/// This is room for more calls than the compilers accept in one method.
const MAX_CALL_TABLE_BYTES: u64 = 1 << 20;
/// The compilers inline 15 levels deep, and up to 100 where the JDK forces them to.
const MAX_SCOPES: usize = 256;

/// The generated code that a call returns to. No two compilations of one run have the same `compile_id`.
#[derive(PartialEq)]
pub enum Code {
    /// A compiled method, or the wrapper that calls a native one. The innermost scope comes first.
    Compiled { compile_id: u64, frame_bytes: u64, scopes: Vec<Scope> },
    /// The JVM has given this compilation up, and has moved the true return address to this offset in the frame.
    Deoptimized { compile_id: u64, original_ip_offset: u64 },
    /// Code of the JVM's own, with a frame of a fixed size.
    Stub { frame_bytes: u64 },
    /// The stub that brings more frames of a virtual thread back from the heap.
    ReturnBarrier,
}

/// One Java method in a frame.
#[derive(Clone, Copy, PartialEq)]
pub struct Scope {
    /// The address of the `Method`.
    pub method: u64,
    /// The offset of the current instruction in its bytecode.
    pub bytecode_index: u32,
}

impl Hotspot {
    pub fn code_at(&self, return_address: u64) -> Option<Code> {
        let layout = &self.layout.nmethod;
        let blob = self.blob_at(return_address)?;
        let name = read_name(&self.memory, self.pointer(blob, self.layout.blob.name)?)?;
        if name.starts_with(b"StubRoutines (continuation") {
            return Some(Code::ReturnBarrier);
        }
        let frame_bytes = self.non_negative_int(blob, self.layout.blob.frame_words).filter(|&words| words > 0)? * 8;
        if !name.ends_with(b"nmethod") {
            return Some(Code::Stub { frame_bytes });
        }
        let compile_id = self.non_negative_int(blob, layout.compile_id)?;
        let scopes = if name.starts_with(b"native") {
            vec![Scope { method: self.pointer(blob, layout.method)?, bytecode_index: 0 }]
        } else if layout.deoptimization_handlers.iter().any(|&part| self.part(blob, part) == Some(return_address)) {
            let original_ip_offset = self.non_negative_int(blob, layout.original_ip_offset)?;
            return Some(Code::Deoptimized { compile_id, original_ip_offset });
        } else {
            self.scopes(blob, self.innermost_scope(blob, return_address)?)?
        };
        Some(Code::Compiled { compile_id, frame_bytes, scopes })
    }

    fn part(&self, blob: u64, part: Part) -> Option<u64> {
        let base = part.base.map_or(Some(blob), |field| self.pointer(blob, field))?;
        base.checked_add(part.distance.map_or(Some(0), |field| self.non_negative_int(blob, field))?)
    }

    /// Returns the offset of the scope. Only an exact match counts, since the nearest call may be on any other line.
    fn innermost_scope(&self, blob: u64, return_address: u64) -> Option<u32> {
        let layout = &self.layout.nmethod;
        let code_offset = u32::try_from(return_address.checked_sub(self.part(blob, layout.code)?)?).ok()?;
        let start = self.part(blob, layout.calls)?;
        let length =
            self.part(blob, layout.calls_end)?.checked_sub(start).filter(|&bytes| bytes <= MAX_CALL_TABLE_BYTES)?;
        let table = self.memory.bytes(start, length as usize)?;
        let field = |call: &[u8], offset: u64| Some(u32::from_le_bytes(*call.get(offset as usize..)?.first_chunk()?));
        let mut calls = table.chunks_exact(layout.call_bytes.max(1) as usize);
        field(calls.find(|call| field(call, layout.call_code_offset) == Some(code_offset))?, layout.call_scope)
    }

    /// A scope starts with three numbers: the offset of its caller's scope or 0, the place of its method among the
    /// metadata, and its bytecode index. The last two count from 1.
    fn scopes(&self, blob: u64, mut offset: u32) -> Option<Vec<Scope>> {
        let data = self.part(blob, self.layout.nmethod.scopes)?;
        let metadata = self.part(blob, self.layout.nmethod.metadata)?;
        let mut scopes = Vec::new();
        while offset != 0 && scopes.len() < MAX_SCOPES {
            let bytes: [u8; 3 * MAX_NUMBER_BYTES] = self.memory.array(data.wrapping_add(offset.into()))?;
            let mut numbers = Numbers { bytes: &bytes, encoding: self.layout.encoding };
            offset = numbers.unsigned()?;
            let method = self.pointer(metadata, u64::from(numbers.unsigned()?.checked_sub(1)?) * 8)?;
            // A method that is still taking its lock has no index yet, and counts as being at its start.
            scopes.push(Scope { method, bytecode_index: numbers.unsigned()?.saturating_sub(1) });
        }
        (offset == 0 && !scopes.is_empty()).then_some(scopes)
    }
}
