//! Ties the descriptors that a process had before the trace to the line that probably opened them.
//!
//! A *pile* is a large group of such descriptors that are alike, and that the process neither uses nor releases. When a
//! line opens one more like them and keeps that too, it is taken to be their origin. A leak of one file a minute is then
//! named at its first open, where the rules in `verdict` would need five minutes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::fraction::Fraction;
use super::likeness::{Grouping, Likeness, Place};
use super::ranking::{CHANNEL_KINDS, MAX_CHANNELS_PER_CHILD};
use super::verdict::{Judgement, Share, takes_much_of_limit};
use crate::event::{Description, Fd, Kind, Pid, Resource, Time, is_terminal_multiplexer};
use crate::ledger::{FailedCalls, Ledger, Member, OlderActivity, Process, Subject};
use crate::report::{Reason, Verdict};

/// Few programs keep this many alike open on purpose. A smaller group is a pile only if it takes much of the limit.
const MIN_PILE: usize = 100;
/// A member that is younger than this may be about to be closed, or to replace one of the pile.
const MIN_AGE: Duration = Duration::from_millis(500);

pub struct Piles<'a> {
    by_process: BTreeMap<Pid, ProcessPiles<'a>>,
}

struct ProcessPiles<'a> {
    process: &'a Process,
    grouping: Grouping<'a>,
    piles: FxHashMap<Likeness<'a>, Pile>,
}

#[derive(Default)]
struct Pile {
    count: usize,
    /// How many of them may well be needed.
    in_use: usize,
    /// When the process closed others like them.
    releases: Vec<Time>,
    /// Whether a site or a refused call has been tied to the pile.
    is_tied: Cell<bool>,
}

impl<'a> Piles<'a> {
    pub fn find(ledger: &'a Ledger) -> Self {
        let of_process = |process: &'a Process| Some((process.pid, ProcessPiles::find(ledger, process)?));
        Self { by_process: ledger.processes.present().filter_map(of_process).collect() }
    }

    /// Returns how many older descriptors are like what `share` keeps, and the judgement in the light of that.
    pub fn tie_to_site(&self, share: &Share<'_>, judgement: Judgement) -> (u64, Judgement) {
        let is_undecided = matches!(judgement.reason, Reason::Kept { .. } | Reason::Turnover { .. });
        let holder = share.members.last().and_then(|member| self.by_process.get(&member.holder));
        let older = match holder {
            Some(holder) if is_undecided || judgement.verdict == Verdict::Leak => holder.tie_to_share(share),
            _ => 0,
        };
        if older > 0 && is_undecided {
            (older, Judgement { verdict: Verdict::Leak, alarm: true, reason: Reason::LikeOlder { older } })
        } else {
            (older, judgement)
        }
    }

    /// Returns how many older descriptors are like what a refused call asked for, in the processes that were refused.
    pub fn tie_to_failure(&self, calls: &FailedCalls) -> u64 {
        let is_asked_for = |likeness: &Likeness<'_>| match (&calls.path, &*calls.call) {
            (Some(path), _) if is_terminal_multiplexer(path) => likeness.kind == Kind::Terminal,
            (Some(path), _) => likeness.place.would_hold(path),
            (None, "accept" | "accept4") => matches!(likeness.place, Place::AcceptedOn(_)),
            (None, "socket") => likeness.kind == Kind::Socket && !matches!(likeness.place, Place::AcceptedOn(_)),
            (None, "socketpair") => likeness.kind == Kind::Socket && likeness.place == Place::Nowhere,
            // The other calls are named after what they make, as `pipe2` and `inotify_init1` are.
            (None, call) => call.starts_with(likeness.kind.name()),
        };
        let refused = self
            .by_process
            .values()
            .filter(|holder| calls.is_exhaustion && holder.process.exhausted.contains(&Resource::Descriptor));
        let mut count = 0;
        for (_, pile) in refused.flat_map(|holder| &holder.piles).filter(|(likeness, _)| is_asked_for(likeness)) {
            pile.is_tied.set(true);
            count += pile.count as u64;
        }
        count
    }

    /// How many of the older descriptors of `pid` have been tied to a line.
    pub fn tied_count(&self, pid: Pid) -> u64 {
        let piles = self.by_process.get(&pid).into_iter().flat_map(|holder| holder.piles.values());
        piles.filter(|pile| pile.is_tied.get()).map(|pile| pile.count as u64).sum()
    }
}

