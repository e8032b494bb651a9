//! Finds the members that only took the place of others.
//!
//! A pool that was full before the attach, or was filled at another line, shows nothing but opens
//! at the line that renews it. Each release that it makes excuses one of those opens.

use std::collections::{BTreeMap, VecDeque};

use super::bursts::PAUSE;
use crate::event::{Pid, Time};
use crate::ledger::{Ledger, Member, Subject};

/// Takes the replacements out of each site's `shares`, and returns how many each had.
/// A share has one holder, and its oldest member first.
pub fn remove(ledger: &Ledger, shares: &mut [Vec<&Member>]) -> Vec<usize> {
    let mut rivals: BTreeMap<(Pid, &str), Vec<usize>> = BTreeMap::new();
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
        for site in sites {
            let before = shares[site].len();
            shares[site].retain(|member| !take_near(&mut releases, member.charge.since));
            removed[site] = before - shares[site].len();
        }
    }
    removed
}

/// Sorted.
fn releases(ledger: &Ledger, holder: Pid, kind: &str, has_successor: impl Fn(&Subject) -> bool) -> VecDeque<Time> {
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
