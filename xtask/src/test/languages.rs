//! Fetches the builds of Python and Go that the tests run, and lints the code in those languages.

use std::env::join_paths;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::Runtimes;
use crate::{shell, tools};

const PACKAGES: &[&str] = &["python3", "python3-pip", "python3-uvicorn", "libpython3-dev", "golang-go"];
pub const DEBIAN_PYTHON: &str = "/usr/bin/python3";
const OLDEST_AND_NEWEST_PYTHONS: &[&str] = &["3.9.23", "3.15.1"];
/// 3.11 is left out, because that is the version that Debian 12 has.
const OTHER_PYTHONS: &[&str] = &["3.10.22", "3.12.15", "3.13.16", "3.14.8"];
/// Debian's Go writes its table of functions in the older of the two formats.
pub const DEBIAN_GO: &str = "/usr/bin/go";
const CURRENT_GO: &str = "1.26.3";
const RUFF: &str = "0.16.9";
const MYPY: &str = "2.3.0";
const PYTHON_HOOK: &str = "tracer-user/src/hook/python";

/// The variables that tell the tests where the builds are. Those from conda-forge need micromamba.
pub fn environment(runtimes: Runtimes) -> Result<Vec<(&'static str, OsString)>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    tools::install_packages(PACKAGES)?;
    let python = Path::new(DEBIAN_PYTHON).canonicalize()?;
    tools::install_packages(&[&format!("lib{}-testsuite", python.file_name().unwrap_or_default().display())])?;
    let all = runtimes == Runtimes::All;
    let mut pythons = vec![PathBuf::from(DEBIAN_PYTHON)];
    let mut gos = vec![PathBuf::from(DEBIAN_GO)];
    if all || shell::is_on_path("micromamba") {
        for version in OLDEST_AND_NEWEST_PYTHONS.iter().chain(if all { OTHER_PYTHONS } else { &[] }) {
            pythons.push(tools::conda_program("python", version, "python3", &[])?);
        }
        gos.push(tools::conda_program("go-nocgo", CURRENT_GO, "go", &[])?);
    } else {
        eprintln!("Only Debian's builds are tested, because micromamba, which fetches the others, is missing.");
    }
    let libraries = tools::cache()?.join("python-libraries");
    for python in &pythons {
        install_libraries(python, &libraries, &[])?;
    }
    Ok(vec![
        ("FDTRACE_PYTHONS", join_paths(pythons)?),
        ("FDTRACE_PYTHON_LIBRARIES", libraries.into()),
        ("FDTRACE_GOS", join_paths(gos)?),
    ])
}

/// Installs the libraries for Debian's Python on a machine with this `processor`, and returns their root directory.
pub fn libraries_for(processor: &str) -> Result<PathBuf> {
    tools::install_packages(PACKAGES)?;
    let root = tools::cache()?.join(format!("python-libraries-{processor}"));
    let platforms = ["manylinux2014", "manylinux_2_28"].map(|name| format!("--platform={name}_{processor}"));
    install_libraries(Path::new(DEBIAN_PYTHON), &root, &platforms)?;
    Ok(root)
}

/// Installs the pinned libraries that the test programs import, in a directory of `root` such as `cpython-312`.
fn install_libraries(python: &Path, root: &Path, pip_options: &[String]) -> Result<()> {
    let requirements = shell::workspace().join("tests/programs/python/requirements.txt");
    let tag = shell::output(Command::new(python).args(["-c", "import sys; print(sys.implementation.cache_tag)"]))?;
    let directory = root.join(tag);
    let installed = directory.join("requirements.txt");
    if fs::read(&installed).ok() == Some(fs::read(&requirements)?) {
        return Ok(());
    }
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--root-user-action=ignore"]);
    shell::run(pip.args(pip_options).arg("--target").arg(&directory).arg("--requirement").arg(&requirements))?;
    fs::copy(requirements, installed)?;
    Ok(())
}

pub fn lint() -> Result<()> {
    let programs = shell::workspace().join("tests/programs");
    let ruff = tools::conda_program("ruff", RUFF, "ruff", &[])?;
    for arguments in [&["check"][..], &["format", "--check"]] {
        for directory in ["tests/programs/python", "xtask/src/bench", PYTHON_HOOK] {
            let mut command = Command::new(&ruff);
            command.args(arguments).arg("--no-cache").arg("--config").arg(programs.join("python/ruff.toml"));
            shell::run(command.current_dir(shell::workspace().join(directory)))?;
        }
    }
    let mut mypy = Command::new(tools::conda_program("mypy", MYPY, "mypy", &[])?);
    shell::run(mypy.args(["--strict", "--cache-dir=/dev/null", PYTHON_HOOK]).current_dir(shell::workspace()))?;
    tools::install_packages(&["golang-go"])?;
    let unformatted = shell::output(Command::new("gofmt").args(["-l", "."]).current_dir(programs.join("go")))?;
    ensure!(unformatted.is_empty(), "gofmt would change {unformatted}");
    shell::run(Command::new(DEBIAN_GO).args(["vet", "./..."]).current_dir(programs.join("go")))
}
