//! Takes every site through the steps that lead to its entry in the report, and ranks the entries.
//!
//! The steps are: leave out what `--ignore` accepts, leave out the members that only replaced others, judge each process's
//! share and pick the worst, compare them with what is older than the trace, describe the site, and apply `--max-open`.
//! A site that is no alarm then goes to `exited_child.rs`.

use std::collections::BTreeMap;

use super::callers::Moment;
use super::directory_trees::MergedSite;
use super::fraction::Fraction;
use super::overrides::{AppliedOverrides, Filtered};
use super::piles::Piles;
use super::shares::HolderMembers;
use super::site_details::{JudgedSite, describe};
use super::verdict::{self, Judgement, Share, takes_much_of_limit};
use super::{exited_child, finished_run, ranking, replacements, shares};
use crate::event::{Pid, Resource};
use crate::ledger::{Ledger, Process, Site};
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
        let share_of = |of_holder: &HolderMembers<'a>| present_share(ledger, site, of_holder, &totals_held);
        // A pile belongs to one process, so it has a say in the choice of the holder but not about the service.
        let of_service = judge_service(&shares, |of_holder| verdict::judge(&share_of(of_holder)));
        let worst = worst_share(shares, |of_holder| {
            let share = share_of(of_holder);
            piles.tie_to_site(&share, verdict::judge(&share)).1
        });
        let holder = holder_of(ledger, &worst);
        let share = share_of(&worst);
        let mut judgement = verdict::judge(&share);
        if let Some(of_service) = of_service.filter(|of_service| of_service.verdict < judgement.verdict) {
            judgement = Judgement { alarm: of_service.alarm || judgement.alarm, ..of_service };
        }
        let has_exited = holder.as_ref().is_some_and(|holder| holder.exited);
        let left_several = has_exited && finished_run::left_several(ledger, site, &share);
        if has_exited {
            judgement = finished_run::revise(ledger, site, &share, judgement);
        }
        let (older_alike, judgement) = piles.tie_to_site(&share, judgement);
        let judged = JudgedSite { site, moment: Moment::Now, members: &sites[index].members, share, holder, judgement };
        let mut present = report::Site { older_alike, ..describe(ledger, judged) };
        present.notable |= left_several && !present.alarm;
        if finished_run::dropped_too_many(ledger, site, sites[index].members.len()) && !overrides.ignores_site(site) {
            present = report::Site { alarm: true, notable: false, ..present };
        }
        let present = overrides.revise(present, ignored_counts[index]);
        reported.push(exited_child::consider(ledger, site, present, overrides));
    }
    ranking::sort(&mut reported);
    reported
}

/// Adds to what a process has now all that the rules need to know about it.
fn present_share<'a>(
    ledger: &Ledger,
    site: &'a Site,
    of_holder: &HolderMembers<'a>,
    totals_held: &TotalsHeld,
) -> Share<'a> {
    let process = of_holder.holder.and_then(|pid| ledger.processes.get(pid));
    let end = process.filter(|process| process.is_target()).and_then(Process::exited_at).unwrap_or(ledger.now);
    Share {
        stacks: &site.stacks,
        history: &site.history,
        active: site.first_opened.max(ledger.start)..site.last_opened,
        caused_exhaustion: process.is_some_and(|process| {
            caused_exhaustion(ledger, process, site.resource, of_holder.members.len(), totals_held)
        }),
        members: of_holder.members.clone(),
        replacements: of_holder.replacements,
        observed: ledger.start.min(site.first_opened)..end,
        trace_start: ledger.start,
        limit: ledger.limit_on(site.resource, process.and_then(|process| process.descriptor_limit)),
    }
}

/// The worst share: alarms come first, then leaks, then growing ones. Among equals, the largest wins.
fn worst_share<'a>(
    mut shares: Vec<HolderMembers<'a>>,
    judge: impl Fn(&HolderMembers<'a>) -> Judgement,
) -> HolderMembers<'a> {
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
fn judge_service<'a>(
    shares: &[HolderMembers<'a>],
    judge: impl Fn(&HolderMembers<'a>) -> Judgement,
) -> Option<Judgement> {
    if shares.len() <= 1 {
        return None;
    }
    let judgement = judge(&HolderMembers::new(shares::growth_of_service(shares)));
    match judgement.verdict {
        Verdict::Leak => {
            Some(Judgement { reason: Reason::SpreadOverProcesses { processes: shares.len() as u64 }, ..judgement })
        }
        // Each process has a limit of its own, which the size of the whole says nothing about.
        Verdict::Growing => Some(Judgement { alarm: false, ..judgement }),
        Verdict::Held | Verdict::Steady | Verdict::Closed => None,
    }
}

fn holder_of(ledger: &Ledger, share: &HolderMembers<'_>) -> Option<Holder> {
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

    let limit = ledger.limit_on(resource, process.descriptor_limit);
    let table = ledger.table_of(process);
    let has_rush_passed = resource == Resource::Descriptor
        && table.zip(limit).is_some_and(|(table, limit)| !STILL_CROWDED.is_reached_by(table.entries.len(), limit));
    let total = totals.get(&(process.pid, resource)).copied().unwrap_or(0);
    let is_main_cause = !has_rush_passed && MAIN_PART.is_reached_by(count, total);
    process.exhausted.contains(&resource)
        && (is_main_cause || limit.is_some_and(|limit| takes_much_of_limit(count, limit)))
}
