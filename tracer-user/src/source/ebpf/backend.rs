//! Connects the probes and their translator to the session driver.

use std::io;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context as _, Result, bail};
use fdtrace_ebpf::settings::trace_state;

use super::attach::{InitialTables, register_processes};
use super::kernel::{ProbeOutputs, Probes, ProcFs, Reader, preflight};
use super::translate::{Item, Translator, TranslatorOptions, ktime};
use crate::event::{Fact, Pid, Time};
use crate::os::System;
use crate::os::clock::Clock;
use crate::os::linux::process;
use crate::os::process_list::ProcessList;
use crate::source::Options;
use crate::source::session::{Backend, Context, Progress, Reconciling, Registration, Session, Start};
use crate::stack::StackResolver;

const OUT_OF_ORDER: &str = "the probes were used out of order: please report this as a bug";

struct EbpfBackend {
    probes: Probes,
    /// The translator has to know the registered processes before their first record. So these wait here until
    /// `register` hands them to the reader's thread.
    unstarted: Option<(ProbeOutputs, Translator)>,
    reader: Option<Reader>,
    initial_tables: InitialTables,
    resolver: StackResolver,
    /// What `wait` has received, for `translate`.
    items: Vec<Item>,
    through: Time,
}

/// Says why the probes cannot trace `targets`, as far as that shows without loading them.
pub fn check(targets: &[Pid]) -> Result<()> {
    if let Some(pid) = targets.iter().find(|&&pid| process::live_thread(pid).is_some_and(process::is_32_bit)) {
        bail!("process {pid} is a 32-bit program, which the probes cannot trace: run a 64-bit build of it");
    }
    preflight::check_kernel()
}

pub fn attach(system: Arc<dyn System>, targets: &[Pid], options: &Options) -> Result<Session> {
    let (probes, outputs, controls) = Probes::load(options)?;
    let wall_time = SystemTime::now();
    let clock = Clock::since(wall_time);
    let async_stacks = options.async_stacks;
    let translation = TranslatorOptions { time_zero: ktime::TimeZero::of(clock), is_launch: targets.is_empty() };
    let translator = Translator::new(system.clone(), Arc::new(ProcFs::default()), controls, translation);
    let reconciling = Reconciling::AfterLoss(Some(probes.fd_iterator()));
    let backend = EbpfBackend {
        probes,
        unstarted: Some((outputs, translator)),
        reader: None,
        initial_tables: InitialTables::default(),
        resolver: StackResolver::with_debuginfod(),
        items: Vec::new(),
        through: Time::ZERO,
    };
    let start = Start { name: "ebpf", clock, at: Time::ZERO, wall_time, async_stacks, reconciling };
    Session::attach(system, Box::new(backend), start, targets)
}

impl Backend for EbpfBackend {
    fn register(&mut self, context: &mut Context, targets: &[Pid]) -> Result<Registration> {
        let system = &*context.system;
        if let Some(reader) = &self.reader {
            check(targets)?;
            let tables = &mut self.initial_tables;
            let processes = register_processes(system, targets, &mut self.probes, &mut reader.pause(), tables)?;
            return Ok(Registration { processes, process_list: ProcessList::default() });
        }
        let (outputs, mut translator) = self.unstarted.take().context(OUT_OF_ORDER)?;
        let processes =
            register_processes(system, targets, &mut self.probes, &mut translator, &mut self.initial_tables)?;
        self.reader = Some(Reader::start(outputs, translator, context.clock)?);
        // A launched command has no older orphans, so a launch is spared reading every process of the machine.
        let process_list = if targets.is_empty() { ProcessList::default() } else { ProcessList::take(system) };
        Ok(Registration { processes, process_list })
    }

    fn read_initial_tables(&mut self, context: &mut Context, at: Time) {
        std::mem::take(&mut self.initial_tables).read(at, &mut context.events);
        // The user reproduces the bug as soon as the attach returns, so these probes have to be in place by then.
        self.probes.wait_for_process_probes();
    }

    fn launch(&mut self, _: &mut Context, command: &mut Command) -> io::Result<Child> {
        // The probes register the child at its fork, so they see its very first call.
        self.probes.register(std::process::id(), trace_state::LAUNCHER).map_err(io::Error::other)?;
        let child = command.spawn();
        self.probes.unregister(std::process::id());
        child
    }

    fn wait(&mut self) -> Result<()> {
        let batch = self.reader.as_ref().context(OUT_OF_ORDER)?.receive()?;
        self.items = batch.items;
        self.through = batch.through;
        Ok(())
    }

    fn translate(&mut self, context: &mut Context, _: &dyn Fn() -> Option<Time>) {
        for item in self.items.drain(..) {
            match item {
                Item::Event(event) => context.events.push(event.at, event.fact),
                Item::Stack(id, stack) => {
                    context.events.push(Time::ZERO, Fact::Stack(id, Box::new(self.resolver.resolve(&stack))));
                }
            }
        }
    }

    fn progress(&mut self, _: &mut Context) -> Progress {
        Progress { through: self.through, has_stopped: false }
    }

    fn stop(&mut self, context: &mut Context, end: Time) -> Result<()> {
        for gap in self.probes.collect_gaps().into_iter().chain(self.resolver.drain_gaps()) {
            context.events.push(end, Fact::Gap(gap));
        }
        Ok(())
    }
}
