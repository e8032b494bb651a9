//! All that the translator needs from outside, as traits: control of the probes, and facts about live processes.
//!
//! `kernel` implements them for a trace, and `fakes` for the tests and the fuzzer. None knows one language runtime
//! from another.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use fdtrace_ebpf::stack_cache::{Fingerprint, ReadSet};

use crate::event::Pid;
use crate::os::{Filesystem, Identity, Invocation, MemoryHold};
use crate::stack::{Uprobe, WatchpointFinder};

/// The ways in which the translator changes what the probes send.
pub struct ProbeControls {
    pub stack_cache: Box<dyn StackCacheMaps>,
    pub runtimes: Box<dyn RuntimeProbes>,
}

/// The two arrays in which the probes look up a stack before they copy it.
///
/// A write may fail silently, because a missing entry only means that the stack is sent whole again.
pub trait StackCacheMaps: Send {
    fn set_read_set(&mut self, index: u32, read_set: &ReadSet);
    fn set_fingerprint(&mut self, index: u32, fingerprint: Fingerprint);
    /// The ktime now, on the clock with which the probes compare `Fingerprint::expires`.
    fn now(&self) -> u64;
}

/// Sets the probes up for a process that has a language runtime.
pub trait RuntimeProbes: Send {
    /// Makes the probes capture the frames of runtime `id` in `pid`. Only that runtime's code in the probes knows
    /// what `parameter` and `layout` mean. This may fail silently, because the runtime's decoder then marks the
    /// frames that it cannot confirm.
    fn configure(&mut self, pid: Pid, id: u32, parameter: u32, layout: Option<&[u8]>);
    /// Attaches `uprobes`, and watchpoints on each thread. This must not wait for the kernel, since the ring fills
    /// meanwhile.
    fn attach(&mut self, pid: Pid, uprobes: Vec<Uprobe>, find_watchpoints: Option<WatchpointFinder>);
    /// Tells of a thread that may need watchpoints.
    fn thread_seen(&mut self, pid: Pid, thread: SeenThread);
    /// Asks for the task counters of `pid` to be watched for `duration`, as far as their budgets allow.
    fn request_sampling(&mut self, pid: Pid, duration: Duration);
    /// Undoes `configure` and `attach`.
    fn remove(&mut self, pid: Pid);
}

/// What a stack that a thread has sent shows about it.
#[derive(Clone, Copy)]
pub struct SeenThread {
    pub thread: Pid,
    /// The address after its outermost frame.
    pub stack_top: u64,
    /// It is making an epoll instance, as a thread does that is about to run scripts.
    pub makes_event_loop: bool,
}

/// The machine on which the traced processes run. A process that has exited gives None.
pub trait Host: Send + Sync {
    /// The pid of fdtrace itself, whose child in a launch is the target.
    fn launcher_pid(&self) -> Pid;
    fn maps(&self, pid: Pid) -> Option<MapsFile>;
    /// Opens the file behind a mapping of `thread`.
    fn open_mapped_file(&self, thread: Pid, mapping: &FileMapping) -> Option<OpenedFile>;
    /// Whether fdtrace has too few descriptors left to open a mapped file.
    fn is_out_of_descriptors(&self) -> bool;
    /// Opens the process's perf map with the rights of `identity`.
    fn perf_map(&self, pid: Pid, identity: Identity) -> Option<File>;
    fn invocation(&self, pid: Pid) -> Option<Invocation>;
    /// Keeps the process's memory readable after its exit. `address` is any that is mapped.
    fn hold_memory(&self, pid: Pid, address: u64) -> Option<MemoryHold>;
}

/// The contents of `/proc/PID/maps`.
#[derive(Clone)]
pub struct MapsFile {
    /// The thread through which it was read, since the main thread may have exited.
    pub thread: Pid,
    /// The user that the thread runs as.
    pub identity: Identity,
    pub text: Vec<u8>,
}

/// A part of a file that is mapped executable.
pub struct FileMapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    /// The device as the kernel encodes it internally, which differs from `st_dev`.
    pub device: u64,
    pub path: PathBuf,
    pub source: MappingSource,
}

/// How a mapping became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MappingSource {
    /// `/proc` lists it now. `header` is the address at which the start of the same file is mapped.
    Listing { header: Option<u64> },
    /// The probes saw it being made. `generation` is as in `wire::Mapping`.
    Record { ktime: u64, is_from_exec: bool, generation: u64 },
}

/// The file that was found for a mapping.
pub struct OpenedFile {
    pub file: File,
    /// The root directory under which the process sees the file, and its path there.
    pub filesystem: Filesystem,
    pub path: PathBuf,
    pub build_match: BuildMatch,
}

/// Whether a file holds the build that was mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildMatch {
    Same,
    /// It probably does, but it may have been rewritten since.
    Unconfirmed,
    Replaced,
}
