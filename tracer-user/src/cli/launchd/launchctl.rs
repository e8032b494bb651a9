//! Restarts a job through `launchctl`, so that launchd reads its file again.
//!
//! `launchctl bootout` returns before the job has gone, and until then `bootstrap` fails with error 5. Users report
//! that it can go on failing for a moment afterwards too.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::cli::messages::reason;

/// launchd kills a job that has not exited after 20 seconds, unless its file gives it longer.
pub const MAX_STOP_TIME: Duration = Duration::from_secs(120);
const LOAD_ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    NotLoaded,
    /// launchd knows the job, and starts it when that is due.
    Loaded,
    Running,
}

pub enum Unload {
    Done,
    TimedOut,
}

pub struct Job<'a> {
    /// This is `system` or `gui/UID`.
    pub domain: &'a str,
    pub label: &'a str,
    pub plist: &'a Path,
}

impl Job<'_> {
    pub fn state(&self) -> Result<State> {
        let print = launchctl(&["print".as_ref(), self.target().as_ref()])?;
        let has_pid =
            String::from_utf8_lossy(&print.stdout).lines().any(|line| line.trim_start().starts_with("pid = "));
        Ok(match (print.status.success(), has_pid) {
            (false, _) => State::NotLoaded,
            (true, false) => State::Loaded,
            (true, true) => State::Running,
        })
    }

    /// A job that is disabled goes on running, but cannot be loaded again.
    pub fn is_disabled(&self) -> Result<bool> {
        let list = launchctl(&["print-disabled".as_ref(), self.domain.as_ref()])?.stdout;
        let entries = ["disabled", "true"].map(|word| format!("\"{}\" => {word}", self.label));
        Ok(String::from_utf8_lossy(&list).lines().any(|line| entries.iter().any(|entry| entry == line.trim())))
    }

    /// Stops the job, and waits up to `MAX_STOP_TIME` for it to go. If launchd refuses, the job keeps running.
    pub fn unload(&self) -> Result<Unload> {
        const IN_PROGRESS: i32 = 36;
        let bootout = launchctl(&["bootout".as_ref(), self.target().as_ref()])?;
        let is_stopping = bootout.status.success() || bootout.status.code() == Some(IN_PROGRESS);
        let deadline = Instant::now() + MAX_STOP_TIME;
        while self.state()? != State::NotLoaded {
            ensure!(is_stopping, "{}", error_line(&bootout));
            if Instant::now() > deadline {
                return Ok(Unload::TimedOut);
            }
            sleep(PAUSE);
        }
        Ok(Unload::Done)
    }

    /// Loads the job, and starts it if it is `wanted` to run. Loading alone starts only a job whose file says so.
    pub fn load(&self, wanted: State) -> Result<()> {
        for attempt in 1.. {
            let bootstrap = launchctl(&["bootstrap".as_ref(), self.domain.as_ref(), self.plist.as_ref()])?;
            if bootstrap.status.success() || self.state()? != State::NotLoaded {
                break;
            }
            ensure!(attempt < LOAD_ATTEMPTS, "{}", error_line(&bootstrap));
            sleep(PAUSE);
        }
        if wanted == State::Running && self.state()? != State::Running {
            let kickstart = launchctl(&["kickstart".as_ref(), self.target().as_ref()])?;
            ensure!(kickstart.status.success(), "{}", error_line(&kickstart));
        }
        Ok(())
    }

    pub fn load_command(&self) -> String {
        let sudo = if self.domain == "system" { "sudo " } else { "" };
        let plist = self.plist.to_string_lossy();
        format!("{sudo}launchctl bootstrap {} {}", self.domain, shlex::try_quote(&plist).unwrap_or_default())
    }

    pub fn target(&self) -> String {
        format!("{}/{}", self.domain, self.label)
    }
}

/// It runs in a process group of its own, which Ctrl-C does not reach.
fn launchctl(arguments: &[&OsStr]) -> Result<Output> {
    let output = Command::new("launchctl").args(arguments).process_group(0).output();
    output.map_err(|error| anyhow!("cannot run launchctl ({}): --launchd is for macOS", reason(&error)))
}

fn error_line(output: &Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    errors.lines().next().map_or_else(|| format!("launchctl ended with {}", output.status), String::from)
}
