//! Unwinds machine code: from a copy of a thread's stack to the address of each call within its module.
//!
//! An `AddressSpace` says which `Module` an address lies in, the module gives the `Rule` that leads from there to the
//! caller, and the `Unwinder` applies one rule after another to a `StackCopy`, yielding a `Step` for each frame.

mod address_space;
mod call_frames;
mod function_table;
#[cfg(any(test, fuzzing))]
pub mod harness;
#[cfg(target_arch = "x86_64")]
mod inference;
pub mod machine;
mod module;
pub mod rule;
mod stack_copy;
mod step;
mod unwinder;

pub use address_space::AddressSpace;
pub use function_table::FunctionTable;
pub use module::Module;
pub use stack_copy::{Registers, StackCopy};
pub use step::{NativeFrame, Step};
pub use unwinder::{Exit, UnwindEnd, Unwinder};
