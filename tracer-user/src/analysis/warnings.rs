//! Decides which warnings a report needs: the gaps in the trace, and what is missing from the sites that it shows.

use super::missing_lines;
use crate::event::{Frame, Gap, Language, UnwindFailure};
use crate::ledger::Ledger;
use crate::report::{AsyncStacks, Referent, ReferentKind, Site, Warning};

pub fn list(ledger: &Ledger, sites: &[Site]) -> Vec<Warning> {
    // A flaw in a site that the reader does not see is not worth a warning.
    let shown: Vec<&Site> = sites.iter().filter(|site| site.needs_attention()).collect();
    let mut warnings = of_gaps(ledger);
    warnings.extend(missing_lines::explain(ledger, &shown, is_ebpf(ledger)));
    warnings.extend(of_hidden_callers(ledger, &shown));
    warnings.extend(of_doubtful_frames(&shown));
    if !is_ebpf(ledger) && shown.iter().any(|site| may_hold_pooled_connections(site) && !are_users_seen(ledger, site)) {
        warnings.push(Warning::ConnectionsMayBePooled);
    }
    warnings.extend(of_incomplete_stacks(&shown));
    warnings
}

fn is_ebpf(ledger: &Ledger) -> bool {
    &*ledger.backend == "ebpf"
}

fn blamed_frames<'a>(sites: &[&'a Site]) -> impl Iterator<Item = &'a Frame> {
    sites.iter().filter_map(|site| site.frame.as_ref())
}

fn of_gaps(ledger: &Ledger) -> Vec<Warning> {
    let gaps = &ledger.gaps;
    let larger_ring_helps = is_ebpf(ledger);
    let mut warnings = Vec::new();
    if gaps.events_lost > 0 {
        warnings.push(Warning::EventsLost { count: gaps.events_lost, larger_ring_helps });
    }
    if gaps.stacks_dropped > 0 {
        warnings.push(Warning::StacksDropped { count: gaps.stacks_dropped, larger_ring_helps });
    }
    if gaps.foreign_calls > 0 {
        warnings.push(Warning::ForeignCalls { count: gaps.foreign_calls });
    }
    if gaps.processes_not_followed > 0 {
        warnings.push(Warning::ProcessesNotFollowed { count: gaps.processes_not_followed });
    }
    if gaps.faults > 0 {
        warnings.push(Warning::Faults { count: gaps.faults });
    }
    if gaps.corrected_descriptors > 0 {
        warnings.push(Warning::DescriptorsCorrected { count: gaps.corrected_descriptors });
    }
    warnings.extend(gaps.notes.iter().cloned().map(Warning::from));
    warnings
}

/// A pool dials for one caller and lends the connection to the next, so the line that leads such a site may be innocent.
fn may_hold_pooled_connections(site: &Site) -> bool {
    let is_outgoing = |referent: &Referent| referent.kind == ReferentKind::Peer && referent.name.starts_with("tcp to ");
    site.alarm
        && site.package.is_some()
        && site.application_frame.is_some()
        && site.holdings.referents.iter().any(is_outgoing)
}

/// The eBPF probes and the Node hook see who uses a connection, and then each site says what they saw.
fn are_users_seen(ledger: &Ledger, site: &Site) -> bool {
    let holder = site.holder.as_ref().and_then(|holder| ledger.processes.get(holder.pid));
    let table = holder.and_then(|holder| ledger.table_of(holder));
    table.is_some_and(|table| table.entries.values().any(|entry| entry.connection.is_some()))
}

/// Whether a leak in a Node library has no line of the application at all, as when the library has put its work off.
fn ends_in_library(site: &Site) -> bool {
    let is_javascript = site.frame.as_ref().is_some_and(|frame| frame.language == Language::JavaScript);
    site.alarm && is_javascript && site.package.is_some() && site.application_frame.is_none()
}

fn of_hidden_callers(ledger: &Ledger, shown: &[&Site]) -> Vec<Warning> {
    let is_hidden_in = |language| {
        let is_in_language = |frame: &Frame| frame.language == language;
        let is_hidden = |site: &Site| site.caller_hidden || site.connections.grouped_by_peer || ends_in_library(site);
        shown.iter().any(|site| is_hidden(site) && site.frame.as_ref().is_some_and(is_in_language))
    };
    let mut warnings = Vec::new();
    if is_hidden_in(Language::Python) {
        warnings.push(Warning::PythonCallerHidden);
    }
    if is_hidden_in(Language::Java) {
        warnings.push(Warning::JavaCallerHidden);
    }
    if is_hidden_in(Language::JavaScript) {
        let lacks_watchpoints = ledger.gaps.notes.iter().any(|gap| {
            matches!(gap, Gap::WatchpointsUnsupported | Gap::WatchpointRefused { .. } | Gap::AsyncIdsNotFound { .. })
        });
        let async_stacks = if !is_ebpf(ledger) || (lacks_watchpoints && !ledger.has_async_stacks) {
            AsyncStacks::Unavailable
        } else if ledger.has_async_stacks {
            AsyncStacks::On
        } else {
            AsyncStacks::Off
        };
        warnings.push(Warning::JavascriptCallerHidden { async_stacks });
    }
    warnings
}

fn of_doubtful_frames(shown: &[&Site]) -> Vec<Warning> {
    let is_unread_in = |language| blamed_frames(shown).any(|frame| frame.is_unread() && frame.language == language);
    let mut warnings = Vec::new();
    if is_unread_in(Language::JavaScript) {
        warnings.push(Warning::JavascriptFramesUnread);
    }
    if is_unread_in(Language::Python) {
        warnings.push(Warning::PythonFramesUnread);
    }
    if is_unread_in(Language::Java) {
        warnings.push(Warning::JavaFramesUnread);
    }
    if blamed_frames(shown).any(|frame| frame.runtime && !frame.is_script()) {
        warnings.push(Warning::OnlyRuntimeOnStack);
    }
    // A listener is always approximate, and has a caveat of its own.
    let on_stack = shown.iter().filter(|site| !site.application_is_listener);
    let application_frames = on_stack.filter_map(|site| site.application_frame.as_ref());
    if blamed_frames(shown).chain(application_frames).any(|frame| frame.approximate && frame.line.is_some()) {
        warnings.push(Warning::ApproximateLine);
    }
    warnings
}

fn of_incomplete_stacks(shown: &[&Site]) -> impl Iterator<Item = Warning> {
    let stacks = shown.iter().flat_map(|site| &site.stacks);
    let (parked, others): (Vec<_>, Vec<_>) = stacks
        .filter(|stack| stack.counts.open > 0 && !stack.complete && !stack.frames.is_empty())
        .partition(|stack| stack.unwind_failure == Some(UnwindFailure::VirtualThreadParked));
    let of_parked = (!parked.is_empty()).then_some(Warning::VirtualThreadsParked { count: parked.len() as u64 });
    let of_others = (!others.is_empty()).then_some(Warning::StacksIncomplete { count: others.len() as u64 });
    of_parked.into_iter().chain(of_others)
}
