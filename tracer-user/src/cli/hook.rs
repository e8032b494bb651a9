//! `fdtrace hook`, which writes a hook to its files, and the advice for a process that runs without one.

use std::env;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use nix::unistd::{User, getegid, geteuid};

use super::messages::{reason, say};
use super::sudo_user::SudoUser;
use crate::event::{Fd, Pid};
use crate::hook::{Hook, HookDirectory};
use crate::os::{Identity, Listing, System};

/// Root's copy goes here, because the services that root starts mostly run as users who may not enter its home.
const SYSTEM_DIRECTORY: &str = "/usr/local/share/fdtrace";

/// The words for a hook in messages.
pub struct Words {
    /// The argument of `fdtrace hook`.
    pub argument: &'static str,
    pub runtime: &'static str,
    pub language: &'static str,
    pub how_to_load: &'static str,
}

pub fn words(hook: Hook) -> Words {
    match hook {
        Hook::Node => Words {
            argument: "node",
            runtime: "Node",
            language: "JavaScript",
            how_to_load: r#"restart it with NODE_OPTIONS="--require $(fdtrace hook node)""#,
        },
        Hook::Python => Words {
            argument: "python",
            runtime: "Python",
            language: "Python",
            how_to_load: r#"restart it with PYTHONPATH="$(fdtrace hook python)""#,
        },
    }
}

/// Returns where the hooks belong, which is in the user's XDG data directory.
///
/// macOS's `~/Library/Application Support` is not used, because its space would split `NODE_OPTIONS`.
pub fn directory(sudo_user: Option<&SudoUser>) -> HookDirectory {
    let owner = sudo_user
        .map_or(own_identity(), |sudo_user| Identity { uid: sudo_user.uid.as_raw(), gid: sudo_user.gid.as_raw() });
    let configured =
        env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute() && sudo_user.is_none());
    let roots_home = User::from_uid(0.into()).ok().flatten().map(|root| root.dir);
    let home = sudo_user.map_or_else(env::home_dir, SudoUser::home);
    let home = home.filter(|home| home.is_absolute() && Some(home) != roots_home.as_ref());
    let data = configured.or(home.map(|home| home.join(".local/share")));
    HookDirectory::new(&data.map_or(SYSTEM_DIRECTORY.into(), |data| data.join("fdtrace")), owner)
}

/// Returns where the hooks belong for a service of the system, which must not run code that a user can change.
pub fn system_directory() -> HookDirectory {
    HookDirectory::new(Path::new(SYSTEM_DIRECTORY), own_identity())
}

fn own_identity() -> Identity {
    Identity { uid: geteuid().as_raw(), gid: getegid().as_raw() }
}

pub fn write(directory: &HookDirectory, hook: Hook) -> Result<()> {
    const REMEDY: &str = "set XDG_DATA_HOME to a lasting directory that you can write";
    let path = directory.path_of(hook);
    let has_colon = path.as_os_str().as_bytes().contains(&b':');
    ensure!(hook != Hook::Python || !has_colon, "PYTHONPATH cannot hold the colon in {}: {REMEDY}", path.display());
    directory.write(hook).map_err(|error| anyhow!("cannot write {} ({}): {REMEDY}", path.display(), reason(&error)))
}

pub fn write_and_print(directory: &HookDirectory, hook: Hook) -> Result<()> {
    write(directory, hook)?;
    let path = directory.path_of(hook);
    let path = path.as_os_str().as_bytes();
    if hook == Hook::Node && path.contains(&b' ') {
        say(r#"The path has a space, so quote it: NODE_OPTIONS="--require \"$(fdtrace hook node)\"""#);
    }
    io::stdout()
        .write_all(&[path, b"\n"].concat())
        .map_err(|error| anyhow!("cannot print the path ({})", reason(&error)))
}

/// The hook for the runtime that a process runs, if there is one.
pub fn for_process(system: &dyn System, pid: Pid) -> Option<Hook> {
    let program = system.program(pid)?;
    // A framework build of Python on macOS is called `Python`.
    let name = program.trim_end_matches(" (deleted)").to_ascii_lowercase();
    let is_python = name.strip_prefix("python").is_some_and(|version| version.is_empty() || version.starts_with('3'));
    if is_python { Some(Hook::Python) } else { matches!(&*name, "node" | "nodejs").then_some(Hook::Node) }
}

/// Returns whether the process has loaded a hook, which keeps its journal open.
pub fn is_loaded(system: &dyn System, pid: Pid) -> bool {
    system.descriptors(pid, &Listing::new()).is_ok_and(has_journal)
}

fn has_journal(listing: Listing) -> bool {
    listing.values().any(|description| description.is_journal())
}

/// Returns a sentence on how to get lines, or that a hook gives them. It is `None` if there is no hook for any target.
pub fn hint(system: &dyn System, targets: &[Pid]) -> Option<String> {
    let hookable: Vec<(Pid, Words)> =
        targets.iter().filter_map(|&pid| Some((pid, words(for_process(system, pid)?)))).collect();
    match hookable.iter().find(|&&(pid, _)| !is_loaded(system, pid)) {
        Some((pid, words)) => Some(format!("For {} lines in pid {pid}, {}.", words.language, words.how_to_load)),
        None => hookable.first().map(|(_, words)| format!("The hook gives {} lines.", words.language)),
    }
}

/// Returns a sentence that points to polling, if a target has loaded a hook. Only the hook knows the lines of what is
/// older than the trace, and the eBPF backend does not read it.
pub fn hint_under_ebpf(system: &dyn System, targets: &[Pid]) -> Option<String> {
    /// The hook opens its journal as the process starts. Listing a whole table that has leaked would delay the trace.
    const LOW_NUMBERS: Range<Fd> = 0..64;
    let has_hook = |pid| system.descriptors_among(pid, LOW_NUMBERS.collect()).is_ok_and(has_journal);
    let pid = targets.iter().find(|&&pid| for_process(system, pid).is_some() && has_hook(pid))?;
    Some(format!("Pid {pid} has the hook, so `--backend poll` can also name the lines of what it has opened already."))
}
