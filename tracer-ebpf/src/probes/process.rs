//! The life of a process: fork, exec, signals, exit and reaping.

use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::{Counter, Role, standing};
use fdtrace_ebpf::wire::{Exit, Fork, Kind, Reap, Signal, flag};

use crate::call::Call;
use crate::kernel::{member, read, read_user};
use crate::maps::{TRACED, count, standing_of};
use crate::record::{Probe, Record};
use crate::task::Task;
use crate::{mapping, runtime, stack, table};

/// The most of a command line that is sent.
const ARGUMENT_BYTES: u64 = 1024;

/// Runs in the parent before the child can, so no call of the child is missed.
#[inline(always)]
pub fn forked(child: Task) {
    let pid = Task::current_pid();
    let child_standing = match standing_of(pid) {
        standing::TRACED => standing::TRACED,
        standing::LAUNCHER => standing::LAUNCHING,
        _ => return,
    };
    let Some(record) = Record::begin(Probe::Fork, pid, Call::current().number()) else { return };
    let child_inside = child.id_known_to(Task::current()).into();
    let fork = Fork { child_table: child.files(), child_inside, child: child.pid(), parent: child.parent().pid() };
    let shares_table = fork.child_table == record.header.table;
    if fork.child == pid {
        if shares_table {
            return;
        }
    } else if TRACED.insert(fork.child, child_standing, 0).is_err() {
        return count(Counter::ProcessesNotFollowed);
    } else {
        runtime::forked(record, fork.child);
    }
    if child_standing == standing::TRACED {
        stack::capture(record);
    }
    if !shares_table {
        table::send_open_bits(record, fork.child_table);
    }
    record.send_body(Kind::Forked, fork);
}

/// Runs after close-on-exec has done its work. Returns the pid if it is traced.
#[inline(always)]
pub fn executed() -> Option<u32> {
    let pid = Task::current_pid();
    let is_launch = match standing_of(pid) {
        standing::TRACED => false,
        standing::LAUNCHING => TRACED.insert(pid, standing::TRACED, 0).is_ok(),
        _ => return None,
    };
    let record = Record::begin(Probe::Exec, pid, 0)?;
    runtime::executed(record);
    let task = Task::current();
    // The later calls of a 32-bit program are noticed only if their numbers happen to have a role.
    if Task::is_in_foreign_call() {
        count(Counter::ForeignCalls);
    }
    let memory = task.memory();
    table::send_if_unshared(record);
    table::send_open_bits(record, record.header.table);

    *record.body() = task.user();
    let arguments: u64 = member(memory, Field::MmArgumentsStart);
    record.append_user(arguments, (member::<u64>(memory, Field::MmArgumentsEnd) - arguments).min(ARGUMENT_BYTES));
    record.send(Kind::Executed);

    // The kernel itself has mapped the program, and the dynamic linker in which it starts.
    record.header.flags |= flag::FROM_EXEC;
    mapping::send_containing(record, member(memory, Field::MmCodeStart));
    mapping::send_containing(record, Call::current().registers().ip);
    if is_launch {
        table::describe_all(record);
    }
    Some(pid)
}

/// Runs while the thread still has its table. Returns the pid if a traced process has ended.
#[inline(always)]
pub fn thread_exited() -> Option<u32> {
    let pid = Task::current_pid();
    if standing_of(pid) == 0 {
        return None;
    }
    let record = Record::begin(Probe::Exit, pid, 0)?;
    let task = Task::current();
    // Read before the thread count: the other threads leave the count first and the table second.
    let is_last_user = member::<u32>(record.header.table, Field::FilesUsers) == 1;
    if task.live_threads() != 0 {
        if is_last_user {
            record.send_body(Kind::TableDropped, ());
        }
        return None;
    }
    // Several threads can find none left, but only one removes the entry.
    TRACED.remove(pid).ok()?;
    table::describe_last_state(record);
    let exit = Exit {
        descriptor_limit: task.descriptor_limit(),
        status: member(task.0, Field::TaskExitCode),
        reaps_itself: task.parent().ignores_children().into(),
    };
    record.send_body(Kind::Exited, exit);
    Some(pid)
}

#[inline(always)]
pub fn waited(record: &mut Record, role: Role, call: Call, result: i64) {
    const WNOWAIT: u64 = 0x0100_0000;
    const SI_PID_OFFSET: u64 = 16;
    let child = if role == Role::Waitid { read_user(call.argument::<2>() + SI_PID_OFFSET) } else { result as u32 };
    if child != 0 && !(role == Role::Waitid && call.argument::<3>() & WNOWAIT != 0) {
        record.send_body(Kind::Reaped, Reap { child, is_our_namespace: Task::current().shares_our_namespace().into() });
    }
}

/// Runs once for each process that a signal reaches, so a signal to a group shows whom it missed.
#[inline(always)]
pub fn signalled(number: u32, information: u64, receiver: Task) {
    const SI_CODE_OFFSET: u64 = 8;
    const SEND_SIG_PRIV: u64 = 1;
    let call = Call::current();
    let role = call.role();
    // Timers send signals too, from interrupts that borrow whichever thread is running.
    let is_from_kernel = information == SEND_SIG_PRIV || read::<i32>(information + SI_CODE_OFFSET) > 0;
    if !matches!(role, Role::Kill | Role::KillOne) || is_from_kernel {
        return;
    }
    let (pid, receiver) = (Task::current_pid(), receiver.pid());
    if receiver == pid || standing_of(pid) != standing::TRACED || standing_of(receiver) != standing::TRACED {
        return;
    }
    let Some(record) = Record::begin(Probe::Signal, pid, call.number()) else { return };
    stack::capture(record);
    let to_group = role == Role::Kill && call.argument::<0>() as i32 <= 0;
    record.send_body(Kind::Signalled, Signal { receiver, number, to_group: to_group.into() });
}
