//! Follows the sockets and files of each table through the delivered events, and reads them at each sample.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::children::OwnSockets;
use super::descriptor::SampledDescriptor;
use crate::event::{Description, DescriptorActivity, Fact, Fd, Kind, Pid, TableChange, TableId, TableListing, Time};
use crate::os::{OpenDescriptor, Reading, System};

/// Reading a file takes several system calls, which delay events. With more files than this, each sample reads the next batch.
const MAX_FILES_PER_SAMPLE: usize = 1024;
/// A fork must stay cheap, so a child of a process with more than this is not followed through what it has inherited.
const MAX_INHERITED: usize = 1024;
/// The system cannot say through which copy of a descriptor it was used. One to read and one to write are common, and
/// any further copies get no credit, or else a leak of copies would seem to be in use.
const MAX_COPIES_IN_USE: usize = 2;

type Table = BTreeMap<Fd, SampledDescriptor>;

#[derive(Default)]
pub struct Tables {
    tables: BTreeMap<TableId, Table>,
    /// Where among all the files the next sample starts.
    next_file: usize,
}

/// Something new about one descriptor.
pub struct Finding {
    table: TableId,
    fd: Fd,
    since: Time,
    /// The last use and the unread bytes, if either has changed.
    activity: Option<(Option<Time>, u64)>,
    /// The description at the time of the sample, and the one to replace it.
    descriptions: Option<(Arc<Description>, Description)>,
}

fn is_followed(description: &Description) -> bool {
    matches!(description.kind, Kind::Socket | Kind::File) || description.is_provisional
}

impl Tables {
    pub fn update(&mut self, id: TableId, change: &TableChange, at: Time) {
        match *change {
            TableChange::Inherited { from } => self.inherit(id, from, at),
            TableChange::Unshared { from, leaves_old: true, .. } => {
                let table = self.tables.remove(&from).unwrap_or_default();
                self.tables.insert(id, table);
            }
            TableChange::Dropped => {
                self.tables.remove(&id);
            }
            _ => update_table(self.tables.entry(id).or_default(), change, at),
        }
    }

    /// The hook reports uses too, and knows nothing of the bytes that are waiting. Those then have to be sent again.
    pub fn check_delivered(&mut self, activity: &DescriptorActivity) {
        if let Some(followed) = self.tables.get_mut(&activity.table).and_then(|table| table.get_mut(&activity.fd)) {
            followed.is_unreported |= followed.unread_bytes != activity.unread_bytes;
        }
    }

    /// A child's sockets show whether it is working, as when a server forks for each client.
    fn inherit(&mut self, id: TableId, from: TableId, at: Time) {
        let parent = self.tables.get(&from).filter(|parent| parent.len() <= MAX_INHERITED);
        let sockets = parent.into_iter().flatten().filter(|(_, followed)| followed.is_socket());
        let table = sockets.map(|(&fd, socket)| (fd, SampledDescriptor::new(socket.description.clone(), at))).collect();
        self.tables.insert(id, table);
    }

    /// Reads each table through its holder.
    pub fn sample(
        &mut self,
        system: &dyn System,
        holders: &BTreeMap<TableId, Pid>,
        now: Time,
        shutdown: Option<Time>,
    ) -> (Vec<Finding>, OwnSockets) {
        self.tables.retain(|id, _| holders.contains_key(id));
        let mut chosen = choose(&mut self.tables, &mut self.next_file, now);
        let ask = |(id, fd, followed): &'_ (TableId, Fd, &mut SampledDescriptor)| {
            (holders[id], *fd, followed.description.clone())
        };
        let asked: Vec<_> = chosen.iter().map(ask).collect();
        let open: Vec<_> =
            asked.iter().map(|&(pid, fd, ref description)| OpenDescriptor { pid, fd, description }).collect();
        let readings = system.readings(&open);

        let shared = sockets_in_several_tables(&chosen);
        let mut copies_in_use: FxHashMap<(TableId, Option<u64>), usize> = FxHashMap::default();
        let mut findings = Vec::new();
        let mut own_sockets = OwnSockets::default();
        for ((id, fd, followed), reading) in chosen.iter_mut().zip(readings) {
            let inode = followed.description.inode;
            let is_own_socket = followed.is_socket() && !shared.contains(&inode);
            if is_own_socket && followed.has_unix_client() && reading.is_some() {
                own_sockets.unix_servers.insert(holders[id]);
            }
            if let Some(used_at) = reading.and_then(|reading| followed.take_reading(reading, now, shutdown)) {
                let copies = copies_in_use.entry((*id, inode)).or_default();
                *copies += 1;
                // A file that is opened twice has two offsets, but a socket's inode is that of one connection.
                if *copies <= MAX_COPIES_IN_USE || !(followed.is_copy || followed.is_socket()) {
                    followed.record_use(used_at);
                }
                if is_own_socket {
                    own_sockets.users.push((holders[id], used_at));
                }
            }
            findings.extend(finding(*id, *fd, followed, reading));
        }
        (findings, own_sockets)
    }

    /// The descriptor that `finding` is about, unless it has been closed since.
    fn still_open(&self, finding: &Finding) -> Option<&SampledDescriptor> {
        self.tables.get(&finding.table)?.get(&finding.fd).filter(|followed| followed.since == finding.since)
    }

    /// The entry for a sample that is dated `at`.
    pub fn activity(&self, finding: &Finding, at: Time) -> Option<DescriptorActivity> {
        let (last_used, unread_bytes) = self.still_open(finding).and(finding.activity)?;
        let idle = last_used.map(|time| at.saturating_sub(time));
        Some(DescriptorActivity { table: finding.table, fd: finding.fd, idle, unread_bytes })
    }

    /// The backend may have described the descriptor since the sample, and then it knows better.
    pub fn new_description(&self, finding: &Finding) -> Option<Fact> {
        let (old, new) = finding.descriptions.as_ref()?;
        let change = TableChange::Described { fd: finding.fd, description: Arc::new(new.clone()) };
        (self.still_open(finding)?.description == *old).then_some(Fact::Table(finding.table, change))
    }
}

