//! The rule for a command that has run to its end, such as a test suite.
//!
//! A suite can leak hundreds of descriptors within milliseconds and then exit, which shows no repeated growth. So in a
//! finished run, it is enough that a process has left many behind.

use rustc_hash::FxHashSet;

use super::verdict::{Judgement, Share};
use crate::event::{Ending, Kind};
use crate::ledger::{Ledger, Member, Site, State, Subject};
use crate::report::{Reason, Verdict};

/// Test runners and connection pools leave a few dozen for the exit to close.
const MIN_LEFT_BEHIND: usize = 50;
/// This many from the application's own code are no alarm, but the report shows them and gives no all-clear.
const MIN_WORTH_SHOWING: usize = 5;

/// Makes a leak of what a process merely held, if it left too much of it behind.
pub fn revise(ledger: &Ledger, site: &Site, share: &Share<'_>, judgement: Judgement) -> Judgement {
    let may_be_left = match judgement.reason {
        Reason::Kept { .. } => true,
        Reason::Turnover { .. } => has_no_known_caller(ledger, site, &share.members),
        _ => false,
    };
    if !judgement.alarm && may_be_left && left_too_many(ledger, site, share) {
        Judgement { verdict: Verdict::Leak, alarm: true, reason: Reason::LeftAtExit }
    } else {
        judgement
    }
}

/// Whether `share`, which its process held when it exited, has several descriptors that the application may have
/// forgotten. A pool keeps its connections on purpose, and so does a watcher its watches.
pub fn left_several(ledger: &Ledger, site: &Site, share: &Share<'_>) -> bool {
    let suspects = share.members.iter().filter(|member| {
        let is_pooled = member.connection.is_some_and(|connection| connection.is_pooled);
        matches!(member.subject, Subject::Descriptor(_)) && !is_pooled && has_own_line(ledger, site, member)
    });
    has_finished(ledger) && suspects.count() >= MIN_WORTH_SHOWING && share.overdue().len() >= MIN_WORTH_SHOWING
}

/// Whether `share`, which its process held when it exited, is too much to have been left for the exit to close.
pub fn left_too_many(ledger: &Ledger, site: &Site, share: &Share<'_>) -> bool {
    let suspects = share.members.iter().filter(|member| !matches!(member.subject, Subject::Watch(_)));
    has_finished(ledger)
        && suspects.count() >= MIN_LEFT_BEHIND
        && (has_no_known_caller(ledger, site, &share.members)
            || (share.overdue().len() >= MIN_LEFT_BEHIND && !is_tool_reading_inputs(ledger, site, &share.members)))
}

/// Whether the program has dropped too many handles at `site`. It is chance how many of them the garbage collector has
/// closed before the exit, so those count together with the `open` ones, and with those that a child has left.
pub fn dropped_too_many(ledger: &Ledger, site: &Site, open: usize) -> bool {
    let left_by_child = site.departed.as_ref().map_or(0, |departed| departed.members.len());
    let dropped = site.collected.saturating_add((open + left_by_child) as u64);
    has_finished(ledger) && site.collected > 0 && dropped >= MIN_LEFT_BEHIND as u64
}

/// Whether a thread pool has opened all of `members` for callers that were missed, as in a process's first moments. One
/// stack then stands for every caller, so it is no excuse that it closes other files or has no line of the application.
fn has_no_known_caller(ledger: &Ledger, site: &Site, members: &[&Member]) -> bool {
    members.iter().all(|member| {
        let stack = ledger.sites.stack_of(&site.stacks[member.charge.stack]);
        stack.is_some_and(|stack| {
            stack.complete && stack.blamed().is_some_and(|frame| frame.runtime && !frame.is_script())
        })
    })
}

/// A target that was ended by a signal had no chance to close anything.
fn has_finished(ledger: &Ledger) -> bool {
    let mut targets = ledger.processes.targets().peekable();
    targets.peek().is_some()
        && targets.all(|target| matches!(target.state, State::Exited(_, Ending::Status(_) | Ending::Unknown)))
}

/// A linker holds each of its inputs once until it exits, and has no line of the application on its stacks.
fn is_tool_reading_inputs(ledger: &Ledger, site: &Site, members: &[&Member]) -> bool {
    let files = members.iter().filter_map(|member| match &member.subject {
        Subject::Descriptor(file) if file.kind == Kind::File => Some(&file.path),
        _ => None,
    });
    // A linker is often given one library several times.
    const MAX_OPENS_PER_FILE: usize = 4;
    !members.iter().any(|member| has_own_line(ledger, site, member))
        && files.collect::<FxHashSet<_>>().len() * MAX_OPENS_PER_FILE >= members.len()
}

fn has_own_line(ledger: &Ledger, site: &Site, member: &Member) -> bool {
    let stack = ledger.sites.stack_of(&site.stacks[member.charge.stack]);
    stack.and_then(|stack| stack.application_frame()).is_some_and(|frame| frame.line.is_some())
}
