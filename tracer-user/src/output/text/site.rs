//! One site.

use super::headline::{command, name};
use super::holdings;
use super::page::Page;
use crate::analysis::report::{Condition, Counts, Family, Growth, MissedSignal, Report, Site, Verdict};
use crate::analysis::words::{counted, number, size};
use crate::event::{Inference, Resource};

const CALLERS: usize = 3;
const FAMILIES: usize = 2;
const PIDS: usize = 4;
const TITLE_WIDTH: usize = 52;

pub fn verdict_word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Leak => "LEAK",
        Verdict::Held => "HELD",
        Verdict::Steady => "STEADY",
        Verdict::Closed => "CLOSED",
    }
}

pub fn verbs(resource: Resource) -> (&'static str, &'static str) {
    match resource {
        Resource::Descriptor => ("opened", "closed"),
        Resource::Watch => ("added", "removed"),
        Resource::Process => ("started", "ended"),
    }
}

fn label(site: &Site) -> &'static str {
    if site.closed_by_collector > 0 && !site.alarm { "FORGOTTEN" } else { verdict_word(site.verdict) }
}

pub fn write(page: &mut Page<'_>, report: &Report, site: &Site) {
    page.paragraph();
    let chart = if site.counts.open > 0 { sparkline(&site.timeline) } else { String::new() };
    let width = TITLE_WIDTH - label(site).len();
    page.labelled(label(site), &format!(" {:width$} {chart}", title(site)));
    page.blame(site.frame.as_ref(), site.source.as_ref());
    if site.caller_hidden {
        page.line("  Its caller is hidden: see the warning below.");
    }
    match site.application_frame.as_ref().filter(|_| site.application_is_listener) {
        Some(listener) => page.line(&format!("  nearest code of yours: {}", page.frame(listener))),
        None => write_callers(page, site),
    }
    if site.resource == Resource::Process {
        site.families.iter().take(page.most(FAMILIES)).for_each(|family| write_family(page, family));
    } else {
        holdings::write(page, &site.holdings);
    }
    let is_only_target = |pid| report.processes.iter().filter(|it| it.target).all(|it| it.pid == pid);
    if let Some(holder) =
        site.holder.as_ref().filter(|it| !is_only_target(it.pid) && site.resource != Resource::Process)
    {
        let when = if holder.exited { " when it exited" } else { "" };
        page.line(&format!("  {} had {}{when}.", name(&holder.command, holder.pid), number(holder.open)));
    }
    if let Some(child) = &site.held_at_exit {
        page.line(&format!(
            "  {} still had {} open when it exited.",
            name(&child.command, child.pid),
            number(child.open)
        ));
    }
    if site.closed_by_collector > 0 {
        let count = number(site.closed_by_collector);
        page.line(&format!("  {count} closed only by the garbage collector, after the program had forgotten them."));
    }
    if let Some(each) = site.left_per_exited_child {
        page.line(&format!("  {each} left per child that exited."));
    }
    if !site.passed_on.is_empty() {
        let heirs = site.passed_on.keys().take(PIDS).map(|it| &**it).collect::<Vec<_>>().join(", ");
        page.line(&format!("  For lack of close-on-exec, copies leaked into {heirs}."));
    }
    if site.held_at_exit.is_none() {
        page.line(&format!("  {}", site.evidence));
    }
    if page.style.all {
        write_stacks(page, site);
    }
}

pub fn write_briefly(page: &mut Page<'_>, site: &Site) {
    let place = site.frame.as_ref().map(|frame| format!(", at {}", page.frame(frame)));
    page.labelled(label(site), &format!(" {}{}", title(site), place.unwrap_or_default()));
}

fn title(site: &Site) -> String {
    let amount = match &site.families[..] {
        _ if site.closed_by_collector > 0 && !site.alarm => counted(site.closed_by_collector, "descriptor"),
        _ if site.counts.open == 0 => {
            let (began, ended) = verbs(site.resource);
            site.counts.opened.map_or(format!("all {ended}"), |it| format!("{} {began}, all {ended}", number(it)))
        }
        [] => holdings::kinds(&site.holdings),
        [first, ..] => {
            let is_alike = site.families.iter().all(|family| family.condition == first.condition);
            let resident_bytes = site.families.iter().map(|family| family.resident_bytes).sum();
            processes(site.counts.open, is_alike.then_some(first.condition), resident_bytes)
        }
    };
    site.growth.and_then(rate).map_or(amount.clone(), |rate| format!("{amount}, {rate}"))
}

pub fn family_title(family: &Family) -> String {
    processes(family.count, Some(family.condition), family.resident_bytes)
}

