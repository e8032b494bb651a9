//! Writes one site's entry in the text report: its title, its lines of code, its members and the evidence.

use super::page::Page;
use super::{callers, holdings, source_lines};
use crate::event::{Inference, Resource};
use crate::output::attribution::{Attribution, SourceLine};
use crate::output::connections;
use crate::output::evidence::{evidence_text, remedy_text, silence_text};
use crate::output::numbers::number;
use crate::output::phrases::{command, kinds, label, more_lines, origin, process_name, sparkline, title};
use crate::report::{Condition, Family, MissedSignal, Reason, Report, Site};

// These limits keep an entry to a part of one screen. `--all` lifts the first two.
const MAX_FAMILIES: usize = 2;
const MAX_PIDS: usize = 4;
const MAX_PROGRAMS: usize = 4;
/// The label and the title are padded to this width, so that the sparklines line up and end within 80 columns.
const TITLE_WIDTH: usize = 52;

pub fn write(page: &mut Page<'_>, report: &Report, site: &Site) {
    page.paragraph();
    let chart = if site.counts.open > 0 { sparkline(&site.timeline) } else { String::new() };
    let width = TITLE_WIDTH - label(site).len();
    page.labelled(label(site), &format!(" {:width$} {chart}", title(site)));
    write_body(page, report, site);
}

/// Writes all of an entry but its title.
pub fn write_body(page: &mut Page<'_>, report: &Report, site: &Site) {
    callers::write(page, site);
    for sentence in connections::sentences(page.style, site) {
        page.line(&format!("  {sentence}"));
    }
    if site.resource == Resource::Process {
        for family in site.families.iter().take(page.limit(MAX_FAMILIES)) {
            write_family(page, family);
        }
    } else {
        holdings::write(page, &site.holdings);
    }
    if let Some(new) = site.since_mark.as_ref().filter(|new| new.open > 0) {
        let end = if new.holdings.referents.is_empty() { '.' } else { ':' };
        page.line(&format!("  Since the mark, {}{end}", kinds(&new.holdings)));
        holdings::write(page, &new.holdings);
    }
    write_remarks(page, report, site);
    if page.style.all {
        write_stacks(page, site);
    }
}

/// Writes the sentences that end an entry, the last of which are the evidence and any remedy.
pub fn write_remarks(page: &mut Page<'_>, report: &Report, site: &Site) {
    let is_only_target = |pid| report.targets().all(|target| target.pid == pid);
    if let Some(silence) = site.usage.as_ref().and_then(silence_text) {
        page.line(&format!("  {silence}"));
    }
    if let Some(holder) = &site.holder
        && !is_only_target(holder.pid)
        && site.resource != Resource::Process
    {
        let when = if holder.exited { " when it exited" } else { "" };
        page.line(&format!("  {} had {}{when}.", process_name(&holder.command, holder.pid), number(holder.open)));
    }
    if let Some(child) = &site.held_at_exit {
        page.line(&format!(
            "  {} still had {} open when it exited.",
            process_name(&child.command, child.pid),
            number(child.open)
        ));
    }
    if site.open_before_trace > 0 {
        page.line(&format!("  That includes {} from before the trace.", number(site.open_before_trace)));
    }
    if site.closed_by_collector > 0 {
        let count = number(site.closed_by_collector);
        page.line(&format!("  {count} closed only by the garbage collector, after the program had forgotten them."));
    }
    if let Some(each) = site.left_per_exited_child {
        page.line(&format!("  {each} left per child that exited."));
    }
    if !site.passed_on.is_empty() {
        let programs = site.passed_on.keys().take(MAX_PROGRAMS).map(|name| &**name).collect::<Vec<_>>().join(", ");
        page.line(&format!("  For lack of close-on-exec, copies leaked into {programs}."));
    }
    if site.ignored > 0 {
        page.line(&format!("  --ignore accepts {} of them.", number(site.ignored)));
    }
    // The evidence is about the site as it is now, and would seem to contradict what the child held.
    if site.held_at_exit.is_none() {
        page.line(&format!("  {}", evidence_text(&site.evidence)));
    }
    if site.older_alike > 0 && !matches!(site.evidence.reason, Reason::LikeOlder { .. }) {
        page.line("  The older ones are tied to this line only by having the same kind and place.");
    }
    if let Some(remedy) = site.remedy.and_then(remedy_text) {
        page.line(&format!("  {remedy}"));
    }
}

/// Writes a site as one line.
pub fn write_briefly(page: &mut Page<'_>, site: &Site) {
    let place = Attribution::of_site(site).map(|code| format!(", {}", origin(page.style, code, &more_lines(site))));
    page.labelled(label(site), &format!(" {}{}", title(site), place.unwrap_or_default()));
}

fn write_stacks(page: &mut Page<'_>, site: &Site) {
    for stack in site.stacks.iter().filter(|stack| !stack.frames.is_empty()) {
        let of = stack.counts.opened.map(|opened| format!(" of {}", number(opened))).unwrap_or_default();
        page.line(&format!("  Stack with {} open{of}:", number(stack.counts.open)));
        for frame in &stack.frames {
            page.line(&format!("    {}", page.style.frame(frame)));
        }
        if !stack.complete {
            page.line("    ...");
        }
    }
}

pub fn write_family(page: &mut Page<'_>, family: &Family) {
    let chain = family.chain.iter().map(|link| command(link)).collect::<Vec<_>>().join(" -> ");
    let pids = family.pids.iter().take(page.limit(MAX_PIDS)).map(ToString::to_string).collect::<Vec<_>>().join(" ");
    let more = if family.count as usize > page.limit(MAX_PIDS) { " ..." } else { "" };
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
    let sender = signal.frame.as_ref().map_or("The program".to_owned(), |frame| page.style.frame(frame));
    let name = &signal.name;
    let receiver = command(&signal.receiver);
    let (what, remedy) = match (signal.reached_orphan, signal.to_group) {
        (true, _) => (format!("{name}, which they survived"), "Follow it with SIGKILL."),
        (false, true) => (format!("{name} to a process group that they are not in"), "Signal their own group too."),
        (false, false) => (format!("{name} to `{receiver}` alone"), "Signal the process group."),
    };
    page.line(&format!("  {sender} sent {what}. {remedy}"));
    if let Some(line) = SourceLine::new(signal.frame.as_ref(), signal.source.as_ref()) {
        source_lines::write_source(page, line);
    }
    if let Some(dependency) = SourceLine::new(signal.dependency_frame.as_ref(), None) {
        source_lines::write_dependency(page, dependency, None);
    }
}
