//! What fork, exec, exit and reaping do to the process tree, the descriptor tables and the sites.
//!
//! The ledger follows the kernel, with two exceptions that keep evidence. A target that exits keeps its descriptors
//! and its zombies, so that a crash does not erase the leak that caused it. And an orphan moves to the site that
//! spawned its lost ancestor, since that call is the one that the user can fix. `orphans.rs` has those rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::orphans::recent_signal;
use super::processes::{Orphaning, Process, ReceivedSignal, Spawn, State};
use super::sites::{Charge, Departed, Member, SiteIndex};
use super::{Ledger, bounds};
use crate::event::{
    Ending, FoundProcess, LostParent, Parentage, Pid, ProcessChange, Relation, StackId, TableId, Text, Time,
};

/// A child that exits with fewer members of one site leaves no evidence worth keeping.
const MIN_DEPARTED_MEMBERS: usize = 5;
/// A service that keeps replacing its processes has new targets without end, so only so many that have exited are kept.
const MAX_EXITED_TARGETS: usize = 64;
const CRASH_SIGNALS: [&str; 5] = ["SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"];

impl Ledger {
    pub(super) fn change_process(&mut self, pid: Pid, change: ProcessChange, at: Time) {
        match change {
            ProcessChange::Found(found) => self.found(pid, *found, at),
            ProcessChange::Spawned { spawner, parent, table, stack, command } => {
                let zero = self.time_zero.unwrap_or(SystemTime::UNIX_EPOCH);
                let started = zero.checked_add(at).unwrap_or(zero);
                let child = Process::new(pid, Some(parent), command.unwrap_or_default(), started, Relation::Descendant);
                self.spawned(child, spawner, table, stack, at)
            }
            ProcessChange::Attributed(parentage) => self.attributed(pid, *parentage, at),
            ProcessChange::RanChild => self.update(pid, |process| {
                process.record_spawn(at);
                process.children_exited += 1;
            }),
            ProcessChange::Executed { command, table } => self.executed(pid, command, table, at),
            ProcessChange::Exited(ending) => self.exited(pid, ending, at),
            ProcessChange::Reaped => self.reaped(pid, at),
            ProcessChange::Signalled { signal, to_group, stack } => self.update(pid, |process| {
                let receiver = process.command.clone();
                process.last_signal = Some(ReceivedSignal { at, name: signal, to_group, stack, receiver });
            }),
            ProcessChange::Limit(limit) => self.update(pid, |process| process.descriptor_limit = Some(limit)),
            ProcessChange::Resident(bytes) => self.update(pid, |process| process.resident_bytes = Some(bytes)),
            ProcessChange::Observed { parent, command, resident_bytes } => self.update(pid, |process| {
                process.parent = process.parent.or(Some(parent));
                process.command = command.unwrap_or_else(|| process.command.clone());
                process.resident_bytes = Some(resident_bytes);
            }),
        }
    }

    /// Changes a process if it is present.
    fn update(&mut self, pid: Pid, change: impl FnOnce(&mut Process)) {
        if let Some(process) = self.processes.get_mut(pid) {
            change(process);
        }
    }

    fn add_process(&mut self, mut process: Process, table: Option<TableId>, at: Time) {
        // The pid was free, so any earlier process with it has exited and been reaped, even if that was not seen.
        self.exited(process.pid, Ending::Unknown, at);
        self.remove_process(process.pid, at);
        if let Some(table) = table {
            self.tables.get_or_create(table).users.insert(process.pid);
            process.tables.push(table);
        }
        self.processes.insert(process);
    }

    fn found(&mut self, pid: Pid, found: FoundProcess, at: Time) {
        if found.relation == Relation::Target && at > self.run_start {
            self.retire_exited_targets(MAX_EXITED_TARGETS, at);
        }
        let mut process = Process::new(pid, found.parent, found.command, found.started, found.relation);
        if found.is_zombie {
            process.state = State::Zombie(at, Ending::Unknown);
            process.spawn = self.charge_to_adopter(&process, at);
        }
        self.add_process(process, found.table, at);
    }

