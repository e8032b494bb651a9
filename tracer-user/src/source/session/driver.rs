//! The loop of a trace, from the attach to the last event. The module's first comment describes its phases.

use std::collections::BTreeSet;
use std::io;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::activity::ActivitySampler;
use super::attach::{attach_to_new_process, attach_to_targets};
use super::backend::{Backend, Progress, Reconciling, Start};
use super::context::Context;
use super::live_processes::LiveProcesses;
use super::new_processes::NewProcesses;
use super::reconcile::Reconciler;
use super::untraced::UntracedProcesses;
use crate::event::{Event, Fact, Gap, Pid, Time};
use crate::os::System;
use crate::os::orphans;
use crate::os::process_list::ProcessList;
use crate::os::service::Service;
use crate::source::Source;

pub struct Session {
    backend: Box<dyn Backend>,
    context: Context,
    live: LiveProcesses,
    untraced: UntracedProcesses,
    activity: ActivitySampler,
    /// Polling has none, because its events come from the system's own lists.
    reconciler: Option<Reconciler>,
    /// This is set if the user has chosen a service, and not particular processes.
    new_processes: Option<NewProcesses>,
}

impl Session {
    /// Attaches to `targets`. With none, the caller goes on to `launch` a command.
    pub fn attach(
        system: Arc<dyn System>,
        mut backend: Box<dyn Backend>,
        start: Start,
        targets: &[Pid],
    ) -> Result<Self> {
        let mut context = Context::new(system.clone(), start.clock, start.at);
        let began = Fact::Began {
            backend: start.name.into(),
            clock: start.wall_time,
            async_stacks: start.async_stacks,
            is_sampled: matches!(start.reconciling, Reconciling::Never),
        };
        let tracer = Fact::Tracer { host: crate::os::host_name(), version: env!("CARGO_PKG_VERSION").into() };
        for fact in [began, tracer].into_iter().chain(system.limits()) {
            context.events.push(start.at, fact);
        }
        attach_to_targets(&mut *backend, &mut context, targets, start.at)?;
        Ok(Self {
            backend,
            context,
            live: LiveProcesses::default(),
            untraced: UntracedProcesses::new(system.clone()),
            activity: ActivitySampler::new(system.clone(), start.clock, start.at, targets.is_empty()),
            reconciler: Reconciler::new(system, start.clock, start.reconciling),
            new_processes: None,
        })
    }

    /// Delivers the queued events. This is the only way out, so the driver's own state never disagrees with the ledger.
    fn deliver(&mut self, sink: &mut dyn FnMut(Event)) {
        let end = self.context.end;
        for mut event in self.context.events.drain() {
            if let Some(reconciler) = &mut self.reconciler {
                if let Some(end) = end.filter(|&end| event.at > end) {
                    if !reconciler.after_end.admits(&event.fact, &self.live) {
                        continue;
                    }
                    event.at = end;
                }
                reconciler.update(&event.fact, &self.live);
            }
            self.live.update(&event);
            self.untraced.update(&event.fact);
            self.activity.update(&event);
            sink(event);
        }
    }

    /// Delivers each snapshot once all earlier events of the backend have been, so that the ledger sees them in order.
    fn deliver_snapshots(&mut self, progress: &Progress, sink: &mut dyn FnMut(Event)) {
        let through = if progress.has_stopped { Time::MAX } else { progress.through };
        while let Some(mut event) = self.reconciler.as_mut().and_then(|reconciler| reconciler.next_ready(through)) {
            event.at = self.context.clamp_to_end(event.at);
            self.backend.push_reconciled(&mut self.context, event);
            self.deliver(sink);
        }
    }

    /// Delivers the samples of use that the backend's events have passed by reaching `through`.
    fn deliver_activity(&mut self, through: Time, sink: &mut dyn FnMut(Event)) {
        for event in self.activity.take_ready(through, self.context.end) {
            self.context.events.push(event.at, event.fact);
        }
        self.deliver(sink);
    }

