//! What a file descriptor refers to: its kind, its path or peer, and its state.

use serde::{Deserialize, Serialize};

use super::Text;

pub type Fd = i32;

/// The file name of each of the hook's journals starts with this.
pub const JOURNAL_PREFIX: &str = "fdtrace-journal-";

/// Whether each open of `path` makes a new pseudo-terminal. In a container, the usual path is a link to the second one.
pub fn is_terminal_multiplexer(path: &str) -> bool {
    matches!(path, "/dev/ptmx" | "/dev/pts/ptmx")
}

/// Whether an open of `path` has failed because the machine has no terminal left. Linux and macOS have different errors.
pub fn is_out_of_terminals(path: Option<&str>, errno: &str) -> bool {
    path.is_some_and(is_terminal_multiplexer) && matches!(errno, "ENOSPC" | "ENXIO")
}

/// What a descriptor refers to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub kind: Kind,
    /// The absolute path, or an empty string if there is none. For an unusual kind it is the system's name for that.
    pub path: Text,
    pub inode: Option<u64>,
    pub access: Option<Access>,
    /// The size of a file that has been deleted, and is kept on disk by being open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub socket: Option<Box<Socket>>,
    /// Whether the description rests on the call's arguments alone, so that a listing overrules it.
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
    /// `Watch`, `DirectoryWatcher` and `Process` are not descriptors, but the report counts them in the same tables.
    Watch,
    /// This is what a watch is on macOS.
    DirectoryWatcher,
    Process,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Whether the peer made the connection, in which case the peer's port is arbitrary.
    pub accepted: bool,
    pub state: Option<TcpState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// The socket was never connected, or its connection was refused or reset.
    Unconnected,
}

impl Kind {
    /// Reads the file type in `st_mode`, whose bits are the same on Linux and macOS.
    pub fn of_mode(mode: u32, path: &str) -> Self {
        let is_terminal = ["/dev/ptmx", "/dev/pts/", "/dev/tty"].iter().any(|start| path.starts_with(start));
        match mode as libc::mode_t & libc::S_IFMT {
            libc::S_IFIFO => Self::Pipe,
            libc::S_IFCHR if is_terminal => Self::Terminal,
            libc::S_IFCHR | libc::S_IFBLK => Self::Device,
            libc::S_IFDIR => Self::Directory,
            libc::S_IFSOCK => Self::Socket,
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
            Self::DirectoryWatcher => "directory watcher",
            Self::Process => "process",
            Self::Unknown => "unknown",
        }
    }
}

impl Description {
    /// Names what the descriptor refers to. This is the report's `target` field.
    pub fn target(&self) -> Text {
        match (&self.socket, self.inode) {
            (Some(socket), _) => socket.name(socket.peer.as_deref()),
            _ if !self.path.is_empty() => self.path.clone(),
            (_, Some(inode)) if self.kind == Kind::Pipe => format!("pipe:[{inode}]").into(),
            _ => self.kind.name().into(),
        }
    }

    /// The same name without the parts that differ every time, such as a client's port or a pipe's number.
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

    /// Either the inode or the path has to agree. Some filesystems give `stat` another inode number than the kernel's own, and a file can be renamed.
    pub fn is_same_file(&self, other: &Self) -> bool {
        let has_same_name = !self.path.is_empty() && self.path == other.path;
        let has_same_inode = self.inode.zip(other.inode).is_none_or(|(ours, theirs)| ours == theirs);
        self.may_be(other) && (has_same_inode || has_same_name)
    }

    /// Whether it is the file or directory with this inode, and had not been deleted.
    pub fn is_linked_file(&self, inode: u64) -> bool {
        matches!(self.kind, Kind::File | Kind::Directory) && (self.inode, self.deleted_bytes) == (Some(inode), None)
    }

    /// Whether the inode identifies the open file. Kinds such as epoll and eventfd all share one inode.
    pub fn has_own_inode(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Directory | Kind::Pipe | Kind::Socket | Kind::Memfd)
    }

    /// Whether this is a socket that has connected to a peer, or has tried to.
    pub fn has_dialled(&self) -> bool {
        self.socket.as_ref().is_some_and(|socket| socket.peer.is_some() && !socket.accepted)
    }

    /// Whether this is a TCP socket whose peer has hung up, or that is not connected, and so is of no use to anyone.
    pub fn is_disconnected(&self) -> bool {
        let state = self.socket.as_ref().and_then(|socket| socket.state);
        matches!(state, Some(TcpState::CloseWait | TcpState::Unconnected))
    }

    pub fn protocol(&self) -> Option<Protocol> {
        self.socket.as_ref().map(|socket| socket.protocol)
    }

    pub fn is_journal(&self) -> bool {
        self.path.file_name().starts_with(JOURNAL_PREFIX)
    }

    /// Whether this is one of the files through which Linux describes the machine and its processes.
    pub fn is_kernel_file(&self) -> bool {
        self.path.starts_with("/proc/") || self.path.starts_with("/sys/")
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
