//! Addresses to functions, files and lines.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

use gimli::{Dwarf, Reader as _, SectionId};
use rustc_hash::FxHashMap;

use super::bytes::Reader;
use super::elf::Elf;
use super::runtime_code::{is_runtime, is_runtime_module};
use super::{Module, NativeFrame, debug_file};
use crate::event::{Frame, Language, Text};

const MOST_INLINED_FRAMES: usize = 64;
const LONGEST_NAME: usize = 1024;

#[derive(Default)]
pub struct Symbolizer {
    modules: FxHashMap<u64, ModuleSymbols>,
}

struct ModuleSymbols {
    module: Weak<Module>,
    debug_file: Option<Elf>,
    dwarf: Option<addr2line::Context<Reader>>,
    known: FxHashMap<u64, Vec<Frame>>,
}

impl Symbolizer {
    /// The frame's function and those inlined into it, innermost first.
    pub fn frames(&mut self, native: &NativeFrame) -> Vec<Frame> {
        let Some(module) = &native.module else {
            return vec![Frame { approximate: native.is_guess, ..Frame::default() }];
        };
        if !self.modules.contains_key(&module.id) {
            self.modules.retain(|_, symbols| symbols.module.strong_count() > 0);
        }
        let symbols = self.modules.entry(module.id).or_insert_with(|| ModuleSymbols::load(module));
        if !symbols.known.contains_key(&native.address) {
            symbols.known.insert(native.address, symbols.look_up(module, native.address));
        }
        let frames = symbols.known[&native.address].iter();
        frames.map(|frame| Frame { approximate: native.is_guess, ..frame.clone() }).collect()
    }
}

impl ModuleSymbols {
    fn load(module: &Arc<Module>) -> Self {
        let file = module.unchanged_file();
        let debug_file = file.and_then(|file| debug_file::find(&module.path, file));
        // The runtime is never blamed, and the lines of glibc alone take 30 MB. Its symbols do.
        let dwarf =
            file.filter(|_| !is_runtime_module(&module.name)).zip(debug_file.as_ref()).and_then(|(file, debug)| {
                let mut dwarf = read_dwarf(debug);
                if let Some(supplement) = debug_file::find_supplement(&module.path, file, debug) {
                    dwarf.set_sup(read_dwarf(&supplement));
                }
                addr2line::Context::from_dwarf(dwarf).ok()
            });
        log::debug!("{}: {}", module.path.display(), if dwarf.is_some() { "has lines" } else { "has no lines" });
        Self { module: Arc::downgrade(module), debug_file, dwarf, known: FxHashMap::default() }
    }

    fn look_up(&self, module: &Module, address: u64) -> Vec<Frame> {
        let file = module.unchanged_file();
        let mut frames = file.and_then(|_| self.dwarf_frames(address)).unwrap_or_default();
        if frames.is_empty() {
            frames.push(Frame::default());
        }
        if let (Some(file), Some(outermost @ Frame { function: None, .. })) = (file, frames.last_mut()) {
            outermost.function =
                [&file.elf].into_iter().chain(&self.debug_file).find_map(|elf| elf.function_at(address)).map(demangle);
        }
        for frame in &mut frames {
            frame.module = Some(module.name.clone());
            frame.offset = frame.line.is_none().then_some(address);
            frame.runtime = is_runtime(frame);
        }
        frames
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let mut found = self.dwarf.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let frames = std::iter::from_fn(|| found.next().ok()?).take(MOST_INLINED_FRAMES).map(|frame| {
            let function = frame.function.as_ref();
            let name = function.and_then(|function| Some(demangle(&function.name.to_slice().ok()?)));
            let location = frame.location.as_ref();
            Frame {
                function: name,
                file: location.and_then(|location| location.file).map(normalized),
                line: location.and_then(|location| location.line).filter(|&line| line > 0),
                language: function.and_then(|function| function.language).map_or(Language::Native, language),
                ..Frame::default()
            }
        });
        Some(frames.collect())
    }
}

fn read_dwarf(elf: &Elf) -> Dwarf<Reader> {
    let Ok(dwarf) = Dwarf::load::<_, std::convert::Infallible>(|id| {
        // Where variables live is of no use here, and is often the largest part.
        let is_wanted = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro);
        let section = is_wanted.then(|| elf.section(id.name())).flatten();
        Ok(section.map(|section| section.bytes).unwrap_or_default().reader())
    });
    dwarf
}

fn demangle(name: &[u8]) -> Text {
    let name = Text::from_bytes(&name[..name.len().min(LONGEST_NAME)]);
    // Without this test, a C function named `f` would come out as the C++ type `float`.
    if !(name.starts_with("_Z") || name.starts_with("_R")) {
        return name;
    }
    let plain = addr2line::demangle_auto(Cow::Borrowed(&name), None);
    plain[..plain.floor_char_boundary(LONGEST_NAME)].into()
}

/// Takes `.` and `..` out of a path that a compiler joined together.
fn normalized(path: &str) -> Text {
    let mut plain = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    Text::from_path(&plain)
}

fn language(language: gimli::DwLang) -> Language {
    let name = language.static_string().unwrap_or_default().trim_start_matches("DW_LANG_");
    match name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_') {
        "C" => Language::C,
        "C_plus_plus" => Language::Cpp,
        "Rust" => Language::Rust,
        "Go" => Language::Go,
        _ => Language::Native,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(&*demangle(b"f"), "f");
        assert_eq!(&*demangle(b"_ZN5store4openEi"), "store::open(int)");
        assert_eq!(&*demangle(b"_ZN3app4open17h0123456789abcdefE"), "app::open");
    }

    #[test]
    fn paths_lose_their_detours() {
        assert_eq!(&*normalized("/w/build/../src/./a.c"), "/w/src/a.c");
        assert_eq!(&*normalized("./io/../../sysdeps/open.c"), "../sysdeps/open.c");
    }
}
