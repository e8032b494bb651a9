//! Reads a process's status, threads, children, command and limits from `/proc`.
//!
//! A parameter called `id` may be the id of any thread, and `pid` is that of a process.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::process::{LimitValue, Limits, Stat, StatFlags};

use super::names;
use crate::event::{Ending, Fd, Pid, Text};
use crate::os::system::{MAX_COMMAND_BYTES, RunState, Status};
use crate::os::{Filesystem, Identity, Invocation, open_perf_map};

pub fn all_pids() -> Vec<Pid> {
    numbered_entries("/proc".into())
}

pub fn threads(pid: Pid) -> Vec<Pid> {
    numbered_entries(format!("/proc/{pid}/task").into())
}

/// Returns the names in a directory that are numbers, or none if it cannot be read.
pub fn numbered_entries<Number: std::str::FromStr>(directory: PathBuf) -> Vec<Number> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// A process chooses its own name, so a file that holds the name need not be UTF-8.
fn read_lossy(path: PathBuf) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

pub fn stat(id: Pid) -> Option<Stat> {
    Stat::from_read(read_lossy(format!("/proc/{id}/task/{id}/stat").into())?.as_bytes()).ok()
}

/// Returns the numbers on the line of `/proc/ID/status` that starts with `label`.
pub fn status_numbers(id: Pid, label: &str) -> Option<Vec<u32>> {
    let status = read_lossy(format!("/proc/{id}/status").into())?;
    let numbers = status.lines().find_map(|line| line.strip_prefix(label))?;
    numbers.split_whitespace().map(|number| number.parse().ok()).collect()
}

pub fn is_exiting(stat: &Stat) -> bool {
    stat.flags & StatFlags::PF_EXITING.bits() != 0
}

/// Returns a thread that still runs, and prefers the main one. The main thread can exit before the
/// others, and then its entries in `/proc` are empty.
pub fn live_thread(pid: Pid) -> Option<Pid> {
    let is_live = |&id: &Pid| stat(id).is_some_and(|stat| !is_exiting(&stat));
    Some(pid).filter(is_live).or_else(|| threads(pid).into_iter().find(is_live))
}

pub fn children(pid: Pid) -> Vec<Pid> {
    // A kernel without `CONFIG_PROC_CHILDREN` has no such file, and then every process has to be read.
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let is_child = |&other: &Pid| stat(other).is_some_and(|stat| stat.ppid as Pid == pid);
        return all_pids().into_iter().filter(is_child).collect();
    }
    let listings =
        threads(pid).into_iter().filter_map(|id| read_lossy(format!("/proc/{pid}/task/{id}/children").into()));
    listings.flat_map(|listing| listing.split_whitespace().flat_map(str::parse).collect::<Vec<Pid>>()).collect()
}

pub fn command(pid: Pid) -> Option<Text> {
    let mut arguments = fs::read(format!("/proc/{}/cmdline", live_thread(pid)?)).ok()?;
    arguments.truncate(MAX_COMMAND_BYTES);
    Some(Text::from_arguments(&arguments)).filter(|command| !command.is_empty())
}

pub fn cgroups(pid: Pid) -> Vec<Text> {
    // Each line is a hierarchy's number, its controllers and the path, with colons between them.
    let listing = read_lossy(format!("/proc/{pid}/cgroup").into()).unwrap_or_default();
    listing.lines().filter_map(|line| line.splitn(3, ':').nth(2)).map(Text::from).collect()
}

/// The process's clock counts nanoseconds, where `/proc` gives only ticks of 10 ms. Any user may read it.
pub fn processor_time(pid: Pid) -> Option<Duration> {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid as i32)).ok()?;
    clock_gettime(clock).ok().map(Duration::from)
}

pub fn identity(pid: Pid) -> Identity {
    let effective = |label| status_numbers(pid, label)?.get(1).copied();
    effective("Uid:").zip(effective("Gid:")).map_or(Identity::NOBODY, |(uid, gid)| Identity { uid, gid })
}

fn started(stat: &Stat) -> Option<SystemTime> {
    let since_boot = Duration::from_millis(stat.starttime * 1000 / procfs::ticks_per_second());
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    Some(SystemTime::now() - uptime.saturating_sub(since_boot))
}

/// Returns what the process's `limit` lowest descriptors refer to, as their links in `/proc` name it.
pub fn open_paths(pid: Pid, limit: usize) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().take(limit).flatten();
    entries.filter_map(|entry| fs::read_link(entry.path()).ok())
}

