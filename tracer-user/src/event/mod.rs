//! The events that every backend yields: what happened in the traced processes, and what was observed of them.
//!
//! An [`Event`] is a [`Fact`] with a time. The types are the same on every platform, and decide nothing. They are also
//! the format of a recording, so read docs/reference/recording-format.md before you rename or change one.

mod activity;
mod descriptor;
mod frame;
pub mod gap;
mod older;
mod process;
mod queue;
mod table;
mod text;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub use activity::{ActivitySample, DescriptorActivity, WatchId};
pub use descriptor::{
    Access, Description, Fd, JOURNAL_PREFIX, Kind, Protocol, Socket, TcpState, is_out_of_terminals,
    is_terminal_multiplexer,
};
pub use frame::{Cleanup, Excerpt, Frame, Language, Package, Stack, StackId, UnwindFailure};
pub use gap::Gap;
pub use older::OlderDetails;
pub use process::{Ending, FoundProcess, Inference, LostParent, Parentage, ProcessChange, Relation};
#[cfg(target_os = "linux")]
pub use queue::STACKS_PER_SWEEP;
pub use queue::{EventQueue, StackHandle};
pub use table::{Pairs, TableChange, TableId, TableListing, Use};
pub use text::Text;

pub type Pid = u32;

/// The time since an origin that the backend chooses, at or before the start of the trace.
pub type Time = Duration;

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Time,
    pub fact: Fact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// This is the first event, and the first after each restart of the target. Only what the hook has noted can be
    /// dated before it.
    Began {
        backend: Text,
        /// The wall clock at the event's time.
        clock: SystemTime,
        async_stacks: bool,
        /// Whether the backend compares snapshots, and so misses whatever is brief.
        is_sampled: bool,
    },
    /// The machine that the trace runs on, and the version of fdtrace. Redaction removes the host.
    Tracer {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<Text>,
        version: Text,
    },
    /// A traced process has this language runtime, such as `CPython 3.12`.
    Runtime(Text),
    /// Only time has passed.
    Tick,
    /// The user has set or cleared the mark, which makes the report show what was opened after it.
    Mark {
        is_set: bool,
    },
    /// This defines a stack, and comes before any event that names its id.
    Stack(StackId, Box<Stack>),
    /// No later event names these ids, unless one is defined again.
    StacksRetired(Vec<StackId>),
    /// The ledger is to merge what it knows of closed things, beyond its limit, into totals.
    Compact,
    Table(TableId, TableChange),
    Process(Pid, ProcessChange),
    Failed(Box<Failure>),
    /// The inotify limits, which apply to each user.
    WatchLimits {
        watches: u64,
        instances: u64,
    },
    /// On macOS, a spawn fails once a descriptor that it passes on has a number this high.
    SpawnCeiling(u64),
    Terminals(Terminals),
    /// The hook noted resources that came and went between two snapshots, or before the trace.
    Released {
        resource: Resource,
        stack: StackId,
        lifetime: Duration,
        count: u64,
        /// How long before this event they were acquired. It is None if they were released before the trace.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        age: Option<Duration>,
    },
    /// The hook noted that only the garbage collector closed this many descriptors from `stack`.
    Collected {
        stack: StackId,
        count: u64,
    },
    Paired(Box<Pairs>),
    Activity(Box<ActivitySample>),
    Gap(Gap),
}

impl Fact {
    /// The facts that retire `ids`. There are several if one would be too long for a line of a recording.
    pub fn retiring(ids: &[StackId]) -> impl Iterator<Item = Self> {
        const MAX_IDS_PER_FACT: usize = 10_000;
        ids.chunks(MAX_IDS_PER_FACT).map(|ids| Self::StacksRetired(ids.to_vec()))
    }
}

/// How many pseudo-terminals the whole machine may have, and how many it had when the trace began.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terminals {
    pub limit: u64,
    pub in_use: u64,
}

/// Where and when a resource was acquired, for one whose stack is learned after the resource itself.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Provenance {
    pub stack: Option<StackId>,
    pub since: Time,
}

/// A failed call that would have made a descriptor, watch or process, or a close of a number that was not open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub pid: Pid,
    pub call: Text,
    pub errno: Text,
    pub stack: Option<StackId>,
    pub attempt: Attempt,
    pub count: u64,
}

/// What a failed call tried to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt {
    Acquire {
        resource: Resource,
        path: Option<Text>,
    },
    Close {
        table: TableId,
        fd: Fd,
    },
    /// The hook has seen this close, and the one before it that had freed the number.
    CloseAgain(FirstClose),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstClose {
    pub stack: Option<StackId>,
    pub open_stack: Option<StackId>,
    pub path: Option<Text>,
    /// Whether another stack had used the number before.
    pub number_was_reused: bool,
}

/// The three things that can leak. A watch is an inotify watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Descriptor,
    Watch,
    Process,
}
