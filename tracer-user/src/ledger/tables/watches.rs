//! inotify instances and their watches.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::{Pid, StackId, Text, Time};
use crate::ledger::sites::{Charge, Member, Sites, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstanceId(pub u64);

/// A watch belongs to an inotify instance, not to a descriptor. `dup` and `fork` give an instance more descriptors, and
/// its watches last until the last of those is closed. So the instances live here, outside the tables, and each counts
/// the table entries that refer to it.
#[derive(Default)]
pub struct Watches {
    instances: FxHashMap<InstanceId, Instance>,
    /// How many instances have ever been created, which is also the latest id.
    pub created: u64,
}

struct Instance {
    references: usize,
    watches: WatchList,
}

/// The watches of one instance, by their number. A watch that is older than the trace is `None`.
pub type WatchList = BTreeMap<i32, Option<Watch>>;

pub struct Watch {
    pub path: Text,
    pub charge: Charge,
}

impl Watches {
    /// Rebuilds what `instances` gave, without any references yet. `Tables::restore` adds those.
    pub fn restore(instances: impl IntoIterator<Item = (InstanceId, WatchList)>, created: u64) -> Self {
        let instances = instances.into_iter().map(|(id, watches)| (id, Instance { references: 0, watches }));
        Self { instances: instances.collect(), created }
    }

    /// All the instances, in no particular order.
    pub fn instances(&self) -> impl Iterator<Item = (InstanceId, &WatchList)> {
        self.instances.iter().map(|(&id, instance)| (id, &instance.watches))
    }

    pub fn instance_count(&self) -> usize {
        self.instances.len()
    }

    /// How many watches all the instances have together.
    pub fn count(&self) -> usize {
        self.instances.values().map(|instance| instance.watches.len()).sum()
    }

    /// The new instance has one reference.
    pub(super) fn create(&mut self) -> InstanceId {
        self.created += 1;
        let id = InstanceId(self.created);
        self.instances.insert(id, Instance { references: 1, watches: WatchList::new() });
        id
    }

    pub(super) fn add_reference(&mut self, id: InstanceId) {
        if let Some(instance) = self.instances.get_mut(&id) {
            instance.references += 1;
        }
    }

    /// With the last reference, the instance goes and its watches are released.
    pub(super) fn drop_reference(&mut self, id: InstanceId, holder: Pid, sites: &mut Sites, at: Time) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.references -= 1;
        if instance.references == 0 {
            for watch in instance.watches.values().flatten() {
                sites.release(watch.charge, holder, at);
            }
            self.instances.remove(&id);
        }
    }

    /// Adds a watch that is older than the trace.
    pub(super) fn add_older(&mut self, id: InstanceId, number: i32, sites: &mut Sites, at: Time) {
        if let Some(instance) = self.instances.get_mut(&id)
            && let Some(Some(replaced)) = instance.watches.insert(number, None)
        {
            sites.write_off(replaced.charge, at);
        }
    }

    pub(super) fn add(
        &mut self,
        id: InstanceId,
        number: i32,
        path: Text,
        stack: Option<StackId>,
        sites: &mut Sites,
        at: Time,
    ) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        // Watching a file a second time adds nothing: the kernel returns the number of the existing watch.
        instance.watches.entry(number).or_insert_with(|| {
            let charge = sites.charge(&Subject::Watch(path.clone()), stack, at);
            Some(Watch { path, charge })
        });
    }

    /// Takes a watch out, as if it had never been added.
    pub(super) fn withdraw(&mut self, id: InstanceId, number: i32, sites: &mut Sites, at: Time) {
        if let Some(Some(watch)) = self.take(id, number) {
            sites.withdraw(watch.charge, at);
        }
    }

    /// Releases a watch, and returns whether it was older than the trace.
    pub(super) fn remove(&mut self, id: InstanceId, number: i32, holder: Pid, sites: &mut Sites, at: Time) -> bool {
        let removed = self.take(id, number);
        if let Some(Some(watch)) = &removed {
            sites.release(watch.charge, holder, at);
        }
        matches!(removed, Some(None))
    }

    pub(super) fn charge_of(&mut self, id: InstanceId, number: i32) -> Option<&mut Charge> {
        Some(&mut self.instances.get_mut(&id)?.watches.get_mut(&number)?.as_mut()?.charge)
    }

    pub(in crate::ledger) fn charges_mut(&mut self) -> impl Iterator<Item = &mut Charge> {
        let watches = self.instances.values_mut().flat_map(|instance| instance.watches.values_mut().flatten());
        watches.map(|watch| &mut watch.charge)
    }

    fn take(&mut self, id: InstanceId, number: i32) -> Option<Option<Watch>> {
        self.instances.get_mut(&id)?.watches.remove(&number)
    }

    /// The numbers of the watches that were added by `since`, and are not among `listed`.
    pub(super) fn missing_from(&self, id: InstanceId, listed: &[i32], since: Time) -> Vec<i32> {
        let listed: FxHashSet<i32> = listed.iter().copied().collect();
        let is_earlier = |watch: &Option<Watch>| watch.as_ref().is_none_or(|watch| watch.charge.since <= since);
        let missing = self.watches_of(id).filter(|(number, watch)| is_earlier(watch) && !listed.contains(number));
        missing.map(|(&number, _)| number).collect()
    }

    pub(super) fn members(&self, id: InstanceId, holder: Pid) -> impl Iterator<Item = Member> {
        let watches = self.watches_of(id).filter_map(|(_, watch)| watch.as_ref());
        watches.map(move |watch| Member {
            charge: watch.charge,
            holder,
            subject: Subject::Watch(watch.path.clone()),
            connection: None,
        })
    }

    /// The numbers of the instance's watches that are older than the trace.
    pub(super) fn older_numbers(&self, id: InstanceId) -> impl Iterator<Item = i32> {
        self.watches_of(id).filter(|(_, watch)| watch.is_none()).map(|(&number, _)| number)
    }

    fn watches_of(&self, id: InstanceId) -> impl Iterator<Item = (&i32, &Option<Watch>)> {
        self.instances.get(&id).into_iter().flat_map(|instance| &instance.watches)
    }
}
