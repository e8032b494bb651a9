//! What the probes and their loader agree on, and the built probes.
//!
//! This crate is a part of `fdtrace` and changes with it. It has no stable interface.
#![no_std]
#![doc(hidden)]

pub mod familiar;
pub mod layout;
pub mod python;
pub mod settings;
pub mod wire;

/// The probes, as `cargo xtask ebpf` built them.
#[cfg(not(target_arch = "bpf"))]
pub fn object() -> &'static [u8] {
    include_bytes!("../probes.bpf.o")
}
