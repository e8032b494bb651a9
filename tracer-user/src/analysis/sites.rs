//! Takes every site through the steps that lead to its entry in the report, and ranks the entries.
//!
//! The steps are: leave out what `--ignore` accepts, leave out the members that only replaced others, judge each process's
//! share and pick the worst, compare them with what is older than the trace, describe the site, and apply `--max-open`.
//! A child's exit closes its descriptors and so hides its leak, so a site that is no alarm now is judged once more as
//! it was at that exit.

use std::collections::BTreeMap;

use super::bursts::PAUSE;
use super::callers::Moment;
use super::directory_trees::MergedSite;
use super::fraction::Fraction;
use super::overrides::{AppliedOverrides, Filtered};
use super::piles::Piles;
use super::shares::HeldShare;
use super::site_details::{JudgedSite, describe};
use super::verdict::{self, Judgement, Share, takes_much_of_limit};
use super::{finished_run, ranking, replacements, shares};
use crate::event::{Pid, Resource};
use crate::ledger::{Departed, History, Ledger, Process, Site};
use crate::report::{self, Holder, Reason, Verdict};

/// How many members each process has of each resource, at all sites together.
type TotalsHeld = BTreeMap<(Pid, Resource), usize>;

pub fn report<'a>(
    ledger: &Ledger,
    sites: &'a [MergedSite<'_>],
    piles: &Piles<'_>,
    overrides: &AppliedOverrides<'_>,
) -> Vec<report::Site> {
    let mut totals_held = TotalsHeld::new();
    for member in sites.iter().flat_map(|merged| &merged.members) {
        *totals_held.entry((member.holder, member.subject.resource())).or_default() += 1;
    }
    let mut shares_by_site = Vec::new();
    let mut ignored_counts = Vec::new();
    for merged in sites {
        let Filtered { to_judge, ignored } = overrides.filter(merged.site(), &merged.members);
        shares_by_site.push(shares::by_holder(to_judge));
        ignored_counts.push(ignored);
    }
    replacements::remove(ledger, sites, &mut shares_by_site);

    let mut reported = Vec::new();
    for (index, shares) in shares_by_site.into_iter().enumerate() {
        let site = sites[index].site();
        let share_of = |held: &HeldShare<'a>| present_share(ledger, site, held, &totals_held);
        // A pile belongs to one process, so it has a say in the choice of the holder but not about the service.
        let of_service = judge_service(&shares, |held| verdict::judge(&share_of(held)));
        let worst = worst_share(shares, |held| {
            let share = share_of(held);
            piles.tie_to_site(&share, verdict::judge(&share)).1
        });
        let holder = holder_of(ledger, &worst);
        let share = share_of(&worst);
        let mut judgement = verdict::judge(&share);
        if let Some(of_service) = of_service.filter(|of_service| of_service.verdict < judgement.verdict) {
            judgement = Judgement { alarm: of_service.alarm || judgement.alarm, ..of_service };
        }
        if holder.as_ref().is_some_and(|holder| holder.exited) {
            judgement = judge_finished_run(ledger, site, &share, judgement);
        }
        let (older_alike, judgement) = piles.tie_to_site(&share, judgement);
        let judged = JudgedSite { site, moment: Moment::Now, members: &sites[index].members, share, holder, judgement };
        let mut present = report::Site { older_alike, ..describe(ledger, judged) };
        if finished_run::dropped_too_many(ledger, site, sites[index].members.len()) && !overrides.ignores_site(site) {
            present = report::Site { alarm: true, notable: false, ..present };
        }
        let present = overrides.revise(present, ignored_counts[index]);
        reported.push(consider_exited_child(ledger, site, present, overrides));
    }
    ranking::sort(&mut reported);
    reported
}

/// Adds to what a process has now all that the rules need to know about it.
fn present_share<'a>(ledger: &Ledger, site: &'a Site, held: &HeldShare<'a>, totals_held: &TotalsHeld) -> Share<'a> {
    let process = held.holder.and_then(|pid| ledger.processes.get(pid));
    let end = process.filter(|process| process.is_target()).and_then(Process::exited_at).unwrap_or(ledger.now);
    Share {
        stacks: &site.stacks,
        history: &site.history,
        active: site.first_opened.max(ledger.start)..site.last_opened,
        caused_exhaustion: process
            .is_some_and(|process| caused_exhaustion(ledger, process, site.resource, held.members.len(), totals_held)),
        members: held.members.clone(),
        replacements: held.replacements,
        observed: ledger.start.min(site.first_opened)..end,
        trace_start: ledger.start,
        limit: limit(ledger, site.resource, process.and_then(|process| process.descriptor_limit)),
    }
}

