//! Fetches the JDKs that the tests run, and lints the Java programs.

use std::env::join_paths;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Runtimes;
use crate::{shell, tools};

/// `tomcat10-common` has the server without a service that would start it.
const PACKAGES: &[&str] = &["default-jdk-headless", "libcommons-io-java", "tomcat10-common"];
/// The directory of the programs of Debian's JDK, which is 17 in Debian 12.
const DEBIAN_JDK: &str = "/usr/lib/jvm/default-java/bin";
const OLDEST: &str = "8.0.472";
const NEWEST: &str = "25.0.2";
const OTHERS: &[&str] = &["11.0.30", "21.0.10"];
const LIBRARIES: &str = "/usr/share/java/commons-io.jar:/usr/share/tomcat10/lib/servlet-api.jar";

/// The variable that tells the tests where the programs of each JDK are. Debian's comes first.
pub fn environment(runtimes: Runtimes) -> Result<(&'static str, OsString)> {
    let all = runtimes == Runtimes::All;
    let mut jdks = vec![debian_jdk()?];
    if all || shell::is_on_path("micromamba") {
        for version in [OLDEST, NEWEST].iter().chain(if all { OTHERS } else { &[] }) {
            jdks.push(from_conda(version)?);
        }
    }
    Ok(("FDTRACE_JDKS", join_paths(jdks)?))
}

pub fn debian_jdk() -> Result<PathBuf> {
    tools::install_packages(PACKAGES)?;
    Ok(DEBIAN_JDK.into())
}

/// The package's dependencies are left out, because they serve only programs that draw.
fn from_conda(version: &str) -> Result<PathBuf> {
    let javac = tools::conda_program("openjdk", version, "javac", &["--no-deps"])?;
    Ok(javac.parent().context("javac has no directory")?.into())
}

/// A command that compiles test programs into `output`. The caller adds their paths below `tests/programs/java`.
pub fn javac(jdk: &Path, output: &Path) -> Command {
    let mut command = Command::new(jdk.join("javac"));
    command.args(["-Xlint:all", "-Werror", "-cp", LIBRARIES, "-d"]).arg(output).current_dir(programs());
    command
}

fn programs() -> PathBuf {
    shell::workspace().join("tests/programs/java")
}

pub fn lint() -> Result<()> {
    tools::install_packages(PACKAGES)?;
    let mut sources = Vec::new();
    for package in fs::read_dir(programs())? {
        for file in fs::read_dir(package?.path())? {
            sources.push(file?.path());
        }
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "java"));
    shell::run(javac(&from_conda(NEWEST)?, tempfile::tempdir()?.path()).args(sources))
}
