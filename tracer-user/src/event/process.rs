//! Processes, and the changes in their lives.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Provenance, StackId, TableId, Text};

pub type Pid = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessChange {
    /// Its start was not seen.
    Found(Box<FoundProcess>),
    Spawned {
        spawner: Pid,
        parent: Pid,
        table: TableId,
        stack: Option<StackId>,
        /// Set if it runs a program of its own already.
        command: Option<Text>,
    },
    Attributed(Box<Parentage>),
    /// It started a child then, which came and went unseen.
    RanChild,
    /// It runs a new program, and has only this table now.
    Executed {
        command: Text,
        table: TableId,
    },
    Signalled {
        signal: Text,
        to_group: bool,
        stack: Option<StackId>,
    },
    /// It is a zombie until it is reaped.
    Exited(Ending),
    Reaped,
    /// The soft limit on its descriptors.
    Limit(u64),
    /// Its memory, between two full observations.
    Resident(u64),
    Observed {
        parent: Pid,
        command: Option<Text>,
        resident_bytes: u64,
    },
}

/// The spawn call that answers for a process, where that is learned later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parentage {
    pub spawner: Pid,
    pub provenance: Provenance,
    /// For an orphan whose parent was never seen.
    pub lost_parent: Option<LostParent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostParent {
    pub command: Text,
    /// The last that it was sent, whether to its group, and from where.
    pub signal: Option<(Text, bool, Option<StackId>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundProcess {
    pub parent: Option<Pid>,
    pub command: Text,
    pub started: SystemTime,
    pub relation: Relation,
    /// None for a zombie, and for a process that is not traced.
    pub table: Option<TableId>,
    pub is_zombie: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// Named by the user.
    Target,
    /// A target that has exited, and been restarted.
    EarlierTarget,
    Descendant,
    /// Probably a descendant that lost its parent before it was seen. It is listed, but not traced.
    InferredOrphan(Inference),
}

/// What ties an inferred orphan to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inference {
    ProcessGroup,
    Session,
    Cgroup,
    /// A command that the target ran at the time names it.
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Status(u8),
    Signal(Text),
    Unknown,
}
