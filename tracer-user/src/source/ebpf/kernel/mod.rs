//! The half of the eBPF backend that needs a running kernel: it loads the probes, writes their maps and reads their
//! ring. It also implements the traits through which `translate` reaches the probes and `/proc`.
//!
//! Start reading at `probes`, which sets everything up, and at `reader`, the thread that feeds the translator.

mod btf;
mod direct_reads;
mod fd_iterator;
mod flush;
mod helpers;
#[cfg(test)]
mod libbpf_tests;
mod loader;
mod map_value;
mod mapped_files;
mod maps;
pub mod preflight;
mod priority;
mod probes;
mod proc_fs;
mod program;
mod reader;
mod ring;
mod tracepoints;
mod uprobe_multi;
mod uprobe_program;
mod uprobes;
mod watchpoints;

pub use probes::Probes;
pub use proc_fs::ProcFs;
pub use reader::{ProbeOutputs, Reader};
