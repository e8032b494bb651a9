//! Judges, describes and ranks the sites.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hasher;

use super::bursts::{self, PAUSE};
use super::report::{self, Condition, Holder, Verdict};
use super::verdict::{self, Case, Judgement, MANY};
use super::{blame, callers, family, holdings, replacements};
use crate::event::{Pid, Resource, TcpState, Text, Time};
use crate::ledger::{Departed, History, Ledger, Member, Process, Site, Subject};

const TIMELINE_POINTS: u32 = 24;
/// A held site this large is shown, though it is no alarm.
const NOTABLE: u64 = 100;

/// A site with the members that the report shows for it.
struct Judged<'a> {
    site: &'a Site,
    members: &'a [Member],
    /// The holder's members, oldest first.
    share: Vec<&'a Member>,
    history: &'a History,
    holder: Option<Holder>,
    judgement: Judgement,
}

pub fn id(site: &Site) -> Text {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(site.identity.as_bytes());
    format!("{:08x}", (hasher.finish() ^ hasher.finish() >> 32) as u32).into()
}

pub fn report(ledger: &Ledger) -> Vec<report::Site> {
    let members = ledger.members();
    let mut shares: Vec<_> = members.iter().map(|members| largest_share(members)).collect();
    let holders: Vec<_> = shares.iter().map(|share| share.last().map(|member| (member.holder, share.len()))).collect();
    let replaced = replacements::remove(ledger, &mut shares);
    let mut held_in_all: BTreeMap<(Pid, Resource), usize> = BTreeMap::new();
    for member in members.iter().flatten() {
        *held_in_all.entry((member.holder, member.subject.resource())).or_default() += 1;
    }

    let mut sites = Vec::new();
    for (index, (site, share)) in ledger.sites.all().iter().zip(shares).enumerate() {
        let process = holders[index].and_then(|(pid, _)| ledger.processes.get(pid));
        let limit = limit(ledger, site.resource, process.and_then(|process| process.descriptor_limit));
        let caused_exhaustion = process.is_some_and(|process| {
            let is_most = share.len() * 2 >= held_in_all[&(process.pid, site.resource)];
            process.exhausted.contains(&site.resource)
                && (is_most || limit.is_some_and(|it| share.len() as u64 * 4 >= it))
        });
        let case = Case {
            stacks: &site.stacks,
            history: &site.history,
            active: site.first_opened..site.last_opened,
            members: share,
            replacements: replaced[index],
            watched: Time::ZERO..process.filter(|it| it.is_target()).and_then(Process::exited_at).unwrap_or(ledger.now),
            limit,
            caused_exhaustion,
        };
        let holder = holders[index].map(|(pid, open)| Holder {
            pid,
            command: process.map(|process| process.command.clone()).unwrap_or_default(),
            open: open as u64,
            exited: process.is_none_or(|process| process.exited_at().is_some()),
        });
        let (judgement, history) = (verdict::judge(&case), &site.history);
        let present = Judged { site, members: &members[index], share: case.members, history, holder, judgement };
        let departed = site.departed.as_ref().filter(|_| !present.judgement.alarm);
        sites.push(match departed.and_then(|departed| Some((departed, report_departed(ledger, site, departed)?))) {
            Some((departed, at_exit)) if is_inexcusable(ledger, departed) => at_exit,
            Some((_, at_exit)) => {
                report::Site { notable: true, held_at_exit: at_exit.holder, ..describe(ledger, present) }
            }
            None => describe(ledger, present),
        });
    }
    // Orphans take their counts with them, which can leave a site that did nothing.
    sites.retain(|site| site.opened > 0);
    sites.sort_by_key(|it| (!it.alarm, !it.notable, Reverse(it.open), it.verdict, Reverse(it.opened), it.id.clone()));
    sites
}

fn limit(ledger: &Ledger, resource: Resource, descriptor_limit: Option<u64>) -> Option<u64> {
    match resource {
        Resource::Descriptor => descriptor_limit,
        Resource::Watch => ledger.watch_limit,
        Resource::Process => None,
    }
}

/// The members of the process that has most. A count that rises only because there are more
/// processes, each with its own few, is a matter for the site that spawns them.
fn largest_share(members: &[Member]) -> Vec<&Member> {
    let mut counts: BTreeMap<Pid, usize> = BTreeMap::new();
    members.iter().for_each(|member| *counts.entry(member.holder).or_default() += 1);
    let holder = counts.into_iter().max_by_key(|&(pid, count)| (count, Reverse(pid))).map(|(pid, _)| pid);
    let is_orphan = |member: &Member| matches!(member.subject, Subject::Process { is_orphan: true, .. });
    let mut share: Vec<_> =
        members.iter().filter(|member| Some(member.holder) == holder || is_orphan(member)).collect();
    share.sort_by_key(|member| member.charge.since);
    share
}

/// A child's exit closes its descriptors, but it does not excuse a child that ran out, crashed,
/// or was the real program behind a wrapper.
fn is_inexcusable(ledger: &Ledger, departed: &Departed) -> bool {
    let lived = departed.lived.end.saturating_sub(departed.lived.start);
    departed.was_exhausted || departed.crashed || (lived * 2 >= ledger.now && lived >= PAUSE)
}

