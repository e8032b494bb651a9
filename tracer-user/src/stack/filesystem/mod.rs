//! Opens regular files by the paths that a target gives.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

use std::fs::File;
use std::io;
use std::path::Path;

pub use system::*;

impl Filesystem {
    /// Opens a regular file here or, failing that, on the host, where a container's sources and
    /// debug files often lie.
    pub fn open_here_or_on_host(&self, path: &Path) -> io::Result<File> {
        self.open(path).or_else(|_| Self::at(Path::new("/"))?.open(path))
    }
}
