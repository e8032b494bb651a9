//! The machine code of one module, and where its functions start.

use std::ops::Range;
use std::sync::OnceLock;

use super::x86_64;
use crate::stack::symbols::bytes::Bytes;
use crate::stack::symbols::elf::{Elf, Symbol};

/// Only this much code is searched for the entries of functions, because the search holds up the reading of events.
/// musl has 400 KB.
const MAX_SEARCHED_BYTES: usize = 2 << 20;

/// All addresses are link-time addresses.
#[derive(Debug)]
pub struct Code {
    elf: Elf,
    /// The executable segments, each with its address.
    segments: Vec<(u64, Bytes)>,
    /// The sorted addresses at which a function is known to start.
    entries: OnceLock<Vec<u64>>,
}

impl Code {
    pub fn new(elf: &Elf) -> Self {
        let segments = elf.code_segments().into_iter().filter_map(|segment| {
            let bytes = elf.bytes.slice(segment.in_file.start, segment.in_file.end - segment.in_file.start)?;
            Some((segment.address, bytes))
        });
        Self { elf: elf.clone(), segments: segments.collect(), entries: OnceLock::new() }
    }

    /// Makes the code of a module that has only one function with a known entry, at address 0.
    #[cfg(test)]
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        let elf = Elf { bytes: Bytes::default() };
        Self { elf, segments: vec![(0, Bytes::new(bytes))], entries: vec![0].into() }
    }

    /// Returns the bytes from `address` to the end of its segment.
    pub(super) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|(start, bytes)| {
            bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..).filter(|rest| !rest.is_empty())
        })
    }

    /// Returns the addresses of the function around `address`, if a symbol gives them.
    pub(super) fn function_around(&self, address: u64) -> Option<Range<u64>> {
        functions(self.elf.symbols_around(address)).next()
    }

    /// Returns the addresses from the last known entry up to `address` to the next one. They may hold more functions.
    pub(super) fn entries_around(&self, address: u64) -> Option<Range<u64>> {
        let entries = self.entries.get_or_init(|| self.find_entries());
        let next = entries.partition_point(|&entry| entry <= address);
        Some(entries[next.checked_sub(1)?]..entries.get(next).copied().unwrap_or(u64::MAX))
    }

    /// A stripped file has no symbols for its private functions, but its code calls them or takes their addresses.
    fn find_entries(&self) -> Vec<u64> {
        let mut entries: Vec<u64> = functions(self.elf.symbols()).map(|function| function.start).collect();
        entries.extend(self.elf.entry_point());
        if let Some(text) = self.elf.section(".text").filter(|text| text.bytes.len() <= MAX_SEARCHED_BYTES) {
            entries.extend(x86_64::referenced_addresses(&text.bytes, text.address));
        }
        entries.retain(|&entry| self.bytes_from(entry).is_some());
        entries.sort_unstable();
        entries.dedup();
        entries
    }
}

/// The rarely run part of a function can have a symbol of its own, but is entered with the frame already made.
fn functions<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> impl Iterator<Item = Range<u64>> {
    let is_cold_part = |name: &[u8]| name.split(|&byte| byte == b'.').skip(1).any(|suffix| suffix == b"cold");
    symbols.filter(move |symbol| !is_cold_part(symbol.name)).map(|symbol| symbol.addresses)
}
