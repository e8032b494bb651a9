//! Writes the Homebrew formula, which installs the archive of its platform.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::platform::Platform;
use super::{DESCRIPTION, VERSION, checksums};

pub fn write_formula(download_url: &str, output: &Path) -> Result<()> {
    let mut formula = include_str!("../../../packaging/fdtrace.rb").to_owned();
    for platform in Platform::ALL {
        let line = checksums(output, &[platform.archive()])?;
        let (checksum, _) = line.split_once(' ').context("shasum gave no checksum")?;
        formula = formula.replace(&format!("@{}@", platform.rust_target()), checksum);
    }
    for (name, value) in [("@URL@", download_url), ("@VERSION@", VERSION), ("@DESCRIPTION@", DESCRIPTION)] {
        formula = formula.replace(name, value);
    }
    Ok(fs::write(output.join("fdtrace.rb"), formula)?)
}
