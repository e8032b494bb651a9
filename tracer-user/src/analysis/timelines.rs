//! Chooses the counts that the charts show, and samples them over the whole trace.

use std::cmp::Reverse;

use crate::event::{Pid, Resource};
use crate::ledger::{Ledger, Origin, Process};
use crate::report::{Site, Timeline};

/// This is about one point for each column of a wide terminal.
const POINTS: u32 = 120;

/// Makes a timeline of the descriptors of each target and of the worst site's holder, and one each of all watches and
/// all child processes. The one that shows the worst site comes first.
pub fn make(ledger: &Ledger, sites: &[Site]) -> Vec<Timeline> {
    let worst = sites.first().filter(|site| site.needs_attention());
    let holder = worst.and_then(|site| site.holder.as_ref()).map(|holder| holder.pid).or_else(|| most_grown(ledger));
    let holding_child = holder.and_then(|pid| ledger.processes.get(pid)).filter(|process| !process.is_target());
    let tables = ledger.processes.targets().chain(holding_child).filter_map(|process| of_table(ledger, process));
    let others = [Resource::Watch, Resource::Process].into_iter().filter_map(|resource| of_sites(ledger, resource));
    let mut timelines: Vec<Timeline> = tables.chain(others).collect();

    let includes_holder = |pid: Option<Pid>| pid.is_none() || pid == holder;
    let shows_worst = |timeline: &Timeline| {
        worst.map_or(Resource::Descriptor, |site| site.resource) == timeline.resource && includes_holder(timeline.pid)
    };
    timelines.sort_by_key(|timeline| !shows_worst(timeline));
    timelines
}

/// Until a site stands out, the chart shows the process that has opened the most, which is never an idle wrapper.
fn most_grown(ledger: &Ledger) -> Option<Pid> {
    let with_growth = |process: &Process| {
        let table = ledger.table_of(process)?;
        let opened = table.entries.values().filter(|entry| matches!(entry.origin, Origin::Opened(_))).count();
        Some((opened, process.is_target(), Reverse(process.pid)))
    };
    ledger.processes.present().filter_map(with_growth).max().map(|(_, _, Reverse(pid))| pid)
}

fn of_table(ledger: &Ledger, process: &Process) -> Option<Timeline> {
    let table = ledger.table_of(process)?;
    Some(Timeline {
        resource: Resource::Descriptor,
        pid: Some(process.pid),
        limit: process.descriptor_limit.into_iter().chain(ledger.spawn_ceiling).min(),
        counts: table.counts.over(ledger.start..ledger.now, POINTS).collect(),
    })
}

/// Sums up all sites of `resource`. The result is None if there are none.
fn of_sites(ledger: &Ledger, resource: Resource) -> Option<Timeline> {
    let mut sites = ledger.sites.all().iter().filter(|site| site.resource == resource).peekable();
    sites.peek()?;
    let mut counts = vec![0; POINTS as usize];
    for site in sites {
        for (sum, count) in counts.iter_mut().zip(site.history.counts.over(ledger.start..ledger.now, POINTS)) {
            *sum += count;
        }
    }
    let limit = if resource == Resource::Watch { ledger.watch_limit } else { None };
    Some(Timeline { resource, pid: None, limit, counts })
}
