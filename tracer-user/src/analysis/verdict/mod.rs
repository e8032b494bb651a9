//! The rules that tell a leak from a pool or a cache. docs/reading-the-report.md#verdicts gives them to users.
//!
//! `judge` looks at one process's share of one site, and the first of these that applies decides:
//!
//! - **Closed:** nothing is open.
//! - **Leak,** by any of five rules, which have the same numbers in the manual:
//!   1. The process hit its limit, and this site is what had grown.
//!   2. Overdue members came in five steps, and that was neither one finished job nor a warm-up that ended long ago.
//!   3. Overdue members came in three bursts, the last of those was recent, and one stack made several of them.
//!   4. Files that are still open were opened again in a later burst.
//!   5. Members are released, but the floor rose from the site's first open to its last without levelling off.
//! - **Held:** at least half of the members are overdue, and the site does not renew its members as a pool does.
//! - **Steady:** anything else. Members come and go, and their count is bounded.
//!
//! A leak is always an alarm. A held or growing site is one if it is very large, or takes up much of its limit.
//!
//! Those rules go by counts and ages alone, and cannot tell a pool that is filling from a leak. So `activity.rs` then
//! revises the verdict by which members are in use, and can make it **Growing**. `pools.rs` has the rules for pooled
//! connections.
//!
//! The rules rest on four terms:
//!
//! - A member is *overdue* if it has lived well beyond what is usual for its stack. If the stack has never released
//!   anything, all its members are overdue.
//! - The *floor* is the level that the open count has not fallen below since. `History::floor` holds, for each level,
//!   when the count last rose to it. A pool that renews itself has new members, but a flat floor.
//! - A *burst* is a run of opens without a pause, which usually stands for one request or one reproduction of the bug.
//! - A *step* is a burst, or a piece of a long one, so that continuous growth counts as many steps.

mod activity;
mod pools;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::bursts::{self, Burst, PAUSE};
use super::fraction::Fraction;
use crate::event::Time;
use crate::ledger::{History, Lifetimes, Member, SiteStack};
use crate::report::{Reason, Verdict};

/// Rising in this many steps makes a leak. A cache or pool that fills in fewer is given the benefit of the doubt.
const MIN_LEAK_STEPS: usize = 5;
/// A site with this many members is a problem even if it has stopped growing.
const MANY_MEMBERS: usize = 1000;

/// One process's share of a site, with all that the rules need to know about it.
pub struct Share<'a> {
    pub stacks: &'a [SiteStack],
    pub history: &'a History,
    /// From the site's first open during the trace to its last.
    pub active: Range<Time>,
    /// The oldest comes first. Those that only replaced others are left out.
    pub members: Vec<&'a Member>,
    /// How many members were left out for that reason.
    pub replacements: usize,
    /// The time for which the process could be observed. Ages are measured at its end.
    pub observed: Range<Time>,
    /// Any member that is older than this was reported by the hook.
    pub trace_start: Time,
    /// The system's limit on this resource.
    pub limit: Option<u64>,
    /// The process was refused more of the resource, and this site is what had grown.
    pub caused_exhaustion: bool,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub alarm: bool,
    pub reason: Reason,
}

pub fn judge(share: &Share<'_>) -> Judgement {
    let overdue = share.overdue();
    let (verdict, reason) = if share.members.is_empty() && share.replacements == 0 {
        (Verdict::Closed, Reason::NothingOpen)
    } else if let Some(reason) = share.never_released(&overdue).or_else(|| share.backlog()) {
        (Verdict::Leak, reason)
    } else if let Some(reason) = share.kept(&overdue) {
        (Verdict::Held, reason)
    } else if share.replacements > 0 {
        (Verdict::Steady, Reason::Replaced { count: share.replacements as u64 })
    } else {
        (Verdict::Steady, Reason::Turnover { peak: share.history.peak as u64 })
    };
    let (verdict, reason) = share.revise_by_use(verdict, &reason).unwrap_or((verdict, reason));
    let alarm = match verdict {
        Verdict::Leak => true,
        Verdict::Growing | Verdict::Held => share.is_too_large(),
        Verdict::Steady | Verdict::Closed => false,
    };
    Judgement { verdict, alarm, reason }
}

