//! Descriptor tables as a whole: what they hold, and when a thread gets one of its own.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::wire::{Kind, Piece, Unshare, flag};

use crate::kernel::{member, read, repeat};
use crate::record::{PIECE, Record};
use crate::task::Task;
use crate::{file, watch};

/// The table that a thread had on entering a call that may replace it.
#[map]
static TABLE_ON_ENTRY: LruHashMap<u64, u64> = LruHashMap::with_max_entries(4096, 0);

/// The `struct file *` behind `fd`, or 0.
#[inline(always)]
pub fn file_at(files: u64, fd: i32) -> u64 {
    let table: u64 = member(files, Field::FilesTable);
    if fd as u32 >= member::<u32>(table, Field::TableCapacity) {
        return 0;
    }
    read(member::<u64>(table, Field::TableFiles) + u64::from(fd as u32) * 8)
}

#[inline(always)]
pub fn remember(record: &Record) {
    // An LRU map makes room for every insertion.
    let _ = TABLE_ON_ENTRY.insert(Task::current().0, record.header.table, 0);
}

/// Ends what `remember` began.
#[inline(never)]
pub fn send_if_unshared(record: &mut Record) {
    let task = Task::current();
    // SAFETY: the value is copied at once, and any bits are a valid `u64`.
    let Some(&from) = (unsafe { TABLE_ON_ENTRY.get(task.0) }) else { return };
    let _ = TABLE_ON_ENTRY.remove(task.0);
    if from != record.header.table {
        record.send_body(Kind::TableUnshared, Unshare { from, other_threads: u64::from(task.live_threads()) - 1 });
    }
}

/// Sends which descriptors are open in `files`, for the record that follows.
#[inline(never)]
pub fn send_open_bits(record: &mut Record, files: u64) {
    let table: u64 = member(files, Field::FilesTable);
    record.loops.cursor = member(table, Field::TableOpenBits);
    record.loops.end = record.loops.cursor + u64::from(member::<u32>(table, Field::TableCapacity) / 8);
    repeat(u32::MAX, |index| {
        let size = (record.loops.end - record.loops.cursor).min(PIECE);
        record.body::<Piece>().index = index.into();
        if !(record.append_kernel(record.loops.cursor, size) && record.try_send(Kind::OpenBitsPiece)) {
            return false;
        }
        record.loops.cursor += size;
        record.loops.cursor < record.loops.end
    });
    if record.loops.cursor == record.loops.end {
        record.header.flags |= flag::HAS_PIECES;
    }
}

#[inline(always)]
fn for_each_file(record: &mut Record, mut visit: impl FnMut(&mut Record, i32, u64)) {
    let capacity: u32 = member(member(record.header.table, Field::FilesTable), Field::TableCapacity);
    repeat(capacity, move |fd| {
        let file = file_at(record.header.table, fd as i32);
        if file != 0 {
            visit(record, fd as i32, file);
        }
        true
    });
}

/// Describes what a launched command starts with.
#[inline(always)]
pub fn describe_all(record: &mut Record) {
    for_each_file(record, |record, fd, _| file::send(record, Kind::Held, fd, file::NOT_A_COPY, 0));
}

/// Sends what `/proc` would have told about a process that is about to vanish.
#[inline(always)]
pub fn describe_last_state(record: &mut Record) {
    for_each_file(record, |record, fd, file| {
        if file::is_inotify(file) {
            watch::send_list(record, fd, file);
        } else if file::may_have_changed(file) {
            file::send(record, Kind::Described, fd, file::NOT_A_COPY, 0);
        }
    });
}
