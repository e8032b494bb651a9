//! The process tree.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::sites::{Charge, Member, Subject};
use crate::event::{Ending, Pid, Relation, Resource, StackId, TableId, Text, Time};

/// How many of the processes that have gone are still listed.
const REMEMBERED_EXITS: usize = 100;
const REMEMBERED_SPAWNS: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub command: Text,
    pub started: SystemTime,
    pub relation: Relation,
    pub state: State,
    /// The main thread's first.
    pub tables: Vec<TableId>,
    /// None if its start was not seen.
    pub spawn: Option<Spawn>,
    pub orphaning: Option<Orphaning>,
    pub last_signal: Option<ReceivedSignal>,
    pub descriptor_limit: Option<u64>,
    pub resident_bytes: Option<u64>,
    /// What it has been refused because a limit was reached.
    pub exhausted: BTreeSet<Resource>,
    /// Whether it has run a program of its own since it was forked.
    pub has_executed: bool,
    pub children: BTreeSet<Pid>,
    pub children_exited: u64,
    /// When it started its latest children.
    pub recent_spawns: VecDeque<Time>,
    pub(super) older_children_reaped: Vec<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Zombie(Time, Ending),
    Exited(Time, Ending),
}

/// The spawn call that answers for a process: its own, or for an orphan an ancestor's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub charge: Charge,
    pub spawner: Pid,
    pub spawner_command: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orphaning {
    /// The commands of the ancestors that have exited, outermost first.
    pub lost_ancestors: Vec<Text>,
    /// The signal that ended one of them.
    pub signal: Option<ReceivedSignal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReceivedSignal {
    pub at: Time,
    pub name: Text,
    pub to_group: bool,
    pub stack: Option<StackId>,
    /// The command of the process that got it.
    pub receiver: Text,
}

impl Process {
    pub(super) fn new(pid: Pid, parent: Option<Pid>, command: Text, started: SystemTime, relation: Relation) -> Self {
        Self {
            pid,
            parent,
            command,
            started,
            relation,
            state: State::Running,
            tables: Vec::new(),
            spawn: None,
            orphaning: matches!(relation, Relation::InferredOrphan(_)).then(Orphaning::default),
            last_signal: None,
            descriptor_limit: None,
            resident_bytes: None,
            exhausted: BTreeSet::new(),
            has_executed: false,
            children: BTreeSet::new(),
            children_exited: 0,
            recent_spawns: VecDeque::new(),
            older_children_reaped: Vec::new(),
        }
    }

    pub fn is_target(&self) -> bool {
        self.relation == Relation::Target
    }

    pub fn exited_at(&self) -> Option<Time> {
        match self.state {
            State::Running => None,
            State::Zombie(at, _) | State::Exited(at, _) => Some(at),
        }
    }

    /// The program's name, without its directory or arguments.
    pub fn program(&self) -> Text {
        self.command.program()
    }

    pub(super) fn note_spawn(&mut self, at: Time) {
        self.recent_spawns.insert(self.recent_spawns.partition_point(|&earlier| earlier <= at), at);
        self.recent_spawns.drain(..self.recent_spawns.len().saturating_sub(REMEMBERED_SPAWNS));
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::Process { pid: self.pid, command: self.command.clone(), is_orphan: self.orphaning.is_some() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Processes {
    /// Running, unreaped, or a target.
    present: BTreeMap<Pid, Process>,
    gone: VecDeque<Process>,
    /// How many have gone and are no longer listed.
    pub forgotten: u64,
}

impl Processes {
    pub fn get(&self, pid: Pid) -> Option<&Process> {
        self.present.get(&pid)
    }

    pub(super) fn get_mut(&mut self, pid: Pid) -> Option<&mut Process> {
        self.present.get_mut(&pid)
    }

    pub fn present(&self) -> impl Iterator<Item = &Process> {
        self.present.values()
    }

    pub fn gone(&self) -> impl Iterator<Item = &Process> {
        self.gone.iter()
    }

    pub fn targets(&self) -> impl Iterator<Item = &Process> {
        self.present().filter(|process| process.is_target())
    }

    pub(super) fn insert(&mut self, process: Process) {
        if let Some(parent) = process.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children.insert(process.pid);
        }
        self.present.insert(process.pid, process);
    }

    pub(super) fn retire(&mut self, pid: Pid) {
        let Some(mut process) = self.present.remove(&pid) else { return };
        if let Some(parent) = process.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children.remove(&pid);
        }
        process.recent_spawns = VecDeque::new();
        self.gone.push_back(process);
        if self.gone.len() > REMEMBERED_EXITS {
            self.gone.pop_front();
            self.forgotten += 1;
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        self.present().filter_map(|process| {
            let spawn = process.spawn.as_ref()?;
            Some(Member { charge: spawn.charge, holder: spawn.spawner, subject: process.subject() })
        })
    }
}
