//! Recognises the stacks that the reader knows.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use fdtrace_ebpf::familiar::{
    FINGERPRINTS, Fingerprint, MOST_BLOCKS, MOST_BYTES, MOST_FUNCTIONS, MOST_PARTS, SHAPES, Shape, WAYS,
    fingerprint_index, mix, shape_index,
};
use fdtrace_ebpf::wire::Registers;

use crate::kernel::repeat;
use crate::maps::opaque;
use crate::record::{PIECE, Record};
use crate::runtime;

#[map]
static SHAPES_BY_PLACE: Array<Shape> = Array::with_max_entries(SHAPES, 0);
#[map]
static KNOWN_STACKS: Array<Fingerprint> = Array::with_max_entries(FINGERPRINTS, 0);
/// When a traced process last mapped code from a file.
#[map]
static CODE_CHANGED: Array<u64> = Array::with_max_entries(1, 0);

/// The same addresses may mean other frames from now on.
#[inline(always)]
pub fn forget_all(record: &Record) {
    let _ = CODE_CHANGED.set(0, record.header.time, 0);
}

/// Leaves in the record what a fingerprint of the stack at `registers` starts from.
#[inline(always)]
pub fn locate(record: &mut Record, registers: &Registers, limit: u64) {
    record.loops.place =
        mix(mix(mix(limit << 32 | u64::from(record.header.pid), registers.ip), registers.sp), registers.lr);
    // An interpreter's native stack is the same for all of its lines, and only the notes differ.
    let notes = mix(record.loops.note_hash, record.loops.note_state);
    record.loops.seed = mix(mix(record.loops.place, notes), CODE_CHANGED.get(0).copied().unwrap_or(0));
    record.loops.frame_pointer = registers.fp;
}

/// Whether the stack that starts at the record's cursor is known. The header then has its fingerprint.
#[inline(always)]
pub fn recognise(record: &mut Record) -> bool {
    for way in 0..WAYS {
        let Some(shape) = SHAPES_BY_PLACE.get(shape_index(record.loops.place, way)) else { break };
        if shape.place == record.loops.place && has_known_hash(record, shape) {
            record.header.known_stack = record.loops.hash;
            return true;
        }
    }
    false
}

#[inline(always)]
fn has_known_hash(record: &mut Record, shape: &Shape) -> bool {
    const { assert!(MOST_BYTES as u64 <= PIECE) };
    record.clear();
    record.loops.hash = mix(record.loops.seed, record.loops.frame_pointer & shape.frame_pointer_mask);
    let blocks = u32::from(shape.block_count);
    repeat(shape.part_count + blocks + u32::from(shape.function_count), |step| {
        let Some(step) = opaque(&step).checked_sub(shape.part_count) else {
            // A part that cannot be read leaves a hash that nobody knows.
            let [offset, length] = shape.parts[opaque(&step) as usize % MOST_PARTS];
            return record.append_user(record.loops.cursor + u64::from(offset), length.into());
        };
        record.loops.hash = if step < blocks {
            let offsets = &shape.words[step as usize % MOST_BLOCKS];
            offsets.iter().fold(record.loops.hash, |hash, &offset| mix(hash, record.word_at(offset)))
        } else {
            let function = record.word_at(shape.functions[(step - blocks) as usize % MOST_FUNCTIONS]);
            mix(record.loops.hash, runtime::identify_function(record, function))
        };
        true
    });
    let hash = record.loops.hash;
    KNOWN_STACKS
        .get(fingerprint_index(hash))
        .is_some_and(|known| known.hash == hash && known.expires > record.header.time)
}
