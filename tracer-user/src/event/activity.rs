//! Evidence that descriptors, watches and processes are in use, which the system is asked for now and then.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fd, Pid, TableId};

/// What one sample of the system has shown. It leaves out whatever has not changed since the previous sample.
///
/// The event's time is when the sample began. It says nothing about a descriptor that was opened after that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActivitySample {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub descriptors: Vec<DescriptorActivity>,
    /// These children have done some work since the previous sample.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub busy_processes: Vec<Pid>,
    /// These watches were added for files that had just been created.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub watches_of_new_files: Vec<WatchId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DescriptorActivity {
    pub table: TableId,
    pub fd: Fd,
    /// The time since the program last sent or read anything through the descriptor. Data that has arrived and has not
    /// been read is no use. Where only a counter or an offset shows a use, this is zero. It is None
    /// if no use has been seen.
    pub idle: Option<Duration>,
    /// How many bytes have arrived on a socket and have not been read.
    #[serde(default)]
    pub unread_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchId {
    pub table: TableId,
    /// The inotify instance.
    pub fd: Fd,
    pub number: i32,
}
