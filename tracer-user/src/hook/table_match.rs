//! Matches a process's notes with what its descriptor table really holds.
//!
//! A note counts only while the table agrees with it, because native code can close a descriptor and reuse its number
//! without the hook seeing either. The inode is what shows that a note and a descriptor are about the same file.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::companions;
use super::notes::{Note, NotedUser};
use super::records::{Inode, Subject};
use super::unlisted::UnlistedWatchers;
use crate::event::{Description, Fd, Kind, TableChange, Time};
use crate::os::Listing;

/// How far a note's time may be from that of its call. The hook's clock counts whole milliseconds, and is read a
/// moment after the call.
pub const CLOCK_TOLERANCE: Duration = Duration::from_millis(5);

/// The inode of each inotify watch, by the instance's descriptor and the watch's number.
pub type Watches = BTreeMap<(Fd, i32), u64>;

/// A descriptor table as the system listed it while the process kept running.
pub struct TableSnapshot<'a> {
    pub listing: &'a Listing,
    pub watches: &'a Watches,
    /// When the listing began. It may lack what was opened after this.
    pub began: Time,
    /// When the listing ended. Later notes wait for the next snapshot.
    pub ended: Time,
    /// Whether this shows what the process held when the trace began.
    pub is_from_attach: bool,
    /// Whether the listing gives a socket the same inode as the hook's `fstat` does.
    pub has_socket_inodes: bool,
}

/// A place in a table that a note can be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Descriptor(Fd),
    Watch(Fd, i32),
}

impl Slot {
    /// The change that empties the slot.
    pub fn release(self) -> TableChange {
        match self {
            Self::Descriptor(fd) => TableChange::Closed { first: fd, last: fd, stack: None },
            Self::Watch(fd, number) => TableChange::WatchRemoved { fd, number, stack: None },
        }
    }
}

#[derive(Default)]
pub struct TableMatcher {
    /// The notes that no snapshot has confirmed yet, oldest first.
    pub unmatched: Vec<Rc<Note>>,
    matched: BTreeMap<Slot, Match>,
    pub unlisted: UnlistedWatchers,
}

struct Match {
    note: Rc<Note>,
    /// The inode that was in the slot when the note was matched.
    inode: Option<u64>,
}

/// What one snapshot has settled.
#[derive(Default)]
pub struct Outcome {
    /// The newly matched notes, oldest first.
    pub matched: Vec<(Slot, Rc<Note>)>,
    /// The notes that have ended without a snapshot showing their end.
    pub short_lived: Vec<Rc<Note>>,
    /// The earlier matches that have turned out to be wrong.
    pub void: Vec<(Slot, Rc<Note>)>,
}

impl TableSnapshot<'_> {
    /// The outer option is None if the slot is empty, and the inner one if its content has no inode.
    fn inode_at(&self, slot: Slot) -> Option<Option<u64>> {
        match slot {
            Slot::Descriptor(fd) => self.listing.get(&fd).map(|description| description.inode),
            Slot::Watch(fd, number) => self.watches.get(&(fd, number)).map(|&inode| Some(inode)),
        }
    }

    /// Whether `listed` is the file that a note describes.
    fn confirms(&self, listed: &Description, subject: &Subject) -> bool {
        let &Subject::Descriptor { inode, mode, ref only, ref names, .. } = subject else { return false };
        // macOS revokes a terminal when its session ends, and can then no longer describe it.
        if listed.kind == Kind::Unknown {
            return Kind::of_mode(mode, "") == Kind::Device;
        }
        let fits_kind = |kinds: &String| kinds.split(' ').any(|kind| kind == listed.kind.name());
        let fits_name = |names: &Vec<String>| listed.path.split('/').any(|part| names.iter().any(|name| part == name));
        if !(only.as_ref().is_none_or(fits_kind) && names.as_ref().is_none_or(fits_name)) {
            return false;
        }
        let has_same_inode = listed.inode.is_some_and(|exact| Inode::round(exact) == inode.rounded());
        let noted_kind = Kind::of_mode(mode, &listed.path);
        match listed.kind {
            Kind::Socket => noted_kind == Kind::Socket && (has_same_inode || !self.has_socket_inodes),
            // `fstat` describes a kqueue as a FIFO without an inode.
            Kind::Kqueue => noted_kind == Kind::Pipe && only.is_some(),
            _ => noted_kind != Kind::Socket && has_same_inode,
        }
    }
}

impl TableMatcher {
    pub fn update(&mut self, snapshot: &TableSnapshot<'_>) -> Outcome {
        let mut notes = self.take_displaced(snapshot);
        notes.append(&mut self.unmatched);

        let mut outcome = Outcome::default();
        let mut without_fd = Vec::new();
        // The main thread's journal has the lowest number, and outlives those of the workers.
        let journal =
            LazyCell::new(|| snapshot.listing.iter().find(|(_, listed)| listed.is_journal()).map(|(&fd, _)| fd));
        for note in notes {
            match &note.subject {
                _ if note.has_ended() => outcome.short_lived.push(note),
                _ if note.at > snapshot.ended => self.unmatched.push(note),
                Subject::Descriptor { fd, .. } => {
                    let listed = snapshot.listing.get(fd);
                    if listed.is_some_and(|listed| snapshot.confirms(listed, &note.subject)) {
                        self.record_match(Slot::Descriptor(*fd), note.clone(), snapshot, &mut outcome);
                    } else if note.at + CLOCK_TOLERANCE >= snapshot.began {
                        // The listing may have passed this number before it was opened.
                        self.unmatched.push(note);
                    }
                }
                Subject::Watch { is_unlisted: true, .. } => {
                    if let Some(journal) = *journal {
                        outcome.matched.push((self.unlisted.add(journal, note.clone()), note));
                    }
                }
                Subject::Watch { inode, .. } | Subject::Directory { inode } => without_fd.push((inode.rounded(), note)),
                Subject::Child { .. } => {}
            }
        }
        self.match_by_inode(without_fd, snapshot, &mut outcome);
        self.match_companions(snapshot, &mut outcome);
        let void = self.matched.extract_if(.., |_, matched| matched.note.is_void.get());
        outcome.void = void.map(|(slot, matched)| (slot, matched.note)).collect();
        outcome.matched.sort_by_key(|(_, note)| note.at);
        outcome
    }

