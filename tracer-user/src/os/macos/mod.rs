//! The macOS implementation of [`System`], which asks libproc and sysctl.
//!
//! Only `kernel` needs macOS to compile, and all that it does is fetch bytes. The code that interprets
//! those bytes is tested on any system.

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub mod harness;
#[cfg(target_os = "macos")]
mod kernel;
mod records;
#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

#[cfg(target_os = "macos")]
pub use kernel::system;

use super::system::{Listing, RunState, Status, System};
use super::{Filesystem, Identity, OpenDescriptor, Reading, Region};
use crate::event::{Description, Fact, Fd, Pid, Terminals, Text};
use records::{Flavor, Record};

/// This is `OPEN_MAX`. `posix_spawn_file_actions_adddup2` refuses any descriptor from here up, whatever the rlimit.
const SPAWN_CEILING: u64 = 10_240;
/// A process chooses how many regions it has, so the walk over them is bounded.
const MAX_REGIONS: usize = 16_384;

/// The calls into macOS, behind a trait so that tests can compose the answers. A call that returns
/// bytes returns as many as the kernel has filled in.
trait Kernel: Send + Sync {
    fn all_pids(&self) -> Vec<Pid>;
    /// Calls `proc_pidinfo`.
    fn process(&self, pid: Pid, flavor: Flavor, argument: u64) -> io::Result<Vec<u8>>;
    /// Calls `proc_pidfdinfo`.
    fn descriptor(&self, pid: Pid, fd: Fd, flavor: Flavor) -> io::Result<Vec<u8>>;
    /// Calls `proc_pid_rusage` for a `rusage_info_v0`.
    fn usage(&self, pid: Pid) -> io::Result<Vec<u8>>;
    /// Reads the sysctl `kern.tty.ptmx_max`.
    fn terminal_limit(&self) -> Option<u64>;
    /// Lists the names in `/dev`.
    fn devices(&self) -> Vec<String>;
    /// Reads the sysctl `KERN_PROCARGS2`.
    fn arguments(&self, pid: Pid) -> io::Result<Vec<u8>>;
    fn session(&self, pid: Pid) -> Option<Pid>;
    /// Asks `csr_check` whether System Integrity Protection allows all of `mask`.
    fn is_allowed(&self, mask: u32) -> bool;
    /// Reads the sysctl `kern.sleeptime`, which is zero until the first sleep.
    fn sleep_time(&self) -> [u64; 2];
}

struct MacOs<Calls> {
    kernel: Calls,
    is_intel: bool,
}

impl<Calls: Kernel> MacOs<Calls> {
    fn record(&self, pid: Pid, flavor: Flavor) -> Option<Record> {
        /// The argument that lets the call find a zombie.
        const ZOMBIES_TOO: u64 = 1;
        self.kernel.process(pid, flavor, ZOMBIES_TOO).ok().map(Record)
    }

    /// Returns `None` if the descriptor has been closed since it was listed.
    fn describe(&self, pid: Pid, fd: Fd, kind: u32) -> Option<Description> {
        let Some(flavor) = records::flavor_for(kind) else { return records::description(kind, &Record(Vec::new())) };
        match self.kernel.descriptor(pid, fd, flavor) {
            Ok(bytes) => records::description(kind, &Record(bytes)),
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => None,
            // The descriptor is open but cannot be described, as happens for a revoked terminal.
            Err(_) => Some(Description::default()),
        }
    }
}

impl<Calls: Kernel> System for MacOs<Calls> {
    fn resolve_target(&self, pid: Pid) -> Result<Pid> {
        match self.status(pid) {
            None => bail!("there is no process {pid}: look its pid up with `pgrep -fl NAME`"),
            Some(_) if pid == std::process::id() => bail!("{pid} is fdtrace itself: give the pid of another program"),
            Some(Status { state: RunState::Running, .. }) => Ok(pid),
            Some(Status { parent, .. }) => bail!(
                "process {pid} is a zombie, so it holds nothing: trace its parent, which has not reaped it, with `-p {parent}`"
            ),
        }
    }

    fn pids(&self) -> Vec<Pid> {
        self.kernel.all_pids()
    }

    fn status(&self, pid: Pid) -> Option<Status> {
        let session = self.kernel.session(pid).unwrap_or(0);
        // Without root, only the short form is given for another user's process.
        let short = || records::short_status(&self.record(pid, records::SHORT_BSD_INFO)?, session);
        self.record(pid, records::BSD_INFO).and_then(|record| records::status(&record, session)).or_else(short)
    }

    fn command(&self, pid: Pid) -> Option<Text> {
        records::command(&self.kernel.arguments(pid).ok()?)
    }

