//! Makes one stream of the runs, each of which has its own clock and numbers its own tables and stacks.

use std::time::SystemTime;

use crate::event::{Attempt, Event, Fact, ProcessChange, Provenance, StackId, TableChange, TableId, Time};

/// No run uses this many ids.
const IDS_PER_RUN: u64 = 1 << 40;

#[derive(Default)]
pub struct Splice {
    /// The time of the latest event.
    pub latest: Time,
    /// When the first run began, on the stream's clock and on the wall.
    first: Option<(Time, SystemTime)>,
    /// When this run began, on its own clock and on the stream's.
    began: (Time, Time),
    first_id: u64,
}

impl Splice {
    pub fn join(&mut self, mut event: Event) -> Event {
        if let Fact::Began { clock, .. } = event.fact {
            self.first_id = self.first_id.wrapping_add(if self.first.is_some() { IDS_PER_RUN } else { 0 });
            let (start, wall) = *self.first.get_or_insert((event.at, clock));
            self.began = (event.at, self.latest.max(start + clock.duration_since(wall).unwrap_or_default()));
        }
        self.time(&mut event.at);
        self.latest = self.latest.max(event.at);
        match &mut event.fact {
            Fact::Stack(stack, _) | Fact::Released { stack, .. } => self.stack(Some(stack)),
            Fact::Table(table, change) => {
                self.table(Some(table));
                self.table_change(change);
            }
            Fact::Process(_, change) => self.process_change(change),
            Fact::Failed(failure) => {
                self.stack(failure.stack.as_mut());
                if let Attempt::Close { table, .. } = &mut failure.attempt {
                    self.table(Some(table));
                }
            }
            Fact::Began { .. } | Fact::Tick | Fact::Mark { .. } | Fact::Gap(_) => {}
            Fact::WatchLimits { .. } | Fact::SpawnCeiling(_) => {}
        }
        event
    }

    fn table_change(&self, change: &mut TableChange) {
        use TableChange::*;
        match change {
            Opened { stack, .. } | Closed { stack, .. } | WatchAdded { stack, .. } | WatchRemoved { stack, .. } => {
                self.stack(stack.as_mut());
            }
            Annotated { stack, .. } => self.stack(Some(stack)),
            Attributed { provenance, .. } | WatchAttributed { provenance, .. } => self.provenance(provenance),
            Copied { from, .. } => self.table(from.as_mut()),
            Inherited { from } | Unshared { from, .. } => self.table(Some(from)),
            WatchesListed { since, .. } => self.time(since),
            Listed(listing) => self.time(&mut listing.since),
            Found { .. } | Described { .. } | Narrowed { .. } | Dropped | WatchFound { .. } => {}
        }
    }

    fn process_change(&self, change: &mut ProcessChange) {
        use ProcessChange::*;
        match change {
            Found(found) => self.table(found.table.as_mut()),
            Spawned { table, stack, .. } => {
                self.table(Some(table));
                self.stack(stack.as_mut());
            }
            Attributed(parentage) => {
                self.provenance(&mut parentage.provenance);
                self.stack(parentage.lost_parent.as_mut().and_then(|parent| parent.signal.as_mut()?.2.as_mut()));
            }
            Executed { table, .. } => self.table(Some(table)),
            Signalled { stack, .. } => self.stack(stack.as_mut()),
            RanChild | Exited(_) | Reaped | Limit(_) | Resident(_) | Observed { .. } => {}
        }
    }

    fn provenance(&self, provenance: &mut Provenance) {
        self.stack(provenance.stack.as_mut());
        self.time(&mut provenance.since);
    }

    fn time(&self, time: &mut Time) {
        *time = (*time + self.began.1).saturating_sub(self.began.0);
    }

    fn table(&self, id: Option<&mut TableId>) {
        id.into_iter().for_each(|id| id.0 = id.0.wrapping_add(self.first_id));
    }

    fn stack(&self, id: Option<&mut StackId>) {
        id.into_iter().for_each(|id| id.0 = id.0.wrapping_add(self.first_id));
    }
}
