//! Options that do not go together. A mistake in them ends the program with status 2.

use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::arguments::{Arguments, Format, Reporting, Task};
use super::values::Wanted;

const OVERWRITES_INPUT: &str = "that would overwrite the file that is read: write to another";

pub fn read_arguments() -> Arguments {
    let arguments = Arguments::parse();
    let mistake = match &arguments.task {
        None => in_hunt(&arguments).or_else(|| in_reporting(&arguments.reporting)),
        Some(Task::Report { file, reporting }) => {
            let outputs = [reporting.common.file(), reporting.record.as_deref()];
            let overwrites = outputs.into_iter().flatten().any(|output| is_same_file(file, output));
            overwrites.then_some(OVERWRITES_INPUT).or_else(|| in_reporting(reporting))
        }
        Some(Task::Diff { before, after, format, common }) => match common.file() {
            Some(output) if is_same_file(before, output) || is_same_file(after, output) => Some(OVERWRITES_INPUT),
            _ if format.is_none() && !matches!(common.format_of_file(), Format::Text | Format::Json) => {
                Some("a diff is text or JSON: give `-o` another ending")
            }
            _ => (before == "-" && after == "-").then_some("only one of the two can come from standard input"),
        },
        Some(_) => None,
    };
    mistake.map_or(arguments, |mistake| Arguments::command().error(ErrorKind::ArgumentConflict, mistake).exit())
}

fn in_hunt(arguments: &Arguments) -> Option<&'static str> {
    let (format, is_to_stdout) = (arguments.reporting.format(), arguments.reporting.common.file().is_none());
    Some(match (arguments.wanted.is_empty(), arguments.command.is_empty()) {
        (true, true) => "there is nothing to trace: give `-p PID`, or a command after `--`",
        (false, false) => "attaching and launching exclude each other: give either `-p PID` or a command",
        (true, false) if format != Format::Text && arguments.reporting.common.output.is_none() => {
            "a launched command owns standard output: give `-o FILE` for any format but text"
        }
        _ if arguments.wait && !matches!(arguments.wanted[..], [Wanted::Name(_)]) => {
            "a pid does not come back after a restart: give `--wait` one name, as in `-p gateway.js`"
        }
        _ if arguments.interval.is_some() && is_to_stdout && !matches!(format, Format::Text | Format::Json) => {
            "reports of that format cannot follow one another: give `--interval` a file to replace, with `-o FILE`"
        }
        _ => return None,
    })
}

fn in_reporting(reporting: &Reporting) -> Option<&'static str> {
    match (reporting.common.file(), reporting.record.as_deref()) {
        (_, Some(record)) if record == "-" => Some("standard output is for the report: give `--record` a file"),
        (Some(output), Some(record)) if is_same_file(output, record) => {
            Some("the report would overwrite the recording: give `-o` and `--record` different files")
        }
        (None, _) if reporting.format() == Format::Pprof && io::stdout().is_terminal() => {
            Some("a profile is binary: give `-o FILE`, and open that with `go tool pprof`")
        }
        _ => None,
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => one != "-" && std::path::absolute(one).ok() == std::path::absolute(other).ok(),
    }
}
