//! Opens files by the paths that a target gives, which may lie in another mount namespace.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;

/// The root directory of a process. It stays usable after the process has gone.
#[derive(Clone, Debug)]
pub struct Filesystem(Arc<File>);

/// The user whom a process runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
}

impl Filesystem {
    pub fn at(root: &Path) -> io::Result<Self> {
        let root = open(root, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self(Arc::new(root.into())))
    }

    pub fn has_same_root(&self, other: &Self) -> bool {
        let root = |filesystem: &Self| filesystem.0.metadata().ok().map(|root| (root.dev(), root.ino()));
        root(self) == root(other)
    }

    /// Opens a regular file. No link leads out of this root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let inside = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(inside);
        reopen_if_regular(openat2(self.0.as_fd(), path, how)?)
    }

    /// Opens a regular file here or, failing that, on the host, where a container's sources and
    /// debug files often lie.
    pub fn open_here_or_on_host(&self, path: &Path) -> io::Result<File> {
        self.open(path).or_else(|_| Self::at(Path::new("/"))?.open(path))
    }

    /// The path of a regular file, with its links followed.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        std::fs::read_link(own_path(&self.open(path)?))
    }

    /// Opens a regular file through a link in `/proc`.
    pub fn open_link(link: &Path) -> io::Result<File> {
        reopen_if_regular(open(link, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?)
    }
}

/// Merely opening a FIFO blocks, and opening a device can set it going, so look first.
fn reopen_if_regular(handle: OwnedFd) -> io::Result<File> {
    let handle = File::from(handle);
    if !handle.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    File::open(own_path(&handle))
}

/// A path at which fdtrace finds a file that it has open, whatever has become of its name.
pub fn own_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Identity {
    /// Runs `action` with this user's access to files, so that a target cannot have root read for it.
    pub fn with_its_access<T: Send>(self, action: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        if self.uid == nix::unistd::geteuid().as_raw() {
            return action();
        }
        // Credentials belong to a thread, so the change ends with it.
        let thread = || self.assume().and_then(|()| action());
        std::thread::scope(|scope| scope.spawn(thread).join()).unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }

    fn assume(self) -> io::Result<()> {
        // SAFETY: the calls take plain numbers. libc's wrappers would change every thread.
        let has_failed = unsafe {
            libc::syscall(libc::SYS_setgroups, 0, 0) != 0
                || libc::syscall(libc::SYS_setresgid, -1, self.gid, -1) != 0
                || libc::syscall(libc::SYS_setresuid, -1, self.uid, -1) != 0
        };
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
