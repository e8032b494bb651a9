//! Lists the tables of the traced processes on request, as a `task_file` iterator (kernel/bpf/task_iter.c).

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_seq_write;
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::standing;
use fdtrace_ebpf::wire::Surveyed;

use crate::file;
use crate::kernel::{member, read};
use crate::maps::standing_of;
use crate::task::Task;

/// `context` is a `struct bpf_iter__task_file`.
#[inline(always)]
pub fn visit(context: *const *const *mut c_void) {
    // Copied, the pointers are plain numbers to the verifier, as in the other probes.
    let [_, task, fd, file]: [u64; 4] = read(context as u64);
    // Another thread comes here only with a table of its own.
    if file == 0 || member::<u64>(task, Field::TaskLeader) != task {
        return;
    }
    let pid = Task(task).pid();
    if standing_of(pid) == standing::TRACED {
        let entry = Surveyed { pid, fd: fd as i32, inode: file::linked_inode(file) };
        // SAFETY: the context starts with a pointer to a `bpf_iter_meta`, which starts with the `seq_file *`.
        // If that is full, the kernel comes here again for the same descriptor.
        unsafe { bpf_seq_write((**context).cast(), (&raw const entry).cast(), size_of::<Surveyed>() as u32) };
    }
}