    /// A zombie that turns up below a traced process during the trace was adopted, as a container's pid 1 does. No
    /// call of that parent has made it, so it counts at a site without a stack, from the time when it started.
    fn charge_to_adopter(&mut self, zombie: &Process, at: Time) -> Option<Spawn> {
        let parent = self.processes.get(zombie.parent?).filter(|parent| !parent.tables.is_empty())?;
        if at <= self.run_start || zombie.relation != Relation::Descendant {
            return None;
        }
        let started = zombie.started.duration_since(self.time_zero?).ok();
        let since = started.filter(|started| (self.run_start..at).contains(started)).unwrap_or(at);
        let charge = self.sites.charge(&zombie.subject(), None, since);
        Some(Spawn { charge, spawner: parent.pid, spawner_command: parent.command.clone() })
    }

    fn spawned(&mut self, mut child: Process, spawner: Pid, table: TableId, stack: Option<StackId>, at: Time) {
        let mut spawner_command = Text::default();
        if let Some(spawner) = self.processes.get_mut(spawner) {
            spawner_command = spawner.command.clone();
            child.descriptor_limit = spawner.descriptor_limit;
            spawner.record_spawn(at);
        }
        child.has_executed = !child.command.is_empty() && child.command != spawner_command;
        if child.command.is_empty() {
            child.command = spawner_command.clone();
        }
        let charge = self.sites.charge(&child.subject(), stack, at);
        child.spawn = Some(Spawn { charge, spawner, spawner_command });
        self.add_process(child, Some(table), at);
    }

    /// Moves a process to the site of its spawn call, which has become known only now.
    fn attributed(&mut self, pid: Pid, Parentage { spawner, provenance, lost_parent }: Parentage, at: Time) {
        let spawner_command = self.processes.get(spawner).map(|spawner| spawner.command.clone()).unwrap_or_default();
        let was_spawner_signalled = self.processes.get(spawner).and_then(|it| recent_signal(it, at)).is_some();
        let Some(process) = self.processes.get_mut(pid) else { return };
        if let Some(earlier) = process.spawn.take() {
            self.sites.withdraw(earlier.charge, at);
        }
        let spawned_at = bounds::acquired_at(provenance);
        if let Some(LostParent { command, signal }) = lost_parent {
            let signal = signal.map(|(name, to_group, stack)| ReceivedSignal {
                at: spawned_at,
                name,
                to_group,
                stack,
                receiver: command.clone(),
            });
            process.orphaning =
                Some(Orphaning { lost_ancestors: vec![command], signal, was_spawner_signalled, older_parent: None });
        }
        let charge = self.sites.charge(&process.subject(), provenance.stack, spawned_at);
        let charge = Charge { is_adopted: process.orphaning.is_some(), ..charge };
        process.spawn = Some(Spawn { charge, spawner, spawner_command });
    }

    fn executed(&mut self, pid: Pid, command: Text, id: TableId, at: Time) {
        let Some(process) = self.processes.get_mut(pid) else { return };
        // An exec ends all the other threads, and with them any tables of their own.
        for other in std::mem::replace(&mut process.tables, vec![id]) {
            if other != id {
                self.tables.leave(other, pid, at, &mut self.sites);
            }
        }
        let table = self.tables.get_or_create(id);
        table.users.insert(pid);
        process.command = command;
        if !process.is_target() && !process.is_spawn_helper() {
            table.pass_to_program(&process.program(), &mut self.sites, at);
            process.has_executed = true;
        }
    }

    fn exited(&mut self, pid: Pid, ending: Ending, at: Time) {
        let Some(process) = self.processes.get_mut(pid) else { return };
        if process.state != State::Running {
            return;
        }
        let parent = process.parent;
        if process.is_target() {
            // A crash must not erase the evidence.
            process.state = State::Exited(at, ending);
            for &table in &process.tables {
                self.tables.get_or_create(table).freeze_if_only_user(pid);
            }
        } else {
            process.state = State::Zombie(at, ending);
            for table in std::mem::take(&mut process.tables) {
                self.record_departure(pid, table, at);
                self.tables.leave(table, pid, at, &mut self.sites);
            }
        }
        if let Some(parent) = parent {
            self.update(parent, |parent| parent.children_exited += 1);
        }
        self.leave_orphans(pid, at);
    }

