//! What the script reports.

use std::fmt;
use std::time::SystemTime;

const LONGEST_EXCERPT: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// By the wall clock, which can step back. The order of the records is the order in which things happened.
    pub time: SystemTime,
    /// 0 for `Began` and `Tick`.
    pub pid: u32,
    pub happening: Happening,
    /// Innermost first: an address in the syscall stub, and then return addresses.
    pub stack: Vec<u64>,
    /// False if the stack filled the room that it had or was cut off. True for a happening that has no stack.
    pub stack_is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Happening {
    /// The probes are live.
    Began,
    /// Everything earlier has been printed. A supervisor gets 20 a second.
    Tick,
    /// The pid is followed from here on, whether or not a process has it.
    Followed,
    /// A number that was open already, as with `dup2`, has been closed first. The path is as the caller gave it.
    Opened {
        call: String,
        fds: Vec<i32>,
        copy_of: Option<i32>,
        path: Option<Vec<u8>>,
        flags: Option<i32>,
    },
    /// The call was entered. `Failed` follows if it fails.
    Closed {
        fd: i32,
    },
    /// An exec, a close, or a call that would have made a descriptor or a process.
    Failed {
        call: String,
        errno: i32,
        closed: Option<i32>,
        path: Option<Vec<u8>>,
    },
    /// By `fork`, or else by `posix_spawn`, in which case the child's `Executed` or a `SpawnFailed` follows.
    Spawned {
        child: u32,
        is_fork: bool,
    },
    /// The child never ran, and has no `Exited`.
    SpawnFailed {
        child: u32,
    },
    Executed,
    /// The status is as `wait` reports it.
    Exited {
        status: Option<i32>,
    },
    /// The process that waited need not be a followed one.
    Reaped {
        child: u32,
    },
    /// `kill` was entered with these arguments. The signal is never 0.
    Signalled {
        target: i32,
        signal: i32,
    },
}

/// Output that is not what the script prints, or a line that was cut off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    /// The start of the line, escaped so that it is safe to print.
    pub excerpt: String,
}

impl Malformed {
    pub(crate) fn new(line: &[u8]) -> Self {
        Self { excerpt: line[..line.len().min(LONGEST_EXCERPT)].escape_ascii().to_string() }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "unreadable output from dtrace: {}", self.excerpt)
    }
}

impl std::error::Error for Malformed {}
