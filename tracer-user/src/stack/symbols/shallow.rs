//! A reader of DWARF that fails before the stack overflows.
//!
//! addr2line recurses once for each level of inlining, and a level costs a hostile file one byte.
//! It has no limit to set, but it reads at each level.

use std::borrow::Cow;
use std::cell::Cell;

use gimli::{Error, LittleEndian, ReaderOffsetId, Result};

use super::bytes;

/// Enough for hundreds of levels.
const MOST_STACK: usize = 512 << 10;

thread_local! {
    /// The lowest address that the stack may reach.
    static FLOOR: Cell<usize> = const { Cell::new(0) };
}

/// Runs `parse`, whose reads fail where it has recursed too far.
pub fn with_bounded_stack<T>(parse: impl FnOnce() -> T) -> T {
    let outer = FLOOR.replace(stack_address().saturating_sub(MOST_STACK));
    let parsed = parse();
    FLOOR.set(outer);
    parsed
}

fn stack_address() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

#[derive(Clone, Debug)]
pub struct Shallow(pub bytes::Reader);

impl gimli::Reader for Shallow {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        if stack_address() < FLOOR.get() {
            return Err(Error::UnexpectedEof(self.offset_id()));
        }
        self.0.read_slice(buffer)
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn empty(&mut self) {
        self.0.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.0.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(&base.0)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        self.0.find(byte)
    }

    fn skip(&mut self, length: usize) -> Result<()> {
        self.0.skip(length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        self.0.split(length).map(Self)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.0.to_slice()
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.0.to_string()
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        self.0.to_string_lossy()
    }
}
