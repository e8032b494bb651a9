//! Keeps hardware watchpoints on the processes whose runtimes schedule tasks without a native call.
//!
//! The probes capture the stack at each hit, and it continues the stacks of the calls that the task makes later.
//! `fdtrace_ebpf::watchpoint` describes the two words that are watched. A thread's predictor is watched throughout. Its
//! task counter is sampled when the translator asks for that, or watched throughout under `--async-stacks`.
//!
//! A thread of its own does this work, so that a sampling period ends on time however long a uprobe takes to attach.

mod budget;
mod hardware;
mod process;
mod thread;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::hardware::Hardware;
pub use self::hardware::{WATCHPOINT_PROGRAM, WatchedThreads};
use self::process::ProcessWatchpoints;
use super::priority;
use super::program::SharedObject;
use crate::event::{Gap, Pid};
use crate::source::ebpf::translate::SeenThread;
use crate::stack::WatchpointFinder;

pub enum Request {
    Attach(Pid, WatchpointFinder),
    ThreadSeen(Pid, SeenThread),
    Sampling(Pid, Duration),
    Detach(Pid),
    /// Asks for the gaps so far. The answer also shows that the earlier requests are done.
    CollectGaps(Sender<Vec<Gap>>),
}

/// The handle of the thread. When the last clone is dropped, the thread removes every watchpoint and ends.
#[derive(Clone)]
pub struct Watchpoints(Sender<Request>);

impl Watchpoints {
    /// `loaded` says whether the kernel has accepted the program. `always` keeps the task counters watched, whatever that costs.
    pub fn start(object: SharedObject, loaded: Result<()>, threads: WatchedThreads, always: bool) -> Result<Self> {
        let hardware = if hardware::are_supported() {
            loaded.map(|()| Hardware::new(object, threads)).map_err(|error| {
                log::debug!("{error:#}");
                Gap::WatchpointRefused { error: error.root_cause().to_string().into() }
            })
        } else {
            Err(Gap::WatchpointsUnsupported)
        };
        let gaps = hardware.as_ref().err().filter(|_| always).into_iter().cloned().collect();
        let worker = Worker { hardware, always, processes: BTreeMap::new(), gaps };
        let (sender, requests) = channel();
        std::thread::Builder::new()
            .name("watchpoints".into())
            .spawn(move || worker.run(&requests))
            .context("cannot start the thread that sets watchpoints")?;
        Ok(Self(sender))
    }

    /// This fails only if the thread has panicked, and the trace then goes on without watchpoints.
    pub fn send(&self, request: Request) {
        let _ = self.0.send(request);
    }

    /// Waits until the earlier requests are done, and returns why watchpoints that were needed could not be set.
    pub fn wait_and_collect_gaps(&self) -> Vec<Gap> {
        let (sender, answer) = channel();
        self.send(Request::CollectGaps(sender));
        answer.recv().unwrap_or_default()
    }
}

struct Worker {
    /// The error says why there can be no watchpoints.
    hardware: Result<Hardware, Gap>,
    always: bool,
    processes: BTreeMap<Pid, ProcessWatchpoints>,
    /// This leaves out the gaps of `processes`, which can still change.
    gaps: BTreeSet<Gap>,
}

impl Worker {
    fn run(mut self, requests: &Receiver<Request>) {
        // A busy target must not be able to delay the end of its own sampling period.
        priority::raise_for_this_thread();
        loop {
            let wait = self.update().map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            match requests.recv_timeout(wait) {
                Ok(request) => self.handle(request),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Does whatever is due, and returns when more will be.
    fn update(&mut self) -> Option<Instant> {
        let hardware = self.hardware.as_mut().ok()?;
        self.processes.values_mut().map(|process| process.update(hardware)).min()
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Attach(pid, find) => {
                if self.hardware.is_ok()
                    && let Some(process) = ProcessWatchpoints::new(pid, find, self.always)
                {
                    self.processes.insert(pid, process);
                }
            }
            Request::ThreadSeen(pid, seen) => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.thread_seen(seen);
                }
            }
            Request::Sampling(pid, duration) => match self.processes.get_mut(&pid) {
                Some(process) => process.request_sampling(duration),
                None => self.gaps.extend(self.hardware.as_ref().err().cloned()),
            },
            Request::Detach(pid) => {
                if let Some(process) = self.processes.remove(&pid)
                    && let Ok(hardware) = &mut self.hardware
                {
                    self.gaps.extend(process.gaps());
                    process.remove(hardware);
                }
            }
            Request::CollectGaps(answer) => {
                let mut gaps = self.gaps.clone();
                gaps.extend(self.processes.values().flat_map(ProcessWatchpoints::gaps));
                let _ = answer.send(gaps.into_iter().collect());
            }
        }
    }
}
