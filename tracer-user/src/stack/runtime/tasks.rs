//! The stacks that scheduled the latest tasks of a process.

use rustc_hash::FxHashMap;

use crate::event::Pid;
use crate::stack::walker::Scheduler;

/// At least this many are remembered, and at most twice as many.
const REMEMBERED: usize = 65_536;

#[derive(Default)]
pub struct Tasks {
    recent: FxHashMap<(Pid, u64), Scheduler>,
    older: FxHashMap<(Pid, u64), Scheduler>,
}

impl Tasks {
    pub fn insert(&mut self, key: (Pid, u64), scheduler: Scheduler) {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(key, scheduler);
    }

    pub fn remove(&mut self, key: (Pid, u64)) {
        self.recent.remove(&key);
        self.older.remove(&key);
    }

    pub fn get(&self, key: (Pid, u64)) -> Option<&Scheduler> {
        self.recent.get(&key).or_else(|| self.older.get(&key))
    }
}
