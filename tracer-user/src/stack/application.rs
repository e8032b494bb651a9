//! Reads the files of a traced application, such as its scripts and manifests, with the rights of its user.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::event::Pid;
use crate::os::{Filesystem, Identity, Invocation};

/// One run of an application, as far as reading its files goes.
///
/// The traced process chooses the paths, and fdtrace may be root. So every read goes through the process's own view
/// of the filesystem, has only its user's rights, and is bounded.
#[derive(Clone, Debug)]
pub struct Application {
    pub filesystem: Filesystem,
    pub identity: Identity,
    /// A file that was written after this time may differ from the code that is running.
    pub started: SystemTime,
    /// The directory that relative paths start from.
    pub working_directory: PathBuf,
    /// Where the application's own code lies, in its runtime's terms, if that can tell. An application can be installed
    /// like a dependency, and must not be taken for one.
    pub own_package: Option<String>,
    /// The start of the command line, if that is known.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "only the readers of eBPF captures use it"))]
    pub arguments: Vec<PathBuf>,
    /// The process in which the runtime was detected, which may have gone since. A hook's application has none.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "only the readers of eBPF captures use it"))]
    pub pid: Option<Pid>,
}

impl Application {
    /// Describes an application of which nothing is known but its start.
    pub fn new(filesystem: Filesystem, identity: Identity, started: SystemTime) -> Self {
        Self {
            filesystem,
            identity,
            started,
            working_directory: "/".into(),
            own_package: None,
            arguments: Vec::new(),
            pid: None,
        }
    }

    /// Describes the application that `invocation` has started, apart from its `own_package`.
    pub fn of(invocation: &Invocation, filesystem: Filesystem, identity: Identity) -> Self {
        let working_directory = invocation.working_directory.clone();
        let arguments = invocation.arguments.clone();
        Self { working_directory, arguments, ..Self::new(filesystem, identity, invocation.started) }
    }

    /// Returns the path of a regular file, with its symbolic links resolved.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        self.identity.with_file_access(|| self.filesystem.real_path(path))
    }

    /// Returns up to `max_entries` of the names in a directory.
    pub fn list(&self, directory: &Path, max_entries: usize) -> io::Result<Vec<crate::event::Text>> {
        self.identity.with_file_access(|| self.filesystem.list(directory, max_entries))
    }

    /// Returns the status of a file of any type.
    #[cfg(target_os = "linux")]
    pub fn metadata(&self, path: &Path) -> io::Result<std::fs::Metadata> {
        self.identity.with_file_access(|| self.filesystem.metadata(path))
    }

    /// Opens a regular file. The caller must bound what it reads.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.identity.with_file_access(|| self.filesystem.open(path))
    }

    /// Returns a file's contents and the time when it was written. A file beyond `max_bytes` is an error.
    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<(Vec<u8>, SystemTime)> {
        let file = self.open(path)?;
        let metadata = file.metadata()?;
        if metadata.len() > max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::new();
        file.take(max_bytes).read_to_end(&mut bytes)?;
        Ok((bytes, metadata.modified()?))
    }
}

#[cfg(all(target_os = "linux", any(test, fuzzing)))]
impl Application {
    /// Calls `read` with an application whose root directory holds only this file.
    pub fn with_file<T>(path: &str, bytes: &[u8], read: impl FnOnce(&Self) -> T) -> T {
        Self::with_files(&[(path, bytes)], read)
    }

    /// Is like `with_file`, for several paths and their contents.
    pub fn with_files<T>(files: &[(&str, &[u8])], read: impl FnOnce(&Self) -> T) -> T {
        let root = tempfile::tempdir().unwrap();
        for (path, bytes) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, bytes).unwrap();
        }
        let identity = Identity { uid: nix::unistd::geteuid().as_raw(), gid: 0 };
        // The start lies well after the files were written, however coarse their time stamps are.
        let started = SystemTime::now() + std::time::Duration::from_secs(3600);
        read(&Self::new(Filesystem::at(root.path()).unwrap(), identity, started))
    }
}
