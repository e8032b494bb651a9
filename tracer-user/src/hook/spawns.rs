//! Searches the spawn calls of one process for the one behind a child, or behind an orphan whose parent was never seen.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::notes::{Note, NotedSignal};
use super::records::Subject;
use crate::event::{Inference, Pid, Time};
use crate::os::System;
use crate::os::orphans::OrphanCandidate;

/// How many signals, and how many children that have ended, are kept. A running child is always kept.
const HISTORY_LENGTH: usize = 4096;
/// Linux gives a process's start time in ticks of 10 ms, and the hook's clock adds its own error.
const START_TIME_TOLERANCE: Duration = Duration::from_millis(15);
/// Two uses of one pid within this time are taken to mean the same process.
const MIN_PID_REUSE_TIME: Duration = Duration::from_secs(1);

/// The notes on a process's children, and on the signals that it has sent. Each list has the oldest first.
#[derive(Default)]
pub struct Spawns {
    children: VecDeque<Rc<Note>>,
    signals: VecDeque<Rc<NotedSignal>>,
    /// The children that the backend may not have seen yet.
    unseen: Vec<Rc<Note>>,
    /// The length of `children` at which it is next pruned. It doubles, so that many running children stay cheap.
    prune_at: usize,
}

fn pid_of(note: &Note) -> Option<Pid> {
    if let Subject::Child { pid, .. } = note.subject { pid } else { None }
}

fn was_running(note: &Note, at: Time) -> bool {
    note.began <= at + START_TIME_TOLERANCE && note.ended.get().is_none_or(|&ended| at <= ended + START_TIME_TOLERANCE)
}

/// The first of `notes` if all come from one stack. Otherwise any choice could name the wrong line.
fn unambiguous<'a>(mut notes: impl Iterator<Item = &'a Rc<Note>>) -> Option<&'a Rc<Note>> {
    notes.next().filter(|first| notes.all(|other| Rc::ptr_eq(&first.stack, &other.stack)))
}

impl Spawns {
    pub fn add_child(&mut self, note: Rc<Note>) {
        self.unseen.push(note.clone());
        self.children.push_back(note);
        if self.children.len() > self.prune_at.max(2 * HISTORY_LENGTH) {
            let mut older = self.children.len() - HISTORY_LENGTH;
            self.children.retain(|note| {
                older = older.saturating_sub(1);
                older == 0 || !note.has_ended()
            });
            self.prune_at = 2 * self.children.len();
        }
    }

    /// Takes the children that ended before `ended_before` without the backend having seen them.
    pub fn take_short_lived(&mut self, ended_before: Time) -> Vec<Rc<Note>> {
        self.unseen.retain(|note| !note.has_process.get());
        self.unseen.extract_if(.., |note| note.ended.get().is_some_and(|&ended| ended < ended_before)).collect()
    }

    pub fn add_signal(&mut self, signal: Rc<NotedSignal>) {
        self.signals.push_back(signal);
        if self.signals.len() > HISTORY_LENGTH {
            self.signals.pop_front();
        }
    }

    /// The spawn of the child that the parent knows as `pid`.
    pub fn child(&self, pid: Pid, started: Time) -> Option<&Rc<Note>> {
        self.children.iter().rfind(|note| pid_of(note) == Some(pid) && note.at.abs_diff(started) < MIN_PID_REUSE_TIME)
    }

    /// The synchronous call that was running at `started`. Such a call notes no pid, but it blocks its thread, which
    /// therefore starts no other child meanwhile.
    pub fn synchronous_child(&self, started: Time) -> Option<&Rc<Note>> {
        unambiguous(self.children.iter().filter(|note| pid_of(note).is_none() && was_running(note, started)))
    }

    pub fn last_signal_to(&self, child: &Note) -> Option<&Rc<NotedSignal>> {
        let is_to_child = |signal: &NotedSignal| Some(signal.pid.unsigned_abs()) == pid_of(child);
        self.signals.iter().rfind(|signal| is_to_child(signal) && was_running(child, signal.at))
    }

    /// The note on the signal that DTrace saw being sent to `kill_pid` at this time.
    pub fn signal_near(&self, kill_pid: i32, at: Time) -> Option<&Rc<NotedSignal>> {
        self.signals
            .iter()
            .filter(|signal| signal.pid == kill_pid && signal.at.abs_diff(at) < MIN_PID_REUSE_TIME)
            .min_by_key(|signal| signal.at.abs_diff(at))
    }

    /// The child that started `orphan` and then exited, with the evidence for that. The strongest evidence comes first.
    ///
    /// `other_group_began` is when the orphan's process group was made, if that is known and is not the spawner's group.
    pub fn lost_parent(
        &self,
        orphan: &OrphanCandidate,
        started: Time,
        other_group_began: Option<Time>,
        system: &dyn System,
    ) -> Option<(&Rc<Note>, Inference)> {
        // A detached child leads a process group of its own, whose id is the child's pid. Once the child has gone, an
        // unrelated process can get that pid, and lead a group with the same id.
        let leads_group = |note: &Note| pid_of(note) == Some(orphan.status.group) && was_running(note, started);
        if let Some(leader) = self.children.iter().rfind(|note| leads_group(note)) {
            return Some((leader, orphan.evidence.unwrap_or(Inference::ProcessGroup)));
        }

        // The system is asked too, because a parent that is blocked has not yet noted the end of its child.
        let has_exited = |note: &Note| note.has_ended() || pid_of(note).is_none_or(|pid| !system.is_running(pid));
        // A descendant stays in the spawner's group or makes a new one. An orphan in another, older group is somebody
        // else's, even if a second copy of the service ran the same command at the same time.
        let fits_group = |note: &Note| other_group_began.is_none_or(|began| note.began <= began + START_TIME_TOLERANCE);
        let candidates: Vec<&Rc<Note>> = self
            .children
            .iter()
            .filter(|note| was_running(note, started) && has_exited(note) && fits_group(note))
            .collect();
        let candidates = || candidates.iter().copied();

        let orphan_command = system.command(orphan.pid)?;
        let names_orphan =
            |note: &Note| matches!(&note.subject, Subject::Child { command, .. } if command.contains(&*orphan_command));
        if let Some(note) = unambiguous(candidates().filter(|note| names_orphan(note))) {
            return Some((note, orphan.evidence.unwrap_or(Inference::Command)));
        }
        if !orphan.shares_group {
            return None;
        }
        if let Some(note) = unambiguous(candidates().filter(|note| self.last_signal_to(note).is_some())) {
            return Some((note, orphan.evidence.unwrap_or(Inference::ProcessGroup)));
        }
        // Timing alone would also fit a process that a script in the same group started, so the system must agree.
        unambiguous(candidates()).zip(orphan.evidence)
    }
}
