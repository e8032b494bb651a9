//! Writes the failed calls: the serious ones as `FAILED` blocks, and the others as one line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::page::Page;
use super::source_lines;
use crate::event::{Frame, is_out_of_terminals};
use crate::output::attribution::Attribution;
use crate::output::numbers::{counted, number};
use crate::output::phrases::owner;
use crate::output::style::Style;
use crate::report::{Failure, Report, total};

/// `--all` lifts this limit.
const MAX_SERIOUS: usize = 3;
/// The line for the others names this many of the most frequent errors.
const MAX_ERRORS: usize = 3;

pub fn write_serious(page: &mut Page<'_>, report: &Report) {
    for failure in report.failures.iter().filter(|failure| failure.serious).take(page.limit(MAX_SERIOUS)) {
        write(page, failure);
    }
}

/// Writes what `write_serious` leaves out. Programs look for missing files all the time, so that gets only one line.
pub fn write_others(page: &mut Page<'_>, report: &Report) {
    let shown = report.failures.iter().filter(|failure| failure.serious).take(page.limit(MAX_SERIOUS)).count();
    let others = &report.failures[shown..];
    if page.style.all {
        for failure in others {
            write(page, failure);
        }
        return;
    }
    let all_calls = total(others.iter().map(|failure| failure.count));
    if all_calls == 0 {
        return;
    }
    let mut by_error: BTreeMap<&str, u64> = BTreeMap::new();
    for failure in others {
        let count = by_error.entry(&failure.errno).or_default();
        *count = count.saturating_add(failure.count);
    }
    let mut by_error: Vec<_> = by_error.into_iter().collect();
    by_error.sort_by_key(|&(_, count)| Reverse(count));
    let errors: Vec<_> =
        by_error.iter().take(MAX_ERRORS).map(|&(errno, count)| format!("{} {errno}", number(count))).collect();
    let more = if by_error.len() > MAX_ERRORS { ", ..." } else { "" };
    let calls = counted(all_calls, "failed call");
    page.line(&format!("{calls} not shown: {}{more} (--all shows them).", errors.join(", ")));
}

fn write(page: &mut Page<'_>, failure: &Failure) {
    let meaning = match &*failure.errno {
        "EBADF" if &*failure.call == "spawn" => ": a descriptor's number is too high to pass on",
        "EBADF" if failure.serious => ": closed twice",
        "EMFILE" => ": too many open files",
        "ENFILE" => ": too many open files in the whole system",
        errno if is_out_of_terminals(failure.path.as_deref(), errno) => ": out of terminals",
        "ENOSPC" if failure.serious => ": out of inotify watches",
        "EAGAIN" if failure.serious => ": too many processes",
        _ => "",
    };
    page.paragraph();
    page.labelled(
        "FAILED",
        &format!(" {}, {}{meaning} ({})", failure.call, counted(failure.count, "time"), failure.errno),
    );
    if failure.by_collector {
        page.line("  by the garbage collector, for an object that still had the descriptor's number");
    } else {
        source_lines::write(page, Attribution::of_failure(failure));
    }
    write_closed_descriptor(page, failure);
    if failure.older_alike > 0 {
        let older = number(failure.older_alike);
        page.line(&match &failure.path {
            Some(path) => {
                format!("  It asks for {}, and {older} like that were open before the trace.", page.style.path(path))
            }
            None => format!("  It asks for the kind of descriptor of which {older} were open before the trace."),
        });
        page.line("  That rests on likeness. A caller that asks for something else is probably a bystander.");
    }
    if let Some(path) = failure.path.as_ref().filter(|_| !failure.serious) {
        page.line(&format!("  last for {}", page.style.path(path)));
    }
}

/// Says what is known of a descriptor that was closed twice: who closed it first, who opened it, and what it was.
fn write_closed_descriptor(page: &mut Page<'_>, failure: &Failure) {
    let style = page.style;
    if failure.first_close_by_collector {
        page.line("  first closed by the garbage collector");
    } else if let Some(blamed) = &failure.first_close {
        let nearest = failure.first_close_application_frame.as_ref().unwrap_or(blamed);
        let through = owner(blamed).filter(|_| nearest != blamed).map(|owner| format!("    through {owner}"));
        page.line(&format!("  first closed by {}{}", with_owner(style, nearest), through.unwrap_or_default()));
    }
    if let Some(opener) = &failure.opened_by {
        page.line(&format!("  opened by {}", with_owner(style, opener)));
    }
    if let Some(target) = &failure.target {
        page.line(&format!("  last for {}", style.path(target)));
    }
    if failure.number_was_reused {
        page.line(
            "  Other code used that number too, so the first close and the opener may be an innocent later user's.",
        );
    }
}

/// Gives the frame, and whose code it is unless it is the application's.
fn with_owner(style: &Style, frame: &Frame) -> String {
    let owner = owner(frame).map(|owner| format!("    in {owner}")).unwrap_or_default();
    format!("{}{owner}", style.frame(frame))
}
