//! Captured bytes to frames.
//!
//! Walking a stack is quick, and keeps pace with the probes. Finding names and lines is slow the
//! first time that a module is met, so it is a second step, which may run on another thread.

mod excerpt;
mod filesystem;
mod memory;
mod memory_hold;
mod native;
mod resolver;
mod runtime;
mod walker;

pub use filesystem::{Filesystem, Identity};
pub use memory::Memory;
pub use memory_hold::MemoryHold;
pub use native::{AddressSpace, Module, Registers, StackCopy};
pub use resolver::StackResolver;
pub use runtime::{Hook, Invocation, Runtime, RuntimeKind, task_counters};
pub use walker::{StackWalker, UnresolvedStack};
