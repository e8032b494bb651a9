//! Where events come from.

mod backends;
mod census;
mod clock;
mod dtrace;
#[cfg(target_os = "linux")]
mod ebpf;
mod last_opened;
#[cfg(target_os = "linux")]
mod linux;
mod listing;
pub mod lookup;
#[cfg(any(target_os = "macos", test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code, reason = "only its records are fuzzed"))]
mod macos;
mod memory_gauge;
mod observer;
mod orphans;
mod output;
mod poll;
pub mod preload;
mod restarts;
mod roster;
#[cfg(test)]
mod scripted;
mod sockets;
mod system;

use std::process::{Child, Command};
use std::time::Instant;

use anyhow::Result;

pub use backends::{Backend, Options};
#[cfg(target_os = "linux")]
pub use linux::system as this_system;
#[cfg(target_os = "macos")]
pub use macos::system as this_system;
pub use restarts::Restarts;
pub use system::{Listing, System};

use crate::event::Event;

/// A trace that has begun. One without targets is waiting for `launch`.
pub trait Source {
    /// Starts `command`, and traces it.
    fn launch(&mut self, command: &mut Command) -> std::io::Result<Child>;

    /// Waits a moment, and passes on what has happened. Returns false once the trace has ended,
    /// which is when the targets have exited, or at the time that `requested_end` gives.
    fn step(&mut self, requested_end: &dyn Fn() -> Option<Instant>, sink: &mut dyn FnMut(Event)) -> Result<bool>;
}

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub const HARNESSES: &[crate::hostile::Harness] = &[
    ebpf::harness::RECORDS,
    linux::harness::MAPS,
    preload::harness::JOURNAL,
    macos::harness::LIBPROC,
    dtrace::harness::DTRACE,
];