/// The worst share: alarms come first, then leaks, then growing ones. Among equals, the largest wins.
fn worst_share<'a>(mut shares: Vec<HeldShare<'a>>, judge: impl Fn(&HeldShare<'a>) -> Judgement) -> HeldShare<'a> {
    if shares.len() <= 1 {
        return shares.pop().unwrap_or_default();
    }
    let worst = shares.into_iter().min_by_key(|share| {
        let judgement = judge(share);
        (!judgement.alarm, judgement.verdict.min(Verdict::Held))
    });
    worst.unwrap_or_default()
}

/// The verdict on all the holders together, if they are leaking or growing.
fn judge_service<'a>(shares: &[HeldShare<'a>], judge: impl Fn(&HeldShare<'a>) -> Judgement) -> Option<Judgement> {
    if shares.len() <= 1 {
        return None;
    }
    let judgement = judge(&HeldShare::new(shares::growth_of_service(shares)));
    match judgement.verdict {
        Verdict::Leak => {
            Some(Judgement { reason: Reason::SpreadOverProcesses { processes: shares.len() as u64 }, ..judgement })
        }
        // Each process has a limit of its own, which the size of the whole says nothing about.
        Verdict::Growing => Some(Judgement { alarm: false, ..judgement }),
        Verdict::Held | Verdict::Steady | Verdict::Closed => None,
    }
}

/// Makes a leak of what a process merely held, if it left too much of it behind in a run that has finished.
fn judge_finished_run(ledger: &Ledger, site: &Site, share: &Share<'_>, judgement: Judgement) -> Judgement {
    let may_be_left = match judgement.reason {
        Reason::Kept { .. } => true,
        Reason::Turnover { .. } => finished_run::has_no_known_caller(ledger, site, &share.members),
        _ => false,
    };
    if !judgement.alarm && may_be_left && finished_run::left_too_many(ledger, site, share) {
        Judgement { verdict: Verdict::Leak, alarm: true, reason: Reason::LeftAtExit }
    } else {
        judgement
    }
}

/// The system's limit on `resource`, for a process that has this `descriptor_limit`.
fn limit(ledger: &Ledger, resource: Resource, descriptor_limit: Option<u64>) -> Option<u64> {
    match resource {
        Resource::Descriptor => descriptor_limit,
        Resource::Watch => ledger.watch_limit,
        Resource::Process => None,
    }
}

fn holder_of(ledger: &Ledger, share: &HeldShare<'_>) -> Option<Holder> {
    let pid = share.holder?;
    let process = ledger.processes.get(pid);
    Some(Holder {
        pid,
        command: process.map(|process| process.command.clone()).unwrap_or_default(),
        open: (share.members.len() + share.replacements) as u64,
        exited: process.is_none_or(|process| process.exited_at().is_some()),
    })
}

/// Whether `process` was refused more of `resource`, and a site at which it has `count` members is the cause.
fn caused_exhaustion(
    ledger: &Ledger,
    process: &Process,
    resource: Resource,
    count: usize,
    totals: &TotalsHeld,
) -> bool {
    /// A table that has emptied to below this was filled by a rush that has passed, and not by what is left.
    const STILL_CROWDED: Fraction = Fraction(1, 2);
    /// A site with this much of all that the process has acquired is the main cause.
    const MAIN_PART: Fraction = Fraction(1, 2);

    let limit = limit(ledger, resource, process.descriptor_limit);
    let table = ledger.table_of(process);
    let has_rush_passed = resource == Resource::Descriptor
        && table.zip(limit).is_some_and(|(table, limit)| !STILL_CROWDED.is_reached_by(table.entries.len(), limit));
    let total = totals.get(&(process.pid, resource)).copied().unwrap_or(0);
    let is_main_cause = !has_rush_passed && MAIN_PART.is_reached_by(count, total);
    process.exhausted.contains(&resource)
        && (is_main_cause || limit.is_some_and(|limit| takes_much_of_limit(count, limit)))
}

/// Chooses between the site as it is at `present`, and as it was when a child exited with an alarm's worth of members.
fn consider_exited_child(
    ledger: &Ledger,
    site: &Site,
    present: report::Site,
    overrides: &AppliedOverrides<'_>,
) -> report::Site {
    let Some(departed) = site.departed.as_ref().filter(|_| !present.alarm) else { return present };
    let Some(AlarmAtExit { at_exit, left_too_many }) = alarm_at_exit(ledger, site, departed, overrides) else {
        return present;
    };
    if overrides.has_max_open() || left_too_many || !is_excused_by_exit(ledger, departed) {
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

struct AlarmAtExit {
    at_exit: report::Site,
    /// The child left more than a finished run may, so its exit is no excuse.
    left_too_many: bool,
}

/// The site as it was when a child exited, if it was an alarm then.
fn alarm_at_exit(
    ledger: &Ledger,
    site: &Site,
    departed: &Departed,
    overrides: &AppliedOverrides<'_>,
) -> Option<AlarmAtExit> {
    let Filtered { to_judge, ignored } = overrides.filter(site, &departed.members);
    let members = shares::by_holder(to_judge).into_iter().next()?.members;
    let history = History::of_rises(members.iter().map(|member| member.charge.since));
    let limit = limit(ledger, site.resource, departed.descriptor_limit);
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
    let judgement = judge_finished_run(ledger, site, &share, verdict::judge(&share));
    if !judgement.alarm && !overrides.has_max_open() {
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
    at_exit.alarm.then_some(AlarmAtExit { at_exit, left_too_many })
}
