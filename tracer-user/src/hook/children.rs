//! Charges child processes and orphans to the spawn calls that their ancestors have noted.
//!
//! A backend can see a process before the hook has written the note on its spawn. So the backend first announces the
//! process (`expect_*`), and then calls `match_*` repeatedly, until the note has arrived or is overdue.

use std::time::Duration;

use super::older;
use super::reader::HookReader;
use super::records::Subject;
use super::unmatched::{Age, UnmatchedChild, UnmatchedOrphan};
use crate::event::{EventQueue, Fact, Inference, LostParent, Parentage, Pid, ProcessChange, Provenance, Time};
use crate::os::orphans::OrphanCandidate;

/// A child whose pid no note has named after this long is taken to come from a synchronous call, which notes no pid.
const ASYNCHRONOUS_NOTE_DELAY: Duration = Duration::from_millis(100);
/// How long a note is waited for. A busy parent notices late that its child has exited.
const NOTE_TIMEOUT: Duration = Duration::from_secs(1);

/// Which of the children without a note may go on waiting for one.
#[derive(Clone, Copy)]
pub enum Waiting<'a> {
    All,
    /// These children have exited, so they have to be charged now or never.
    AllExcept(&'a [Pid]),
    /// No further note is expected, as for what predates the attach, or at the end of the trace.
    None,
}

impl Waiting<'_> {
    fn allows(self, pid: Pid) -> bool {
        match self {
            Self::All => true,
            Self::AllExcept(exited) => !exited.contains(&pid),
            Self::None => false,
        }
    }
}

impl HookReader {
    pub fn expect_child(&mut self, pid: Pid, parent: Pid, started: Time, age: Age) {
        let namespace_pid = self.system.pid_in_namespace(pid);
        let seen = self.clock.now();
        self.unmatched.children.push(UnmatchedChild { pid, namespace_pid, parent, started, seen, age });
    }

    pub fn expect_orphans(&mut self, candidates: Vec<OrphanCandidate>, age: Age) {
        let seen = self.clock.now();
        self.unmatched.orphans.extend(candidates.into_iter().map(|candidate| UnmatchedOrphan { candidate, seen, age }));
    }

    /// Charges each expected child whose note has arrived.
    pub fn match_children(&mut self, at: Time, waiting: Waiting<'_>, events: &mut EventQueue) {
        let now = self.clock.now();
        let mut matches = Vec::new();
        for child in std::mem::take(&mut self.unmatched.children) {
            let can_wait = waiting.allows(child.pid);
            let note = self.processes.get(&child.parent).and_then(|parent| {
                let named = parent.spawns.child(child.namespace_pid, child.started);
                if named.is_some() || (can_wait && now <= child.seen + ASYNCHRONOUS_NOTE_DELAY) {
                    return named;
                }
                parent.spawns.synchronous_child(child.started)
            });
            match note {
                Some(note) => matches.push((child, note.clone())),
                None if can_wait && now < child.seen + NOTE_TIMEOUT => self.unmatched.children.push(child),
                None => {}
            }
        }

        matches.sort_by_key(|(_, note)| note.at);
        let mut resolved = Vec::new();
        for (child, note) in matches {
            note.has_process.set(true);
            if let Some(parent) = self.processes.get_mut(&child.parent) {
                let call = (child.parent, parent.resolver.call_path_id(&note.stack, events));
                resolved.push((child, call, parent.resolver.provenance(&note, events)));
            }
        }
        let counting =
            older::call_paths_that_count(resolved.iter().map(|(_, call, provenance)| (*call, provenance.since)));
        for (child, call, provenance) in resolved {
            if child.age == Age::New || counting.contains(&call) {
                let parentage = Parentage { spawner: child.parent, provenance, lost_parent: None };
                events.push(at, Fact::Process(child.pid, ProcessChange::Attributed(Box::new(parentage))));
            }
        }
    }

    /// Emits the children that ended before `ended_before` without the backend having seen them.
    pub fn emit_short_lived_children(&mut self, ended_before: Time, events: &mut EventQueue) {
        for (&pid, notes) in &mut self.processes {
            for note in notes.spawns.take_short_lived(ended_before) {
                events.push(note.at, Fact::Process(pid, ProcessChange::RanChild));
            }
        }
    }

    /// Emits each expected process that turns out to be an orphan of the trace, and returns their pids.
    ///
    /// The evidence is a note, or else what the system shows. So this also finds orphans where there is no hook.
    pub fn match_orphans(&mut self, at: Time, waiting: Waiting<'_>, events: &mut EventQueue) -> Vec<Pid> {
        let mut found = Vec::new();
        let mut unmatched = std::mem::take(&mut self.unmatched.orphans);
        unmatched.sort_by_key(|orphan| orphan.candidate.status.start_time);
        for orphan in unmatched {
            let candidate = &orphan.candidate;
            let started = self.clock.time_of_wall(candidate.status.started);
            let (evidence, parentage) = match self.find_lost_parent(candidate, started, events) {
                Some((parentage, evidence)) => (Some(evidence), Some(parentage)),
                None if waiting.allows(candidate.pid) && self.may_still_be_noted(&orphan) => {
                    self.unmatched.orphans.push(orphan);
                    continue;
                }
                // An orphan that appeared during the trace is the target's doing, even though its stack is unknown.
                None if orphan.age == Age::New => {
                    let provenance = Provenance { stack: None, since: started };
                    (candidate.evidence, Some(Parentage { spawner: candidate.target, provenance, lost_parent: None }))
                }
                None => (candidate.evidence, None),
            };
            let Some(evidence) = evidence else { continue };
            events.push(at, candidate.to_fact(&*self.system, evidence));
            if let Some(parentage) = parentage {
                events.push(at, Fact::Process(candidate.pid, ProcessChange::Attributed(Box::new(parentage))));
            }
            found.push(candidate.pid);
        }
        found
    }

    fn may_still_be_noted(&self, orphan: &UnmatchedOrphan) -> bool {
        orphan.age == Age::New && !self.processes.is_empty() && self.clock.now() < orphan.seen + NOTE_TIMEOUT
    }

    /// Searches all journals for the spawn of the process that left `candidate` behind.
    fn find_lost_parent(
        &mut self,
        candidate: &OrphanCandidate,
        started: Time,
        events: &mut EventQueue,
    ) -> Option<(Parentage, Inference)> {
        let group = candidate.status.group;
        let group_began = self.system.status(group).map(|leader| self.clock.time_of_wall(leader.started));
        self.processes.iter_mut().find_map(|(&spawner, notes)| {
            let is_other_group = self.system.status(spawner).is_some_and(|spawner| spawner.group != group);
            let other_group_began = group_began.filter(|_| is_other_group);
            let (note, evidence) = notes.spawns.lost_parent(candidate, started, other_group_began, &*self.system)?;
            let Subject::Child { command, .. } = &note.subject else { return None };
            let signal = notes.spawns.last_signal_to(note).map(|signal| {
                let to_group = signal.pid < 0;
                (signal.name.as_str().into(), to_group, Some(notes.resolver.stack_id(&signal.stack, events)))
            });
            // The system rounds a start down, and the orphan cannot be older than the parent that it has lost.
            let provenance = Provenance { since: started.max(note.at), ..notes.resolver.provenance(note, events) };
            let lost_parent = Some(LostParent { command: command.as_str().into(), signal });
            Some((Parentage { spawner, provenance, lost_parent }, evidence))
        })
    }
}
