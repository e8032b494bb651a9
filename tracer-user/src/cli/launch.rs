//! Runs the command of a launch.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setgid, setuid};

use super::caller::Caller;
use super::messages::{reason, say};
use super::signals;
use crate::source::Source;

/// After this, the user is told what fdtrace is waiting for.
const PATIENCE_STEPS: u32 = 200;
const STEP: Duration = Duration::from_millis(10);

/// The command as it would run without sudo and fdtrace. None if there are no `words`.
pub fn prepare(words: &[OsString], caller: Option<&Caller>) -> Result<Option<Command>> {
    let Some((program, arguments)) = words.split_first() else { return Ok(None) };
    let mut command = Command::new(program);
    command.args(arguments);
    if let Some(account) = caller.and_then(|caller| caller.account.as_ref()) {
        command.env("HOME", &account.dir).env("USER", &account.name).env("LOGNAME", &account.name);
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let identity = caller.map(|caller| (caller.groups(), caller.gid, caller.uid));
    let step_down = move || {
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        if let Some((groups, gid, uid)) = &identity {
            set_groups(groups).and_then(|()| setgid(*gid)).and_then(|()| setuid(*uid))?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec, the closure makes only system calls and allocates nothing.
    unsafe { command.pre_exec(step_down) };
    Ok(Some(command))
}

/// nix leaves this call out on macOS.
fn set_groups(groups: &[libc::gid_t]) -> nix::Result<()> {
    // SAFETY: the pointer and the length are those of one slice.
    nix::errno::Errno::result(unsafe { libc::setgroups(groups.len() as _, groups.as_ptr()) }).map(drop)
}

/// fdtrace keeps open every file that the traced processes have mapped.
pub fn raise_own_descriptor_limit() {
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

pub struct Launched(Child);

impl Launched {
    pub fn start(mut command: Command, source: &mut dyn Source) -> Result<Self> {
        source.launch(&mut command).map(Self).map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::NotFound if !command.get_program().as_encoded_bytes().contains(&b'/') => {
                    "give its full path, since sudo replaces PATH"
                }
                _ => "check its path, and that it is a program which you may run",
            };
            anyhow!("cannot run {} ({}): {remedy}", command.get_program().display(), reason(&error))
        })
    }

    /// Ends the command if the trace ended first, and returns the status to pass on.
    pub fn finish(mut self) -> u8 {
        let pid = Pid::from_raw(self.0.id() as i32);
        let received = signals::received();
        let is_out_of_time = received.is_none() && matches!(self.0.try_wait(), Ok(None));
        // The terminal has sent its Ctrl-C to the command too.
        let forwarded = received.filter(|signal| !signal.is_from_terminal).map(|signal| signal.signal);
        if let Some(signal) = forwarded.or(is_out_of_time.then_some(Signal::SIGTERM)) {
            let _ = kill(pid, signal);
        }
        let signals_so_far = signals::count();
        for waited in 0.. {
            match self.0.try_wait() {
                Ok(Some(_)) if is_out_of_time => break,
                Ok(Some(status)) => return status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(0) as u8,
                Err(_) => break,
                Ok(None) if signals::count() > signals_so_far => drop(self.0.kill()),
                Ok(None) if waited == PATIENCE_STEPS => {
                    say(&format!("Waiting for pid {pid} to exit. Ctrl-C kills it."))
                }
                Ok(None) => {}
            }
            std::thread::sleep(STEP);
        }
        0
    }
}
