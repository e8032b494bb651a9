//! Writes the first lines of a report: who was traced, how the counts of its service changed, and how near the limit is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::page::Page;
use crate::event::{Ending, Kind, Pid, Resource};
use crate::output::numbers::{counted, number, seconds, span};
use crate::output::phrases::{command, process_name};
use crate::report::{Condition, Forecast, LimitOf, Process, ProcessState, Report, Service, StartAndEnd, total};

// `--all` lifts these two limits.
const MAX_TARGETS: usize = 4;
const MAX_FORECASTS: usize = 2;
/// A limit that is more bursts away than this is easier to grasp as a time.
const MAX_BURSTS: u64 = 1000;

pub fn write(page: &mut Page<'_>, report: &Report) {
    let targets: Vec<_> = report.targets().collect();
    // The targets that hold an alarm come first, and then those that still run.
    let holds_alarm = |pid| {
        report.sites.iter().any(|site| site.alarm && site.holder.as_ref().is_some_and(|holder| holder.pid == pid))
    };
    let mut shown = targets.clone();
    if shown.len() > page.limit(MAX_TARGETS) {
        shown.sort_by_key(|target| (!holds_alarm(target.pid), target.ending.is_some()));
        shown.truncate(MAX_TARGETS);
    }
    for target in &shown {
        let ending = match &target.ending {
            None => String::new(),
            Some(Ending::Status(0) | Ending::Unknown) => " at its exit".to_owned(),
            Some(Ending::Status(status)) => format!(" at its exit with status {status}"),
            Some(Ending::Signal(signal)) => format!(" when {signal} ended it"),
        };
        let service = target.totals();
        let subprocesses = match service.subprocesses {
            0 => String::new(),
            count => format!(" and {}", counted(count, "subprocess")),
        };
        let name = format!("{} (pid {}{subprocesses})", command(&target.command), target.pid);
        let changes = changes(report, &service);
        page.line(&format!("{}, {}: {changes}{ending}.", name.trim_start(), seconds(report.seconds)));
        if service.held_at_exit > 0 {
            page.line(&format!("Its subprocesses exited with {} more open.", number(service.held_at_exit)));
        }
    }
    if targets.len() > shown.len() {
        let others = counted(targets.len() - shown.len(), "more target");
        page.line(&format!("With {others}, that is {} in all.", counted(report.descriptors(), "descriptor")));
    }
    if report.restarts > 0 {
        page.line(&format!("It was followed across {}.", counted(report.restarts, "restart")));
    }
    for forecast in report.forecasts.iter().take(page.limit(MAX_FORECASTS)) {
        let is_only_target = matches!(targets[..], [only] if only.pid == forecast.pid);
        let process = report.processes.iter().find(|process| process.pid == forecast.pid && !is_only_target);
        let whose = process.map(|process| format!(" for {}", process_name(&process.command, process.pid)));
        page.line(&distance_to_limit(forecast, &whose.unwrap_or_default()));
    }
    let per_child = total(report.sites.iter().filter(|site| site.alarm).filter_map(|site| site.left_per_exited_child));
    if per_child > 0 {
        page.line(&format!("{} left per child that exited.", counted(per_child, "descriptor")));
    }
    if let Some((parent, zombies)) = parent_of_most_zombies(report) {
        let name = process_name(&parent.command, parent.pid);
        page.line(&format!("{name} is the parent of {}, and has not waited for them.", counted(zombies, "zombie")));
    }
}

/// Gives `0 -> 6,048 inotify watches, 18 -> 19 descriptors`. The worst site's resource leads, and watches and processes
/// are left out unless a site of theirs is shown.
fn changes(report: &Report, service: &Service) -> String {
    let is_watcher = report.sites.iter().any(|site| site.holdings.kinds.contains_key(&Kind::DirectoryWatcher));
    let mut counts = vec![
        (Resource::Descriptor, "descriptor", service.descriptors),
        (Resource::Watch, if is_watcher { "directory watcher" } else { "inotify watch" }, service.watches),
        (Resource::Process, "child process", service.child_processes),
    ];
    let rank = |resource| report.sites.iter().position(|site| site.needs_attention() && site.resource == resource);
    counts.retain(|&(resource, _, count)| {
        resource == Resource::Descriptor || (rank(resource).is_some() && count.end > 0)
    });
    counts.sort_by_key(|&(resource, ..)| rank(resource).unwrap_or(usize::MAX));
    let change = |(_, noun, count): (Resource, &str, StartAndEnd)| {
        format!("{} -> {}", number(count.start), counted(count.end, noun))
    };
    counts.into_iter().map(change).collect::<Vec<_>>().join(", ")
}

/// A site names the call that spawned a zombie. But the fault is with its present parent, which may have adopted it.
fn parent_of_most_zombies(report: &Report) -> Option<(&Process, usize)> {
    /// One zombie may be about to be waited for.
    const MIN_ZOMBIES: usize = 2;
    let shown = report.sites.iter().filter(|site| site.needs_attention()).flat_map(|site| &site.families);
    shown.chain(&report.older_families).find(|family| family.condition == Condition::Zombie)?;
    let mut counts: BTreeMap<Pid, usize> = BTreeMap::new();
    for zombie in report.processes.iter().filter(|process| process.state == ProcessState::Zombie) {
        if let Some(parent) = zombie.parent {
            *counts.entry(parent).or_default() += 1;
        }
    }
    let (pid, count) = counts.into_iter().max_by_key(|&(_, count)| count).filter(|&(_, count)| count >= MIN_ZOMBIES)?;
    Some((report.processes.iter().find(|process| process.pid == pid)?, count))
}

/// `whose` names the process, and is empty if that is the only target.
fn distance_to_limit(forecast: &Forecast, whose: &str) -> String {
    let noun = match forecast.limit_of {
        LimitOf::Descriptors | LimitOf::SpawnCeiling => "descriptor",
        LimitOf::InotifyWatches => "inotify watch",
        LimitOf::InotifyInstances => "inotify instance",
        LimitOf::Terminals => "terminal",
    };
    let time = forecast.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let distance = match (forecast.bursts_left, time) {
        _ if forecast.reached => "has been reached".to_owned(),
        (Some(bursts), _) if bursts <= MAX_BURSTS || time.is_none() => {
            format!("is about {} away", counted(bursts, "burst"))
        }
        (_, Some(time)) => format!("is about {} away at this rate", span(time)),
        _ => format!("is {} away", number(forecast.limit.saturating_sub(forecast.used))),
    };
    let limit = counted(forecast.limit, noun);
    match forecast.limit_of {
        _ if forecast.assumed => format!("The limit{whose} is not known. It is probably {limit}, which {distance}."),
        LimitOf::SpawnCeiling => format!("The limit of {limit}{whose}, beyond which spawn fails, {distance}."),
        LimitOf::Terminals => format!("The whole machine's limit of {limit} {distance}."),
        _ => format!("The limit of {limit}{whose} {distance}."),
    }
}
