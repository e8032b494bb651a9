//! The builds of Python that the tests run, and the linter of their programs.

use std::env::join_paths;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{shell, tools};

const PACKAGES: &[&str] = &["python3", "python3-uvicorn", "libpython3-dev"];
pub const DEBIAN_PYTHON: &str = "/usr/bin/python3";
/// The oldest and the newest differ most.
const USUAL_PYTHONS: &[&str] = &["3.9", "3.14"];
/// Debian 12 has 3.11.
const OTHER_PYTHONS: &[&str] = &["3.10", "3.12", "3.13"];

/// The variables that tell the tests where the builds are. Those from conda-forge need micromamba.
pub fn environment(all: bool) -> Result<Vec<(&'static str, OsString)>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    tools::install_packages(PACKAGES)?;
    let mut pythons = vec![PathBuf::from(DEBIAN_PYTHON)];
    if all || shell::is_on_path("micromamba") {
        for version in USUAL_PYTHONS.iter().chain(if all { OTHER_PYTHONS } else { &[] }) {
            pythons.push(from_conda("python", version, "python3")?);
        }
    } else {
        eprintln!("Only Debian's builds are tested, because micromamba, which fetches the others, is missing.");
    }
    Ok(vec![("FDTRACE_PYTHONS", join_paths(pythons)?)])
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
    let ruff = tools::conda_program("ruff")?;
    for arguments in [&["check"][..], &["format", "--check"]] {
        let mut command = Command::new(&ruff);
        shell::run(
            command.args(arguments).arg("--no-cache").current_dir(shell::workspace().join("tests/programs/python")),
        )?;
    }
    Ok(())
}
