//! Writes the hooks where their runtimes can load them, and says how to put them into a program's environment.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::os::{Identity, atomic_file};

/// Joins the named files of `node/` at compile time, with a small `require` that finds each of them.
macro_rules! bundle {
    ($($name:literal)*) => {
        concat!(
            "// fdtrace's hook for Node.js, written by `fdtrace hook node`.\n",
            "'use strict';\n\nconst parts = new Map();\n",
            "function define(name, body) {\n  const part = { exports: {} };\n",
            "  body(part, (wanted) => parts.get(wanted) ?? require(wanted));\n",
            "  parts.set(`./${name}.cjs`, part.exports);\n}\n",
            $("\ndefine('", $name, "', (module, require) => {\n", include_str!(concat!("node/", $name, ".cjs")), "});\n",)*
        )
    };
}

/// Each part comes after those that it requires.
const NODE_SOURCE: &str = bundle!(
    "errors" "wrap" "packages" "stacks" "journal-file" "journal" "emitters" "callers" "descriptors" "closes" "handles"
    "files" "traffic" "connections" "pools" "sockets" "children" "free-numbers" "terminals" "addons" "main"
);

/// Gives the path and the source of each named file of `python/`.
macro_rules! python_files {
    ($($name:literal)*) => {
        &[$((concat!("python-hook/", $name, ".py"), include_str!(concat!("python/", $name, ".py"))),)*]
    };
}

/// The file that Python loads first is written last.
const PYTHON_FILES: &[(&str, &str)] = python_files!(
    "_fdtrace_hook/text" "_fdtrace_hook/system" "_fdtrace_hook/tasks" "_fdtrace_hook/stacks"
    "_fdtrace_hook/journal_file" "_fdtrace_hook/journal" "_fdtrace_hook/wrap" "_fdtrace_hook/descriptors"
    "_fdtrace_hook/files" "_fdtrace_hook/sockets" "_fdtrace_hook/children" "_fdtrace_hook/__init__" "sitecustomize"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Node,
    Python,
}

impl Hook {
    pub const ALL: [Self; 2] = [Self::Node, Self::Python];

    /// The variable through which the runtime loads the hook.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Node => "NODE_OPTIONS",
            Self::Python => "PYTHONPATH",
        }
    }

    /// What stands between two parts of that variable.
    pub fn separator(self) -> &'static str {
        match self {
            Self::Node => " ",
            Self::Python => ":",
        }
    }

    /// The file or directory that the variable names. Services keep this in their settings, so it never changes.
    fn name(self) -> &'static str {
        match self {
            Self::Node => "node-hook.cjs",
            Self::Python => "python-hook",
        }
    }

    fn files(self) -> Vec<(&'static str, &'static str)> {
        match self {
            Self::Node => vec![(self.name(), NODE_SOURCE)],
            Self::Python => PYTHON_FILES.to_vec(),
        }
    }
}

/// Where the hooks are kept for a user.
#[derive(Clone)]
pub struct HookDirectory {
    directory: PathBuf,
    pub owner: Identity,
}

impl HookDirectory {
    pub fn new(directory: &Path, owner: Identity) -> Self {
        Self { directory: directory.to_owned(), owner }
    }

    pub fn path_of(&self, hook: Hook) -> PathBuf {
        self.directory.join(hook.name())
    }

    pub fn is_current(&self, hook: Hook) -> io::Result<bool> {
        let has_source = |(name, source): (&str, &str)| Ok(fs::read(self.directory.join(name))? == source.as_bytes());
        let matches: Vec<bool> = self.owner.with_file_access(|| hook.files().into_iter().map(has_source).collect())?;
        Ok(!matches.contains(&false))
    }

    pub fn write(&self, hook: Hook) -> io::Result<()> {
        if self.is_current(hook).unwrap_or(false) {
            return Ok(());
        }
        let write = |(name, source)| write_for_all_users(&self.directory.join::<&str>(name), source);
        self.owner.with_file_access(|| hook.files().into_iter().try_for_each(write))
    }

    /// The part of the hook's variable that loads it.
    pub fn setting(&self, hook: Hook) -> OsString {
        let path = self.path_of(hook);
        match hook {
            Hook::Node => {
                format!("--require \"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"")).into()
            }
            Hook::Python => path.into(),
        }
    }

    /// The value of the hook's variable with the hook first, so that it also sees what the `others` open.
    pub fn value_with(&self, hook: Hook, others: Option<&OsStr>) -> OsString {
        let mut value = self.setting(hook);
        // An empty part of `PYTHONPATH` would stand for the working directory.
        if let Some(others) = others.filter(|others| !others.is_empty()) {
            value.push(hook.separator());
            value.push(others);
        }
        value
    }

    /// The variable's `value` without the hook, or None if nothing else is in it.
    pub fn value_without(&self, hook: Hook, value: &str) -> Option<String> {
        let separator = hook.separator();
        let quoted = self.setting(hook).to_string_lossy().into_owned();
        // A user who has added the hook by hand has probably left the quotes out.
        let by_hand = quoted.replace('"', "");
        let mut padded = format!("{separator}{value}{separator}");
        for setting in [quoted, by_hand] {
            padded = padded.replace(&format!("{separator}{setting}{separator}"), separator);
        }
        padded.get(separator.len()..padded.len() - separator.len()).filter(|rest| !rest.is_empty()).map(String::from)
    }
}

/// A service may run as another user, whatever the umask is of the one who writes its hook.
fn write_for_all_users(path: &Path, source: &str) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let missing: Vec<&Path> = directory.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::create_dir_all(directory)?;
    for made in missing {
        fs::set_permissions(made, Permissions::from_mode(0o755))?;
    }
    atomic_file::write(path, source.as_bytes(), Permissions::from_mode(0o644), None)
}
