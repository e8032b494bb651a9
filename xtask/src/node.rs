//! The builds of Node, and the npm packages, that the tests run.

use std::env::join_paths;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{shell, tools};

/// The oldest and the newest differ most.
pub const USUAL: [&str; 2] = ["20.20.2", "26.15.1"];
pub const ALL: [&str; 5] = ["20.20.2", "22.24.0", "24.23.0", "25.9.0", "26.15.1"];
/// Opens files through io_uring.
pub const WITH_URING: &str = "20.10.0";
/// conda-forge's links libnode and libuv as libraries, as Homebrew's does.
const SHARED_MAJOR: &str = "24";

/// The variables that tell the tests where the builds are.
pub fn environment(all: bool) -> Result<Vec<(&'static str, OsString)>> {
    const MOVABLE: &str = "FDTRACE_MOVABLE_NODES";
    install_packages()?;
    if cfg!(target_os = "macos") {
        return Ok(vec![(MOVABLE, shell::output(Command::new("node").args(["--print", "process.execPath"]))?.into())]);
    }
    Ok(vec![
        ("FDTRACE_NODES", join_paths(builds(all)?)?),
        ("FDTRACE_URING_NODE", official_build(WITH_URING)?.into()),
        (MOVABLE, join_paths(official_builds(all)?)?),
    ])
}

pub fn builds(all: bool) -> Result<Vec<PathBuf>> {
    Ok(all.then(shared_build).transpose()?.into_iter().chain(official_builds(all)?).collect())
}

/// Each is one file, which can be put where an unprivileged user reaches it.
fn official_builds(all: bool) -> Result<Vec<PathBuf>> {
    if all { &ALL[..] } else { &USUAL }.iter().map(|version| official_build(version)).collect()
}

/// The user's own Node, if fdtrace can read it. The path is full, because sudo replaces PATH.
pub fn installed() -> Option<PathBuf> {
    let answer =
        shell::output(Command::new("node").args(["--print", "process.versions.node + ' ' + process.execPath"])).ok()?;
    let (version, path) = answer.split_once(' ')?;
    ALL.iter().any(|known| known.split('.').next() == version.split('.').next()).then(|| path.into())
}

pub fn npm() -> Result<Command> {
    if !shell::is_on_path("npm") {
        tools::install_packages(&["npm"])?;
    }
    let mut npm = Command::new("npm");
    npm.args(["--no-audit", "--no-fund", "--no-update-notifier"]).current_dir(shell::workspace());
    Ok(npm)
}

pub fn install_packages() -> Result<()> {
    let (lock, installed) =
        (shell::workspace().join("package-lock.json"), shell::workspace().join("node_modules/.from-lock"));
    if fs::read(&installed).ok() != Some(fs::read(&lock)?) {
        shell::run(npm()?.arg("ci"))?;
        fs::copy(lock, installed)?;
    }
    Ok(())
}

fn official_build(version: &str) -> Result<PathBuf> {
    official_build_for(if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" }, version)
}

pub fn official_build_for(cpu: &str, version: &str) -> Result<PathBuf> {
    Ok(package(&format!("node-linux-{cpu}"), version)?.join("bin/node"))
}

/// The directory of a package that needs no others. It may be for another machine, which `npm install` refuses.
pub fn package(name: &str, version: &str) -> Result<PathBuf> {
    let directory = tools::cache()?.join(format!("{}-{version}", name.replace('/', "-")));
    let package = directory.join("package");
    if !package.exists() {
        let partial = directory.join("partial");
        fs::create_dir_all(&partial)?;
        let pack = ["pack", "--loglevel=error", &format!("{name}@{version}")];
        let archive = shell::output(npm()?.args(pack).current_dir(&partial))?;
        shell::run(Command::new("tar").args(["-xzf", &archive, "--no-same-owner"]).current_dir(&partial))?;
        fs::rename(partial.join("package"), &package)?;
        fs::remove_dir_all(partial)?;
    }
    Ok(package)
}

/// The version of a package in `package.json`, which names exact ones.
pub fn locked_version(name: &str) -> Result<String> {
    let quoted = shell::output(npm()?.args(["pkg", "get", &format!("devDependencies.{name}")]))?;
    Ok(quoted.trim_matches('"').into())
}

fn shared_build() -> Result<PathBuf> {
    let prefix = tools::cache()?.join(format!("node-{SHARED_MAJOR}-shared"));
    let node = prefix.join("bin/node");
    if !node.exists() {
        ensure!(shell::is_on_path("micromamba"), "--all-runtimes needs conda-forge's Node: install micromamba");
        shell::run(tools::conda_create(&prefix).arg(format!("nodejs={SHARED_MAJOR}")))?;
    }
    Ok(node)
}
