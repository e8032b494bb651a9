//! What the operating system reports about processes, and what it allows fdtrace to read.
//!
//! [`System`] is the interface, which `linux` and `macos` implement, and `fake` for tests. The other
//! modules build on it, and work the same on every system.

pub mod atomic_file;
pub mod cgroup;
pub mod clock;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code, reason = "the harnesses use only part of it"))]
pub mod fake;
pub mod filesystem;
mod identity;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod lookup;
#[cfg(any(target_os = "macos", test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code, reason = "only its records are fuzzed"))]
pub mod macos;
pub mod orphans;
pub mod parallel;
mod perf_map;
pub mod process_list;
mod readings;
pub mod search;
pub mod service;
mod signals;
mod sockets;
pub mod stream;
pub mod sudo;
pub mod system;

use crate::event::Text;
pub use filesystem::Filesystem;
pub use identity::Identity;
#[cfg(target_os = "linux")]
pub use linux::{memory::Memory, memory_hold::MemoryHold, process::open_paths, system as this_system};
#[cfg(target_os = "macos")]
pub use macos::system as this_system;
pub use perf_map::open_perf_map;
pub use readings::{OpenDescriptor, Reading, Traffic};
pub use signals::{ending, macos_signal_name};
pub use system::{CreationTimes, Invocation, Listing, Region, System};

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub const HARNESSES: &[crate::fuzz::Harness] = &[macos::harness::LIBPROC];

pub fn host_name() -> Option<Text> {
    nix::unistd::gethostname().ok().map(|name| Text::from_bytes(name.as_encoded_bytes()))
}
