//! Finds the JVM's counters that show when its methods and its compiled code may have been replaced.

use fdtrace_ebpf::runtime::jvm::Counters;

use super::reader::{Hotspot, read_name};

/// A JVM has a few hundred performance counters.
const MAX_ENTRIES: u64 = 4096;
/// From this release on, only the garbage collector frees compiled code. Before, a thread of its own does.
const COLLECTOR_FREES_CODE: u32 = 21;

impl Hotspot {
    /// Every JVM counts its collections, and unloads classes only in one of them.
    pub fn basic_counters(&self) -> Counters {
        let collections = self.layout.counters.collections_address;
        Counters { classes: collections, code: collections }
    }

    /// Returns the most exact counters, or `None` while the JVM is still making its performance counters.
    pub fn best_counters(&self) -> Option<Counters> {
        let layout = &self.layout.counters;
        let mut counters = self.basic_counters();
        let prologue = self.memory.word(layout.prologue_address)?;
        // The JVM was started with `-XX:-UsePerfData`.
        if prologue == 0 {
            return Some(counters);
        }
        if self.byte(prologue, layout.is_accessible)? == 0 {
            return None;
        }
        for (name, address) in self.performance_counters(prologue) {
            match &name[..] {
                b"java.cls.unloadedClasses" => counters.classes = address,
                b"sun.ci.totalCompiles" if self.layout.release < COLLECTOR_FREES_CODE => counters.code = address,
                _ => {}
            }
        }
        Some(counters)
    }

    /// Yields the name and the address of each performance counter.
    fn performance_counters(&self, prologue: u64) -> impl Iterator<Item = (Vec<u8>, u64)> {
        let layout = &self.layout.counters;
        let follow = |object: u64, field| object.checked_add(self.non_negative_int(object, field)?);
        let count = self.non_negative_int(prologue, layout.entry_count).unwrap_or(0).min(MAX_ENTRIES);
        std::iter::successors(follow(prologue, layout.first_entry), move |&entry| follow(entry, layout.entry_bytes))
            .take(count as usize)
            .map_while(move |entry| {
                Some((read_name(&self.memory, follow(entry, layout.entry_name)?)?, follow(entry, layout.entry_value)?))
            })
    }
}
