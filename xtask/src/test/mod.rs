//! The tests and the linters.

pub mod languages;

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, cargo};
use crate::{cross, ebpf, node, tools};

/// libbpf-rs builds libbpf, and the end-to-end tests compile their programs.
pub const PACKAGES: &[&str] =
    &["build-essential", "pkg-config", "libelf-dev", "zlib1g-dev", "liburing-dev", "libc6-dbg", "util-linux", "wrk"];

/// The tests of the Mach-O reader build their own images.
const MACH_O_PACKAGES: &[&str] = &["clang-22", "lld-22", "llvm-22"];
/// What shows or reads fdtrace's outputs. Go has `pprof`.
const VIEWER_PACKAGES: &[&str] = &["bsdextrautils", "chromium", "golang-go", "man-db", "tmux"];
const BROWSER: &str = "FDTRACE_BROWSER";
const CHROME_ON_MACOS: &str = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";
const MACOS: &str = "aarch64-apple-darwin";

pub fn test(all_runtimes: bool, arguments: &[OsString]) -> Result<()> {
    let is_linux = cfg!(target_os = "linux");
    if is_linux {
        tools::install_packages(&[PACKAGES, MACH_O_PACKAGES, VIEWER_PACKAGES].concat())?;
    }
    let mut command = cargo();
    command.args(["test", "--locked", "--workspace", "--no-fail-fast"]).envs(node::environment(all_runtimes)?);
    command.envs(languages::environment(all_runtimes)?);
    if std::env::var_os(BROWSER).is_none() {
        command.env(BROWSER, if is_linux { "/usr/bin/chromium" } else { CHROME_ON_MACOS });
    }
    if is_linux && !shell::is_root() {
        // Only the test programs run as root, so the build directory stays the user's.
        let runner = r#"["sh", "-c", 'exec sudo -E env -u SUDO_UID -u SUDO_GID "PATH=$PATH" "HOME=$HOME" "$@"', "sh"]"#;
        command.args(["--config", &format!("target.'cfg(unix)'.runner = {runner}")]);
    }
    shell::run(command.arg("--").args(arguments))
}

pub fn lint() -> Result<()> {
    tools::install_packages(PACKAGES)?;
    shell::run(cargo().args(["fmt", "--all", "--check"]))?;
    shell::run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]))?;
    // The fuzzer's own source is one line, and linting the harnesses needs no libFuzzer.
    shell::run(cargo().args(["fmt", "--check", "--manifest-path", "fuzz/Cargo.toml"]))?;
    shell::run(cargo().args(["clippy", "--locked", "--lib", "--", "--cfg", "fuzzing", "--deny", "warnings"]))?;
    let user_side = ["--workspace", "--exclude", "fdtrace-ebpf", "--all-targets", "--", "--deny", "warnings"];
    shell::run(cross::cargo("clippy", MACOS)?.args(user_side))?;
    ebpf::clippy()?;
    shell::run(Command::new(tools::conda_program("actionlint")?).current_dir(shell::workspace()))?;

    tools::install_packages(&["shellcheck"])?;
    let run =
        |program, arguments: &[&str]| shell::run(Command::new(program).args(arguments).current_dir(shell::workspace()));
    run("shellcheck", &[".ci/run", "xtask/src/vm/init.sh", "xtask/src/vm/build-tool.sh"])?;
    // The tests compile their own C with the same warnings.
    run("cc", &["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "examples/indexer.c", "xtask/src/bench/load.c"])?;
    languages::lint()?;
    node::install_packages()?;
    shell::run(node::npm()?.args(["run", "lint"]))
}
