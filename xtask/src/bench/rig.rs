//! The loads and the tracers of a benchmark, as processes that end when they are dropped.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell;

/// What a user would write instead of fdtrace. Its stacks need frame pointers.
const BPFTRACE: &str = r#"BEGIN { printf("Tracing\n"); }
    tracepoint:syscalls:sys_exit_openat /pid == $1 && args->ret >= 0/ { @stacks[args->ret] = ustack; }
    tracepoint:syscalls:sys_enter_close /pid == $1/ { delete(@stacks[(int64)args->fd]); }"#;
const WITH_TRACEFS: &str =
    r#"mount -t tracefs none /sys/kernel/tracing; mount -t debugfs none /sys/kernel/debug; exec "$@""#;

pub struct Rig {
    pub fdtrace: PathBuf,
    pub scratch: tempfile::TempDir,
}

/// A program that prints a line when it is ready, and one for each command.
pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
    pub greeting: String,
    pub seconds_until_ready: f64,
}

impl Rig {
    pub fn new(fdtrace: PathBuf) -> Result<Self> {
        let rig = Self { fdtrace, scratch: tempfile::tempdir()? };
        shell::run(Command::new("cc").args(["-O2", "-g", "-o"]).arg(rig.path("load")).arg(source("load.c")))?;
        Ok(rig)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// `wrapper` is a command that runs another, or nothing.
    pub fn load(&self, wrapper: &[&str]) -> Result<Process> {
        Process::start(Command::new("env").args(wrapper).arg(self.path("load")), "ready")
    }

    pub fn fdtrace(&self, target: &Process, backend: &str) -> Result<Process> {
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 2>&1"#, "sh"]).arg(&self.fdtrace).args([
            "--backend",
            backend,
            "--format",
            "json",
        ]);
        Process::start(command.arg("-o").arg(self.path("report.json")).args(["-p", &target.pid()]), "Tracing")
    }

    pub fn bpftrace(&self, target: &Process) -> Result<Process> {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", WITH_TRACEFS, "sh", "bpftrace", "-e", BPFTRACE, &target.pid()]);
        Process::start(command.stderr(Stdio::null()), "Tracing")
    }

    pub fn report(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.path("report.json"))?)?)
    }

    /// How many opens the report has with a stack that passes through a frame whose `field` has this `end`.
    pub fn opens_through(&self, field: &str, end: &str) -> Result<f64> {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let stacks = list(&self.report()?["sites"]).into_iter().flat_map(|site| list(&site["stacks"]));
        let passes = |stack: &Value| {
            list(&stack["frames"]).iter().any(|it| it[field].as_str().is_some_and(|it| it.ends_with(end)))
        };
        Ok(stacks
            .filter(|stack| stack["complete"] == true && passes(stack))
            .filter_map(|it| it["opened"].as_f64())
            .sum())
    }
}

pub fn source(name: &str) -> PathBuf {
    shell::workspace().join("xtask/src/bench").join(name)
}

impl Process {
    pub fn start(command: &mut Command, start_of_greeting: &str) -> Result<Self> {
        let began = Instant::now();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut process = Self { child, output, greeting: String::new(), seconds_until_ready: 0.0 };
        while process.greeting.is_empty() || !process.greeting.starts_with(start_of_greeting) {
            process.greeting = process.line().with_context(|| format!("{command:?} did not start"))?;
        }
        process.seconds_until_ready = began.elapsed().as_secs_f64();
        Ok(process)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "it has ended");
        Ok(line.trim().to_owned())
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn ask(&mut self, command: &str, count: u64) -> Result<f64> {
        self.child.stdin.as_mut().context("no pipe")?.write_all(format!("{command} {count}\n").as_bytes())?;
        Ok(self.line()?.parse()?)
    }

    /// `field` is one of `/proc/PID/status`.
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(Path::new("/proc").join(self.pid()).join("status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
        Ok(line.trim_matches(|it: char| !it.is_ascii_digit()).parse::<f64>()? * 1024.0 / 1e6)
    }

    /// Presses Ctrl-C. Returns the seconds until the tracer has ended, and its peak memory.
    pub fn stop(mut self) -> Result<(f64, f64)> {
        let (began, mut peak) = (Instant::now(), self.megabytes("VmHWM")?);
        shell::run(Command::new("kill").args(["-INT", &self.pid()]))?;
        while self.child.try_wait()?.is_none() {
            peak = self.megabytes("VmHWM").unwrap_or(peak);
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Ok((began.elapsed().as_secs_f64(), peak))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs `turn` so many times, and returns the median of each of its figures.
pub fn medians<const COUNT: usize>(
    turns: usize,
    mut turn: impl FnMut() -> Result<[f64; COUNT]>,
) -> Result<[f64; COUNT]> {
    let mut all = (0..turns).map(|_| turn()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| {
        all.sort_by(|one, other| one[index].total_cmp(&other[index]));
        all[turns / 2][index]
    }))
}
