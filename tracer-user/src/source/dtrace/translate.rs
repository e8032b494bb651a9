//! Turns the records of the D script into events.

use std::collections::BTreeMap;
use std::sync::Arc;

use fdtrace_dtrace::{Happening, Record};

use super::calls::{self, errno_name};
use super::stacks::{Regions, Stacks};
use crate::event::{
    Attempt, Ending, EventQueue, Fact, Failure, Pid, ProcessChange, Relation, StackId, TableChange, TableId, Text, Time,
};
use crate::hook::{Age, Waiting};
use crate::os::macos_signal_name as signal_name;
use crate::os::system::Status;
use crate::os::{Listing, System, ending};
use crate::source::session::{Context, SentSignal, SignalRouter};

struct Followed {
    table: TableId,
    parent: Pid,
    /// The time of an exec that no listing has followed yet. No probe shows which descriptors the new program got.
    unlisted_exec: Option<Time>,
}

pub struct Translator {
    system: Arc<dyn System>,
    processes: BTreeMap<Pid, Followed>,
    signals: SignalRouter,
    stacks: Stacks,
    last_table_id: u64,
    /// The pid and command line of what fdtrace has launched, until the record of its exec arrives.
    launched: Option<(Pid, Text)>,
}

fn path_text(path: &Option<Vec<u8>>) -> Option<Text> {
    path.as_deref().map(Text::from_bytes)
}

/// The JavaScript stack that the hook has noted for the call.
fn noted_stack(context: &mut Context, record: &Record, at: Time) -> Option<StackId> {
    let Context { hook, events, .. } = context;
    let pid = record.pid;
    if !hook.is_hooked(pid) {
        return None;
    }
    match &record.happening {
        Happening::Opened { fds, path, .. } => {
            hook.stack_of_open(pid, *fds.first()?, path_text(path).as_deref(), at, events)
        }
        &Happening::Signalled { target, .. } => hook.stack_of_signal(pid, target, at, events),
        _ => None,
    }
}

impl Translator {
    pub fn new(system: Arc<dyn System>, is_intel: bool) -> Self {
        Self {
            stacks: Stacks::new(system.clone(), is_intel),
            system,
            processes: BTreeMap::new(),
            signals: SignalRouter::default(),
            last_table_id: 0,
            launched: None,
        }
    }

    /// Starts to follow a process whose start was not seen, and returns its table.
    pub fn follow(&mut self, pid: Pid, status: &Status) -> TableId {
        self.stacks.read_process(pid);
        self.add_process(pid, status.parent, status.group)
    }

    /// Ignores the calls of `pid` until it runs `command`. Before that it is still fdtrace's own child.
    pub fn expect_exec(&mut self, pid: Pid, command: Text) {
        self.launched = Some((pid, command));
    }

    fn add_process(&mut self, pid: Pid, parent: Pid, group: Pid) -> TableId {
        self.last_table_id += 1;
        let table = TableId(self.last_table_id);
        self.processes.insert(pid, Followed { table, parent, unlisted_exec: None });
        self.signals.add(&*self.system, pid, parent, group);
        table
    }

    fn is_fdtrace(&self, pid: Pid) -> bool {
        pid == std::process::id() || self.launched.as_ref().is_some_and(|&(launched, _)| launched == pid)
    }

