//! Sets the probes up in the kernel, and is the handle through which a trace controls them.
//!
//! Nothing is pinned in the BPF filesystem, so the probes end with this process however it ends.

use std::os::fd::{AsFd, AsRawFd};
use std::{fs, panic, thread};

use anyhow::{Context, Result, anyhow, bail};
use aya::Ebpf;
use aya::maps::{HashMap, Map, MapData, MapError};
use aya::programs::{Program, RawTracePoint};
use aya_log::EbpfLogger;
use fdtrace_ebpf::Helpers;
use fdtrace_ebpf::layout::Layout;

use super::btf::KernelTypes;
use super::direct_reads::KernelReads;
use super::flush::{FLUSH_PROGRAM, Flusher};
use super::loader::{LoadOptions, PreparedObject, RING};
use super::maps::{RuntimeMaps, StackCacheArrays};
use super::preflight::{LOCKED_DOWN, is_refusal_to_read_kernel};
use super::program::{Refusals, SharedObject, load_all, program};
use super::reader::ProbeOutputs;
use super::ring::Ring;
use super::uprobe_multi::{LinkedObject, MultiProgram};
use super::uprobe_program::{UPROBE_PROGRAM, UprobeProgram};
use super::uprobes::Uprobes;
use super::watchpoints::{WATCHPOINT_PROGRAM, Watchpoints};
use super::{fd_iterator, helpers, tracepoints};
use crate::event::{Gap, Pid};
use crate::source::Options;
use crate::source::ebpf::translate::ProbeControls;
use crate::source::session::listing::TableScanner;

/// The attached probes. They ignore every process until one is registered.
pub struct Probes {
    object: SharedObject,
    uprobes: Uprobes,
    watchpoints: Watchpoints,
    /// The `trace_state` of each registered process. The probes add children at their fork, and remove a process at
    /// its exit.
    traced: HashMap<MapData, Pid, u32>,
    misses_uring: bool,
}

impl Probes {
    /// Loads and attaches the probes. Also returns what the `Reader` reads from, and what the translator writes to.
    pub fn load(options: &Options) -> Result<(Self, ProbeOutputs, ProbeControls)> {
        let types = KernelTypes::read()?;
        let layout = types.layout()?;
        let fastest = KernelReads::fastest(&types);
        if fastest != KernelReads::Helper {
            match Self::load_with(&types, &layout, fastest, options) {
                Ok(loaded) => return Ok(loaded),
                // Direct reads are only an optimisation, so a kernel that refuses them gets a second try without.
                Err(error) => log::debug!("{error:#}"),
            }
        }
        Self::load_with(&types, &layout, KernelReads::Helper, options).map_err(|error| explain(&error))
    }

    fn load_with(
        types: &KernelTypes,
        layout: &Layout,
        reads: KernelReads,
        options: &Options,
    ) -> Result<(Self, ProbeOutputs, ProbeControls)> {
        let helpers = helpers::choose()?;
        let pairs_files = helpers == Helpers::Current && helpers::has_atomics();
        let load_options =
            LoadOptions { ring_bytes: options.ring_bytes, verbose: options.verbose, helpers, pairs_files };
        let prepared = PreparedObject::new(types, layout, reads, load_options)?;
        let mut ebpf = prepared.load()?;
        let on_tracepoints = tracepoints::programs(types);
        let names: Vec<_> =
            on_tracepoints.iter().map(|&(name, _)| name).chain([WATCHPOINT_PROGRAM, FLUSH_PROGRAM]).collect();
        let (mut refusals, multi_program) = load_all_with_uprobes(&mut ebpf, &names, &prepared, helpers)?;
        for (name, tracepoint) in on_tracepoints {
            refusals.check(name)?;
            tracepoints::attach(&mut ebpf, name, tracepoint).with_context(|| format!("the probe on {tracepoint}"))?;
        }

        refusals.check(FLUSH_PROGRAM)?;
        let flush_program = program::<RawTracePoint>(&mut ebpf, FLUSH_PROGRAM)?.fd()?.try_clone()?;
        let flusher = Flusher::new(pairs_files.then_some(flush_program));

        let logger = EbpfLogger::init(&mut ebpf)?;
        let mut take = |name: &str| ebpf.take_map(name).with_context(|| format!("the object has no map {name}"));
        let Map::RingBuf(ring) = take(RING)? else { bail!("the object has no ring") };
        let ring = Ring::new(ring, options.ring_bytes)?;
        let outputs = ProbeOutputs { ring, flusher, counters: take("COUNTERS")?.try_into()?, logger };
        let traced = take("TRACED")?.try_into()?;
        let stack_cache = StackCacheArrays {
            read_sets: take("READ_SETS")?.try_into()?,
            fingerprints: take("FINGERPRINTS")?.try_into()?,
        };
        let entries = take("RUNTIMES")?.try_into()?;
        let layouts = take("RUNTIME_LAYOUTS")?.try_into()?;
        let has_entries = take("HAS_RUNTIMES")?.try_into()?;
        let watched_threads = take("WATCHED_THREADS")?.try_into()?;

        let object = SharedObject::new(ebpf);
        let uprobe_program =
            multi_program.map_or_else(|| UprobeProgram::for_perf_events(object.clone()), UprobeProgram::Multi);
        let uprobes = Uprobes::start(uprobe_program)?;
        let watchpoints = Watchpoints::start(
            object.clone(),
            refusals.check(WATCHPOINT_PROGRAM),
            watched_threads,
            options.async_stacks,
        )?;
        let runtimes =
            RuntimeMaps { entries, layouts, has_entries, uprobes: uprobes.clone(), watchpoints: watchpoints.clone() };
        let controls = ProbeControls { stack_cache: Box::new(stack_cache), runtimes: Box::new(runtimes) };
        let probes = Self { object, uprobes, watchpoints, traced, misses_uring: tracepoints::misses_uring(types) };
        Ok((probes, outputs, controls))
    }

