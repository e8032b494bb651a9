//! Finds the processes that have started or exited, by comparing lists of the machine's pids.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::event::{Ending, Pid, ProcessChange, Text, Time};
use crate::os::System;
use crate::os::clock::Clock;
use crate::os::orphans::{OrphanCandidate, OrphanFinder};
use crate::os::process_list::ProcessList;
use crate::os::system::{RunState, Status};
use crate::source::session::is_same_process;

/// A process is checked in every scan up to this age, since it may still exec, or exit soon.
const YOUNG_AGE: Duration = Duration::from_secs(1);
/// An older descendant is checked at this interval, or as soon as its pid disappears.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// With many processes that interval grows, so that the checks take a small and constant share of the time.
const CHECK_INTERVAL_PER_PROCESS: Duration = Duration::from_millis(1);
/// How long a scan waits, once, for a new child that still has its parent's command to exec.
const EXEC_DELAY: Duration = Duration::from_millis(2);

/// What one scan has found.
#[derive(Default)]
pub struct TreeChanges {
    pub at: Time,
    /// Parents come before their children.
    pub new_children: Vec<NewChild>,
    /// New processes outside the tree, which may have lost a parent in it between two scans.
    pub orphan_candidates: Vec<OrphanCandidate>,
    pub changes: Vec<(Pid, ProcessChange)>,
}

pub struct NewChild {
    pub pid: Pid,
    pub status: Status,
    pub command: Text,
}

struct Tracked {
    start_time: u64,
    /// The same start, on the trace's clock.
    started: Time,
    command: Option<Text>,
    is_target: bool,
    is_zombie: bool,
    next_check: Time,
}

/// The targets and their descendants.
pub struct ProcessTree {
    system: Arc<dyn System>,
    clock: Clock,
    orphan_finder: OrphanFinder,
    /// Every pid of the machine at the latest scan.
    known_pids: FxHashSet<Pid>,
    tracked: BTreeMap<Pid, Tracked>,
    latest_scan: Time,
    longest_interval: Duration,
}

impl ProcessTree {
    pub fn new(system: Arc<dyn System>, clock: Clock, process_list: &ProcessList, targets: &[Pid]) -> Self {
        let mut tree = Self {
            orphan_finder: OrphanFinder::new(&*system, process_list, targets),
            system,
            clock,
            known_pids: process_list.0.keys().copied().collect(),
            tracked: BTreeMap::new(),
            latest_scan: clock.now(),
            longest_interval: Duration::ZERO,
        };
        for pid in process_list.with_descendants(targets) {
            let command = tree.system.command(pid);
            tree.track(pid, &process_list.0[&pid], command).is_target = targets.contains(&pid);
        }
        tree
    }

    /// Takes in processes that descend from none in the tree.
    pub fn add(&mut self, processes: Vec<(Pid, Status)>) {
        for (pid, status) in &processes {
            let command = self.system.command(*pid);
            self.track(*pid, status, command);
        }
        // A child that they have started meanwhile was taken for a stranger, so the next scan must find it to be new.
        let is_their_child = |status: Status| processes.iter().any(|&(pid, _)| pid == status.parent);
        self.known_pids.retain(|&pid| !self.system.status(pid).is_some_and(is_their_child));
    }

    /// The longest time between two scans, within which a process could come and go unseen.
    pub fn longest_interval(&self) -> Duration {
        self.longest_interval
    }

    fn track(&mut self, pid: Pid, status: &Status, command: Option<Text>) -> &mut Tracked {
        let tracked = Tracked {
            start_time: status.start_time,
            started: self.clock.time_of_wall(status.started),
            command,
            is_target: false,
            is_zombie: false,
            next_check: Time::ZERO,
        };
        self.tracked.entry(pid).insert_entry(tracked).into_mut()
    }

    /// Scans, and checks every process whether that is due or not.
    pub fn scan_all(&mut self) -> TreeChanges {
        for tracked in self.tracked.values_mut() {
            tracked.next_check = Time::ZERO;
        }
        self.scan()
    }

