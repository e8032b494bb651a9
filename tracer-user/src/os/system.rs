//! The [`System`] trait: the questions that fdtrace asks the operating system about processes, and the answers' types.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::{Filesystem, Identity, OpenDescriptor, Reading};
use crate::event::{Description, Ending, Fact, Fd, FoundProcess, Pid, ProcessChange, Relation, TableId, Text};

/// A process chooses its own command line, so no more than this is kept.
pub const MAX_COMMAND_BYTES: usize = 1024;

/// The open descriptors of one process at one moment.
pub type Listing = BTreeMap<Fd, Arc<Description>>;

/// When each file of a listing was created, in seconds and nanoseconds. The values are only for comparing.
pub type CreationTimes = BTreeMap<Fd, (i64, u32)>;

/// A process's place in the process tree, and whether it still runs.
#[derive(Clone, Debug)]
pub struct Status {
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// The start time in milliseconds, from an origin that depends on the system. It is the same at
    /// every reading, so it distinguishes the process from a later one with the same pid.
    pub start_time: u64,
    /// The start on the wall clock. It is computed at each reading, and may vary a little.
    pub started: SystemTime,
    /// The kernel's short name for the process, which is known even for a zombie.
    pub name: Text,
    pub state: RunState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    Running,
    /// The process has begun to exit, and the kernel is closing its descriptors.
    Exiting,
    Zombie(Ending),
}

/// How a process was started, which shows where the application's own code lies.
pub struct Invocation {
    pub arguments: Vec<PathBuf>,
    pub working_directory: PathBuf,
    pub started: SystemTime,
}

/// A range of executable memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub addresses: Range<u64>,
    /// The path and inode of the mapped file. It is `None` for macOS's shared cache of system libraries.
    pub file: Option<(PathBuf, u64)>,
}

/// An inotify watch.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    /// The inotify instance.
    pub fd: Fd,
    pub number: i32,
    pub inode: u64,
    /// The major and minor number of the filesystem that has the inode.
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "only Linux has watches to find the paths of"))]
    pub device: (u32, u32),
}

