//! The type through which one JVM is read, and the reads of single fields. The process chooses every address.

use std::sync::Arc;

use super::layout::Layout;
use crate::os::Memory;

/// A running HotSpot. Each method returns `None` if the memory cannot be read, or holds something implausible.
pub struct Hotspot {
    pub memory: Arc<Memory>,
    pub layout: Layout,
}

impl Hotspot {
    pub(super) fn pointer(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.word(object.wrapping_add(offset))
    }

    pub(super) fn non_negative_int(&self, object: u64, offset: u64) -> Option<u64> {
        i32::from_le_bytes(self.memory.array(object.wrapping_add(offset))?).try_into().ok()
    }

    pub(super) fn short(&self, object: u64, offset: u64) -> Option<u16> {
        self.memory.array(object.wrapping_add(offset)).map(u16::from_le_bytes)
    }

    pub(super) fn byte(&self, object: u64, offset: u64) -> Option<u8> {
        self.memory.array(object.wrapping_add(offset)).map(u8::from_le_bytes)
    }
}

/// Reads a C string, or its start if it is longer than any name that is looked for.
pub(super) fn read_name(memory: &Memory, address: u64) -> Option<Vec<u8>> {
    const MAX_WORDS: usize = 12;
    let words = memory.words(address, MAX_WORDS);
    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
    (!words.is_empty()).then(|| bytes.take_while(|&byte| byte != 0).collect())
}