    fn match_companions(&mut self, snapshot: &TableSnapshot<'_>, outcome: &mut Outcome) {
        let fd_of = |note: &Rc<Note>| if let Subject::Descriptor { fd, .. } = note.subject { Some(fd) } else { None };
        let awaited: FxHashSet<Fd> = self.unmatched.iter().filter_map(fd_of).collect();
        let is_unclaimed = |fd| !self.matched.contains_key(&Slot::Descriptor(fd)) && !awaited.contains(&fd);
        for (fd, note) in companions::pair(snapshot.listing, self.descriptors(), is_unclaimed) {
            self.record_match(Slot::Descriptor(fd), note, snapshot, outcome);
        }
    }

    fn descriptors(&self) -> impl Iterator<Item = (Fd, &Rc<Note>)> {
        self.matched.iter().filter_map(|(&slot, matched)| match slot {
            Slot::Descriptor(fd) => Some((fd, &matched.note)),
            Slot::Watch(..) => None,
        })
    }

    /// The code that has used each connection since the last call, in the order of those uses.
    pub fn take_users(&self) -> Vec<(Fd, NotedUser)> {
        let of_note = |(fd, note): (Fd, &Rc<Note>)| note.users.take().into_iter().map(move |user| (fd, user));
        let mut users: Vec<_> = self.descriptors().filter(|(_, note)| !note.has_ended()).flat_map(of_note).collect();
        users.sort_by_key(|(_, user)| user.at);
        users
    }

    /// The slots whose notes have ended since the last snapshot.
    pub fn ended_slots(&self) -> impl Iterator<Item = Slot> {
        self.matched.iter().filter(|(_, matched)| matched.note.has_ended()).map(|(&slot, _)| slot)
    }

    /// The descriptors that the hook has seen in use since the last call, each with the time of its latest use.
    pub fn take_activity(&self) -> impl Iterator<Item = (Fd, Time)> {
        self.descriptors().filter(|(_, note)| !note.has_ended()).filter_map(|(fd, note)| Some((fd, note.used.take()?)))
    }

    /// Drops the matches that `snapshot` contradicts, and returns those of their notes that may fit another slot.
    ///
    /// Two watchers on one file cannot be told apart, so the one that was closed may have had the other's slot.
    fn take_displaced(&mut self, snapshot: &TableSnapshot<'_>) -> Vec<Rc<Note>> {
        self.matched
            .extract_if(.., |&slot, matched| snapshot.inode_at(slot) != Some(matched.inode))
            .map(|(_, matched)| matched.note)
            .filter(|note| !note.has_ended() && !matches!(note.subject, Subject::Descriptor { .. }))
            .collect()
    }

    /// Matches watchers and open directories, whose descriptor numbers Node does not reveal.
    ///
    /// On Linux a watcher is an inotify watch. On macOS it is a descriptor for a file, and nothing for a directory.
    fn match_by_inode(&mut self, notes: Vec<(u64, Rc<Note>)>, snapshot: &TableSnapshot<'_>, outcome: &mut Outcome) {
        if notes.is_empty() {
            return;
        }
        let uses_inotify = snapshot.listing.values().any(|description| description.kind == Kind::Inotify);
        let mut free_for_watchers: FxHashMap<u64, Vec<Slot>> = FxHashMap::default();
        let mut free_for_directories: FxHashMap<u64, Vec<Slot>> = FxHashMap::default();
        let is_free = |slot: Slot| self.matched.get(&slot).is_none_or(|matched| matched.note.has_ended());
        // The slots are added in reverse, so that `pop` gives the lowest to the oldest note.
        for (&(fd, number), &inode) in snapshot.watches.iter().rev() {
            if is_free(Slot::Watch(fd, number)) {
                free_for_watchers.entry(Inode::round(inode)).or_default().push(Slot::Watch(fd, number));
            }
        }
        for (&fd, description) in snapshot.listing.iter().rev() {
            let free = match description.kind {
                Kind::Directory => &mut free_for_directories,
                Kind::File if !uses_inotify => &mut free_for_watchers,
                _ => continue,
            };
            if let Some(inode) = description.inode
                && is_free(Slot::Descriptor(fd))
            {
                free.entry(Inode::round(inode)).or_default().push(Slot::Descriptor(fd));
            }
        }
        for (inode, note) in notes {
            let is_watcher = matches!(note.subject, Subject::Watch { .. });
            let free = if is_watcher { &mut free_for_watchers } else { &mut free_for_directories };
            match free.get_mut(&inode).and_then(Vec::pop) {
                Some(slot) => self.record_match(slot, note, snapshot, outcome),
                None => self.unmatched.push(note),
            }
        }
    }

    fn record_match(&mut self, slot: Slot, note: Rc<Note>, snapshot: &TableSnapshot<'_>, outcome: &mut Outcome) {
        let replaced =
            self.matched.insert(slot, Match { note: note.clone(), inode: snapshot.inode_at(slot).flatten() });
        // The same file was closed and opened again at the same number, so no snapshot will show that close.
        if let Some(replaced) = replaced
            && replaced.note.has_ended()
        {
            outcome.short_lived.push(replaced.note);
        }
        outcome.matched.push((slot, note));
    }
}
