//! Where the report goes. It is opened before the trace, so that a long hunt is not lost to a typo.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::caller::Caller;
use super::messages::{reason, say};

pub struct Destination {
    file: File,
    /// None for standard output.
    path: Option<PathBuf>,
    /// It did not exist before, and holds no report yet.
    is_placeholder: bool,
}

impl Destination {
    pub fn open(path: Option<&Path>, caller: Option<&Caller>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self {
                file: io::stdout().as_fd().try_clone_to_owned()?.into(),
                path: None,
                is_placeholder: false,
            });
        };
        // A file that exists keeps its owner, and its contents until there is a report to replace them.
        let opened = match OpenOptions::new().write(true).create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                OpenOptions::new().write(true).open(path).map(|it| (it, false))
            }
            created => created.map(|file| (file, true)),
        };
        let (file, is_placeholder) = opened.map_err(|error| {
            anyhow!(
                "cannot write {} ({}): give `-o` a file in a directory that you can write",
                path.display(),
                reason(&error)
            )
        })?;
        if let Some(caller) = caller.filter(|_| is_placeholder)
            && let Err(error) = fchown(&file, Some(caller.uid.as_raw()), Some(caller.gid.as_raw()))
        {
            say(&format!("{} will belong to root ({}).", path.display(), reason(&error)));
        }
        Ok(Self { file, path: Some(path.to_owned()), is_placeholder })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// A file holds only the latest report. Anything else gets one after another.
    pub fn write(&mut self, report: &[u8]) -> Result<()> {
        let emptied =
            if self.own_file().is_some() { self.file.set_len(0).and_then(|()| self.file.rewind()) } else { Ok(()) };
        emptied.and_then(|()| self.file.write_all(report)).map_err(|error| {
            let name = self.path.as_ref().map_or("standard output".into(), |path| path.display().to_string());
            anyhow!("cannot write {name} ({})", reason(&error))
        })?;
        self.is_placeholder = false;
        Ok(())
    }

    pub fn own_file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| self.file.metadata().is_ok_and(|file| file.is_file()))
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(path) = self.path.as_ref().filter(|_| self.is_placeholder) {
            let _ = fs::remove_file(path);
        }
    }
}
