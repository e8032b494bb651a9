//! The D script that traces descriptors and processes on macOS, and readers for what `dtrace` prints when it runs it.
//! Nothing here calls the system, so all of it is tested everywhere.
//!
//! This crate is a part of `fdtrace` and changes with it. It has no stable interface.
#![doc(hidden)]

mod diagnostic;
mod line;
mod names;
mod parser;
mod path;
mod record;

pub use diagnostic::{Diagnostic, diagnose};
pub use names::{errno_name, signal_name};
pub use parser::Parser;
pub use record::{Happening, Malformed, Record};

pub const SCRIPT: &str = include_str!("../fdtrace.d");

/// The macro arguments that follow `dtrace -s FILE`, for a run under the process `supervisor`, with no first target.
pub fn arguments(supervisor: u32) -> Vec<String> {
    [0, supervisor].iter().map(u32::to_string).collect()
}
