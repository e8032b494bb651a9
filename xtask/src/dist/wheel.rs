//! Makes the Python wheel of a platform. It has no Python code, and installs the program among the scripts.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::platform::Platform;
use super::{DESCRIPTION, LICENSE, Tree, VERSION, copy_into, license_files};
use crate::{pypi, shell};

pub fn file_name(platform: Platform) -> String {
    format!("fdtrace-{VERSION}-{}.whl", platform.wheel_tag())
}

pub fn pack(tree: &Tree, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [data, information] =
        ["data", "dist-info"].map(|ending| scratch.path().join(format!("fdtrace-{VERSION}.{ending}")));
    copy_into(&data.join("scripts"), &[tree.program()])?;
    copy_into(&data.join("data"), &[tree.root.join("share")])?;
    copy_into(&information.join("licenses"), &license_files())?;

    let metadata = format!(
        "Metadata-Version: 2.4\nName: fdtrace\nVersion: {VERSION}\nSummary: {DESCRIPTION}\nLicense-Expression: {LICENSE}\n"
    );
    fs::write(information.join("METADATA"), metadata)?;
    let tag = tree.platform.wheel_tag();
    fs::write(information.join("WHEEL"), format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"))?;
    shell::output(pypi::wheel()?.arg("pack").arg(scratch.path()).arg("--dest-dir").arg(output)).map(drop)
}
