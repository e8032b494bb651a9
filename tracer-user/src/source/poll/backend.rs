//! Connects the snapshots of processes and tables, and the hook's notes, to the session driver.

use std::io::{self, ErrorKind};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context as _, Result, bail};

use super::inherited_fds::InheritedFds;
use super::process_tree::{NewChild, ProcessTree, TreeChanges};
use super::tables::Tables;
use super::tree_watcher::TreeWatcher;
use crate::event::{Fact, Gap, Pid, ProcessChange, Relation, Time};
use crate::hook::{Age, HookDirectory, Signal, Waiting};
use crate::os::clock::Clock;
use crate::os::process_list::ProcessList;
use crate::os::system::RunState;
use crate::os::{Listing, System, sudo};
use crate::source::Options;
use crate::source::session::{
    Backend, Context, Progress, Reconciling, Registered, Registration, SentSignal, Session, SignalRouter, Start,
    attach_to_targets,
};

const WATCHER_FAILED: &str = "the thread that watches the processes has failed: please report this as a bug";

struct PollBackend {
    hook_directory: HookDirectory,
    is_launch: bool,
    /// The processes from just before the attach or the launch, until `register` takes them.
    process_list: ProcessList,
    /// The watcher starts once there are targets.
    watcher: Option<TreeWatcher>,
    /// What `wait` has received, for `translate`.
    received: Vec<TreeChanges>,
    tables: Tables,
    signals: SignalRouter,
    /// When the user ended a launch. Ctrl-C reaches the command too, and later snapshots show only its shutdown.
    shutdown_began: Option<Time>,
}

/// Says why the tables of `targets` cannot be listed.
pub fn check(system: &dyn System, targets: &[Pid]) -> Result<()> {
    for &pid in targets {
        match system.descriptors(pid, &Listing::new()).map_err(|error| error.kind()) {
            Err(ErrorKind::PermissionDenied) if nix::unistd::geteuid().is_root() => {
                bail!("even root may not look into process {pid} here: run fdtrace as its user, or on the host")
            }
            Err(ErrorKind::PermissionDenied) => {
                bail!("process {pid} is another user's, so tracing it needs root: {}", sudo::advice())
            }
            Err(ErrorKind::NotFound) => bail!("process {pid} has just exited: start it again"),
            _ => {}
        }
    }
    Ok(())
}

pub fn attach(system: Arc<dyn System>, targets: &[Pid], options: &Options) -> Result<Session> {
    let process_list = ProcessList::take(&*system);
    // The hook's notes go back to the start of the oldest target, so the clock has to as well.
    let clock = Clock::since(process_list.earliest_start(targets));
    let backend = PollBackend {
        hook_directory: options.hook.clone(),
        is_launch: targets.is_empty(),
        process_list,
        watcher: None,
        received: Vec::new(),
        tables: Tables::default(),
        signals: SignalRouter::default(),
        shutdown_began: None,
    };
    let start = Start {
        name: "poll",
        clock,
        at: clock.now(),
        wall_time: SystemTime::now(),
        async_stacks: false,
        reconciling: Reconciling::Never,
    };
    Session::attach(system, Box::new(backend), start, targets)
}

impl PollBackend {
    /// The hook's notes are matched after the new children and before the exits. A child then has its site by the time
    /// it exits, and its orphans are charged to that site.
    fn apply(&mut self, context: &mut Context, tree: TreeChanges) {
        let TreeChanges { at, new_children, orphan_candidates, changes } = tree;
        for NewChild { pid, status, command } in new_children {
            let parent = status.parent;
            let inherited = self.tables.inherited_from(parent);
            let table = self.tables.follow(pid, Relation::Descendant, inherited, context.clock.now());
            let change = ProcessChange::Spawned { spawner: parent, parent, table, stack: None, command: Some(command) };
            context.events.push(at, Fact::Process(pid, change));
            self.signals.add(&*context.system, pid, parent, status.group);
            context.hook.expect_child(pid, parent, context.clock.time_of_wall(status.started), Age::New);
        }
        context.hook.expect_orphans(orphan_candidates, Age::New);
        context.hook.read(&mut context.events);

        let exits = changes.iter().filter(|(_, change)| matches!(change, ProcessChange::Exited(_)));
        let exited: Vec<Pid> = exits.map(|&(pid, _)| pid).collect();
        context.hook.match_children(at, Waiting::AllExcept(&exited), &mut context.events);
        context.hook.emit_short_lived_children(at, &mut context.events);
        self.emit_noted_calls(context, at);
        context.hook.match_orphans(at, Waiting::All, &mut context.events);

        for (pid, change) in changes {
            if let ProcessChange::Exited(_) = change {
                if let Some(table) = self.tables.unfollow(pid) {
                    context.hook.emit_last_changes(pid, table, at, &mut context.events);
                }
                context.hook.emit_short_lived_children(at, &mut context.events);
                context.hook.forget(pid);
                self.signals.remove(pid);
            }
            context.events.push(at, Fact::Process(pid, change));
        }
    }