    pub fn translate(&mut self, context: &mut Context, record: &Record, at: Time, regions: Regions) {
        let pid = record.pid;
        match record.happening {
            Happening::Began | Happening::Tick | Happening::Followed => return,
            Happening::Reaped { child } => return context.events.push(at, Fact::Process(child, ProcessChange::Reaped)),
            Happening::Executed | Happening::Exited { .. } => {}
            _ if self.is_fdtrace(pid) => return,
            _ => {}
        }
        if !self.processes.contains_key(&pid) {
            // The record of the process's fork was dropped. The next listing fills its table.
            let Some(status) = self.system.status(pid) else { return };
            let table = self.follow(pid, &status);
            context.push_found(at, pid, &status, Relation::Descendant, Some(table));
        }
        let table = self.processes[&pid].table;
        let stack =
            noted_stack(context, record, at).or_else(|| self.stacks.resolve(record, at, regions, &mut context.events));
        match &record.happening {
            Happening::Opened { call, fds, copy_of, path, flags } => {
                let description = Arc::new(calls::description(call, path_text(path), *flags));
                for &fd in fds {
                    let change = TableChange::Opened { fd, description: description.clone(), copy_of: *copy_of, stack };
                    context.events.push(at, Fact::Table(table, change));
                }
            }
            &Happening::Closed { fd } => {
                context.events.push(at, Fact::Table(table, TableChange::Closed { first: fd, last: fd, stack }));
            }
            Happening::Failed { call, errno, closed, path } => {
                let call = calls::plain_name(call);
                let errno = errno_name(*errno);
                let path = path_text(path);
                let noted = context.hook.take_failure(pid, &call, &errno, path.as_deref(), &mut context.events);
                let stack = noted.as_ref().map_or(stack, |noted| noted.stack);
                let attempt = match (noted.map(|noted| noted.attempt), *closed) {
                    // The hook knows the script that made the first close, where DTrace has only a thread of the pool.
                    (Some(again @ Attempt::CloseAgain(_)), _) => again,
                    (_, Some(fd)) => Attempt::Close { table, fd },
                    (_, None) => Attempt::Acquire { resource: calls::resource(&call, &errno), path },
                };
                context.events.push(at, Fact::Failed(Box::new(Failure { pid, call, errno, stack, attempt, count: 1 })));
            }
            &Happening::Spawned { child, is_fork } => {
                let group = self.signals.group_of(pid).unwrap_or(pid);
                let child_table = self.add_process(child, pid, group);
                // A child of `posix_spawn` starts with an empty table, which its first listing fills.
                if is_fork {
                    context.events.push(at, Fact::Table(child_table, TableChange::Inherited { from: table }));
                    self.stacks.forked(pid, child, at);
                }
                let change =
                    ProcessChange::Spawned { spawner: pid, parent: pid, table: child_table, stack, command: None };
                context.events.push(at, Fact::Process(child, change));
                context.hook.expect_child(child, pid, at, Age::New);
                context.hook.match_children(at, Waiting::All, &mut context.events);
            }
            &Happening::SpawnFailed { child } => {
                self.exited(context, child, Ending::Unknown, at);
                context.events.push(at, Fact::Process(child, ProcessChange::Reaped));
            }
            Happening::Executed => self.executed(context, pid, at),
            Happening::Exited { status } => {
                let ending = status.map_or(Ending::Unknown, |status| ending(status, signal_name));
                self.exited(context, pid, ending, at);
            }
            &Happening::Signalled { target, signal } => {
                let signal = SentSignal { sender: pid, kill_pid: target, name: signal_name(signal), stack };
                self.signals.route(&*self.system, &signal, at, &mut context.events);
            }
            Happening::Began | Happening::Tick | Happening::Followed | Happening::Reaped { .. } => {}
        }
    }

    fn executed(&mut self, context: &mut Context, pid: Pid, at: Time) {
        let launched_command = self.launched.take_if(|(launched, _)| *launched == pid).map(|(_, command)| command);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.unlisted_exec = Some(at);
        let table = process.table;
        context.hook.forget(pid);
        self.stacks.read_process(pid);
        // The record lacks the arguments, and the system no longer has them if the process is gone already.
        let command = self.system.command(pid).or(launched_command).unwrap_or_else(|| "(a brief program)".into());
        context.events.push(at, Fact::Table(table, TableChange::Narrowed { open: Vec::new() }));
        context.events.push(at, Fact::Process(pid, ProcessChange::Executed { command, table }));
    }

    fn exited(&mut self, context: &mut Context, pid: Pid, ending: Ending, at: Time) {
        context.hook.match_children(at, Waiting::AllExcept(&[pid]), &mut context.events);
        if let Some(process) = self.processes.remove(&pid) {
            context.hook.attribute_at_exit(pid, process.table, at, &mut context.events);
        }
        context.hook.forget(pid);
        self.signals.remove(pid);
        self.stacks.forget(pid);
        context.events.push(at, Fact::Process(pid, ProcessChange::Exited(ending)));
    }

    /// Prepares for a listing of `table` that `began` at the given time, and returns the table's process.
    ///
    /// Returns None if the listing has to be discarded, because the process has exited or run another program since.
    pub fn before_listing(
        &mut self,
        events: &mut EventQueue,
        table: TableId,
        listing: &Listing,
        began: Time,
    ) -> Option<Pid> {
        let (&pid, process) = self.processes.iter_mut().find(|(_, process)| process.table == table)?;
        if process.unlisted_exec.is_some_and(|exec| exec >= began) {
            return None;
        }
        if process.unlisted_exec.take().is_some() {
            let parent = process.parent;
            let from = self.processes.get(&parent).map(|parent| parent.table);
            // What the new program has opened itself is in the ledger's table already, and `Copied` leaves that alone.
            for (&fd, description) in listing {
                let copied = TableChange::Copied { fd, description: description.clone(), from };
                events.push(began, Fact::Table(table, copied));
            }
        }
        Some(pid)
    }
}