    fn program(&self, pid: Pid) -> Option<Text> {
        Some(self.status(pid)?.name)
    }

    /// macOS compresses the pages of an idle process, such as an orphan. The footprint still counts those.
    fn resident_bytes(&self, pid: Pid) -> Option<u64> {
        records::footprint(&Record(self.kernel.usage(pid).ok()?))
    }

    fn processor_time(&self, pid: Pid) -> Option<Duration> {
        // The times are in Mach's ticks, which are nanoseconds on Intel, and come at 24 MHz on Apple silicon.
        let ticks = records::processor_ticks(&self.record(pid, records::TASK_INFO)?)?;
        Some(Duration::from_nanos(if self.is_intel { ticks } else { ticks.checked_mul(125)? / 3 }))
    }

    fn readings(&self, descriptors: &[OpenDescriptor<'_>]) -> Vec<Option<Reading>> {
        let read = |&OpenDescriptor { pid, fd, description }: &OpenDescriptor<'_>| {
            let flavor = records::flavor_for_reading(description.kind)?;
            records::reading(&Record(self.kernel.descriptor(pid, fd, flavor).ok()?), description)
        };
        descriptors.iter().map(read).collect()
    }

    fn identity(&self, pid: Pid) -> Identity {
        const NOBODY: u32 = -2i32 as u32;
        let identity = self.record(pid, records::SHORT_BSD_INFO).and_then(|record| records::identity(&record));
        identity.unwrap_or(Identity { uid: NOBODY, gid: NOBODY })
    }

    fn limits(&self) -> Vec<Fact> {
        let terminals = self.kernel.terminal_limit().map(|limit| {
            // A device such as `ttys004` exists while its terminal is in use. Those with one digit are always there.
            let is_in_use = |name: &&String| name.strip_prefix("ttys").is_some_and(|number| number.len() == 3);
            Terminals { limit, in_use: self.kernel.devices().iter().filter(is_in_use).count() as u64 }
        });
        [Fact::SpawnCeiling(SPAWN_CEILING)].into_iter().chain(terminals.map(Fact::Terminals)).collect()
    }

    fn descriptors(&self, pid: Pid, _: &Listing) -> io::Result<Listing> {
        let numbers = records::descriptor_numbers(&self.kernel.process(pid, records::LIST_DESCRIPTORS, 0)?);
        let mut all: Vec<_> =
            numbers.into_iter().filter_map(|(fd, kind)| Some((fd, self.describe(pid, fd, kind)?))).collect();
        records::mark_accepted(all.iter_mut().filter_map(|(_, description)| description.socket.as_deref_mut()));
        // A process that began to exit during the listing may have shown only a part of its table.
        if self.status(pid).is_none_or(|status| status.state != RunState::Running) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(all.into_iter().map(|(fd, description)| (fd, description.into())).collect())
    }

    /// macOS cannot reopen another process's descriptor, so this opens the path and checks the inode.
    fn open_descriptor(&self, pid: Pid, _: Fd, description: &Description) -> io::Result<File> {
        let filesystem = self.filesystem(pid)?;
        let file = self.identity(pid).with_file_access(|| filesystem.open(Path::new(&*description.path)))?;
        if Some(file.metadata()?.ino()) == description.inode { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn filesystem(&self, _: Pid) -> io::Result<Filesystem> {
        Filesystem::at(Path::new("/"))
    }

    /// This is the same check that `dtrace` and the kernel make.
    fn allows_dtrace(&self) -> bool {
        const CSR_ALLOW_UNRESTRICTED_DTRACE: u32 = 0x20;
        self.kernel.is_allowed(CSR_ALLOW_UNRESTRICTED_DTRACE)
    }

    fn has_slept(&self) -> bool {
        self.kernel.sleep_time() != [0; 2]
    }

    fn executable_regions(&self, pid: Pid) -> Option<Vec<Region>> {
        let mut address = 0;
        let files = std::iter::from_fn(|| {
            let record = Record(self.kernel.process(pid, records::NEXT_FILE_REGION, address).ok()?);
            let (region, is_executable) =
                records::region(&record).filter(|(region, _)| region.addresses.end > address)?;
            address = region.addresses.end;
            Some(is_executable.then_some(region))
        });
        let files: Vec<Region> = files.take(MAX_REGIONS).flatten().collect();
        // The shared cache lies at fixed addresses, which are given in osfmk/mach/shared_region.h.
        let addresses = if self.is_intel { 0x7FF8_0000_0000..0x7FFF_FE00_0000 } else { 0x1_8000_0000..0x3_0000_0000 };
        (!files.is_empty()).then(|| [Region { addresses, file: None }].into_iter().chain(files).collect())
    }
}
