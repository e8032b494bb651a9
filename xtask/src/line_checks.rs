//! `cargo xtask check-lines`: traces the bundled examples with one backend, and checks the line that each report names.
//!
//! The tests compose what `dtrace` prints. On a Mac that allows DTrace, this is what runs the real one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::run::build_example;
use crate::shell::{self, as_root, cargo};

/// The scripts in `examples`, each with a part of its leaking line.
const SCRIPTS: [(&str, &str); 3] =
    [("traversal.js", "fs.openSync(file"), ("terminals.js", "fs.openSync('/dev/ptmx'"), ("orphans.js", "spawn('sh'")];

#[derive(clap::Args)]
pub struct Options {
    /// `poll`, `dtrace` or `ebpf`
    backend: String,
    /// Keep the reports and the recordings here
    directory: PathBuf,
}

pub fn check(options: &Options) -> Result<()> {
    shell::run(cargo().args(["build", "--locked", "--workspace", "--bin", "fdtrace"]))?;
    fs::create_dir_all(&options.directory)?;
    // sudo replaces PATH.
    let node = PathBuf::from(shell::output(Command::new("node").args(["--print", "process.execPath"]))?);
    for (script, leak) in SCRIPTS {
        check_example(options, script, leak, &[&node, &Path::new("examples").join(script)])?;
    }
    // Polling has no lines for native code.
    if options.backend != "poll" {
        check_example(options, "indexer.c", "open(path", &[&build_example()?])?;
    }
    Ok(())
}

fn check_example(options: &Options, name: &str, leak: &str, command: &[&Path]) -> Result<()> {
    let source = fs::read_to_string(shell::workspace().join("examples").join(name))?;
    let line =
        1 + source.lines().position(|line| line.contains(leak)).with_context(|| format!("{name} has changed"))?;
    let saved = options.directory.canonicalize()?.join(format!("{}-{name}", options.backend));
    let [report, recording] = ["json", "gz"].map(|extension| saved.with_added_extension(extension));

    let program = shell::target_directory().join("debug/fdtrace");
    let mut fdtrace = if options.backend == "poll" { Command::new(program) } else { as_root(program) };
    fdtrace.args(["--backend", &options.backend]).arg("-o").arg(&report).arg("--record").arg(recording);
    shell::run(fdtrace.arg("--").args(command).arg("tracer-user/src").current_dir(shell::workspace()))?;

    let json: Value = serde_json::from_slice(&fs::read(&report)?)?;
    let (alarm, frame) = (&json["sites"][0]["alarm"], &json["sites"][0]["frame"]);
    let is_named = frame["file"].as_str().is_some_and(|file| file.ends_with(name)) && frame["line"] == line;
    ensure!(*alarm == true && is_named, "{} does not lead with an alarm at {name}:{line}", report.display());
    println!("{} names {name}:{line}.", options.backend);
    Ok(())
}
