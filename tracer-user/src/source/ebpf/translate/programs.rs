//! Keeps track of the code that each process runs, which a walk of its stacks needs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use fdtrace_ebpf::wire::{self, flag};
use rustc_hash::{FxHashMap, FxHashSet};

use super::environment::{FileMapping, Host, MappingSource};
use super::modules::Modules;
use super::proc_maps::{executable_files, has_main_stack_at};
use super::record::{Record, Unusable};
use super::requests::Requests;
use super::runtimes::Runtimes;
use crate::event::{Gap, Pid, StackId};
use crate::os::Identity;
use crate::stack::{AddressSpace, GeneratedCode};

/// The program of each process, as it was at the time of the latest record.
///
/// Records are read some time after they were made, when a brief process has already exited or run another program.
/// An address space is therefore built from the records of its mappings. `/proc` is read only where those are
/// missing: at the attach, and after a loss.
pub struct Programs {
    pub by_pid: FxHashMap<Pid, Program>,
    pub runtimes: Runtimes,
    modules: Modules,
    host: Arc<dyn Host>,
}

/// All that is known about one process's code and stacks, and that an exec makes invalid.
pub struct Program {
    pub space: AddressSpace,
    pub generated_code: GeneratedCode,
    /// The process whose runtime decodes this one's stacks. That is usually the process itself. Between fork and exec
    /// it can be the parent, because the child has its parent's stack, and is gone before its memory can be read.
    pub runtime_owner: Pid,
    /// The stack that each thread sent last.
    pub latest_stacks: FxHashMap<Pid, SentStack>,
    pub requests: Requests,
    /// The ktime at which the process last mapped a file.
    last_mapping: u64,
}

pub struct SentStack {
    /// The ktime of the call, which all of its records share.
    pub ktime: u64,
    pub id: StackId,
}

impl Program {
    fn new(host: &Arc<dyn Host>, pid: Pid, space: AddressSpace) -> Self {
        let host = host.clone();
        Self {
            space,
            generated_code: GeneratedCode::new(move |identity| host.perf_map(pid, identity)),
            runtime_owner: pid,
            latest_stacks: FxHashMap::default(),
            requests: Requests::default(),
            last_mapping: 0,
        }
    }

    /// The stacks that are kept for later records of this process.
    pub fn stack_ids(&self) -> impl Iterator<Item = StackId> {
        self.latest_stacks.values().map(|stack| stack.id).chain(self.requests.stack_ids())
    }
}

impl Programs {
    pub fn new(host: Arc<dyn Host>, runtimes: Runtimes) -> Self {
        Self { by_pid: FxHashMap::default(), runtimes, modules: Modules::new(host.clone()), host }
    }

    /// Returns what could not be read of modules and runtimes since the last call.
    pub fn take_gaps(&mut self) -> Vec<Gap> {
        [self.modules.take_gaps(), self.runtimes.take_gaps()].concat()
    }

    /// See [`Modules::sweep_if_due`].
    pub fn sweep_modules_if_due(&mut self) -> Option<FxHashSet<u64>> {
        self.modules.sweep_if_due(self.by_pid.values().map(|program| &program.space))
    }

    /// Reads the mappings of a process that was not seen making them. If it has exited, the known ones stay.
    pub fn read_from_host(&mut self, pid: Pid) {
        let program = self.by_pid.entry(pid).or_insert_with(|| Program::new(&self.host, pid, AddressSpace::default()));
        if let Some(space) = self.modules.read_address_space(pid) {
            program.space = space;
            self.runtimes.inspect(program.runtime_owner, &program.space);
        }
    }

    pub fn forked(&mut self, parent: Pid, child: Pid) {
        let Some(parent) = self.by_pid.get(&parent) else { return };
        let mut program = Program::new(&self.host, child, parent.space.clone());
        program.runtime_owner = self.runtimes.forked(parent.runtime_owner, child);
        self.by_pid.insert(child, program);
    }

    pub fn executed(&mut self, pid: Pid, identity: Identity) {
        self.runtimes.forget(pid);
        self.by_pid.insert(pid, Program::new(&self.host, pid, AddressSpace::new(identity)));
    }

