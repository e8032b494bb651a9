//! `cargo xtask bench`: measures what fdtrace costs, beside other tracers in the same run.
//!
//! It prints a Markdown table, from which the figures in docs/reference/cost.md are taken.

mod endurance;
mod harness;
mod languages;
mod native;
mod node;
mod process;
mod scan;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::shell::{self, as_root};
use crate::test::Runtimes;
use crate::{run, tools};
use harness::Harness;

/// How often a measure is taken. Its median is reported.
const REPEATS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Which to run. All of them take forty minutes, of which `endurance` takes thirty
    measures: Vec<Measure>,
    /// fdtrace and Node, for the run as root
    #[arg(long, hide = true, num_args = 2)]
    programs: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// The time added to a native open and close
    Pairs,
    /// Lost events and memory, over a minute of opens and closes
    Storm,
    /// Memory after many children have exited
    Children,
    /// The time added to a system call of a process that is not traced
    Bystander,
    /// The time to start, and peak memory
    Start,
    /// The time and memory to report a million open descriptors
    Hoards,
    /// What eBPF tracing costs a Node server
    Node,
    /// What the hook costs a Node server
    Hook,
    /// The time added to an open and close in Python
    Python,
    /// The time added to an open and close in Go
    Go,
    /// The time added to an open and close in Java, and the time to attach to a JVM
    Java,
    /// The time to scan 500 processes with 200,000 descriptors
    Scan,
    /// Memory over half an hour of new stacks, programs, peers and children
    Endurance,
}

pub fn bench(Options { measures, programs }: Options) -> Result<()> {
    // The first run builds and installs as the user, and then starts a second as root with `--programs`.
    let [fdtrace, node] = &programs[..] else {
        tools::install_packages(&["bpftrace", "valgrind", "strace", "wrk", "procps", "python3", "golang-go"])?;
        tools::install_packages(&["lsof", "util-linux-extra"])?;
        crate::test::java::debian_jdk()?;
        let fdtrace = run::build()?;
        let node = crate::node::builds(Runtimes::OldestAndNewest)?.pop().context("no Node")?;
        return shell::run(
            as_root(env::current_exe()?).args(env::args_os().skip(1)).arg("--programs").args([fdtrace, node]),
        );
    };
    let harness = Harness::new(fdtrace.clone())?;
    println!("| Measure | fdtrace | Beside | Ratio | Target |\n|---|---|---|---|---|");
    for measure in Measure::value_variants().iter().filter(|measure| measures.is_empty() || measures.contains(measure))
    {
        match measure {
            Measure::Pairs => native::pairs(&harness),
            Measure::Storm => native::storm(&harness),
            Measure::Children => native::children(&harness),
            Measure::Bystander => native::bystander(&harness),
            Measure::Start => native::start(&harness),
            Measure::Hoards => native::large_tables(&harness),
            Measure::Node => node::traced(&harness, node),
            Measure::Hook => node::hooked(&harness, node),
            Measure::Python => languages::python(&harness),
            Measure::Go => languages::go(&harness),
            Measure::Java => languages::java(&harness),
            Measure::Scan => scan::crowded_machine(&harness),
            Measure::Endurance => endurance::mixed_load(&harness, node),
        }?;
    }
    Ok(())
}

/// Prints a row of the table. `max_ratio` is the highest `ratio` that meets the target.
fn row(measure: &str, ours: &str, beside: &str, ratio: f64, max_ratio: f64) {
    let outcome = if ratio <= max_ratio { "met" } else { "**missed**" };
    println!("| {measure} | {ours} | {beside} | {ratio:.2} | {max_ratio}, {outcome} |");
}
