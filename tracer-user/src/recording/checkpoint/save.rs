//! Copies a ledger into a checkpoint. `restore` is the reverse, function by function.

use super::format::{
    Activity, Charge, Checkpoint, ClosedDescriptor, Connection, Departed, Entry, FailedCalls, Failures, Gaps, History,
    Instance, LastChange, Lifetimes, Member, OlderActivity, Origin, Orphaning, Process, Processes, ReceivedSignal,
    Site, SiteStack, Sites, Spawn, State, Subject, Table, Tables, TimeSeries, Watch, Watches,
};
use crate::ledger::{self, Ledger};

pub fn checkpoint(ledger: &Ledger) -> Checkpoint {
    Checkpoint {
        backend: ledger.backend.clone(),
        has_async_stacks: ledger.has_async_stacks,
        is_sampled: ledger.is_sampled,
        fdtrace_version: ledger.fdtrace_version.clone(),
        host: ledger.host.clone(),
        runtimes: ledger.runtimes.clone(),
        origin: ledger.time_zero,
        start: ledger.start,
        run_start: ledger.run_start,
        restarts: ledger.restarts,
        mark: ledger.mark,
        now: ledger.now,
        watch_limit: ledger.watch_limit,
        inotify_instance_limit: ledger.inotify_instance_limit,
        spawn_ceiling: ledger.spawn_ceiling,
        terminals: ledger.terminals,
        gaps: gaps(&ledger.gaps),
        sites: Sites {
            sites: ledger.sites.all().iter().map(site).collect(),
            stacks: ledger.sites.stacks.all().to_vec(),
            stack_indexes: ledger.sites.stacks.ids().map(|(id, index)| (id.0, index)).collect(),
            retired_stack_ids: ledger.sites.stacks.retired_ids().map(|id| id.0).collect(),
        },
        processes: Processes {
            present: ledger.processes.present().map(|present| (present.pid, process(present))).collect(),
            gone: ledger.processes.gone().map(process).collect(),
            forgotten: ledger.processes.forgotten,
        },
        failures: Failures { failures: ledger.failures.all().iter().map(failed_calls).collect() },
        tables: Tables {
            tables: ledger.tables.all().iter().map(|(&id, contents)| (id, table(contents))).collect(),
            watches: Watches {
                instances: ledger.tables.watches.instances().map(|(id, watches)| (id.0, instance(watches))).collect(),
                created: ledger.tables.watches.created,
            },
        },
    }
}

fn gaps(gaps: &ledger::Gaps) -> Gaps {
    Gaps {
        events_lost: gaps.events_lost,
        stacks_dropped: gaps.stacks_dropped,
        foreign_calls: gaps.foreign_calls,
        processes_not_followed: gaps.processes_not_followed,
        faults: gaps.faults,
        corrected_descriptors: gaps.corrected_descriptors,
        others: gaps.notes.clone(),
        version_1_notes: Vec::new(),
    }
}

fn site(site: &ledger::Site) -> Site {
    Site {
        resource: site.resource,
        identity: site.identity.clone(),
        folder: site.folder.clone(),
        stacks: site.stacks.iter().map(site_stack).collect(),
        history: History {
            floor: site.history.floor.clone(),
            peak: site.history.peak,
            decline: site.history.release_times(),
            decline_holders: site.history.decline.iter().map(|release| release.holder).collect(),
            counts: time_series(&site.history.counts),
        },
        first_opened: site.first_opened,
        last_opened: site.last_opened,
        last_subject: site.last_subject.as_ref().map(subject),
        departed: site.departed.as_ref().map(departed),
        passed_on: site.passed_on.clone(),
        collected: site.collected,
    }
}

fn site_stack(counts: &ledger::SiteStack) -> SiteStack {
    SiteStack {
        stack: counts.stack,
        is_total: counts.is_total,
        opened: counts.opened,
        closed: counts.closed,
        lifetimes: Lifetimes { counts: counts.own_lifetimes.counts.clone() },
        adopted_lifetimes: Lifetimes { counts: counts.adopted_lifetimes.counts.clone() },
        silences: Lifetimes { counts: counts.silences.counts.clone() },
    }
}

fn time_series(series: &ledger::TimeSeries) -> TimeSeries {
    TimeSeries { counts: series.counts.clone(), doublings: series.doublings, first: series.first }
}

fn departed(departed: &ledger::Departed) -> Departed {
    Departed {
        members: departed.members.iter().map(member).collect(),
        command: departed.command.clone(),
        lived: departed.lived.clone(),
        descriptor_limit: departed.descriptor_limit,
        was_exhausted: departed.was_exhausted,
        crashed: departed.crashed,
        was_target: departed.was_target,
    }
}

fn member(member: &ledger::Member) -> Member {
    Member {
        charge: charge(member.charge),
        holder: member.holder,
        subject: subject(&member.subject),
        connection: member.connection.map(connection),
    }
}

