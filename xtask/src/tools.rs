//! Fetches the tools that building the probes and testing need. They are kept in the user's cache.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, as_root, cargo};

/// The probe object is compared byte for byte, so every tool that shapes it is pinned.
pub const RUST: &str = "1.95.0";
const BPF_LINKER: &str = "0.13.0";
/// The LLVM major of `RUST`, whose bitcode the linker has to read.
const LLVM: &str = "22";

/// The directory in which fetched tools are kept.
pub fn cache() -> Result<PathBuf> {
    let home_cache = || env::home_dir().map(|home| home.join(".cache"));
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home_cache);
    Ok(base.context("no cache directory: set HOME or XDG_CACHE_HOME")?.join("fdtrace"))
}

/// Installs any of these Debian packages that are missing.
pub fn install_packages(packages: &[&str]) -> Result<()> {
    if !shell::is_on_path("apt-get") {
        eprintln!("This system has no apt-get. If a step fails, install its equivalents of: {}", packages.join(" "));
        return Ok(());
    }
    let is_installed = |package: &str| {
        let status = Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", package]).output();
        status.is_ok_and(|status| status.stdout == b"installed")
    };
    let missing: Vec<_> = packages.iter().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {missing:?}");
    shell::run(as_root("apt-get").args(["update", "-qq"]))?;
    let install = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq", "--yes", "--no-install-recommends"];
    shell::run(as_root("env").args(install).args(missing))
}

/// Unpacks packages of another release of Debian, without their dependencies. apt runs with a state of its own, so that
/// the host's sources stay as they are.
pub fn unpack_debian_packages(release: &str, packages: &[&str], directory: &Path) -> Result<()> {
    let state = directory.join("apt");
    fs::create_dir_all(state.join("lists/partial"))?;
    fs::write(state.join("status"), "")?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    fs::write(state.join("sources.list"), format!("deb [signed-by={keyring}] {} {release} main\n", mirror()?))?;
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        for (option, name) in
            [("State", ""), ("Cache", ""), ("State::status", "status"), ("Etc::sourcelist", "sources.list")]
        {
            command.arg("-o").arg(format!("Dir::{option}={}", state.join(name).display()));
        }
        command.args(["-o", "Dir::Etc::sourceparts=-", "-o", "Acquire::Retries=3", "-qq"]);
        shell::run(command.args(arguments).current_dir(&state))
    };
    apt(&["update"])?;
    apt(&[&["download"], packages].concat())?;
    shell::run(
        Command::new("sh")
            .args(["-c", "for package in *.deb; do dpkg-deb --extract $package .. || exit; done"])
            .current_dir(&state),
    )?;
    Ok(fs::remove_dir_all(state)?)
}

/// The mirror from which the host gets Debian's own packages.
fn mirror() -> Result<String> {
    let query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
    let mirrors = shell::output(Command::new("apt-get").args(query))?;
    Ok(mirrors.lines().next().context("apt knows no mirror of Debian: run `apt-get update`")?.to_owned())
}

/// The directory of LLVM's programs.
pub fn llvm() -> Result<PathBuf> {
    install_packages(&[&format!("llvm-{LLVM}-dev"), &format!("libpolly-{LLVM}-dev")])?;
    Ok(format!("/usr/lib/llvm-{LLVM}/bin").into())
}

/// The path of the pinned bpf-linker, which is built on first use.
pub fn bpf_linker() -> Result<PathBuf> {
    let llvm = llvm()?;
    let root = cache()?.join(format!("bpf-linker-{BPF_LINKER}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        let path = env::var_os("PATH").unwrap_or_default();
        shell::run(
            cargo()
                .args(["install", &format!("bpf-linker@{BPF_LINKER}"), "--locked", "--no-default-features"])
                .args(["--features", &format!("llvm-{LLVM}"), "--root"])
                .arg(root)
                .env("PATH", env::join_paths([llvm].into_iter().chain(env::split_paths(&path)))?),
        )?;
    }
    Ok(linker)
}

/// The command for cargo of the pinned Rust release: the current one if it matches, or else rustup's.
pub fn pinned_cargo() -> Result<Vec<OsString>> {
    if has_pinned_rust()? {
        return Ok(vec![cargo().get_program().into()]);
    }
    let components = ["--profile", "minimal", "--component", "clippy,rust-src"];
    shell::run(Command::new("rustup").args(["toolchain", "install", RUST]).args(components))
        .with_context(|| format!("the probes are built with Rust {RUST}"))?;
    Ok(["rustup", "run", RUST, "cargo"].map(OsString::from).into())
}

fn has_pinned_rust() -> Result<bool> {
    Ok(shell::output(Command::new("rustc").arg("--version"))?.starts_with(&format!("rustc {RUST} ")))
}

/// The source of the pinned standard library, from rustup or else from conda-forge.
pub fn rust_source() -> Result<PathBuf> {
    let library = |root: &Path| Some(root.join("lib/rustlib/src/rust/library")).filter(|library| library.exists());
    let conda = cache()?.join(format!("rust-src-{RUST}"));
    if let Some(library) = library(&conda) {
        return Ok(library);
    }
    let toolchain = (!has_pinned_rust()?).then(|| format!("+{RUST}"));
    let sysroot = PathBuf::from(shell::output(Command::new("rustc").args(&toolchain).args(["--print", "sysroot"]))?);
    if library(&sysroot).is_none() && !shell::succeeds(Command::new("rustup").args(["component", "add", "rust-src"])) {
        ensure!(shell::is_on_path("micromamba"), "rustup cannot add rust-src: install micromamba, which can");
        shell::run(conda_create(&conda).args(["--no-deps", &format!("rust-src={RUST}")]))?;
    }
    library(&sysroot).or_else(|| library(&conda)).context("rust-src was installed, but its library is not there")
}

/// A command that installs conda-forge packages into `prefix`. The caller adds their names.
pub fn conda_create(prefix: &Path) -> Command {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]).arg(prefix);
    command
}

/// Installs one version of a conda-forge package into the cache, and returns the path of its `program`.
pub fn conda_program(package: &str, version: &str, program: &str, micromamba_options: &[&str]) -> Result<PathBuf> {
    let prefix = cache()?.join(format!("{package}-{version}"));
    let program = prefix.join("bin").join(program);
    if !program.exists() {
        ensure!(
            shell::is_on_path("micromamba"),
            "{package} comes from conda-forge: install micromamba, which fetches it"
        );
        shell::run(conda_create(&prefix).args(micromamba_options).arg(format!("{package}={version}")))?;
    }
    Ok(program)
}
