//! Attaches and detaches the uprobes that belong to one process.
//!
//! Both operations wait for the kernel, and the ring would fill if the reader waited too. So one thread takes the
//! requests in order and attaches. It hands the detaching to other threads, so that the next process need not wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};

use super::priority;
use super::uprobe_program::{Link, UprobeProgram};
use crate::event::{Gap, Pid};
use crate::os::linux::process;
use crate::source::ebpf::translate::ktime;
use crate::stack::Uprobe;

/// Detaching waits for RCU grace periods, which several threads can do at once.
const DETACHING_THREADS: usize = 4;
/// Each uprobe holds descriptors, so new ones are not attached while those of this many processes wait to be detached.
const MAX_PROCESSES_TO_DETACH: usize = 64;

enum Request {
    Attach(Pid, Vec<Uprobe>),
    Detach(Pid),
    /// Asks for the gaps so far. The answer also shows that the earlier requests are done.
    CollectGaps(Sender<Vec<Gap>>),
}

/// The handle of the thread. When the last clone is dropped, the thread detaches everything and ends.
///
/// Sending a request fails only if the thread has panicked. The trace then goes on without these probes.
#[derive(Clone)]
pub struct Uprobes(Sender<Request>);

impl Uprobes {
    pub fn start(program: UprobeProgram) -> Result<Self> {
        let worker = Worker {
            program,
            processes: BTreeMap::new(),
            to_detach: start_detaching_threads()?,
            gaps: BTreeSet::new(),
        };
        let (sender, requests) = channel();
        thread::Builder::new()
            .name("uprobes".into())
            .spawn(move || worker.run(&requests))
            .context("cannot start the thread that attaches uprobes")?;
        Ok(Self(sender))
    }

    pub fn attach(&self, pid: Pid, uprobes: Vec<Uprobe>) {
        let _ = self.0.send(Request::Attach(pid, uprobes));
    }

    pub fn detach(&self, pid: Pid) {
        let _ = self.0.send(Request::Detach(pid));
    }

    /// Waits until the earlier requests are done, and returns what could not be done since the start.
    pub fn wait_and_collect_gaps(&self) -> Vec<Gap> {
        let (sender, answer) = channel();
        let _ = self.0.send(Request::CollectGaps(sender));
        answer.recv().unwrap_or_default()
    }
}

struct Worker {
    program: UprobeProgram,
    processes: BTreeMap<Pid, Vec<Link>>,
    to_detach: SyncSender<Vec<Link>>,
    gaps: BTreeSet<Gap>,
}

impl Worker {
    fn run(mut self, requests: &Receiver<Request>) {
        // A new process runs without its uprobes until this thread has had its turn.
        priority::raise_for_this_thread();
        for request in requests {
            match request {
                Request::Attach(pid, uprobes) => self.attach(pid, &uprobes),
                Request::Detach(pid) => self.detach(pid),
                Request::CollectGaps(answer) => {
                    let _ = answer.send(self.gaps.iter().cloned().collect());
                }
            }
        }
    }

    fn attach(&mut self, pid: Pid, uprobes: &[Uprobe]) {
        let links = match self.program.attach(pid, uprobes) {
            Ok(links) => {
                for uprobe in uprobes {
                    uprobe.attached.get_or_init(ktime::now);
                }
                log::debug!("{pid}: attached {} uprobes", uprobes.len());
                links
            }
            Err(error) => {
                log::debug!("{pid}: {error:#}");
                // Nothing is missed in a process that has exited meanwhile.
                if process::live_thread(pid).is_some() {
                    self.gaps.insert(Gap::UprobeRefused { error: error.root_cause().to_string().into() });
                }
                Vec::new()
            }
        };
        self.processes.insert(pid, links);
    }

    /// Other threads do the work, so that the next process does not have to wait for its own uprobes.
    fn detach(&mut self, pid: Pid) {
        if let Some(links) = self.processes.remove(&pid) {
            // If those threads have gone, the error holds the links, and drops them here.
            let _ = self.to_detach.send(links);
        }
    }
}

/// Starts the threads that drop whatever links they are sent. They end when the sender is dropped.
fn start_detaching_threads() -> Result<SyncSender<Vec<Link>>> {
    let (sender, receiver) = sync_channel(MAX_PROCESSES_TO_DETACH);
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..DETACHING_THREADS {
        let receiver = receiver.clone();
        let next_links = move || receiver.lock().ok()?.recv().ok();
        thread::Builder::new()
            .name("detach".into())
            .spawn(move || std::iter::from_fn(next_links).for_each(drop))
            .context("cannot start a thread that detaches uprobes")?;
    }
    Ok(sender)
}
