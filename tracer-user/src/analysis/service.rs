//! Adds up each target's service, so that the headline counts the server and not the wrapper that started it.
//!
//! A service is the target and its running descendants, without the children that merely inherited what they hold.
//! The start is that of the same processes, and a process that came during the trace started with nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::time::Duration;

use super::directory_trees::MergedSite;
use crate::event::{Kind, Pid, Relation, Resource, TableId};
use crate::ledger::{Ledger, Origin, Process, Table};
use crate::report::{Service, Site, total};

/// The result has an entry for each target.
pub fn totals(ledger: &Ledger, merged: &[MergedSite<'_>], sites: &[Site]) -> BTreeMap<Pid, Service> {
    let mut services: BTreeMap<Pid, Service> =
        ledger.processes.targets().map(|target| (target.pid, Service::default())).collect();
    let shown_holders: BTreeSet<Pid> =
        sites.iter().filter(|site| site.needs_attention()).filter_map(|site| Some(site.holder.as_ref()?.pid)).collect();
    let mut counted_tables = BTreeSet::<TableId>::new();
    for process in ledger.processes.present() {
        let Some(service) = target_of(ledger, process.pid).and_then(|pid| services.get_mut(&pid)) else { continue };
        service.child_processes.start += process.older_children_reaped.len() as u64;
        if !process.is_target() {
            service.child_processes.start += u64::from(predates_trace(ledger, process));
            service.child_processes.end += 1;
        }
        let Some((id, table)) = process.tables.first().and_then(|&id| Some((id, ledger.tables.get(id)?))) else {
            continue;
        };
        let is_counted =
            process.is_target() || shown_holders.contains(&process.pid) || is_worker(ledger, process, table);
        if is_counted && counted_tables.insert(id) {
            service.subprocesses += u64::from(!process.is_target());
            add_table(service, ledger, table);
        }
    }

    let members = merged.iter().flat_map(|site| &site.members);
    let mut targets = BTreeMap::<Pid, Option<Pid>>::new();
    for watch in members.filter(|member| member.subject.resource() == Resource::Watch) {
        let target = *targets.entry(watch.holder).or_insert_with(|| target_of(ledger, watch.holder));
        if let Some(service) = target.and_then(|pid| services.get_mut(&pid)) {
            // The hook knows watches from before the trace.
            service.watches.start += u64::from(watch.charge.since < ledger.run_start);
            service.watches.end += 1;
        }
    }
    // The ledger no longer knows whose descendants the processes that have gone were.
    if let Some(first) = services.values_mut().next() {
        first.held_at_exit = held_at_exit(ledger, sites);
    }
    services
}

fn add_table(service: &mut Service, ledger: &Ledger, table: &Table) {
    service.descriptors.start += table.count_at_start as u64;
    service.descriptors.end += table.entries.len() as u64;
    let older_watches = ledger.tables.older_watches(table) as u64;
    let released_watches = table.older_released.iter().filter(|&&(kind, _)| kind == Kind::Watch).count() as u64;
    service.watches.start += older_watches + released_watches;
    service.watches.end += older_watches;
}

/// An orphan is counted as a process that was left behind, and no longer works for the service.
fn is_worker(ledger: &Ledger, process: &Process, table: &Table) -> bool {
    let has_opened = || table.entries.values().any(|entry| matches!(entry.origin, Origin::Opened(_)));
    process.orphaning.is_none() && (predates_trace(ledger, process) || has_opened())
}

fn predates_trace(ledger: &Ledger, process: &Process) -> bool {
    match &process.spawn {
        Some(spawn) => spawn.charge.since < ledger.run_start,
        None => !has_started_in_trace(ledger, process),
    }
}

/// Whether the trace has seen the process start up, as it does in a launch.
pub fn has_started_in_trace(ledger: &Ledger, process: &Process) -> bool {
    /// The system gives a process's start only to a clock tick.
    const PRECISION: Duration = Duration::from_millis(20);
    if let Some(spawn) = &process.spawn {
        return spawn.charge.since >= ledger.run_start;
    }
    let run_start = ledger.wall_time(ledger.run_start);
    run_start.is_some_and(|start| start.duration_since(process.started).unwrap_or_default() <= PRECISION)
}

/// The target that `pid` descends from, or the first one if the link is lost.
fn target_of(ledger: &Ledger, pid: Pid) -> Option<Pid> {
    /// Pids are reused, so the links could form a cycle.
    const MAX_GENERATIONS: usize = 64;
    let creator = |process: &&Process| {
        ledger.processes.get(process.spawn.as_ref().map(|spawn| spawn.spawner).or(process.parent)?)
    };
    let mut line = iter::successors(ledger.processes.get(pid), creator).take(MAX_GENERATIONS);
    line.find(|process| process.is_target()).or_else(|| ledger.processes.targets().next()).map(|target| target.pid)
}

fn held_at_exit(ledger: &Ledger, sites: &[Site]) -> u64 {
    let shown = sites.iter().filter(|site| site.needs_attention() && site.resource != Resource::Process);
    let holders = shown.filter_map(|site| site.held_at_exit.as_ref().or(site.holder.as_ref()));
    // An exited target keeps its table, and its earlier runs are no subprocesses.
    let is_subprocess = |pid: Pid| {
        let mut known = ledger.processes.get(pid).into_iter().chain(ledger.processes.gone());
        !known
            .any(|process| process.pid == pid && matches!(process.relation, Relation::Target | Relation::EarlierTarget))
    };
    total(holders.filter(|holder| holder.exited && is_subprocess(holder.pid)).map(|holder| holder.open))
}
