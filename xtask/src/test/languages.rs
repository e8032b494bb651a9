//! The builds of Python and Go that the tests run, and the linters of their programs.

use std::env::join_paths;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{shell, tools};

const PACKAGES: &[&str] = &["python3", "python3-uvicorn", "libpython3-dev", "golang-go"];
pub const DEBIAN_PYTHON: &str = "/usr/bin/python3";
/// The oldest and the newest differ most.
const USUAL_PYTHONS: &[&str] = &["3.9", "3.14"];
/// Debian 12 has 3.11.
const OTHER_PYTHONS: &[&str] = &["3.10", "3.12", "3.13"];
/// Its table of functions has the older of the two formats.
pub const DEBIAN_GO: &str = "/usr/bin/go";
const CURRENT_GO: &str = "1.26";

/// The variables that tell the tests where the builds are. Those from conda-forge need micromamba.
pub fn environment(all: bool) -> Result<Vec<(&'static str, OsString)>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    tools::install_packages(PACKAGES)?;
    let (mut pythons, mut gos) = (vec![PathBuf::from(DEBIAN_PYTHON)], vec![PathBuf::from(DEBIAN_GO)]);
    if all || shell::is_on_path("micromamba") {
        for version in USUAL_PYTHONS.iter().chain(if all { OTHER_PYTHONS } else { &[] }) {
            pythons.push(from_conda("python", version, "python3")?);
        }
        gos.push(from_conda("go-nocgo", CURRENT_GO, "go")?);
    } else {
        eprintln!("Only Debian's builds are tested, because micromamba, which fetches the others, is missing.");
    }
    Ok(vec![("FDTRACE_PYTHONS", join_paths(pythons)?), ("FDTRACE_GOS", join_paths(gos)?)])
}

fn from_conda(package: &str, version: &str, program: &str) -> Result<PathBuf> {
    let prefix = tools::cache()?.join(format!("{package}-{version}"));
    let program = prefix.join("bin").join(program);
    if !program.exists() {
        ensure!(shell::is_on_path("micromamba"), "the tests need conda-forge's {package}: install micromamba");
        shell::run(tools::conda_create(&prefix).arg(format!("{package}={version}")))?;
    }
    Ok(program)
}

pub fn lint() -> Result<()> {
    let programs = shell::workspace().join("tests/programs");
    let ruff = tools::conda_program("ruff")?;
    for arguments in [&["check"][..], &["format", "--check"]] {
        shell::run(Command::new(&ruff).args(arguments).arg("--no-cache").current_dir(programs.join("python")))?;
    }
    tools::install_packages(&["golang-go"])?;
    let unformatted = shell::output(Command::new("gofmt").args(["-l", "."]).current_dir(programs.join("go")))?;
    ensure!(unformatted.is_empty(), "gofmt would change {unformatted}");
    shell::run(Command::new(DEBIAN_GO).args(["vet", "./..."]).current_dir(programs.join("go")))
}