fn processes(count: u64, condition: Option<Condition>, resident_bytes: u64) -> String {
    let noun = match condition {
        Some(Condition::Orphan) => "orphaned process",
        Some(Condition::Zombie) => "zombie",
        Some(Condition::Running) => "running process",
        None => "process",
    };
    let memory = if resident_bytes > 0 { format!(", {}", size(resident_bytes)) } else { String::new() };
    format!("{}{memory}", counted(count, noun))
}

fn rate(growth: Growth) -> Option<String> {
    match (growth.per_burst.filter(|_| growth.bursts > 1), growth.per_second) {
        (Some(each), _) => Some(format!("+{} per burst", number(each))),
        (None, Some(rate)) => Some(format!("+{} per second", number(rate.round() as u64))),
        (None, None) => None,
    }
}

fn sparkline(counts: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let peak = counts.iter().copied().max().unwrap_or(0).max(1);
    counts.iter().map(|&count| BARS[(count * 7).div_ceil(peak) as usize]).collect()
}

/// Each number takes up `digits` places.
fn tally(resource: Resource, counts: Counts, digits: usize) -> String {
    let (began, ended) = verbs(resource);
    match counts.opened.zip(counts.closed) {
        Some((opened, closed)) => format!("{:>digits$} {began}, {:>digits$} {ended}", number(opened), number(closed)),
        None => format!("{:>digits$} left", number(counts.open)),
    }
}

fn write_callers(page: &mut Page<'_>, site: &Site) {
    if let [only] = &site.callers[..] {
        for frame in only.frames.iter().take(CALLERS) {
            page.line(&format!("  via {}", page.frame(frame)));
        }
        if only.counts.closed > Some(0) && only.counts.open > 0 {
            page.line(&format!("  {}", tally(site.resource, only.counts, 0)));
        }
        return;
    }
    let shown = &site.callers[..site.callers.len().min(page.most(CALLERS))];
    let names: Vec<String> =
        shown.iter().map(|it| it.frames.first().map_or("the runtime".into(), |it| page.frame(it))).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let digits = number(shown.iter().map(|it| it.counts.opened.unwrap_or(it.counts.open)).max().unwrap_or(0)).len();
    for (caller, name) in shown.iter().zip(names) {
        page.line(&format!("  via {name:width$}   {}", tally(site.resource, caller.counts, digits)));
    }
    if site.callers.len() > shown.len() {
        page.line(&format!("  and {}", counted(site.callers.len() - shown.len(), "more caller")));
    }
}

fn write_stacks(page: &mut Page<'_>, site: &Site) {
    for stack in site.stacks.iter().filter(|stack| !stack.frames.is_empty()) {
        let of = stack.counts.opened.map(|opened| format!(" of {}", number(opened))).unwrap_or_default();
        page.line(&format!("  Stack with {} open{of}:", number(stack.counts.open)));
        for frame in &stack.frames {
            page.line(&format!("    {}", page.frame(frame)));
        }
        if !stack.complete {
            page.line("    ...");
        }
    }
}

pub fn write_family(page: &mut Page<'_>, family: &Family) {
    let chain = family.chain.iter().map(|link| command(link)).collect::<Vec<_>>().join(" -> ");
    let pids = family.pids.iter().take(page.most(PIDS)).map(ToString::to_string).collect::<Vec<_>>().join(" ");
    let more = if family.count as usize > page.most(PIDS) { " ..." } else { "" };
    page.line(&format!("  {}  {chain}    pid {pids}{more}", number(family.count)));
    if let Some(evidence) = family.inferred_from {
        let reason = match evidence {
            Inference::ProcessGroup => "their process group",
            Inference::Session => "their session",
            Inference::Cgroup => "their cgroup",
            Inference::Command => "their start and command",
        };
        page.line(&format!("  Inferred from {reason}, so they may have another origin."));
    }
    match (family.condition, &family.signal) {
        (Condition::Orphan, Some(signal)) => write_signal(page, signal),
        (Condition::Zombie, _) => page.line("  They have exited, and nobody has waited for them."),
        _ => {}
    }
}

fn write_signal(page: &mut Page<'_>, signal: &MissedSignal) {
    let sender = signal.frame.as_ref().map_or("The program".to_owned(), |frame| page.frame(frame));
    let (name, receiver) = (&signal.name, command(&signal.receiver));
    let (what, remedy) = match (signal.reached_orphan, signal.to_group) {
        (true, _) => (format!("{name}, which they survived"), "Follow it with SIGKILL."),
        (false, true) => (format!("{name} to a process group that they are not in"), "Signal their own group too."),
        (false, false) => (format!("{name} to `{receiver}` alone"), "Signal the process group."),
    };
    page.line(&format!("  {sender} sent {what}. {remedy}"));
}
