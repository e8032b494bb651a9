//! Reads the tables in which HotSpot describes its own fields, types and constants. OpenJDK calls them `VMStructs`.
//!
//! Each is an array of structs that ends at one without a name. Other exported variables give the size of those structs
//! and the offsets of their members. The dynamic loader and C++ initializers fill the arrays in, so the file lacks them.

use rustc_hash::FxHashMap;

use super::reader::read_name;
use crate::os::Memory;

/// The names of all those variables start with this.
pub const TABLE_SYMBOLS: &str = "gHotSpotVM";
/// A real table has fewer than a thousand entries.
const MAX_ENTRIES: u64 = 4096;

/// Every entry by its name, which is `Type::field` for a field, `sizeof Type` for a type, or that of a constant.
///
/// The value of a field is its offset, or its address if it is static.
pub type Tables = FxHashMap<Vec<u8>, u64>;

/// `symbols` has the addresses of the exported variables. The result is `None` if the tables cannot be read.
pub fn read(memory: &Memory, symbols: &FxHashMap<Vec<u8>, u64>) -> Option<Tables> {
    let variable = |name: &str| memory.word(*symbols.get(format!("{TABLE_SYMBOLS}{name}").as_bytes())?);
    let name_at = |entry: u64, offset: u64| read_name(memory, memory.word(entry.wrapping_add(offset))?);
    // This gives the address and the first name of each entry.
    let entries = |table: &str, name_member: &str| {
        let start = variable(&format!("{table}s")).filter(|&start| start != 0)?;
        let stride = variable(&format!("{table}EntryArrayStride"))?;
        let name_offset = variable(&format!("{table}Entry{name_member}Offset"))?;
        let addresses = (0..MAX_ENTRIES).map(move |index| start.wrapping_add(index.wrapping_mul(stride)));
        let has_name = move |entry: &u64| memory.word(entry.wrapping_add(name_offset)).is_some_and(|name| name != 0);
        Some(addresses.take_while(has_name).map_while(move |entry| Some((entry, name_at(entry, name_offset)?))))
    };
    let mut tables = Tables::default();

    let [field_name, is_static, offset, address] =
        ["FieldName", "IsStatic", "Offset", "Address"].map(|member| variable(&format!("StructEntry{member}Offset")));
    for (entry, owner) in entries("Struct", "TypeName")? {
        let value = if memory.half_word(entry.wrapping_add(is_static?))? != 0 { address? } else { offset? };
        let name = [&owner[..], b"::", &name_at(entry, field_name?)?].concat();
        tables.insert(name, memory.word(entry.wrapping_add(value))?);
    }
    let size = variable("TypeEntrySizeOffset")?;
    for (entry, name) in entries("Type", "TypeName")? {
        tables.insert([b"sizeof ", &name[..]].concat(), memory.word(entry.wrapping_add(size))?);
    }
    let value = variable("IntConstantEntryValueOffset")?;
    for (entry, name) in entries("IntConstant", "Name")? {
        tables.insert(name, i64::from(memory.half_word(entry.wrapping_add(value))? as i32) as u64);
    }
    Some(tables)
}
