//! Measures what fdtrace costs, beside the other tracers and in the same run. It prints the table of docs/cost.md.

mod languages;
mod native;
mod node;
mod rig;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::shell::{self, as_root};
use crate::{run, tools};
use rig::Rig;

const TURNS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Which to run. All of them take eight minutes
    measures: Vec<Measure>,
    /// fdtrace and Node, for the run as root
    #[arg(long, hide = true, num_args = 2)]
    programs: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    Pairs,
    Storm,
    Children,
    Bystander,
    Start,
    Hoards,
    Node,
    Hook,
    Python,
    Go,
}

pub fn bench(Options { measures, programs }: Options) -> Result<()> {
    let [fdtrace, node] = &programs[..] else {
        tools::install_packages(&["bpftrace", "valgrind", "strace", "wrk", "procps", "python3", "golang-go"])?;
        let (fdtrace, node) = (run::build()?, crate::node::builds(false)?.pop().context("no Node")?);
        return shell::run(
            as_root(env::current_exe()?).args(env::args_os().skip(1)).arg("--programs").args([fdtrace, node]),
        );
    };
    let rig = Rig::new(fdtrace.clone())?;
    println!("| Measure | fdtrace | Beside | Ratio | Target |\n|---|---|---|---|---|");
    for measure in Measure::value_variants().iter().filter(|it| measures.is_empty() || measures.contains(it)) {
        match measure {
            Measure::Pairs => native::pairs(&rig),
            Measure::Storm => native::storm(&rig),
            Measure::Children => native::children(&rig),
            Measure::Bystander => native::bystander(&rig),
            Measure::Start => native::start(&rig),
            Measure::Hoards => native::hoards(&rig),
            Measure::Node => node::traced(&rig, node),
            Measure::Hook => node::hooked(&rig, node),
            Measure::Python => languages::python(&rig),
            Measure::Go => languages::go(&rig),
        }?;
    }
    Ok(())
}

fn row(measure: &str, ours: &str, beside: &str, ratio: f64, most: f64) {
    let outcome = if ratio <= most { "met" } else { "**missed**" };
    println!("| {measure} | {ours} | {beside} | {ratio:.2} | {most}, {outcome} |");
}
