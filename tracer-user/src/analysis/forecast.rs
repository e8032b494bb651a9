//! Forecasts when the sites that are alarms will take their processes to a limit, if they keep growing as they have.

use std::collections::BTreeMap;

use super::fraction::Fraction;
use crate::event::{Kind, Language, Pid, Resource, is_terminal_multiplexer};
use crate::ledger::{FailedCalls, Ledger, Origin, Process};
use crate::report::{Forecast, Growth, LimitOf, Site};

/// A process that was refused a descriptor is still at its limit while it has less room than this. It usually closes
/// a few again when it handles the error.
const LITTLE_ROOM: Fraction = Fraction(1, 10);

/// The nearest limit comes first.
pub fn make(ledger: &Ledger, sites: &[Site]) -> Vec<Forecast> {
    let mut growths: BTreeMap<(Pid, LimitOf), Vec<Growth>> = BTreeMap::new();
    // A pool that was full before the trace is drained without a new descriptor, and so nears no limit of the system.
    let adds_descriptors = |site: &Site| site.connections.last_used_older < site.counts.open.max(1);
    for site in sites.iter().filter(|site| site.alarm && adds_descriptors(site)) {
        let (Some(holder), Some(growth)) = (&site.holder, site.growth) else { continue };
        for &limit_of in limits_of(site) {
            growths.entry((holder.pid, limit_of)).or_default().push(growth);
        }
        if let Some(growth) = growth_in_terminals(site, growth) {
            growths.entry((holder.pid, LimitOf::Terminals)).or_default().push(growth);
        }
    }
    // A limit that has been reached is shown even if no site is to blame.
    for process in ledger.processes.present() {
        let of_watches = process.exhausted.contains(&Resource::Watch).then_some(LimitOf::InotifyWatches);
        let of_instances = has_run_out_of_instances(ledger, process).then_some(LimitOf::InotifyInstances);
        for limit_of in [LimitOf::Descriptors, LimitOf::SpawnCeiling].into_iter().chain(of_watches).chain(of_instances)
        {
            growths.entry((process.pid, limit_of)).or_default();
        }
    }
    if has_run_out_of_terminals(ledger)
        && !growths.keys().any(|&(_, limit_of)| limit_of == LimitOf::Terminals)
        && let Some(target) = ledger.processes.targets().next()
    {
        growths.insert((target.pid, LimitOf::Terminals), Vec::new());
    }
    let mut forecasts: Vec<_> = growths
        .into_iter()
        .filter_map(|((pid, limit_of), growths)| forecast(ledger, pid, limit_of, &growths))
        .collect();
    forecasts.sort_by_key(|forecast| forecast.limit.saturating_sub(forecast.used));
    forecasts
}

/// Of a terminal's descriptors, only the one from the multiplexer keeps the terminal in use.
fn growth_in_terminals(site: &Site, growth: Growth) -> Option<Growth> {
    let terminals = site.holdings.referents.iter().find(|referent| is_terminal_multiplexer(&referent.name))?;
    let share = terminals.open as f64 / site.counts.open.max(1) as f64;
    Some(Growth {
        per_burst: growth.per_burst.map(|count| (count as f64 * share).round() as u64),
        per_second: growth.per_second.map(|rate| rate * share),
        ..growth
    })
}

fn has_run_out_of_terminals(ledger: &Ledger) -> bool {
    ledger.failures.all().iter().any(FailedCalls::has_run_out_of_terminals)
}

/// `inotify_init` fails with the same error when the process's own table is full, so that must have room.
fn has_run_out_of_instances(ledger: &Ledger, process: &Process) -> bool {
    let has_room = |(used, limit): (usize, u64)| LITTLE_ROOM.is_reached_by(limit.saturating_sub(used as u64), limit);
    process.exhausted.contains(&Resource::Descriptor)
        && used(ledger, process, LimitOf::Descriptors).zip(process.descriptor_limit).is_some_and(has_room)
        && ledger.failures.all().iter().any(|calls| calls.is_exhaustion && calls.call.starts_with("inotify_init"))
}

/// The limits that the members of `site` count towards.
fn limits_of(site: &Site) -> &'static [LimitOf] {
    match site.resource {
        Resource::Descriptor if site.holdings.kinds.contains_key(&Kind::Inotify) => {
            &[LimitOf::Descriptors, LimitOf::InotifyInstances]
        }
        Resource::Descriptor => &[LimitOf::Descriptors, LimitOf::SpawnCeiling],
        Resource::Watch => &[LimitOf::InotifyWatches],
        Resource::Process => &[],
    }
}

