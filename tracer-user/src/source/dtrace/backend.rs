//! Connects the `dtrace` process and its translator to the session driver.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use fdtrace_dtrace::{Diagnostic, Happening, Record};

use super::stacks::Regions;
use super::supervisor::{Message, Supervisor};
use super::translate::Translator;
use crate::event::{Event, Fact, Gap, Pid, Relation, TableChange, TableId, Text, Time};
use crate::hook::{HookDirectory, TableSnapshot, Waiting, Watches};
use crate::os::clock::Clock;
use crate::os::process_list::ProcessList;
use crate::os::system::RunState;
use crate::os::{Listing, System, sudo};
use crate::source::Options;
use crate::source::session::{Backend, Context, Progress, Reconciling, Registered, Registration, Session, Start};

pub const PROGRAM: &str = "/usr/sbin/dtrace";
const PROBES_HIDDEN: &str = "System Integrity Protection hides DTrace's probes: \
     start the Mac in Recovery, run `csrutil enable --without dtrace`, and restart";

/// How long `dtrace` may take to compile the script and enable its probes.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const RECEIVE_TIMEOUT: Duration = Duration::from_millis(50);
/// One step takes no more than this many further messages, so that a flood does not starve the display.
const MAX_EXTRA_MESSAGES: usize = 64;
/// A `dtrace` that stays silent for this long past the end of the trace is not waited for.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);

struct DtraceBackend {
    hook_directory: HookDirectory,
    supervisor: Supervisor,
    translator: Translator,
    /// The tables that `register` has listed, until `read_initial_tables` takes them.
    initial_tables: Vec<(Pid, TableId, Listing)>,
    /// What `wait` has received, for `translate`.
    messages: Vec<Message>,
    /// Everything up to this time has been translated.
    through: Time,
    last_heard: Instant,
    /// The last error that `dtrace` has printed, which explains an early stop.
    last_error: Option<Text>,
}

fn needs_root() -> String {
    format!("DTrace needs root: {}", sudo::advice())
}

/// Says why DTrace cannot be used, as far as that shows without starting it.
pub fn check(system: &dyn System) -> Result<()> {
    ensure!(system.allows_dtrace(), PROBES_HIDDEN);
    ensure!(nix::unistd::geteuid().is_root(), needs_root());
    Ok(())
}

/// `dtrace` is the command without arguments. `is_intel` chooses which part of a universal binary is read.
pub fn attach(
    system: Arc<dyn System>,
    targets: &[Pid],
    options: &Options,
    dtrace: Command,
    is_intel: bool,
) -> Result<Session> {
    // The hook's notes go back to the start of the oldest target, so the clock has to as well.
    let clock = Clock::since(ProcessList::take(&*system).earliest_start(targets));
    let mut supervisor = Supervisor::start(dtrace)?;
    let (wall_time, messages) = wait_for_probes(&mut supervisor)?;
    let at = clock.time_of_wall(wall_time);
    let backend = DtraceBackend {
        hook_directory: options.hook.clone(),
        supervisor,
        translator: Translator::new(system.clone(), is_intel),
        initial_tables: Vec::new(),
        messages,
        through: at,
        last_heard: Instant::now(),
        last_error: None,
    };
    let start = Start { name: "dtrace", clock, at, wall_time, async_stacks: false, reconciling: Reconciling::Always };
    Session::attach(system, Box::new(backend), start, targets)
}