    /// Waits until the uprobes and watchpoints that the translator has asked for so far are attached.
    pub fn wait_for_process_probes(&self) {
        self.uprobes.wait_and_collect_gaps();
        self.watchpoints.wait_and_collect_gaps();
    }

    /// Makes the probes follow `pid` in the given `trace_state`. Returns false if they have registered the process
    /// themselves already, at its fork.
    pub fn register(&mut self, pid: Pid, trace_state: u32) -> Result<bool, MapError> {
        const BPF_NOEXIST: u64 = 1;
        match self.traced.insert(pid, trace_state, BPF_NOEXIST) {
            Ok(()) => Ok(true),
            Err(MapError::SyscallError(error)) if error.io_error.raw_os_error() == Some(libc::EEXIST) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Makes the probes ignore `pid`. Returns false if they have unregistered the process already, at its exit.
    pub fn unregister(&mut self, pid: Pid) -> bool {
        self.traced.remove(&pid).is_ok()
    }

    /// A function that lists the descriptors of all traced processes. It gives None if the kernel refuses the iterator,
    /// and then `/proc` gives the same answer more slowly.
    pub fn fd_iterator(&self) -> TableScanner {
        let object = self.object.clone();
        Box::new(move || fd_iterator::list_all(&mut object.lock()).inspect_err(|error| log::debug!("{error:#}")).ok())
    }

    /// What the probes could not see since they were loaded, apart from the losses that the `Reader` counts.
    pub fn collect_gaps(&self) -> Vec<Gap> {
        let mut gaps = [self.uprobes.wait_and_collect_gaps(), self.watchpoints.wait_and_collect_gaps()].concat();
        if self.misses_uring {
            gaps.push(Gap::IoUringNotTraced);
        }
        for (name, program) in self.object.lock().programs() {
            if let Some(count @ 1..) = skipped_runs(program) {
                gaps.push(Gap::ProbeSkipped { probe: name.into(), count });
            }
        }
        gaps
    }
}

/// Loads the programs that `names` lists, and beside them the one for `uprobe_multi` links if the kernel has those.
fn load_all_with_uprobes(
    ebpf: &mut Ebpf,
    names: &[&str],
    prepared: &PreparedObject,
    helpers: Helpers,
) -> Result<(Refusals, Option<MultiProgram>)> {
    // A kernel that needs the legacy probes has no such links, and forcing those probes should show what it would do.
    if helpers == Helpers::Legacy {
        return Ok((load_all(ebpf, names)?, None));
    }
    let linked = LinkedObject::new(prepared.object.bytes(), ebpf);
    thread::scope(|scope| {
        let loading = thread::Builder::new().spawn_scoped(scope, || linked?.load(UPROBE_PROGRAM));
        let loading = loading.context("cannot start a thread that loads a probe")?;
        let refusals = load_all(ebpf, names)?;
        let program = loading.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        Ok((refusals, program.inspect_err(|error| log::debug!("each uprobe needs a perf event: {error:#}")).ok()))
    })
}

/// How often the kernel has skipped a program because it was running on that CPU already. None if it is not loaded.
fn skipped_runs(program: &Program) -> Option<u64> {
    let information =
        fs::read_to_string(format!("/proc/self/fdinfo/{}", program.fd().ok()?.as_fd().as_raw_fd())).ok()?;
    information.lines().find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse().ok()
}

/// Turns a failure to load into advice. The verifier's log runs to thousands of lines, so it is shown only with `-v`.
fn explain(error: &anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    let cause = error.root_cause();
    match cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::raw_os_error) {
        Some(libc::EPERM) => anyhow!(
            "the kernel does not permit eBPF here, even to root: run on the host or in a `--privileged` container, \
             without kernel lockdown"
        ),
        Some(libc::ENOMEM) => anyhow!("the kernel has no memory for the probes: try a smaller `--ring-size`"),
        // Lockdown hides helpers from the verifier, and a container may lack the file that would show it.
        _ if is_refusal_to_read_kernel(&format!("{error:#}")) => anyhow!(LOCKED_DOWN),
        _ => anyhow!("the kernel refused the probes ({cause}): run again with -v, and report its output as a bug"),
    }
}