/// The site as it was when a child exited, if it was an alarm then.
fn report_departed(ledger: &Ledger, site: &Site, departed: &Departed) -> Option<report::Site> {
    let share = largest_share(&departed.members);
    let history = History::of_rises(share.iter().map(|member| member.charge.since));
    let limit = limit(ledger, site.resource, departed.descriptor_limit);
    let case = Case {
        stacks: &site.stacks,
        history: &history,
        active: site.first_opened..site.last_opened,
        caused_exhaustion: departed.was_exhausted && limit.is_none_or(|limit| share.len() as u64 * 4 >= limit),
        members: share,
        replacements: 0,
        watched: departed.lived.clone(),
        limit,
    };
    let (pid, command, open) = (case.members[0].holder, departed.command.clone(), case.members.len() as u64);
    let (holder, judgement) = (Some(Holder { pid, command, open, exited: true }), verdict::judge(&case));
    let judged = Judged { site, members: &departed.members, share: case.members, history: &history, holder, judgement };
    judged.judgement.alarm.then(|| describe(ledger, judged))
}

fn describe(ledger: &Ledger, judged: Judged<'_>) -> report::Site {
    let Judged { site, members, share, history, holder, judgement: Judgement { verdict, alarm, evidence } } = judged;
    let (opened, open) = (site.stacks.iter().map(|stack| stack.opened).sum::<u64>(), members.len() as u64);
    let births: Vec<Time> = share.iter().map(|member| member.charge.since).collect();
    // Where members are released too, the floor has the net growth. But it is that of all holders.
    let rises = if history.floor.len() == births.len() { &history.floor } else { &births };
    let growth =
        bursts::growth(rises, verdict == Verdict::Leak).filter(|_| matches!(verdict, Verdict::Leak | Verdict::Held));
    let mut in_order: Vec<&Member> = members.iter().collect();
    in_order.sort_by_key(|member| member.charge.since);
    let holdings = holdings::summarize(in_order.iter().map(|member| &member.subject));
    let families = family::of_members(ledger, members);
    let stacks = callers::stacks(ledger, site, members);
    let blame = blame::of(ledger, site, members);
    let process = holder.as_ref().and_then(|holder| ledger.processes.get(holder.pid));

    let is_suspect = share.len() as u64 >= NOTABLE
        || growth.is_some_and(|growth| growth.bursts >= 3)
        || holdings.tcp_states.contains_key(&TcpState::CloseWait)
        || holdings.deleted_bytes >= (MANY * MANY) as u64
        || families.iter().any(|family| family.condition != Condition::Running);
    let is_unread = open > 0 && blame.frame.as_ref().is_some_and(|frame| frame.is_script() && frame.file.is_none());
    let evidence = if site.collected > 0 && !alarm {
        "How many are open depends on when the collector runs.".into()
    } else {
        evidence
    };
    report::Site {
        id: id(site),
        resource: site.resource,
        verdict,
        alarm,
        notable: !alarm && (site.collected > 0 || is_unread || (verdict == Verdict::Held && is_suspect)),
        evidence,
        package: blame.frame.as_ref().and_then(|frame| frame.package.clone()),
        frame: blame.frame,
        source: blame.source,
        application_frame: blame.application,
        application_is_listener: blame.application_is_listener,
        caller_hidden: blame.is_caller_hidden,
        closed_by_collector: site.collected,
        opened,
        closed: opened.saturating_sub(open),
        open,
        holder,
        held_at_exit: None,
        growth,
        timeline: (1..=TIMELINE_POINTS).map(|it| history.count_at(ledger.now * it / TIMELINE_POINTS) as u64).collect(),
        holdings,
        left_per_exited_child: process
            .filter(|_| site.resource == Resource::Descriptor)
            .and_then(|it| per_child(it, &births)),
        passed_on: site.passed_on.clone(),
        families,
        callers: callers::group(&stacks),
        stacks,
    }
}

/// How many of `births` go with each child of `parent`, if they came about as its children did
/// and outlived them.
fn per_child(parent: &Process, births: &[Time]) -> Option<u64> {
    const FEWEST_CHILDREN: usize = 3;
    let spawns = &parent.recent_spawns;
    let births = &births[births.partition_point(|&born| born + PAUSE < spawns.front().copied().unwrap_or_default())..];
    let is_near_spawn = |&&born: &&Time| {
        spawns.get(spawns.partition_point(|&at| at + PAUSE < born)).is_some_and(|&at| at <= born + PAUSE)
    };
    let each = (births.len() + spawns.len() / 2).checked_div(spawns.len())?;
    let fits = births.len().abs_diff(each * spawns.len()) <= each.min(spawns.len() / 4)
        && births.iter().filter(is_near_spawn).count() == births.len()
        && parent.children_exited as usize >= FEWEST_CHILDREN.max(spawns.len() / 2);
    (fits && (1..=16).contains(&each)).then_some(each as u64)
}