fn connection(connection: ledger::Connection) -> Connection {
    let ledger::Connection {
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

fn charge(charge: ledger::Charge) -> Charge {
    let activity = charge.activity.map(|ledger::Activity { last_used, unread_bytes, is_for_new_file }| Activity {
        last_used,
        unread_bytes,
        is_for_new_file,
    });
    Charge { site: charge.site.0, stack: charge.stack, since: charge.since, is_adopted: charge.is_adopted, activity }
}

fn subject(subject: &ledger::Subject) -> Subject {
    match subject.clone() {
        ledger::Subject::Descriptor(description) => Subject::Descriptor(description),
        ledger::Subject::Watch(path) => Subject::Watch(path),
        ledger::Subject::Process { pid, command, is_orphan } => Subject::Process { pid, command, is_orphan },
    }
}

fn process(process: &ledger::Process) -> Process {
    Process {
        pid: process.pid,
        parent: process.parent,
        command: process.command.clone(),
        started: process.started,
        relation: process.relation,
        state: match process.state.clone() {
            ledger::State::Running => State::Running,
            ledger::State::Zombie(at, ending) => State::Zombie(at, ending),
            ledger::State::Exited(at, ending) => State::Exited(at, ending),
        },
        tables: process.tables.clone(),
        spawn: process.spawn.as_ref().map(|spawn| Spawn {
            charge: charge(spawn.charge),
            spawner: spawn.spawner,
            spawner_command: spawn.spawner_command.clone(),
        }),
        orphaning: process.orphaning.as_ref().map(|orphaning| Orphaning {
            lost_ancestors: orphaning.lost_ancestors.clone(),
            signal: orphaning.signal.as_ref().map(signal),
            was_spawner_signalled: orphaning.was_spawner_signalled,
            older_parent: orphaning.older_parent,
        }),
        last_signal: process.last_signal.as_ref().map(signal),
        descriptor_limit: process.descriptor_limit,
        resident_bytes: process.resident_bytes,
        exhausted: process.exhausted.clone(),
        has_executed: process.has_executed,
        children: process.children.clone(),
        children_exited: process.children_exited,
        recent_spawns: process.recent_spawns.iter().copied().collect(),
        older_children_reaped: process.older_children_reaped.clone(),
    }
}

fn signal(signal: &ledger::ReceivedSignal) -> ReceivedSignal {
    let ledger::ReceivedSignal { at, name, to_group, stack, receiver } = signal.clone();
    ReceivedSignal { at, name, to_group, stack, receiver }
}

fn failed_calls(calls: &ledger::FailedCalls) -> FailedCalls {
    FailedCalls {
        call: calls.call.clone(),
        errno: calls.errno.clone(),
        count: calls.count,
        stack: calls.stack.clone(),
        path: calls.path.clone(),
        is_exhaustion: calls.is_exhaustion,
        closed_twice: calls.closed_twice,
        closed_before: calls.closed_before.clone().map(closed_descriptor),
        first_close: None,
    }
}

fn closed_descriptor(closed: ledger::ClosedDescriptor) -> ClosedDescriptor {
    let ledger::ClosedDescriptor { description, open_stack, close_stack, number_was_reused } = closed;
    ClosedDescriptor { description, open_stack, close_stack, number_was_reused }
}

fn table(table: &ledger::Table) -> Table {
    Table {
        entries: table.entries.iter().map(|(&fd, open)| (fd, entry(open))).collect(),
        users: table.users.clone(),
        count_at_start: table.count_at_start,
        counts: time_series(&table.counts),
        older_released: table.older_released.clone(),
        older: table.older.as_ref().map(|older| OlderActivity {
            details: older.details.clone(),
            used: older.used.clone(),
            closed: older.closed.clone(),
        }),
        is_frozen: table.is_frozen,
        shutdown: table.shutdown,
        rebuilt_at: table.rebuilt_at,
        last_changes: table.last_changes.iter().map(|(&fd, change)| (fd, last_change(change.clone()))).collect(),
    }
}

fn entry(entry: &ledger::Entry) -> Entry {
    let origin = match entry.origin {
        ledger::Origin::OlderThanTrace(stack) => Origin::OlderThanTrace(stack),
        ledger::Origin::Opened(opened) => Origin::Opened(charge(opened)),
        ledger::Origin::Inherited { site, is_incidental } => {
            Origin::Inherited { site: site.map(|index| index.0), is_incidental }
        }
    };
    Entry {
        description: entry.description.clone(),
        origin,
        instance: entry.instance.map(|id| id.0),
        connection: entry.connection.map(connection),
    }
}

fn last_change(change: ledger::LastChange) -> LastChange {
    let ledger::LastChange { at, was_closed, closed_at, close_stack, description, open_stack, was_reused } = change;
    LastChange { at, was_closed, closed_at, close_stack, description, open_stack, was_reused }
}

fn instance(watches: &ledger::WatchList) -> Instance {
    let watch = |watch: &ledger::Watch| Watch { path: watch.path.clone(), charge: charge(watch.charge) };
    Instance { watches: watches.iter().map(|(&number, added)| (number, added.as_ref().map(watch))).collect() }
}
