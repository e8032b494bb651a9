//! Descriptors, and the changes to the tables that hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Pid, Provenance, StackId, Text, Time};

pub type Fd = i32;

/// How the names of the files start in which fdtrace's hook keeps its notes.
pub const JOURNAL_PREFIX: &str = "fdtrace-journal-";

/// Processes can share a descriptor table, and a thread can have its own. An id is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableChange {
    /// A descriptor that was open before the trace.
    Found {
        fd: Fd,
        description: Arc<Description>,
    },
    /// Whatever was at `fd` is closed.
    Opened {
        fd: Fd,
        description: Arc<Description>,
        copy_of: Option<Fd>,
        stack: Option<StackId>,
    },
    /// News of an open descriptor.
    Described {
        fd: Fd,
        description: Arc<Description>,
    },
    /// The descriptor at `fd` came from here, unless it has changed since the event's time.
    Attributed {
        fd: Fd,
        provenance: Provenance,
    },
    /// The same for one that stays older than the trace, and counts for no site.
    Annotated {
        fd: Fd,
        stack: StackId,
    },
    /// A child whose start was not seen closely has this from its parent, whose table is `from`.
    Copied {
        fd: Fd,
        description: Arc<Description>,
        from: Option<TableId>,
    },
    Closed {
        first: Fd,
        last: Fd,
        stack: Option<StackId>,
    },
    /// The table starts as a copy of `from`, for a new child.
    Inherited {
        from: TableId,
    },
    /// The table starts as a copy of `from`, for a thread of `pid`, which may be done with `from`.
    Unshared {
        from: TableId,
        pid: Pid,
        is_main: bool,
        leaves_old: bool,
    },
    /// Exactly these are open, in ascending order.
    Narrowed {
        open: Vec<Fd>,
    },
    /// The only thread that used it has ended.
    Dropped,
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
    Listed(Box<TableListing>),
}