/// Reads the state of processes from the operating system.
///
/// Any process can exit at any moment. A question about one that has gone, or that fdtrace may not
/// inspect, gives `None` or an error. The methods that have defaults are those that only one system
/// can answer, or can answer faster.
pub trait System: Send + Sync {
    /// Returns the process that the user means by `id`. The error says why it cannot be traced.
    fn resolve_target(&self, id: Pid) -> Result<Pid>;
    fn pids(&self) -> Vec<Pid>;
    fn status(&self, pid: Pid) -> Option<Status>;
    fn command(&self, pid: Pid) -> Option<Text>;
    /// Returns the file name of the executable, which stays the same when the process sets a title.
    fn program(&self, pid: Pid) -> Option<Text>;
    /// Returns the memory that the process holds. On Linux, a shared page is divided among those that share it.
    fn resident_bytes(&self, pid: Pid) -> Option<u64>;
    /// Returns the time for which all the threads of the process have run.
    fn processor_time(&self, pid: Pid) -> Option<Duration>;
    fn identity(&self, pid: Pid) -> Identity;
    /// Returns the limits that apply to all processes.
    fn limits(&self) -> Vec<Fact>;
    /// Lists the open descriptors. Descriptions in `earlier` may be reused for files that have not changed.
    fn descriptors(&self, pid: Pid, earlier: &Listing) -> io::Result<Listing>;
    /// Opens the regular file that `pid` has at `fd`.
    fn open_descriptor(&self, pid: Pid, fd: Fd, description: &Description) -> io::Result<File>;
    /// Returns the filesystem as the process sees it, which differs in a container.
    fn filesystem(&self, pid: Pid) -> io::Result<Filesystem>;
    /// Returns what is known about the use of each of these sockets and files, in the same order.
    fn readings(&self, descriptors: &[OpenDescriptor<'_>]) -> Vec<Option<Reading>>;

    /// Does the same as `descriptors`, where a new file may have got the inode of one that was just deleted, as on ext4.
    /// The times come in for `earlier`, and go out for the result.
    fn descriptors_with_creation_times(
        &self,
        pid: Pid,
        earlier: &Listing,
        _: &mut CreationTimes,
    ) -> io::Result<Listing> {
        self.descriptors(pid, earlier)
    }

    /// Lists those of `numbers` that are open.
    fn descriptors_among(&self, pid: Pid, numbers: Vec<Fd>) -> io::Result<Listing> {
        let mut all = self.descriptors(pid, &Listing::new())?;
        Ok(numbers.iter().filter_map(|fd| all.remove_entry(fd)).collect())
    }

    /// Does the same as `descriptors`, but may leave out the mode in which each file was opened, which is slow to get.
    fn descriptors_without_mode(&self, pid: Pid) -> io::Result<Listing> {
        self.descriptors(pid, &Listing::new())
    }

    /// Returns when each of the files at `numbers` was created, where the filesystem records that.
    fn creation_times(&self, _pid: Pid, _numbers: &[Fd]) -> BTreeMap<Fd, SystemTime> {
        BTreeMap::new()
    }

    /// Returns the size of the filesystem that the file at `fd` lies on.
    fn filesystem_bytes(&self, _pid: Pid, _fd: Fd) -> Option<u64> {
        None
    }

    /// Returns whether both processes have the same open file at `fd`, as they do after a fork.
    fn share_descriptor(&self, _one: Pid, _other: Pid, _fd: Fd) -> bool {
        false
    }

    /// Starts a new round of listings. Listings in one round share cached data, such as the tables of sockets.
    fn begin_round(&self) {}

    /// Returns whether a listing gives a socket the same inode as `fstat` does.
    fn has_socket_inodes(&self) -> bool {
        false
    }

    /// Returns the soft `RLIMIT_NOFILE`, if it is known and finite.
    fn descriptor_limit(&self, _pid: Pid) -> Option<u64> {
        None
    }

    /// Returns the watches of `fd`, if it is an inotify instance.
    fn watches(&self, _pid: Pid, _fd: Fd) -> Option<Vec<Watch>> {
        None
    }

    /// Searches for the path of each of `watches` until `deadline`, and returns them in the same order.
    fn watch_paths(&self, _pid: Pid, watches: &[Watch], _deadline: Instant) -> Vec<Option<Text>> {
        vec![None; watches.len()]
    }

    /// Returns the path of the process's cgroup in each hierarchy.
    fn cgroups(&self, _pid: Pid) -> Vec<Text> {
        Vec::new()
    }

    /// Returns the status of the file that the process knows as `path`. Only inotify watches need this.
    fn metadata(&self, _pid: Pid, _path: &Path) -> Option<Metadata> {
        None
    }

    /// Returns the process's cgroup if that is a systemd service. The bytes are only for comparing.
    fn service(&self, _pid: Pid) -> Option<Vec<u8>> {
        None
    }

    /// Returns the variables with which the process was started. macOS hides those of a system program, such as sudo.
    fn environment(&self, _pid: Pid) -> Option<Vec<(OsString, OsString)>> {
        None
    }

    /// Returns the process's pid in its own pid namespace, which differs in a container.
    fn pid_in_namespace(&self, pid: Pid) -> Pid {
        pid
    }

    /// Returns whether System Integrity Protection allows DTrace its probes.
    fn allows_dtrace(&self) -> bool {
        false
    }

    /// Returns whether the machine has slept since it booted. DTrace is reported to freeze a Mac that has.
    fn has_slept(&self) -> bool {
        false
    }

    /// Returns the regions that are needed to resolve the addresses that DTrace prints.
    fn executable_regions(&self, _pid: Pid) -> Option<Vec<Region>> {
        None
    }
}

impl dyn System + '_ {
    pub fn is_running(&self, pid: Pid) -> bool {
        self.status(pid).is_some_and(|status| status.state == RunState::Running)
    }

    /// Describes a process that is being added to the trace. `table` is its descriptor table, if that is followed.
    pub fn describe_process(
        &self,
        pid: Pid,
        status: &Status,
        relation: Relation,
        table: Option<TableId>,
    ) -> FoundProcess {
        FoundProcess {
            parent: Some(status.parent).filter(|&parent| parent != 0),
            command: self.command(pid).unwrap_or_else(|| status.name.clone()),
            started: status.started,
            relation,
            table,
            is_zombie: table.is_none() && status.state != RunState::Running,
        }
    }

    /// Reads the process's current parent, command, memory and descriptor limit, as changes for the ledger.
    pub fn current_state(&self, pid: Pid) -> Vec<ProcessChange> {
        let Some(Status { parent, .. }) = self.status(pid) else { return Vec::new() };
        let command = self.command(pid);
        let resident_bytes = self.resident_bytes(pid).unwrap_or(0);
        let limit = self.descriptor_limit(pid).map(ProcessChange::Limit);
        [ProcessChange::Observed { parent, command, resident_bytes }].into_iter().chain(limit).collect()
    }
}
