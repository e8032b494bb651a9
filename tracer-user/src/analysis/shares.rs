//! Divides a site's members among the processes that hold them.
//!
//! Each process is judged on its own, so that one which holds many for good does not hide another that leaks. The
//! service is also judged as a whole, because a leak that is spread over its workers may be slow in each of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::bursts;
use crate::event::{Pid, Text, Time};
use crate::ledger::{Member, Subject};

/// The members of one site that one process holds. `verdict::Share` adds to them what the rules need to know.
#[derive(Default)]
pub struct HolderMembers<'a> {
    /// This is None if nothing is open.
    pub holder: Option<Pid>,
    /// The oldest comes first.
    pub members: Vec<&'a Member>,
    /// How many members have been left out, because they only replaced others.
    pub replacements: usize,
}

impl<'a> HolderMembers<'a> {
    pub fn new(members: Vec<&'a Member>) -> Self {
        Self { holder: members.last().map(|member| member.holder), members, replacements: 0 }
    }
}

/// Gives each holder's share. The largest share comes first, and it includes all orphans.
pub fn by_holder(mut members: Vec<&Member>) -> Vec<HolderMembers<'_>> {
    members.sort_by_key(|member| member.charge.since);
    let mut counts: BTreeMap<Pid, usize> = BTreeMap::new();
    for member in &members {
        *counts.entry(member.holder).or_default() += 1;
    }
    let Some((largest, _)) = counts.into_iter().max_by_key(|&(pid, count)| (count, Reverse(pid))) else {
        return Vec::new();
    };
    let mut shares: BTreeMap<Pid, Vec<&Member>> = BTreeMap::new();
    for member in members {
        let is_orphan = matches!(member.subject, Subject::Process { is_orphan: true, .. });
        shares.entry(if is_orphan { largest } else { member.holder }).or_default().push(member);
    }
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by_key(|(pid, share)| (*pid != largest, Reverse(share.len())));
    shares.into_iter().map(|(_, share)| HolderMembers::new(share)).collect()
}

/// What the processes have added together, oldest first, beyond what each needs for itself.
///
/// A count also rises when there are more and more processes, or when each initializes lazily. So a process's first
/// burst is left out, and so is its one copy of a file that others hold too. The result is empty unless several
/// processes went on growing.
pub fn growth_of_service<'a>(shares: &[HolderMembers<'a>]) -> Vec<&'a Member> {
    /// One further burst may be a second thing that each process initializes lazily.
    const MIN_LATER_BURSTS: usize = 2;
    const MIN_GROWING_PROCESSES: usize = 2;

    let mut copies: BTreeMap<&Text, BTreeMap<Pid, usize>> = BTreeMap::new();
    for member in shares.iter().flat_map(|share| &share.members) {
        if let Some(path) = member.subject.path() {
            *copies.entry(path).or_default().entry(member.holder).or_default() += 1;
        }
    }
    let is_own_copy = |member: &Member| {
        member.subject.path().is_some_and(|path| copies[path].len() > 1 && copies[path][&member.holder] == 1)
    };
    let bursts_of =
        |members: &[&Member]| bursts::bursts(&members.iter().map(|member| member.charge.since).collect::<Vec<Time>>());

    let mut added = Vec::new();
    let mut growing_processes = 0;
    for HolderMembers { members: share, .. } in shares {
        let first_burst = bursts_of(share).first().map_or(0, |burst| burst.count);
        let later: Vec<&Member> = share[first_burst..].iter().copied().filter(|member| !is_own_copy(member)).collect();
        growing_processes += usize::from(bursts_of(&later).len() >= MIN_LATER_BURSTS && bursts::repeats_a_stack(share));
        added.extend(later);
    }
    if growing_processes < MIN_GROWING_PROCESSES {
        return Vec::new();
    }
    added.sort_by_key(|member| member.charge.since);
    added
}
