//! The Go code in an ELF file. Go's runtime needs its tables, so stripping leaves them.

mod build_info;
#[cfg(any(test, fuzzing))]
pub mod harness;
mod module_data;
mod table;

pub use table::Function;

use super::call_frames::{Base, Rule, Value};
use super::elf::Elf;
use super::machine::IS_ARM64;
use crate::event::{Frame, Language, Text};
use build_info::BuildInfo;
use table::Table;

/// The layout of `moduledata` changes without notice, and a wrong one gives wrong inlined frames.
const KNOWN_VERSIONS: std::ops::RangeInclusive<u32> = 18..=26;

#[derive(Debug)]
pub struct GoCode {
    table: Table,
    build: BuildInfo,
    /// Where the standard library's sources lay. None after `-trimpath`.
    library: Option<String>,
}

/// As Go prints a generic function. One copy of its code serves all types of one shape.
fn without_shapes(function: Text) -> Text {
    match (function.find('['), function.rfind(']')) {
        (Some(start), Some(end)) if start < end => {
            format!("{}[...]{}", &function[..start], &function[end + 1..]).into()
        }
        _ => function,
    }
}

impl GoCode {
    /// None if the file holds no Go. An error says why it cannot be read.
    pub fn read(elf: &Elf) -> Option<Result<Self, String>> {
        let section = elf.section(".go.buildinfo")?;
        Some(Self::of_build(elf, BuildInfo::parse(&section.bytes)))
    }

    fn of_build(elf: &Elf, build: Option<BuildInfo>) -> Result<Self, String> {
        let (oldest, newest) = KNOWN_VERSIONS.into_inner();
        let unknown = |version| format!("was built by {version}, and fdtrace knows only Go 1.{oldest} to 1.{newest}");
        let build = build.ok_or_else(|| unknown("Go 1.17 or older".to_owned()))?;
        let minor = build.minor.filter(|minor| KNOWN_VERSIONS.contains(minor));
        let minor = minor.ok_or_else(|| unknown(build.version.to_string()))?;
        let table = module_data::find_table(elf, minor).ok_or("has no table of functions that fdtrace can read")?;
        let main = table.functions().find(|function| function.is_named("runtime.main"));
        let main_file = main.and_then(|main| main.places(main.entry).pop()?.file);
        let library = main_file.and_then(|file| Some(file.strip_suffix("runtime/proc.go")?.to_owned()));
        Ok(Self { table, build, library: library.filter(|library| !library.is_empty()) })
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.table.functions()
    }

    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        self.table.function_at(address)
    }

    /// None outside Go's code.
    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        let function = self.function_at(address)?;
        if function.is_outermost() {
            return Some(Rule::Outermost);
        }
        // `cgocallback` makes its frame on the goroutine's stack look like any other.
        let is_callback = function.is_named("runtime.cgocallback");
        let switches_stacks = function.writes_stack_pointer() && !is_callback;
        // The handler of a fault makes it look like a call of this, with a frame of its own on arm64.
        let is_signal_frame = function.is_named("runtime.sigpanic");
        let size = function.frame_size(address).filter(|_| !(switches_stacks || IS_ARM64 && is_signal_frame));
        let value = |base, offset, is_stored| Value { base, offset, is_stored };
        Some(size.map_or(Rule::Unknown, |size| Rule::Caller {
            cfa: value(Base::StackPointer, size + if IS_ARM64 { 0 } else { 8 }, false),
            return_address: match (IS_ARM64, size) {
                (false, _) => value(Base::Cfa, -8, true),
                (true, 0) => value(Base::LinkRegister, 0, false),
                (true, _) => value(Base::StackPointer, 0, true),
            },
            frame_pointer: value(Base::FramePointer, 0, false),
            // The callback's return address is made up, and follows no call.
            is_signal_frame: is_signal_frame || is_callback,
        }))
    }

    /// The function at `address` and those inlined into it, innermost first. None outside Go's code.
    pub fn frames(&self, module: &Text, address: u64) -> Option<Vec<Frame>> {
        let places = self.function_at(address)?.places(address);
        // Go's own linker lists the C functions that it has linked too.
        places.first()?.file.as_ref()?;
        let frames = places.into_iter().map(|place| {
            let name = place.function.as_deref().unwrap_or_default();
            let runtime = self.is_runtime(name, place.file.as_deref().unwrap_or_default());
            Frame {
                package: self.build.dependency_of(name).filter(|_| !runtime),
                offset: place.line.is_none().then_some(address),
                function: place.function.map(without_shapes),
                file: place.file,
                line: place.line,
                module: Some(module.clone()),
                language: Language::Go,
                runtime,
                ..Frame::default()
            }
        });
        Some(frames.collect())
    }

    fn is_runtime(&self, function: &str, file: &str) -> bool {
        let is_in_library = match &self.library {
            // Go's own tools lie there too.
            Some(library) => file.strip_prefix(library).is_some_and(|rest| !rest.starts_with("cmd/")),
            // A module's path starts with a host's name, unless the module is local.
            None => {
                file.split_once('/').is_some_and(|(first, _)| !first.contains('.') && !first.is_empty())
                    && !self.build.is_in_module(file)
            }
        };
        // `x/sys` is to Go what libc is to C.
        is_in_library
            || function.starts_with("golang.org/x/sys/")
            || file == "<autogenerated>"
            || file.ends_with("_cgo_gotypes.go")
    }
}
