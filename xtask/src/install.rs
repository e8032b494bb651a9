//! Installs fdtrace where sudo finds it, with its man pages and completions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::run;
use crate::shell::{self, as_root};

#[derive(clap::Args)]
pub struct Options {
    /// The directory that gets `bin` and `share`
    #[arg(long, default_value = "/usr/local")]
    prefix: PathBuf,
}

pub fn install(Options { prefix }: &Options) -> Result<()> {
    let installed = place(&run::build()?, prefix)?;
    println!("Installed {}, with its man pages and completions.", installed.display());
    // This asks for no password, and so is silent unless sudo has just been used.
    let found = Command::new("sudo").args(["-n", "sh", "-c", "command -v fdtrace || true"]).output();
    if found.is_ok_and(|found| found.status.success() && found.stdout.is_empty()) {
        println!("sudo does not look there: give it the full path, or install with `--prefix /usr`.");
    }
    Ok(())
}

/// Returns the path of the installed program.
pub fn place(program: &Path, prefix: &Path) -> Result<PathBuf> {
    let staged = tempfile::tempdir()?;
    fs::create_dir(staged.path().join("bin"))?;
    fs::copy(program, staged.path().join("bin/fdtrace"))?;
    shell::run(Command::new(program).arg("generate").arg(staged.path().join("share")))?;
    for file in shell::output(Command::new("find").args([".", "-type", "f"]).current_dir(&staged))?.lines() {
        let (to, mode) = (prefix.join(file), if file.starts_with("./bin/") { "755" } else { "644" });
        let directory = to.parent().unwrap_or(prefix);
        let is_ours = directory.ancestors().find(|it| it.exists()).is_none_or(|it| tempfile::tempfile_in(it).is_ok());
        let install = || if is_ours { Command::new("install") } else { as_root("install") };
        if !directory.exists() {
            shell::run(install().arg("-d").arg(directory))?;
        }
        // Unlike `cp`, it can replace a program that is running.
        shell::run(install().args(["-m", mode]).arg(staged.path().join(file)).arg(&to))?;
    }
    Ok(prefix.join("bin/fdtrace"))
}
