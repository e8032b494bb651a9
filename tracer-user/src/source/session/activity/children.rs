//! Tells which child processes are working, from their processor time and the use of their sockets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::event::{Pid, ProcessChange, Relation, Time};
use crate::os::System;

/// Even a child that is then forgotten has to start, so what it does at first is no sign of lasting use.
const START_UP_TIME: Duration = Duration::from_secs(1);
/// Processor time is judged over at least this long. In a shorter time, one tick of an idle timer would be a large share.
const MIN_WINDOW: Duration = Duration::from_secs(1);
/// A child works if it runs for at least one part in this many of the time.
const WORK_DIVISOR: u32 = 1000;
/// The traffic of a Unix socket is not counted, and a light request takes far less than that. But a process that was
/// forked for one client, as by Postgres, does not run at all between requests. So much less counts as work for it.
const SERVING_DIVISOR: u32 = 50_000;
/// An idle runtime tidies up once, as V8 does some seconds after it has started. So the first busy windows do not count.
const IGNORED_BUSY_WINDOWS: u32 = 2;

/// What a sample of the tables has shown about the sockets that only one process holds.
#[derive(Default)]
pub struct OwnSockets {
    /// The processes that have used one, each with the time of that use.
    pub users: Vec<(Pid, Time)>,
    /// The processes that have a client on a Unix socket.
    pub unix_servers: BTreeSet<Pid>,
}

#[derive(Default)]
pub struct Children(BTreeMap<Pid, Child>);

struct Child {
    parent: Option<Pid>,
    since: Time,
    /// When the present window began, and the child's processor time then.
    window: Option<(Time, Duration)>,
    busy_windows: u32,
}

impl Children {
    pub fn update(&mut self, pid: Pid, change: &ProcessChange, at: Time) {
        match change {
            &ProcessChange::Spawned { parent, .. } => {
                self.0.insert(pid, Child { parent: Some(parent), since: at, window: None, busy_windows: 0 });
            }
            // The hook may know where an older child came from, and then that counts against a site too.
            ProcessChange::Found(found) if found.relation == Relation::Descendant && found.table.is_some() => {
                self.0.insert(pid, Child { parent: found.parent, since: at, window: None, busy_windows: 0 });
            }
            ProcessChange::Exited(_) => {
                self.0.remove(&pid);
            }
            _ => {}
        }
    }

    /// Returns the children that have worked since the last sample.
    pub fn sample(&mut self, system: &dyn System, sockets: &OwnSockets, now: Time, shutdown: Option<Time>) -> Vec<Pid> {
        let has_started =
            |pid: &Pid, time: Time| self.0.get(pid).is_some_and(|child| child.since + START_UP_TIME <= time);
        let mut workers: Vec<Pid> =
            sockets.users.iter().filter(|(pid, used_at)| has_started(pid, *used_at)).map(|&(pid, _)| pid).collect();
        // Every child may be busy with shutting down.
        if shutdown.is_none() {
            for (&pid, child) in &mut self.0 {
                let divisor = if sockets.unix_servers.contains(&pid) { SERVING_DIVISOR } else { WORK_DIVISOR };
                workers.extend(child.has_worked(system, pid, divisor, now).then_some(pid));
            }
        }
        // A wrapper such as `sh -c` only waits, and is needed for as long as what it has started works.
        let mut busy = BTreeSet::new();
        while let Some(pid) = workers.pop() {
            if let Some(child) = self.0.get(&pid)
                && busy.insert(pid)
            {
                workers.extend(child.parent);
            }
        }
        busy.into_iter().collect()
    }
}

impl Child {
    fn has_worked(&mut self, system: &dyn System, pid: Pid, divisor: u32, now: Time) -> bool {
        if now < self.window.map_or(self.since + START_UP_TIME, |(began, _)| began + MIN_WINDOW) {
            return false;
        }
        let Some(total) = system.processor_time(pid) else { return false };
        let earlier = self.window.replace((now, total));
        let is_busy = earlier.is_some_and(|(began, earlier)| total.saturating_sub(earlier) >= (now - began) / divisor);
        self.busy_windows += u32::from(is_busy);
        is_busy && self.busy_windows > IGNORED_BUSY_WINDOWS
    }
}
