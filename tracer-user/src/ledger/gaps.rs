//! The running totals of what was missed.

use serde::{Deserialize, Serialize};

use crate::event::{Gap, Text};

const MOST_NOTES: usize = 100;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gaps {
    pub events_lost: u64,
    pub stacks_dropped: u64,
    pub foreign_calls: u64,
    pub processes_not_followed: u64,
    pub faults: u64,
    /// Descriptors that a listing showed to be other than the events had it.
    pub corrected_descriptors: u64,
    pub notes: Vec<Text>,
}

impl Gaps {
    pub(super) fn add(&mut self, gap: Gap) {
        match gap {
            Gap::EventsLost(count) => self.events_lost += count,
            Gap::StacksDropped(count) => self.stacks_dropped += count,
            Gap::ForeignCalls(count) => self.foreign_calls += count,
            Gap::ProcessesNotFollowed(count) => self.processes_not_followed += count,
            Gap::Faults(count) => self.faults += count,
            Gap::Other(note) if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) => self.notes.push(note),
            Gap::Other(_) => {}
        }
    }
}
