//! The options. A mistake in them ends the program with status 2.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum, value_parser};

use crate::event::Pid;
use crate::source::Backend;

const EXAMPLES: &str = "\
Examples:
  sudo fdtrace -p 4182                        Reproduce the bug, then press Ctrl-C
  sudo fdtrace -p 4182 --duration 30s --format json -o report.json
  sudo fdtrace --fail-on-leak -- ./run-tests  Exit with 3 if the tests leak
  fdtrace doctor -p 4182                      See what works on this machine

Exit status: 0 report written; 1 could not trace, read or write; 2 bad usage; 3 alarm under --fail-on-leak.
Otherwise a launched command's status is passed on.";

/// Names the line of source that leaks file descriptors or processes.
#[derive(Parser)]
#[command(name = "fdtrace", bin_name = "fdtrace", version, arg_required_else_help = true, after_help = EXAMPLES)]
#[command(
    override_usage = "fdtrace [OPTIONS] -p PID[,PID...]\n       fdtrace [OPTIONS] -- COMMAND [ARG...]\n       fdtrace TASK"
)]
#[command(args_conflicts_with_subcommands = true, subcommand_value_name = "TASK", subcommand_help_heading = "Tasks")]
pub struct Arguments {
    #[command(subcommand)]
    pub task: Option<Task>,
    /// Attach to these running processes and their descendants
    #[arg(short = 'p', long = "pid", value_name = "PID", value_delimiter = ',', value_parser = parse_pid)]
    pub pids: Vec<Pid>,
    /// Stop after this long, such as 30s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Write the report to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Show every site, stack and failed call in the text report
    #[arg(long)]
    pub all: bool,
    /// Exit with status 3 if a site is an alarm
    #[arg(long)]
    pub fail_on_leak: bool,
    /// In Node, also find the callers of streams and connections, which open a tick later. Slows each tick
    #[arg(long)]
    pub async_stacks: bool,
    /// How to trace
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    pub backend: Choice,
    /// eBPF's buffer for events, in KiB; raise it if the report says that events were lost
    #[arg(long, value_name = "KIB", default_value_t = 32 * 1024, value_parser = value_parser!(u32).range(16..=1 << 20))]
    ring_size: u32,
    /// Log what fdtrace and its probes do
    #[arg(short, long)]
    pub verbose: bool,
    /// Launch this command, as the user who called sudo, and trace it from its first call
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Task {
    /// Check what fdtrace can do here, with a remedy for what it cannot
    Doctor {
        /// Check this process too
        #[arg(short = 'p', long, value_parser = parse_pid)]
        pid: Option<Pid>,
    },
    /// Write the preload that gives JavaScript lines without eBPF, and print its path
    #[command(after_help = "Example:\n  NODE_OPTIONS=\"--require $(fdtrace hook node)\" node server.js")]
    Hook {
        #[arg(value_parser = ["node"])]
        runtime: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Choice {
    /// The best that works
    Auto,
    /// Linux, as root
    Ebpf,
    /// macOS, as root, where System Integrity Protection allows it
    Dtrace,
    /// Anywhere, without root. Only the hook gives lines
    Poll,
}

impl Choice {
    pub fn backend(self) -> Option<Backend> {
        match self {
            Self::Auto => None,
            Self::Ebpf => Some(Backend::Ebpf),
            Self::Dtrace => Some(Backend::Dtrace),
            Self::Poll => Some(Backend::Poll),
        }
    }
}

impl Arguments {
    pub fn read() -> Self {
        let arguments = Self::parse();
        let mistake = match (arguments.pids.is_empty(), arguments.command.is_empty()) {
            _ if arguments.task.is_some() => return arguments,
            (true, true) => "there is nothing to trace: give `-p PID`, or a command after `--`",
            (false, false) => "attaching and launching exclude each other: give either `-p PID` or a command",
            (true, false) if arguments.format != Format::Text && arguments.output.is_none() => {
                "a launched command owns standard output: give `-o FILE` for any format but text"
            }
            _ => return arguments,
        };
        Self::command().error(ErrorKind::ArgumentConflict, mistake).exit()
    }

    pub fn ring_bytes(&self) -> u32 {
        self.ring_size.next_power_of_two() * 1024
    }
}

fn parse_pid(text: &str) -> Result<Pid, &'static str> {
    let pid = text.trim().parse::<i32>().ok().filter(|&pid| pid > 0);
    pid.map(i32::unsigned_abs).ok_or("a pid is a positive number: look it up with `pgrep -a NAME`")
}

/// A bare number is seconds.
fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || {
        let span: jiff::Span = text.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let duration = text.parse().map_or_else(|_| with_unit(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a time above zero, such as 30s, 5m or 1h30m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        let milliseconds = ["30", "0.5", "500ms", "1.5s", "5m", "2 min", "1h30m", "1d"];
        let milliseconds = milliseconds.map(|text| parse_duration(text).unwrap().as_millis());
        assert_eq!(milliseconds, [30_000, 500, 500, 1500, 300_000, 120_000, 5_400_000, 86_400_000]);
        for text in ["", "0", "0s", "-5", "-5s", "soon", "nan", "1e400"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
