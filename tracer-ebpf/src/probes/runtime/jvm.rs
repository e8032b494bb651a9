//! The probes' support for the JVM: the note that `fdtrace_ebpf::runtime::jvm` describes.

use fdtrace_ebpf::runtime::jvm::{self, Counters};

use super::interface::Runtime;
use crate::maps::RUNTIME_LAYOUTS;
use crate::memory::read_user;
use crate::record::Record;

pub struct Jvm;

impl Runtime for Jvm {
    const ID: u32 = jvm::ID;

    /// The note is hashed, so the stack cache forgets a stack as soon as its addresses may mean other methods.
    #[inline(never)]
    fn note_frames(record: &mut Record) {
        // SAFETY: the value is copied at once, and any bits are valid.
        let Some(layout) = (unsafe { RUNTIME_LAYOUTS.get(record.header.pid) }) else { return };
        let Counters { classes, code } = *layout.get();
        record.loops.notes.push_hashed([read_user::<u32>(classes).into(), read_user::<u32>(code).into()]);
    }
}
