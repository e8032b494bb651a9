//! fdtrace on the real probes, against the small programs in `../programs`.
#![cfg(target_os = "linux")]

mod attach;
mod bad_input;
mod descriptors;
mod faults;
mod go;
#[cfg(target_arch = "x86_64")]
mod i386;
mod jit;
mod launch;
mod node;
mod processes;
mod python;
mod random_operations;
mod recording;
mod report;
mod stacks;
mod support;
mod watches;
