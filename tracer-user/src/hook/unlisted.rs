//! Follows the watchers that hold nothing which the system lists, and so are known from their notes alone.
//!
//! On macOS those are the watchers of directories. Each is counted as a watch of the hook's journal.

use std::rc::Rc;

use super::notes::Note;
use super::table_match::Slot;
use crate::event::Fd;

#[derive(Default)]
pub struct UnlistedWatchers {
    live: Vec<(Slot, Rc<Note>)>,
    last_number: i32,
}

impl UnlistedWatchers {
    /// Returns the slot that the watcher gets.
    pub fn add(&mut self, journal: Fd, note: Rc<Note>) -> Slot {
        self.last_number = self.last_number.wrapping_add(1);
        let slot = Slot::Watch(journal, self.last_number);
        self.live.push((slot, note));
        slot
    }

    /// Returns the slots of the watchers that have been closed since the last call.
    pub fn take_ended(&mut self) -> Vec<Slot> {
        self.live.extract_if(.., |(_, note)| note.has_ended()).map(|(slot, _)| slot).collect()
    }
}