    /// Asks the system about what the backend does not see.
    fn check_system(&mut self, through: Time) {
        if let Some(reconciler) = &mut self.reconciler {
            reconciler.snapshot_if_due(&self.live);
        }
        self.activity.sample_if_due(&self.live);
        for fact in self.untraced.check_if_due() {
            self.context.events.push(through, fact);
        }
    }

    fn attach_to_new_processes(&mut self) {
        let Some(search) = &mut self.new_processes else { return };
        for pid in search.find_if_due(&*self.context.system, &self.live) {
            if let Err(error) = attach_to_new_process(&mut *self.backend, &mut self.context, pid) {
                let name = search.service.to_string().into();
                self.context.events.push_gap(Gap::NewProcessNotTraced { name, error: format!("{error:#}").into() });
            }
        }
    }

    /// Whether the events have reached `end`, and the last snapshot has been delivered.
    fn has_drained(&mut self, progress: &Progress, end: Time) -> bool {
        let has_reached_end = progress.has_stopped || progress.through >= end;
        if has_reached_end || self.reconciler.is_none() {
            self.activity.take_last_sample(&self.live, end);
        }
        let Some(reconciler) = &mut self.reconciler else { return true };
        if has_reached_end {
            reconciler.take_last_snapshot(&self.live);
        }
        reconciler.is_finished()
    }

    fn stop(&mut self, end: Time, sink: &mut dyn FnMut(Event)) -> Result<()> {
        self.backend.stop(&mut self.context, end)?;
        self.deliver(sink);
        self.deliver_activity(Time::MAX, sink);
        for fact in self.untraced.check().into_iter().chain(self.new_descendants_of_orphans()).chain([Fact::Tick]) {
            self.context.events.push(end, fact);
        }
        self.deliver(sink);
        Ok(())
    }

    /// No backend sees what an inferred orphan starts, although that is often what holds the memory.
    fn new_descendants_of_orphans(&self) -> Vec<Fact> {
        let orphans = self.untraced.running_orphans();
        if orphans.is_empty() {
            return Vec::new();
        }
        let system = &*self.context.system;
        let mut facts = orphans::descendants(system, &ProcessList::take(system), &orphans);
        facts.retain(|fact| !matches!(fact, Fact::Process(pid, _) if self.live.contains(*pid)));
        facts
    }
}

impl Source for Session {
    fn launch(&mut self, command: &mut Command) -> io::Result<Child> {
        self.backend.launch(&mut self.context, command)
    }

    fn follow_service(&mut self, service: Service, ignored: BTreeSet<Pid>) {
        self.new_processes = Some(NewProcesses::new(service, ignored));
    }

    fn step(&mut self, requested_end: &dyn Fn() -> Option<Instant>, sink: &mut dyn FnMut(Event)) -> Result<bool> {
        let clock = self.context.clock;
        let requested_end = || requested_end().map(|end| clock.time_of(end));
        // What the attach or the launch has found is delivered whole, however soon the trace ends.
        self.deliver(sink);

        self.backend.wait()?;
        self.context.end_by(requested_end());
        self.backend.translate(&mut self.context, &requested_end);
        self.deliver(sink);
        self.context.end_by(self.live.end_after_targets_exit());
        let progress = self.backend.progress(&mut self.context);
        self.deliver(sink);
        self.deliver_snapshots(&progress, sink);
        self.deliver_activity(progress.through, sink);

        match self.context.end.filter(|&end| end <= clock.now()) {
            None => {
                self.check_system(progress.through);
                self.attach_to_new_processes();
                self.context.events.retire_unused_stacks_if_due();
                self.context.events.push(progress.through, Fact::Tick);
                self.deliver(sink);
                Ok(true)
            }
            Some(end) if self.has_drained(&progress, end) => self.stop(end, sink).map(|()| false),
            Some(_) => Ok(true),
        }
    }
}
