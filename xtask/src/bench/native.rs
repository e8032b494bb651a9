//! What fdtrace costs a native program, and what it takes itself.

use anyhow::{Result, ensure};

use super::rig::{Process, Rig, medians};
use super::{TURNS, row};

pub fn pairs(rig: &Rig) -> Result<()> {
    const PAIRS: u64 = 100_000;
    let lap = |load: &mut Process| Ok::<_, anyhow::Error>(medians(3, || Ok([load.ask("pairs", PAIRS)?]))?[0]);
    let mut load = rig.load(&[])?;
    let [alone, theirs, ours] = medians(TURNS, || {
        let (alone, bpftrace) = (lap(&mut load)?, rig.bpftrace(&load)?);
        let theirs = lap(&mut load)? - alone;
        let fdtrace = bpftrace.stop().and_then(|_| rig.fdtrace(&load, "ebpf"))?;
        let ours = lap(&mut load)? - alone;
        fdtrace.stop()?;
        ensure!(rig.opens_through("function", "main")? == 3.0 * PAIRS as f64, "fdtrace has missed stacks");
        Ok([alone, theirs, ours])
    })?;
    let under = |wrapper: &[&str], count| {
        let mut load = rig.load(wrapper)?;
        load.ask("pairs", 100).and_then(|_| load.ask("pairs", count)).map(|each| each - alone)
    };
    let valgrind = under(&["valgrind", "--quiet", "--tool=none", "--track-fds=yes"], PAIRS)?;
    let strace = under(&["strace", "-k", "-o", "/dev/null", "-e", "trace=openat,close"], 1000)?;
    let peers = format!("bpftrace {theirs:.0} ns, `valgrind --track-fds` {valgrind:.0} ns, `strace -k` {strace:.0} ns");
    row(&format!("Added to an open and close of {alone:.0} ns"), &format!("{ours:.0} ns"), &peers, ours / theirs, 0.8);
    Ok(())
}

pub fn storm(rig: &Rig) -> Result<()> {
    let mut load = rig.load(&[])?;
    let fdtrace = rig.fdtrace(&load, "ebpf")?;
    let (early, at_first) = (load.ask("storm", 5)?, fdtrace.megabytes("VmRSS")?);
    let (total, at_last) = (early + load.ask("storm", 55)?, fdtrace.megabytes("VmRSS")?);
    fdtrace.stop()?;
    let missed =
        total - rig.opens_through("function", "main")? + rig.report()?["lost_events"].as_f64().unwrap_or(f64::NAN);
    row("Events or stacks lost in a 60 s storm", &missed.to_string(), &format!("{total} pairs"), missed / total, 0.0);
    row(
        "Memory after that storm",
        &format!("{at_last:.0} MB"),
        &format!("{at_first:.0} MB after 5 s"),
        at_last / at_first,
        1.1,
    );
    Ok(())
}

pub fn children(rig: &Rig) -> Result<()> {
    let mut load = rig.load(&[])?;
    let fdtrace = rig.fdtrace(&load, "ebpf")?;
    let mut after = |count| load.ask("children", count).and_then(|_| fdtrace.megabytes("VmRSS"));
    let (at_first, at_last) = (after(10_000)?, after(90_000)?);
    fdtrace.stop()?;
    ensure!(rig.opens_through("function", "main")? == 100_000.0, "fdtrace has missed children");
    let beside = format!("{at_first:.0} MB after 10,000");
    row("Memory after 100,000 exited children", &format!("{at_last:.0} MB"), &beside, at_last / at_first, 1.1);
    Ok(())
}

pub fn bystander(rig: &Rig) -> Result<()> {
    let (mut bystander, target) = (rig.load(&[])?, rig.load(&[])?);
    let mut lap = || bystander.ask("calls", 2_000_000);
    let [empty, ours] = medians(3 * TURNS, || {
        let (alone, mut hooks) = (lap()?, rig.load(&[])?);
        let empty = hooks.ask("hooks", 0).and_then(|_| lap())? - alone;
        drop(hooks);
        let fdtrace = rig.fdtrace(&target, "ebpf")?;
        let ours = lap()? - alone;
        fdtrace.stop().map(|_| [empty, ours])
    })?;
    row(
        "Added to a call of an untraced process",
        &format!("{ours:.0} ns"),
        &format!("empty hooks {empty:.0} ns"),
        ours / empty,
        1.2,
    );
    Ok(())
}

pub fn start(rig: &Rig) -> Result<()> {
    let mut load = rig.load(&[])?;
    let [their_start, their_memory, our_start, our_memory] = medians(TURNS, || {
        let mut figures = [0.0; 4];
        for (index, figures) in figures.chunks_mut(2).enumerate() {
            let tracer = if index == 0 { rig.bpftrace(&load) } else { rig.fdtrace(&load, "ebpf") }?;
            load.ask("pairs", 100_000)?;
            (figures[0], figures[1]) = (tracer.seconds_until_ready, tracer.stop()?.1);
        }
        Ok(figures)
    })?;
    row(
        "Until `Tracing`",
        &format!("{our_start:.2} s"),
        &format!("bpftrace {their_start:.2} s"),
        our_start / their_start,
        1.0,
    );
    row(
        "Peak memory",
        &format!("{our_memory:.0} MB"),
        &format!("bpftrace {their_memory:.0} MB"),
        our_memory / their_memory,
        1.0,
    );
    Ok(())
}

pub fn hoards(rig: &Rig) -> Result<()> {
    let measure = |count: u64| {
        let mut load = rig.load(&[])?;
        let fdtrace = rig.fdtrace(&load, "ebpf")?;
        let figures = load.ask("hoard", count).and_then(|_| fdtrace.stop())?;
        let report = rig.report()?;
        ensure!(report["sites"][0]["open"] == count, "fdtrace has missed descriptors: {}", report["warnings"]);
        Ok(figures)
    };
    let ((few_seconds, few_memory), (seconds, memory)) = (measure(100_000)?, measure(1_000_000)?);
    let (ours, beside) = (format!("{seconds:.1} s"), format!("{few_seconds:.2} s for 100,000"));
    row("Ctrl-C to JSON, with 1,000,000 open", &ours, &beside, seconds / few_seconds, 11.0);
    row("The same", &ours, "5 s", seconds / 5.0, 1.0);
    let beside = format!("{few_memory:.0} MB for 100,000");
    row("Peak memory with 1,000,000 open", &format!("{memory:.0} MB"), &beside, memory / few_memory, 11.0);
    Ok(())
}
