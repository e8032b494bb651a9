//! Places uprobes at the starts of exported functions, on an instruction where they are cheap.

use std::sync::Arc;

use crate::stack::runtime::probe_setup::Uprobe;
use crate::stack::symbols::elf::Elf;
use crate::stack::unwind::Module;

/// A uprobe is placed after these x86 instructions. The kernel emulates the push or branch that follows, but it would
/// single-step these at several times the cost. None of them changes an argument that the probes read.
const SKIPPED_INSTRUCTIONS: &[&[u8]] = if cfg!(target_arch = "x86_64") {
    &[
        &[0xF3, 0x0F, 0x1E, 0xFA], // endbr64
        &[0x48, 0x85, 0xF6],       // test %rsi,%rsi
        &[0x8B, 0x47, 0x58],       // mov 0x58(%rdi),%eax
        &[0xA8, 0x08],             // test $0x8,%al
        &[0x83, 0x7E, 0x10, 0x0C], // cmpl $0xc,0x10(%rsi)
        &[0x49, 0x89, 0xC8],       // mov %rcx,%r8
    ]
} else {
    &[]
};

/// This much of a function's start is enough to hold the skipped instructions.
const PROLOGUE_BYTES: u64 = 16;

/// Returns a uprobe for each function of `module` to whose symbol `cookie_of` gives a cookie. The search is cached under
/// `name`.
pub fn on_exports(module: &Arc<Module>, name: &'static str, cookie_of: fn(&[u8]) -> Option<u64>) -> Vec<Uprobe> {
    let places = module.cached(name, || module.file().map(|file| offsets_and_cookies(&file.elf, cookie_of)));
    let uprobe =
        |(file_offset, parameter)| Uprobe { module: module.clone(), file_offset, parameter, attached: Arc::default() };
    places.into_iter().flatten().map(uprobe).collect()
}

fn offsets_and_cookies(elf: &Elf, cookie_of: fn(&[u8]) -> Option<u64>) -> Vec<(u64, u64)> {
    let places = elf.exported_symbols().filter_map(|symbol| {
        let cookie = cookie_of(symbol.name)?;
        let start = elf.bytes_at(symbol.addresses.start, PROLOGUE_BYTES)?;
        let rest = SKIPPED_INSTRUCTIONS.iter().fold(start, |code, skipped| code.strip_prefix(*skipped).unwrap_or(code));
        Some((elf.offset_of(symbol.addresses.start)? + (start.len() - rest.len()) as u64, cookie))
    });
    places.collect()
}
