//! Works out which traced processes a call of `kill` reaches.
//!
//! DTrace and the hook see only the call's arguments. eBPF needs none of this, because the kernel names each receiver.

use std::collections::BTreeMap;

use crate::event::{EventQueue, Fact, Pid, ProcessChange, StackId, Text, Time};
use crate::os::System;

#[derive(Default)]
pub struct SignalRouter {
    processes: BTreeMap<Pid, Address>,
}

struct Address {
    parent: Pid,
    /// The process group that the process was last seen in.
    group: Pid,
    /// The pid by which a sender in the same container names the process.
    namespace_pid: Pid,
}

pub struct SentSignal {
    pub sender: Pid,
    /// The first argument of `kill`: a pid, the negative of a group's id, or zero for the sender's own group.
    pub kill_pid: i32,
    pub name: Text,
    pub stack: Option<StackId>,
}

impl SignalRouter {
    pub fn add(&mut self, system: &dyn System, pid: Pid, parent: Pid, group: Pid) {
        self.processes.insert(pid, Address { parent, group, namespace_pid: system.pid_in_namespace(pid) });
    }

    pub fn remove(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    pub fn group_of(&self, pid: Pid) -> Option<Pid> {
        self.processes.get(&pid).map(|address| address.group)
    }

    /// Pushes an event for each process that receives `signal`.
    pub fn route(&mut self, system: &dyn System, signal: &SentSignal, at: Time, events: &mut EventQueue) {
        let named = signal.kill_pid.unsigned_abs();
        let named =
            self.processes.iter().find(|(_, address)| address.namespace_pid == named).map_or(named, |(&pid, _)| pid);
        let to_group = signal.kill_pid <= 0;
        // A wrapper such as npx handles a signal and then sends it to itself, which must not hide the first sender.
        if named == signal.sender && !to_group {
            return;
        }
        if to_group {
            self.refresh_groups(system, named);
        }
        let group = if signal.kill_pid == 0 { self.group_of(signal.sender) } else { Some(named) };
        for (&pid, address) in &self.processes {
            if pid == named || (to_group && Some(address.group) == group) {
                let change = ProcessChange::Signalled { signal: signal.name.clone(), to_group, stack: signal.stack };
                events.push(at, Fact::Process(pid, change));
            }
        }
    }

    /// No event shows a change of group, so the system is asked. The signal may have ended a process by now. If that is
    /// a child of the group's `leader`, it is taken to have inherited the group.
    fn refresh_groups(&mut self, system: &dyn System, leader: Pid) {
        for (&pid, address) in &mut self.processes {
            match system.status(pid) {
                Some(status) => address.group = status.group,
                None if address.parent == leader => address.group = leader,
                None => {}
            }
        }
    }
}
