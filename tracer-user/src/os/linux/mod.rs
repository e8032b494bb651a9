//! The Linux implementation of [`System`], which reads `/proc`.

pub mod descriptors;
pub mod memory;
pub mod memory_hold;
pub mod names;
pub mod process;
mod proportional_memory;
mod readings;
mod sock_diag;
pub mod sockets;
mod watch_paths;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::system::{CreationTimes, Listing, Status, System, Watch};
use super::{Filesystem, Identity, OpenDescriptor, Reading};
use crate::event::{Description, Fact, Fd, Pid, Terminals, Text};
use proportional_memory::ProportionalMemory;
use sockets::SocketTables;

pub fn system() -> Result<Arc<dyn System>> {
    ensure!(
        fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string())),
        "/proc does not show this pid namespace: mount it with `mount -t proc proc /proc`"
    );
    Ok(Arc::new(Linux::default()))
}

#[derive(Default)]
struct Linux {
    sockets: SocketTables,
    memory: ProportionalMemory,
}

fn live_thread(pid: Pid) -> io::Result<Pid> {
    process::live_thread(pid).ok_or(io::ErrorKind::NotFound.into())
}

/// Rejects a listing if its thread exited while it was read, because the listing may then be incomplete.
fn if_still_live(pid: Pid, thread: Pid, listing: Listing) -> io::Result<Listing> {
    if live_thread(pid)? == thread { Ok(listing) } else { Err(io::ErrorKind::Interrupted.into()) }
}

impl System for Linux {
    fn resolve_target(&self, id: Pid) -> Result<Pid> {
        process::resolve_target(id)
    }

    fn pids(&self) -> Vec<Pid> {
        process::all_pids()
    }

    fn status(&self, pid: Pid) -> Option<Status> {
        process::status(pid)
    }

    fn command(&self, pid: Pid) -> Option<Text> {
        process::command(pid)
    }

    fn program(&self, pid: Pid) -> Option<Text> {
        Some(Text::from_path(&fs::read_link(format!("/proc/{pid}/exe")).ok()?).file_name().into())
    }

    fn resident_bytes(&self, pid: Pid) -> Option<u64> {
        self.memory.bytes(pid)
    }

    fn processor_time(&self, pid: Pid) -> Option<Duration> {
        process::processor_time(pid)
    }

    fn identity(&self, pid: Pid) -> Identity {
        process::identity(pid)
    }

    fn limits(&self) -> Vec<Fact> {
        let inotify =
            descriptors::inotify_limits().map(|(watches, instances)| Fact::WatchLimits { watches, instances });
        let read = |name| fs::read_to_string(format!("/proc/sys/kernel/pty/{name}")).ok()?.trim().parse().ok();
        let terminals = read("max").zip(read("nr")).map(|(limit, in_use)| Fact::Terminals(Terminals { limit, in_use }));
        inotify.into_iter().chain(terminals).collect()
    }

    fn descriptors(&self, pid: Pid, earlier: &Listing) -> io::Result<Listing> {
        let thread = live_thread(pid)?;
        if_still_live(pid, thread, descriptors::list(thread, earlier, &self.sockets)?)
    }

    fn descriptors_with_creation_times(
        &self,
        pid: Pid,
        earlier: &Listing,
        times: &mut CreationTimes,
    ) -> io::Result<Listing> {
        let thread = live_thread(pid)?;
        if_still_live(pid, thread, descriptors::list_with_creation_times(thread, earlier, times, &self.sockets)?)
    }

    /// The numbers are looked up in the main thread's table.
    fn descriptors_among(&self, pid: Pid, numbers: Vec<Fd>) -> io::Result<Listing> {
        if_still_live(pid, pid, descriptors::list_some(pid, numbers, &Listing::new(), &self.sockets)?)
    }

    fn descriptors_without_mode(&self, pid: Pid) -> io::Result<Listing> {
        descriptors::list_without_mode(live_thread(pid)?, &self.sockets)
    }

    fn creation_times(&self, pid: Pid, numbers: &[Fd]) -> BTreeMap<Fd, SystemTime> {
        live_thread(pid).and_then(|thread| descriptors::creation_times(thread, numbers)).unwrap_or_default()
    }

    fn filesystem_bytes(&self, pid: Pid, fd: Fd) -> Option<u64> {
        let filesystem = rustix::fs::statvfs(format!("/proc/{}/fd/{fd}", process::live_thread(pid)?)).ok()?;
        filesystem.f_blocks.checked_mul(filesystem.f_frsize).filter(|&bytes| bytes > 0)
    }

    fn share_descriptor(&self, one: Pid, other: Pid, fd: Fd) -> bool {
        process::share_descriptor(one, other, fd).unwrap_or(false)
    }

    fn open_descriptor(&self, pid: Pid, fd: Fd, _: &Description) -> io::Result<File> {
        Filesystem::open_link(Path::new(&format!("/proc/{}/fd/{fd}", live_thread(pid)?)))
    }

    fn filesystem(&self, pid: Pid) -> io::Result<Filesystem> {
        Filesystem::at(Path::new(&format!("/proc/{pid}/root"))).or_else(|_| Filesystem::at(Path::new("/")))
    }

    fn readings(&self, descriptors: &[OpenDescriptor<'_>]) -> Vec<Option<Reading>> {
        readings::read_all(descriptors)
    }

    fn metadata(&self, pid: Pid, path: &Path) -> Option<Metadata> {
        let directory = if path.is_absolute() { "/".into() } else { fs::read_link(format!("/proc/{pid}/cwd")).ok()? };
        self.filesystem(pid).ok()?.metadata(&directory.join(path)).ok()
    }

    fn begin_round(&self) {
        self.sockets.clear();
    }

    fn has_socket_inodes(&self) -> bool {
        true
    }

    fn descriptor_limit(&self, pid: Pid) -> Option<u64> {
        process::descriptor_limit(pid)
    }

    fn watches(&self, pid: Pid, fd: Fd) -> Option<Vec<Watch>> {
        descriptors::watches(process::live_thread(pid)?, fd)
    }

    fn watch_paths(&self, pid: Pid, watches: &[Watch], deadline: Instant) -> Vec<Option<Text>> {
        watch_paths::find(pid, watches, deadline)
    }

    fn cgroups(&self, pid: Pid) -> Vec<Text> {
        process::cgroups(pid)
    }

    fn service(&self, pid: Pid) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{pid}/cgroup")).ok().filter(|cgroup| cgroup.trim_ascii_end().ends_with(b".service"))
    }

    fn environment(&self, pid: Pid) -> Option<Vec<(OsString, OsString)>> {
        Some(procfs::process::Process::new(pid as i32).ok()?.environ().ok()?.into_iter().collect())
    }

    fn pid_in_namespace(&self, pid: Pid) -> Pid {
        process::status_numbers(pid, "NSpid:").and_then(|pids| pids.last().copied()).unwrap_or(pid)
    }
}