    /// Reports a gap if the process, which exits at `ktime`, has run for a while on a runtime that was never read.
    pub fn report_missed_runtime(&mut self, pid: Pid, ktime: u64) {
        /// A runtime takes about this long to start, so a briefer process has run little or none of the application.
        const MIN_NANOSECONDS: u64 = 50_000_000;
        if self.by_pid.get(&pid).is_some_and(|program| ktime.saturating_sub(program.last_mapping) >= MIN_NANOSECONDS) {
            self.runtimes.report_if_missed(pid);
        }
    }

    pub fn exited(&mut self, pid: Pid) {
        self.runtimes.forget(pid);
        self.by_pid.remove(&pid);
    }

    /// Notices when a process gives up root. It must then no longer be able to make fdtrace read files as root.
    pub fn update_identity(&mut self, pid: Pid, identity: Identity) {
        let Some(program) = self.by_pid.get_mut(&pid) else { return };
        if program.space.identity.uid == 0 && identity.uid != 0 {
            program.space.identity = identity;
            self.runtimes.identity_changed(pid, &program.space);
        }
    }

    /// The sender has mapped executable memory.
    pub fn mapped(&mut self, record: &Record<'_>) -> Result<(), Unusable> {
        let (wire::Mapping { start, end, offset, inode, device, generation }, tail) = record.body_and_tail()?;
        let wire::Header { pid, time: ktime, .. } = record.header;
        let program = self.by_pid.get_mut(&pid).ok_or(Unusable)?;
        let is_anonymous = inode == 0;
        if is_anonymous {
            // The probes do not report `munmap`, so this is the only sign that a file has left these addresses.
            program.space.unmap(&(start..end));
            return Ok(());
        }
        let path = OsString::from_vec(record.path(tail)).into();
        let source = MappingSource::Record { ktime, is_from_exec: record.has(flag::FROM_EXEC), generation };
        self.add_mapping(record, FileMapping { addresses: start..end, offset, inode, device, path, source })
    }

    /// The sender has mapped executable memory, which only `/proc` can describe.
    pub fn look_up_mapping(&mut self, record: &Record<'_>) -> Result<(), Unusable> {
        let wire::UnreadMapping { address, stack_start } = record.body()?;
        let pid = record.header.pid;
        let program = self.by_pid.get_mut(&pid).ok_or(Unusable)?;
        // A JIT compiler calls `mprotect` too often for a look at each call. It matters only if a file was there before.
        if !record.has(flag::FROM_EXEC) && program.space.find(address).is_none() {
            return Ok(());
        }
        // The process may have exited, or may run another program by now.
        let Some(maps) = self.host.maps(pid).filter(|maps| has_main_stack_at(&maps.text, stack_start)) else {
            return Ok(());
        };
        match executable_files(&maps.text).find(|mapping| mapping.addresses.contains(&address)) {
            Some(mapping) => self.add_mapping(record, mapping),
            None => {
                self.read_from_host(pid);
                Ok(())
            }
        }
    }

    fn add_mapping(&mut self, record: &Record<'_>, mapping: FileMapping) -> Result<(), Unusable> {
        let wire::Header { pid, tid, .. } = record.header;
        let program = self.by_pid.get_mut(&pid).ok_or(Unusable)?;
        let start = mapping.addresses.start;
        program.last_mapping = record.header.time;
        self.modules.map(&mut program.space, tid, mapping);
        if record.has(flag::FROM_EXEC) {
            program.space.map_other_segments(start);
        }
        if program.runtime_owner == pid {
            self.runtimes.inspect(pid, &program.space);
        }
        Ok(())
    }

    /// The sender has handed a request to a thread pool or to io_uring.
    pub fn submitted(&mut self, record: &Record<'_>, stack: Option<StackId>) -> Result<(), Unusable> {
        let program = self.by_pid.get_mut(&record.header.pid).ok_or(Unusable)?;
        program.requests.submit(&record.body()?, stack);
        Ok(())
    }

    /// The stack that submitted the request which `record` completes. A `request` of 0 means that there was none.
    pub fn submitter(&mut self, record: &Record<'_>, request: u64) -> Option<StackId> {
        if request == 0 {
            return None;
        }
        self.by_pid.get_mut(&record.header.pid)?.requests.complete(request, record.header.call)
    }
}
