//! Fetches the builds of Node, and the npm packages, that the tests run.

use std::env::join_paths;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::test::Runtimes;
use crate::{shell, tools};

pub const OLDEST_AND_NEWEST: [&str; 2] = ["20.20.2", "26.15.1"];
pub const ALL: [&str; 5] = ["20.20.2", "22.24.0", "24.23.0", "25.9.0", "26.15.1"];
/// This version opens files through io_uring.
pub const WITH_URING: &str = "20.10.0";
/// This version has tests of its own, because fdtrace cannot follow its awaiters.
const OFFICIAL_18: &str = "18.20.8";
/// Debian 12's Node 18, with the dependencies that a machine may lack.
const DEBIAN_PACKAGES: [&str; 9] = [
    "nodejs=18.*",
    "libnode108",
    "libc-ares2",
    "libicu72",
    "libnghttp2-14",
    "libuv1",
    "node-acorn",
    "node-cjs-module-lexer",
    "node-undici",
];
/// The version of conda-forge's build, which links libnode and libuv as shared libraries, as Homebrew's does.
const SHARED_VERSION: &str = "24.16.0";

/// The variables that tell the tests where the builds are.
pub fn environment(runtimes: Runtimes) -> Result<Vec<(&'static str, OsString)>> {
    // These builds can be put into the directory of an unprivileged user.
    const MOVABLE: &str = "FDTRACE_MOVABLE_NODES";
    install_packages()?;
    if cfg!(target_os = "macos") {
        return Ok(vec![(MOVABLE, shell::output(Command::new("node").args(["--print", "process.execPath"]))?.into())]);
    }
    Ok(vec![
        ("FDTRACE_NODES", join_paths(builds(runtimes)?)?),
        ("FDTRACE_URING_NODE", official_build(WITH_URING)?.into()),
        ("FDTRACE_NODES_18", join_paths(builds_of_18()?)?),
        (MOVABLE, join_paths(official_builds(runtimes)?)?),
    ])
}

/// The builds to test. The last is the newest.
pub fn builds(runtimes: Runtimes) -> Result<Vec<PathBuf>> {
    let mut builds = Vec::new();
    if runtimes == Runtimes::All {
        builds.push(shared_build()?);
    }
    builds.extend(official_builds(runtimes)?);
    Ok(builds)
}

/// Each official build is one file, which can be put where an unprivileged user reaches it.
fn official_builds(runtimes: Runtimes) -> Result<Vec<PathBuf>> {
    let versions = if runtimes == Runtimes::All { &ALL[..] } else { &OLDEST_AND_NEWEST };
    versions.iter().map(|version| official_build(version)).collect()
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

/// Runs `npm ci`, unless `node_modules` was installed from the present lock file.
pub fn install_packages() -> Result<()> {
    let lock = shell::workspace().join("package-lock.json");
    let installed = shell::workspace().join("node_modules/.from-lock");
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

/// Unpacks an npm package that has no dependencies into the cache, and returns its directory. The package may be for
/// another architecture, which `npm install` would refuse.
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

fn builds_of_18() -> Result<Vec<PathBuf>> {
    let debians = shell::is_on_path("apt-get").then(debian_build).transpose()?;
    Ok([official_build(OFFICIAL_18)?].into_iter().chain(debians).collect())
}

/// Unpacks Debian's Node, since installing it would replace the user's own. Returns a script that runs it.
fn debian_build() -> Result<PathBuf> {
    let root = tools::cache()?.join("node-debian");
    let script = root.join("node");
    if !script.exists() {
        let archives = tempfile::tempdir()?;
        shell::run(shell::as_root("apt-get").args(["update", "-qq"]))?;
        shell::run(Command::new("apt-get").args(["download", "-qq"]).args(DEBIAN_PACKAGES).current_dir(&archives))?;
        fs::create_dir_all(&root)?;
        for archive in fs::read_dir(&archives)? {
            shell::run(Command::new("dpkg-deb").arg("--extract").arg(archive?.path()).arg(&root))?;
        }
        fs::write(&script, include_str!("debian-node.sh"))?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
    }
    Ok(script)
}

fn shared_build() -> Result<PathBuf> {
    let prefix = tools::cache()?.join(format!("node-{SHARED_VERSION}-shared"));
    let node = prefix.join("bin/node");
    if !node.exists() {
        ensure!(shell::is_on_path("micromamba"), "--all-runtimes needs conda-forge's Node: install micromamba");
        shell::run(tools::conda_create(&prefix).arg(format!("nodejs={SHARED_VERSION}")))?;
    }
    Ok(node)
}
