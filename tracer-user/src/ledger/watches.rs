//! inotify instances and their watches. An instance lives as long as any descriptor refers to it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::sites::{Charge, Member, Sites, Subject};
use crate::event::{Pid, StackId, Text, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InstanceId(u64);

#[derive(Default, Serialize, Deserialize)]
pub struct Watches {
    instances: FxHashMap<InstanceId, Instance>,
    created: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Instance {
    descriptors: usize,
    /// By number. None for a watch that is older than the trace.
    watches: BTreeMap<i32, Option<Watch>>,
}

#[derive(Serialize, Deserialize)]
struct Watch {
    path: Text,
    charge: Charge,
}

impl Watches {
    pub fn create(&mut self) -> InstanceId {
        self.created += 1;
        self.instances.insert(InstanceId(self.created), Instance { descriptors: 1, ..Instance::default() });
        InstanceId(self.created)
    }

    fn instance(&mut self, id: Option<InstanceId>) -> Option<&mut Instance> {
        self.instances.get_mut(&id?)
    }

    /// One more descriptor refers to the instance.
    pub fn share(&mut self, id: Option<InstanceId>) {
        if let Some(instance) = self.instance(id) {
            instance.descriptors += 1;
        }
    }

    /// One descriptor fewer refers to the instance.
    pub fn unshare(&mut self, id: Option<InstanceId>, sites: &mut Sites, at: Time) {
        let Some(instance) = self.instance(id) else { return };
        instance.descriptors -= 1;
        if instance.descriptors == 0 {
            instance.watches.values().flatten().for_each(|watch| sites.release(watch.charge, at));
            id.map(|id| self.instances.remove(&id));
        }
    }

    pub fn found(&mut self, id: Option<InstanceId>, number: i32) {
        if let Some(instance) = self.instance(id) {
            instance.watches.insert(number, None);
        }
    }

    pub fn add(
        &mut self,
        id: InstanceId,
        number: i32,
        path: Text,
        stack: Option<StackId>,
        sites: &mut Sites,
        at: Time,
    ) {
        let Some(instance) = self.instance(Some(id)) else { return };
        // Watching a file again returns the watch that it has.
        instance
            .watches
            .entry(number)
            .or_insert_with(|| Some(Watch { charge: sites.charge(&Subject::Watch(path.clone()), stack, at), path }));
    }

    /// Takes the watch out, as if it had never been added.
    pub fn withdraw(&mut self, id: InstanceId, number: i32, sites: &mut Sites, at: Time) {
        if let Some(Some(watch)) = self.instance(Some(id)).and_then(|instance| instance.watches.remove(&number)) {
            sites.withdraw(watch.charge, at);
        }
    }

    /// Returns whether the watch was older than the trace.
    pub fn remove(&mut self, id: InstanceId, number: i32, sites: &mut Sites, at: Time) -> bool {
        match self.instance(Some(id)).and_then(|instance| instance.watches.remove(&number)) {
            Some(Some(watch)) => sites.release(watch.charge, at),
            Some(None) => return true,
            None => {}
        }
        false
    }

    /// The watches from before `since` that are not among `listed`.
    pub fn missing_from(&self, id: InstanceId, listed: &[i32], since: Time) -> Vec<i32> {
        let listed: FxHashSet<i32> = listed.iter().copied().collect();
        let is_earlier = |watch: &Option<Watch>| watch.as_ref().is_none_or(|watch| watch.charge.since <= since);
        let watches = self.instances.get(&id).into_iter().flat_map(|instance| &instance.watches);
        watches.filter(|(number, watch)| is_earlier(watch) && !listed.contains(number)).map(|(&it, _)| it).collect()
    }

    pub fn members(&self, id: InstanceId, holder: Pid) -> impl Iterator<Item = Member> {
        let watches = self.instances.get(&id).into_iter().flat_map(|instance| instance.watches.values().flatten());
        watches.map(move |watch| Member { charge: watch.charge, holder, subject: Subject::Watch(watch.path.clone()) })
    }

    pub fn older_count(&self, id: InstanceId) -> usize {
        self.instances.get(&id).map_or(0, |instance| instance.watches.values().filter(|it| it.is_none()).count())
    }

    pub fn instance_count(&self) -> usize {
        self.instances.len()
    }

    pub fn count(&self) -> usize {
        self.instances.values().map(|instance| instance.watches.len()).sum()
    }
}
