//! Finds the blob of generated code that holds an address.

use super::reader::Hotspot;

/// A heap's map has a byte for each segment: this if it is free, 0 if a block starts there, or else how far to go back.
const FREE_SEGMENT: u8 = 0xFF;
/// A step usually goes back 254 segments, but can be short in a block that was merged from many.
const MAX_STEPS: usize = 2048;

impl Hotspot {
    /// Returns the address of the `CodeBlob`.
    pub(super) fn blob_at(&self, address: u64) -> Option<u64> {
        let heap = self.layout.code_heaps.iter().find(|heap| heap.addresses.contains(&address))?;
        let mut segment = (address - heap.addresses.start).checked_shr(heap.segment_shift)?;
        for _ in 0..MAX_STEPS {
            match self.byte(heap.segment_map, segment)? {
                FREE_SEGMENT => return None,
                0 => return self.blob_in(heap.addresses.start + (segment << heap.segment_shift), address),
                distance => segment = segment.checked_sub(distance.into())?,
            }
        }
        None
    }

    /// A freed block keeps its contents and its place in the map, until the heap needs it again.
    fn blob_in(&self, block: u64, address: u64) -> Option<u64> {
        let layout = &self.layout.blob;
        let blob = block.wrapping_add(layout.block_header_bytes);
        let is_used = self.byte(block, layout.block_is_used)? != 0;
        (is_used && address.checked_sub(blob)? <= self.non_negative_int(blob, layout.size)?).then_some(blob)
    }
}
