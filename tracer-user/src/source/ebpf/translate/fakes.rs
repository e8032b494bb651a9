//! Stand-ins for the probes and for `/proc`, on which the tests and the fuzzer run the real translator.
//!
//! They know only what a test has put into them. A pid or a path in a record never reaches the real machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::time::SystemTime;

use fdtrace_ebpf::stack_cache::{Fingerprint, ReadSet};

use super::environment::{
    BuildMatch, FileMapping, Host, MapsFile, OpenedFile, ProbeControls, RuntimeProbes, SeenThread, StackCacheMaps,
};
use super::translator::{Translator, TranslatorOptions};
use crate::event::Pid;
use crate::os::fake::FakeSystem;
use crate::os::{Filesystem, Identity, Invocation, MemoryHold};
use crate::stack::{Uprobe, WatchpointFinder};

/// The pid that fdtrace itself has on the fake machine.
pub const LAUNCHER: Pid = 2;

/// A machine with its probes. Clones share their state, so a test can keep one while the translator owns others.
#[derive(Clone, Default)]
pub struct FakeMachine {
    pub system: Arc<FakeSystem>,
    state: Arc<Mutex<MachineState>>,
}

#[derive(Default)]
pub struct MachineState {
    // A test sets these.
    pub ktime: u64,
    /// The text of each process's `/proc/PID/maps`.
    pub maps: BTreeMap<Pid, String>,
    /// The contents of the files that can be opened when they are mapped.
    pub files: BTreeMap<PathBuf, Vec<u8>>,

    // The translator changes these.
    /// Each of `files` that has been opened, so that it is the same file the next time.
    opened_files: BTreeMap<PathBuf, File>,
    pub read_sets: BTreeMap<u32, ReadSet>,
    pub fingerprints: BTreeMap<u32, Fingerprint>,
    /// The number of writes to the two arrays above.
    pub cache_writes: usize,
    /// The runtime id and the layout of each process that is configured.
    pub runtimes: BTreeMap<Pid, (u32, Option<Vec<u8>>)>,
    /// The user for whom a perf map was last looked for.
    pub perf_map_user: Option<Identity>,
    pub requested_holds: Vec<Pid>,
}

impl FakeMachine {
    pub fn state(&self) -> MutexGuard<'_, MachineState> {
        self.state.lock().unwrap()
    }

    pub fn translator(&self, options: TranslatorOptions) -> Translator {
        let controls = ProbeControls { stack_cache: Box::new(self.clone()), runtimes: Box::new(self.clone()) };
        Translator::new(self.system.clone(), Arc::new(self.clone()), controls, options)
    }
}

impl StackCacheMaps for FakeMachine {
    fn set_read_set(&mut self, index: u32, read_set: &ReadSet) {
        let mut state = self.state();
        state.read_sets.insert(index, *read_set);
        state.cache_writes += 1;
    }

    fn set_fingerprint(&mut self, index: u32, fingerprint: Fingerprint) {
        let mut state = self.state();
        state.fingerprints.insert(index, fingerprint);
        state.cache_writes += 1;
    }

    fn now(&self) -> u64 {
        self.state().ktime
    }
}

impl RuntimeProbes for FakeMachine {
    fn configure(&mut self, pid: Pid, id: u32, _parameter: u32, layout: Option<&[u8]>) {
        self.state().runtimes.insert(pid, (id, layout.map(<[u8]>::to_vec)));
    }

    fn attach(&mut self, _: Pid, _: Vec<Uprobe>, _: Option<WatchpointFinder>) {}

    fn thread_seen(&mut self, _: Pid, _: SeenThread) {}

    fn request_sampling(&mut self, _: Pid, _: Duration) {}

    fn remove(&mut self, pid: Pid) {
        self.state().runtimes.remove(&pid);
    }
}

impl Host for FakeMachine {
    fn launcher_pid(&self) -> Pid {
        LAUNCHER
    }

    fn maps(&self, pid: Pid) -> Option<MapsFile> {
        let text = self.state().maps.get(&pid)?.clone().into_bytes();
        Some(MapsFile { thread: pid, identity: Identity { uid: 0, gid: 0 }, text })
    }

    fn open_mapped_file(&self, _: Pid, mapping: &FileMapping) -> Option<OpenedFile> {
        let MachineState { files, opened_files, .. } = &mut *self.state();
        let path = mapping.path.clone();
        let contents = files.get(&path)?;
        let file = opened_files.entry(path.clone()).or_insert_with(|| crate::fuzz::file_holding(contents));
        let filesystem = Filesystem::at(Path::new("/")).ok()?;
        Some(OpenedFile { file: file.try_clone().ok()?, filesystem, path, build_match: BuildMatch::Same })
    }

    fn is_out_of_descriptors(&self) -> bool {
        false
    }

    fn perf_map(&self, _: Pid, identity: Identity) -> Option<File> {
        self.state().perf_map_user = Some(identity);
        None
    }

    fn invocation(&self, _: Pid) -> Option<Invocation> {
        Some(Invocation { arguments: Vec::new(), working_directory: "/".into(), started: SystemTime::now() })
    }

    fn hold_memory(&self, pid: Pid, _: u64) -> Option<MemoryHold> {
        self.state().requested_holds.push(pid);
        None
    }
}
