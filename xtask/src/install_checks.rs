//! `cargo xtask check-installs`: installs fdtrace in each supported way, and checks that the result finds a leak.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::run::build_example;
use crate::shell::{self, as_root, cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The workspace crates that the `fdtrace` package depends on.
const PARTS: [&str; 2] = ["fdtrace-ebpf", "fdtrace-dtrace"];

pub fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    from_git(scratch)?;
    from_package(scratch)?;
    let prefix = scratch.join("prefix");
    install::place(&scratch.join("from-git/bin/fdtrace"), &prefix)?;
    for file in ["man/man1/fdtrace.1", "bash-completion/completions/fdtrace", "zsh/site-functions/_fdtrace"] {
        ensure!(prefix.join("share").join(file).is_file(), "{file} was not installed");
    }
    trace_with(&prefix)
}

fn from_git(scratch: &Path) -> Result<()> {
    let url = format!("file://{}", shell::workspace().display());
    install_and_trace(&scratch.join("from-git"), &["--locked", "--git", &url, "fdtrace"])
}

fn from_package(scratch: &Path) -> Result<()> {
    let package = ["package", "--locked", "--no-verify", "--allow-dirty"];
    let names = || PARTS.into_iter().chain(["fdtrace"]);
    shell::run(cargo().args(package).args(names().flat_map(|name| ["-p", name])))?;
    for name in names() {
        let archive = shell::target_directory().join(format!("package/{name}-{VERSION}.crate"));
        shell::run(Command::new("tar").arg("-xzf").arg(archive).current_dir(scratch))?;
    }
    let unpacked = |name: &str| scratch.join(format!("{name}-{VERSION}")).display().to_string();
    // The patches stand in for the registry, from which a published fdtrace gets its parts.
    let patches = PARTS.map(|name| format!("patch.crates-io.{name}.path='{}'", unpacked(name)));
    let main = unpacked("fdtrace");
    install_and_trace(
        &scratch.join("from-package"),
        &["--path", &main, "--config", &patches[0], "--config", &patches[1]],
    )
}

fn install_and_trace(root: &Path, source: &[&str]) -> Result<()> {
    let build = shell::target_directory().join("installs");
    let mut install = cargo();
    // What is checked is that the sources are complete, and optimising would take minutes.
    install
        .args(["install", "--quiet", "--debug"])
        .envs([("CARGO_PROFILE_DEV_OPT_LEVEL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "0")]);
    shell::run(install.arg("--root").arg(root).arg("--target-dir").arg(build).args(source))?;
    trace_with(root)
}

/// Checks that the fdtrace which is installed below `root` names the leak of the bundled example.
pub fn trace_with(root: &Path) -> Result<()> {
    let mut fdtrace = as_root(root.join("bin/fdtrace"));
    let report = shell::output(fdtrace.arg("--").arg(build_example()?).arg(root).current_dir(root))?;
    ensure_names_leak(&root.display().to_string(), &report, "indexer.c:")
}

/// `install` says which fdtrace has written the text `report`, and `place` is the start of the leaking line's.
pub fn ensure_names_leak(install: &str, report: &str, place: &str) -> Result<()> {
    ensure!(report.contains("LEAK") && report.contains(place), "the install for {install} missed the leak:\n{report}");
    println!("The install for {install} names the leak.");
    Ok(())
}
