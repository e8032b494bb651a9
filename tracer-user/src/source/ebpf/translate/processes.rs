//! Translates the records about the life of a process, and keeps track of which descriptor table each one uses.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fdtrace_ebpf::wire;
use rustc_hash::FxHashMap;

use super::output::Output;
use super::programs::Programs;
use super::record::{Record, Unusable};
use super::table_ids::TableIds;
use crate::event::{Fd, FoundProcess, Pid, ProcessChange, Relation, StackId, TableChange, TableId, Text};
use crate::os::linux::names;
use crate::os::system::RunState;
use crate::os::{Identity, System};

/// The system gives the start time of a process only to a clock tick, so two times this close count as equal.
const START_TIME_PRECISION: Duration = Duration::from_millis(20);

/// The processes that are being followed.
///
/// A process is followed from the attach or from its fork until its exit. Either record can be lost when the ring is
/// full. A lost fork shows as a record from an unknown pid, and that process is adopted. A lost exit shows in no
/// record, so after a loss every process is checked against the system. Without that check, a later process with the
/// same pid would be taken for the old one.
pub struct Processes {
    pub table_ids: TableIds,
    /// The program that each process runs. The methods here keep it in step with forks, execs and exits.
    pub programs: Programs,
    followed: FxHashMap<Pid, Followed>,
    system: Arc<dyn System>,
}

struct Followed {
    since: SystemTime,
    /// The table that its threads use, except for any that has unshared its own.
    main_table: TableId,
    /// Maps the pid that this process knows a child by to the one that fdtrace knows it by. The map is empty unless
    /// the process is in another pid namespace.
    children_by_inner_pid: FxHashMap<Pid, Pid>,
    /// The check after a loss found that it had exited. Its last records may still be in the ring.
    is_gone: bool,
}

impl Followed {
    fn new(main_table: TableId) -> Self {
        Self { since: SystemTime::now(), main_table, children_by_inner_pid: FxHashMap::default(), is_gone: false }
    }

    fn has_exited(&self, pid: Pid, system: &dyn System) -> bool {
        let Some(status) = system.status(pid) else { return true };
        let is_pid_reused = status.started > self.since + START_TIME_PRECISION;
        is_pid_reused || matches!(status.state, RunState::Zombie(_))
    }
}

impl Processes {
    pub fn new(system: Arc<dyn System>, programs: Programs) -> Self {
        Self { table_ids: TableIds::default(), programs, followed: FxHashMap::default(), system }
    }

    /// Starts to follow a process whose fork was not seen.
    pub fn follow(&mut self, pid: Pid, main_table: TableId) {
        self.followed.insert(pid, Followed::new(main_table));
        self.programs.read_from_host(pid);
    }

    pub fn is_followed(&self, pid: Pid) -> bool {
        self.followed.contains_key(&pid)
    }

    /// The main table of the process that sent `record`. A process that is not followed yet is adopted.
    pub fn main_table_of(&mut self, record: &Record<'_>, output: &mut Output) -> TableId {
        match self.followed.get(&record.header.pid) {
            Some(process) => process.main_table,
            None => self.adopt(record.header.pid, record.header.table, output),
        }
    }

    /// Follows a process whose fork record was lost. Its table starts as a copy of its parent's, and the next listing
    /// corrects that.
    #[cold]
    fn adopt(&mut self, pid: Pid, table_address: u64, output: &mut Output) -> TableId {
        let table = self.table_ids.create(table_address);
        self.follow(pid, table);
        let mut found = match self.system.status(pid) {
            Some(status) => self.system.describe_process(pid, &status, Relation::Descendant, Some(table)),
            None => unnamed_process(None, Relation::Descendant, table),
        };
        // The process may be a zombie by now, but it was running when it sent this record.
        found.is_zombie = false;
        if let Some(parent) = found.parent.and_then(|parent| self.followed.get(&parent)) {
            output.emit_table(table, TableChange::Inherited { from: parent.main_table });
        }
        output.emit_process(pid, ProcessChange::Found(Box::new(found)));
        table
    }

    /// Reads every process from the system again, because a lost record may have been an exec, a `dlopen` or an exit.
    pub fn check_after_loss(&mut self) {
        for (&pid, process) in &mut self.followed {
            process.is_gone |= process.has_exited(pid, &*self.system);
            if !process.is_gone {
                self.programs.read_from_host(pid);
            }
        }
    }

    /// Stops following the processes that `check_after_loss` found to be gone. The ring must have been emptied since.
    pub fn forget_gone(&mut self) {
        for (pid, _) in self.followed.extract_if(|_, process| process.is_gone) {
            self.programs.exited(pid);
        }
    }

    /// fdtrace itself has forked the command that it launches. The child's next record is its exec, which names it.
    pub fn launched(&mut self, record: &Record<'_>, output: &mut Output) -> Result<(), Unusable> {
        let fork: wire::Fork = record.body()?;
        let table = self.table_ids.create(fork.child_table);
        self.followed.insert(fork.child, Followed::new(table));
        let found = unnamed_process(Some(fork.parent), Relation::Target, table);
        output.emit_process(fork.child, ProcessChange::Found(Box::new(found)));
        Ok(())
    }