/// The result is None if the limit is not known, or if it has not been reached and nothing grows towards it.
fn forecast(ledger: &Ledger, pid: Pid, limit_of: LimitOf, growths: &[Growth]) -> Option<Forecast> {
    let process = ledger.processes.get(pid)?;
    let used = used(ledger, process, limit_of)? as u64;
    let known_limit = limit(ledger, process, limit_of);
    let limit = known_limit.or_else(|| default_limit(ledger, process, limit_of).filter(|&limit| used <= limit))?;
    let left = limit.saturating_sub(used);
    let reached = left == 0 || was_refused(ledger, process, limit_of, !LITTLE_ROOM.is_reached_by(left, limit));

    // Growth that came all at once is not expected again, so it is left out if anything else keeps growing.
    let recurring: Vec<Growth> = growths.iter().copied().filter(|growth| growth.per_second.is_some()).collect();
    let growths = if recurring.is_empty() { growths } else { &recurring };
    // A single burst says nothing about the size of a next one.
    let repeated_burst = |growth: &Growth| growth.per_burst.filter(|_| growth.bursts > 1);
    let per_burst = growths.iter().map(repeated_burst).sum::<Option<u64>>().filter(|&sum| sum > 0);
    let per_second = growths.iter().filter_map(|growth| growth.per_second).sum::<f64>();
    (reached || !growths.is_empty()).then(|| Forecast {
        pid,
        limit_of,
        limit,
        assumed: known_limit.is_none(),
        used,
        reached,
        bursts_left: per_burst.map(|per_burst| left.div_ceil(per_burst)),
        seconds_left: (per_second > 0.0).then(|| left as f64 / per_second),
    })
}

fn limit(ledger: &Ledger, process: &Process, limit_of: LimitOf) -> Option<u64> {
    match limit_of {
        LimitOf::Descriptors => process.descriptor_limit,
        // The ceiling matters only if the process would reach it before its own limit.
        LimitOf::SpawnCeiling => {
            ledger.spawn_ceiling.filter(|&ceiling| process.descriptor_limit.is_none_or(|limit| ceiling < limit))
        }
        LimitOf::InotifyWatches => ledger.watch_limit,
        LimitOf::InotifyInstances => ledger.inotify_instance_limit,
        LimitOf::Terminals => ledger.terminals.map(|terminals| terminals.limit),
    }
}

/// macOS does not reveal another process's limit. Node raises its own, but most programs keep the one from launchd.
fn default_limit(ledger: &Ledger, process: &Process, limit_of: LimitOf) -> Option<u64> {
    const LAUNCHD_LIMIT: u64 = 256;
    // A service may have changed its title, so the language of its stacks counts too.
    let is_node = || {
        let mut frames = ledger.sites.stacks.all().iter().flat_map(|stack| &stack.frames);
        &*process.program() == "node" || frames.any(|frame| frame.language == Language::JavaScript)
    };
    (limit_of == LimitOf::Descriptors && ledger.is_of_macos() && !is_node()).then_some(LAUNCHD_LIMIT)
}

fn used(ledger: &Ledger, process: &Process, limit_of: LimitOf) -> Option<usize> {
    Some(match limit_of {
        LimitOf::Descriptors | LimitOf::SpawnCeiling => ledger.table_of(process)?.entries.len(),
        LimitOf::InotifyWatches => ledger.tables.watches.count(),
        LimitOf::InotifyInstances => ledger.tables.watches.instance_count(),
        LimitOf::Terminals => usize::try_from(ledger.terminals?.in_use).ok()?.saturating_add(new_terminals(ledger)),
    })
}

/// How many terminals the traced processes have made since the machine's were counted, and still hold.
fn new_terminals(ledger: &Ledger) -> usize {
    let entries = ledger.tables.all().values().flat_map(|table| table.entries.values());
    let new =
        entries.filter(|entry| matches!(entry.origin, Origin::Opened(charge) if charge.since >= ledger.run_start));
    new.filter(|entry| is_terminal_multiplexer(&entry.description.path)).count()
}

/// Whether a failed call shows that the limit is still reached.
///
/// Other processes share the limits on inotify and on terminals, and fdtrace does not follow what those processes
/// open. So a refusal is enough there, however low the count is.
fn was_refused(ledger: &Ledger, process: &Process, limit_of: LimitOf, has_little_room: bool) -> bool {
    let lacked = |resource| process.exhausted.contains(&resource);
    match limit_of {
        LimitOf::InotifyWatches => lacked(Resource::Watch) || (lacked(Resource::Descriptor) && has_little_room),
        LimitOf::InotifyInstances => has_run_out_of_instances(ledger, process),
        LimitOf::Terminals => has_run_out_of_terminals(ledger),
        LimitOf::Descriptors => lacked(Resource::Descriptor) && has_little_room,
        // A spawn needs several numbers below the ceiling for its pipes, and so fails a little before that.
        LimitOf::SpawnCeiling => (lacked(Resource::Descriptor) || lacked(Resource::Process)) && has_little_room,
    }
}
