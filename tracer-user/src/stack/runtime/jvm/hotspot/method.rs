//! Reads a method's class, name, source file and table of lines.

use super::layout::SourceIndex;
use super::reader::Hotspot;
use super::unsigned5::Numbers;
use crate::event::Text;

/// The flag `ACC_NATIVE` of the class file format.
const IS_NATIVE: u16 = 0x100;
/// These two bound the memory that one method takes. A method with more lines is given none.
const MAX_NAME_BYTES: u16 = 1024;
const MAX_LINES: usize = 4096;
/// An entry of the table takes one byte, or else a marker and two numbers below 2^17, of up to three bytes each.
const MAX_TABLE_BYTES: u64 = 7 * MAX_LINES as u64 + 1;

#[derive(PartialEq)]
pub struct Method {
    /// The class and the method, as in `java.io.File.delete`.
    pub name: Text,
    /// The package's directory and the source file, as in `java/io/File.java`. A class that does not name its source
    /// has its own file here.
    pub file: Text,
    pub is_native: bool,
    /// The bootstrap class loader has loaded the class, as it does most of the JDK, with whatever its vendor has added.
    pub is_bootstrap: bool,
    /// The place of the name in the constant pool, which is the same in every run.
    pub name_index: u16,
    code: u64,
    code_bytes: u16,
    /// Each bytecode index at which a line starts, with that line, in the order of the class file.
    lines: Vec<(u16, u16)>,
}

impl Method {
    /// Returns the bytecode index of an interpreted frame, given its bytecode pointer. That is an
    /// address, except while Java 8 compacts the heap, when it is the index itself.
    pub fn index_of(&self, bytecode_pointer: u64) -> Option<u32> {
        let index = bytecode_pointer.checked_sub(self.code).unwrap_or(bytecode_pointer);
        if self.is_native { Some(0) } else { index.try_into().ok() }
    }

    pub fn contains(&self, bytecode_index: u32) -> bool {
        self.is_native || bytecode_index < self.code_bytes.into()
    }

    pub fn first_line(&self) -> Option<u32> {
        self.lines.first().map(|&(_, line)| line.into())
    }

    /// Several lines can start at one index. Java's stack traces take the first for that index, and the last after it.
    pub fn line_at(&self, bytecode_index: u32) -> Option<u32> {
        let earlier = self.lines.iter().filter(|&&(start, _)| u32::from(start) <= bytecode_index);
        let exact = earlier.clone().find(|&&(start, _)| u32::from(start) == bytecode_index);
        exact.or_else(|| earlier.max_by_key(|&&(start, _)| start)).map(|&(_, line)| line.into())
    }
}

impl Hotspot {
    pub fn method_at(&self, address: u64) -> Option<Method> {
        let layout = &self.layout.method;
        let constant = self.pointer(address, layout.const_method)?;
        let pool = self.pointer(constant, layout.pool)?;
        let class = self.pointer(pool, layout.pool_class)?;
        let internal_name = self.symbol(self.pointer(class, layout.class_name)?)?;
        let name_index = self.short(constant, layout.name_index)?;
        let source_index = match layout.source_index {
            SourceIndex::InClass(field) => self.short(class, field)?,
            SourceIndex::InPool(field) => self.short(pool, field)?,
        };
        let file = if source_index == 0 {
            format!("{internal_name}.class")
        } else {
            let directory = internal_name.trim_end_matches(|character| character != '/');
            format!("{directory}{}", self.text_in_pool(pool, source_index)?.file_name())
        };
        let code_bytes = self.short(constant, layout.code_bytes)?;
        Some(Method {
            name: format!("{}.{}", internal_name.replace('/', "."), self.text_in_pool(pool, name_index)?).into(),
            file: file.into(),
            is_native: self.short(address, layout.access_flags)? & IS_NATIVE != 0,
            is_bootstrap: self.pointer(self.pointer(class, layout.class_loader_data)?, layout.loader)? == 0,
            name_index,
            code: constant.wrapping_add(layout.header_bytes),
            code_bytes,
            lines: self.lines(constant, code_bytes).unwrap_or_default(),
        })
    }

    fn text_in_pool(&self, pool: u64, index: u16) -> Option<Text> {
        let layout = &self.layout.method;
        if u64::from(index) >= self.non_negative_int(pool, layout.pool_length)? {
            return None;
        }
        self.symbol(self.pointer(pool.wrapping_add(layout.pool_header_bytes), u64::from(index) * 8)?)
    }

    /// HotSpot writes U+0000 in two bytes, so a zero shows that the memory no longer holds a symbol.
    fn symbol(&self, address: u64) -> Option<Text> {
        let layout = &self.layout.method;
        let length =
            self.short(address, layout.symbol_length).filter(|length| (1..=MAX_NAME_BYTES).contains(length))?;
        let bytes = self.memory.bytes(address.wrapping_add(layout.symbol_text), length.into())?;
        (!bytes.contains(&0)).then(|| Text::from_bytes(&bytes))
    }

    fn lines(&self, constant: u64, code_bytes: u16) -> Option<Vec<(u16, u16)>> {
        let layout = &self.layout.method;
        if u64::from(self.short(constant, layout.flags)?) & layout.has_lines_flag == 0 {
            return None;
        }
        let start = layout.header_bytes.checked_add(code_bytes.into())?;
        let length =
            (self.non_negative_int(constant, layout.total_words)? * 8).checked_sub(start)?.min(MAX_TABLE_BYTES);
        let table = self.memory.bytes(constant.wrapping_add(start), length as usize)?;
        decode_lines(Numbers { bytes: &table, encoding: self.layout.encoding })
    }
}

/// Each entry gives the steps from the one before. Most are one byte, with five bits for the index and three for the line.
fn decode_lines(mut table: Numbers<'_>) -> Option<Vec<(u16, u16)>> {
    const END: u8 = 0;
    const LONG_ENTRY: u8 = 0xFF;
    let mut lines: Vec<(u16, u16)> = Vec::new();
    while lines.len() <= MAX_LINES {
        let (index_step, line_step) = match table.byte()? {
            END => return Some(lines),
            LONG_ENTRY => (table.signed()?, table.signed()?),
            byte => (i32::from(byte >> 3), i32::from(byte & 7)),
        };
        let (index, line) = lines.last().copied().unwrap_or_default();
        let add = |value: u16, step: i32| u16::try_from(step.checked_add(value.into())?).ok();
        lines.push((add(index, index_step)?, add(line, line_step)?));
    }
    None
}
