//! The checkpoint as it is saved. The names of these fields are part of the format of a recording.
//!
//! Each type mirrors the ledger's type of the same name, where the fields are explained. What the ledger can work out
//! again, such as its indexes and reference counts, is left out. An index is a plain number here, and nothing about it
//! is known until `validate` has checked it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::event::{
    Description, Ending, Fd, Frame, Gap, Kind, OlderDetails, Pid, Relation, Resource, Stack, StackId, TableId,
    Terminals, Text, Time,
};

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub backend: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fdtrace_version: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Text>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub runtimes: BTreeSet<Text>,
    pub has_async_stacks: bool,
    pub is_sampled: bool,
    pub origin: Option<SystemTime>,
    pub start: Time,
    pub run_start: Time,
    pub restarts: u64,
    pub mark: Option<Time>,
    pub now: Time,
    pub watch_limit: Option<u64>,
    pub inotify_instance_limit: Option<u64>,
    pub spawn_ceiling: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminals: Option<Terminals>,
    pub gaps: Gaps,
    pub sites: Sites,
    pub processes: Processes,
    pub failures: Failures,
    pub tables: Tables,
}

#[derive(Serialize, Deserialize)]
pub struct Gaps {
    pub events_lost: u64,
    pub stacks_dropped: u64,
    pub foreign_calls: u64,
    pub processes_not_followed: u64,
    pub faults: u64,
    pub corrected_descriptors: u64,
    /// The ledger's `notes`. Version 1 lacks this field.
    #[serde(default)]
    pub others: Vec<Gap>,
    /// Version 1 has these sentences instead. The migration moves them to `others`.
    #[serde(default, rename = "notes", skip_serializing)]
    pub version_1_notes: Vec<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct Sites {
    pub sites: Vec<Site>,
    #[serde(rename = "folded")]
    pub stacks: Vec<Arc<Stack>>,
    /// The index in `stacks` of each stack id.
    #[serde(rename = "folded_by_id")]
    pub stack_indexes: BTreeMap<u64, usize>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub retired_stack_ids: BTreeSet<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub resource: Resource,
    pub identity: Text,
    pub folder: Option<(Kind, Text)>,
    pub stacks: Vec<SiteStack>,
    pub history: History,
    pub first_opened: Time,
    pub last_opened: Time,
    pub last_subject: Option<Subject>,
    pub departed: Option<Departed>,
    pub passed_on: BTreeMap<Text, u64>,
    pub collected: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SiteStack {
    #[serde(rename = "folded")]
    pub stack: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_total: bool,
    pub opened: u64,
    pub closed: u64,
    pub lifetimes: Lifetimes,
    pub adopted_lifetimes: Lifetimes,
    #[serde(default, skip_serializing_if = "Lifetimes::is_empty")]
    pub silences: Lifetimes,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Lifetimes {
    pub counts: BTreeMap<u64, u64>,
}

impl Lifetimes {
    fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
pub struct History {
    pub floor: Vec<Time>,
    pub peak: usize,
    pub decline: Vec<Time>,
    /// The holder of each release in `decline`. Those beyond the end of this list are not known.
    #[serde(default, skip_serializing_if = "has_only_none")]
    pub decline_holders: Vec<Option<Pid>>,
    pub counts: TimeSeries,
}

fn has_only_none(holders: &[Option<Pid>]) -> bool {
    holders.iter().all(Option::is_none)
}

#[derive(Serialize, Deserialize)]
pub struct TimeSeries {
    pub counts: Vec<u32>,
    pub doublings: u8,
    pub first: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct Departed {
    pub members: Vec<Member>,
    pub command: Text,
    pub lived: Range<Time>,
    pub descriptor_limit: Option<u64>,
    pub was_exhausted: bool,
    pub crashed: bool,
    pub was_target: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub charge: Charge,
    pub holder: Pid,
    pub subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Connection>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Connection {
    pub open_stack: Option<usize>,
    pub opened_at: Option<Time>,
    pub is_pooled: bool,
    pub has_seen_checkout: bool,
    pub is_lent: bool,
    pub has_changed_hands: bool,
    pub has_sent_request: bool,
    pub has_other_user: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Charge {
    pub site: usize,
    pub stack: usize,
    pub since: Time,
    pub is_adopted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Activity {
    pub last_used: Option<Time>,
    pub unread_bytes: u64,
    pub is_for_new_file: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Descriptor(Arc<Description>),
    Watch(Text),
    Process { pid: Pid, command: Text, is_orphan: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Processes {
    pub present: BTreeMap<Pid, Process>,
    pub gone: Vec<Process>,
    pub forgotten: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub command: Text,
    pub started: SystemTime,
    pub relation: Relation,
    pub state: State,
    pub tables: Vec<TableId>,
    pub spawn: Option<Spawn>,
    pub orphaning: Option<Orphaning>,
    pub last_signal: Option<ReceivedSignal>,
    pub descriptor_limit: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub exhausted: BTreeSet<Resource>,
    pub has_executed: bool,
    pub children: BTreeSet<Pid>,
    pub children_exited: u64,
    pub recent_spawns: Vec<Time>,
    pub older_children_reaped: Vec<Time>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Zombie(Time, Ending),
    Exited(Time, Ending),
}

#[derive(Serialize, Deserialize)]
pub struct Spawn {
    pub charge: Charge,
    pub spawner: Pid,
    pub spawner_command: Text,
}

#[derive(Serialize, Deserialize)]
pub struct Orphaning {
    pub lost_ancestors: Vec<Text>,
    pub signal: Option<ReceivedSignal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_spawner_signalled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub older_parent: Option<(Pid, Time)>,
}

#[derive(Serialize, Deserialize)]
pub struct ReceivedSignal {
    pub at: Time,
    pub name: Text,
    pub to_group: bool,
    pub stack: Option<StackId>,
    pub receiver: Text,
}

#[derive(Serialize, Deserialize)]
pub struct Failures {
    pub failures: Vec<FailedCalls>,
}

#[derive(Serialize, Deserialize)]
pub struct FailedCalls {
    pub call: Text,
    pub errno: Text,
    pub count: u64,
    pub stack: Option<Arc<Stack>>,
    pub path: Option<Text>,
    pub is_exhaustion: bool,
    pub closed_twice: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_before: Option<ClosedDescriptor>,
    /// The blamed frame of the close that succeeded. Older checkpoints have this instead of `closed_before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_close: Option<Frame>,
}

#[derive(Serialize, Deserialize)]
pub struct ClosedDescriptor {
    pub description: Option<Arc<Description>>,
    pub open_stack: Option<Arc<Stack>>,
    pub close_stack: Option<Arc<Stack>>,
    pub number_was_reused: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Tables {
    pub tables: BTreeMap<TableId, Table>,
    pub watches: Watches,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub entries: BTreeMap<Fd, Entry>,
    pub users: BTreeSet<Pid>,
    pub count_at_start: usize,
    pub counts: TimeSeries,
    pub older_released: Vec<(Kind, Time)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub older: Option<OlderActivity>,
    pub is_frozen: bool,
    pub shutdown: Option<Time>,
    #[serde(rename = "reshaped")]
    pub rebuilt_at: Time,
    #[serde(rename = "last_closes")]
    pub last_changes: BTreeMap<Fd, LastChange>,
}

#[derive(Serialize, Deserialize)]
pub struct OlderActivity {
    pub details: OlderDetails,
    pub used: BTreeSet<Fd>,
    pub closed: Vec<(Arc<Description>, Time)>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub description: Arc<Description>,
    pub origin: Origin,
    pub instance: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Connection>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    OlderThanTrace(Option<StackId>),
    Opened(Charge),
    Inherited {
        site: Option<usize>,
        #[serde(rename = "is_unasked")]
        is_incidental: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct LastChange {
    pub at: Time,
    #[serde(rename = "was_open")]
    pub was_closed: bool,
    #[serde(default, skip_serializing_if = "Time::is_zero")]
    pub closed_at: Time,
    #[serde(rename = "stack")]
    pub close_stack: Option<StackId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Arc<Description>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_stack: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_reused: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Watches {
    pub instances: BTreeMap<u64, Instance>,
    pub created: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Instance {
    pub watches: BTreeMap<i32, Option<Watch>>,
}

#[derive(Serialize, Deserialize)]
pub struct Watch {
    pub path: Text,
    pub charge: Charge,
}

impl Checkpoint {
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.tables.tables.values().flat_map(|table| table.entries.values())
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = Connection> {
        let departed = self.sites.sites.iter().flat_map(|site| &site.departed).flat_map(|departed| &departed.members);
        self.entries().filter_map(|entry| entry.connection).chain(departed.filter_map(|member| member.connection))
    }

    /// The charge of every member, with the resource that the member is.
    pub(super) fn charges(&self) -> impl Iterator<Item = (Resource, Charge)> {
        let descriptors = self.entries().filter_map(|entry| match entry.origin {
            Origin::Opened(charge) => Some((Resource::Descriptor, charge)),
            Origin::OlderThanTrace(_) | Origin::Inherited { .. } => None,
        });
        let watches = self.tables.watches.instances.values().flat_map(|instance| instance.watches.values().flatten());
        let spawns = self.processes.present.values().filter_map(|process| process.spawn.as_ref());
        descriptors
            .chain(watches.map(|watch| (Resource::Watch, watch.charge)))
            .chain(spawns.map(|spawn| (Resource::Process, spawn.charge)))
    }

    /// How many members each stack of each site has. A charge that names no such stack is not counted.
    pub(super) fn open_counts(&self) -> Vec<Vec<u64>> {
        let mut counts: Vec<Vec<u64>> = self.sites.sites.iter().map(|site| vec![0; site.stacks.len()]).collect();
        for (_, charge) in self.charges() {
            if let Some(count) = counts.get_mut(charge.site).and_then(|stacks| stacks.get_mut(charge.stack)) {
                *count += 1;
            }
        }
        counts
    }

    /// The inotify instances that some descriptor refers to.
    pub(super) fn referenced_instances(&self) -> BTreeSet<u64> {
        self.entries().filter_map(|entry| entry.instance).collect()
    }
}
