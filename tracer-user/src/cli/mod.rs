//! The command line.

mod arguments;
mod backend;
mod caller;
mod destination;
mod doctor;
mod hook;
mod launch;
mod messages;
mod signals;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

use crate::analysis::{self, report::Report};
use crate::event::Pid;
use crate::ledger::Ledger;
use crate::output::{self, Style};
use crate::source::{self, Options, Source};
use arguments::{Arguments, Format, Task};
use caller::Caller;
use destination::Destination;
use launch::Launched;
use messages::say;

const COULD_NOT_TRACE: u8 = 1;
const FOUND_ALARM: u8 = 3;

/// Runs fdtrace with this process's arguments.
pub fn main() -> ExitCode {
    let arguments = Arguments::read();
    messages::set_up_log(arguments.verbose);
    ExitCode::from(run(&arguments).unwrap_or_else(|error| {
        say(&format!("fdtrace: {error:#}"));
        COULD_NOT_TRACE
    }))
}

fn run(arguments: &Arguments) -> Result<u8> {
    let caller = Caller::behind_sudo();
    let options = Options {
        ring_bytes: arguments.ring_bytes(),
        async_stacks: arguments.async_stacks,
        verbose: arguments.verbose,
        hook: hook::file(caller.as_ref()),
    };
    match arguments.task {
        Some(Task::Hook { .. }) => hook::write_and_print(caller.as_ref()).map(|()| 0),
        Some(Task::Doctor { pid }) => {
            Ok(if doctor::examine(&source::this_system()?, pid, &options)? { 0 } else { COULD_NOT_TRACE })
        }
        None => hunt(arguments, &options, caller),
    }
}

fn hunt(arguments: &Arguments, options: &Options, caller: Option<Caller>) -> Result<u8> {
    signals::listen()?;
    let destination = Destination::open(arguments.output.as_deref(), caller.as_ref())?;
    let command = launch::prepare(&arguments.command, caller.as_ref())?;
    launch::raise_own_descriptor_limit();
    let system = source::this_system()?;
    let mut targets = arguments.pids.iter().map(|&id| system.resolve_target(id)).collect::<Result<Vec<_>>>()?;
    targets.sort_unstable();
    targets.dedup();
    let mut source = backend::start(arguments.backend, &system, &targets, options)?;

    announce(arguments, &targets);
    let launched = command.map(|command| Launched::start(command, &mut *source)).transpose()?;
    let outcome = trace(source, arguments).and_then(|ledger| {
        let report = analysis::analyze(&ledger);
        deliver(&report, destination, arguments, caller.as_ref())?;
        Ok(report.has_alarm())
    });
    let command_status = launched.map_or(0, Launched::finish);
    Ok(if outcome? && arguments.fail_on_leak { FOUND_ALARM } else { command_status })
}

fn announce(arguments: &Arguments, targets: &[Pid]) {
    let until = arguments.duration.map(|duration| format!(" for {}", analysis::words::span(duration)));
    let until = until.unwrap_or_default();
    if let Some(program) = arguments.command.first() {
        return say(&format!("Tracing {}{until}.", program.display()));
    }
    for id in arguments.pids.iter().filter(|id| !targets.contains(id)) {
        say(&format!("{id} is a thread, so its whole process is traced."));
    }
    let pids = targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    say(&format!("Tracing pid {pids}{until}. Reproduce the bug, then press Ctrl-C for the report."));
}

fn trace(mut source: Box<dyn Source>, arguments: &Arguments) -> Result<Ledger> {
    let deadline = arguments.duration.and_then(|duration| Instant::now().checked_add(duration));
    let end = || [deadline, signals::received().map(|signal| signal.at)].into_iter().flatten().min();
    let mut ledger = Ledger::default();
    while source.step(&end, &mut |event| ledger.apply(event))? {}
    Ok(ledger)
}

fn deliver(report: &Report, destination: Destination, arguments: &Arguments, caller: Option<&Caller>) -> Result<()> {
    let text = |path: std::path::PathBuf| path.into_os_string().into_string().ok();
    let style = Style {
        all: arguments.all,
        bold: destination.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        working_directory: std::env::current_dir().ok().and_then(text),
        home: caller.and_then(Caller::home).or_else(std::env::home_dir).and_then(text),
    };
    destination.write(&match arguments.format {
        Format::Text => output::text(report, &style),
        Format::Json => output::json(report),
    })
}
