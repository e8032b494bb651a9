//! Reads and changes the property list that defines a launchd job.

use std::fs::{self, Metadata};
use std::io::{self, Cursor};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use plist::{Dictionary, Value};

use crate::cli::messages::reason;
use crate::os::{Identity, atomic_file};

const ENVIRONMENT: &str = "EnvironmentVariables";
/// launchd loads only the files whose names end in `.plist`.
const BACKUP_SUFFIX: &str = ".before-fdtrace";
/// A job's definition has a few kilobytes.
const MAX_BYTES: u64 = 1 << 20;
const REMEDY: &str = "name a job's file, such as one in ~/Library/LaunchAgents";

/// The file as it was read.
pub struct JobFile {
    pub path: PathBuf,
    pub label: String,
    /// The path with its links resolved, so that replacing the file leaves a link to it in place.
    real_path: PathBuf,
    metadata: Metadata,
    bytes: Vec<u8>,
    job: Dictionary,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let unreadable = |error: io::Error| anyhow!("cannot read {name} ({}): {REMEDY}", reason(&error));
        let real_path = path.canonicalize().map_err(unreadable)?;
        let metadata = fs::metadata(&real_path).map_err(unreadable)?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            bail!("{name} is not a regular file of at most 1 MiB: {REMEDY}");
        }
        let bytes = fs::read(&real_path).map_err(unreadable)?;
        let value = Value::from_reader(Cursor::new(&bytes))
            .map_err(|error| anyhow!("{name} is not a valid property list ({error}): `plutil -lint` says why"))?;
        let job = value.into_dictionary().unwrap_or_default();
        let label =
            job.get("Label").and_then(Value::as_string).with_context(|| format!("{name} has no Label: {REMEDY}"))?;
        // The directory says whose job it is. The file itself may be a link to anywhere, so only the directory is resolved.
        let path = std::path::absolute(path)?;
        let path = path.parent().unwrap_or(&path).canonicalize()?.join(path.file_name().unwrap_or_default());
        Ok(Self { path, label: label.to_owned(), real_path, metadata, bytes, job })
    }

    pub fn is_daemon(&self) -> bool {
        self.path.parent().is_some_and(|directory| directory.ends_with("LaunchDaemons"))
    }

    pub fn is_for_all_users(&self) -> bool {
        self.is_daemon() || self.path.starts_with("/Library/LaunchAgents")
    }

    pub fn variable(&self, name: &str) -> Result<Option<&str>> {
        let wrong_type = |key, kind| format!("{key} in {} is not a {kind}: correct that first", self.path.display());
        let Some(environment) = self.job.get(ENVIRONMENT) else { return Ok(None) };
        let environment = environment.as_dictionary().with_context(|| wrong_type(ENVIRONMENT, "dictionary"))?;
        environment.get(name).map(|value| value.as_string().with_context(|| wrong_type(name, "string"))).transpose()
    }

    /// An earlier backup is kept, because it is the one from before any hook.
    pub fn back_up(&self) -> Result<PathBuf> {
        let mut backup = self.real_path.clone().into_os_string();
        backup.push(BACKUP_SUFFIX);
        let backup = PathBuf::from(backup);
        if !backup.exists() {
            self.write(&backup, &self.bytes)?;
        }
        Ok(backup)
    }

    /// Sets the variable, or removes it if there is no `value`. A binary file stays binary.
    pub fn write_with_variable(&self, name: &str, value: Option<&str>) -> Result<()> {
        let mut job = self.job.clone();
        let mut environment = job.get(ENVIRONMENT).and_then(Value::as_dictionary).cloned().unwrap_or_default();
        match value {
            Some(value) => environment.insert(name.to_owned(), value.into()),
            None => environment.remove(name),
        };
        if environment.is_empty() {
            job.remove(ENVIRONMENT);
        } else {
            job.insert(ENVIRONMENT.to_owned(), environment.into());
        }
        let mut bytes = Vec::new();
        if self.bytes.starts_with(b"bplist") {
            Value::from(job).to_writer_binary(&mut bytes)?;
        } else {
            Value::from(job).to_writer_xml(&mut bytes)?;
        }
        self.write(&self.real_path, &bytes)
    }

    pub fn restore(&self) -> Result<()> {
        self.write(&self.real_path, &self.bytes)
    }

    /// The file is replaced atomically. It keeps its owner and its mode, which launchd checks and which may guard secrets.
    fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let owner = Identity { uid: self.metadata.uid(), gid: self.metadata.gid() };
        let owner = nix::unistd::geteuid().is_root().then_some(owner);
        atomic_file::write(path, bytes, self.metadata.permissions(), owner).map_err(|error| {
            anyhow!(
                "cannot write {} ({}): run the same command as the file's owner, or with sudo",
                path.display(),
                reason(&error)
            )
        })
    }
}
