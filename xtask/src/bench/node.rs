//! Measures what eBPF tracing and the hook each cost a Node server. The loads are `server.js` and `express.js`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::harness::{Harness, medians, source};
use super::process::Process;
use super::{REPEATS, row};
use crate::shell;

fn server(node: &Path, options: &str) -> Result<Process> {
    start(node, "server.js", options)
}

fn start(node: &Path, script: &str, options: &str) -> Result<Process> {
    Process::start(Command::new(node).arg(source(script)).env("NODE_OPTIONS", options), "")
}

fn requests_per_second(server: &Process) -> Result<f64> {
    rate_of_route(server, "")
}

fn rate_of_route(server: &Process, route: &str) -> Result<f64> {
    let url = format!("http://127.0.0.1:{}/{route}", server.ready_line);
    let summary = shell::output(Command::new("wrk").args(["-t1", "-c16", "-d2s", &url]))?;
    Ok(summary
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
        .context("wrk gave no rate")?
        .trim()
        .parse()?)
}

pub fn traced(harness: &Harness, node: &Path) -> Result<()> {
    const PAIRS: u64 = 100_000;
    let mut server = server(node, "")?;
    // The first run warms the server up.
    requests_per_second(&server)?;
    // `floor` and `kept` are the shares of the throughput that remain under empty probes and under fdtrace.
    let [alone, floor, kept, pair, added, seconds, megabytes] = medians(3 * REPEATS, || {
        let alone = requests_per_second(&server)?;
        let pair = server.ask("pairs", PAIRS)?;
        let mut empty_probes = harness.load(&[])?;
        empty_probes.ask("probes", 0)?;
        let floor = requests_per_second(&server)?;
        drop(empty_probes);
        let fdtrace = harness.fdtrace(&server, "ebpf")?;
        let traced = requests_per_second(&server)?;
        let added = server.ask("pairs", PAIRS)? - pair;
        let seconds = fdtrace.seconds_until_ready;
        let megabytes = fdtrace.stop()?.peak_megabytes;
        ensure!(harness.opens_through("file", "server.js")? >= PAIRS as f64, "fdtrace has missed stacks");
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

pub fn hooked(harness: &Harness, node: &Path) -> Result<()> {
    const PAIRS: u64 = 20_000;
    let hook =
        shell::output(Command::new(&harness.fdtrace).args(["hook", "node"]).env("XDG_DATA_HOME", harness.path("")))?;
    let mut plain = server(node, "")?;
    let mut hooked = server(node, &format!("--require {hook}"))?;
    // The first runs warm the servers up.
    requests_per_second(&plain)?;
    requests_per_second(&hooked)?;
    let [alone, kept, pair, added] = medians(3 * REPEATS, || {
        let alone = requests_per_second(&plain)?;
        let pair = plain.ask("pairs", PAIRS)?;
        Ok([alone, requests_per_second(&hooked)? / alone, pair, hooked.ask("pairs", PAIRS)? - pair])
    })?;
    println!("| Throughput lost to the hook | {:.1}% | {alone:.0} requests a second | | |", 100.0 * (1.0 - kept));
    println!("| Added by the hook to `openSync` and `closeSync` | {added:.0} ns | {pair:.0} ns without | | |");

    crate::node::install_packages()?;
    let plain = start(node, "express.js", "")?;
    let hooked = start(node, "express.js", &format!("--require {hook}"))?;
    for route in ["json", "read", "send"] {
        let [alone, kept] = medians(REPEATS, || {
            let alone = rate_of_route(&plain, route)?;
            Ok([alone, rate_of_route(&hooked, route)? / alone])
        })?;
        let lost = format!("{:.1}%", 100.0 * (1.0 - kept));
        let name = format!("Throughput that Express loses to the hook on `/{route}`");
        row(&name, &lost, &format!("{alone:.0} requests a second"), 1.0 - kept, 0.1);
    }
    Ok(())
}
