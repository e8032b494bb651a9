//! `cargo xtask lint`: runs the formatters, linters and type checkers of every language in the repository.

use std::process::Command;

use anyhow::Result;

use crate::shell::{self, cargo};
use crate::test::{PACKAGES, java, languages};
use crate::{cross, ebpf, node, tools};

/// The code for macOS is linted on Linux too, which needs no linker for it.
const MACOS: &str = "aarch64-apple-darwin";
const ACTIONLINT: &str = "1.7.12";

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
    let actionlint = tools::conda_program("actionlint", ACTIONLINT, "actionlint", &[])?;
    shell::run(Command::new(actionlint).current_dir(shell::workspace()))?;

    tools::install_packages(&["shellcheck"])?;
    let run =
        |program, arguments: &[&str]| shell::run(Command::new(program).args(arguments).current_dir(shell::workspace()));
    run("shellcheck", &[".ci/run", "xtask/src/debian-node.sh", "xtask/src/vm/init.sh", "xtask/src/vm/build-tool.sh"])?;
    run("shellcheck", &["tests/programs/hooked/launchctl.sh", "tests/programs/java/servlet/tomcat.sh"])?;
    // The tests compile their own C with the same warnings.
    for source in ["examples/indexer.c", "xtask/src/bench/crowd.c", "xtask/src/bench/load.c"] {
        run("cc", &["-fsyntax-only", "-Wall", "-Wextra", "-Werror", source])?;
    }
    languages::lint()?;
    java::lint()?;
    node::install_packages()?;
    shell::run(node::npm()?.args(["run", "lint"]))
}
