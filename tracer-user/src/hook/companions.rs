//! Charges the files that an addon opens later, beside one that it has opened for a call, to that same call.
//!
//! SQLite opens `app.db-wal` at a connection's first query, in a method that the hook does not wrap. Closing the
//! connection closes that file too, so the line that made the connection is the responsible one. Such a *companion* is
//! recognised by its name, and each connection has at most one of each name.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::notes::Note;
use super::records::Subject;
use crate::event::{Fd, Kind};
use crate::os::Listing;

/// Pairs the `unclaimed` descriptors that are companions with the notes of their main files. `matched` has the other
/// descriptors, including the companions that have been paired before.
pub fn pair<'a>(
    listing: &Listing,
    matched: impl Iterator<Item = (Fd, &'a Rc<Note>)>,
    unclaimed: impl Fn(Fd) -> bool,
) -> Vec<(Fd, Rc<Note>)> {
    let mut notes_by_path: FxHashMap<&str, Vec<&Rc<Note>>> = FxHashMap::default();
    let mut paired = FxHashSet::default();
    for (fd, note) in matched.filter(|(_, note)| !note.has_ended()) {
        let (Subject::Descriptor { fd: main, is_from_addon: true, .. }, Some(listed)) =
            (&note.subject, listing.get(&fd))
        else {
            continue;
        };
        if fd == *main {
            notes_by_path.entry(&listed.path).or_default().push(note);
        } else {
            paired.insert((Rc::as_ptr(note), &*listed.path));
        }
    }
    if notes_by_path.is_empty() {
        return Vec::new();
    }

    let mut companions_by_path: FxHashMap<&str, Vec<Fd>> = FxHashMap::default();
    for (&fd, listed) in listing.iter().filter(|&(&fd, listed)| listed.kind == Kind::File && unclaimed(fd)) {
        companions_by_path.entry(&listed.path).or_default().push(fd);
    }
    let mut pairs = Vec::new();
    for (path, numbers) in companions_by_path {
        let Some(notes) = main_path(path).and_then(|main| notes_by_path.get(main)) else { continue };
        let mut lacking: Vec<_> = notes.iter().filter(|note| !paired.contains(&(Rc::as_ptr(note), path))).collect();
        // A connection that has just been made is the likeliest to have opened a new companion.
        lacking.sort_by_key(|note| note.at);
        pairs.extend(numbers.into_iter().rev().zip(lacking.into_iter().rev().map(|&note| note.clone())));
    }
    pairs
}

/// `/data/app.db-wal` and `/data/app.db.lock` both give `/data/app.db`.
fn main_path(companion: &str) -> Option<&str> {
    companion.rsplit_once(['-', '.']).filter(|(_, ending)| !ending.contains('/')).map(|(main, _)| main)
}