fn update_table(table: &mut Table, change: &TableChange, at: Time) {
    match *change {
        TableChange::Opened { fd, ref description, copy_of, .. } if is_followed(description) => {
            let mut followed = SampledDescriptor::new(description.clone(), at);
            followed.is_member = true;
            followed.is_copy = copy_of.is_some();
            table.insert(fd, followed);
        }
        TableChange::Found { fd, ref description } | TableChange::Copied { fd, ref description, .. }
            if is_followed(description) =>
        {
            let mut followed = SampledDescriptor::new(description.clone(), at);
            followed.awaits_first_use = matches!(change, TableChange::Found { .. });
            table.insert(fd, followed);
        }
        TableChange::Opened { fd, .. } => {
            table.remove(&fd);
        }
        TableChange::Closed { first, last, .. } if first <= last => {
            table.extract_if(first..=last, |_, _| true).for_each(drop)
        }
        TableChange::Narrowed { ref open } => table.retain(|fd, _| open.binary_search(fd).is_ok()),
        TableChange::Described { fd, ref description } => {
            if let Some(followed) = table.get_mut(&fd).filter(|followed| followed.description.may_be(description)) {
                followed.description = Arc::new(followed.description.refreshed(description));
            }
        }
        TableChange::Attributed { fd, .. } => {
            if let Some(followed) = table.get_mut(&fd) {
                followed.mark_site_changed();
            }
        }
        // For a Unix socket or a database's file, a backend's event is the only sign of use that there is.
        TableChange::Used { fd, .. } => {
            if let Some(followed) = table.get_mut(&fd) {
                followed.mark_site_changed();
                followed.record_use(at);
            }
        }
        TableChange::Listed(ref listing) => reconcile(table, listing, at),
        _ => {}
    }
}

/// Takes in what the events have missed or have described only vaguely.
fn reconcile(table: &mut Table, listing: &TableListing, at: Time) {
    table.retain(|fd, followed| {
        let listed = listing.descriptors.get(fd).filter(|listed| followed.description.is_same_file(listed));
        if followed.since >= listing.since || listing.unsettled.contains(fd) {
            return true;
        }
        if let Some(listed) = listed.filter(|&listed| *listed != followed.description) {
            followed.description = Arc::new(followed.description.refreshed(listed));
        }
        listed.is_some()
    });
    for (&fd, description) in listing.descriptors.iter().filter(|(_, description)| is_followed(description)) {
        table.entry(fd).or_insert_with(|| SampledDescriptor::new(description.clone(), at)).is_member = true;
    }
}

/// The descriptors to read in this sample, oldest first, so that an original comes before its copies.
fn choose<'a>(
    tables: &'a mut BTreeMap<TableId, Table>,
    next_file: &mut usize,
    now: Time,
) -> Vec<(TableId, Fd, &'a mut SampledDescriptor)> {
    let all =
        tables.iter_mut().flat_map(|(&id, table)| table.iter_mut().map(move |(&fd, followed)| (id, fd, followed)));
    let (mut chosen, mut files): (Vec<_>, Vec<_>) = all
        .filter(|(_, _, followed)| followed.is_worth_reading(now))
        .partition(|(_, _, followed)| followed.is_socket());
    if files.len() > MAX_FILES_PER_SAMPLE {
        let first = *next_file % files.len();
        files.rotate_left(first);
        files.truncate(MAX_FILES_PER_SAMPLE);
        *next_file = first + MAX_FILES_PER_SAMPLE;
    }
    chosen.append(&mut files);
    chosen.sort_by_key(|(_, _, followed)| followed.since);
    chosen
}

fn sockets_in_several_tables(descriptors: &[(TableId, Fd, &mut SampledDescriptor)]) -> FxHashSet<Option<u64>> {
    let mut first_tables = FxHashMap::default();
    let sockets = descriptors.iter().filter(|(_, _, followed)| followed.is_socket());
    let inodes = sockets.map(|(id, _, socket)| (*id, socket.description.inode));
    inodes.filter(|&(id, inode)| *first_tables.entry(inode).or_insert(id) != id).map(|(_, inode)| inode).collect()
}

fn finding(table: TableId, fd: Fd, followed: &mut SampledDescriptor, reading: Option<Reading>) -> Option<Finding> {
    let is_first_use = followed.last_used > Some(followed.since) && std::mem::take(&mut followed.awaits_first_use);
    let needs_event = (followed.is_member && std::mem::take(&mut followed.is_unreported)) || is_first_use;
    let activity = needs_event.then_some((followed.last_used, followed.unread_bytes));
    let described = reading.and_then(|reading| followed.described_by(reading));
    let descriptions = described.map(|new| (followed.description.clone(), new));
    (needs_event || descriptions.is_some()).then_some(Finding {
        table,
        fd,
        since: followed.since,
        activity,
        descriptions,
    })
}
