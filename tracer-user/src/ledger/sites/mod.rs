//! All the sites: which one a new member belongs to, and the ways in which a member stops counting.

mod connection;
mod history;
mod identity;
mod lifetimes;
mod member;
mod recursion;
mod site;
mod stacks;
mod totals;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use connection::Connection;
pub use history::{History, Release};
pub(super) use identity::location;
pub use lifetimes::Lifetimes;
pub use member::{Activity, Charge, Member, SiteIndex, Subject};
pub use site::{Departed, Site, SiteStack};
pub use stacks::Stacks;

use crate::event::{Pid, Resource, Stack, StackId, Text, Time};

/// With more sites than this, files without a stack are told apart only by their top directory. Otherwise a walk over
/// a large tree would leave a site behind for each directory.
const MAX_FINE_GRAINED_SITES: usize = 4096;
/// Even a leaked member is used at first, so what happens this soon after it was acquired shows no lasting use.
const SETUP_TIME: Time = Time::from_millis(250);
/// A server may take this long to answer. Heartbeats that are slower than this count as lasting use from the first one.
const MAX_ANSWER_TIME: Time = Time::from_secs(10);
/// One line has sites for this many peers, and the rest stay together. A crawler that leaks one socket to each of a
/// thousand hosts must still have a site that grows.
const MAX_PEER_SITES: usize = 8;

/// A member with a stack belongs to the site of the stack's blamed frame. A member without one belongs to a site that
/// it shares with similar members, such as the files of one directory.
///
/// `charge` makes a member count. Exactly one of `release`, `collect`, `write_off` and `withdraw` must end that.
#[derive(Default)]
pub struct Sites {
    sites: Vec<Site>,
    pub stacks: Stacks,
    by_identity: FxHashMap<Text, SiteIndex>,
    /// The key has an index into `stacks`. This saves working out the identity at each open.
    by_stack: FxHashMap<(Resource, usize, Grouping), Slot>,
}

/// What decides the site of a member that has a stack.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Grouping {
    /// The blamed frame, which may lie in a dependency.
    Blamed,
    /// The application's innermost frame. All the users of a pool go through the same lines of it.
    Caller,
    /// The blamed frame together with this peer.
    Peer(Text),
}

/// Names one `SiteStack`.
#[derive(Clone, Copy)]
struct Slot {
    site: SiteIndex,
    stack: usize,
}

impl Sites {
    /// Rebuilds what `all` gave. Each stack index in `sites` must lie within `stacks`.
    pub fn restore(sites: Vec<Site>, stacks: Stacks) -> Self {
        Self { by_identity: index_by_identity(&sites), sites, stacks, ..Self::default() }
    }

    pub fn all(&self) -> &[Site] {
        &self.sites
    }

    pub(super) fn all_mut(&mut self) -> &mut [Site] {
        &mut self.sites
    }

    /// Empties the cache that holds indexes, after those have changed.
    pub(super) fn forget_lookups(&mut self) {
        self.by_stack.clear();
    }

    pub fn stack(&self, id: Option<StackId>) -> Option<&Arc<Stack>> {
        self.stacks.get(id)
    }

    pub fn stack_of(&self, counts: &SiteStack) -> Option<&Stack> {
        counts.stack.map(|index| &*self.stacks.all()[index])
    }

    /// Makes `subject` a member of its site, which is created if need be.
    pub(super) fn charge(&mut self, subject: &Subject, stack: Option<StackId>, at: Time) -> Charge {
        self.charge_grouped(subject, stack, Grouping::Blamed, at)
    }

    pub(super) fn charge_grouped(
        &mut self,
        subject: &Subject,
        stack: Option<StackId>,
        grouping: Grouping,
        at: Time,
    ) -> Charge {
        let Slot { site, stack } = match self.stacks.index_of(stack) {
            Some(stack) => self.slot_for_stack(subject.resource(), stack, grouping, at),
            None => self.slot_without_stack(subject, at),
        };
        self.sites[site.0].last_subject = Some(subject.clone());
        self.charge_like(Charge { site, stack, since: at, is_adopted: false, activity: None }, at)
    }

    /// Charges one more member to the same site and stack as `other`.
    pub(super) fn charge_like(&mut self, other: Charge, at: Time) -> Charge {
        let site = &mut self.sites[other.site.0];
        site.stacks[other.stack].opened += 1;
        site.first_opened = site.first_opened.min(at);
        site.last_opened = site.last_opened.max(at);
        site.history.rise(at);
        Charge { since: at, activity: None, ..other }
    }

