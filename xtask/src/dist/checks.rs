//! Installs the packages outside the checkout, and checks that each installed program names a leaking line.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::platform::{MIN_GLIBC, Platform};
use super::{copy_into, debian, npm, wheel};
use crate::install_checks::{ensure_names_leak, trace_with};
use crate::shell::{self, as_root};
use crate::test::languages::DEBIAN_PYTHON;
use crate::{node, pypi, tools};

/// Debian 11 is the oldest release that the mirrors still have.
const OLD_DEBIAN: &str = "bullseye";

pub fn check(host: Platform, packages: &Path) -> Result<()> {
    ensure!(host.is_linux(), "the packages are checked on Linux: leave `--check` out");
    shell::run(Command::new("shasum").args(["--check", "--quiet", "SHA256SUMS"]).current_dir(packages))?;
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    for platform in [host, Platform::LINUX_ARM64] {
        shell::run(Command::new("tar").arg("-xzf").arg(packages.join(platform.archive())).current_dir(scratch))?;
    }
    let unpacked = scratch.join(host.archive_stem());
    trace_with(&unpacked)?;
    check_debian_package(&packages.join(debian::file_name(host)), &scratch.join("dpkg"))?;
    check_npm(host, packages, &scratch.join("npm"))?;
    check_wheel(&packages.join(wheel::file_name(host)), &scratch.join("venv"))?;
    check_in_old_debian(host, &unpacked, &scratch.join(OLD_DEBIAN))?;
    check_under_qemu(&scratch.join(Platform::LINUX_ARM64.archive_stem()))
}

/// dpkg gets a root and a database of its own, in which libc is not installed.
fn check_debian_package(package: &Path, root: &Path) -> Result<()> {
    fs::create_dir(root)?;
    let options = ["--force-depends", "--force-not-root", "--force-bad-path", "--log=/dev/null", "--install"];
    shell::output(Command::new("dpkg").arg("--root").arg(root).args(options).arg(package))?;
    trace_with(&root.join("usr"))
}

fn check_npm(host: Platform, packages: &Path, prefix: &Path) -> Result<()> {
    let archives = ["fdtrace", &host.npm_package()].map(|name| packages.join(npm::file_name(name)));
    let install = ["install", "--silent", "--global", "--offline", "--ignore-scripts", "--prefix"];
    shell::run(node::npm()?.args(install).arg(prefix).args(archives))?;
    trace_with(prefix)?;
    ensure_explains_sudo(prefix, &prefix.join("lib/node_modules").join(host.npm_package()).join("fdtrace"))
}

fn check_wheel(wheel: &Path, environment: &Path) -> Result<()> {
    tools::install_packages(&["python3-venv"])?;
    shell::run(Command::new(DEBIAN_PYTHON).args(["-m", "venv"]).arg(environment))?;
    shell::run(Command::new(environment.join("bin/pip")).args(["install", "--quiet", "--no-index"]).arg(wheel))?;
    trace_with(environment)?;
    ensure_explains_sudo(environment, &environment.join("bin/fdtrace"))
}

/// Checks that the install below `prefix`, when it is not run as root, says that sudo needs the path of `program`.
fn ensure_explains_sudo(prefix: &Path, program: &Path) -> Result<()> {
    // In a user namespace without a mapping, even root is an ordinary user.
    let mut command = Command::new("unshare");
    let output =
        command.arg("--user").arg(prefix.join("bin/fdtrace")).args(["--backend", "ebpf", "--", "true"]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(errors.contains(&format!("sudo {}", program.display())), "{prefix:?} does not explain sudo: {errors}");
    Ok(())
}

fn check_in_old_debian(host: Platform, unpacked: &Path, root: &Path) -> Result<()> {
    tools::unpack_debian_packages(OLD_DEBIAN, &["libc6"], root)?;
    copy_into(root, &[unpacked.join("bin"), unpacked.join("share")])?;
    let target = format!("{}-linux-gnu.{MIN_GLIBC}", host.architecture.name());
    let compile = ["cc", "-target", &target, "-O2", "-g", "examples/indexer.c", "-o"];
    shell::run(Command::new(pypi::zig()?).args(compile).arg(root.join("indexer")).current_dir(shell::workspace()))?;
    // The mounts exist only in this mount namespace.
    let script = "mkdir -p proc sys dev && for name in proc sys dev; do mount --rbind /$name $name; done &&
                  exec chroot . /bin/fdtrace -- /indexer /share";
    let report = shell::output(as_root("unshare").args(["--mount", "sh", "-c", script]).current_dir(root))?;
    ensure_names_leak("Debian 11", &report, "indexer.c:")
}

/// QEMU runs only the program and no kernel, so this polls. `cargo xtask vm` tests the probes on arm64.
fn check_under_qemu(unpacked: &Path) -> Result<()> {
    tools::install_packages(&["qemu-user", "libc6-arm64-cross"])?;
    let mut qemu = Command::new("qemu-aarch64");
    qemu.args(["-L", "/usr/aarch64-linux-gnu"]).arg(unpacked.join("bin/fdtrace")).env("XDG_DATA_HOME", unpacked);
    qemu.args(["--backend", "poll", "--", "node"]).arg(shell::workspace().join("examples/traversal.js"));
    ensure_names_leak("arm64", &shell::output(qemu.arg(unpacked.join("share")))?, "traversal.js:")
}
