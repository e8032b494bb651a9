//! Makes the Debian package of a platform.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::platform::{MIN_GLIBC, Platform};
use super::{DESCRIPTION, Tree, VERSION, copy_into, license_files};
use crate::shell;

pub fn file_name(platform: Platform) -> String {
    format!("fdtrace_{VERSION}_{}.deb", platform.architecture.debian_name())
}

pub fn pack(tree: &Tree, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("root");
    let share = root.join("usr/share");
    copy_into(&root.join("usr"), &["bin", "share"].map(|name| tree.root.join(name)))?;
    copy_into(&share.join("doc/fdtrace"), &license_files())?;
    // Debian's zsh does not look in the usual directory below `/usr`.
    fs::rename(share.join("zsh/site-functions"), share.join("zsh/vendor-completions"))?;

    let control = [
        "Package: fdtrace".to_owned(),
        format!("Version: {VERSION}"),
        format!("Architecture: {}", tree.platform.architecture.debian_name()),
        format!("Depends: libc6 (>= {MIN_GLIBC})"),
        "Section: devel".to_owned(),
        "Maintainer: The fdtrace project".to_owned(),
        format!("Description: {DESCRIPTION}"),
    ];
    fs::create_dir(root.join("DEBIAN"))?;
    fs::write(root.join("DEBIAN/control"), control.join("\n") + "\n")?;
    // Every release of dpkg can read xz, which is not true of the default on Ubuntu.
    let build = ["--root-owner-group", "-Zxz", "--build"];
    shell::output(Command::new("dpkg-deb").args(build).arg(root).arg(output.join(file_name(tree.platform)))).map(drop)
}
