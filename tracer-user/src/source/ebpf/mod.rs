//! Events from the eBPF probes, checked against `/proc`.
//!
//! A thread of its own empties the ring and unwinds. The caller's thread finds names and lines,
//! which can take long enough to fill the ring.

mod attach;
mod captures;
mod decode;
mod hooks;
mod kernel_layout;
mod observer;
mod preflight;
mod probes;
mod reader;
mod roster;
mod runtimes;
mod stacks;
mod syscalls;
mod table_ids;
mod translate;

use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use fdtrace_ebpf::settings::standing;

use super::clock::Clock;
use super::linux::{descriptors, process};
use crate::event::{Event, Fact, Gap, Pid, Text, Time};
use crate::stack::StackResolver;
use observer::Observer;
use probes::Probes;
use reader::{Item, Reader};
use stacks::Stacks;
use translate::Translator;

/// What the children of a target that has exited are given to follow it.
const GRACE: Duration = Duration::from_millis(200);

pub struct Options {
    /// A power of two.
    pub ring_bytes: u32,
    pub async_stacks: bool,
    pub verbose: bool,
}

pub struct EbpfSource {
    probes: Probes,
    reader: Reader,
    clock: Clock,
    resolver: StackResolver,
    observer: Observer,
    /// What was there at the attach, to go before all else.
    opening: Vec<Event>,
    targets: Vec<Pid>,
    end: Option<Time>,
}

impl EbpfSource {
    /// Traces these processes and their descendants. With none, `launch` follows.
    pub fn attach(ids: &[Pid], options: &Options) -> Result<Self> {
        preflight::check_proc()?;
        let mut targets = ids.iter().map(|&id| process::resolve_target(id)).collect::<Result<Vec<_>>>()?;
        targets.sort_unstable();
        targets.dedup();
        preflight::check_kernel()?;
        let (mut probes, outlets, mut runtimes) = Probes::load(options)?;
        runtimes.holds_memory = targets.is_empty();

        let clock = Clock::start()?;
        let mut facts =
            vec![Fact::Began { backend: "ebpf".into(), clock: SystemTime::now(), async_stacks: options.async_stacks }];
        facts
            .extend(descriptors::inotify_limits().map(|(watches, instances)| Fact::WatchLimits { watches, instances }));
        let mut translator = Translator::new(clock, Stacks::new(runtimes));
        let enrolled = attach::enrol(&targets, &mut probes, &mut translator, &mut facts)?;
        let reader = Reader::start(outlets, translator, clock)?;
        attach::list_tables(&enrolled, &mut facts);
        attach::list_orphans(&targets, &mut facts);
        probes.hooks.settle();

        let opening = facts.into_iter().map(|fact| Event { at: Time::ZERO, fact }).collect();
        let (resolver, observer) = (StackResolver::default(), Observer::new(clock));
        Ok(Self { probes, reader, clock, resolver, observer, opening, targets, end: None })
    }

    /// The pids that were attached to, with a thread's id replaced by its process's.
    pub fn targets(&self) -> &[Pid] {
        &self.targets
    }

    /// Starts `command`, traced from its first call.
    pub fn launch(&mut self, command: &mut Command) -> std::io::Result<Child> {
        self.probes.enrol(std::process::id(), standing::LAUNCHER).map_err(std::io::Error::other)?;
        let child = command.spawn();
        self.probes.dismiss(std::process::id());
        child
    }

    /// Waits a moment, and passes on what has happened. Returns false once the trace has ended,
    /// which is when the targets have exited, or at the time that `requested_end` gives.
    pub fn step(&mut self, requested_end: impl Fn() -> Option<Instant>, sink: &mut impl FnMut(Event)) -> Result<bool> {
        for event in std::mem::take(&mut self.opening) {
            self.observer.pass(event, sink);
        }
        let batch = self.reader.receive()?;
        let requested_end = requested_end().map(|end| self.clock.time_of(end));
        self.end = [self.end, requested_end].into_iter().flatten().min();

        for item in batch.items {
            match item {
                Item::Stack(id, stack) => {
                    sink(Event { at: Time::ZERO, fact: Fact::Stack(id, Box::new(self.resolver.resolve(&stack))) });
                }
                Item::Event(event) => match self.end.filter(|&end| event.at > end) {
                    Some(end) => self.observer.pass_after_end(event, end, sink),
                    None => self.observer.pass(event, sink),
                },
            }
        }
        self.observer.release(batch.through, self.end, sink);
        if let Some(exit) = self.observer.roster.when_targets_exited() {
            let grace = if self.observer.roster.running().next().is_some() { GRACE } else { Duration::ZERO };
            self.end = Some(self.end.map_or(exit + grace, |end| end.min(exit + grace)));
        }
        let Some(end) = self.end.filter(|&end| end <= self.clock.now()) else {
            self.observer.look_if_due();
            sink(Event { at: batch.through, fact: Fact::Tick });
            return Ok(true);
        };
        if !self.observer.finish(batch.through >= end) {
            return Ok(true);
        }
        for note in self.probes.gaps().into_iter().map(Text::from).chain(self.resolver.take_gaps()) {
            sink(Event { at: end, fact: Fact::Gap(Gap::Other(note)) });
        }
        sink(Event { at: end, fact: Fact::Tick });
        Ok(false)
    }
}
