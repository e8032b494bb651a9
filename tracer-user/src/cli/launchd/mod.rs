//! `fdtrace hook --launchd`, which adds a hook to a launchd job or takes it out again, and restarts the job.
//!
//! The service must never be left stopped. So the file is changed before the job is touched, and if launchd then
//! refuses the job, the earlier file is put back and loaded.

mod job_file;
mod launchctl;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::messages::say;
use super::{hook, signals};
use crate::hook::{Hook, HookDirectory};
use job_file::JobFile;
use launchctl::{Job, MAX_STOP_TIME, State, Unload};

pub fn add_hook(plist: &Path, hook: Hook, own_hooks: &HookDirectory) -> Result<()> {
    let file = JobFile::read(plist)?;
    let hooks = hooks_for(&file, own_hooks)?;
    hook::write(&hooks, hook)?;
    let value = file.variable(hook.variable())?;
    // The job is restarted even if the file has the hook already, since it may not have been loaded since.
    let others = value.and_then(|value| hooks.value_without(hook, value));
    let value = hooks.value_with(hook, others.as_deref().map(AsRef::as_ref));
    let backup = file.back_up()?;
    change_and_restart(&file, hook, Some(&value.to_string_lossy()), own_hooks)?;
    say(&format!("The file from before the hook is {}. To take the hook out, add --undo.", backup.display()));
    Ok(())
}

/// This edits the file rather than restoring the backup, which would lose whatever else has changed since.
pub fn remove_hook(plist: &Path, hook: Hook, own_hooks: &HookDirectory) -> Result<()> {
    let file = JobFile::read(plist)?;
    let value = file.variable(hook.variable())?;
    let hooks = hooks_for(&file, own_hooks)?;
    let others = value.and_then(|value| hooks.value_without(hook, value));
    if others.as_deref() == value.filter(|value| !value.is_empty()) {
        say(&format!("{} does not have the hook, so nothing was changed.", plist.display()));
        return Ok(());
    }
    change_and_restart(&file, hook, others.as_deref(), own_hooks)
}

fn hooks_for(file: &JobFile, own_hooks: &HookDirectory) -> Result<HookDirectory> {
    if !file.is_for_all_users() {
        return Ok(own_hooks.clone());
    }
    ensure!(nix::unistd::geteuid().is_root(), "{} is a job for all users: run the same command with sudo", file.label);
    Ok(hook::system_directory())
}

fn change_and_restart(file: &JobFile, hook: Hook, value: Option<&str>, own_hooks: &HookDirectory) -> Result<()> {
    let label = &file.label;
    let domain = if file.is_daemon() { "system".to_owned() } else { format!("gui/{}", own_hooks.owner.uid) };
    let job = Job { domain: &domain, label, plist: &file.path };
    let state = job.state()?;
    if state != State::NotLoaded && job.is_disabled()? {
        bail!("{label} is disabled, so it could not be started again: run `launchctl enable {}` first", job.target());
    }
    // Ctrl-C between stopping the job and starting it would leave it stopped.
    signals::install_handlers()?;
    file.write_with_variable(hook.variable(), value)?;
    let path = file.path.display();
    if state == State::NotLoaded {
        say(&format!("Changed {path}. It is not loaded, so it was not started: `{}` does that.", job.load_command()));
        return Ok(());
    }
    say(&format!("Changed {path}. Restarting {label}."));
    restart(&job, state, file)?;
    say(&format!("Restarted {label}."));
    Ok(())
}

/// Brings the job back to its `state`, with its changed file or else with the `earlier` one.
fn restart(job: &Job<'_>, state: State, earlier: &JobFile) -> Result<()> {
    let label = job.label;
    let load_command = job.load_command();
    match job.unload() {
        Ok(Unload::Done) => {}
        Ok(Unload::TimedOut) => {
            let seconds = MAX_STOP_TIME.as_secs();
            bail!("{label} is still stopping after {seconds} s: once it has, start it with `{load_command}`")
        }
        Err(refusal) => {
            earlier.restore()?;
            bail!("launchd did not stop {label} ({refusal}), so its earlier file is back");
        }
    }
    let Err(refusal) = job.load(state) else { return Ok(()) };
    // The job may be loaded with the changed file, if only starting it has failed.
    let _ = job.unload();
    match earlier.restore().and_then(|()| job.load(state)) {
        Ok(()) => bail!("launchd did not restart {label} ({refusal}), so it runs with its earlier file again"),
        Err(error) => bail!(
            "{label} is stopped, because its earlier file could not be loaded either ({error}): \
             start it with `{load_command}`"
        ),
    }
}
