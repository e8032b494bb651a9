//! Looks once at many processes, without probes, for `fdtrace scan`.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use crate::event::{Description, Fact, Fd, Kind, Pid, Text, is_terminal_multiplexer};
use crate::os::parallel::filter_map_in_parallel;
use crate::os::process_list::ProcessList;
use crate::os::system::{RunState, Watch};
use crate::os::{self, Listing, System, cgroup};

/// The paths of a process's watches are looked for if it has at least this many.
const MIN_WATCHES_FOR_SEARCH: usize = 50;
/// The search takes at most this long for one process, and for all of them together.
const MAX_SEARCH_TIME_PER_PROCESS: Duration = Duration::from_secs(1);
const MAX_SEARCH_TIME: Duration = Duration::from_secs(3);
/// Asking a filesystem for its size can block, so it is done only for a deleted file of at least this size.
const MIN_DELETED_BYTES: u64 = 1_000_000;

pub struct Machine {
    pub host: Option<Text>,
    pub time: SystemTime,
    /// This includes the processes that were not chosen, the zombies, and those that could not be read.
    pub process_list: ProcessList,
    /// They are in the order of their pids.
    pub processes: Vec<ProcessSnapshot>,
    pub processes_not_readable: u64,
    pub limits: Limits,
}

#[derive(Default)]
pub struct Limits {
    pub watches_per_user: Option<u64>,
    pub inotify_instances_per_user: Option<u64>,
    pub terminals: Option<u64>,
    /// macOS does not tell another process's descriptor limit, but no process can spawn beyond this.
    pub spawn_ceiling: Option<u64>,
}

#[derive(Default)]
pub struct ProcessSnapshot {
    pub pid: Pid,
    pub command: Text,
    pub user: u32,
    pub unit: Option<Text>,
    pub container: Option<Text>,
    pub descriptor_limit: Option<u64>,
    pub descriptors: Listing,
    /// An instance that is shared with the parent is left out, with its watches, because the kernel counts it once.
    pub inotify_instances: Vec<Fd>,
    /// The terminals that the process has made. One that is shared with the parent is left out too.
    pub terminals: Vec<Fd>,
    pub watches: Vec<Watch>,
    /// The paths that were found for the watches.
    pub watch_paths: Vec<Text>,
    /// The size of the filesystem that the largest deleted file lies on.
    pub filesystem_bytes: Option<u64>,
}

/// Scans the `chosen` processes with their descendants, or else every process.
pub fn take(system: &dyn System, chosen: Option<&[Pid]>) -> Machine {
    let process_list = ProcessList::take(system);
    let mut pids =
        chosen.map_or_else(|| process_list.0.keys().copied().collect(), |chosen| process_list.with_descendants(chosen));
    pids.retain(|pid| *pid != std::process::id() && process_list.0[pid].state == RunState::Running);
    let results = filter_map_in_parallel(&pids, |&pid| {
        // A kernel thread has no command, and macOS hides that of another user's process.
        let command =
            system.command(pid).or_else(|| cfg!(target_os = "macos").then(|| process_list.0[&pid].name.clone()))?;
        match system.descriptors_without_mode(pid) {
            Ok(descriptors) => Some(Ok(snapshot(system, pid, process_list.0[&pid].parent, command, descriptors))),
            Err(error) => (error.kind() == ErrorKind::PermissionDenied).then_some(Err(error)),
        }
    });
    let processes_not_readable = results.iter().filter(|result| result.is_err()).count() as u64;
    let mut processes: Vec<ProcessSnapshot> = results.into_iter().flatten().collect();
    processes.sort_by_key(|process| process.pid);
    find_watch_paths(system, &mut processes);
    Machine {
        host: os::host_name(),
        time: SystemTime::now(),
        process_list,
        processes,
        processes_not_readable,
        limits: limits(system),
    }
}

fn snapshot(system: &dyn System, pid: Pid, parent: Pid, command: Text, descriptors: Listing) -> ProcessSnapshot {
    let cgroups = system.cgroups(pid);
    let not_inherited = |is_wanted: fn(&Description) -> bool| -> Vec<Fd> {
        let wanted = descriptors.iter().filter(|(_, description)| is_wanted(description)).map(|(&fd, _)| fd);
        wanted.filter(|&fd| !system.share_descriptor(pid, parent, fd)).collect()
    };
    let own_instances = not_inherited(|description| description.kind == Kind::Inotify);
    let deleted = descriptors.iter().filter_map(|(&fd, description)| Some((description.deleted_bytes?, fd)));
    let largest_deleted = deleted.max().filter(|&(bytes, _)| bytes >= MIN_DELETED_BYTES);
    ProcessSnapshot {
        pid,
        command,
        user: system.identity(pid).uid,
        unit: cgroups.iter().find_map(|path| cgroup::unit(path)).map(Text::from),
        container: cgroups.iter().find_map(|path| cgroup::container_id(path)).map(Text::from),
        descriptor_limit: system.descriptor_limit(pid),
        watches: own_instances.iter().filter_map(|&fd| system.watches(pid, fd)).flatten().collect(),
        inotify_instances: own_instances,
        terminals: not_inherited(|description| is_terminal_multiplexer(&description.path)),
        watch_paths: Vec::new(),
        filesystem_bytes: largest_deleted.and_then(|(_, fd)| system.filesystem_bytes(pid, fd)),
        descriptors,
    }
}

fn find_watch_paths(system: &dyn System, processes: &mut [ProcessSnapshot]) {
    let last_deadline = Instant::now() + MAX_SEARCH_TIME;
    let mut watchers: Vec<_> =
        processes.iter_mut().filter(|process| process.watches.len() >= MIN_WATCHES_FOR_SEARCH).collect();
    watchers.sort_by_key(|process| Reverse(process.watches.len()));
    for process in watchers {
        let deadline = last_deadline.min(Instant::now() + MAX_SEARCH_TIME_PER_PROCESS);
        process.watch_paths =
            system.watch_paths(process.pid, &process.watches, deadline).into_iter().flatten().collect();
    }
}

fn limits(system: &dyn System) -> Limits {
    let mut limits = Limits::default();
    for fact in system.limits() {
        match fact {
            Fact::WatchLimits { watches, instances } => {
                limits.watches_per_user = Some(watches);
                limits.inotify_instances_per_user = Some(instances);
            }
            Fact::SpawnCeiling(ceiling) => limits.spawn_ceiling = Some(ceiling),
            Fact::Terminals(terminals) => limits.terminals = Some(terminals.limit),
            _ => {}
        }
    }
    limits
}
