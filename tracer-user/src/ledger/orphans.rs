//! Which spawn call the processes count against that another process leaves behind when it exits.
//!
//! The aim is the call that the user can fix. A *wrapper*, such as a shell or a package runner, only runs a command for
//! its spawner, so what it leaves moves up to the call that spawned the wrapper. That is its running children, and also
//! the orphans that count against it already. Those arise when a wrapper forwards a signal and waits, so that a chain
//! of wrappers ends from the inside out. The result is thus the same in any order of exit.
//!
//! A *worker*, such as a service that itself runs behind a wrapper, starts processes of its own accord, and what it
//! leaves stays with its own calls. Neither a name nor an age tells the two apart, since a wrapper lives as long as its
//! command. What does is that a wrapper starts its command once, and ends when that ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Ledger;
use super::processes::{Orphaning, Process, ReceivedSignal, Spawn, State};
use super::sites::{Charge, SiteIndex};
use crate::event::{Pid, Time};

/// An orphan remembers this many lost ancestors. A process that keeps forking and exiting would add them without end.
const MAX_LOST_ANCESTORS: usize = 8;
/// A process that exits later than this after a signal is not taken to have been ended by it.
const MAX_SIGNAL_TO_EXIT: Duration = Duration::from_secs(30);
/// A wrapper exits within this time of its command, unless it is waiting for the effect of a signal.
const MAX_WRAPPER_DELAY: Duration = Duration::from_secs(2);
/// A call that has left processes behind this many times is a worker's. A wrapper may start a helper or two.
const MIN_WORKER_OCCASIONS: usize = 3;
/// A wrapper that runs several commands side by side starts them all within this time.
const MAX_WRAPPER_START_UP: Duration = Duration::from_millis(500);

impl Ledger {
    /// Makes orphans of the children of `pid`, which has exited, and charges all that it leaves to the right call.
    pub(super) fn leave_orphans(&mut self, pid: Pid, at: Time) {
        // Most processes never had a child, and are spared the search for orphans. Polling may have missed a child.
        let may_leave_any = |process: &&Process| self.is_sampled || has_had_children(process);
        let Some(exited) = self.processes.get(pid).filter(may_leave_any) else { return };
        // The zombies of a target are part of what it held.
        let children = exited.children.iter().filter_map(|&child| self.processes.get(child));
        let children = children.filter(|child| !exited.is_target() || child.state == State::Running);
        let earlier_orphans = self
            .processes
            .present()
            .filter(|process| is_orphan_charged_to(process, exited) || is_orphan_of_older_wrapper(process, exited, at));
        let left: BTreeMap<Pid, &Process> =
            children.chain(earlier_orphans).map(|process| (process.pid, process)).collect();

        let staying = self.staying_with(exited, left.values().copied(), at);
        let left: Vec<Pid> = left.into_keys().collect();
        let own_loss = self.loss_of(exited, at);
        let whole_loss = after_earlier_losses(exited, own_loss.clone(), at);
        let outer_spawn = exited.spawn.clone();
        let children = self.processes.get_mut(pid).map(|exited| std::mem::take(&mut exited.children));
        let children = children.unwrap_or_default();

        for orphan in left {
            let Some(process) = self.processes.get_mut(orphan) else { continue };
            let stays = staying.contains(&orphan);
            let new_spawn = outer_spawn.as_ref().filter(|_| !stays);
            if children.contains(&orphan) {
                process.parent = None;
                process.orphaning = Some(if stays { own_loss.clone() } else { whole_loss.clone() });
            } else if new_spawn.is_some() || process.spawn.is_none() {
                process.orphaning = Some(join(whole_loss.clone(), process.orphaning.take().unwrap_or_default()));
            }
            let Some(new_spawn) = new_spawn else { continue };
            if let Some(own) = process.spawn.take() {
                self.sites.withdraw(own.charge, at);
            }
            let charge = self.sites.charge_like(Charge { is_adopted: true, ..new_spawn.charge }, at);
            process.spawn = Some(Spawn { charge, ..new_spawn.clone() });
        }
    }

    /// What the exit of this one process means to those that it leaves.
    fn loss_of(&self, exited: &Process, at: Time) -> Orphaning {
        let spawner = exited.spawn.as_ref().map(|spawn| spawn.spawner).or(exited.parent);
        let spawner = spawner.and_then(|spawner| self.processes.get(spawner));
        let older_parent = spawner.filter(|parent| exited.spawn.is_none() && !parent.is_target());
        Orphaning {
            lost_ancestors: vec![exited.command.clone()],
            signal: recent_signal(exited, at).cloned(),
            was_spawner_signalled: spawner.is_some_and(|spawner| recent_signal(spawner, at).is_some()),
            older_parent: older_parent.map(|parent| (parent.pid, at)),
        }
    }