/// Whether `count` is so much of `limit` that a few more such sets would exhaust it.
pub fn takes_much_of_limit(count: usize, limit: u64) -> bool {
    const MUCH_OF_LIMIT: Fraction = Fraction(1, 4);
    MUCH_OF_LIMIT.is_reached_by(count, limit)
}

/// How the overdue members of a share came about.
struct Rise {
    count: usize,
    /// Neither this nor `bursts` exceeds the number of steps in which the floor rose.
    steps: usize,
    bursts: usize,
    /// From the first overdue member to the last.
    length: Duration,
    /// How long ago the newest member came. It need not be overdue: what is too young for that may be leaking too.
    quiet: Duration,
    /// Even the newest member is older than the trace.
    predates_trace: bool,
}

/// How many of the members are files, directories or watches, and how many different paths those have.
struct Files {
    open: usize,
    distinct: usize,
}

// The rules for a leak whose members are never released: 1 to 4 in the list above.
impl Share<'_> {
    fn never_released(&self, overdue: &[Time]) -> Option<Reason> {
        let oldest_age = self.age_of(*overdue.first()?);
        if self.rose_to_limit(overdue) {
            return Some(Reason::RoseToLimit { oldest_age });
        }
        let rise = self.rise(overdue)?;
        let files = self.files();
        let is_sustained = rise.steps >= MIN_LEAK_STEPS && !self.was_one_job(&rise, &files) && !self.was_warm_up(&rise);
        if is_sustained || (is_young_leak(&rise) && bursts::repeats_a_stack(&self.members)) {
            Some(Reason::KeptRising { bursts: rise.bursts as u64, growth_time: rise.length, oldest_age })
        } else if self.reopens_files(&rise, &files) {
            Some(Reason::ReopenedFiles { bursts: rise.bursts as u64, growth_time: rise.length })
        } else {
            None
        }
    }

    /// A count that has hit its limit cannot rise further, so it needs no steps to be called a leak.
    fn rose_to_limit(&self, overdue: &[Time]) -> bool {
        /// One or two long-lived members are normal for any site.
        const MIN_OVERDUE: usize = 3;
        self.caused_exhaustion && overdue.len() >= MIN_OVERDUE
    }

    /// A single long burst has many steps, but is no leak if it was one job that has finished.
    fn was_one_job(&self, rise: &Rise, files: &Files) -> bool {
        /// After a silence of this many times its own length, a burst is taken to be over.
        const QUIET_FACTOR: u32 = 3;
        let is_long_over = !self.has_closes() && rise.quiet > rise.length.saturating_mul(QUIET_FACTOR);
        rise.bursts == 1 && (is_long_over || is_finished_walk(rise, files))
    }

    /// Growth that stopped long ago counts as warm-up. A cache that filled in 20 seconds is no leak once it has been
    /// flat for five minutes.
    fn was_warm_up(&self, rise: &Rise) -> bool {
        /// This leaves the user time to stop the trace after reproducing the bug.
        const MIN_QUIET: Duration = Duration::from_secs(300);
        /// A slow leak has long pauses, so the silence must also be this many times as long as the growth.
        const QUIET_FACTOR: u32 = 10;
        rise.quiet > MIN_QUIET.max(rise.length.saturating_mul(QUIET_FACTOR)) || self.was_start_up(rise)
    }

    /// A user who attaches late has not shown, by reproducing the bug, which growth is the bug's. So a few members
    /// that all came before the trace count as the program's start-up after a much shorter silence.
    fn was_start_up(&self, rise: &Rise) -> bool {
        const FEW_MEMBERS: usize = 100;
        const MIN_QUIET: Duration = Duration::from_secs(10);
        const QUIET_FACTOR: u32 = 3;
        rise.predates_trace
            && self.members.len() < FEW_MEMBERS
            && rise.quiet > MIN_QUIET.max(rise.length.saturating_mul(QUIET_FACTOR))
    }

    /// A cache or a watcher holds each of its files once, so holding them twice is a leak from the second burst on.
    fn reopens_files(&self, rise: &Rise, files: &Files) -> bool {
        /// A few files can be open twice for good reasons.
        const MIN_DISTINCT_FILES: usize = 8;
        /// This is a little under two, since the second round may not meet quite the same files.
        const MIN_OPENS_PER_FILE: Fraction = Fraction(19, 10);
        // Of the time before the trace only the survivors are known, and those of a site that closes prove little.
        let may_be_survivors = rise.predates_trace && self.has_closes();
        rise.bursts > 1
            && files.distinct >= MIN_DISTINCT_FILES
            && MIN_OPENS_PER_FILE.is_reached_by(files.open, files.distinct)
            && !may_be_survivors
    }
}

