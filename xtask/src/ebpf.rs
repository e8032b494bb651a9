//! Builds the probe object, to the same bytes wherever the checkout and the tools lie.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{shell, tools};

const COMMITTED: &str = "tracer-ebpf/probes.bpf.o";
const TARGET: &str = "bpfel-unknown-none";

pub fn rebuild() -> Result<()> {
    let object = build()?;
    fs::write(shell::workspace().join(COMMITTED), &object)?;
    println!("Wrote {COMMITTED} ({} bytes).", object.len());
    Ok(())
}

pub fn check() -> Result<()> {
    let committed = fs::read(shell::workspace().join(COMMITTED))?;
    ensure!(build()? == committed, "{COMMITTED} differs from its source: run `cargo xtask ebpf` and commit the result");
    println!("{COMMITTED} matches its source.");
    Ok(())
}

pub fn clippy() -> Result<()> {
    shell::run(probe_cargo("clippy")?.args(["--", "--deny", "warnings"]))
}

fn build_directory() -> PathBuf {
    shell::workspace().join("target/probes")
}

fn build() -> Result<Vec<u8>> {
    shell::run(&mut probe_cargo("build")?)?;
    let linked = build_directory().join(TARGET).join("ebpf/probes");
    let stripped = linked.with_extension("o");
    shell::run(Command::new(tools::llvm()?.join("llvm-objcopy")).arg("--strip-debug").args([&linked, &stripped]))?;
    Ok(fs::read(stripped)?)
}

fn probe_cargo(subcommand: &str) -> Result<Command> {
    let mut command = tools::pinned_cargo()?;
    let library = link_into_workspace(&tools::rust_source()?)?;
    let mut flags = vec![
        r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        "-Clink-arg=--btf".to_owned(),
        format!("-Clinker={}", tools::bpf_linker()?.display()),
        // Of two prefixes that match, the later one wins.
        format!("--remap-path-prefix={}=fdtrace", shell::workspace().display()),
        format!("--remap-path-prefix={}=library", library.display()),
    ];
    for registry in registries()? {
        flags.push(format!("--remap-path-prefix={}=crates", registry.display()));
    }
    command
        .args([subcommand, "--locked", "--package", "fdtrace-ebpf", "--bin", "probes", "--features", "probes"])
        .args(["--profile", "ebpf", "--target", TARGET, "-Zbuild-std=core", "--target-dir"])
        .arg(build_directory())
        // There is no prebuilt `core` for BPF, and building it is unstable.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}

/// Cargo hashes a source's path into symbol names, but relative to the workspace if it lies inside.
fn link_into_workspace(library: &Path) -> Result<PathBuf> {
    let link = build_directory().join("rust");
    fs::create_dir_all(build_directory())?;
    let _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(library.parent().context("the library lies in a directory")?, &link)?;
    Ok(link.join("library"))
}

/// Where cargo unpacks crates.
fn registries() -> Result<Vec<PathBuf>> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let sources = home.context("no cargo home: set HOME or CARGO_HOME")?.join("registry/src");
    Ok(fs::read_dir(sources)?.filter_map(|entry| Some(entry.ok()?.path())).collect())
}