    /// A thread that uses the table `from` has made a process, or a thread with a table of its own. `open_fds` are
    /// those in the child's table, if that is a copy.
    pub fn forked(
        &mut self,
        record: &Record<'_>,
        from: TableId,
        stack: Option<StackId>,
        open_fds: Option<Vec<Fd>>,
        output: &mut Output,
    ) -> Result<(), Unusable> {
        let fork: wire::Fork = record.body()?;
        let pid = record.header.pid;
        let shares_table = fork.child_table == record.header.table;
        let table = if shares_table { from } else { self.table_ids.create(fork.child_table) };
        let is_thread = fork.child == pid;
        if is_thread {
            output.emit_table(table, TableChange::Unshared { from, pid, is_main: false, leaves_old: false });
            narrow(table, open_fds, output);
            return Ok(());
        }
        if !shares_table {
            output.emit_table(table, TableChange::Inherited { from });
            narrow(table, open_fds, output);
        }
        if fork.child_inside != u64::from(fork.child) {
            self.sender(record)?.children_by_inner_pid.insert(fork.child_inside as Pid, fork.child);
        }
        self.followed.insert(fork.child, Followed::new(table));
        self.programs.forked(pid, fork.child);
        let spawned = ProcessChange::Spawned { spawner: pid, parent: fork.parent, table, stack, command: None };
        output.emit_process(fork.child, spawned);
        Ok(())
    }

    /// A thread has replaced its table with a copy, through `unshare`, `close_range` or an exec.
    pub fn unshared(&mut self, record: &Record<'_>, main_table: TableId, output: &mut Output) -> Result<(), Unusable> {
        let unshare: wire::Unshare = record.body()?;
        let wire::Header { pid, tid, table: new_address, .. } = record.header;
        let from = self.table_ids.find(unshare.from, tid, main_table);
        let table = self.table_ids.create(new_address);
        let leaves_old = unshare.other_threads == 0;
        let is_main = leaves_old || tid == pid;
        if is_main {
            self.sender(record)?.main_table = table;
        }
        output.emit_table(table, TableChange::Unshared { from, pid, is_main, leaves_old });
        Ok(())
    }

    /// `table` is that of the thread that called exec, and `open_fds` are those that close-on-exec has left in it.
    pub fn executed(
        &mut self,
        record: &Record<'_>,
        table: TableId,
        open_fds: Option<Vec<Fd>>,
        output: &mut Output,
    ) -> Result<(), Unusable> {
        let (wire::User { uid, gid }, arguments) = record.body_and_tail()?;
        let pid = record.header.pid;
        self.sender(record)?.main_table = table;
        self.programs.executed(pid, Identity { uid, gid });
        narrow(table, open_fds, output);
        output.emit_process(pid, ProcessChange::Executed { command: Text::from_arguments(arguments), table });
        Ok(())
    }

    pub fn exited(&mut self, record: &Record<'_>, output: &mut Output) -> Result<(), Unusable> {
        let exit: wire::Exit = record.body()?;
        let pid = record.header.pid;
        self.followed.remove(&pid);
        self.programs.report_missed_runtime(pid, record.header.time);
        self.programs.exited(pid);
        self.table_ids.forget(record.header.table);
        output.emit_process(pid, ProcessChange::Limit(exit.descriptor_limit));
        output.emit_process(pid, ProcessChange::Exited(names::ending(exit.status as i32)));
        if exit.reaps_itself != 0 {
            output.emit_process(pid, ProcessChange::Reaped);
        }
        Ok(())
    }

    /// The sender has waited for a child, which it names by a pid of its own namespace.
    pub fn reaped(&mut self, record: &Record<'_>, output: &mut Output) -> Result<(), Unusable> {
        let reap: wire::Reap = record.body()?;
        let child = if reap.is_our_namespace != 0 {
            Some(reap.child)
        } else {
            self.sender(record)?.children_by_inner_pid.get(&reap.child).copied()
        };
        // A child whose fork was not seen cannot be named here. The session notices its reaping in `/proc`.
        if let Some(child) = child {
            output.emit_process(child, ProcessChange::Reaped);
        }
        Ok(())
    }

    fn sender(&mut self, record: &Record<'_>) -> Result<&mut Followed, Unusable> {
        self.followed.get_mut(&record.header.pid).ok_or(Unusable)
    }
}

/// The sender has signalled another traced process.
pub fn signalled(record: &Record<'_>, stack: Option<StackId>, output: &mut Output) -> Result<(), Unusable> {
    let wire::Signal { receiver, number, to_group } = record.body()?;
    let signal = names::signal(number as i32);
    output.emit_process(receiver, ProcessChange::Signalled { signal, to_group: to_group != 0, stack });
    Ok(())
}

/// Closes whatever the kernel's own bitmap does not show as open, provided that the bitmap arrived whole.
fn narrow(table: TableId, open_fds: Option<Vec<Fd>>, output: &mut Output) {
    if let Some(open) = open_fds {
        output.emit_table(table, TableChange::Narrowed { open });
    }
}

/// A process whose command and start time could not be read, or do not exist yet.
fn unnamed_process(parent: Option<Pid>, relation: Relation, table: TableId) -> FoundProcess {
    FoundProcess {
        parent,
        command: Text::default(),
        started: SystemTime::now(),
        relation,
        table: Some(table),
        is_zombie: false,
    }
}
