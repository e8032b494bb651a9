//! Searches for watched inodes in the directories that a process is likely to watch.
//!
//! Those are its working directory, and the directories that its arguments name. A directory's listing has the inode of
//! each entry, so no file needs a `stat`. The walk looks into watched directories first, and ends when all are found or
//! the time is up.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::{Device, Inode, Mount};
use crate::event::{Pid, Text};
use crate::os::linux::process;

/// Returns the paths of those of the `missing` inodes that it finds.
pub fn search(pid: Pid, mounts: &[Mount], missing: FxHashSet<Inode>, deadline: Instant) -> FxHashMap<Inode, Text> {
    let root = PathBuf::from(format!("/proc/{pid}/root"));
    let starts = starting_points(pid);
    let mount_points = mounts.iter().map(|mount| &*mount.path).collect();
    let mut walk =
        Walk { root, mount_points, deadline, missing, found: FxHashMap::default(), visited: FxHashSet::default() };
    // The process chooses its own arguments, so it must not be able to have a directory listed that it cannot read.
    let _ = process::identity(pid).with_file_access(|| {
        for start in starts {
            // A device's number in `stat` differs from inotify's on btrfs and overlayfs, but that of the mount does not.
            let status = statx(CWD, walk.on_host(&start), AtFlags::STATX_DONT_SYNC, StatxFlags::MNT_ID).ok();
            if let Some(mount) = status.and_then(|status| mounts.iter().find(|mount| mount.id == status.stx_mnt_id)) {
                walk.search_below(start, mount.device);
            }
        }
        Ok(())
    });
    walk.found
}

/// An argument may be a directory, or a script or configuration file in one.
fn starting_points(pid: Pid) -> Vec<PathBuf> {
    let Some(invocation) = process::invocation(pid) else { return Vec::new() };
    let directory = invocation.working_directory;
    let arguments = invocation.arguments.iter().skip(1).filter(|word| !word.as_os_str().is_empty());
    let mut starts: Vec<PathBuf> = arguments.map(|word| directory.join(word).components().collect()).collect();
    let parents: Vec<PathBuf> = starts.iter().filter_map(|path| path.parent()).map(Into::into).collect();
    starts.push(directory);
    starts.extend(parents);
    // `/` is searched last. It is the default working directory of a service, and walking it would use up all the time.
    starts.sort_by_key(|start| start.parent().is_none());
    starts
}

struct Walk<'a> {
    /// The process's root directory, as fdtrace reaches it.
    root: PathBuf,
    mount_points: FxHashSet<&'a Path>,
    deadline: Instant,
    missing: FxHashSet<Inode>,
    found: FxHashMap<Inode, Text>,
    /// The directories that have been listed, by their device and inode in `stat`.
    visited: FxHashSet<(u64, u64)>,
}

impl Walk<'_> {
    fn on_host(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn is_over(&self) -> bool {
        self.missing.is_empty() || Instant::now() >= self.deadline
    }

    /// Stays on the filesystem of `start`, because inode numbers repeat on another, and in another btrfs subvolume.
    fn search_below(&mut self, start: PathBuf, device: Device) {
        // A filesystem without a watch is not touched, because it may be a network filesystem that has hung.
        if self.is_over() || !self.missing.iter().any(|&(wanted, _)| wanted == device) {
            return;
        }
        let Some(top) = fs::metadata(self.on_host(&start)).ok().filter(|top| top.is_dir()) else { return };
        let mut waiting = VecDeque::from([start]);
        while let Some(directory) = waiting.pop_front().filter(|_| !self.is_over()) {
            let path_on_host = self.on_host(&directory);
            let status = fs::metadata(&path_on_host).ok().filter(|status| status.dev() == top.dev());
            let Some(status) = status.filter(|status| self.visited.insert((status.dev(), status.ino()))) else {
                continue;
            };
            self.record(device, status.ino(), || directory.clone());
            for entry in fs::read_dir(path_on_host).into_iter().flatten().map_while(Result::ok) {
                let path = || directory.join(entry.file_name());
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    self.record(device, entry.ino(), path);
                } else if self.mount_points.contains(path().as_path()) {
                    // Even a `stat` of a mount point would wait for a network filesystem that has hung.
                    continue;
                } else if self.missing.contains(&(device, entry.ino())) {
                    waiting.push_front(path());
                } else {
                    waiting.push_back(path());
                }
                if self.is_over() {
                    return;
                }
            }
        }
    }

    fn record(&mut self, device: Device, inode: u64, path: impl FnOnce() -> PathBuf) {
        if self.missing.remove(&(device, inode)) {
            self.found.insert((device, inode), Text::from_path(&path()));
        }
    }
}
