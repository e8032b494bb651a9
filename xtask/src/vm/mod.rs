//! `cargo xtask vm`: runs the end-to-end tests on Debian's own kernel under QEMU, for x86-64 and arm64.
//!
//! The guest is the virtual machine, and the host is the machine that runs this command.

mod architecture;
mod builds;
mod debian;
mod guest;
mod image;
mod kernel;
mod qemu;
mod selection;

use std::{panic, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;

pub use architecture::Architecture;
use guest::Guest;
use kernel::Kernel;

#[derive(clap::Args)]
pub struct Options {
    /// Boot only this guest, not both
    #[arg(long = "arch")]
    architecture: Option<Architecture>,
    /// Boot this series of Linux, rather than 6.1 on x86-64 and 6.12 on arm64
    #[arg(long)]
    kernel: Option<Kernel>,
    /// Run every test, not only the representative set
    #[arg(long, conflicts_with = "filters")]
    all: bool,
    /// Use every supported major of Node
    #[arg(long)]
    all_nodes: bool,
    /// Run the tests that have one of these in their names
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
}

impl Options {
    fn is_representative(&self) -> bool {
        !self.all && self.filters.is_empty()
    }
}

pub fn test(options: &Options) -> Result<()> {
    let architectures = options.architecture.as_ref().map_or(Architecture::value_variants(), std::slice::from_ref);
    // A guest keeps one core busy, so it runs while the next is prepared.
    thread::scope(|scope| {
        let mut running = Vec::new();
        for &architecture in architectures {
            let guest = Guest::prepare(architecture, options)?;
            running.push(thread::Builder::new().spawn_scoped(scope, || guest.run()).context("cannot start a thread")?);
        }
        running.into_iter().try_for_each(|guest| guest.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
