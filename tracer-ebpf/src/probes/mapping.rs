//! Executable mappings. A short-lived process is gone before anyone can read its `/proc/PID/maps`.

use aya_ebpf::helpers::generated::{bpf_find_vma, bpf_get_current_task_btf};
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::wire::{Kind, Mapping};

use crate::call::Call;
use crate::kernel::{member, offset};
use crate::maps::{SETTINGS, opaque};
use crate::record::Record;
use crate::{familiar, file, table};

pub const PROT_EXEC: u64 = 4;
const MAP_ANONYMOUS: u64 = 0x20;

/// Sends what `mmap` has just mapped at `start`.
#[inline(always)]
pub fn send_mmap(record: &mut Record, call: Call, start: u64) {
    let is_anonymous = call.argument::<3>() & MAP_ANONYMOUS != 0;
    let file = if is_anonymous { 0 } else { table::file_at(record.header.table, call.argument::<4>() as i32) };
    let page_mask = u64::from(opaque(&SETTINGS.page_size)) - 1;
    send(record, start, (start + call.argument::<1>() + page_mask) & !page_mask, call.argument::<5>(), file);
}

/// Sends the mapping that holds `address`. If its lock is taken, the reader falls back on `/proc`.
#[inline(never)]
pub fn send_containing(record: &mut Record, address: u64) {
    extern "C" fn found(_task: u64, area: u64, result: &mut [u64; 4]) -> u64 {
        *result = [
            member(area, Field::VmaStart),
            member(area, Field::VmaEnd),
            member(area, Field::VmaPageOffset),
            member(area, Field::VmaFile),
        ];
        0
    }
    let mut area = [0u64; 4];
    // SAFETY: `area` outlives the call, and `found` has the signature that the helper expects.
    if unsafe { bpf_find_vma(bpf_get_current_task_btf(), address, found as *mut _, (&raw mut area).cast(), 0) } == 0 {
        let [start, end, pages, file] = area;
        send(record, start, end, pages * u64::from(opaque(&SETTINGS.page_size)), file);
    }
}

#[inline(never)]
fn send(record: &mut Record, start: u64, end: u64, file_offset: u64, file: u64) {
    let body = record.body::<Mapping>();
    (body.start, body.end, body.offset, body.inode, body.device) = (start, end, file_offset, 0, 0);
    if file != 0 {
        let inode: u64 = member(file, Field::FileInode);
        body.inode = member(inode, Field::InodeNumber);
        body.device = member::<u32>(member(inode, Field::InodeSuperblock), Field::SuperblockDevice).into();
        file::append_path(record, file + offset(Field::FilePath));
        familiar::forget_all(record);
    }
    record.send(Kind::Mapped);
}