    fn emit_noted_calls(&mut self, context: &mut Context, at: Time) {
        for Signal { sender, kill_pid, name, stack } in context.hook.emit_calls(at, &mut context.events) {
            let signal = SentSignal { sender, kill_pid, name, stack: Some(stack) };
            self.signals.route(&*context.system, &signal, at, &mut context.events);
        }
    }

    fn set_shutdown(&mut self, context: &mut Context, began: Option<Time>) {
        self.shutdown_began = began;
        context.hook.set_trace_end(began);
    }
}

impl Backend for PollBackend {
    fn register(&mut self, context: &mut Context, targets: &[Pid]) -> Result<Registration> {
        let mut process_list = std::mem::take(&mut self.process_list);
        let system = &*context.system;
        if let Some(watcher) = &self.watcher {
            check(system, targets)?;
            process_list = ProcessList::take(system);
            process_list.0.retain(|&pid, _| !self.tables.is_following(pid));
            let family = process_list.with_descendants(targets);
            watcher.add(family.into_iter().map(|pid| (pid, process_list.0[&pid].clone())).collect());
        } else if !targets.is_empty() {
            let tree = ProcessTree::new(context.system.clone(), context.clock, &process_list, targets);
            self.watcher = Some(TreeWatcher::start(tree, context.clock)?);
        }
        let mut processes = Vec::new();
        for pid in process_list.with_descendants(targets) {
            let status = process_list.0[&pid].clone();
            let relation = if targets.contains(&pid) { Relation::Target } else { Relation::Descendant };
            // A launched command may be a zombie already, and the hook can still tell what it held.
            let table = (relation == Relation::Target || status.state == RunState::Running).then(|| {
                let inherited = if self.is_launch { InheritedFds::of_launch(system) } else { InheritedFds::All };
                self.tables.follow(pid, relation, inherited, context.clock.now())
            });
            self.signals.add(system, pid, status.parent, status.group);
            processes.push(Registered { pid, status, table });
        }
        Ok(Registration { processes, process_list })
    }

    fn read_initial_tables(&mut self, context: &mut Context, _: Time) {
        self.tables.snapshot_all(context);
    }

    fn launch(&mut self, context: &mut Context, command: &mut Command) -> io::Result<Child> {
        context.hook.add_to_command(&self.hook_directory, command, &mut context.events);
        // The list predates the command, so that the watcher finds even its earliest children to be new.
        self.process_list = ProcessList::take(&*context.system);
        let child = command.spawn()?;
        // The command is not reaped before the trace ends, so it has a status even if it has exited.
        self.process_list.0.extend(context.system.status(child.id()).map(|status| (child.id(), status)));
        let now = context.clock.now();
        attach_to_targets(self, context, &[child.id()], now).map_err(io::Error::other)?;
        Ok(child)
    }

    fn wait(&mut self) -> Result<()> {
        self.received = self.watcher.as_ref().and_then(TreeWatcher::receive).context(WATCHER_FAILED)?;
        Ok(())
    }

    fn translate(&mut self, context: &mut Context, requested_end: &dyn Fn() -> Option<Time>) {
        let clock = context.clock;
        let is_launch = self.is_launch;
        let shutdown_began = || requested_end().filter(|&end| is_launch && end <= clock.now());
        for mut tree in std::mem::take(&mut self.received) {
            self.set_shutdown(context, shutdown_began());
            if self.shutdown_began.is_some() {
                tree.changes.clear();
            }
            self.apply(context, tree);
        }
        self.tables.snapshot_due(context, &|| shutdown_began().is_some());
        self.set_shutdown(context, shutdown_began());
    }

    fn progress(&mut self, context: &mut Context) -> Progress {
        Progress { through: context.clock.now(), has_stopped: false }
    }

    fn stop(&mut self, context: &mut Context, end: Time) -> Result<()> {
        let is_shutting_down = self.shutdown_began.is_some();
        let (mut tree, unread) = self.watcher.take().and_then(TreeWatcher::stop).context(WATCHER_FAILED)?;
        for mut last in unread.into_iter().chain([tree.scan_all()]) {
            if is_shutting_down {
                last.changes.retain(|(_, change)| !matches!(change, ProcessChange::Exited(_) | ProcessChange::Reaped));
            }
            self.apply(context, last);
        }
        if !is_shutting_down {
            self.tables.snapshot_all(context);
        }
        for (pid, table) in self.tables.all() {
            if is_shutting_down || context.hook.is_exiting(pid) {
                context.hook.emit_last_changes(pid, table, context.clock.now(), &mut context.events);
            }
        }
        context.hook.match_children(end, Waiting::None, &mut context.events);
        context.hook.emit_short_lived_children(Time::MAX, &mut context.events);
        self.emit_noted_calls(context, end);
        context.hook.match_orphans(end, Waiting::None, &mut context.events);

        context.events.push_gap(Gap::PollingIntervals {
            descriptors: self.tables.longest_interval(),
            processes: tree.longest_interval(),
            has_hook: context.hook.has_found_hook(),
        });
        // The last snapshots were taken after the requested end, so the trace really lasts until now.
        context.events.push(context.clock.now(), Fact::Tick);
        Ok(())
    }
}
