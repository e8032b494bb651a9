//! Gets a guest's kernel and programs, by unpacking the Debian packages that the host's apt sources offer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Architecture, Kernel};
use crate::{shell, tools};

/// The packages of the programs that the tests run. BusyBox stands in for every other program.
const PACKAGES: &[&str] = &[
    "busybox-static",
    "coreutils",
    "dash",
    "libatomic1",
    "libc6-dbg",
    "libpython3.11",
    "libstdc++6",
    "liburing2",
    "mount",
    "python3-uvicorn",
    "sed",
    "util-linux",
    "wrk",
];
/// The packages that the test programs are built against, beyond the compiler's own libraries.
const BUILD_PACKAGES: &[&str] = &["liburing-dev"];

pub struct Debian {
    pub kernel: PathBuf,
    pub root: PathBuf,
}

impl Debian {
    /// Downloads and unpacks the packages, unless the cache holds the same list of them already.
    pub fn fetch(architecture: Architecture, kernel: Kernel) -> Result<Self> {
        let directory = tools::cache()?.join(format!("debian-{}", kernel.package(architecture)));
        let debian = Self { kernel: directory.join("vmlinuz"), root: directory.join("root") };
        let stamp = directory.join("contents");
        let contents = [PACKAGES, BUILD_PACKAGES, kernel.modules()].concat().join("\n");
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&contents) {
            eprintln!("Fetching Debian's kernel and programs for {}", architecture.debian_name());
            shell::make_empty(&directory)?;
            let apt = Apt::start(architecture, directory.join("apt"))?;
            debian.unpack_programs(&apt)?;
            debian.unpack_kernel(&apt, kernel)?;
            fs::remove_dir_all(apt.state)?;
            fs::write(stamp, contents)?;
        }
        Ok(debian)
    }

    fn unpack_programs(&self, apt: &Apt) -> Result<()> {
        let install = ["install", "-qq", "--download-only", "--no-install-recommends"];
        shell::run(apt.command("apt-get").args(install).args(PACKAGES))?;
        shell::run(apt.command("apt-get").args(["download", "-qq"]).args(BUILD_PACKAGES))?;
        apt.unpack_into(&self.root)?;
        Ok(fs::remove_dir_all(self.root.join("usr/share"))?)
    }

    fn unpack_kernel(&self, apt: &Apt, kernel: Kernel) -> Result<()> {
        let current = kernel.package(apt.architecture);
        let needs = shell::output(apt.command("apt-cache").args(["depends", &current]))?;
        let release = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: linux-image-"));
        let release = release.with_context(|| format!("{current} names no kernel"))?;
        shell::run(apt.command("apt-get").args(["download", "-qq", &format!("linux-image-{release}")]))?;
        let unpacked = apt.state.join("kernel");
        apt.unpack_into(&unpacked)?;
        fs::rename(unpacked.join(format!("boot/vmlinuz-{release}")), &self.kernel)?;
        for module in kernel.modules() {
            let path = format!("lib/modules/{release}/{module}");
            shell::run(Command::new("cp").args(["-r", "--parents", &path]).arg(&self.root).current_dir(&unpacked))?;
        }
        Ok(())
    }
}

/// Runs apt with a state of its own, so that the host's architectures and packages stay as they are.
struct Apt {
    architecture: Architecture,
    state: PathBuf,
}

impl Apt {
    fn start(architecture: Architecture, state: PathBuf) -> Result<Self> {
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::create_dir_all(state.join("archives/partial"))?;
        fs::write(state.join("status"), "")?;
        let apt = Self { architecture, state };
        shell::run(apt.command("apt-get").args(["update", "-qq"]))?;
        Ok(apt)
    }

    fn command(&self, program: &str) -> Command {
        let architecture = self.architecture.debian_name();
        let state = self.state.display();
        let options = [
            format!("APT::Architecture={architecture}"),
            format!("APT::Architectures={architecture}"),
            format!("Dir::State={state}"),
            format!("Dir::State::status={state}/status"),
            format!("Dir::Cache={state}"),
            "Acquire::Retries=3".into(),
        ];
        let mut command = Command::new(program);
        command.args(options.iter().flat_map(|option| ["-o", option]));
        command.current_dir(self.state.join("archives")).env("LC_ALL", "C");
        command
    }

    /// Unpacks what has been downloaded since the last time. No package's scripts are run.
    fn unpack_into(&self, directory: &Path) -> Result<()> {
        for entry in fs::read_dir(self.state.join("archives"))? {
            let package = entry?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                shell::run(Command::new("dpkg-deb").arg("--extract").arg(&package).arg(directory))?;
                fs::remove_file(package)?;
            }
        }
        Ok(())
    }
}
