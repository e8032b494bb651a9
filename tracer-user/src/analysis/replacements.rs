//! Finds the members that only took the place of others, so that a pool's renewal is not taken for a leak.
//!
//! If a pool was full before the attach, or was filled at another line, then the line that renews it shows nothing but
//! opens: the matching closes are charged elsewhere. So each such release excuses one open that happened at about the
//! same time and is of the same kind. A release counts only in its own process, so that a pool which drains in one
//! worker does not hide a leak in another.
//!
//! Lost events and dropped stacks do the same to any pool. They move its members to a site without a stack, and blur
//! when that happened, so after such a gap opens are excused by number and not by time.

use std::collections::{BTreeMap, VecDeque};

use super::bursts::PAUSE;
use super::directory_trees::MergedSite;
use super::shares::HolderMembers;
use crate::event::{Kind, Pid, Time};
use crate::ledger::{Ledger, Member, Site, Subject};

/// Takes the replacements out of the shares of each of `sites`, and counts them there.
pub fn remove(ledger: &Ledger, sites: &[MergedSite<'_>], shares_by_site: &mut [Vec<HolderMembers<'_>>]) {
    // Shares with the same holder and kind compete for the same releases.
    let mut competitors: BTreeMap<(Pid, Kind), Vec<(&Site, &mut HolderMembers<'_>)>> = BTreeMap::new();
    for (merged, shares) in sites.iter().zip(shares_by_site) {
        for share in shares {
            if let Some(newest) = share.members.last() {
                competitors.entry((newest.holder, newest.subject.kind())).or_default().push((merged.site(), share));
            }
        }
    }
    for ((holder, kind), mut shares) in competitors {
        let newest_members = shares.iter().filter_map(|(_, share)| share.members.last());
        let successors: Vec<&Subject> = newest_members.map(|member| &member.subject).collect();
        let mut releases = releases_elsewhere(ledger, holder, kind, &successors);
        // The site whose size fits the releases best goes first, since it is the pool and not a leak beside it.
        shares.sort_by_key(|(_, share)| share.members.len().abs_diff(releases.len()));
        for (_, share) in &mut shares {
            // An orphan replaces nothing, although its wrapper's own site releases a process at about the same time.
            let is_replacement = |member: &mut &Member| {
                !member.charge.is_adopted && take_release_near(&mut releases, member.charge.since)
            };
            share.replacements += share.members.extract_if(.., is_replacement).count();
        }
        if ledger.gaps.events_lost > 0 || ledger.gaps.stacks_dropped > 0 {
            let (with_stack, without_stack): (Vec<_>, Vec<_>) =
                shares.into_iter().partition(|(site, _)| has_stack(ledger, site));
            let unused = excuse_oldest(without_stack, shortfall(ledger, kind) + releases.len());
            excuse_oldest(with_stack, unused.min(releases.len()));
        }
    }
}

/// Removes up to `count` members from `shares`, in that order, and returns how much of `count` is left.
fn excuse_oldest(shares: Vec<(&Site, &mut HolderMembers<'_>)>, mut count: usize) -> usize {
    for (_, share) in shares {
        let excused = count.min(share.members.len());
        share.members.drain(..excused);
        share.replacements += excused;
        count -= excused;
    }
    count
}

fn has_stack(ledger: &Ledger, site: &Site) -> bool {
    site.stacks.iter().any(|counts| ledger.sites.stack_of(counts).is_some())
}

/// How far the sites of this kind that have a stack are below their peaks. So many members may have lost their stacks.
fn shortfall(ledger: &Ledger, kind: Kind) -> usize {
    let is_of_kind = |site: &&Site| site.last_subject.as_ref().is_some_and(|subject| subject.kind() == kind);
    let sites = ledger.sites.all().iter().filter(is_of_kind).filter(|site| has_stack(ledger, site));
    sites.map(|site| site.history.peak.saturating_sub(site.history.floor.len())).sum()
}

/// The sorted times of the releases that can excuse an open. They are those of members from before the trace, and
/// those of sites that have stopped opening and whose members resemble one of `successors`.
fn releases_elsewhere(ledger: &Ledger, holder: Pid, kind: Kind, successors: &[&Subject]) -> VecDeque<Time> {
    let of_older = ledger.releases_of_older(holder).filter(|&(released, _)| released == kind).map(|(_, at)| at);
    let has_successor = |subject: &Subject| successors.iter().any(|successor| successor.is_like(subject));
    let alike = ledger.sites.all().iter().filter(|site| site.last_subject.as_ref().is_some_and(has_successor));
    let of_draining_sites = alike.flat_map(|site| releases_while_draining(site, holder));
    let mut releases: Vec<Time> = of_older.chain(of_draining_sites).collect();
    releases.sort_unstable();
    releases.into()
}

/// When `holder` released members of `site` after the site had stopped opening.
fn releases_while_draining(site: &Site, holder: Pid) -> impl Iterator<Item = Time> {
    let of_holder = site.history.decline.iter().filter(move |release| release.holder.is_none_or(|pid| pid == holder));
    of_holder.map(|release| release.at).filter(|&at| at > site.last_opened + PAUSE)
}

/// Uses up the earliest release within `PAUSE` of `opened`, and returns whether there was one.
fn take_release_near(releases: &mut VecDeque<Time>, opened: Time) -> bool {
    let index = releases.partition_point(|&at| at + PAUSE < opened);
    releases.get(index).is_some_and(|&at| at <= opened + PAUSE) && releases.remove(index).is_some()
}
