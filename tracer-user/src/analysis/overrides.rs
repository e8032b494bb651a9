//! Applies `--ignore` and `--max-open`, with which the user overrides what counts as an alarm.

use std::cell::Cell;

use super::ignore_pattern::Pattern;
use crate::event::{Gap, Kind, Stack};
use crate::ledger::{Ledger, Member, Site, Subject};
use crate::report::{self, MaxOpen, Warning};

#[derive(Default)]
pub struct Overrides {
    /// Members that match one of these are accepted, and cause no alarm.
    pub patterns: Vec<Pattern>,
    /// If this is set, a site is an alarm when it has more members than this, whatever its verdict.
    pub max_open: Option<u64>,
}

/// The overrides during the analysis of one ledger, which remember the patterns that have matched.
pub(super) struct AppliedOverrides<'a> {
    ledger: &'a Ledger,
    patterns: Vec<TrackedPattern<'a>>,
    max_open: Option<u64>,
}

struct TrackedPattern<'a> {
    pattern: &'a Pattern,
    has_matched: Cell<bool>,
}

/// A site's members after `--ignore`.
pub(super) struct Filtered<'a> {
    /// The members that the verdict is about. If all are ignored these are all, so that an accepted leak is still
    /// called a leak.
    pub to_judge: Vec<&'a Member>,
    pub ignored: u64,
}

impl<'a> AppliedOverrides<'a> {
    pub fn new(overrides: &'a Overrides, ledger: &'a Ledger) -> Self {
        let patterns = overrides.patterns.iter().map(|pattern| TrackedPattern { pattern, has_matched: false.into() });
        Self { ledger, patterns: patterns.collect(), max_open: overrides.max_open }
    }

    pub fn has_max_open(&self) -> bool {
        self.max_open.is_some()
    }

    /// Matches each member by itself, because an accepted caller must not hide another that shares its site.
    pub fn filter<'m>(&self, site: &Site, members: &'m [Member]) -> Filtered<'m> {
        if self.patterns.is_empty() {
            return Filtered { to_judge: members.iter().collect(), ignored: 0 };
        }
        let stacks = site.stacks.iter().map(|counts| self.ledger.sites.stack_of(counts));
        let is_stack_ignored: Vec<bool> =
            stacks.map(|stack| stack.is_some_and(|stack| self.ignores_stack(stack))).collect();
        // The subject is tested first, so that its patterns count as used even where the stack is ignored too.
        let is_ignored =
            |member: &Member| self.ignores_subject(&member.subject) || is_stack_ignored[member.charge.stack];
        let remaining: Vec<&Member> = members.iter().filter(|member| !is_ignored(member)).collect();
        let ignored = (members.len() - remaining.len()) as u64;
        let to_judge = if remaining.is_empty() { members.iter().collect() } else { remaining };
        Filtered { to_judge, ignored }
    }

    /// Whether `--ignore` accepts what `site` no longer holds. Of that, only the stacks and the last subject are known.
    pub fn ignores_site(&self, site: &Site) -> bool {
        let mut stacks = site.stacks.iter().map(|counts| self.ledger.sites.stack_of(counts));
        site.last_subject.as_ref().is_some_and(|subject| self.ignores_subject(subject))
            || stacks.all(|stack| stack.is_some_and(|stack| self.ignores_stack(stack)))
    }

    /// How many of `subjects`, which belong to no site, neither `--ignore` nor `--max-open` accepts.
    pub fn count_not_accepted<'s>(&self, subjects: impl Iterator<Item = &'s Subject>) -> usize {
        let count = subjects.filter(|subject| !self.ignores_subject(subject)).count();
        if self.max_open.is_some_and(|limit| count as u64 <= limit) { 0 } else { count }
    }

    /// Raises or lifts the alarm of a site that has been judged. Its verdict stays.
    pub fn revise(&self, mut site: report::Site, ignored: u64) -> report::Site {
        site.ignored = ignored;
        let remaining = site.counts.open - ignored;
        if ignored > 0 && remaining == 0 {
            site.alarm = false;
            site.notable = false;
        } else if let Some(limit) = self.max_open {
            let is_exceeded = remaining > limit && (site.alarm || !self.belongs_to_runtime(&site));
            if is_exceeded != site.alarm {
                site.evidence.max_open = Some(MaxOpen { limit, is_exceeded });
                site.alarm = is_exceeded;
                site.notable = !is_exceeded;
            }
        }
        site
    }

    /// No change to the program would close what its runtime holds for itself.
    fn belongs_to_runtime(&self, site: &report::Site) -> bool {
        /// Node's event loops hold about eight pipes, and fewer of each other kind.
        const MAX_OF_EVENT_LOOPS: u64 = 12;
        const KINDS_OF_EVENT_LOOPS: [Kind; 5] = [Kind::Pipe, Kind::Epoll, Kind::Eventfd, Kind::Kqueue, Kind::IoUring];
        if let Some(frame) = &site.frame {
            return frame.runtime && !site.caller_hidden;
        }
        // A hook gives a stack to all that the program opens, but sees nothing of the event loop.
        self.ledger.gaps.notes.iter().any(|gap| matches!(gap, Gap::PollingIntervals { has_hook: true, .. }))
            && site.holder.as_ref().is_some_and(|holder| holder.open <= MAX_OF_EVENT_LOOPS)
            && site.holdings.kinds.keys().all(|kind| KINDS_OF_EVENT_LOOPS.contains(kind))
    }

    /// Warns of each pattern that has matched nothing, since a misspelt one would otherwise go unnoticed.
    pub fn unused_patterns(&self) -> impl Iterator<Item = Warning> {
        let unused = self.patterns.iter().filter(|tracked| !tracked.has_matched.get());
        unused.map(|tracked| Warning::PatternUnused { pattern: tracked.pattern.to_string().into() })
    }

    /// All stacks end in the same few frames of the runtime, so such a frame counts only where it is blamed.
    fn ignores_stack(&self, stack: &Stack) -> bool {
        let frames = || stack.frames.iter().filter(|frame| !frame.runtime).chain(stack.blamed()).chain(&stack.listener);
        self.any_pattern(|pattern| frames().any(|frame| pattern.matches_frame(frame)))
    }

    fn ignores_subject(&self, subject: &Subject) -> bool {
        let referent = match subject {
            Subject::Descriptor(description) => description.target(),
            Subject::Watch(name) | Subject::Process { command: name, .. } => name.clone(),
        };
        self.any_pattern(|pattern| pattern.matches_referent(&referent))
    }

    /// Tries every pattern, even after one has matched, so that none is wrongly reported as unused.
    fn any_pattern(&self, matches: impl Fn(&Pattern) -> bool) -> bool {
        let mut has_any_matched = false;
        for tracked in &self.patterns {
            if matches(tracked.pattern) {
                tracked.has_matched.set(true);
                has_any_matched = true;
            }
        }
        has_any_matched
    }
}
