//! A site in the report: one kind of resource acquired at one blamed line, with its verdict, counts and stacks.
//!
//! The descriptors, watches or processes that a site has acquired and not released are its *members*.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Reason};
use super::holdings::Holdings;
use super::process::Family;
use super::usage::{Remedy, Usage};
use crate::event::{Excerpt, Frame, Package, Pid, Resource, Text, UnwindFailure};

#[derive(Debug, Serialize, Deserialize)]
pub struct Site {
    /// The same site has the same id in another run.
    pub id: Text,
    pub resource: Resource,
    pub verdict: Verdict,
    /// An alarm trips `--fail-on-leak`.
    pub alarm: bool,
    /// The site is no alarm, but holds something that a reader should see.
    pub notable: bool,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The blamed frame.
    pub frame: Option<Frame>,
    /// The text of the blamed line.
    pub source: Option<Excerpt>,
    /// The dependency that `frame` lies in.
    pub package: Option<Package>,
    /// The application's nearest code: `frame` itself, or else that of the first of `application_callers`.
    pub application_frame: Option<Frame>,
    /// The text of that line.
    pub application_source: Option<Excerpt>,
    /// `application_frame` is an event listener that was found in the heap, and was on no stack.
    pub application_is_listener: bool,
    /// Only the runtime's own scripts were on the stack, as when Node makes a call a tick after it was asked to.
    pub caller_hidden: bool,
    #[serde(flatten)]
    pub counts: Counts,
    /// How many descriptors from before the trace look like the members. They do not count as open here.
    #[serde(default)]
    pub older_alike: u64,
    /// How many of the open members are from before the trace, which only the hook can know.
    #[serde(default)]
    pub open_before_trace: u64,
    #[serde(flatten)]
    pub connections: Connections,
    /// This is None if the system has said nothing about the use of any member.
    pub usage: Option<Usage>,
    pub remedy: Option<Remedy>,
    /// How many of the open members `--ignore` accepts.
    pub ignored: u64,
    /// This is None unless a mark is set.
    pub since_mark: Option<SinceMark>,
    /// How many descriptors the program forgot, and the garbage collector closed.
    pub closed_by_collector: u64,
    /// The process with the worst verdict, or else with the most members.
    pub holder: Option<Holder>,
    /// A short-lived child that exited with what would otherwise have been an alarm.
    pub held_at_exit: Option<Holder>,
    /// How the holder's share grew. A steady or closed site has none.
    pub growth: Option<Growth>,
    /// The open count at evenly spaced times, the last of which is the end of the trace.
    pub timeline: Vec<u64>,
    #[serde(flatten)]
    pub holdings: Holdings,
    /// How many descriptors stay open here for each child that the holder has started.
    pub left_per_exited_child: Option<u64>,
    /// How many copies stayed open across an exec, by the name of the program that got them.
    pub passed_on: BTreeMap<Text, u64>,
    /// The members, if they are processes.
    pub families: Vec<Family>,
    /// The application's lines that lead to `frame`, if that lies in a dependency. The responsible ones come first.
    #[serde(default)]
    pub application_callers: Vec<ApplicationCaller>,
    pub callers: Vec<Caller>,
    pub stacks: Vec<Stack>,
}

impl Site {
    /// Whether the site is shown without `--all`.
    pub fn needs_attention(&self) -> bool {
        self.alarm || self.notable
    }

    /// Whether this is the total of the closed sites that were merged.
    pub fn is_merged(&self) -> bool {
        matches!(self.stacks[..], [Stack { merged: true, .. }])
    }

    pub fn responsible_callers(&self) -> impl Iterator<Item = &ApplicationCaller> {
        self.application_callers.iter().filter(|caller| caller.responsible)
    }

    /// Whether the site's main fault is that it leaves its descriptors to the garbage collector.
    pub fn is_forgotten(&self) -> bool {
        let is_alarm_for_that =
            matches!(self.evidence.reason, Reason::DependsOnCollector) && self.evidence.max_open.is_none();
        self.closed_by_collector > 0 && (!self.alarm || is_alarm_for_that)
    }
}

