//! Revises a verdict by which members are in use. Leaked members fall silent, and those of a filling pool do not.
//!
//! What counts as silent differs between a busy pool and clients that send a heartbeat twice a minute, so it is learned
//! from each stack's own members: a silence is normal if others of about that length have ended. A stack of which no
//! member has been seen in lasting use gives no evidence, and its verdict stays.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Share, is_unusual};
use crate::analysis::fraction::Fraction;
use crate::event::{Access, Kind, Time};
use crate::ledger::{Member, Subject};
use crate::report::{Reason, Verdict};

/// The members in use overrule the counts once they are this much of a share.
const MOSTLY: Fraction = Fraction(1, 2);

impl Share<'_> {
    /// The result is None if the verdict that the counts have given stands.
    pub(super) fn revise_by_use(&self, verdict: Verdict, reason: &Reason) -> Option<(Verdict, Reason)> {
        // A site that has used up a limit needs attention, whatever its members are doing.
        if matches!(reason, Reason::RoseToLimit { .. }) {
            return None;
        }
        if verdict == Verdict::Leak && self.follows_new_files() {
            return Some((Verdict::Growing, Reason::WatchesNewFiles));
        }
        let latest_use = self.members.iter().map(|member| member.charge.last_used()).max()?;
        let forgotten = self.forgotten(latest_use);
        let in_use = self.members.len() - forgotten.len();
        if !MOSTLY.is_reached_by(in_use, self.members.len()) {
            return None;
        }
        if self.never_released(&forgotten).is_some() {
            return Some((Verdict::Leak, Reason::FellSilent { silent: forgotten.len() as u64, in_use: in_use as u64 }));
        }
        let has_stopped = !MOSTLY.is_reached_by(self.in_use_at(self.observed.end).len(), self.members.len());
        match verdict {
            Verdict::Leak if has_stopped => {
                Some((Verdict::Held, Reason::UseStopped { quiet_time: self.age_of(self.median_last_use()) }))
            }
            Verdict::Leak | Verdict::Held if !has_stopped => Some(self.judge_members_in_use(verdict)),
            _ => None,
        }
    }

    fn judge_members_in_use(&self, verdict_by_counts: Verdict) -> (Verdict, Reason) {
        /// Two steps are no trend yet.
        const MIN_STEPS: usize = 3;
        /// The count still rises if the time since its last step is at most this many of its average intervals.
        const MAX_QUIET_INTERVALS: u32 = 3;
        /// Arrivals come at random, so a pause of this much of the whole growth is no end either.
        const MAX_QUIET_PART: Fraction = Fraction(1, 4);

        let steps = self.steps(&self.history.floor);
        let step_count = steps.len().min(self.max_pool_steps());
        let (Some(first), Some(last), MIN_STEPS..) = (steps.first(), steps.last(), step_count) else {
            // Files that are opened twice over are a leak by their counts after only two steps, and must still be shown.
            let last_of_leak = steps.last().filter(|_| verdict_by_counts == Verdict::Leak);
            let levelled_off = last_of_leak.map(|last| Reason::LevelledOff { quiet_time: self.age_of(last.end) });
            return (Verdict::Steady, levelled_off.unwrap_or(Reason::InUse));
        };
        let growth_time = last.end - first.start;
        let quiet_time = self.age_of(last.end);
        let usual_pause = growth_time.saturating_mul(MAX_QUIET_INTERVALS) / (steps.len() as u32 - 1);
        if quiet_time <= usual_pause.max(MAX_QUIET_PART.of_time(growth_time)) {
            (Verdict::Growing, Reason::GrowingInUse { growth_time })
        } else if verdict_by_counts == Verdict::Leak {
            (Verdict::Steady, Reason::LevelledOff { quiet_time })
        } else {
            (Verdict::Steady, Reason::InUse)
        }
    }

    /// A watcher that takes in each file as it is created grows with its directory, and not by a fault of its own.
    fn follows_new_files(&self) -> bool {
        const NEARLY_ALL: Fraction = Fraction(9, 10);
        let is_for_new_file =
            |member: &&&Member| member.charge.activity.is_some_and(|activity| activity.is_for_new_file);
        NEARLY_ALL.is_reached_by(self.members.iter().filter(is_for_new_file).count(), self.members.len())
    }

    /// When each member that seems to be forgotten was last used, in order.
    ///
    /// Silence is measured up to `latest_use`, because every member falls silent once the load has stopped. And a pool
    /// grows only while it is all in use, so a member that was used after the last growth has merely been spare since.
    fn forgotten(&self, latest_use: Time) -> Vec<Time> {
        let in_use: FxHashSet<usize> = self.in_use_at(latest_use).into_iter().collect();
        let last_growth = self.members.iter().filter_map(|member| self.time_of_growth(member)).max();
        let is_spare = |member: &Member| {
            let last_used = member.charge.last_used();
            self.can_be_in_use(member) && last_growth.is_none_or(|growth| last_used > growth)
        };
        let silent =
            self.members.iter().enumerate().filter(|(index, member)| !in_use.contains(index) && !is_spare(member));
        let mut times: Vec<Time> = silent.map(|(_, member)| member.charge.last_used()).collect();
        // A log that is opened again and again is written through every descriptor, and is a leak all the same.
        if self.writes_same_files_again() {
            times = self.members.iter().map(|member| member.charge.since).collect();
        }
        times.sort_unstable();
        times
    }

    /// The indexes of the members whose silence up to `time` is normal for their stack.
    pub fn in_use_at(&self, time: Time) -> Vec<usize> {
        let mut by_stack: BTreeMap<usize, Vec<(Duration, usize)>> = BTreeMap::new();
        for (index, member) in self.members.iter().enumerate().filter(|(_, member)| self.can_be_in_use(member)) {
            let silence = time.saturating_sub(member.charge.last_used());
            by_stack.entry(member.charge.stack).or_default().push((silence, index));
        }
        let mut in_use = Vec::new();
        for (stack, mut silences) in by_stack {
            silences.sort_unstable();
            let ended = &self.stacks[stack].silences;
            let count = silences.len();
            // If one silence is too long, so is every longer one.
            let normal = silences
                .iter()
                .enumerate()
                .take_while(|&(shorter, &(silence, _))| !is_unusual(ended, silence, count - shorter));
            in_use.extend(normal.map(|(_, &(_, index))| index));
        }
        in_use
    }

    /// An orphan is a fault however busy it is, and a connection that has ended is of no use to anyone.
    fn can_be_in_use(&self, member: &Member) -> bool {
        let has_evidence = !self.stacks[member.charge.stack].silences.counts.is_empty();
        has_evidence
            && match &member.subject {
                Subject::Process { is_orphan, .. } => !is_orphan,
                Subject::Descriptor(description) => !description.is_disconnected(),
                Subject::Watch(_) => false,
            }
    }

    fn writes_same_files_again(&self) -> bool {
        let written = self.members.iter().filter_map(|member| match &member.subject {
            Subject::Descriptor(file) if file.kind == Kind::File && file.access == Some(Access::Write) => {
                Some(&file.path)
            }
            _ => None,
        });
        let repeats = written.clone().count() - written.collect::<FxHashSet<_>>().len();
        MOSTLY.is_reached_by(repeats, self.members.len())
    }

    fn median_last_use(&self) -> Time {
        let mut times: Vec<Time> = self.members.iter().map(|member| member.charge.last_used()).collect();
        times.sort_unstable();
        times.get(times.len() / 2).copied().unwrap_or_default()
    }
}
