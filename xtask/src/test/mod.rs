//! `cargo xtask test`: installs what the tests need, and runs them, as root on Linux.

pub mod java;
pub mod languages;
mod musl;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, panic, thread};

use anyhow::{Result, ensure};

use crate::shell::{self, cargo};
use crate::{node, pypi, tools};

/// The Debian packages with which libbpf-rs builds libbpf, and the end-to-end tests build and run their programs.
pub const PACKAGES: &[&str] =
    &["build-essential", "pkg-config", "libelf-dev", "zlib1g-dev", "liburing-dev", "libc6-dbg", "util-linux", "wrk"];

/// The tests of the Mach-O reader build their own images.
const MACH_O_PACKAGES: &[&str] = &["clang-22", "lld-22", "llvm-22"];
/// The tests of debug files run a real server, in a network namespace of its own.
const DEBUG_FILE_PACKAGES: &[&str] = &["debuginfod", "iproute2", "xz-utils"];
/// The real libraries that the Go programs import, and the C library behind one of them.
const GO_PACKAGES: &[&str] =
    &["golang-github-lib-pq-dev", "golang-github-mattn-go-sqlite3-dev", "golang-google-grpc-dev", "libsqlite3-dev"];
/// The programs through which users make fdtrace root.
const ELEVATOR_PACKAGES: &[&str] = &["sudo", "opendoas"];
/// The programs that show or read fdtrace's outputs. Go is there for its `pprof`.
const VIEWER_PACKAGES: &[&str] = &["bsdextrautils", "chromium", "golang-go", "man-db", "tmux"];
/// The tests of containers start real ones.
const CONTAINER_PACKAGES: &[&str] = &["runc"];
/// These check the metrics, and what `deploy` holds.
const DEPLOY_PACKAGES: &[&str] = &["prometheus", "systemd"];
/// The variable that tells the tests which browser to run.
const BROWSER: &str = "FDTRACE_BROWSER";
const CHROME_ON_MACOS: &str = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";
const IS_LINUX: bool = cfg!(target_os = "linux");

const TEST_THREADS: &str = "RUST_TEST_THREADS";
/// An end-to-end test mostly waits for its program.
const THREADS_PER_CORE: usize = 3;
/// The probes of every running test slow each system call on the machine.
const MAX_THREADS: usize = 12;

/// Which versions of Node, Python and Java the tests run on.
#[derive(Clone, Copy, PartialEq)]
pub enum Runtimes {
    /// These two differ most, and so catch most mistakes.
    OldestAndNewest,
    All,
}

/// Installs the programs that the portable tests run, and that a Mac lacks.
fn install_with_homebrew() -> Result<()> {
    let mut missing: Vec<_> = ["go", "node", "tmux"].into_iter().filter(|name| !shell::is_on_path(name)).collect();
    if env::var_os(BROWSER).is_none() && !Path::new(CHROME_ON_MACOS).exists() {
        missing.push("homebrew/cask/google-chrome");
    }
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(shell::is_on_path("brew"), "the tests need {}: install that, or Homebrew", missing.join(", "));
    shell::run(Command::new("brew").arg("install").args(missing))
}

pub fn test(runtimes: Runtimes, arguments: &[OsString]) -> Result<()> {
    if IS_LINUX {
        tools::install_packages(PACKAGES)?;
    }
    // Downloading leaves the processors idle, so the tests are compiled meanwhile.
    let mut command = cargo_test();
    let (compiled, installed) = thread::scope(|scope| {
        let installing = scope.spawn(|| install(runtimes, &mut command));
        (shell::run(cargo_test().arg("--no-run")), installing.join())
    });
    compiled?;
    installed.unwrap_or_else(|cause| panic::resume_unwind(cause))?;

    if IS_LINUX && !shell::is_root() {
        // Only the test programs run as root, so the build directory stays the user's.
        let runner = r#"["sh", "-c", 'exec sudo -E env -u SUDO_UID -u SUDO_GID "PATH=$PATH" "HOME=$HOME" "$@"', "sh"]"#;
        command.args(["--config", &format!("target.'cfg(unix)'.runner = {runner}")]);
    }
    if env::var_os(TEST_THREADS).is_none() {
        let threads = thread::available_parallelism()?.get() * THREADS_PER_CORE;
        command.env(TEST_THREADS, threads.min(MAX_THREADS).to_string());
    }
    shell::run(command.args(["--no-fail-fast", "--"]).args(arguments))
}

fn cargo_test() -> Command {
    let mut command = cargo();
    command.args(["test", "--locked", "--workspace"]);
    command
}

/// Installs the programs that the tests run, and tells `command` where they are.
fn install(runtimes: Runtimes, command: &mut Command) -> Result<()> {
    if IS_LINUX {
        tools::install_packages(
            &[
                MACH_O_PACKAGES,
                DEBUG_FILE_PACKAGES,
                GO_PACKAGES,
                ELEVATOR_PACKAGES,
                VIEWER_PACKAGES,
                CONTAINER_PACKAGES,
                DEPLOY_PACKAGES,
            ]
            .concat(),
        )?;
    } else {
        install_with_homebrew()?;
    }
    command.envs(node::environment(runtimes)?);
    command.envs(languages::environment(runtimes)?);
    command.envs(musl::environment()?);
    if IS_LINUX {
        command.env("FDTRACE_UVX", pypi::uvx()?);
    }
    if IS_LINUX && cfg!(target_arch = "x86_64") {
        command.envs([java::environment(runtimes)?]);
    }
    command.env("FDTRACE_ZIG", pypi::zig()?);
    if env::var_os(BROWSER).is_none() {
        command.env(BROWSER, if IS_LINUX { "/usr/bin/chromium" } else { CHROME_ON_MACOS });
    }
    Ok(())
}
