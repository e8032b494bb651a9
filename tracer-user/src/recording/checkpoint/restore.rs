//! Turns a validated checkpoint into a ledger. `save` is the reverse, function by function.
//!
//! Each of the ledger's types is built here field by field, so a new field of the ledger does not compile until the
//! checkpoint provides for it.

use std::sync::Arc;

use super::format as saved;
use crate::event::{Frame, Pid, Stack, StackId, Time};
use crate::ledger::{
    Activity, Charge, ClosedDescriptor, Connection, Departed, Entry, FailedCalls, Failures, Gaps, History, InstanceId,
    LastChange, Ledger, Lifetimes, Member, OlderActivity, Origin, Orphaning, Process, Processes, ReceivedSignal,
    Release, Site, SiteIndex, SiteStack, Sites, Spawn, Stacks, State, Subject, Table, Tables, TimeSeries, Watch,
    WatchList, Watches,
};

pub fn ledger(checkpoint: saved::Checkpoint) -> Ledger {
    Ledger {
        backend: checkpoint.backend,
        has_async_stacks: checkpoint.has_async_stacks,
        is_sampled: checkpoint.is_sampled,
        fdtrace_version: checkpoint.fdtrace_version,
        host: checkpoint.host,
        runtimes: checkpoint.runtimes,
        time_zero: checkpoint.origin,
        start: checkpoint.start,
        run_start: checkpoint.run_start,
        restarts: checkpoint.restarts,
        mark: checkpoint.mark,
        now: checkpoint.now,
        watch_limit: checkpoint.watch_limit,
        inotify_instance_limit: checkpoint.inotify_instance_limit,
        spawn_ceiling: checkpoint.spawn_ceiling,
        terminals: checkpoint.terminals,
        gaps: gaps(checkpoint.gaps),
        sites: sites(checkpoint.sites),
        processes: processes(checkpoint.processes),
        failures: Failures::restore(checkpoint.failures.failures.into_iter().map(failed_calls).collect()),
        tables: tables(checkpoint.tables),
    }
}

fn gaps(gaps: saved::Gaps) -> Gaps {
    Gaps {
        events_lost: gaps.events_lost,
        stacks_dropped: gaps.stacks_dropped,
        foreign_calls: gaps.foreign_calls,
        processes_not_followed: gaps.processes_not_followed,
        faults: gaps.faults,
        corrected_descriptors: gaps.corrected_descriptors,
        notes: gaps.others,
    }
}

fn sites(sites: saved::Sites) -> Sites {
    let ids = sites.stack_indexes.into_iter().map(|(id, index)| (StackId(id), index));
    let retired = sites.retired_stack_ids.into_iter().map(StackId);
    Sites::restore(sites.sites.into_iter().map(site).collect(), Stacks::restore(sites.stacks, ids, retired))
}

fn site(site: saved::Site) -> Site {
    Site {
        resource: site.resource,
        identity: site.identity,
        folder: site.folder,
        stacks: site.stacks.into_iter().map(site_stack).collect(),
        history: History {
            floor: site.history.floor,
            peak: site.history.peak,
            decline: decline(site.history.decline, site.history.decline_holders),
            counts: time_series(site.history.counts),
        },
        first_opened: site.first_opened,
        last_opened: site.last_opened,
        last_subject: site.last_subject.map(subject),
        departed: site.departed.map(departed),
        passed_on: site.passed_on,
        collected: site.collected,
    }
}

fn decline(times: Vec<Time>, holders: Vec<Option<Pid>>) -> Vec<Release> {
    let mut holders = holders.into_iter();
    times.into_iter().map(|at| Release { at, holder: holders.next().flatten() }).collect()
}

fn site_stack(counts: saved::SiteStack) -> SiteStack {
    SiteStack {
        stack: counts.stack,
        is_total: counts.is_total,
        opened: counts.opened,
        closed: counts.closed,
        own_lifetimes: Lifetimes { counts: counts.lifetimes.counts },
        adopted_lifetimes: Lifetimes { counts: counts.adopted_lifetimes.counts },
        silences: Lifetimes { counts: counts.silences.counts },
    }
}

fn time_series(series: saved::TimeSeries) -> TimeSeries {
    TimeSeries { counts: series.counts, doublings: series.doublings, first: series.first }
}

fn departed(departed: saved::Departed) -> Departed {
    Departed {
        members: departed.members.into_iter().map(member).collect(),
        command: departed.command,
        lived: departed.lived,
        descriptor_limit: departed.descriptor_limit,
        was_exhausted: departed.was_exhausted,
        crashed: departed.crashed,
        was_target: departed.was_target,
    }
}

fn member(member: saved::Member) -> Member {
    Member {
        charge: charge(member.charge),
        holder: member.holder,
        subject: subject(member.subject),
        connection: member.connection.map(connection),
    }
}

fn connection(connection: saved::Connection) -> Connection {
    let saved::Connection {
        open_stack,
        opened_at,
        is_pooled,
        has_seen_checkout,
        is_lent,
        has_changed_hands,
        has_sent_request,
        has_other_user,
    } = connection;
    Connection {
        open_stack,
        opened_at,
        is_pooled,
        has_seen_checkout,
        is_lent,
        has_changed_hands,
        has_sent_request,
        has_other_user,
    }
}