/// `analysis/verdict` has the rules. The worst verdict sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The count keeps rising, or rose until a limit stopped it.
    Leak,
    /// The count keeps rising, but the members are in use.
    Growing,
    /// The members were acquired and kept, but their count has stopped growing.
    Held,
    /// The count is bounded while members come and go, as in a pool.
    Steady,
    /// Nothing is left open.
    Closed,
}

/// How a site's outgoing connections came to be charged to it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Connections {
    /// How many of the members are pooled connections whose last user is the site's code.
    pub last_used: u64,
    /// How many of those are older than the trace.
    pub last_used_older: u64,
    /// Whether their pool was seen to lend any of them out. If not, a later user that sent nothing was missed.
    pub checkouts_seen: bool,
    /// The frame that dialled most of the others. It is the application's, if that is known.
    pub opened_by: Option<Frame>,
    /// How many of the members may have been used since by other code, which is then the one responsible.
    pub used_by_others: u64,
    /// The caller is not known, so the site holds only the sockets to one peer.
    pub grouped_by_peer: bool,
}

/// The members that were opened after the mark.
#[derive(Debug, Serialize, Deserialize)]
pub struct SinceMark {
    pub open: u64,
    #[serde(flatten)]
    pub holdings: Holdings,
}

/// The counts of a site, caller or stack. Polling sees only what is open, so it leaves `opened` and `closed` unknown.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub opened: Option<u64>,
    pub closed: Option<u64>,
    pub open: u64,
}

impl Counts {
    pub const ZERO: Self = Self { opened: Some(0), closed: Some(0), open: 0 };

    pub fn only_open(open: u64) -> Self {
        Self { opened: None, closed: None, open }
    }

    pub fn plus(self, other: Self) -> Self {
        let add = |ours: Option<u64>, theirs: Option<u64>| Some(ours?.saturating_add(theirs?));
        Self {
            opened: add(self.opened, other.opened),
            closed: add(self.closed, other.closed),
            open: self.open.saturating_add(other.open),
        }
    }

    /// A sort key that puts the most open first, and among equals the most opened.
    pub fn rank(self) -> impl Ord {
        Reverse((self.open, self.opened))
    }
}

/// A process with its share of a site's members.
#[derive(Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: Pid,
    pub command: Text,
    pub open: u64,
    pub exited: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub bursts: u64,
    /// The size of the median burst, or None if the growth was continuous.
    pub per_burst: Option<u64>,
    /// The average rate, or None if everything came at once.
    pub per_second: Option<f64>,
}

/// The stacks of a site in a dependency that have the same innermost line of the application.
#[derive(Debug, Serialize, Deserialize)]
pub struct ApplicationCaller {
    /// This is None for the stacks on which no code of the application is known.
    pub frame: Option<Frame>,
    pub source: Option<Excerpt>,
    /// `frame` is an event listener that was found in the heap, and was on no stack.
    pub is_listener: bool,
    /// The dependency that the line calls. It differs from the site's if it passes the work on to another.
    pub package: Option<Package>,
    /// The line has left behind a real share of the site's members.
    pub responsible: bool,
    #[serde(flatten)]
    pub counts: Counts,
    /// This is None unless a mark is set.
    pub open_since_mark: Option<u64>,
    /// What calls this line in turn.
    pub callers: Vec<Caller>,
}

/// The stacks of a site that have the same frame at the depth where the site's stacks first differ.
#[derive(Debug, Serialize, Deserialize)]
pub struct Caller {
    /// A few frames from that depth outwards, without those of the runtime.
    pub frames: Vec<Frame>,
    /// This is the total of the closed stacks that were merged, and has no frames.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stack {
    /// The innermost frame comes first. There are none if the stack is not known.
    pub frames: Vec<Frame>,
    /// Whether the frames reach the start of the thread.
    pub complete: bool,
    /// Why the stack is not complete, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unwind_failure: Option<UnwindFailure>,
    /// This is the total of the closed stacks that were merged, and has no frames.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
    #[serde(flatten)]
    pub counts: Counts,
}
