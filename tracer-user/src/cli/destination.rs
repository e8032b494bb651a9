//! Where the report goes. It is opened before the trace, so that a long hunt is not lost to a typo.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Write};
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
        let Some(path) = path.filter(|&path| path != "-") else {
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

    pub fn write(mut self, report: &str) -> Result<()> {
        let is_own_file = self.path.is_some() && self.file.metadata().is_ok_and(|file| file.is_file());
        // Ctrl-C has left its mark on the terminal's line.
        let lead = if self.is_terminal() { "\n" } else { "" };
        let emptied = if is_own_file { self.file.set_len(0) } else { Ok(()) };
        match emptied.and_then(|()| write!(self.file, "{lead}{report}")) {
            Ok(()) => {
                self.is_placeholder = false;
                self.path.iter().filter(|_| is_own_file).for_each(|it| say(&format!("Wrote {}.", it.display())));
                Ok(())
            }
            Err(error) => {
                // Ctrl-C ends a whole pipeline, and the bug may be hard to reproduce again.
                let _ = io::stderr().write_all(report.as_bytes());
                let name = self.path.as_ref().map_or("standard output".into(), |path| path.display().to_string());
                Err(anyhow!("cannot write {name} ({}): the report is above, on standard error", reason(&error)))
            }
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(path) = self.path.as_ref().filter(|_| self.is_placeholder) {
            let _ = fs::remove_file(path);
        }
    }
}
