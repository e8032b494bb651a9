//! Writes the short sections of the text report that sum up over all sites or all processes.

use std::cmp::Reverse;

use super::page::Page;
use crate::event::Resource;
use crate::output::attribution::Attribution;
use crate::output::numbers::{counted, number, seconds};
use crate::output::phrases::{self, Verbs};
use crate::report::{Counts, Report, Site, total};

/// `--all` lifts this limit.
const MAX_SITES_SINCE_MARK: usize = 8;

/// Says that nothing is an alarm, and how much activity that statement rests on.
pub fn write_no_alarm(page: &mut Page<'_>, report: &Report) {
    let resources = [Resource::Descriptor, Resource::Watch, Resource::Process];
    let clauses: Vec<String> = resources.into_iter().filter_map(|resource| activity(report, resource)).collect();
    let activity = clauses.join(", ");
    page.paragraph();
    if !report.is_all_clear() {
        let reason = if report.has_reached_limit() { "a limit was reached" } else { "see below" };
        let activity = if activity.is_empty() { activity } else { format!(": {activity}") };
        page.labelled("No alarm,", &format!("but {reason}{activity}."));
    } else if !activity.is_empty() {
        page.labelled("No leak found:", &format!("{activity}."));
    } else if &*report.backend == "poll" {
        // Polling misses what is open only briefly, so it cannot claim that nothing was opened.
        page.labelled("No leak found:", "nothing new is open.");
    } else {
        page.labelled("No leak found,", "but nothing was opened either. Reproduce the bug while fdtrace runs.");
    }
}

/// Gives a clause such as `12 descriptors opened and 12 closed`, or None if the resource has no site.
fn activity(report: &Report, resource: Resource) -> Option<String> {
    let sites = report.sites.iter().filter(|site| site.resource == resource);
    let older = total(sites.clone().map(|site| site.open_before_trace));
    let counts = sites.map(|site| site.counts).reduce(Counts::plus)?;
    let noun = phrases::noun(resource);
    let Verbs { acquired, released } = phrases::verbs(resource);
    Some(match counts.opened.zip(counts.closed) {
        Some((opened, closed)) => format!("{} {acquired} and {} {released}", counted(opened, noun), number(closed)),
        None => format!("{} left", counted(counts.open.saturating_sub(older), &format!("new {noun}"))),
    })
}

pub fn write_since_mark(page: &mut Page<'_>, report: &Report) {
    let Some(mark) = report.mark else { return };
    let sites = report.sites.iter().filter_map(|site| Some((site, site.since_mark.as_ref()?)));
    let mut sites: Vec<_> = sites.filter(|(_, new)| new.open > 0).collect();
    sites.sort_by_key(|(_, new)| Reverse(new.open));
    let open = total(sites.iter().map(|(_, new)| new.open));
    page.paragraph();
    page.labelled("MARK", &format!(" {} left open since the mark at {}", number(open), seconds(mark)));
    for (site, new) in sites.into_iter().take(page.limit(MAX_SITES_SINCE_MARK)) {
        let origin = match Attribution::since_mark(site) {
            Some(code) => phrases::origin(page.style, code, ""),
            None => format!("at {}", phrases::place(page.style, site)),
        };
        page.line(&format!("  {}, {origin}", phrases::kinds(&new.holdings)));
    }
}

pub fn write_ignored(page: &mut Page<'_>, report: &Report) {
    let ignored: Vec<u64> = report.sites.iter().map(|site| site.ignored).filter(|&count| count > 0).collect();
    if !ignored.is_empty() {
        let sites = counted(ignored.len(), "site");
        page.line(&format!("--ignore accepts {} left open at {sites}.", number(total(ignored))));
    }
}

/// Counts the sites that are not shown, by verdict.
pub fn write_hidden_sites(page: &mut Page<'_>, hidden: &[Site]) {
    if hidden.is_empty() {
        return;
    }
    let mut verdicts: Vec<_> = hidden.iter().map(|site| site.verdict).collect();
    verdicts.sort_unstable();
    let counts: Vec<String> = verdicts
        .chunk_by(PartialEq::eq)
        .map(|same| format!("{} {}", number(same.len()), phrases::verdict_word(same[0]).to_lowercase()))
        .collect();
    page.line(&format!("{} not shown: {} (--all shows them).", counted(hidden.len(), "site"), counts.join(", ")));
}