/// A leak that has had too little time for `MIN_LEAK_STEPS` shows as a few bursts that go on up to the end.
fn is_young_leak(rise: &Rise) -> bool {
    /// Two bursts give only one interval, which is no rhythm yet.
    const MIN_BURSTS: usize = 3;
    /// A few single opens are normal for a program that initializes lazily.
    const MIN_MEMBERS: usize = 8;
    /// The growth still goes on if the silence is no longer than this many of the average intervals between bursts.
    const MAX_QUIET_INTERVALS: u32 = 2;
    rise.bursts >= MIN_BURSTS
        && rise.count >= MIN_MEMBERS
        && rise.quiet <= rise.length.saturating_mul(MAX_QUIET_INTERVALS) / (rise.bursts as u32 - 1)
}

/// A walk over a large tree opens each file about once, and ends with the tree. Its size still makes it an alarm.
fn is_finished_walk(rise: &Rise, files: &Files) -> bool {
    const MOSTLY_DISTINCT: Fraction = Fraction(9, 10);
    files.distinct >= MANY_MEMBERS && MOSTLY_DISTINCT.is_exceeded_by(files.distinct, files.open) && rise.quiet >= PAUSE
}

// The rule for a leak whose members are released, but more slowly than they come: 5 in the list above.
impl Share<'_> {
    fn backlog(&self) -> Option<Reason> {
        // Of the time before the trace only the survivors are known, whose count can only have risen.
        let floor = &self.history.floor[self.history.floor.partition_point(|&at| at < self.active.start)..];
        let steps = without_tiny_steps(self.steps(floor), floor.len());
        let gains = self.gains_by_third(floor);
        let is_backlog = steps.len().min(self.max_pool_steps()) >= MIN_LEAK_STEPS
            && self.has_closes()
            && self.accounts_for_floor(floor.len())
            && rose_throughout(gains, floor.len())
            && !has_levelled_off(gains)
            && self.rose_until_last_open(steps.last()?);
        is_backlog.then(|| Reason::Backlog { growth_time: self.active_time() })
    }

    /// How far the floor rose in each third of the time in which the site was active.
    fn gains_by_third(&self, floor: &[Time]) -> [usize; 3] {
        let level_after = |fraction: Fraction| {
            let time = self.active.start + fraction.of_time(self.active_time());
            floor.partition_point(|&at| at <= time)
        };
        let [first, second] = [Fraction(1, 3), Fraction(2, 3)].map(level_after);
        [first, second - first, floor.len() - second]
    }

    /// The floor is that of all holders, and includes replacements. This share's own members must be a real part of it.
    fn accounts_for_floor(&self, floor_height: usize) -> bool {
        const MIN_PART_OF_FLOOR: Fraction = Fraction(1, 4);
        let count = self.members.len();
        count >= MIN_LEAK_STEPS && count >= MIN_PART_OF_FLOOR.of_count(floor_height) && count >= self.replacements
    }

    /// A pool that has filled goes on opening while its floor stays flat, but a backlog rises to the end.
    fn rose_until_last_open(&self, last_step: &Burst) -> bool {
        const MAX_FLAT_TIME: Fraction = Fraction(1, 10);
        last_step.end + MAX_FLAT_TIME.of_time(self.active_time()) >= self.active.end
    }
}

