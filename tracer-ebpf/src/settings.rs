//! What the loader tells the probes, and the counters that they keep.

use bytemuck::{Pod, Zeroable};

/// The inode of the initial pid namespace (`PROC_PID_INIT_INO`).
pub const INITIAL_PID_NAMESPACE: u32 = 0xEFFF_FFFC;
/// The most stack that is copied for one call.
pub const STACK_LIMIT: u64 = 256 * 1024;
/// The most processes that are traced at one time.
pub const PROCESS_LIMIT: u32 = 65_536;

/// The most processes with a language runtime whose frames are captured at one time.
pub const RUNTIME_LIMIT: u32 = 8192;

/// For this many nanoseconds after a record, the reader looks for more without being woken.
pub const ATTENTION: u64 = 100_000_000;

/// The number of a helper that does not exist. The loader turns its calls into those of the kernel
/// function `bpf_rdonly_cast`, which Rust cannot name, or else into nothing.
pub const CAST_PLACEHOLDER: u32 = 0x0FD7_CA57;

/// The `SETTINGS` global.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// Stacks are left out while the ring holds more than this, so that the tables stay exact.
    pub ring_bytes_for_stacks: u64,
    /// Pids are reported as this namespace sees them.
    pub pid_namespace: u32,
    pub page_size: u32,
    /// Whether `io_uring_complete` passes a CQE (since 6.13) rather than its members.
    pub completion_passes_cqe: u32,
    /// Whether the loader has made `CAST_PLACEHOLDER` work.
    pub reads_directly: u32,
}

/// The `ROLES` global: a `Role` for each system call number.
pub type Roles = [u8; 512];

/// How the probes treat a system call.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ignored,
    // Seen on entry.
    Close,
    // Seen on entry and exit.
    CloseRange,
    Unshare,
    Exec,
    // Seen on exit.
    /// Returns a new descriptor.
    Create,
    /// As `Create`, with a path in the first argument.
    Open,
    /// As `Create`, with a path in the second argument.
    OpenAt,
    Accept,
    Dup,
    DupOnto,
    Fcntl,
    Ioctl,
    Signalfd,
    Bpf,
    Seccomp,
    Landlock,
    UringSetup,
    Pipe,
    Socketpair,
    Getsockopt,
    Recvmsg,
    Recvmmsg,
    Connect,
    Bind,
    AddWatch,
    RemoveWatch,
    Fork,
    Clone,
    Clone3,
    Wait4,
    Waitid,
    Mmap,
    Mprotect,
    // Seen through `signal_generate`.
    Kill,
    KillOne,
}

/// Values of the `TRACED` map, whose keys are pids.
pub mod standing {
    pub const TRACED: u32 = 1;
    /// fdtrace itself, while it launches a command. Only its forks are seen.
    pub const LAUNCHER: u32 = 2;
    /// The launcher's child, which is traced from its exec on.
    pub const LAUNCHING: u32 = 3;
}

/// The first of the two numbers that the `RUNTIMES` map holds for a pid.
pub mod runtime {
    /// The second is the offset of `shared` in a `JSFunction`.
    pub const NODE: u32 = 1;
    /// The `PYTHONS` map has the rest.
    pub const PYTHON: u32 = 2;
    /// The second is where a thread keeps its goroutine, as an `i32` from the thread pointer, or 0.
    pub const GO: u32 = 3;
}

/// What a uprobe is to do. A smaller number is the index of the callback among a libuv function's arguments.
pub mod hook {
    /// The function hands this argument to another goroutine.
    pub const GO_HANDS_OVER_FIRST: u64 = 8;
    pub const GO_HANDS_OVER_SECOND: u64 = 9;
    /// The function sends a request on the connection that is its first argument.
    pub const GO_USES_CONNECTION: u64 = 10;
}

/// Indexes of the per-CPU `COUNTERS` map: one for each way in which the probes can miss something.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    EventsLost,
    StacksDropped,
    ForeignCalls,
    ProcessesNotFollowed,
}

impl Counter {
    pub const ALL: [Counter; 4] =
        [Counter::EventsLost, Counter::StacksDropped, Counter::ForeignCalls, Counter::ProcessesNotFollowed];
}
