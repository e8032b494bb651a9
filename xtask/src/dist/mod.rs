//! `cargo xtask dist`: builds fdtrace for each system, and makes the packages through which users install it.

mod checks;
mod debian;
mod homebrew;
mod npm;
mod platform;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};

use self::platform::{MIN_MACOS, Platform};
use crate::{cross, pypi, shell};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DESCRIPTION: &str = "Names the line of source that leaks file descriptors or processes";
const LICENSE: &str = env!("CARGO_PKG_LICENSE");

#[derive(clap::Args)]
pub struct Options {
    /// Where the archives will be published, for the Homebrew formula [default: the directory that they are written to]
    #[arg(long)]
    download_url: Option<String>,
    /// Also install each package for this machine, and trace a leak with it
    #[arg(long)]
    check: bool,
}

/// What is installed on one platform: `bin` and `share`, and the licences beside them.
struct Tree {
    platform: Platform,
    root: PathBuf,
}

impl Tree {
    fn program(&self) -> PathBuf {
        self.root.join("bin/fdtrace")
    }
}

pub fn dist(options: &Options) -> Result<()> {
    // The packages keep the modes of their files, and every user has to be able to read those.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let output = shell::target_directory().join("dist");
    shell::make_empty(&output)?;
    let scratch = tempfile::tempdir()?;
    let trees = Platform::ALL.map(|platform| Tree { platform, root: scratch.path().join(platform.archive_stem()) });
    for tree in &trees {
        copy_into(&tree.root.join("bin"), &[build(tree.platform)?])?;
        copy_into(&tree.root, &license_files())?;
    }
    let native = trees.iter().find(|tree| tree.platform.is_host()).context("there is no package for this machine")?;
    for tree in &trees {
        shell::run(Command::new(native.program()).arg("generate").arg(tree.root.join("share")))?;
        pack_archive(tree, &output)?;
        npm::pack_program(tree, &output)?;
        wheel::pack(tree, &output)?;
        if tree.platform.is_linux() {
            debian::pack(tree, &output)?;
        }
    }
    npm::pack_launcher(&output)?;
    let url = options.download_url.clone().unwrap_or_else(|| format!("file://{}", output.display()));
    homebrew::write_formula(&url, &output)?;
    write_checksums(&output)?;
    println!("The packages are in {}.", output.display());
    if options.check { checks::check(native.platform, &output) } else { Ok(()) }
}

/// Zig links for every platform, and against an older glibc than this machine has.
fn build(platform: Platform) -> Result<PathBuf> {
    let mut command = Command::new(pypi::cargo_zigbuild()?);
    command.args(["zigbuild", "--locked", "--release", "--package", "fdtrace", "--target", &platform.zig_target()]);
    command.env("CARGO_ZIGBUILD_ZIG_PATH", pypi::zig()?).current_dir(shell::workspace());
    command.env("MACOSX_DEPLOYMENT_TARGET", MIN_MACOS);
    cross::use_sysroot(&mut command, &platform.rust_target())?;
    shell::run(&mut command)?;
    Ok(shell::target_directory().join(platform.rust_target()).join("release/fdtrace"))
}

fn license_files() -> [PathBuf; 2] {
    ["LICENSE-APACHE", "LICENSE-MIT"].map(|name| shell::workspace().join(name))
}

fn pack_archive(tree: &Tree, output: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(output.join(tree.platform.archive()));
    shell::run(tar.arg(tree.platform.archive_stem()).current_dir(tree.root.join("..")))
}

/// Copies files and directories into `directory`, which is made if need be.
fn copy_into(directory: &Path, sources: &[PathBuf]) -> Result<()> {
    fs::create_dir_all(directory)?;
    shell::run(Command::new("cp").arg("-R").args(sources).arg(directory))
}

/// The lines that `shasum` prints for these files of `directory`.
fn checksums(directory: &Path, names: &[String]) -> Result<String> {
    shell::output(Command::new("shasum").args(["--algorithm", "256"]).args(names).current_dir(directory))
}

fn write_checksums(output: &Path) -> Result<()> {
    let mut names = Vec::new();
    for entry in fs::read_dir(output)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    ensure!(!names.is_empty(), "nothing was written to {}", output.display());
    names.sort();
    Ok(fs::write(output.join("SHA256SUMS"), checksums(output, &names)? + "\n")?)
}
