//! Where events come from.

mod clock;
mod ebpf;
mod linux;

pub use ebpf::{EbpfSource, Options};
