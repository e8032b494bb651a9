//! Finds the members that only took the place of others.
//!
//! A pool that was full before the attach, or was filled at another line, shows nothing but opens
//! at the line that renews it. Each release that it makes excuses one of those opens.
//!
//! Lost events and dropped stacks do the same to any pool: they move its members to a site without a
//! stack, and blur when that happened.

use std::collections::{BTreeMap, VecDeque};

use super::bursts::PAUSE;
use super::trees::Group;
use crate::event::{Kind, Pid, Time};
use crate::ledger::{Ledger, Member, Site, Subject};

/// Takes the replacements out of each site's `shares`, and returns how many each had.
/// A share has one holder, and its oldest member first.
pub fn remove(ledger: &Ledger, groups: &[Group<'_>], shares: &mut [Vec<&Member>]) -> Vec<usize> {
    let mut rivals: BTreeMap<(Pid, Kind), Vec<usize>> = BTreeMap::new();
    for (site, share) in shares.iter().enumerate() {
        if let Some(member) = share.last() {
            rivals.entry((member.holder, member.subject.kind())).or_default().push(site);
        }
    }
    let mut removed = vec![0; shares.len()];
    for ((holder, kind), mut sites) in rivals {
        let mut releases = releases(ledger, holder, kind, |drained| {
            sites.iter().any(|&site| shares[site].last().is_some_and(|member| member.subject.is_like(drained)))
        });
        // The pool is the site that fits the releases best, and not a leak beside it.
        sites.sort_by_key(|&site| shares[site].len().abs_diff(releases.len()));
        for &site in &sites {
            let before = shares[site].len();
            shares[site].retain(|member| !take_near(&mut releases, member.charge.since));
            removed[site] = before - shares[site].len();
        }
        if ledger.gaps.events_lost + ledger.gaps.stacks_dropped == 0 {
            continue;
        }
        let (named, nameless): (Vec<_>, Vec<_>) = sites.iter().partition(|&&it| has_stack(ledger, groups[it].site()));
        let mut excuse = |sites: &[usize], mut count: usize| {
            for &site in sites {
                let excused = count.min(shares[site].len());
                shares[site].drain(..excused);
                (removed[site], count) = (removed[site] + excused, count - excused);
            }
            count
        };
        let unused = excuse(&nameless, shortfall(ledger, kind) + releases.len());
        excuse(&named, unused.min(releases.len()));
    }
    removed
}

fn has_stack(ledger: &Ledger, site: &Site) -> bool {
    site.stacks.iter().any(|counts| ledger.sites.stack_of(counts).is_some())
}

/// How far the sites of this kind that have a stack are below their peaks.
fn shortfall(ledger: &Ledger, kind: Kind) -> usize {
    let is_of_kind = |site: &&Site| site.last_subject.as_ref().is_some_and(|subject| subject.kind() == kind);
    let sites = ledger.sites.all().iter().filter(is_of_kind).filter(|site| has_stack(ledger, site));
    sites.map(|site| site.history.peak - site.history.floor.len()).sum()
}

/// Sorted.
fn releases(ledger: &Ledger, holder: Pid, kind: Kind, has_successor: impl Fn(&Subject) -> bool) -> VecDeque<Time> {
    let older = ledger.releases_of_older(holder).filter(|release| release.0 == kind).map(|release| release.1);
    let draining = ledger
        .sites
        .all()
        .iter()
        .filter(|site| site.last_subject.as_ref().is_some_and(&has_successor))
        .flat_map(|site| site.history.decline.iter().copied().filter(|&at| at > site.last_opened + PAUSE));
    let mut releases: Vec<Time> = older.chain(draining).collect();
    releases.sort_unstable();
    releases.into()
}

fn take_near(releases: &mut VecDeque<Time>, opened: Time) -> bool {
    let index = releases.partition_point(|&at| at + PAUSE < opened);
    releases.get(index).is_some_and(|&at| at <= opened + PAUSE) && releases.remove(index).is_some()
}
