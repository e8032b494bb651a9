//! Members: the open descriptors, watches and child processes that count against a site.

use std::sync::Arc;

use super::connection::Connection;
use crate::event::{Description, Kind, Pid, Resource, Text, Time};

/// An index into `Sites::all`. It means nothing outside one ledger, unlike a site's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SiteIndex(pub usize);

/// Which site a descriptor, watch or process counts against, and since when.
///
/// The table, inotify instance or process tree that holds the member keeps its charge. It must hand the charge back to
/// `Sites` exactly once, when the member stops counting.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub site: SiteIndex,
    /// An index into the site's `stacks`.
    pub stack: usize,
    pub since: Time,
    /// Whether the member is an orphan, which counts against the call that spawned its ancestor.
    pub is_adopted: bool,
    /// This is None until the system has said something about the member's use.
    pub activity: Option<Activity>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub last_used: Option<Time>,
    pub unread_bytes: u64,
    /// Whether the member is a watch on a file that had just been created.
    pub is_for_new_file: bool,
}

impl Charge {
    /// When the member was last known to be in use. Acquiring it counts as a use.
    pub fn last_used(&self) -> Time {
        self.activity.and_then(|activity| activity.last_used).map_or(self.since, |used| used.max(self.since))
    }
}

/// One descriptor, watch or process that a site has acquired and not released.
#[derive(Clone, Debug)]
pub struct Member {
    pub charge: Charge,
    /// The process that holds the descriptor or watch, or that spawned the process.
    pub holder: Pid,
    pub subject: Subject,
    pub connection: Option<Connection>,
}

/// What a member is.
#[derive(Clone, Debug)]
pub enum Subject {
    Descriptor(Arc<Description>),
    /// The path that is watched. It is empty if it is not known.
    Watch(Text),
    Process {
        pid: Pid,
        command: Text,
        is_orphan: bool,
    },
}

impl Subject {
    /// The path of a file, a directory or a watch, if that is known.
    pub fn path(&self) -> Option<&Text> {
        match self {
            Self::Descriptor(file) if matches!(file.kind, Kind::File | Kind::Directory) => Some(&file.path),
            Self::Watch(path) if !path.is_empty() => Some(path),
            _ => None,
        }
    }

    pub fn resource(&self) -> Resource {
        match self {
            Self::Descriptor(_) => Resource::Descriptor,
            Self::Watch(_) => Resource::Watch,
            Self::Process { .. } => Resource::Process,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Descriptor(description) => description.kind,
            Self::Watch(_) => Kind::Watch,
            Self::Process { .. } => Kind::Process,
        }
    }

    /// Whether one could take the place of the other in a pool. Any two sockets or processes could, because a socket
    /// gets its peer, and a process its program, only after it was acquired.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind() == other.kind()
            && (matches!(self.kind(), Kind::Socket | Kind::Process) || self.group() == other.group())
    }

    /// The directory in which a file, a directory or a watched path lies.
    pub(super) fn directory(&self) -> Option<&str> {
        let path = match self {
            Self::Descriptor(file) if matches!(file.kind, Kind::File | Kind::Directory) => &file.path,
            Self::Watch(path) => path,
            _ => return None,
        };
        Some(path.rsplit_once('/').map_or("", |(directory, _)| directory))
    }

    /// What members of one kind are grouped by when they have no stack: a directory, a peer, a device or a program.
    /// Terminals all fall into one group, since each has a name of its own.
    pub(super) fn group(&self) -> Text {
        match (self, self.directory()) {
            (Self::Descriptor(description), None) if description.kind != Kind::Terminal => description.shared_target(),
            (Self::Process { command, .. }, _) => command.program(),
            (_, directory) => directory.unwrap_or_default().into(),
        }
    }
}