/// Returns the time at which the probes went live, and the messages so far.
fn wait_for_probes(supervisor: &mut Supervisor) -> Result<(SystemTime, Vec<Message>)> {
    let deadline = Instant::now() + START_TIMEOUT;
    let mut messages = Vec::new();
    while !supervisor.has_ended() && Instant::now() < deadline {
        messages.extend(supervisor.receive(RECEIVE_TIMEOUT));
        match messages.last() {
            Some(Message::Records(records)) => {
                if let Some(&Record { happening: Happening::Began, time, .. }) = records.first() {
                    supervisor.delete_script();
                    return Ok((time, messages));
                }
            }
            Some(Message::Diagnostic(Diagnostic::SystemIntegrityProtection, _)) => bail!(PROBES_HIDDEN),
            Some(Message::Diagnostic(Diagnostic::NeedsRoot, _)) => bail!(needs_root()),
            _ => {}
        }
    }
    let last_error = messages.iter().rev().find_map(|message| match message {
        Message::Diagnostic(_, text) => Some(&**text),
        _ => None,
    });
    let reason = last_error.unwrap_or("it gave no reason");
    bail!("DTrace did not start ({reason}): use `--backend poll`, and report this as a bug")
}

/// Has the D script follow the descendants of `targets` that are not in `registered` yet.
///
/// A running script takes no input. So it watches fdtrace's own calls of `getpgid`, and follows the pid in each.
fn register_with_script(system: &dyn System, targets: &[Pid], registered: &mut BTreeSet<Pid>) -> ProcessList {
    let process_list = ProcessList::take(system);
    for pid in process_list.with_descendants(targets) {
        if registered.insert(pid) {
            let _ = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(pid as i32)));
        }
    }
    process_list
}

/// Has the hook's notes give stacks to the descriptors of a listing.
fn attribute(context: &mut Context, pid: Pid, table: TableId, snapshot: &TableSnapshot<'_>) {
    context.hook.discover(pid, Some(snapshot.listing), &mut context.events);
    context.hook.attribute(pid, table, snapshot, &mut context.events);
}

/// macOS has no inotify watches. Notes from after `began` are left for DTrace's own records, or the next listing.
fn snapshot_of<'a>(system: &dyn System, listing: &'a Listing, began: Time) -> TableSnapshot<'a> {
    static NO_WATCHES: Watches = Watches::new();
    let has_socket_inodes = system.has_socket_inodes();
    TableSnapshot { listing, watches: &NO_WATCHES, began, ended: began, is_from_attach: false, has_socket_inodes }
}

impl DtraceBackend {
    /// Pushes the gaps that the received messages tell of, and returns their records.
    fn take_records(&mut self, context: &mut Context) -> Vec<Record> {
        let mut records = Vec::new();
        for message in self.messages.drain(..) {
            self.last_heard = Instant::now();
            match message {
                Message::Records(more) => records.extend(more),
                Message::Lost(count) | Message::Diagnostic(Diagnostic::Drops(count), _) => {
                    context.events.push(self.through, Fact::Gap(Gap::EventsLost(count)));
                }
                Message::Diagnostic(Diagnostic::Fault, _) => {
                    context.events.push(self.through, Fact::Gap(Gap::Faults(1)))
                }
                Message::Diagnostic(_, text) => self.last_error = Some(text),
                Message::Closed => {}
            }
        }
        records
    }
}

impl Backend for DtraceBackend {
    fn register(&mut self, context: &mut Context, targets: &[Pid]) -> Result<Registration> {
        let system = &*context.system;
        let mut registered = BTreeSet::new();
        register_with_script(system, targets, &mut registered);
        // The second round finds the children that were forked before their parent was registered.
        let process_list = register_with_script(system, targets, &mut registered);

        let mut processes = Vec::new();
        for pid in process_list.with_descendants(targets) {
            let status = process_list.0[&pid].clone();
            if targets.contains(&pid) && status.state != RunState::Running {
                continue;
            }
            let table = system.descriptors(pid, &Listing::new()).ok().map(|listing| {
                let table = self.translator.follow(pid, &status);
                self.initial_tables.push((pid, table, listing));
                table
            });
            processes.push(Registered { pid, status, table });
        }
        Ok(Registration { processes, process_list })
    }

