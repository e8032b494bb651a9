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
    /// Each thread numbers its own tasks.
    pub fn insert(&mut self, thread: Pid, task: u64, scheduler: Scheduler) {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert((thread, task), scheduler);
    }

    pub fn get(&self, thread: Pid, task: u64) -> Option<&Scheduler> {
        self.recent.get(&(thread, task)).or_else(|| self.older.get(&(thread, task)))
    }
}
