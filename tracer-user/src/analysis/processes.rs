//! Lists the processes for the report, each with its descriptor table and what it holds from before the trace.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::older::{self, Context};
use crate::event::{Pid, Relation, Text};
use crate::ledger::{Origin, Process, State};
use crate::report::{self, Descriptor, ProcessState, Service};

/// The targets come first, then the other processes that still exist, and then the latest that have gone.
/// `site_ids` has the reported id of each of the ledger's sites.
pub fn report(context: &Context<'_>, site_ids: &[Text], services: &BTreeMap<Pid, Service>) -> Vec<report::Process> {
    let ledger = context.ledger;
    let others = ledger.processes.present().filter(|process| !process.is_target());
    let all = ledger.processes.targets().chain(others).chain(ledger.processes.gone());
    let service = |process: &Process| services.get(&process.pid).copied().filter(|_| process.is_target());
    all.map(|process| describe(context, process, site_ids, service(process))).collect()
}

fn describe(context: &Context<'_>, process: &Process, site_ids: &[Text], service: Option<Service>) -> report::Process {
    let ledger = context.ledger;
    let table = ledger.table_of(process);
    let (state, ending) = match &process.state {
        State::Running => (ProcessState::Running, None),
        State::Zombie(_, ending) => (ProcessState::Zombie, Some(ending.clone())),
        State::Exited(_, ending) => (ProcessState::Exited, Some(ending.clone())),
    };
    let descriptors = table.into_iter().flat_map(|table| &table.entries).map(|(&fd, entry)| Descriptor {
        fd,
        kind: entry.description.kind,
        target: entry.description.target(),
        site: entry.origin.site().map(|site| site_ids[site.0].clone()),
        frame: match entry.origin {
            Origin::OlderThanTrace(stack) => ledger.sites.stack(stack).and_then(|stack| stack.blamed()).cloned(),
            _ => None,
        },
        inherited: matches!(entry.origin, Origin::Inherited { .. }),
        leaked_in: process.has_executed && entry.is_leaked_in(fd),
        deleted: entry.description.deleted_bytes.is_some(),
        tcp_state: entry.description.socket.as_ref().and_then(|socket| socket.state),
    });
    report::Process {
        pid: process.pid,
        started: timestamp(process.started),
        parent: process.parent,
        command: process.command.clone(),
        state,
        ending,
        target: process.is_target(),
        orphan: process.orphaning.is_some(),
        inferred: matches!(process.relation, Relation::InferredOrphan(_)),
        site: process.spawn.as_ref().map(|spawn| site_ids[spawn.charge.site.0].clone()),
        resident_bytes: process.resident_bytes,
        descriptor_limit: process.descriptor_limit,
        descriptors_at_start: table.filter(|_| process.spawn.is_none()).map(|table| table.count_at_start as u64),
        older: table.and_then(|table| older::describe(context, process, table)),
        service,
        descriptors: descriptors.collect(),
    }
}

/// Formats `time` as RFC 3339, to the second.
pub fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", jiff::Timestamp::try_from(time).unwrap_or_default())
}
