//! Runs a trace, which is what fdtrace does without a subcommand: attach or launch, read events, write the report.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::arguments::Arguments;
use super::display::Display;
use super::launch::{self, Launched};
use super::messages::{reason, say};
use super::monitor::Monitor;
use super::reporter::{Reporter, finish_recording};
use super::sudo_user::SudoUser;
use super::values::ProcessSelector;
use super::{backend, exit_status, signals, targets};
use crate::event::{Event, Fact, Gap, Pid, Time};
use crate::os::System;
use crate::os::search::Search;
use crate::os::service::Service;
use crate::output::numbers::span;
use crate::output::{self, live::Request};
use crate::recording::EventSink;
use crate::source::{Options, Restarts, Source};

/// Returns the exit status: that of an alarm if it is asked for, or else that of the launched command.
pub fn run(arguments: &Arguments, options: &Options, sudo_user: Option<&SudoUser>) -> Result<u8> {
    let mut reporter = Reporter::new(&arguments.reporting.common, sudo_user)?;
    let mut sink = reporter.event_sink(&arguments.reporting, sudo_user)?;
    // Opening a FIFO waits for its reader, so until here a signal has to end fdtrace in the ordinary way.
    signals::install_handlers()?;
    let system = crate::os::this_system()?;
    let command = launch::prepare(&arguments.command, sudo_user, &*system)?;
    launch::raise_own_descriptor_limit();
    let mut monitor = Monitor::new(arguments)?;
    let (targets, mut source) = attach(arguments, &system, options)?;
    if let Some(service) = arguments.service() {
        source.follow_service(service.clone(), BTreeSet::new());
    }

    announce(arguments, &*system, &targets);
    if let Some((command, received)) = command.as_ref().zip(signals::received()) {
        let program = command.get_program().display();
        say(&format!("{} came before {program} had started, so there is no report.", received.signal));
        return Ok(exit_status::of_signal(received.signal as i32));
    }
    let launched = command.map(|command| Launched::start(command, &mut *source)).transpose()?;
    // A launched command has to be ended and reaped even if the trace fails, so errors wait until after that.
    let outcome = read_events(source, arguments, &mut sink, &mut reporter, &mut monitor).and_then(|()| {
        let report = reporter.analyze(&sink.ledger);
        let written = reporter.write_final(&report, arguments.reporting.format());
        let recorded = finish_recording(&mut sink, &arguments.reporting);
        written.and(recorded).map(|()| reporter.alarm_status(&report))
    });
    let command_status = launched.map_or(exit_status::SUCCESS, Launched::finish);
    Ok(outcome?.unwrap_or(command_status))
}

/// Returns the targets, and the source of their events. A launch has no targets yet.
fn attach(arguments: &Arguments, system: &Arc<dyn System>, options: &Options) -> Result<(Vec<Pid>, Box<dyn Source>)> {
    let targets = match (arguments.service(), &arguments.selectors[..]) {
        (Some(service), _) if arguments.wait => return follow_restarts(service.clone(), system, arguments, options),
        (None, [ProcessSelector::Name(name)]) if arguments.wait => {
            return follow_restarts(Service::Name(name.clone()), system, arguments, options);
        }
        (Some(service), _) => targets::of_service(&**system, service)?,
        (None, selectors) => {
            let resolved = selectors.iter().map(|selector| targets::resolve(&**system, selector));
            resolved.collect::<Result<BTreeSet<_>>>()?.into_iter().collect()
        }
    };
    let (_, source) = backend::start(arguments.backend, system, &targets, options)?;
    Ok((targets, source))
}

