//! The calls into macOS's libproc and sysctl. They fetch bytes, and leave it to `records` to interpret them.

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::Result;
use libc::{c_int, c_void};

use super::records::{Flavor, LIST_SIZE, USAGE};
use super::{Kernel, MacOs};
use crate::event::{Fd, Pid};
use crate::os::System;

pub fn system() -> Result<Arc<dyn System>> {
    Ok(Arc::new(MacOs { kernel: Libproc, is_intel: cfg!(target_arch = "x86_64") }))
}

struct Libproc;

/// Runs a libproc call, and returns the bytes that it wrote.
///
/// `call` fills a buffer and returns the number of bytes, or returns 0 and sets errno. `size` is the
/// size of the answer, or [`LIST_SIZE`] for a list. A call for a list that gets no buffer
/// returns the size that it needs.
fn fetch(size: usize, call: impl Fn(*mut c_void, c_int) -> c_int) -> io::Result<Vec<u8>> {
    // A list can grow between the two calls, so its buffer is twice the size and a page more.
    let size = if size == LIST_SIZE { call(null_mut(), 0).max(0) as usize * 2 + 4096 } else { size };
    let mut bytes = vec![0u8; size];
    nix::errno::Errno::clear();
    let written = call(bytes.as_mut_ptr().cast(), bytes.len() as c_int);
    if written <= 0 && nix::errno::Errno::last_raw() != 0 {
        return Err(io::Error::last_os_error());
    }
    bytes.truncate(written.max(0) as usize);
    Ok(bytes)
}

fn sysctl<Value: bytemuck::Pod>(name: &CStr) -> Option<Value> {
    let mut value = Value::zeroed();
    let mut size = size_of_val(&value);
    // SAFETY: the call writes at most `size` bytes, and any bits are a `Value`.
    let status = unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &raw mut size, null_mut(), 0) };
    (status == 0).then_some(value)
}

impl Kernel for Libproc {
    fn all_pids(&self) -> Vec<Pid> {
        const PROC_ALL_PIDS: u32 = 1;
        // SAFETY: `fetch` passes a buffer with its size.
        let bytes = fetch(LIST_SIZE, |buffer, size| unsafe { libc::proc_listpids(PROC_ALL_PIDS, 0, buffer, size) });
        bytes.unwrap_or_default().as_chunks().0.iter().copied().map(Pid::from_le_bytes).filter(|&pid| pid > 0).collect()
    }

    fn process(&self, pid: Pid, flavor: Flavor, argument: u64) -> io::Result<Vec<u8>> {
        // SAFETY: `fetch` passes a buffer with its size.
        fetch(flavor.size, |to, size| unsafe { libc::proc_pidinfo(pid as c_int, flavor.number, argument, to, size) })
    }

    fn descriptor(&self, pid: Pid, fd: Fd, flavor: Flavor) -> io::Result<Vec<u8>> {
        // SAFETY: `fetch` passes a buffer with its size.
        fetch(flavor.size, |to, size| unsafe { libc::proc_pidfdinfo(pid as c_int, fd, flavor.number, to, size) })
    }

    fn usage(&self, pid: Pid) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0u8; USAGE.size];
        // SAFETY: the buffer has the size of the struct that this flavor writes.
        let status = unsafe { libc::proc_pid_rusage(pid as c_int, USAGE.number, bytes.as_mut_ptr().cast()) };
        if status == 0 { Ok(bytes) } else { Err(io::Error::last_os_error()) }
    }

    fn terminal_limit(&self) -> Option<u64> {
        sysctl::<u32>(c"kern.tty.ptmx_max").map(u64::from)
    }

    fn devices(&self) -> Vec<String> {
        let entries = std::fs::read_dir("/dev").into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    fn arguments(&self, pid: Pid) -> io::Result<Vec<u8>> {
        /// A buffer that is too small would get the end of the data, and the arguments are at its start.
        const ARG_MAX: usize = 1 << 20;
        let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int];
        let mut size = ARG_MAX;
        let mut bytes = vec![0u8; size];
        // SAFETY: the call writes at most `size` bytes.
        if unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &raw mut size, null_mut(), 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        bytes.truncate(size);
        Ok(bytes)
    }

    fn session(&self, pid: Pid) -> Option<Pid> {
        nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid as i32))).ok().map(|session| session.as_raw() as Pid)
    }

    fn is_allowed(&self, mask: u32) -> bool {
        unsafe extern "C" {
            safe fn csr_check(mask: u32) -> c_int;
        }
        csr_check(mask) == 0
    }

    fn sleep_time(&self) -> [u64; 2] {
        sysctl(c"kern.sleeptime").unwrap_or_default()
    }
}
