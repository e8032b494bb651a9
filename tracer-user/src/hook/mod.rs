//! JavaScript and Python stacks for the backends that cannot read a runtime's memory, which are polling and DTrace.
//!
//! A *hook* is a script that the runtime loads as it starts (the sources are in `node/` and `python/`). A hooked
//! process, or in Node each of its threads, appends records to its own *journal*, a file that it keeps open.
//! The main kind of record is a *note*, which says that the
//! program acquired a descriptor, watcher or child process, and from which stack.
//!
//! fdtrace finds a journal in the process's descriptor table, so it needs no cooperation from the running process.
//! The system remains the authority on what is open: a note only supplies the stack for something that the system
//! has shown to exist. [`HookReader`] does that matching, and adds the resulting events to its caller's queue.

mod children;
mod companions;
mod dtrace_match;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
mod harness;
mod install;
mod journal;
mod journal_directory;
mod notes;
mod older;
mod process_notes;
mod reader;
mod records;
mod resolver;
mod spawns;
mod table_match;
#[cfg(test)]
mod tests;
mod unlisted;
mod unmatched;

pub use children::Waiting;
pub use install::{Hook, HookDirectory};
pub use reader::{HookReader, Signal};
pub use table_match::{TableSnapshot, Watches};
pub use unmatched::Age;

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub const HARNESSES: &[crate::fuzz::Harness] = &[harness::JOURNAL];