    /// Removes the targets that have exited, with all that was kept of them, because their next run begins.
    pub(super) fn restart(&mut self, at: Time) {
        self.retire_exited_targets(0, at);
        self.sites.stacks.retire_all();
        self.restarts += 1;
        self.run_start = at;
    }

    /// Lets go of the targets that have exited, with all that they held, except for the latest `kept` of them.
    fn retire_exited_targets(&mut self, kept: usize, at: Time) {
        let mut exits: Vec<(Pid, Time)> =
            self.processes.targets().filter_map(|target| Some((target.pid, target.exited_at()?))).collect();
        exits.sort_by_key(|&(_, exited_at)| Reverse(exited_at));
        for (pid, exited_at) in exits.into_iter().skip(kept) {
            let tables = self.processes.get_mut(pid).map(|target| std::mem::take(&mut target.tables));
            for table in tables.unwrap_or_default() {
                self.record_departure(pid, table, exited_at);
                self.tables.get_or_create(table).is_frozen = false;
                self.tables.leave(table, pid, exited_at, &mut self.sites);
            }
            let children = self.processes.present().filter(|process| process.parent == Some(pid));
            let zombies: Vec<Pid> =
                children.filter(|child| child.exited_at().is_some()).map(|zombie| zombie.pid).collect();
            for zombie in zombies {
                self.remove_process(zombie, at);
            }
            if let Some(target) = self.processes.get_mut(pid) {
                target.relation = Relation::EarlierTarget;
                if let Some(spawn) = &target.spawn {
                    self.sites.write_off(spawn.charge, at);
                }
            }
            self.processes.move_to_gone(pid);
        }
    }

    /// Keeps what a process held at its exit. The analysis decides later whether the exit excuses it.
    fn record_departure(&mut self, pid: Pid, table: TableId, at: Time) {
        let (Some(process), Some(table)) = (self.processes.get(pid), self.tables.get(table)) else { return };
        if table.users.len() > 1 {
            return;
        }
        let mut by_site: BTreeMap<SiteIndex, Vec<Member>> = BTreeMap::new();
        for member in self.tables.own_members(table) {
            by_site.entry(member.charge.site).or_default().push(member);
        }
        let crashed =
            matches!(&process.state, State::Zombie(_, Ending::Signal(signal)) if CRASH_SIGNALS.contains(&&**signal));
        for (site, members) in by_site.into_iter().filter(|(_, members)| members.len() >= MIN_DEPARTED_MEMBERS) {
            let departed = Departed {
                was_exhausted: process.exhausted.contains(&members[0].subject.resource()),
                members,
                command: process.command.clone(),
                lived: process.spawn.as_ref().map_or(self.run_start, |spawn| spawn.charge.since)..at,
                was_target: process.is_target(),
                descriptor_limit: process.descriptor_limit,
                crashed,
            };
            self.sites.keep_largest_departed(site, departed);
        }
    }

    fn reaped(&mut self, pid: Pid, at: Time) {
        let Some(process) = self.processes.get(pid) else { return };
        let parent = process.parent.and_then(|parent| self.processes.get(parent));
        // The zombies of a target that has exited stay, although `init` reaps them.
        let is_held_by_exited_target = parent.is_some_and(|parent| parent.state != State::Running);
        if matches!(process.state, State::Zombie(..)) && !is_held_by_exited_target {
            self.remove_process(pid, at);
        }
    }

    /// Releases a process that has exited from its site, and takes it out of the tree.
    fn remove_process(&mut self, pid: Pid, at: Time) {
        let Some(process) = self.processes.get_mut(pid) else { return };
        if let State::Zombie(exited, ending) = process.state.clone() {
            process.state = State::Exited(exited, ending);
        }
        match (&process.spawn, process.parent) {
            (Some(spawn), _) => self.sites.release(spawn.charge, spawn.spawner, at),
            (None, Some(parent)) => self.update(parent, |parent| parent.older_children_reaped.push(at)),
            (None, None) => {}
        }
        self.processes.move_to_gone(pid);
    }
}
