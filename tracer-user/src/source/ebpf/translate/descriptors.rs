//! Translates the records about descriptors, inotify watches and failed calls.
//!
//! A `stack` parameter is the stack that the event is charged to. No function keeps any state.

use std::sync::Arc;

use fdtrace_ebpf::syscall::SyscallKind;
use fdtrace_ebpf::wire::{self, Kind, UseKind};

use super::record::{Record, Unusable};
use super::syscalls;
use crate::event::{Attempt, Description, Failure, Fd, StackId, TableChange, TableId, Text, Time, Use};
use crate::os::linux::names;

/// For the records whose body is a `wire::File`.
pub fn file(kind: Kind, file: &wire::File, description: Arc<Description>, stack: Option<StackId>) -> TableChange {
    let fd = file.fd;
    match kind {
        Kind::Opened | Kind::OpenedEarlier => {
            let copy_of = (file.copy_of >= 0).then_some(file.copy_of);
            TableChange::Opened { fd, description, copy_of, stack }
        }
        Kind::Inherited => TableChange::Found { fd, description },
        _ => TableChange::Described { fd, description },
    }
}

pub fn closed(range: &wire::Range, stack: Option<StackId>) -> TableChange {
    // `close_range` takes unsigned numbers, and programs pass `u32::MAX` for "all the rest".
    let clamp = |fd: u32| Fd::try_from(fd).unwrap_or(Fd::MAX);
    TableChange::Closed { first: clamp(range.first), last: clamp(range.last), stack }
}

/// `stack` has taken a connection from a pool, so the descriptor is charged to it from now on.
pub fn borrowed(record: &Record<'_>, stack: StackId) -> Result<TableChange, Unusable> {
    let wire::Request { id: fd, .. } = record.body()?;
    Ok(TableChange::Used { fd: fd as Fd, how: Use::Borrow, stack: Some(stack), since: None })
}

pub fn used(record: &Record<'_>, stack: Option<StackId>) -> Result<TableChange, Unusable> {
    let used: wire::Use = record.body()?;
    let how = match use_kind(&used)? {
        UseKind::Request => Use::Request,
        UseKind::MoreData => Use::MoreData,
        UseKind::Checkout | UseKind::Handover => Use::Checkout,
    };
    Ok(TableChange::Used { fd: used.fd, how, stack, since: None })
}

pub fn use_kind(used: &wire::Use) -> Result<UseKind, Unusable> {
    bytemuck::checked::try_cast(used.kind).map_err(|_| Unusable)
}

pub fn watch_added(record: &Record<'_>, stack: Option<StackId>) -> Result<TableChange, Unusable> {
    let (wire::Watch { fd, number }, tail) = record.body_and_tail()?;
    Ok(TableChange::WatchAdded { fd, number, path: Text::from_bytes(&record.path(tail)), stack })
}

pub fn watch_removed(record: &Record<'_>, stack: Option<StackId>) -> Result<TableChange, Unusable> {
    let wire::Watch { fd, number } = record.body()?;
    Ok(TableChange::WatchRemoved { fd, number, stack })
}

pub fn watches_listed(record: &Record<'_>, numbers: Vec<i32>, at: Time) -> Result<TableChange, Unusable> {
    let wire::Watch { fd, .. } = record.body()?;
    Ok(TableChange::WatchesListed { fd, since: at, numbers })
}

pub fn failed(record: &Record<'_>, table: TableId, stack: Option<StackId>) -> Result<Failure, Unusable> {
    let (wire::Failure { errno, fd, .. }, tail) = record.body_and_tail()?;
    let wire::Header { pid, call, .. } = record.header;
    let attempt = match syscalls::kind(call) {
        SyscallKind::Close => Attempt::Close { table, fd },
        kind => {
            // The tail is empty if the call takes no path, or the probe could not read it.
            let path = tail.strip_suffix(&[0]).map(Text::from_bytes);
            Attempt::Acquire { resource: syscalls::resource(kind), path }
        }
    };
    Ok(Failure { pid, call: syscalls::name(call), errno: names::errno(errno), stack, attempt, count: 1 })
}