/// Waits for the service, and returns a source that goes on with its successor after each restart.
fn follow_restarts(
    service: Service,
    system: &Arc<dyn System>,
    arguments: &Arguments,
    options: &Options,
) -> Result<(Vec<Pid>, Box<dyn Source>)> {
    let mut search = Search::new(service);
    loop {
        let found = targets::wait_for_service(&**system, &mut search)?;
        if let [ProcessSelector::Name(name)] = &arguments.selectors[..] {
            targets::only_match(&**system, name, &found)?;
        }
        let (backend, first) = match backend::start(arguments.backend, system, &found, options) {
            // A process has exited before the attach, so the wait goes on.
            Err(_) if !found.iter().all(|&pid| system.is_running(pid)) => continue,
            started => started?,
        };
        let shared_system = system.clone();
        let options = options.clone();
        let start = Box::new(move |targets: &[Pid]| backend.start(shared_system.clone(), targets, &options));
        return Ok((found, Box::new(Restarts::new(system.clone(), search, first, start))));
    }
}

/// Tells the user what is being traced, and how to end the trace.
fn announce(arguments: &Arguments, system: &dyn System, targets: &[Pid]) {
    /// A service may have hundreds of processes.
    const MAX_NAMES: usize = 8;
    let duration = arguments.duration.map(|duration| format!(" for {}", span(duration))).unwrap_or_default();
    let or = if duration.is_empty() { "" } else { ", or" };
    let until = if arguments.until_alarm { format!("{duration}{or} until the first alarm") } else { duration };
    if let Some(program) = arguments.command.first() {
        return say(&format!("Tracing {}{until}.", program.display()));
    }
    for selector in &arguments.selectors {
        if let ProcessSelector::Pid(id) = selector
            && !targets.contains(id)
        {
            say(&format!("{id} is a thread, so its whole process is traced."));
        }
    }
    // `--redact` applies here too, because standard error is often pasted together with the report.
    let command = |pid| {
        system.command(pid).map(|command| if arguments.reporting.common.redact { command.program() } else { command })
    };
    let name = |&pid: &Pid| output::process_name(&command(pid).unwrap_or_default(), pid);
    let others = targets.get(MAX_NAMES).map(|_| format!("and {} more", targets.len() - MAX_NAMES));
    let names: Vec<_> = targets.iter().take(MAX_NAMES).map(name).chain(others).collect();
    let ending = if until.is_empty() { ", then press Ctrl-C for the report" } else { " now" };
    say(&format!("Tracing {}{until}. Reproduce the bug{ending}.", names.join(", ")));
}

/// Passes events from the source to the ledger, and keeps the display up to date, until the trace ends.
fn read_events(
    mut source: Box<dyn Source>,
    arguments: &Arguments,
    sink: &mut EventSink,
    reporter: &mut Reporter,
    monitor: &mut Monitor,
) -> Result<()> {
    let deadline = Cell::new(arguments.duration.and_then(|duration| Instant::now().checked_add(duration)));
    let end = || [deadline.get(), signals::received().map(|signal| signal.at)].into_iter().flatten().min();
    let mut display = Display::choose(arguments, &reporter.style)?;
    let mut has_reported_failure = false;
    while source.step(&end, &mut |event| sink.take(event))? {
        sink.compact_if_due();
        if let Some(error) = sink.failure.as_ref().filter(|_| !has_reported_failure) {
            let gap = Gap::RecordingStopped { error: reason(error).into() };
            display.say(&output::gap_text(&gap));
            sink.take(Event { at: Time::ZERO, fact: Fact::Gap(gap) });
            has_reported_failure = true;
        }
        // Once the end has come, the remaining events are read without pausing to draw.
        if end().is_some_and(|end| end <= Instant::now()) {
            continue;
        }
        if signals::take_report_request() {
            display.write_requested_report(&sink.ledger, reporter, arguments.reporting.format());
        }
        if monitor.update(&sink.ledger, reporter).is_break() {
            deadline.set(Some(Instant::now()));
        }
        match display.update(&sink.ledger, reporter) {
            Some(Request::Mark { is_set }) => sink.take(Event { at: sink.ledger.now, fact: Fact::Mark { is_set } }),
            Some(Request::End) => deadline.set(Some(Instant::now())),
            None => {}
        }
    }
    sink.compact_at_end();
    Ok(())
}