impl<'a> ProcessPiles<'a> {
    fn find(ledger: &'a Ledger, process: &'a Process) -> Option<Self> {
        let table = ledger.table_of(process)?;
        let activity = table.older.as_ref()?;
        let older = table.entries.iter().filter(|(_, entry)| entry.is_older_than_trace());
        let grouping = Grouping::of(older.clone().map(|(_, entry)| &*entry.description));
        let mut piles: FxHashMap<Likeness<'a>, Pile> = FxHashMap::default();
        for (&fd, entry) in older {
            let pile = piles.entry(grouping.likeness(&entry.description)).or_default();
            pile.count += 1;
            pile.in_use += usize::from(may_be_in_use(ledger, activity, fd, &entry.description));
        }
        piles.retain(|likeness, pile| is_pile(process, likeness, pile));
        for (description, at) in &activity.closed {
            if let Some(pile) = piles.get_mut(&grouping.likeness(description)) {
                pile.releases.push(*at);
            }
        }
        (!piles.is_empty()).then_some(Self { process, grouping, piles })
    }

    fn tie_to_share(&self, share: &Share<'_>) -> u64 {
        let overdue = share.overdue();
        let is_kept = |member: &&&Member| {
            let since = member.charge.since;
            !may_be_idle_in_pool(member)
                && since + MIN_AGE <= share.observed.end
                && overdue.binary_search(&since).is_ok()
        };
        let mut kept: FxHashMap<Likeness<'_>, Vec<Time>> = FxHashMap::default();
        for member in share.members.iter().filter(is_kept) {
            if let Subject::Descriptor(description) = &member.subject {
                kept.entry(self.grouping.likeness(description)).or_default().push(member.charge.since);
            }
        }
        let mut count = 0;
        for (likeness, pile) in &self.piles {
            if kept.get(likeness).is_some_and(|open_times| !pile.is_replaced_by(open_times)) {
                pile.is_tied.set(true);
                count += pile.count as u64;
            }
        }
        count
    }
}

impl Pile {
    /// Whether the process has been closing the pile's descriptors about as fast as it opened the new ones.
    fn is_replaced_by(&self, open_times: &[Time]) -> bool {
        /// A store may close the old file before it opens the new. What was closed even earlier, such as the requests
        /// that were under way at the attach, has nothing to do with the opens.
        const MAX_LEAD: Duration = Duration::from_secs(1);
        const MIN_RELEASES_PER_OPEN: Fraction = Fraction(1, 2);
        let Some(&first_open) = open_times.first() else { return true };
        let releases = self.releases.iter().filter(|&&at| at + MAX_LEAD >= first_open);
        MIN_RELEASES_PER_OPEN.is_reached_by(releases.count(), open_times.len())
    }
}

/// When a pool's connections have all leaked, an innocent caller dials the next one, and the pool keeps that after its
/// use. Only a response that was never read shows that the connection is not merely waiting for its next user.
fn may_be_idle_in_pool(member: &Member) -> bool {
    let has_unread_response = member.charge.activity.is_some_and(|activity| activity.unread_bytes > 0);
    member.connection.is_some_and(|connection| {
        let is_older_than_trace = connection.opened_at.is_none();
        is_older_than_trace || connection.has_other_user || (connection.is_pooled && !has_unread_response)
    })
}

fn is_pile(process: &Process, likeness: &Likeness<'_>, pile: &Pile) -> bool {
    /// A pool or a store seldom uses all that it has within a short trace, but a leak uses none.
    const MAX_IN_USE: Fraction = Fraction(1, 10);
    let is_large =
        pile.count >= MIN_PILE || process.descriptor_limit.is_some_and(|limit| takes_much_of_limit(pile.count, limit));
    let is_channel = likeness.place == Place::Nowhere && CHANNEL_KINDS.contains(&likeness.kind);
    let serves_children = is_channel && pile.count <= process.children.len() * MAX_CHANNELS_PER_CHILD;
    is_large
        && likeness.kind != Kind::Unknown
        && !serves_children
        && !MAX_IN_USE.is_exceeded_by(pile.in_use, pile.count)
}

fn may_be_in_use(ledger: &Ledger, activity: &OlderActivity, fd: Fd, description: &Description) -> bool {
    /// Clients that stay connected send a heartbeat more often than this.
    const MAX_SILENCE_OF_CLIENT: Duration = Duration::from_secs(10 * 60);
    if description.is_disconnected() {
        return false;
    }
    // An accepted connection may be that of a quiet client, so it counts as in use until its silence is long.
    let may_be_quiet_client = description.socket.as_ref().is_some_and(|socket| socket.accepted) && {
        let silence = activity.details.last_traffic.get(&fd).and_then(|&last| ledger.age_of(last));
        silence.is_none_or(|silence| silence < MAX_SILENCE_OF_CLIENT)
    };
    activity.used.contains(&fd) || may_be_quiet_client
}