    pub fn scan(&mut self) -> TreeChanges {
        let mut found = TreeChanges { at: self.clock.now(), ..TreeChanges::default() };
        self.longest_interval = self.longest_interval.max(found.at - self.latest_scan);
        self.latest_scan = found.at;

        let pids: FxHashSet<Pid> = self.system.pids().into_iter().collect();
        let new = pids.iter().filter(|pid| !self.known_pids.contains(pid) && !self.tracked.contains_key(pid));
        let new = new.filter_map(|&pid| Some((pid, self.system.status(pid)?))).collect();
        self.known_pids = pids;
        self.classify_new(new, &mut found);
        for pid in self.tracked.keys().copied().collect::<Vec<_>>() {
            self.check(pid, &mut found);
        }
        found
    }

    /// Tracks the new processes that descend from the tree, one generation at a time. The others may be orphans.
    fn classify_new(&mut self, mut new: Vec<(Pid, Status)>, found: &mut TreeChanges) {
        new.sort_by_key(|(pid, status)| (status.start_time, *pid));
        let mut has_waited = false;
        loop {
            let children: Vec<_> =
                new.extract_if(.., |(_, status)| self.tracked.contains_key(&status.parent)).collect();
            if children.is_empty() {
                break;
            }
            for (pid, status) in children {
                let mut command = self.system.command(pid);
                if command == self.tracked[&status.parent].command && !has_waited {
                    has_waited = true;
                    thread::sleep(EXEC_DELAY);
                    command = self.system.command(pid).or(command);
                }
                self.track(pid, &status, command.clone());
                let command = command.unwrap_or_else(|| status.name.clone());
                found.new_children.push(NewChild { pid, status, command });
            }
        }
        // A parent that has gone during this scan has left an orphan, whose new parent only the next scan can show.
        for (pid, status) in &new {
            if status.parent != 0 && self.system.status(status.parent).is_none_or(|it| it.state != RunState::Running) {
                self.known_pids.remove(pid);
            }
        }
        let candidates =
            new.iter().filter_map(|(pid, status)| self.orphan_finder.candidate(&*self.system, *pid, status));
        found.orphan_candidates.extend(candidates);
    }

    fn check(&mut self, pid: Pid, found: &mut TreeChanges) {
        let now = found.at;
        let interval = MIN_CHECK_INTERVAL.max(CHECK_INTERVAL_PER_PROCESS * self.tracked.len() as u32);
        let Some(tracked) = self.tracked.get_mut(&pid) else { return };
        let is_due = now >= tracked.next_check;
        let is_young = now < tracked.started + YOUNG_AGE;
        let has_disappeared = !self.known_pids.contains(&pid);
        if !(is_due || is_young || tracked.is_target || has_disappeared) {
            return;
        }
        let status = self.system.status(pid).filter(|status| is_same_process(status, tracked.start_time));
        match status.map(|status| status.state) {
            Some(RunState::Running) => {
                let command = if is_young { self.system.command(pid) } else { None };
                let has_executed = command.is_some() && command != tracked.command;
                if has_executed {
                    tracked.command = command;
                }
                if is_due || has_executed {
                    found.changes.extend(self.system.current_state(pid).into_iter().map(|change| (pid, change)));
                    tracked.next_check = now + interval;
                }
            }
            // The exit status is not known until the process is a zombie.
            Some(RunState::Exiting) => {}
            Some(RunState::Zombie(ending)) => {
                tracked.next_check = now + interval;
                if !tracked.is_zombie {
                    tracked.is_zombie = true;
                    found.changes.push((pid, ProcessChange::Exited(ending)));
                }
            }
            None => {
                if !tracked.is_zombie {
                    found.changes.push((pid, ProcessChange::Exited(Ending::Unknown)));
                }
                found.changes.push((pid, ProcessChange::Reaped));
                self.tracked.remove(&pid);
                // If the pid is in use again, the next scan must find that process to be new.
                self.known_pids.remove(&pid);
            }
        }
    }
}
