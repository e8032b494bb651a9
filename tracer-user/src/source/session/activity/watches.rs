//! Finds the inotify watches that were added for files which had just been created.
//!
//! A watcher that follows a tree hears of a new file through its watch on the directory, so that has to be watched too.
//! A program that makes a file only to watch it gets no such excuse.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::event::{Fd, Pid, TableChange, TableId, Text, Time, WatchId};
use crate::os::System;
use crate::os::clock::Clock;

/// A watcher hears of a new file at once, but on a busy machine it can be seconds behind.
const MAX_FILE_AGE: Duration = Duration::from_secs(10);
/// A file's time is that of the latest clock tick, so it can be this much too early.
const PRECISION: Duration = Duration::from_millis(20);
/// A walk over a large tree adds more watches than are worth checking, and is an alarm by its size alone.
const MAX_WAITING: usize = 1024;

pub struct NewWatches {
    trace_start: Time,
    /// The watches that have not been checked yet, each with its path and the time at which it was added.
    waiting: VecDeque<(WatchId, Text, Time)>,
}

impl NewWatches {
    pub fn new(trace_start: Time) -> Self {
        Self { trace_start, waiting: VecDeque::new() }
    }

    pub fn update(&mut self, table: TableId, change: &TableChange, at: Time) {
        let (fd, number, path, added) = match *change {
            TableChange::WatchAdded { fd, number, ref path, .. } => (fd, number, path, at),
            TableChange::WatchAttributed { fd, number, ref path, provenance } => (fd, number, path, provenance.since),
            _ => return,
        };
        if !path.is_empty() && added >= self.trace_start && self.waiting.len() < MAX_WAITING {
            self.waiting.push_back((WatchId { table, fd, number }, path.clone(), added));
        }
    }

    pub fn sample(&mut self, system: &dyn System, clock: Clock, holders: &BTreeMap<TableId, Pid>) -> Vec<WatchId> {
        let mut watched_inodes: BTreeMap<(Pid, Fd), FxHashSet<u64>> = BTreeMap::new();
        let check = |(watch, path, added): (WatchId, Text, Time)| {
            let pid = *holders.get(&watch.table)?;
            let path = Path::new(&*path);
            let created = clock.time_of_wall(system.metadata(pid, path)?.created().ok()?);
            // A file that is younger than its watch has only taken the place of the one that was watched.
            if created <= self.trace_start || created > added + PRECISION || added > created + MAX_FILE_AGE {
                return None;
            }
            let watched = watched_inodes.entry((pid, watch.fd)).or_insert_with(|| {
                system.watches(pid, watch.fd).into_iter().flatten().map(|watch| watch.inode).collect()
            });
            watched.contains(&system.metadata(pid, path.parent()?)?.ino()).then_some(watch)
        };
        self.waiting.drain(..).filter_map(check).collect()
    }
}
