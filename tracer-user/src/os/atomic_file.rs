//! Replaces a file in one step, so that no program ever reads half of it.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::path::Path;

use tempfile::NamedTempFile;

use super::Identity;

/// Without an `owner`, the file belongs to the user who writes it.
pub fn write(path: &Path, bytes: &[u8], permissions: Permissions, owner: Option<Identity>) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    file.write_all(bytes)?;
    if let Some(owner) = owner {
        fchown(&file, Some(owner.uid), Some(owner.gid))?;
    }
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
