//! What fdtrace and the hook cost Node.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::rig::{Process, Rig, medians, source};
use super::{TURNS, row};
use crate::shell;

fn server(node: &Path, options: &str) -> Result<Process> {
    Process::start(Command::new(node).arg(source("server.js")).env("NODE_OPTIONS", options), "")
}

fn requests_per_second(server: &Process) -> Result<f64> {
    let url = format!("http://127.0.0.1:{}/", server.greeting);
    let summary = shell::output(Command::new("wrk").args(["-t1", "-c16", "-d2s", &url]))?;
    Ok(summary
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
        .context("wrk gave no rate")?
        .trim()
        .parse()?)
}

pub fn traced(rig: &Rig, node: &Path) -> Result<()> {
    const PAIRS: u64 = 100_000;
    let mut server = server(node, "")?;
    requests_per_second(&server)?;
    let [alone, floor, kept, pair, added, seconds, megabytes] = medians(3 * TURNS, || {
        let (alone, pair) = (requests_per_second(&server)?, server.ask("pairs", PAIRS)?);
        let mut hooks = rig.load(&[])?;
        let floor = hooks.ask("hooks", 0).and_then(|_| requests_per_second(&server))?;
        drop(hooks);
        let fdtrace = rig.fdtrace(&server, "ebpf")?;
        let (traced, added) = (requests_per_second(&server)?, server.ask("pairs", PAIRS)? - pair);
        let (seconds, (_, megabytes)) = (fdtrace.seconds_until_ready, fdtrace.stop()?);
        ensure!(rig.opens_through("file", "server.js")? >= PAIRS as f64, "fdtrace has missed stacks");
        Ok([alone, floor / alone, traced / alone, pair, added, seconds, megabytes])
    })?;
    let lost = format!("{:.1}% of {alone:.0} requests a second", 100.0 * (1.0 - kept));
    let beside = format!("empty hooks {:.1}%", 100.0 * (1.0 - floor));
    row("Throughput lost by a Node server that reads a file per request", &lost, &beside, 1.0 - kept, 0.05);
    println!("| Added to Node's `openSync` and `closeSync` | {added:.0} ns | {pair:.0} ns untraced | | |");
    row("Until `Tracing`, for Node", &format!("{seconds:.2} s"), "1 s", seconds, 1.0);
    row("Peak memory, for Node", &format!("{megabytes:.0} MB"), "150 MB", megabytes / 150.0, 1.0);
    Ok(())
}

pub fn hooked(rig: &Rig, node: &Path) -> Result<()> {
    const PAIRS: u64 = 20_000;
    let hook = shell::output(Command::new(&rig.fdtrace).args(["hook", "node"]).env("XDG_DATA_HOME", rig.path("")))?;
    let (mut plain, mut hooked) = (server(node, "")?, server(node, &format!("--require {hook}"))?);
    requests_per_second(&plain).and_then(|_| requests_per_second(&hooked))?;
    let [alone, kept, pair, added] = medians(3 * TURNS, || {
        let (alone, pair) = (requests_per_second(&plain)?, plain.ask("pairs", PAIRS)?);
        Ok([alone, requests_per_second(&hooked)? / alone, pair, hooked.ask("pairs", PAIRS)? - pair])
    })?;
    println!("| Throughput lost to the hook | {:.1}% | {alone:.0} requests a second | | |", 100.0 * (1.0 - kept));
    println!("| Added by the hook to `openSync` and `closeSync` | {added:.0} ns | {pair:.0} ns without | | |");
    Ok(())
}
