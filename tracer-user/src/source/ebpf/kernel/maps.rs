//! The eBPF maps that the translator writes: the stack cache, and each process's language runtime.

use std::time::Duration;

use aya::maps::{Array, HashMap, MapData};
use fdtrace_ebpf::runtime::{OpaqueLayout, RuntimeEntry};
use fdtrace_ebpf::stack_cache::{Fingerprint, ReadSet};

use super::map_value::MapValue;
use super::uprobes::Uprobes;
use super::watchpoints::{Request, Watchpoints};
use crate::event::Pid;
use crate::source::ebpf::translate::{RuntimeProbes, SeenThread, StackCacheMaps, ktime};
use crate::stack::{Uprobe, WatchpointFinder};

/// The flags of an update that creates the entry or overwrites it.
const BPF_ANY: u64 = 0;

pub struct StackCacheArrays {
    pub read_sets: Array<MapData, MapValue<ReadSet>>,
    pub fingerprints: Array<MapData, MapValue<Fingerprint>>,
}

impl StackCacheMaps for StackCacheArrays {
    fn set_read_set(&mut self, index: u32, read_set: &ReadSet) {
        let _ = self.read_sets.set(index, MapValue(*read_set), BPF_ANY);
    }

    fn set_fingerprint(&mut self, index: u32, fingerprint: Fingerprint) {
        let _ = self.fingerprints.set(index, MapValue(fingerprint), BPF_ANY);
    }

    fn now(&self) -> u64 {
        ktime::now()
    }
}

/// The maps in which the probes look up a process's runtime, and the probes that belong to one process.
pub struct RuntimeMaps {
    pub entries: HashMap<MapData, Pid, MapValue<RuntimeEntry>>,
    pub layouts: HashMap<MapData, Pid, MapValue<OpaqueLayout>>,
    /// While this flag is 0, the probes skip the lookup in `entries`.
    pub has_entries: Array<MapData, u32>,
    pub uprobes: Uprobes,
    pub watchpoints: Watchpoints,
}

impl RuntimeProbes for RuntimeMaps {
    fn configure(&mut self, pid: Pid, id: u32, parameter: u32, layout: Option<&[u8]>) {
        // The layout goes first, so that a probe that finds the entry finds the layout too.
        if let Some(layout) = layout.and_then(OpaqueLayout::from_bytes) {
            let _ = self.layouts.insert(pid, MapValue(layout), BPF_ANY);
        }
        if self.entries.insert(pid, MapValue(RuntimeEntry { id, parameter }), BPF_ANY).is_ok() {
            let _ = self.has_entries.set(0, 1, BPF_ANY);
        }
    }

    fn attach(&mut self, pid: Pid, uprobes: Vec<Uprobe>, find_watchpoints: Option<WatchpointFinder>) {
        self.uprobes.attach(pid, uprobes);
        if let Some(find) = find_watchpoints {
            self.watchpoints.send(Request::Attach(pid, find));
        }
    }

    fn thread_seen(&mut self, pid: Pid, thread: SeenThread) {
        self.watchpoints.send(Request::ThreadSeen(pid, thread));
    }

    fn request_sampling(&mut self, pid: Pid, duration: Duration) {
        self.watchpoints.send(Request::Sampling(pid, duration));
    }

    fn remove(&mut self, pid: Pid) {
        let _ = self.entries.remove(&pid);
        let _ = self.layouts.remove(&pid);
        self.uprobes.detach(pid);
        self.watchpoints.send(Request::Detach(pid));
    }
}
