//! What fork, exec, exit and reaping do to the tree, the tables and the sites.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::Ledger;
use super::processes::{Orphaning, Process, ReceivedSignal, Spawn, State};
use super::sites::{Charge, Departed, Member, SiteIndex};
use crate::event::{
    Ending, FoundProcess, LostParent, Parentage, Pid, ProcessChange, Relation, StackId, TableId, Text, Time,
};

const LONGEST_CHAIN: usize = 8;
/// A process that exits later than this after a signal is not taken to have been ended by it.
const SHUTDOWN_TIME: Duration = Duration::from_secs(30);
/// A child that exits with fewer at one site leaves no evidence worth keeping.
const FEWEST_DEPARTED: usize = 5;
const CRASH_SIGNALS: [&str; 5] = ["SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"];

impl Ledger {
    pub(super) fn change_process(&mut self, pid: Pid, change: ProcessChange, at: Time) {
        match change {
            ProcessChange::Found(found) => self.found(pid, *found, at),
            ProcessChange::Spawned { spawner, parent, table, stack, command } => {
                let started = self.origin.unwrap_or(SystemTime::UNIX_EPOCH) + at;
                let child = Process::new(pid, Some(parent), command.unwrap_or_default(), started, Relation::Descendant);
                self.spawned(child, spawner, table, stack, at)
            }
            ProcessChange::Attributed(parentage) => self.attribute(pid, *parentage, at),
            ProcessChange::RanChild => self.update(pid, |process| {
                process.note_spawn(at);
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

    fn update(&mut self, pid: Pid, change: impl FnOnce(&mut Process)) {
        self.processes.get_mut(pid).map(change);
    }

    fn admit(&mut self, mut process: Process, table: Option<TableId>, at: Time) {
        // Its pid was free, so whatever had it has been reaped.
        self.exited(process.pid, Ending::Unknown, at);
        self.release(process.pid, at);
        if let Some(table) = table {
            self.tables.get_or_create(table).users.insert(process.pid);
            process.tables.push(table);
        }
        self.processes.insert(process);
    }

    fn found(&mut self, pid: Pid, found: FoundProcess, at: Time) {
        let mut process = Process::new(pid, found.parent, found.command, found.started, found.relation);
        if found.is_zombie {
            process.state = State::Zombie(at, Ending::Unknown);
        }
        self.admit(process, found.table, at);
    }

    fn spawned(&mut self, mut child: Process, spawner: Pid, table: TableId, stack: Option<StackId>, at: Time) {
        let mut spawner_command = Text::default();
        if let Some(spawner) = self.processes.get_mut(spawner) {
            (spawner_command, child.descriptor_limit) = (spawner.command.clone(), spawner.descriptor_limit);
            spawner.note_spawn(at);
        }
        child.has_executed = !child.command.is_empty() && child.command != spawner_command;
        if child.command.is_empty() {
            child.command = spawner_command.clone();
        }
        let charge = self.sites.charge(&child.subject(), stack, at);
        child.spawn = Some(Spawn { charge, spawner, spawner_command });
        self.admit(child, Some(table), at);
    }

    fn attribute(&mut self, pid: Pid, Parentage { spawner, provenance, lost_parent }: Parentage, at: Time) {
        let spawner_command = self.processes.get(spawner).map(|it| it.command.clone()).unwrap_or_default();
        let Some(process) = self.processes.get_mut(pid) else { return };
        if let Some(earlier) = process.spawn.take() {
            self.sites.withdraw(earlier.charge, at);
        }
        if let Some(LostParent { command, signal }) = lost_parent {
            let (at, receiver) = (provenance.since, command.clone());
            let signal = signal.map(|(name, to_group, stack)| ReceivedSignal { at, name, to_group, stack, receiver });
            process.orphaning = Some(Orphaning { lost_ancestors: vec![command], signal });
        }
        let charge = self.sites.charge(&process.subject(), provenance.stack, provenance.since);
        let charge = Charge { is_adopted: process.orphaning.is_some(), ..charge };
        process.spawn = Some(Spawn { charge, spawner, spawner_command });
    }

    fn executed(&mut self, pid: Pid, command: Text, id: TableId, at: Time) {
        let Some(process) = self.processes.get_mut(pid) else { return };
        for other in std::mem::replace(&mut process.tables, vec![id]).into_iter().filter(|&other| other != id) {
            self.tables.leave(other, pid, at, &mut self.sites);
        }
        let table = self.tables.get_or_create(id);
        table.users.insert(pid);
        process.command = command;
        if !process.is_target() {
            table.hand_over(&process.program(), &mut self.sites, at);
            process.has_executed = true;
        }
    }

    fn exited(&mut self, pid: Pid, ending: Ending, at: Time) {
        let Some(process) = self.processes.get_mut(pid).filter(|it| it.state == State::Running) else { return };
        let (parent, is_target) = (process.parent, process.is_target());
        if is_target {
            // A crash must not erase the evidence.
            process.state = State::Exited(at, ending);
            process.tables.iter().for_each(|&table| self.tables.get_or_create(table).freeze_for(pid));
        } else {
            process.state = State::Zombie(at, ending);
            for table in std::mem::take(&mut process.tables) {
                self.keep_evidence(pid, table, at);
                self.tables.leave(table, pid, at, &mut self.sites);
            }
        }
        parent.into_iter().for_each(|parent| self.update(parent, |parent| parent.children_exited += 1));
        self.orphan_children(pid, at);
    }

    /// The targets that have exited make way for their successors.
    pub(super) fn restart(&mut self, at: Time) {
        let exited: Vec<_> = self.processes.targets().filter_map(|it| Some((it.pid, it.exited_at()?))).collect();
        for (pid, exit) in exited {
            let tables = self.processes.get_mut(pid).map(|target| std::mem::take(&mut target.tables));
            for table in tables.into_iter().flatten() {
                self.keep_evidence(pid, table, exit);
                self.tables.get_or_create(table).is_frozen = false;
                self.tables.leave(table, pid, exit, &mut self.sites);
            }
            let zombies = self.processes.present().filter(|it| it.parent == Some(pid) && it.exited_at().is_some());
            zombies.map(|it| it.pid).collect::<Vec<_>>().into_iter().for_each(|zombie| self.release(zombie, at));
            self.update(pid, |target| target.relation = Relation::EarlierTarget);
            self.processes.retire(pid);
        }
        (self.restarts, self.run_start) = (self.restarts + 1, at);
    }

    /// Keeps what a child held at its exit, in case it turns out not to be an ordinary one.
    fn keep_evidence(&mut self, pid: Pid, table: TableId, at: Time) {
        let (Some(process), Some(table)) = (self.processes.get(pid), self.tables.get(table)) else { return };
        if table.users.len() > 1 {
            return;
        }
        let mut by_site: BTreeMap<SiteIndex, Vec<Member>> = BTreeMap::new();
        for member in self.tables.own_members(table) {
            by_site.entry(member.charge.site).or_default().push(member);
        }
        for (site, members) in by_site.into_iter().filter(|(_, members)| members.len() >= FEWEST_DEPARTED) {
            let departed = Departed {
                was_exhausted: process.exhausted.contains(&members[0].subject.resource()),
                members,
                command: process.command.clone(),
                lived: process.spawn.as_ref().map_or(self.run_start, |spawn| spawn.charge.since)..at,
                was_target: process.is_target(),
                descriptor_limit: process.descriptor_limit,
                crashed: matches!(&process.state, State::Zombie(_, Ending::Signal(it)) if CRASH_SIGNALS.contains(&&**it)),
            };
            self.sites.note_departed(site, departed);
        }
    }

    /// Charges the children of `pid`, which has exited, to the call that answers for `pid` itself.
    fn orphan_children(&mut self, pid: Pid, at: Time) {
        let Some(parent) = self.processes.get_mut(pid).filter(|parent| !parent.children.is_empty()) else { return };
        let (children, spawn, is_target) =
            (std::mem::take(&mut parent.children), parent.spawn.clone(), parent.is_target());
        let mut orphaning = parent.orphaning.clone().unwrap_or_default();
        if orphaning.lost_ancestors.len() < LONGEST_CHAIN {
            orphaning.lost_ancestors.push(parent.command.clone());
        }
        let last_signal = parent.last_signal.clone().filter(|signal| at.saturating_sub(signal.at) < SHUTDOWN_TIME);
        orphaning.signal = last_signal.or(orphaning.signal);

        for child in children {
            let Some(child) = self.processes.get_mut(child) else { continue };
            if is_target && child.state != State::Running {
                continue;
            }
            child.parent = None;
            child.orphaning = Some(orphaning.clone());
            let Some(spawn) = &spawn else { continue };
            if let Some(own) = child.spawn.take() {
                self.sites.withdraw(own.charge, at);
            }
            child.spawn = Some(Spawn {
                charge: self.sites.charge_like(Charge { is_adopted: true, ..spawn.charge }, at),
                ..spawn.clone()
            });
        }
    }

    fn reaped(&mut self, pid: Pid, at: Time) {
        let Some(process) = self.processes.get(pid).filter(|it| matches!(it.state, State::Zombie(..))) else { return };
        let parent = process.parent.and_then(|parent| self.processes.get(parent));
        // The zombies of a target that has exited are part of what it held.
        if parent.is_none_or(|parent| parent.state == State::Running) {
            self.release(pid, at);
        }
    }

    fn release(&mut self, pid: Pid, at: Time) {
        let Some(process) = self.processes.get_mut(pid) else { return };
        if let State::Zombie(exited, ending) = process.state.clone() {
            process.state = State::Exited(exited, ending);
        }
        match (&process.spawn, process.parent) {
            (Some(spawn), _) => self.sites.release(spawn.charge, at),
            (None, Some(parent)) => self.update(parent, |parent| parent.older_children_reaped.push(at)),
            (None, None) => {}
        }
        self.processes.retire(pid);
    }
}