/// Drops the steps that are far smaller than the average one. They are the jitter of a pool, and no growth.
fn without_tiny_steps(mut steps: Vec<Burst>, total_gain: usize) -> Vec<Burst> {
    const MIN_PART_OF_AVERAGE: Fraction = Fraction(1, 4);
    let step_count = steps.len();
    steps.retain(|step| MIN_PART_OF_AVERAGE.is_reached_by(step.count * step_count, total_gain));
    steps
}

/// Even growth gains a third of the total in each third of the time. A backlog gains at least half of that in each.
fn rose_throughout(gains: [usize; 3], total_gain: usize) -> bool {
    const MIN_GAIN_PER_THIRD: Fraction = Fraction(1, 6);
    gains.into_iter().all(|gain| MIN_GAIN_PER_THIRD.is_reached_by(gain, total_gain))
}

/// A cache that is filling misses less and less often, so it gains much less at the end than at the start.
fn has_levelled_off([first_gain, _, last_gain]: [usize; 3]) -> bool {
    const MIN_PART_OF_FIRST_GAIN: Fraction = Fraction(1, 2);
    !MIN_PART_OF_FIRST_GAIN.is_reached_by(last_gain, first_gain)
}

// The rules for a site that is held.
impl Share<'_> {
    fn kept(&self, overdue: &[Time]) -> Option<Reason> {
        let quiet_time = self.age_of(*overdue.last()?);
        let is_kept = self.is_mostly_overdue(overdue) && !self.renews_members()?;
        is_kept.then(|| Reason::Kept { bursts: bursts::bursts(overdue).len() as u64, quiet_time })
    }

    /// A few old members among many young ones are only the slow end of a pool.
    fn is_mostly_overdue(&self, overdue: &[Time]) -> bool {
        const MIN_OVERDUE: Fraction = Fraction(1, 2);
        MIN_OVERDUE.is_reached_by(overdue.len(), self.members.len() + self.replacements)
    }

    /// A pool releases long-lived members, and stays busy after it has filled. The result is None without a floor.
    fn renews_members(&self) -> Option<bool> {
        /// One or two releases could be accidents, such as a broken connection.
        const MIN_RELEASES: u64 = 3;
        /// The top of a pool's floor moves with each renewal, so a lower level shows when the pool filled.
        const NEARLY_FULL: Fraction = Fraction(9, 10);

        let groups: FxHashSet<_> = self.members.iter().map(|member| LifetimeGroup::of(member)).collect();
        let long_lived_releases: u64 = groups.into_iter().map(|group| self.released_after(group, PAUSE)).sum();
        let floor = &self.history.floor;
        let filled_at = *floor.get(NEARLY_FULL.of_count(floor.len().saturating_sub(1)))?;
        let has_opened_since = self.active.end > filled_at + PAUSE;
        let is_draining = bursts::bursts(&self.history.release_times()).len() > 1;
        Some(long_lived_releases >= MIN_RELEASES && (has_opened_since || is_draining))
    }

    /// Whether a held or growing site is an alarm.
    fn is_too_large(&self) -> bool {
        let count = self.members.len();
        count >= MANY_MEMBERS || self.limit.is_some_and(|limit| takes_much_of_limit(count, limit))
    }
}

/// Members whose lifetimes can be compared: those of one stack, with adopted orphans apart from direct children.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct LifetimeGroup {
    stack: usize,
    is_adopted: bool,
}

