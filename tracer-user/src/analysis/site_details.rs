//! Fills in a site's entry in the report, once the site has been judged.

use super::bursts::{self, PAUSE};
use super::callers::{self, Moment};
use super::fraction::Fraction;
use super::verdict::{Judgement, Share};
use super::{application_callers, connections, holdings, process_families, site_location, usage};
use crate::event::{Frame, Kind, Resource, Time};
use crate::ledger::{Ledger, Member, Process, Site};
use crate::report::{self, Condition, Counts, Growth, Holder, Holdings, Reason, SinceMark, Verdict};

/// The text report draws one character for each point.
const TIMELINE_POINTS: u32 = 24;
/// A held site that grew in this many bursts is shown, because it may be a leak that needs a longer trace.
const MIN_NOTABLE_BURSTS: u64 = 3;
/// The hook rounds its times down to this.
const HOOK_PRECISION: Time = Time::from_millis(1);

pub struct JudgedSite<'a> {
    pub site: &'a Site,
    pub moment: Moment,
    /// The members of all processes at that moment.
    pub members: &'a [Member],
    pub share: Share<'a>,
    pub holder: Option<Holder>,
    pub judgement: Judgement,
}

pub fn describe(ledger: &Ledger, judged: JudgedSite<'_>) -> report::Site {
    let application_callers = application_callers::list(ledger, &judged);
    let JudgedSite { site, moment, members, share, holder, judgement } = judged;
    let Judgement { verdict, alarm, reason } = judgement;

    let mut oldest_first: Vec<&Member> = members.iter().collect();
    oldest_first.sort_by_key(|member| member.charge.since);
    let holdings = holdings_of(ledger, &oldest_first);
    let open_times: Vec<Time> = share.members.iter().map(|member| member.charge.since).collect();
    let growth = growth(&share, &open_times, verdict);
    let families = process_families::of_members(ledger, members);
    let stacks = callers::stacks(ledger, site, members, moment);
    let location = site_location::find(ledger, site, members, application_callers.first());
    let counts = site
        .open_by_stack(members)
        .map(|(stack, open)| callers::counts(ledger, stack, open, moment))
        .fold(Counts::ZERO, Counts::plus);
    let holding_process = holder.as_ref().and_then(|holder| ledger.processes.get(holder.pid));

    let is_suspect = holdings::are_notable(share.members.len() as u64, &holdings)
        || growth.is_some_and(|growth| growth.bursts >= MIN_NOTABLE_BURSTS)
        || share.may_be_draining_pool()
        || families.iter().any(|family| family.condition != Condition::Running);
    let is_unread = !members.is_empty() && location.frame.as_ref().is_some_and(Frame::is_unread);
    let is_collected = site.collected > 0;
    // What is in use may still be a leak, as subscribers that nobody listens to are, so its growth is always shown.
    let has_grown_in_use =
        verdict == Verdict::Growing || matches!(reason, Reason::LevelledOff { .. } | Reason::UseStopped { .. });
    let reason = if is_collected && !alarm { Reason::DependsOnCollector } else { reason };

    report::Site {
        id: site.id(),
        resource: site.resource,
        verdict,
        alarm,
        notable: !alarm && (is_collected || is_unread || (verdict == Verdict::Held && is_suspect) || has_grown_in_use),
        evidence: reason.into(),
        package: location.frame.as_ref().and_then(|frame| frame.package.clone()),
        frame: location.frame,
        source: location.source,
        application_frame: location.application_frame,
        application_source: location.application_source,
        application_is_listener: location.application_is_listener,
        caller_hidden: location.is_caller_hidden,
        closed_by_collector: site.collected,
        counts,
        older_alike: 0,
        open_before_trace: oldest_first.partition_point(|member| member.charge.since + HOOK_PRECISION < ledger.start)
            as u64,
        connections: connections::summarize(ledger, site, members),
        usage: usage::summarize(&share),
        remedy: usage::remedy(ledger, site, &share, verdict),
        ignored: 0,
        since_mark: ledger.mark.map(|mark| since_mark(ledger, &oldest_first, mark)),
        holder,
        held_at_exit: None,
        growth,
        timeline: share.history.counts.over(ledger.start.min(site.first_opened)..ledger.now, TIMELINE_POINTS).collect(),
        holdings,
        left_per_exited_child: holding_process
            .filter(|_| site.resource == Resource::Descriptor)
            .and_then(|parent| left_per_exited_child(parent, &open_times)),
        passed_on: site.passed_on.clone(),
        families,
        application_callers,
        callers: callers::group(&stacks),
        stacks,
    }
}

fn growth(share: &Share<'_>, open_times: &[Time], verdict: Verdict) -> Option<Growth> {
    // Where members are released too, only the floor shows the net growth. But the floor is that of all holders, so
    // it serves only if this share is the whole site.
    let floor = &share.history.floor;
    let rises = if floor.len() == open_times.len() { floor } else { open_times };
    match verdict {
        Verdict::Leak | Verdict::Growing | Verdict::Held => bursts::growth(rises, verdict),
        Verdict::Steady | Verdict::Closed => None,
    }
}

fn holdings_of(ledger: &Ledger, members: &[&Member]) -> Holdings {
    let mut holdings = holdings::summarize(members.iter().map(|member| &member.subject));
    if let Some(&count) = holdings.kinds.get(&Kind::Watch)
        && ledger.tables.has_directory_watchers()
    {
        holdings.kinds = [(Kind::DirectoryWatcher, count)].into();
    }
    holdings
}

fn since_mark(ledger: &Ledger, oldest_first: &[&Member], mark: Time) -> SinceMark {
    let new = &oldest_first[oldest_first.partition_point(|member| member.charge.since <= mark)..];
    SinceMark { open: new.len() as u64, holdings: holdings_of(ledger, new) }
}

/// How many descriptors stay open for each child of `parent`. The result is None unless every descriptor was opened
/// at about the time of a spawn, each spawn has about as many, and many of the children have exited since.
fn left_per_exited_child(parent: &Process, open_times: &[Time]) -> Option<u64> {
    /// With fewer children than this, the times could agree by chance.
    const MIN_EXITED: usize = 3;
    /// While most of the children still run, the descriptors may simply be in use.
    const MIN_EXITED_PART: Fraction = Fraction(1, 2);
    /// A child needs only a few pipes or terminals. More than this have another cause.
    const MAX_PER_CHILD: usize = 16;
    /// The total may be off by one child's worth, but by no more than this much for each spawn.
    const MAX_ERROR_PER_SPAWN: Fraction = Fraction(1, 4);

    // The ledger keeps only the latest spawns, so descriptors from before those are left out.
    let spawns = &parent.recent_spawns;
    let first_spawn = *spawns.front()?;
    let open_times = &open_times[open_times.partition_point(|&opened| opened + PAUSE < first_spawn)..];
    let is_near_spawn = |&opened: &Time| {
        let next_spawn = spawns.get(spawns.partition_point(|&spawned| spawned + PAUSE < opened));
        next_spawn.is_some_and(|&spawned| spawned <= opened + PAUSE)
    };
    // This division rounds to the nearest whole number.
    let per_child = (open_times.len() + spawns.len() / 2) / spawns.len();
    let error = open_times.len().abs_diff(per_child * spawns.len());
    let fits = (1..=MAX_PER_CHILD).contains(&per_child)
        && error <= per_child.min(MAX_ERROR_PER_SPAWN.of_count(spawns.len()))
        && open_times.iter().all(is_near_spawn)
        && parent.children_exited as usize >= MIN_EXITED.max(MIN_EXITED_PART.of_count(spawns.len()));
    fits.then_some(per_child as u64)
}
