//! What fdtrace costs Python and Go.

use std::process::Command;

use anyhow::{Result, ensure};

use super::TURNS;
use super::rig::{Process, Rig, medians};
use crate::shell;
use crate::test::languages::{DEBIAN_GO, DEBIAN_PYTHON};

pub fn python(rig: &Rig) -> Result<()> {
    let script = shell::workspace().join("tests/programs/python/timed.py");
    pairs(rig, "Python's `open` and `close`", Command::new(DEBIAN_PYTHON).arg(script), "timed.py")
}

pub fn go(rig: &Rig) -> Result<()> {
    let (module, program) = (shell::workspace().join("tests/programs/go"), rig.path("timed"));
    let build = ["build", "-buildvcs=false", "-o"];
    shell::run(Command::new(DEBIAN_GO).args(build).arg(&program).arg("./timed").current_dir(module))?;
    pairs(rig, "Go's `os.Open` and `Close`", &mut Command::new(program), "timed.go")
}

fn pairs(rig: &Rig, calls: &str, command: &mut Command, file: &str) -> Result<()> {
    const PAIRS: u64 = 100_000;
    let mut load = Process::start(command, "ready")?;
    let [alone, added] = medians(TURNS, || {
        let (alone, fdtrace) = (load.ask("pairs", PAIRS)?, rig.fdtrace(&load, "ebpf")?);
        let added = load.ask("pairs", PAIRS)? - alone;
        fdtrace.stop()?;
        ensure!(rig.opens_through("file", file)? >= PAIRS as f64, "fdtrace has missed stacks");
        Ok([alone, added])
    })?;
    println!("| Added to {calls} | {added:.0} ns | {alone:.0} ns untraced | | |");
    Ok(())
}
