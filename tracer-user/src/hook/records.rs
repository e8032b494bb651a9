//! The format of a journal: one JSON record on each line, as `node/journal.cjs` and Python's `journal.py` write them.
//!
//! The traced process writes these lines, so nothing in them is trusted.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::event::{Fd, Pid, Use};
use crate::os::Invocation;
use crate::stack::CallSite;

/// The newest format that this reader understands. A change that an older reader would misread raises it. A hook
/// outlives the fdtrace that wrote it, so every older format has to stay readable.
///
/// Format 1 lacks the records `Activity`, `User` and `Collected`, and the fields that have a default.
pub const FORMAT: u32 = 2;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The first line of a generation. The records of everything that is still live follow it, up to `GenerationComplete`.
    Journal(Header),
    /// The generation is complete up to here, and further records are appended as things happen.
    #[serde(rename = "whole")]
    GenerationComplete,
    Stack {
        id: u64,
        complete: bool,
        frames: Vec<CallSite>,
        /// The stack stands for the garbage collector, and has no frames.
        #[serde(default)]
        is_collector: bool,
        /// A pool lies on the way to the call, although none of the frames is its own.
        #[serde(default)]
        through_pool: bool,
    },
    /// How many of a stack's notes have ended, by milliseconds lived.
    Lifetimes {
        stack: u64,
        counts: Vec<(u32, u32)>,
    },
    /// The program has acquired something. `began` and `at` are the start and the end of the call.
    Note {
        id: u64,
        stack: u64,
        began: WallTime,
        at: WallTime,
        #[serde(flatten)]
        subject: Subject,
    },
    /// The program has released what the note with this id was about.
    End {
        id: u64,
        at: WallTime,
        /// Code that the hook does not see has opened the same file again under the same number.
        #[serde(default)]
        is_void: bool,
    },
    /// Data has moved through the connections of these notes since the hook last looked.
    #[serde(rename = "used")]
    Activity {
        at: WallTime,
        ids: Vec<u64>,
    },
    /// Code with this stack has begun to use the connection of the note `id`. There is no stack if the hook cannot tell
    /// which code. `serial` rises with each such record.
    User {
        id: u64,
        serial: u64,
        how: Use,
        stack: Option<u64>,
        at: WallTime,
    },
    Signal {
        stack: u64,
        at: WallTime,
        pid: i32,
        name: String,
    },
    /// A call has failed. `count` is the total so far of failures with this id.
    Failure {
        id: u64,
        stack: u64,
        call: String,
        errno: String,
        path: Option<String>,
        count: u32,
        /// This is set for a close of a number that the hook had seen being closed.
        closed_before: Option<ClosedBefore>,
    },
    /// Only the garbage collector has closed something from this stack. `count` is the total so far with this id.
    Collected {
        id: u64,
        stack: u64,
        count: u32,
    },
    /// The thread is about to exit, and its runtime will close what is left.
    Exit,
}

/// The descriptor that last had a number. `closer` and `opener` are stacks.
#[derive(Debug, Deserialize)]
pub struct ClosedBefore {
    pub closer: Option<u64>,
    pub opener: Option<u64>,
    pub path: Option<String>,
    pub was_number_reused: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Header {
    pub format: u32,
    pub generation: u64,
    /// The main thread is 0.
    #[serde(default)]
    pub thread: u32,
    /// The path of the script that Node was started with.
    pub entry: Option<String>,
    /// The name of the runtime. Node's hook gives neither this nor the next two fields.
    pub runtime: Option<String>,
    /// The start of the command line.
    pub arguments: Option<Vec<String>>,
    /// The working directory at the start.
    pub directory: Option<String>,
}

impl Header {
    pub fn runtime(&self) -> &str {
        self.runtime.as_deref().unwrap_or("node")
    }

    /// How the process says that it was started.
    pub fn invocation(&self, started: SystemTime) -> Invocation {
        let arguments = match &self.arguments {
            Some(arguments) => arguments.iter().map(PathBuf::from).collect(),
            None => [self.runtime()].into_iter().chain(self.entry.as_deref()).map(PathBuf::from).collect(),
        };
        Invocation { arguments, working_directory: self.directory.as_deref().unwrap_or("/").into(), started }
    }
}

/// What a note is about.
#[derive(Debug, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Subject {
    Descriptor {
        fd: Fd,
        inode: Inode,
        mode: u32,
        path: Option<String>,
        /// If this is set, the hook has guessed the number. The note then counts only if the descriptor is of one of these
        /// kinds, which have spaces between them.
        only: Option<String>,
        /// If this is set, the guess also needs one of these names in the file's path.
        names: Option<Vec<String>>,
        /// An addon has opened it, and may go on to open files that belong with it.
        #[serde(default)]
        is_from_addon: bool,
    },
    Watch {
        inode: Inode,
        path: String,
        /// The watcher holds nothing that the system lists, so the note is the only evidence of it.
        #[serde(default)]
        is_unlisted: bool,
    },
    Directory {
        inode: Inode,
    },
    /// A child that runs synchronously has no pid.
    Child {
        pid: Option<Pid>,
        command: String,
    },
}

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct WallTime(u64);

impl WallTime {
    pub fn time(self) -> SystemTime {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.0)).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

/// An inode number as JavaScript holds it, which is rounded beyond 53 bits.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Inode(f64);

impl Inode {
    pub fn rounded(self) -> u64 {
        self.0 as u64
    }

    /// Rounds an exact number in the same way, so that the two can be compared.
    pub fn round(exact: u64) -> u64 {
        exact as f64 as u64
    }
}
