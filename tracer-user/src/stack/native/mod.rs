//! Stacks of machine code in ELF files.

mod address_space;
mod call_frames;
mod debug_file;
mod elf;
pub mod go;
#[cfg(any(test, fuzzing))]
pub mod harness;
mod inflate;
mod machine;
mod module;
mod symbolizer;
mod unwind;

pub use address_space::AddressSpace;
pub use elf::Elf;
pub use go::GoCode;
pub use module::Module;
pub use symbolizer::Symbolizer;
pub use unwind::{NativeFrame, Registers, StackCopy, Step, Unwinder};
