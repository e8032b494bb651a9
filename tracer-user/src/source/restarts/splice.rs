//! Joins the events of several runs into one stream.
//!
//! Each run has its own clock, and numbers its own tables and stacks. So every time and id in an event is shifted.

use std::time::SystemTime;

use crate::event::{Attempt, Event, Fact, ProcessChange, Provenance, StackId, TableChange, TableId, Time};

/// The ids of each run are shifted by this much more than those of the last. No run uses this many.
const IDS_PER_RUN: u64 = 1 << 40;

#[derive(Default)]
pub struct Splice {
    /// The time of the latest event.
    pub latest: Time,
    /// When the first run began, on the stream's clock and on the wall.
    first: Option<(Time, SystemTime)>,
    /// When the current run began, on its own clock.
    run_start: Time,
    /// The same moment on the stream's clock.
    run_start_in_stream: Time,
    id_offset: u64,
}

impl Splice {
    pub fn join(&mut self, mut event: Event) -> Event {
        if let Fact::Began { clock, .. } = event.fact {
            if self.first.is_some() {
                self.id_offset = self.id_offset.wrapping_add(IDS_PER_RUN);
            }
            let (start, wall) = *self.first.get_or_insert((event.at, clock));
            self.run_start = event.at;
            self.run_start_in_stream = self.latest.max(start + clock.duration_since(wall).unwrap_or_default());
        }
        self.shift_time(&mut event.at);
        self.latest = self.latest.max(event.at);
        match &mut event.fact {
            Fact::Stack(stack, _) | Fact::Released { stack, .. } | Fact::Collected { stack, .. } => {
                self.shift_stack(Some(stack))
            }
            Fact::StacksRetired(stacks) => stacks.iter_mut().for_each(|stack| self.shift_stack(Some(stack))),
            Fact::Table(table, change) => {
                self.shift_table(Some(table));
                self.shift_table_change(change);
            }
            Fact::Process(_, change) => self.shift_process_change(change),
            Fact::Failed(failure) => {
                self.shift_stack(failure.stack.as_mut());
                match &mut failure.attempt {
                    Attempt::Acquire { .. } => {}
                    Attempt::Close { table, .. } => self.shift_table(Some(table)),
                    Attempt::CloseAgain(first) => {
                        self.shift_stack(first.stack.as_mut());
                        self.shift_stack(first.open_stack.as_mut());
                    }
                }
            }
            Fact::Paired(pairs) => {
                self.shift_table(pairs.table.as_mut());
                self.shift_stack(pairs.open_stack.as_mut());
                self.shift_stack(pairs.close_stack.as_mut());
                self.shift_time(&mut pairs.last_closed_at);
            }
            Fact::Activity(sample) => {
                let of_descriptors = sample.descriptors.iter_mut().map(|descriptor| &mut descriptor.table);
                for table in of_descriptors.chain(sample.watches_of_new_files.iter_mut().map(|watch| &mut watch.table))
                {
                    self.shift_table(Some(table));
                }
            }
            Fact::Began { .. } | Fact::Tick | Fact::Compact | Fact::Mark { .. } | Fact::Gap(_) => {}
            Fact::WatchLimits { .. }
            | Fact::SpawnCeiling(_)
            | Fact::Terminals(_)
            | Fact::Tracer { .. }
            | Fact::Runtime(_) => {}
        }
        event
    }

    fn shift_table_change(&self, change: &mut TableChange) {
        use TableChange::*;
        match change {
            Opened { stack, .. } | Closed { stack, .. } | WatchAdded { stack, .. } | WatchRemoved { stack, .. } => {
                self.shift_stack(stack.as_mut());
            }
            Used { stack, since, .. } => {
                self.shift_stack(stack.as_mut());
                if let Some(since) = since {
                    self.shift_time(since);
                }
            }
            Annotated { stack, .. } => self.shift_stack(Some(stack)),
            Attributed { provenance, .. } | WatchAttributed { provenance, .. } => self.shift_provenance(provenance),
            Copied { from, .. } => self.shift_table(from.as_mut()),
            Inherited { from } | Unshared { from, .. } => self.shift_table(Some(from)),
            WatchesListed { since, .. } => self.shift_time(since),
            Listed(listing) => self.shift_time(&mut listing.since),
            Found { .. } | OlderDescribed(_) | Described { .. } | Narrowed { .. } | Dropped | WatchFound { .. } => {}
        }
    }

    fn shift_process_change(&self, change: &mut ProcessChange) {
        use ProcessChange::*;
        match change {
            Found(found) => self.shift_table(found.table.as_mut()),
            Spawned { table, stack, .. } => {
                self.shift_table(Some(table));
                self.shift_stack(stack.as_mut());
            }
            Attributed(parentage) => {
                self.shift_provenance(&mut parentage.provenance);
                self.shift_stack(parentage.lost_parent.as_mut().and_then(|parent| parent.signal.as_mut()?.2.as_mut()));
            }
            Executed { table, .. } => self.shift_table(Some(table)),
            Signalled { stack, .. } => self.shift_stack(stack.as_mut()),
            RanChild | Exited(_) | Reaped | Limit(_) | Resident(_) | Observed { .. } => {}
        }
    }

    fn shift_provenance(&self, provenance: &mut Provenance) {
        self.shift_stack(provenance.stack.as_mut());
        self.shift_time(&mut provenance.since);
    }

    fn shift_time(&self, time: &mut Time) {
        *time = (*time + self.run_start_in_stream).saturating_sub(self.run_start);
    }

    fn shift_table(&self, id: Option<&mut TableId>) {
        if let Some(id) = id {
            id.0 = id.0.wrapping_add(self.id_offset);
        }
    }

    fn shift_stack(&self, id: Option<&mut StackId>) {
        if let Some(id) = id {
            id.0 = id.0.wrapping_add(self.id_offset);
        }
    }
}
