//! Decodes UNSIGNED5, in which HotSpot compresses the numbers of its debug information.
//!
//! A number has up to five bytes, and ends early at a byte below 192. Each byte weighs 64 times the one before.

const FIRST_CONTINUING_BYTE: u8 = 192;
const BITS_PER_BYTE: usize = 6;
pub(super) const MAX_NUMBER_BYTES: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Plain,
    /// Each byte is one higher than its value, so that none is zero.
    WithoutZeros,
}

pub(super) struct Numbers<'a> {
    pub bytes: &'a [u8],
    pub encoding: Encoding,
}

impl Numbers<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..MAX_NUMBER_BYTES {
            let byte = self.byte()?;
            let value = match self.encoding {
                Encoding::Plain => byte,
                Encoding::WithoutZeros => byte.checked_sub(1)?,
            };
            sum = sum.wrapping_add(u32::from(value) << (BITS_PER_BYTE * index));
            if byte < FIRST_CONTINUING_BYTE {
                break;
            }
        }
        Some(sum)
    }

    /// The lowest bit holds the sign, as in zigzag encoding.
    pub fn signed(&mut self) -> Option<i32> {
        let number = self.unsigned()?;
        Some((number >> 1) as i32 ^ -((number & 1) as i32))
    }
}