    /// Those of the processes `left` by `exited` that it started as a worker, and not as a wrapper.
    fn staying_with<'a>(&self, exited: &Process, left: impl Iterator<Item = &'a Process>, at: Time) -> BTreeSet<Pid> {
        let mut by_own_line: BTreeMap<Option<SiteIndex>, Vec<Leftover>> = BTreeMap::new();
        for process in left.filter(|process| process.state == State::Running) {
            let Some(Spawn { charge, .. }) = process.spawn else { continue };
            let site = self.has_application_line(charge).then_some(charge.site);
            by_own_line.entry(site).or_default().push(Leftover {
                pid: process.pid,
                charge,
                was_outlived: charge.is_adopted && has_outlived(exited, process, charge.since, at),
                was_ancestor_killed: process.orphaning.as_ref().is_some_and(|orphaning| orphaning.signal.is_some()),
            });
        }
        let mut staying = BTreeSet::new();
        for (site, leftovers) in by_own_line {
            let is_worker = is_worker(exited, &leftovers);
            // A call without a line of the application, such as a shell's, tells the user little. So it keeps less.
            let stays = |leftover: &&Leftover| match site {
                Some(_) => is_worker || leftover.was_outlived,
                None => is_worker && leftover.charge.is_adopted,
            };
            staying.extend(leftovers.iter().filter(stays).map(|leftover| leftover.pid));
        }
        staying
    }

    fn has_application_line(&self, charge: Charge) -> bool {
        let stack = self.sites.stack_of(&self.sites.all()[charge.site.0].stacks[charge.stack]);
        stack.is_some_and(|stack| stack.frames.iter().any(|frame| frame.is_application() && frame.line.is_some()))
    }
}

/// A running process that counts against a call of the process that has exited.
struct Leftover {
    pid: Pid,
    charge: Charge,
    /// It is an orphan, and the process that has exited went on working after it became one.
    was_outlived: bool,
    was_ancestor_killed: bool,
}

/// A worker leaves processes behind again and again, or kills a child and then carries on.
fn is_worker(exited: &Process, leftovers: &[Leftover]) -> bool {
    // The orphans of one child are all charged at the same moment, and so make one occasion.
    let occasions: BTreeSet<Time> = leftovers.iter().map(|leftover| leftover.charge.since).collect();
    let spawns = exited.recent_spawns.front().zip(exited.recent_spawns.back());
    let kept_spawning = spawns.is_some_and(|(&first, &last)| last - first > MAX_WRAPPER_START_UP);
    (kept_spawning && occasions.len() >= MIN_WORKER_OCCASIONS)
        || leftovers.iter().any(|leftover| leftover.was_outlived && leftover.was_ancestor_killed)
}

/// Whether `exited` carried on after `lost_at`, when it lost the child that left `orphan`.
fn has_outlived(exited: &Process, orphan: &Process, lost_at: Time, exited_at: Time) -> bool {
    let was_stopping = orphan.orphaning.as_ref().is_some_and(|orphaning| orphaning.was_spawner_signalled);
    let max_delay = if was_stopping { MAX_SIGNAL_TO_EXIT } else { MAX_WRAPPER_DELAY };
    let has_spawned_since = exited.recent_spawns.back().is_some_and(|&spawned| spawned > lost_at);
    exited_at.saturating_sub(lost_at) > max_delay || (has_spawned_since && !was_stopping)
}

fn has_had_children(process: &Process) -> bool {
    !process.children.is_empty() || process.children_exited > 0 || !process.recent_spawns.is_empty()
}

fn is_orphan_charged_to(process: &Process, spawner: &Process) -> bool {
    // An orphan that is older than `spawner` belongs to an earlier process with the same pid.
    process.spawn.as_ref().is_some_and(|spawn| spawn.charge.is_adopted && spawn.spawner == spawner.pid)
        && process.started >= spawner.started
}

/// Whether `process` is older than the trace, and has just lost its parent below `wrapper`, which is exiting.
fn is_orphan_of_older_wrapper(process: &Process, wrapper: &Process, at: Time) -> bool {
    let older_parent = process.orphaning.as_ref().and_then(|orphaning| orphaning.older_parent);
    process.spawn.is_none()
        && wrapper.spawn.is_none()
        && older_parent.is_some_and(|(pid, lost_at)| pid == wrapper.pid && !has_outlived(wrapper, process, lost_at, at))
}

/// The signal that `process` may still be reacting to.
pub(super) fn recent_signal(process: &Process, at: Time) -> Option<&ReceivedSignal> {
    process.last_signal.as_ref().filter(|signal| at.saturating_sub(signal.at) < MAX_SIGNAL_TO_EXIT)
}

/// Extends the `loss` of `exited` by the ancestors that it had lost itself.
fn after_earlier_losses(exited: &Process, loss: Orphaning, at: Time) -> Orphaning {
    let Some(mut earlier) = exited.orphaning.clone() else { return loss };
    // If `exited` has stayed with its own spawn call, the signal that matters is the one that ended `exited` itself.
    let is_adopted = exited.spawn.as_ref().is_some_and(|spawn| spawn.charge.is_adopted);
    if !is_adopted && loss.signal.is_some() {
        earlier.signal = None;
    }
    earlier.was_spawner_signalled = loss.was_spawner_signalled;
    earlier.older_parent = earlier.older_parent.map(|(parent, _)| (parent, at));
    join(earlier, loss)
}

/// Joins two stretches of a chain of lost ancestors. The outer signal is kept, since a wrapper only forwards it.
fn join(mut outer: Orphaning, inner: Orphaning) -> Orphaning {
    outer.lost_ancestors.extend(inner.lost_ancestors);
    outer.lost_ancestors.truncate(MAX_LOST_ANCESTORS);
    Orphaning { signal: outer.signal.or(inner.signal), ..outer }
}