    /// The program has released the member, which shows how long such members normally live.
    pub(super) fn release(&mut self, charge: Charge, holder: Pid, at: Time) {
        let site = &mut self.sites[charge.site.0];
        let counts = &mut site.stacks[charge.stack];
        let lifetimes = if charge.is_adopted { &mut counts.adopted_lifetimes } else { &mut counts.own_lifetimes };
        lifetimes.add(at.saturating_sub(charge.since), 1);
        if charge.activity.is_some_and(|activity| activity.last_used.is_some()) {
            counts.silences.add(at.saturating_sub(charge.last_used()), 1);
        }
        site.history.record_release(Release { at, holder: Some(holder) });
        self.write_off(charge, at);
    }

    /// The program had forgotten the member, and the garbage collector has closed it.
    pub(super) fn collect(&mut self, charge: Charge, at: Time) {
        self.sites[charge.site.0].collected += 1;
        self.write_off(charge, at);
    }

    /// The member is gone, as at an exit, but nothing shows that the program would have released it.
    pub(super) fn write_off(&mut self, charge: Charge, at: Time) {
        let site = &mut self.sites[charge.site.0];
        site.stacks[charge.stack].closed += 1;
        site.history.fall(at);
    }

    /// The member turns out to belong to another site, so this one no longer counts it as opened.
    pub(super) fn withdraw(&mut self, charge: Charge, at: Time) {
        let site = &mut self.sites[charge.site.0];
        site.stacks[charge.stack].opened -= 1;
        site.history.fall(at);
    }

    /// Moves a member to `stack`, which is an index into `stacks`. Within one site that leaves the history as it is.
    pub(super) fn transfer(
        &mut self,
        earlier: Charge,
        subject: &Subject,
        stack: usize,
        grouping: Grouping,
        at: Time,
    ) -> Charge {
        let slot = self.slot_for_stack(subject.resource(), stack, grouping, at);
        let charge = Charge { site: slot.site, stack: slot.stack, since: at, ..earlier };
        let site = &mut self.sites[slot.site.0];
        site.last_subject = Some(subject.clone());
        if slot.site != earlier.site {
            self.withdraw(earlier, at);
            return self.charge_like(charge, at);
        }
        site.stacks[earlier.stack].opened -= 1;
        site.stacks[slot.stack].opened += 1;
        site.last_opened = site.last_opened.max(at);
        charge
    }

    /// A connection has been used again, which shows how long its earlier user normally keeps one.
    pub(super) fn record_return(&mut self, earlier: Charge, at: Time) {
        let counts = &mut self.sites[earlier.site.0].stacks[earlier.stack];
        counts.own_lifetimes.add(at.saturating_sub(earlier.since), 1);
        counts.silences.add(at.saturating_sub(earlier.last_used()), 1);
    }

    /// The member was last in use at `used_at`. `has_dialled` is whether it is a connection that the program made.
    pub(super) fn record_use(&mut self, charge: &mut Charge, used_at: Time, has_dialled: bool) {
        let previous = charge.last_used();
        // A leaked connection also gets the answer to its request, and a slow answer must not pass for lasting use.
        let awaits_answer = has_dialled && previous <= charge.since.saturating_add(SETUP_TIME);
        let setup_time = if awaits_answer { MAX_ANSWER_TIME } else { SETUP_TIME };
        if used_at > previous && used_at > charge.since.saturating_add(setup_time) {
            self.sites[charge.site.0].stacks[charge.stack].silences.add(used_at - previous, 1);
        }
        let activity = charge.activity.get_or_insert_default();
        activity.last_used = activity.last_used.max(Some(used_at));
    }

    /// Counts members that came and went between two snapshots, or before the trace.
    pub(super) fn add_released(
        &mut self,
        resource: Resource,
        stack: StackId,
        lifetime: Time,
        count: u64,
        opened_at: Option<Time>,
        at: Time,
    ) {
        let Some(slot) = self.slot_for_noted(resource, stack, at) else { return };
        let site = &mut self.sites[slot.site.0];
        // No snapshot has shown this open. Without it the site could seem to have stopped opening, and would be taken
        // for a pool that is draining, whose closes excuse the opens of another site.
        site.last_opened = site.last_opened.max(opened_at.unwrap_or_default());
        let counts = &mut site.stacks[slot.stack];
        counts.opened += count;
        counts.closed += count;
        counts.own_lifetimes.add(lifetime, count);
    }

    /// Counts descriptors that the hook has seen only the garbage collector close.
    ///
    /// Polling cannot tell such a close from the program's own, and may have missed it. So if the trace `is_sampled`,
    /// they also count once more as opened and closed, which is what marks their stack as not having released them.
    pub(super) fn add_collected(&mut self, stack: StackId, count: u64, is_sampled: bool, at: Time) {
        let Some(slot) = self.slot_for_noted(Resource::Descriptor, stack, at) else { return };
        let site = &mut self.sites[slot.site.0];
        site.collected += count;
        if is_sampled {
            site.stacks[slot.stack].opened += count;
            site.stacks[slot.stack].closed += count;
        }
    }

