//! The process tree: what is known of each process that is present, and of the latest ones that have gone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::SystemTime;

use super::sites::{Charge, Member, Subject};
use crate::event::{Ending, Pid, Relation, Resource, StackId, TableId, Text, Time};

/// How many of the processes that have gone are still listed. A service can run millions of brief children.
const MAX_GONE: usize = 100;
/// How many of a process's spawn times are kept, to find descriptors that were opened along with a child.
const MAX_RECENT_SPAWNS: usize = 4096;

#[derive(Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub command: Text,
    pub started: SystemTime,
    pub relation: Relation,
    pub state: State,
    /// The descriptor tables of its threads, with the main thread's first. Nearly every process has just one.
    pub tables: Vec<TableId>,
    /// This is `None` if the start of the process was not seen.
    pub spawn: Option<Spawn>,
    /// This is set once the process has lost its parent.
    pub orphaning: Option<Orphaning>,
    pub last_signal: Option<ReceivedSignal>,
    pub descriptor_limit: Option<u64>,
    pub resident_bytes: Option<u64>,
    /// The resources that the process has been refused because a limit was reached.
    pub exhausted: BTreeSet<Resource>,
    /// Whether the process has run a program of its own since it was forked.
    pub has_executed: bool,
    pub children: BTreeSet<Pid>,
    pub children_exited: u64,
    /// When the process started its latest children. The times are sorted.
    pub recent_spawns: VecDeque<Time>,
    /// When the process reaped each child that was older than the trace.
    pub older_children_reaped: Vec<Time>,
}

/// The time is that of the exit.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Running,
    Zombie(Time, Ending),
    /// The process has been reaped, or it is a target, whose reaping is not traced.
    Exited(Time, Ending),
}

/// The spawn call that a process counts against: its own, or for an orphan the one that started its ancestor.
#[derive(Clone, Debug)]
pub struct Spawn {
    pub charge: Charge,
    pub spawner: Pid,
    pub spawner_command: Text,
}

/// How a process came to be an orphan.
#[derive(Clone, Debug, Default)]
pub struct Orphaning {
    /// The commands of the ancestors that have exited, outermost first.
    pub lost_ancestors: Vec<Text>,
    /// The signal that ended one of those ancestors. Of several, it is the one to the outermost.
    pub signal: Option<ReceivedSignal>,
    /// Whether the spawner had just been signalled when it lost its child, and so may have forwarded that signal.
    pub was_spawner_signalled: bool,
    /// If the outermost lost ancestor was older than the trace, no charge leads to its parent. This is that parent,
    /// which may be a wrapper too, and the time when it lost its child.
    pub older_parent: Option<(Pid, Time)>,
}

#[derive(Clone, Debug)]
pub struct ReceivedSignal {
    pub at: Time,
    pub name: Text,
    pub to_group: bool,
    /// The stack of the call that sent the signal.
    pub stack: Option<StackId>,
    /// The command of the process that got the signal.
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

    /// Whether the process only closes what it has inherited and then runs the real program, as the JDK's children do.
    pub(super) fn is_spawn_helper(&self) -> bool {
        &*self.program() == "jspawnhelper"
    }

    pub(super) fn record_spawn(&mut self, at: Time) {
        self.recent_spawns.insert(self.recent_spawns.partition_point(|&earlier| earlier <= at), at);
        self.recent_spawns.drain(..self.recent_spawns.len().saturating_sub(MAX_RECENT_SPAWNS));
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::Process { pid: self.pid, command: self.command.clone(), is_orphan: self.orphaning.is_some() }
    }
}

#[derive(Default)]
pub struct Processes {
    /// The processes that are running or not yet reaped, and the targets. A pid names at most one of them.
    present: BTreeMap<Pid, Process>,
    /// The latest processes that have gone, oldest first. Their pids may have been reused.
    gone: VecDeque<Process>,
    /// How many processes have gone and are no longer listed.
    pub forgotten: u64,
}

impl Processes {
    /// Rebuilds what `present`, `gone` and `forgotten` gave.
    pub fn restore(present: impl IntoIterator<Item = Process>, gone: VecDeque<Process>, forgotten: u64) -> Self {
        Self { present: present.into_iter().map(|process| (process.pid, process)).collect(), gone, forgotten }
    }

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

    /// The processes that are present, and those that have gone.
    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.present.values_mut().chain(&mut self.gone)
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

    /// Takes a process out of the tree, which frees its pid. The caller has ended its charge.
    pub(super) fn move_to_gone(&mut self, pid: Pid) {
        let Some(mut process) = self.present.remove(&pid) else { return };
        if let Some(parent) = process.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children.remove(&pid);
        }
        process.recent_spawns = VecDeque::new();
        self.gone.push_back(process);
        if self.gone.len() > MAX_GONE {
            self.gone.pop_front();
            self.forgotten += 1;
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        self.present().filter_map(|process| {
            let spawn = process.spawn.as_ref()?;
            Some(Member { charge: spawn.charge, holder: spawn.spawner, subject: process.subject(), connection: None })
        })
    }
}
