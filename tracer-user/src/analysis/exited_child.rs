//! Judges a site once more, as it was when a child exited.
//!
//! A child's exit closes its descriptors, and so hides its leak from the rules that look at what is open now.

use super::bursts::PAUSE;
use super::callers::Moment;
use super::fraction::Fraction;
use super::overrides::{AppliedOverrides, Filtered};
use super::site_details::{JudgedSite, describe};
use super::verdict::{self, Share, takes_much_of_limit};
use super::{finished_run, shares};
use crate::ledger::{Departed, History, Ledger, Site};
use crate::report::{self, Holder};

/// Chooses between the site as it is at `present`, and as it was at the exit of the child that held most there.
pub fn consider(ledger: &Ledger, site: &Site, present: report::Site, overrides: &AppliedOverrides<'_>) -> report::Site {
    let Some(departed) = site.departed.as_ref().filter(|_| !present.alarm) else { return present };
    let Some(JudgedAtExit { at_exit, left_too_many }) = judge_at_exit(ledger, site, departed, overrides) else {
        return present;
    };
    if at_exit.alarm && (overrides.has_max_open() || left_too_many || !is_excused_by_exit(ledger, departed)) {
        at_exit
    } else {
        report::Site { notable: true, held_at_exit: at_exit.holder, ..present }
    }
}

/// A short-lived child may leave its descriptors for its exit to close. That does not excuse a child that ran out of
/// them, crashed, or was the real program behind a wrapper, nor a target that has restarted.
fn is_excused_by_exit(ledger: &Ledger, departed: &Departed) -> bool {
    /// A child that lives for this much of the trace is taken to be the real program.
    const MUCH_OF_TRACE: Fraction = Fraction(1, 2);
    let lived = departed.lived.end.saturating_sub(departed.lived.start);
    let was_real_program = MUCH_OF_TRACE.is_reached_by(lived, ledger.length()) && lived >= PAUSE;
    !(departed.was_target || departed.was_exhausted || departed.crashed || was_real_program)
}

struct JudgedAtExit {
    at_exit: report::Site,
    /// The child left more than a finished run may, so its exit is no excuse.
    left_too_many: bool,
}

/// The site as it was when a child exited. It is None unless that is an alarm, or `finished_run::left_several` holds.
fn judge_at_exit(
    ledger: &Ledger,
    site: &Site,
    departed: &Departed,
    overrides: &AppliedOverrides<'_>,
) -> Option<JudgedAtExit> {
    let Filtered { to_judge, ignored } = overrides.filter(site, &departed.members);
    let members = shares::by_holder(to_judge).into_iter().next()?.members;
    let history = History::of_rises(members.iter().map(|member| member.charge.since));
    let limit = ledger.limit_on(site.resource, departed.descriptor_limit);
    let holder = Holder {
        pid: members.first()?.holder,
        command: departed.command.clone(),
        open: members.len() as u64,
        exited: true,
    };
    let share = Share {
        stacks: &site.stacks,
        history: &history,
        active: site.first_opened..site.last_opened,
        caused_exhaustion: departed.was_exhausted
            && limit.is_none_or(|limit| takes_much_of_limit(members.len(), limit)),
        members,
        replacements: 0,
        observed: departed.lived.clone(),
        trace_start: ledger.start,
        limit,
    };
    let left_too_many = finished_run::left_too_many(ledger, site, &share);
    // If `--ignore` accepts every member, they are all still judged, but none is worth showing.
    let left_several = ignored < departed.members.len() as u64 && finished_run::left_several(ledger, site, &share);
    let judgement = finished_run::revise(ledger, site, &share, verdict::judge(&share));
    if !judgement.alarm && !left_several && !overrides.has_max_open() {
        return None;
    }
    let judged = JudgedSite {
        site,
        moment: Moment::ChildExit,
        members: &departed.members,
        share,
        holder: Some(holder),
        judgement,
    };
    let at_exit = overrides.revise(describe(ledger, judged), ignored);
    (at_exit.alarm || left_several).then_some(JudgedAtExit { at_exit, left_too_many })
}
