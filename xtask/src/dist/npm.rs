//! Makes the npm packages.
//!
//! Each platform has a package with its program. The package `fdtrace` has them all as optional dependencies, of which
//! npm installs only the one that fits, so no install script is needed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::platform::Platform;
use super::{DESCRIPTION, LICENSE, Tree, VERSION, copy_into, license_files};
use crate::{node, shell};

pub fn file_name(package: &str) -> String {
    format!("{package}-{VERSION}.tgz")
}

pub fn pack_program(tree: &Tree, output: &Path) -> Result<()> {
    let platform = tree.platform;
    let manifest = json!({"name": platform.npm_package(), "os": [platform.npm_system()], "cpu": [platform.architecture.npm_name()]});
    pack(manifest, &[tree.program()], output)
}

pub fn pack_launcher(output: &Path) -> Result<()> {
    let programs: Map<_, _> =
        Platform::ALL.into_iter().map(|platform| (platform.npm_package(), VERSION.into())).collect();
    let manifest = json!({"name": "fdtrace", "bin": {"fdtrace": "launcher.cjs"}, "optionalDependencies": programs});
    pack(manifest, &["packaging/launcher.cjs", "README.md"].map(|path| shell::workspace().join(path)), output)
}

fn pack(mut manifest: Value, files: &[PathBuf], output: &Path) -> Result<()> {
    for (key, value) in [("version", VERSION), ("description", DESCRIPTION), ("license", LICENSE)] {
        manifest[key] = value.into();
    }
    let package = tempfile::tempdir()?;
    copy_into(package.path(), &[files, &license_files()].concat())?;
    fs::write(package.path().join("package.json"), format!("{manifest:#}\n"))?;
    shell::run(node::npm()?.args(["pack", "--silent", "--pack-destination"]).arg(output).current_dir(&package))
}
