//! Fetches a Node that is built for musl, as Alpine's is, and a musl that is new enough to run it.

use std::path::PathBuf;

use anyhow::Result;

use crate::{pypi, tools};

/// The Node for musl crashes on the musl of Debian 12.
const DEBIAN_RELEASE: &str = "trixie";

/// The variables that tell the tests where the two are. Those tests exist only for x86-64.
pub fn environment() -> Result<Vec<(&'static str, PathBuf)>> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Ok(Vec::new());
    }
    tools::install_packages(&["musl-tools"])?;
    Ok(vec![("FDTRACE_MUSL", musl()?), ("FDTRACE_MUSL_NODE", pypi::musl_node()?)])
}

fn musl() -> Result<PathBuf> {
    let directory = tools::cache()?.join(format!("musl-{DEBIAN_RELEASE}"));
    let library = directory.join("usr/lib/x86_64-linux-musl/libc.so");
    if !library.exists() {
        tools::unpack_debian_packages(DEBIAN_RELEASE, &["musl"], &directory)?;
    }
    Ok(library)
}