    /// The slot for what the hook has noted and no table has shown. What comes through a pool is taken to be a socket.
    fn slot_for_noted(&mut self, resource: Resource, stack: StackId, at: Time) -> Option<Slot> {
        let stack = self.stacks.index_of(Some(stack))?;
        let is_pooled = resource == Resource::Descriptor && self.stacks.all()[stack].through_pool;
        Some(self.slot_for_stack(resource, stack, if is_pooled { Grouping::Caller } else { Grouping::Blamed }, at))
    }

    /// Counts descriptors from `stack` that were each closed at once, and returns their site.
    pub(super) fn add_pairs(
        &mut self,
        stack: Option<StackId>,
        count: u64,
        is_collected: bool,
        holder: Option<Pid>,
        at: Time,
    ) -> SiteIndex {
        let slot = match self.stacks.index_of(stack) {
            Some(stack) => self.slot_for_stack(Resource::Descriptor, stack, Grouping::Blamed, at),
            None => self.slot_without_stack(&Subject::Descriptor(Arc::default()), at),
        };
        let site = &mut self.sites[slot.site.0];
        // Pairs can come after later events, and the count that they once added to is then no longer known.
        if at >= site.last_opened && site.history.decline.last().is_none_or(|release| at >= release.at) {
            site.history.rise(at);
            site.history.fall(at);
        }
        site.first_opened = site.first_opened.min(at);
        site.last_opened = site.last_opened.max(at);
        let counts = &mut site.stacks[slot.stack];
        counts.opened += count;
        counts.closed += count;
        if is_collected {
            site.collected += count;
        } else {
            counts.own_lifetimes.add(Time::ZERO, count);
            site.history.record_release(Release { at, holder });
        }
        slot.site
    }

    /// Counts a descriptor from `site` that `program` got only because it lacked close-on-exec.
    pub(super) fn count_passed_on(&mut self, site: SiteIndex, program: &Text) {
        self.sites[site.0].add_passed_on(program, 1);
    }

    /// Keeps `departed` if no process has exited with as many of the site's members.
    pub(super) fn keep_largest_departed(&mut self, site: SiteIndex, departed: Departed) {
        let largest = &mut self.sites[site.0].departed;
        if largest.as_ref().is_none_or(|earlier| earlier.members.len() < departed.members.len()) {
            *largest = Some(departed);
        }
    }

    fn slot_for_stack(&mut self, resource: Resource, stack: usize, grouping: Grouping, at: Time) -> Slot {
        let key = (resource, stack, grouping);
        if let Some(&slot) = self.by_stack.get(&key) {
            return slot;
        }
        let frames = &self.stacks.all()[stack];
        let identity = match &key.2 {
            Grouping::Blamed => identity::of_frame(resource, frames.blamed()),
            Grouping::Caller => identity::of_frame(resource, frames.nearest_to_application()),
            Grouping::Peer(peer) => {
                let base = identity::of_frame(resource, frames.blamed());
                let identity = identity::of_peer(&base, peer);
                if !self.by_identity.contains_key(&identity) && self.peer_count(&base) >= MAX_PEER_SITES {
                    return self.slot_for_stack(resource, stack, Grouping::Blamed, at);
                }
                identity
            }
        };
        let site = self.find_or_create(resource, identity, at);
        let slot = Slot { site, stack: self.sites[site.0].position_of(Some(stack)) };
        self.by_stack.insert(key, slot);
        slot
    }

    /// How many peers of the site `base` have sites of their own.
    fn peer_count(&self, base: &str) -> usize {
        self.sites.iter().filter(|site| identity::base_of_peer(&site.identity) == Some(base)).count()
    }

    fn slot_without_stack(&mut self, subject: &Subject, at: Time) -> Slot {
        let mut group = subject.group();
        if subject.directory().is_some() && self.sites.len() >= MAX_FINE_GRAINED_SITES {
            group = top_directory(&group).into();
        }
        let identity = identity::of_group(subject.resource(), subject.kind(), &group);
        let index = self.find_or_create(subject.resource(), identity, at);
        let site = &mut self.sites[index.0];
        site.folder = subject.directory().map(|_| (subject.kind(), group));
        // Such a site has just this one entry, unless a function in a perf map is named like the group.
        Slot { site: index, stack: site.position_of(None) }
    }

    fn find_or_create(&mut self, resource: Resource, identity: Text, at: Time) -> SiteIndex {
        *self.by_identity.entry(identity.clone()).or_insert_with(|| {
            self.sites.push(Site::new(resource, identity, at));
            SiteIndex(self.sites.len() - 1)
        })
    }
}

fn index_by_identity(sites: &[Site]) -> FxHashMap<Text, SiteIndex> {
    sites.iter().map(|site| site.identity.clone()).zip((0..).map(SiteIndex)).collect()
}

/// `/var/log/app` gives `/var`.
fn top_directory(path: &str) -> &str {
    path.match_indices('/').nth(1).map_or(path, |(end, _)| &path[..end])
}