/// A table as the system listed it while the target ran on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableListing {
    /// The listing says nothing about a descriptor that was opened or closed after this.
    pub since: Time,
    pub descriptors: BTreeMap<Fd, Arc<Description>>,
    /// Nor about these, which changed after the trace's end.
    pub unsettled: Vec<Fd>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub kind: Kind,
    /// Absolute, or empty for what has none. For an unusual kind, the system's name for it.
    pub path: Text,
    pub inode: Option<u64>,
    pub access: Option<Access>,
    /// The size of a file that has been deleted, and is kept on disk by being open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub socket: Option<Box<Socket>>,
    /// It rests on the call's arguments alone, so a listing overrules it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_provisional: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Directory,
    Device,
    Terminal,
    Pipe,
    Socket,
    Eventfd,
    Epoll,
    Timerfd,
    Signalfd,
    Inotify,
    Memfd,
    Pidfd,
    IoUring,
    Kqueue,
    Other,
    /// These two are no descriptors, but are counted beside them.
    Watch,
    Process,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Socket {
    pub protocol: Protocol,
    pub local: Option<Text>,
    pub peer: Option<Text>,
    /// The peer made the connection, so its port says nothing.
    pub accepted: bool,
    pub state: Option<TcpState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
    Unix,
    Netlink,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TcpState {
    Established,
    Connecting,
    Listen,
    /// The peer has hung up, and the program has not closed its end.
    CloseWait,
    /// The program has shut its end down.
    Closing,
    /// Never connected, refused, or reset.
    Unconnected,
}

impl Kind {
    /// From `st_mode`, whose bits are the same on Linux and macOS.
    pub fn of_mode(mode: u32, path: &str) -> Self {
        let is_terminal = ["/dev/ptmx", "/dev/pts/", "/dev/tty"].iter().any(|start| path.starts_with(start));
        match mode >> 12 & 0o17 {
            0o01 => Self::Pipe,
            0o02 if is_terminal => Self::Terminal,
            0o02 | 0o06 => Self::Device,
            0o04 => Self::Directory,
            0o14 => Self::Socket,
            _ => Self::File,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Device => "device",
            Self::Terminal => "terminal",
            Self::Pipe => "pipe",
            Self::Socket => "socket",
            Self::Eventfd => "eventfd",
            Self::Epoll => "epoll",
            Self::Timerfd => "timerfd",
            Self::Signalfd => "signalfd",
            Self::Inotify => "inotify",
            Self::Memfd => "memfd",
            Self::Pidfd => "pidfd",
            Self::IoUring => "io_uring",
            Self::Kqueue => "kqueue",
            Self::Other => "other",
            Self::Watch => "watch",
            Self::Process => "process",
            Self::Unknown => "unknown",
        }
    }
}

impl Description {
    /// What this one descriptor refers to.
    pub fn target(&self) -> Text {
        match (&self.socket, self.inode) {
            (Some(socket), _) => socket.name(socket.peer.as_deref()),
            _ if !self.path.is_empty() => self.path.clone(),
            (_, Some(inode)) if self.kind == Kind::Pipe => format!("pipe:[{inode}]").into(),
            _ => self.kind.name().into(),
        }
    }

    /// The target without what differs every time: a client's port, a pipe's number.
    pub fn shared_target(&self) -> Text {
        match &self.socket {
            Some(socket) if socket.accepted => {
                socket.name(socket.peer.as_deref().map(|peer| peer.rsplit_once(':').map_or(peer, |(host, _)| host)))
            }
            None if self.path.is_empty() => self.kind.name().into(),
            _ => self.target(),
        }
    }

    /// Whether `other` may be the same open file.
    pub fn may_be(&self, other: &Self) -> bool {
        self.is_vague() || other.is_vague() || self.kind == other.kind
    }

    /// Some filesystems give `stat` another inode number than the kernel's own, and a file can be renamed.
    pub fn is_same_file(&self, other: &Self) -> bool {
        let has_same_name = !self.path.is_empty() && self.path == other.path;
        let has_same_inode = self.inode.zip(other.inode).is_none_or(|(ours, theirs)| ours == theirs);
        self.may_be(other) && (has_same_inode || has_same_name)
    }

    /// Whether it is the file or directory with this inode, and had not been deleted.
    pub fn is_linked_file(&self, inode: u64) -> bool {
        matches!(self.kind, Kind::File | Kind::Directory) && (self.inode, self.deleted_bytes) == (Some(inode), None)
    }

    pub fn has_own_inode(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Directory | Kind::Pipe | Kind::Socket | Kind::Memfd)
    }

    pub fn is_journal(&self) -> bool {
        self.path.file_name().starts_with(JOURNAL_PREFIX)
    }

    fn is_vague(&self) -> bool {
        self.kind == Kind::Unknown || self.is_provisional
    }

    /// Takes what `newer` knows, but keeps the name under which the file was opened.
    pub fn refreshed(&self, newer: &Self) -> Self {
        if self.is_vague() {
            return newer.clone();
        }
        let socket = match (&self.socket, &newer.socket) {
            (Some(old), Some(new)) => Some(Box::new(Socket {
                protocol: if old.protocol == Protocol::Other { new.protocol } else { old.protocol },
                local: new.local.clone().or_else(|| old.local.clone()),
                peer: new.peer.clone().or_else(|| old.peer.clone()),
                accepted: old.accepted,
                state: new.state.or(old.state.and(Some(TcpState::Unconnected))),
            })),
            (old, new) => new.clone().or_else(|| old.clone()),
        };
        Self { deleted_bytes: newer.deleted_bytes, socket, ..self.clone() }
    }
}

impl Socket {
    fn name(&self, peer: Option<&str>) -> Text {
        let protocol = match self.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Unix => "unix",
            Protocol::Netlink => "netlink",
            Protocol::Other => return "socket".into(),
        };
        match (peer, &self.local) {
            (Some(peer), Some(local)) if self.accepted => format!("{protocol} from {peer} on {local}"),
            (Some(peer), _) => format!("{protocol} to {peer}"),
            (None, Some(local)) => format!("{protocol} on {local}"),
            (None, None) => format!("{protocol} socket"),
        }
        .into()
    }
}
