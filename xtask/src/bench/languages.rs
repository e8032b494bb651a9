//! Measures the time that fdtrace adds to an open and close in Python, Go and Java.

use std::process::Command;

use anyhow::{Result, ensure};

use super::harness::{Harness, medians};
use super::process::Process;
use super::{REPEATS, row};
use crate::shell;
use crate::test::java::{debian_jdk, javac};
use crate::test::languages::{DEBIAN_GO, DEBIAN_PYTHON};

const PAIRS: u64 = 100_000;

pub fn python(harness: &Harness) -> Result<()> {
    let script = shell::workspace().join("tests/programs/python/timed.py");
    pairs(harness, "Python's `open` and `close`", Command::new(DEBIAN_PYTHON).arg(&script), "timed.py")?;

    let hook = shell::output(
        Command::new(&harness.fdtrace).args(["hook", "python"]).env("XDG_DATA_HOME", harness.path("data")),
    )?;
    let mut plain = Process::start(Command::new(DEBIAN_PYTHON).arg(&script), "ready")?;
    let mut hooked = Process::start(Command::new(DEBIAN_PYTHON).arg(&script).env("PYTHONPATH", hook), "ready")?;
    let [alone, with_hook] = medians(REPEATS, || Ok([plain.ask("pairs", PAIRS)?, hooked.ask("pairs", PAIRS)?]))?;
    println!("| The same, with the hook | {:.0} ns | {alone:.0} ns without it | | |", with_hook - alone);
    Ok(())
}

pub fn go(harness: &Harness) -> Result<()> {
    let module = shell::workspace().join("tests/programs/go");
    let program = harness.path("timed");
    let build = ["build", "-buildvcs=false", "-o"];
    shell::run(Command::new(DEBIAN_GO).args(build).arg(&program).arg("./timed").current_dir(module))?;
    pairs(harness, "Go's `os.Open` and `Close`", &mut Command::new(program), "timed.go")
}

pub fn java(harness: &Harness) -> Result<()> {
    let jdk = debian_jdk()?;
    shell::run(javac(&jdk, harness.scratch.path()).arg("shop/Timed.java"))?;
    let mut command = Command::new(jdk.join("java"));
    command.arg("shop.Timed").current_dir(harness.scratch.path());
    pairs(harness, "Java's `FileInputStream` and `close`", &mut command, "Timed.java")?;

    let jvm = Process::start(&mut command, "ready")?;
    let native = harness.load(&[])?;
    let seconds_to_attach = |target: &Process| {
        let fdtrace = harness.fdtrace(target, "ebpf")?;
        let seconds = fdtrace.seconds_until_ready;
        fdtrace.stop().map(|_| seconds)
    };
    let [to_jvm, to_native] = medians(REPEATS, || Ok([seconds_to_attach(&jvm)?, seconds_to_attach(&native)?]))?;
    row(
        "Until `Tracing`, for a JVM",
        &format!("{to_jvm:.2} s"),
        &format!("C {to_native:.2} s"),
        to_jvm / to_native,
        2.0,
    );
    Ok(())
}

/// Times pairs of an open and a close with and without fdtrace. Their stacks must pass through `file`.
fn pairs(harness: &Harness, calls: &str, command: &mut Command, file: &str) -> Result<()> {
    let mut load = Process::start(command, "ready")?;
    let [alone, added] = medians(REPEATS, || {
        let alone = load.ask("pairs", PAIRS)?;
        let fdtrace = harness.fdtrace(&load, "ebpf")?;
        let added = load.ask("pairs", PAIRS)? - alone;
        fdtrace.stop()?;
        ensure!(harness.opens_through("file", file)? >= PAIRS as f64, "fdtrace has missed stacks");
        Ok([alone, added])
    })?;
    println!("| Added to {calls} | {added:.0} ns | {alone:.0} ns untraced | | |");
    Ok(())
}
