//! The changes that can happen to a descriptor table.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Description, Fd, OlderDetails, Pid, Provenance, StackId, Text, Time};

/// Processes can share a descriptor table, and a thread can have its own. An id is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableChange {
    /// The descriptor was open before the trace.
    Found {
        fd: Fd,
        description: Arc<Description>,
    },
    /// More is known about what was found. This comes once, after the attach, and only for a table that holds much.
    OlderDescribed(Box<OlderDetails>),
    /// The descriptor was opened, which closes whatever was at `fd`. `copy_of` is set for a `dup`.
    Opened {
        fd: Fd,
        description: Arc<Description>,
        copy_of: Option<Fd>,
        stack: Option<StackId>,
    },
    /// More is known about an open descriptor, for instance the peer of a socket that has connected.
    Described {
        fd: Fd,
        description: Arc<Description>,
    },
    /// The descriptor's stack has been learned. This is void if `fd` has changed since the event's time.
    Attributed {
        fd: Fd,
        provenance: Provenance,
    },
    /// `stack` is using the connection at `fd`. It is None if the user is not known.
    Used {
        fd: Fd,
        how: Use,
        stack: Option<StackId>,
        /// When that began, if the hook has noted it. That can be after the event's time, which is the start of a snapshot.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        since: Option<Time>,
    },
    /// The stack of a descriptor from before the trace has been learned. It is shown, but counts for no site.
    Annotated {
        fd: Fd,
        stack: StackId,
    },
    /// A listing of a new child shows a descriptor that it has inherited from the table `from`.
    Copied {
        fd: Fd,
        description: Arc<Description>,
        from: Option<TableId>,
    },
    /// The descriptors from `first` to `last`, both included, were closed.
    Closed {
        first: Fd,
        last: Fd,
        stack: Option<StackId>,
    },
    /// The table starts as a copy of `from`, for a new child.
    Inherited {
        from: TableId,
    },
    /// A thread of `pid` has got a table of its own, which starts as a copy of `from`.
    Unshared {
        from: TableId,
        pid: Pid,
        /// Whether the new table is the one that stands for the process as a whole.
        is_main: bool,
        /// Whether no thread of the process uses `from` any more.
        leaves_old: bool,
    },
    /// After a fork or an exec, only these descriptors are open. They are in ascending order.
    Narrowed {
        open: Vec<Fd>,
    },
    /// The only thread that used the table has ended.
    Dropped,
    /// The inotify instance at `fd` had this watch before the trace.
    WatchFound {
        fd: Fd,
        number: i32,
    },
    WatchAdded {
        fd: Fd,
        number: i32,
        path: Text,
        stack: Option<StackId>,
    },
    /// The watch's stack and path have been learned. A directory watcher on macOS has no descriptor, so it is a watch
    /// of the hook's journal, which is open for as long as the watcher can be.
    WatchAttributed {
        fd: Fd,
        number: i32,
        path: Text,
        provenance: Provenance,
    },
    WatchRemoved {
        fd: Fd,
        number: i32,
        stack: Option<StackId>,
    },
    /// Of the watches added before `since`, only these are left.
    WatchesListed {
        fd: Fd,
        since: Time,
        numbers: Vec<i32>,
    },
    /// The system's own list of the table, which corrects whatever the other events have missed.
    Listed(Box<TableListing>),
}

/// Files that were opened and closed again within a millisecond, all with the same descriptor and the same two stacks.
/// The event has the time of the first close, and may come after later events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairs {
    /// This is None if the table has gone since.
    pub table: Option<TableId>,
    pub fd: Fd,
    pub open_stack: Option<StackId>,
    pub close_stack: Option<StackId>,
    pub count: u64,
    pub last_closed_at: Time,
}

/// The ways in which a connection is seen to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    /// A pool lends it out, and the stack is certainly the borrower's, even if it has no code of the application.
    Borrow,
    /// A pool lends it out.
    Checkout,
    /// It is written to for the first time, or for the first time since the peer answered.
    Request,
    /// It is written to again before the peer has answered.
    MoreData,
}

/// A table as the system listed it while the target ran on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableListing {
    /// The listing says nothing about a descriptor that was opened or closed after this.
    pub since: Time,
    pub descriptors: BTreeMap<Fd, Arc<Description>>,
    /// The listing also says nothing about these descriptors, which changed after the trace's end.
    pub unsettled: Vec<Fd>,
}
