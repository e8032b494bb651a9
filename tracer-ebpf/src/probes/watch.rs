//! inotify watches.

use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::wire::{Kind, Piece, Watch, flag};

use crate::file;
use crate::kernel::{has, member, offset, read, read_user, repeat};
use crate::record::{PIECE, Record};
use crate::task::Task;

#[inline(never)]
pub fn send_added(record: &mut Record, fd: i32, number: i32, path: u64) {
    *record.body() = Watch { fd, number };
    record.append_user_path(path);
    if read_user::<u8>(path) != b'/' {
        let directories: u64 = member(Task::current().0, Field::TaskFs);
        file::append_path(record, directories + offset(Field::FsWorkingDirectory));
    }
    record.send(Kind::WatchAdded);
}

/// Lists the watches of an instance. The kernel drops those of deleted files without any call.
#[inline(always)]
pub fn send_list(record: &mut Record, fd: i32, file: u64) {
    if !has(Field::MarkNumber) {
        return;
    }
    record.loops.end = member::<u64>(file, Field::FilePrivate) + offset(Field::GroupMarks);
    record.loops.cursor = read(record.loops.end);
    record.loops.pieces_sent = 0;
    record.header.flags &= !flag::HAS_PIECES;
    record.body::<Piece>().index = 0;
    repeat(u32::MAX, |_| list_next(record));
    record.send_body(Kind::WatchesListed, Watch { fd, number: 0 });
}

#[inline(always)]
fn list_next(record: &mut Record) -> bool {
    let link = record.loops.cursor;
    let is_last = link == record.loops.end;
    if is_last || record.length() >= PIECE {
        if !record.try_send(Kind::WatchesPiece) {
            return false;
        }
        record.loops.pieces_sent += 1;
        record.body::<Piece>().index = record.loops.pieces_sent;
    }
    if is_last {
        record.header.flags |= flag::HAS_PIECES;
        return false;
    }
    record.loops.cursor = read(link);
    // A mark that is removed meanwhile points at itself, which leaves the list unfinished.
    record.append_kernel(link - offset(Field::MarkLink) + offset(Field::MarkNumber), 4) && record.loops.cursor != link
}
