//! Sets up cargo and rustc to build for another target, including a standard library for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{shell, tools};

/// The command `cargo SUBCOMMAND --locked --target TARGET`, with a standard library for the target. The caller has to
/// name a linker if one is needed.
pub fn cargo(subcommand: &str, target: &str) -> Result<Command> {
    let mut command = shell::cargo();
    command.args([subcommand, "--locked", "--target", target]);
    use_sysroot(&mut command, target)?;
    Ok(command)
}

/// Gives a command that runs cargo a standard library for `target`.
pub fn use_sysroot(command: &mut Command, target: &str) -> Result<()> {
    if let Some(sysroot) = sysroot(target)? {
        command.env("CARGO_ENCODED_RUSTFLAGS", format!("--sysroot={}", sysroot.display()));
    }
    Ok(())
}

/// Returns a sysroot with the target's standard library, which is built on first use. Returns `None` if no sysroot is
/// needed, because the toolchain has that library or rustup can add it.
pub fn sysroot(target: &str) -> Result<Option<PathBuf>> {
    let rustc = |arguments: &[&str]| shell::output(Command::new("rustc").args(arguments));
    if Path::new(&rustc(&["--print", "target-libdir", "--target", target])?).exists() {
        return Ok(None);
    }
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc does not tell its version")?;
    let sysroot = tools::cache()?.join(format!("sysroot-{version}-{target}"));
    let library = sysroot.join("lib/rustlib").join(target).join("lib");
    if !library.exists() {
        if shell::succeeds(Command::new("rustup").args(["target", "add", target])) {
            return Ok(None);
        }
        build_library(target, &sysroot.join("build"), &library)?;
    }
    Ok(Some(sysroot))
}

/// A prebuilt library fits only its own release of Rust, and conda-forge lacks some. So this builds an
/// empty crate with `-Zbuild-std`, and keeps what that needed.
fn build_library(target: &str, scratch: &Path, library: &Path) -> Result<()> {
    eprintln!("Building the standard library for {target}");
    fs::create_dir_all(scratch.join("src"))?;
    fs::write(scratch.join("Cargo.toml"), "[package]\nname = \"empty\"\nedition = \"2024\"\n[workspace]\n")?;
    fs::write(scratch.join("src/lib.rs"), "")?;
    shell::run(
        shell::cargo()
            .args(["build", "--quiet", "--release", "--target", target, "-Zbuild-std=std,test"])
            .args(["--target-dir", "target"])
            .current_dir(scratch)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", tools::rust_source()?)
            // This keeps the library's own copies of libc, gimli and others apart from a program's.
            .env("CARGO_ENCODED_RUSTFLAGS", "-Zforce-unstable-if-unmarked"),
    )?;
    fs::create_dir_all(library.parent().context("the library lies in a sysroot")?)?;
    fs::rename(scratch.join("target").join(target).join("release/deps"), library)?;
    Ok(fs::remove_dir_all(scratch)?)
}