fn charge(charge: saved::Charge) -> Charge {
    let activity = charge.activity.map(|saved::Activity { last_used, unread_bytes, is_for_new_file }| Activity {
        last_used,
        unread_bytes,
        is_for_new_file,
    });
    Charge {
        site: SiteIndex(charge.site),
        stack: charge.stack,
        since: charge.since,
        is_adopted: charge.is_adopted,
        activity,
    }
}

fn subject(subject: saved::Subject) -> Subject {
    match subject {
        saved::Subject::Descriptor(description) => Subject::Descriptor(description),
        saved::Subject::Watch(path) => Subject::Watch(path),
        saved::Subject::Process { pid, command, is_orphan } => Subject::Process { pid, command, is_orphan },
    }
}

fn processes(processes: saved::Processes) -> Processes {
    let present = processes.present.into_values().map(process);
    Processes::restore(present, processes.gone.into_iter().map(process).collect(), processes.forgotten)
}

fn process(process: saved::Process) -> Process {
    Process {
        pid: process.pid,
        parent: process.parent,
        command: process.command,
        started: process.started,
        relation: process.relation,
        state: match process.state {
            saved::State::Running => State::Running,
            saved::State::Zombie(at, ending) => State::Zombie(at, ending),
            saved::State::Exited(at, ending) => State::Exited(at, ending),
        },
        tables: process.tables,
        spawn: process.spawn.map(|spawn| Spawn {
            charge: charge(spawn.charge),
            spawner: spawn.spawner,
            spawner_command: spawn.spawner_command,
        }),
        orphaning: process.orphaning.map(|orphaning| Orphaning {
            lost_ancestors: orphaning.lost_ancestors,
            signal: orphaning.signal.map(signal),
            was_spawner_signalled: orphaning.was_spawner_signalled,
            older_parent: orphaning.older_parent,
        }),
        last_signal: process.last_signal.map(signal),
        descriptor_limit: process.descriptor_limit,
        resident_bytes: process.resident_bytes,
        exhausted: process.exhausted,
        has_executed: process.has_executed,
        children: process.children,
        children_exited: process.children_exited,
        recent_spawns: process.recent_spawns.into(),
        older_children_reaped: process.older_children_reaped,
    }
}

fn signal(signal: saved::ReceivedSignal) -> ReceivedSignal {
    let saved::ReceivedSignal { at, name, to_group, stack, receiver } = signal;
    ReceivedSignal { at, name, to_group, stack, receiver }
}

fn failed_calls(calls: saved::FailedCalls) -> FailedCalls {
    let saved::FailedCalls { call, errno, count, stack, path, is_exhaustion, closed_twice, closed_before, first_close } =
        calls;
    let closed_before = closed_before.map(closed_descriptor).or_else(|| first_close.map(descriptor_closed_at));
    FailedCalls { call, errno, count, stack, path, is_exhaustion, closed_twice, closed_before }
}

fn closed_descriptor(closed: saved::ClosedDescriptor) -> ClosedDescriptor {
    let saved::ClosedDescriptor { description, open_stack, close_stack, number_was_reused } = closed;
    ClosedDescriptor { description, open_stack, close_stack, number_was_reused }
}

/// An older checkpoint knows only one frame of the close.
fn descriptor_closed_at(frame: Frame) -> ClosedDescriptor {
    let stack = Stack { frames: vec![frame], ..Stack::default() };
    ClosedDescriptor {
        description: None,
        open_stack: None,
        close_stack: Some(Arc::new(stack)),
        number_was_reused: false,
    }
}

fn tables(tables: saved::Tables) -> Tables {
    let instances = tables.watches.instances.into_iter().map(|(id, watches)| (InstanceId(id), instance(watches)));
    let watches = Watches::restore(instances, tables.watches.created);
    Tables::restore(tables.tables.into_iter().map(|(id, contents)| (id, table(contents))).collect(), watches)
}

fn table(table: saved::Table) -> Table {
    Table {
        entries: table.entries.into_iter().map(|(fd, open)| (fd, entry(open))).collect(),
        users: table.users,
        count_at_start: table.count_at_start,
        counts: time_series(table.counts),
        older_released: table.older_released,
        older: table.older.map(|saved::OlderActivity { details, used, closed }| OlderActivity {
            details,
            used,
            closed,
        }),
        is_frozen: table.is_frozen,
        shutdown: table.shutdown,
        rebuilt_at: table.rebuilt_at,
        last_changes: table.last_changes.into_iter().map(|(fd, change)| (fd, last_change(change))).collect(),
    }
}

fn entry(entry: saved::Entry) -> Entry {
    let origin = match entry.origin {
        saved::Origin::OlderThanTrace(stack) => Origin::OlderThanTrace(stack),
        saved::Origin::Opened(opened) => Origin::Opened(charge(opened)),
        saved::Origin::Inherited { site, is_incidental } => {
            Origin::Inherited { site: site.map(SiteIndex), is_incidental }
        }
    };
    Entry {
        description: entry.description,
        origin,
        instance: entry.instance.map(InstanceId),
        connection: entry.connection.map(connection),
    }
}

fn last_change(change: saved::LastChange) -> LastChange {
    let saved::LastChange { at, was_closed, closed_at, close_stack, description, open_stack, was_reused } = change;
    LastChange { at, was_closed, closed_at, close_stack, description, open_stack, was_reused }
}

fn instance(instance: saved::Instance) -> WatchList {
    let watch = |watch: saved::Watch| Watch { path: watch.path, charge: charge(watch.charge) };
    instance.watches.into_iter().map(|(number, added)| (number, added.map(watch))).collect()
}
