//! Checks the two ways in which fdtrace is installed without a checkout.

use std::path::Path;
use std::process::Command;
use std::{env, fs, process};

use anyhow::{Result, ensure};

use crate::run::build_example;
use crate::shell::{self, as_root, cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PARTS: [&str; 2] = ["fdtrace-ebpf", "fdtrace-dtrace"];

pub fn check() -> Result<()> {
    let scratch = env::temp_dir().join(format!("fdtrace-installs-{}", process::id()));
    fs::create_dir(&scratch)?;
    let outcome = from_git(&scratch).and_then(|()| from_package(&scratch));
    fs::remove_dir_all(&scratch)?;
    outcome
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
    let (patches, main) =
        (PARTS.map(|name| format!("patch.crates-io.{name}.path='{}'", unpacked(name))), unpacked("fdtrace"));
    install_and_trace(
        &scratch.join("from-package"),
        &["--path", &main, "--config", &patches[0], "--config", &patches[1]],
    )
}

fn install_and_trace(root: &Path, source: &[&str]) -> Result<()> {
    let build = shell::target_directory().join("installs");
    shell::run(cargo().args(["install", "--quiet", "--root"]).arg(root).arg("--target-dir").arg(build).args(source))?;
    let mut fdtrace = as_root(root.join("bin/fdtrace"));
    let report = shell::output(fdtrace.arg("--").arg(build_example()?).arg(root).current_dir(root))?;
    ensure!(report.contains("LEAK") && report.contains("indexer.c:"), "{root:?} missed the leak:\n{report}");
    println!("The install in {} names the leak.", root.display());
    Ok(())
}
