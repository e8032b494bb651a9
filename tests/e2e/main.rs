//! End-to-end tests of fdtrace with the real eBPF probes, against the small programs in `../programs`.
//!
//! They need root, and `cargo xtask test` runs them so. `xtask/src/vm/selection.rs` picks some of them by name for the
//! virtual machines, and has to follow when one of those is renamed.
#![cfg(target_os = "linux")]

mod advice;
mod attach;
mod bad_input;
mod call_graphs;
mod compaction;
mod containers;
mod debug_files;
mod dependencies;
mod descriptors;
mod faults;
mod go;
#[cfg(target_arch = "x86_64")]
mod i386;
mod jit;
#[cfg(target_arch = "x86_64")]
mod jvm;
mod launch;
mod legacy_probes;
mod memory;
mod metrics;
#[cfg(target_arch = "x86_64")]
mod musl;
mod namespaces;
mod node;
mod older;
mod pairing;
mod plugins;
mod processes;
mod python;
mod random_operations;
mod recording;
mod report;
mod scan;
mod services;
mod stacks;
mod sudo;
mod support;
mod watches;
mod whole_service;