impl LifetimeGroup {
    fn of(member: &Member) -> Self {
        Self { stack: member.charge.stack, is_adopted: member.charge.is_adopted }
    }
}

/// Whether a member's age or silence is unusual: hardly any of those that have `ended` were about as long.
/// `survivors` is how many members have one at least as long, counting the member itself.
fn is_unusual(ended: &Lifetimes, length: Duration, survivors: usize) -> bool {
    /// Lengths vary, so one that ended somewhat sooner also shows that this one is usual.
    const SIMILAR_LENGTH: Fraction = Fraction(2, 3);
    /// A leaking site may still release the odd member late.
    const MAX_ENDED_PER_SURVIVOR: Fraction = Fraction(1, 10);
    !MAX_ENDED_PER_SURVIVOR.is_exceeded_by(ended.count_at_least(SIMILAR_LENGTH.of_time(length)), survivors)
}

// The measurements that the rules share.
impl Share<'_> {
    /// When each overdue member was opened, in order.
    pub fn overdue(&self) -> Vec<Time> {
        let mut groups: BTreeMap<LifetimeGroup, Vec<Time>> = BTreeMap::new();
        for member in &self.members {
            groups.entry(LifetimeGroup::of(member)).or_default().push(member.charge.since);
        }
        let mut overdue = Vec::new();
        for (group, open_times) in groups {
            let lifetimes = self.stacks[group.stack].lifetimes(group.is_adopted);
            // If a member is overdue, so is every older one of its group.
            let youngest =
                (0..open_times.len()).rfind(|&index| is_unusual(lifetimes, self.age_of(open_times[index]), index + 1));
            if let Some(youngest) = youngest {
                overdue.extend(&open_times[..=youngest]);
            }
        }
        overdue.sort_unstable();
        overdue
    }

    fn rise(&self, overdue: &[Time]) -> Option<Rise> {
        // New members alone prove nothing: a pool that renews itself has them, but its floor is flat.
        let steps = self.steps(overdue).len().min(self.steps(&self.history.floor).len()).min(self.max_pool_steps());
        let newest = self.members.last()?.charge.since;
        Some(Rise {
            count: overdue.len(),
            steps,
            bursts: bursts::bursts(overdue).len().min(steps),
            length: *overdue.last()? - *overdue.first()?,
            quiet: self.age_of(newest),
            predates_trace: newest < self.trace_start,
        })
    }

    fn steps(&self, times: &[Time]) -> Vec<Burst> {
        /// Steps are shorter in a short trace, so that growth which lasts for most of it has `MIN_LEAK_STEPS`.
        const PART_OF_TRACE: Fraction = Fraction(1, 8);
        /// Even in a very short trace, one quick loop must not count as several steps.
        const MIN_LENGTH: Duration = Duration::from_millis(100);
        /// Even in a long trace, a few seconds of continuous growth must count as several steps.
        const MAX_LENGTH: Duration = Duration::from_millis(500);
        let observed = self.age_of(self.observed.start);
        bursts::steps(times, PART_OF_TRACE.of_time(observed).clamp(MIN_LENGTH, MAX_LENGTH))
    }

    fn files(&self) -> Files {
        let paths = self.members.iter().filter_map(|member| member.subject.path());
        Files { open: paths.clone().count(), distinct: paths.collect::<FxHashSet<_>>().len() }
    }

    /// How many members of `group` were released after living for at least `lifetime`.
    fn released_after(&self, group: LifetimeGroup, lifetime: Duration) -> u64 {
        self.stacks[group.stack].lifetimes(group.is_adopted).count_at_least(lifetime)
    }

    fn has_closes(&self) -> bool {
        self.stacks.iter().any(|stack| stack.closed > 0)
    }

    fn age_of(&self, time: Time) -> Duration {
        self.observed.end.saturating_sub(time)
    }

    fn active_time(&self) -> Duration {
        self.active.end.saturating_sub(self.active.start)
    }
}
