//! Notices the processes that have a language runtime, and sets the probes up for each.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::environment::{Host, RuntimeProbes, SeenThread};
use super::hidden_callers::HiddenCallers;
use crate::event::{Gap, Pid, Text, Time};
use crate::os::MemoryHold;
use crate::stack::{AddressSpace, Detection, IdentityChange, Module, ProcessRuntime, detect_runtime};

/// This is far more than the processes of one trace have mapped at a time. A module that is evicted is searched again.
const MAX_PLAIN_MODULES: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
/// Each memory hold takes a blocked thread, which counts towards the load average.
const MAX_HOLDS: usize = 16;

/// The runtime of each process that has one.
///
/// A runtime is set up in two steps. The probes are configured as soon as its module is mapped. Its uprobes are
/// attached once the modules that they lie in are mapped too, which can be later, as with a shared libuv.
pub struct Runtimes {
    by_pid: FxHashMap<Pid, ProcessRuntime>,
    /// The processes that have had the first step, but not the second.
    awaiting_uprobes: FxHashSet<Pid>,
    /// The processes that had exited by the time their runtime was found, with the name of its module.
    missed: FxHashMap<Pid, Text>,
    /// The ids of the modules that hold no readable runtime. Without this, libc would be searched for every process.
    plain_modules: LruCache<u64, (), FxBuildHasher>,
    /// Whether to keep the memory of a process readable until its last records have been translated.
    holds_memory: bool,
    holds: FxHashMap<Pid, MemoryHold>,
    pub hidden_callers: HiddenCallers,
    gaps: Vec<Gap>,
    /// The versions of the runtimes that have been detected since `take_versions`.
    versions: Vec<Text>,
    probes: Box<dyn RuntimeProbes>,
    host: Arc<dyn Host>,
}

impl Runtimes {
    pub fn new(probes: Box<dyn RuntimeProbes>, host: Arc<dyn Host>, holds_memory: bool) -> Self {
        Self {
            by_pid: FxHashMap::default(),
            awaiting_uprobes: FxHashSet::default(),
            missed: FxHashMap::default(),
            plain_modules: LruCache::with_hasher(MAX_PLAIN_MODULES, FxBuildHasher),
            holds_memory,
            holds: FxHashMap::default(),
            hidden_callers: HiddenCallers::default(),
            gaps: Vec::new(),
            versions: Vec::new(),
            probes,
            host,
        }
    }

    pub fn get(&mut self, pid: Pid) -> Option<&mut ProcessRuntime> {
        self.by_pid.get_mut(&pid)
    }

    /// Takes whichever steps of the setup are possible now that `pid` has mapped more modules.
    pub fn inspect(&mut self, pid: Pid, space: &AddressSpace) {
        if !self.by_pid.contains_key(&pid)
            && let Some((engine, runtime)) =
                space.modules().find_map(|module| Some((module, self.detect(pid, module, space)?)))
        {
            self.versions.extend(runtime.version());
            self.insert(pid, runtime);
            log::debug!("{pid}: set the probes up for the runtime in {}", engine.name);
            self.awaiting_uprobes.insert(pid);
            self.hold_memory(pid, space);
        }
        if self.awaiting_uprobes.contains(&pid)
            && let Some(runtime) = self.by_pid.get(&pid)
            && let Some(uprobes) = runtime.uprobes(space)
        {
            self.awaiting_uprobes.remove(&pid);
            if !uprobes.is_empty() {
                self.probes.attach(pid, uprobes, runtime.watchpoint_finder());
            }
            runtime.warm_up();
        }
    }

    /// Returns the process whose runtime decodes the child's stacks: the child, if it gets its own, or else `parent`.
    pub fn forked(&mut self, parent: Pid, child: Pid) -> Pid {
        let Some(runtime) = self.by_pid.get(&parent).and_then(|runtime| runtime.forked(child)) else { return parent };
        self.insert(child, runtime);
        child
    }

    /// The process now runs as `space.identity`.
    pub fn identity_changed(&mut self, pid: Pid, space: &AddressSpace) {
        let Some(runtime) = self.by_pid.get_mut(&pid) else { return };
        if matches!(runtime.set_identity(space.identity), IdentityChange::NeedsDetection) {
            self.forget(pid);
            self.inspect(pid, space);
        }
    }

    /// Reports a gap if `pid` had a runtime, and was gone before that could be read.
    pub fn report_if_missed(&mut self, pid: Pid) {
        self.gaps.extend(self.missed.remove(&pid).map(|module| Gap::RuntimeMissed { module }));
    }

    /// The process has exited, or runs another program.
    pub fn forget(&mut self, pid: Pid) {
        self.missed.remove(&pid);
        if self.by_pid.remove(&pid).is_some() {
            self.awaiting_uprobes.remove(&pid);
            self.holds.remove(&pid);
            self.hidden_callers.forget(pid);
            self.probes.remove(pid);
        }
    }

    pub fn thread_seen(&mut self, pid: Pid, thread: SeenThread) {
        if self.by_pid.get(&pid).is_some_and(ProcessRuntime::needs_watchpoints) {
            self.probes.thread_seen(pid, thread);
        }
    }

    /// Asks for sampling in the processes in which hidden callers have piled up more descriptors by `now`.
    pub fn request_sampling(&mut self, now: Time) {
        for (pid, duration) in self.hidden_callers.growing(now) {
            self.probes.request_sampling(pid, duration);
        }
    }

    /// Takes what the runtime of `pid` has found in a walk. Its gaps are kept here, since it may be gone by `take_gaps`.
    pub fn stack_walked(&mut self, pid: Pid) {
        let Some(runtime) = self.by_pid.get_mut(&pid) else { return };
        self.gaps.extend(runtime.drain_gaps());
        if let Some(config) = runtime.take_changed_config() {
            self.probes.configure(pid, config.id, config.parameter, config.layout.as_deref());
        }
    }

    pub fn take_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.gaps)
    }

    pub fn take_versions(&mut self) -> Vec<Text> {
        std::mem::take(&mut self.versions)
    }

    fn detect(&mut self, pid: Pid, module: &Arc<Module>, space: &AddressSpace) -> Option<ProcessRuntime> {
        if self.plain_modules.promote(&module.id) {
            return None;
        }
        match detect_runtime(module, pid, space, || self.host.invocation(pid)) {
            Detection::Found(runtime) => return Some(runtime),
            Detection::ProcessGone => {
                self.missed.insert(pid, module.name.clone());
                return None;
            }
            Detection::MemoryRefused(gap) => {
                self.gaps.push(gap);
                return None;
            }
            Detection::Unreadable(gap) => self.gaps.push(gap),
            Detection::NoRuntime => {}
        }
        self.plain_modules.put(module.id, ());
        None
    }

    fn insert(&mut self, pid: Pid, runtime: ProcessRuntime) {
        let config = runtime.probe_config();
        self.probes.configure(pid, config.id, config.parameter, config.layout.as_deref());
        self.by_pid.insert(pid, runtime);
    }

    fn hold_memory(&mut self, pid: Pid, space: &AddressSpace) {
        if self.holds_memory
            && self.holds.len() < MAX_HOLDS
            && let Some(hold) = space.any_address().and_then(|address| self.host.hold_memory(pid, address))
        {
            self.holds.insert(pid, hold);
        }
    }
}