    fn read_initial_tables(&mut self, context: &mut Context, at: Time) {
        for (pid, table, listing) in std::mem::take(&mut self.initial_tables) {
            for (&fd, description) in &listing {
                let found = TableChange::Found { fd, description: description.clone() };
                context.events.push(at, Fact::Table(table, found));
            }
            let snapshot = snapshot_of(&*context.system, &listing, at);
            attribute(context, pid, table, &TableSnapshot { is_from_attach: true, ..snapshot });
        }
    }

    fn launch(&mut self, context: &mut Context, command: &mut Command) -> io::Result<Child> {
        context.hook.add_to_command(&self.hook_directory, command, &mut context.events);
        let child = command.spawn()?;
        // The command is not reaped before the trace ends, so it has a status even if it has exited.
        let status = context.system.status(child.id()).ok_or(io::ErrorKind::NotFound)?;
        let table = self.translator.follow(child.id(), &status);
        context.push_found(self.through, child.id(), &status, Relation::Target, Some(table));
        let words = [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
        self.translator.expect_exec(child.id(), words.collect::<Vec<_>>().join(" ").into());
        Ok(child)
    }

    fn wait(&mut self) -> Result<()> {
        self.messages.extend(self.supervisor.receive(RECEIVE_TIMEOUT));
        self.messages.extend(std::iter::from_fn(|| self.supervisor.receive(Duration::ZERO)).take(MAX_EXTRA_MESSAGES));
        Ok(())
    }

    fn translate(&mut self, context: &mut Context, _: &dyn Fn() -> Option<Time>) {
        let records = self.take_records(context);
        context.hook.set_trace_end(context.end);
        context.hook.read_for_calls(&mut context.events);
        let execs = records.iter().filter(|record| record.happening == Happening::Executed);
        let mut later_execs: VecDeque<Pid> = execs.map(|record| record.pid).collect();
        for record in &records {
            self.through = self.through.max(context.clock.time_of_wall(record.time));
            if record.happening == Happening::Executed {
                later_execs.pop_front();
            }
            let regions = if later_execs.contains(&record.pid) { Regions::Replaced } else { Regions::Current };
            self.translator.translate(context, record, self.through, regions);
        }
        context.hook.match_children(self.through, Waiting::All, &mut context.events);
        context.hook.expire_unmatched(self.through, self.through, &mut context.events);
    }

    /// If `dtrace` has stopped by itself, the trace ends there, and what was seen until then is reported.
    fn progress(&mut self, context: &mut Context) -> Progress {
        let is_overdue = context.end.is_some_and(|end| end + SILENCE_TIMEOUT < context.clock.now());
        let has_stopped = self.supervisor.has_ended() || (is_overdue && self.last_heard.elapsed() > SILENCE_TIMEOUT);
        if has_stopped && context.end.is_none_or(|end| self.through < end) {
            context.events.push(self.through, Fact::Gap(Gap::DtraceStopped { error: self.last_error.take() }));
            context.end_by(Some(self.through));
        }
        Progress { through: self.through, has_stopped }
    }

    /// A listing is also what shows the descriptors that survived an exec, and what the hook's notes are matched with.
    fn push_reconciled(&mut self, context: &mut Context, event: Event) {
        let Fact::Table(table, TableChange::Listed(listed)) = event.fact else {
            return context.events.push(event.at, event.fact);
        };
        let began = context.clamp_to_end(listed.since);
        let Some(pid) = self.translator.before_listing(&mut context.events, table, &listed.descriptors, began) else {
            return;
        };
        context.events.push(event.at, Fact::Table(table, TableChange::Listed(listed.clone())));
        let snapshot = snapshot_of(&*context.system, &listed.descriptors, began);
        attribute(context, pid, table, &snapshot);
    }

    fn stop(&mut self, context: &mut Context, end: Time) -> Result<()> {
        // Only diagnostics come back, which count the latest drops.
        self.messages = self.supervisor.stop();
        self.take_records(context);
        context.hook.match_children(end, Waiting::None, &mut context.events);
        context.hook.expire_unmatched(Time::MAX, end, &mut context.events);
        Ok(())
    }
}
