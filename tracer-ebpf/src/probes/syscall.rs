//! System calls. Closes are recorded on entry and all else on return, so that a descriptor
//! number is always seen to die before another thread is seen to reuse it.

use fdtrace_ebpf::settings::{Counter, Role, standing};
use fdtrace_ebpf::wire::{Failure, Kind, Range, Watch};

use crate::call::Call;
use crate::maps::{count, standing_of};
use crate::record::{Probe, Record};
use crate::task::Task;
use crate::{births, file, mapping, process, runtime, stack, table, watch};

pub const EBADF: i32 = 9;
const EINTR: i32 = 4;
const EAGAIN: i32 = 11;
const EINPROGRESS: i64 = 115;
/// From here on the kernel restarts the call, and the program sees no failure.
const ERESTARTSYS: i32 = 512;

const CLOSE_RANGE_UNSHARE: u32 = 2;

#[inline(always)]
fn begin(probe: Probe, call: Call) -> Option<&'static mut Record> {
    let pid = Task::current_pid();
    if standing_of(pid) != standing::TRACED {
        return None;
    }
    if Task::is_in_foreign_call() {
        count(Counter::ForeignCalls);
        return None;
    }
    Record::begin(probe, pid, call.number())
}

#[inline(always)]
pub fn entered(call: Call) {
    let role = call.role();
    if !matches!(role, Role::Close | Role::CloseRange | Role::Unshare | Role::Exec) {
        return;
    }
    let Some(record) = begin(Probe::Enter, call) else { return };
    match role {
        Role::Close => closing(record, call.argument::<0>() as i32),
        Role::CloseRange if call.argument::<2>() as u32 == 0 => closing_range(record, call),
        _ => table::remember(record),
    }
}

#[inline(always)]
pub fn closing(record: &mut Record, fd: i32) {
    // Any close may turn out to be the first of two, and the report names both.
    stack::capture_briefly(record);
    if table::file_at(record.header.table, fd) == 0 {
        record.send_body(Kind::Failed, Failure { request: 0, errno: EBADF, fd });
    } else {
        record.send_body(Kind::Closed, Range { first: fd as u32, last: fd as u32 });
    }
}

#[inline(always)]
fn closing_range(record: &mut Record, call: Call) {
    stack::capture_briefly(record);
    record
        .send_body(Kind::RangeClosed, Range { first: call.argument::<0>() as u32, last: call.argument::<1>() as u32 });
}

#[inline(always)]
pub fn returned(call: Call, result: i64) {
    let role = call.role();
    if matches!(role, Role::Ignored | Role::Close | Role::Kill | Role::KillOne) || !is_of_interest(role, call, result) {
        return;
    }
    let Some(record) = begin(Probe::Return, call) else { return };
    let fd = call.argument::<0>() as i32;
    match role {
        Role::CloseRange | Role::Unshare => {
            table::send_if_unshared(record);
            // No other thread can reuse a number in a table that is private now.
            if role == Role::CloseRange && result == 0 && call.argument::<2>() as u32 == CLOSE_RANGE_UNSHARE {
                closing_range(record, call);
            }
        }
        Role::Connect | Role::Bind => {
            let kind = if role == Role::Bind { Kind::Bound } else { Kind::Connected };
            file::send_address(record, kind, fd, call.argument::<1>(), u64::from(call.argument::<2>() as u32));
        }
        Role::RemoveWatch => {
            // It tells a runtime's clean-up at exit from the program's own.
            stack::capture_briefly(record);
            record.send_body(Kind::WatchRemoved, Watch { fd, number: call.argument::<1>() as i32 });
        }
        Role::Wait4 | Role::Waitid => process::waited(record, role, call, result),
        Role::Mmap => mapping::send_mmap(record, call, result as u64),
        Role::Mprotect => mapping::send_containing(record, call.argument::<0>()),
        _ => acquired(record, role, call, result),
    }
}

/// Decides from the registers alone, which is cheaper than looking the process up.
#[inline(always)]
fn is_of_interest(role: Role, call: Call, result: i64) -> bool {
    let succeeded = result >= 0;
    match role {
        Role::Mmap | Role::Mprotect => succeeded && call.argument::<2>() & mapping::PROT_EXEC != 0,
        Role::Connect => succeeded || result == -EINPROGRESS,
        Role::Bind | Role::RemoveWatch | Role::Waitid | Role::Recvmsg | Role::Recvmmsg => succeeded,
        Role::Wait4 => result > 0,
        Role::Exec => !succeeded,
        _ => births::is_asked_for(role, call) && (succeeded || is_failure(role == Role::Accept, -result as i32)),
    }
}

/// Whether an error means that something was refused, rather than "not yet".
#[inline(always)]
pub fn is_failure(is_accept: bool, errno: i32) -> bool {
    errno != EINTR && errno < ERESTARTSYS && !(is_accept && errno == EAGAIN)
}

/// A call that was to make descriptors, a watch or a process.
#[inline(always)]
fn acquired(record: &mut Record, role: Role, call: Call, result: i64) {
    if result >= 0 && role != Role::AddWatch {
        births::collect(record, role, call, result);
        if record.loops.birth_count == 0 {
            return;
        }
    }
    let request = if role == Role::OpenAt { runtime::request_behind(record, call, call.argument::<1>()) } else { 0 };
    stack::capture(record);
    if result < 0 {
        *record.body() = Failure { request, errno: -result as i32, fd: -1 };
        match role {
            Role::Open | Role::Exec => record.append_user_path(call.argument::<0>()),
            Role::OpenAt | Role::AddWatch => record.append_user_path(call.argument::<1>()),
            _ => false,
        };
        record.send(Kind::Failed);
    } else if role == Role::AddWatch {
        watch::send_added(record, call.argument::<0>() as i32, result as i32, call.argument::<1>());
    } else {
        births::send(record, births::copied_from(role, call), request);
    }
}