pub fn invocation(pid: Pid) -> Option<Invocation> {
    /// Only the runtime's options come before the script or the main class, so later arguments are of no use.
    const MAX_ARGUMENTS: usize = 256;
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let arguments =
        arguments.split(|&byte| byte == 0).take(MAX_ARGUMENTS).map(|word| OsStr::from_bytes(word).into()).collect();
    // The kernel rounds the start down to a clock tick. One tick is added, so that a file that was
    // written just before the start does not look newer than the process.
    let started = started(&stat(pid)?)? + Duration::from_millis(1000 / procfs::ticks_per_second());
    Some(Invocation { arguments, working_directory: fs::read_link(format!("/proc/{pid}/cwd")).ok()?, started })
}

/// Opens the process's perf map, unless that is older than the process.
pub fn perf_map(pid: Pid, identity: Identity) -> Option<fs::File> {
    /// A file's time is that of the latest clock tick, so it can be this much too early.
    const PRECISION: Duration = Duration::from_millis(20);
    let thread = live_thread(pid)?;
    let pid_in_namespace = status_numbers(thread, "NStgid:").and_then(|pids| pids.last().copied()).unwrap_or(pid);
    let file =
        open_perf_map(&Filesystem::at(format!("/proc/{thread}/root").as_ref()).ok()?, pid_in_namespace, identity)?;
    // An earlier process with this pid may have left the file behind.
    (file.metadata().ok()?.modified().ok()?.checked_add(PRECISION)? >= started(&stat(pid)?)?).then_some(file)
}

/// Returns the address of `size` bytes that hold a thread's outer frames.
///
/// For the main thread they end where its stack starts. For another thread they start at its stack
/// pointer, which is known only while the thread is blocked, so a running one gives `None`.
pub fn outer_stack(pid: Pid, thread: Pid, size: u64) -> Option<u64> {
    if thread == pid {
        return stat(pid)?.startstack.checked_sub(size);
    }
    // The last two fields are the stack pointer and the instruction pointer.
    let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    u64::from_str_radix(call.split_whitespace().nth_back(1)?.strip_prefix("0x")?, 16).ok()
}

pub fn status(pid: Pid) -> Option<Status> {
    let stat = stat(pid)?;
    let state = match stat.state {
        _ if !is_exiting(&stat) || live_thread(pid).is_some() => RunState::Running,
        'Z' | 'X' if stat.num_threads <= 1 => RunState::Zombie(stat.exit_code.map_or(Ending::Unknown, names::ending)),
        _ => RunState::Exiting,
    };
    Some(Status {
        parent: stat.ppid as Pid,
        group: stat.pgrp as Pid,
        session: stat.session as Pid,
        start_time: stat.starttime * 1000 / procfs::ticks_per_second(),
        started: started(&stat)?,
        name: stat.comm.into(),
        state,
    })
}

pub fn descriptor_limit(pid: Pid) -> Option<u64> {
    match Limits::from_file(format!("/proc/{pid}/limits")).ok()?.max_open_files.soft_limit {
        LimitValue::Value(limit) => Some(limit),
        LimitValue::Unlimited => None,
    }
}

/// Returns whether two threads use one descriptor table, or `None` if `kcmp` is missing or refused.
pub fn share_table(one: Pid, other: Pid) -> Option<bool> {
    const KCMP_FILES: i32 = 2;
    are_same_in_kernel(one, other, KCMP_FILES, 0)
}

/// Does the same for the open files that two processes have at `fd`.
pub fn share_descriptor(one: Pid, other: Pid, fd: Fd) -> Option<bool> {
    const KCMP_FILE: i32 = 0;
    are_same_in_kernel(one, other, KCMP_FILE, fd.into())
}

fn are_same_in_kernel(one: Pid, other: Pid, kind: i32, index: i64) -> Option<bool> {
    // SAFETY: the call takes plain numbers.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, one, other, kind, index, index) };
    (order >= 0).then_some(order == 0)
}

/// Returns the process that the user means by `id`, which may be one of its threads.
pub fn resolve_target(id: Pid) -> Result<Pid> {
    let (Some(stat), Some(&[pid])) = (stat(id), status_numbers(id, "Tgid:").as_deref()) else {
        bail!("there is no process {id}: look its pid up with `pgrep -a NAME`");
    };
    if stat.flags & StatFlags::PF_KTHREAD.bits() != 0 {
        bail!("{id} is a kernel thread, which has no descriptors: give the pid of a program");
    }
    if pid == std::process::id() {
        bail!("{id} is fdtrace itself: give the pid of another program");
    }
    if live_thread(pid).is_none() {
        let parent = stat.ppid;
        bail!(
            "process {pid} is a zombie, so it holds nothing: trace its parent, which has not reaped it, with `-p {parent}`"
        );
    }
    Ok(pid)
}

/// Returns whether the executable's ELF header has the class `ELFCLASS32`.
pub fn is_32_bit(id: Pid) -> bool {
    let mut start = [0; 5];
    fs::File::open(format!("/proc/{id}/exe")).and_then(|mut program| program.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF\x01"
}
