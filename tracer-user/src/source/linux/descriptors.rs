//! A descriptor table and its inotify watches, as `/proc` shows them.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::names::OpenFile;
use super::process::numbered_entries;
use super::sockets::SocketTables;
use crate::event::{Access, Description, Fd, Kind, Pid};

/// The descriptors of `thread`, or None if it cannot be read.
pub fn list(thread: Pid, sockets: &mut SocketTables) -> Option<Vec<(Fd, Arc<Description>)>> {
    let directory = format!("/proc/{thread}/fd");
    fs::read_dir(&directory).ok()?;
    let describe = |fd: Fd| {
        let mut description = describe(&format!("{directory}/{fd}"))?;
        if description.kind == Kind::Socket {
            description.socket = description.inode.and_then(|inode| sockets.find(thread, inode)).map(Box::new);
        }
        Some((fd, Arc::new(description)))
    };
    Some(numbered_entries(directory.clone().into()).into_iter().filter_map(describe).collect())
}

fn describe(entry: &str) -> Option<Description> {
    let link = match fs::read_link(entry) {
        Ok(link) => link,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
        // For instance a path longer than `PATH_MAX`.
        Err(_) => return Some(Description::default()),
    };
    let Some(status) = cached_status(entry) else { return Some(Description::default()) };
    let link = link.as_os_str().as_bytes();
    // The link's own permissions are the mode in which the file was opened.
    let access = fs::symlink_metadata(entry).ok().and_then(|link| match link.mode() & 0o600 {
        0o400 => Some(Access::Read),
        0o200 => Some(Access::Write),
        0o600 => Some(Access::ReadWrite),
        _ => None,
    });
    let file = OpenFile {
        link: link.strip_suffix(b" (deleted)").filter(|_| status.stx_nlink == 0).unwrap_or(link),
        mode: status.stx_mode.into(),
        inode: status.stx_ino,
        links: status.stx_nlink.into(),
        size: status.stx_size,
        access,
    };
    Some(file.describe())
}

/// A plain `stat` would wait for a network filesystem that has hung.
fn cached_status(path: &str) -> Option<rustix::fs::Statx> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::BASIC_STATS).ok()
}

/// The numbers of the watches of the inotify instance at `fd`.
pub fn watches(thread: Pid, fd: Fd) -> Option<Vec<i32>> {
    let is_inotify =
        || fs::read_link(format!("/proc/{thread}/fd/{fd}")).is_ok_and(|it| it.ends_with("anon_inode:inotify"));
    let information = is_inotify().then(|| fs::read_to_string(format!("/proc/{thread}/fdinfo/{fd}")))?.ok()?;
    let number = |line: &str| i32::from_str_radix(line.strip_prefix("inotify wd:")?.split(' ').next()?, 16).ok();
    Some(information.lines().filter_map(number).collect())
}

/// The most watches, and the most instances, that one user may have.
pub fn inotify_limits() -> Option<(u64, u64)> {
    let read = |name| fs::read_to_string(format!("/proc/sys/fs/inotify/max_user_{name}")).ok()?.trim().parse().ok();
    read("watches").zip(read("instances"))
}
