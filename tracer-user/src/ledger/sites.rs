//! Sites: one resource at one blamed line, with the stacks that lead there.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::fold::fold_recursion;
use super::history::{History, Lifetimes};
use crate::event::{Cleanup, Description, Frame, Kind, Pid, Resource, Stack, StackId, Text, Time};

const MOST_HEIRS: usize = 32;
/// With more sites than this, files without a stack are told apart only by their top directory.
const MOST_FINE_SITES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SiteIndex(pub usize);

/// Whom a descriptor, watch or process is charged to, and since when.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Charge {
    pub site: SiteIndex,
    /// An index into the site's stacks.
    pub stack: usize,
    pub since: Time,
    /// An orphan, which another spawn call had started.
    pub is_adopted: bool,
}

/// One open thing of a site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub charge: Charge,
    /// The process that holds it, or that spawned it.
    pub holder: Pid,
    pub subject: Subject,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Descriptor(Arc<Description>),
    Watch(Text),
    Process { pid: Pid, command: Text, is_orphan: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Site {
    pub resource: Resource,
    /// What tells this site from the others, in any run.
    pub identity: Text,
    /// For files and watches without a stack, their kind and the directory that they share.
    pub folder: Option<(Kind, Text)>,
    pub stacks: Vec<SiteStack>,
    pub history: History,
    pub first_opened: Time,
    pub last_opened: Time,
    pub last_subject: Option<Subject>,
    /// The most that a child, or an earlier run of the target, held here when it exited.
    pub departed: Option<Departed>,
    /// How many descriptors from here stayed open in other programs, by the program's name.
    pub passed_on: BTreeMap<Text, u64>,
    /// How many of its descriptors only the garbage collector closed.
    pub collected: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SiteStack {
    /// For `Sites::stack_of`. None where the stack is not known.
    folded: Option<usize>,
    pub opened: u64,
    pub closed: u64,
    lifetimes: Lifetimes,
    /// How long a wrapper lives says nothing about how long its orphans should.
    adopted_lifetimes: Lifetimes,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Departed {
    pub members: Vec<Member>,
    pub command: Text,
    pub lived: std::ops::Range<Time>,
    pub descriptor_limit: Option<u64>,
    pub was_exhausted: bool,
    pub crashed: bool,
    /// It was no child, but the target before a restart.
    pub was_target: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sites {
    sites: Vec<Site>,
    #[serde(skip)]
    by_identity: FxHashMap<Text, SiteIndex>,
    /// Each distinct folded stack once.
    folded: Vec<Arc<Stack>>,
    #[serde(skip)]
    folded_by_frames: FxHashMap<(Vec<Frame>, Option<Cleanup>), usize>,
    folded_by_id: FxHashMap<StackId, usize>,
    #[serde(skip)]
    places: FxHashMap<(Resource, usize), (SiteIndex, usize)>,
}

impl Site {
    fn new(resource: Resource, identity: Text, at: Time) -> Self {
        Self {
            resource,
            identity,
            folder: None,
            stacks: Vec::new(),
            history: History::default(),
            first_opened: at,
            last_opened: at,
            last_subject: None,
            departed: None,
            passed_on: BTreeMap::new(),
            collected: 0,
        }
    }

    /// One site for the directories of a tree below `root`. It has their stacks, in their order.
    pub fn of_tree(kind: Kind, root: &str, parts: &[&Self]) -> Self {
        let (resource, at) = (parts[0].resource, parts[0].first_opened);
        let mut site = Self::new(resource, format!("{resource:?} {} {root}", kind.name()).into(), at);
        let mut floor = Vec::new();
        for part in parts {
            site.stacks.extend(part.stacks.iter().cloned());
            floor.extend(&part.history.floor);
            site.first_opened = site.first_opened.min(part.first_opened);
            site.last_opened = site.last_opened.max(part.last_opened);
            for (heir, count) in &part.passed_on {
                *site.passed_on.entry(heir.clone()).or_default() += count;
            }
        }
        floor.sort_unstable();
        site.history = History::of_rises(floor);
        site
    }

    /// Each stack, with how many of `members` it has opened.
    pub fn open_by_stack(&self, members: &[Member]) -> impl Iterator<Item = (&SiteStack, u64)> {
        let mut open = vec![0; self.stacks.len()];
        members.iter().for_each(|member| open[member.charge.stack] += 1);
        self.stacks.iter().zip(open)
    }
}

impl SiteStack {
    pub fn lifetimes(&self, is_adopted: bool) -> &Lifetimes {
        if is_adopted { &self.adopted_lifetimes } else { &self.lifetimes }
    }
}

impl Subject {
    pub fn resource(&self) -> Resource {
        match self {
            Self::Descriptor(_) => Resource::Descriptor,
            Self::Watch(_) => Resource::Watch,
            Self::Process { .. } => Resource::Process,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Descriptor(description) => description.kind,
            Self::Watch(_) => Kind::Watch,
            Self::Process { .. } => Kind::Process,
        }
    }

    /// Whether one could take the place of the other in a pool. A socket gets its peer, and a
    /// process its program, only later.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind() == other.kind()
            && (matches!(self.kind(), Kind::Socket | Kind::Process) || self.group() == other.group())
    }

    fn directory(&self) -> Option<&str> {
        let path = match self {
            Self::Descriptor(it) if matches!(it.kind, Kind::File | Kind::Directory) => &it.path,
            Self::Watch(path) => path,
            _ => return None,
        };
        Some(path.rsplit_once('/').map_or("", |(directory, _)| directory))
    }

    /// What tells sites apart when there is no stack.
    fn group(&self) -> Text {
        match (self, self.directory()) {
            (Self::Descriptor(it), None) if it.kind != Kind::Terminal => it.shared_target(),
            (Self::Process { command, .. }, _) => command.program(),
            (_, directory) => directory.unwrap_or_default().into(),
        }
    }
}

/// The blamed line where it is known, or else the blamed address.
pub fn place_of(frame: &Frame) -> String {
    let text = |text: &Option<Text>| text.clone().unwrap_or_default();
    match frame.line {
        Some(line) => format!("{}:{line}:{}", text(&frame.file), frame.column.unwrap_or(0)),
        None if frame.is_script() => format!("{}+{}", text(&frame.file), frame.function_start.unwrap_or(0)),
        None if frame.module.is_none() && frame.function.is_some() => text(&frame.function).to_string(),
        None => format!("{}+{:x}", text(&frame.module), frame.offset.unwrap_or(0)),
    }
}

fn key_of(stack: &Stack) -> (Vec<Frame>, Option<Cleanup>) {
    (stack.frames.iter().map(|frame| Frame { approximate: false, ..frame.clone() }).collect(), stack.cleanup)
}

impl Sites {
    pub(super) fn reindex(&mut self) {
        self.folded_by_frames = self.folded.iter().map(|stack| key_of(stack)).zip(0..).collect();
        for (site, index) in self.sites.iter().zip((0..).map(SiteIndex)) {
            self.by_identity.insert(site.identity.clone(), index);
            let stacks = site.stacks.iter().enumerate().filter_map(|(stack, it)| Some((it.folded?, stack)));
            self.places.extend(stacks.map(|(folded, stack)| ((site.resource, folded), (index, stack))));
        }
    }

    pub fn all(&self) -> &[Site] {
        &self.sites
    }

    pub fn stack(&self, id: Option<StackId>) -> Option<&Arc<Stack>> {
        self.folded_index(id).map(|index| &self.folded[index])
    }

    pub fn stack_of(&self, counts: &SiteStack) -> Option<&Stack> {
        counts.folded.map(|index| &*self.folded[index])
    }

    pub(super) fn cleanup(&self, id: Option<StackId>) -> Option<Cleanup> {
        self.stack(id)?.cleanup
    }

    pub(super) fn folded_index(&self, id: Option<StackId>) -> Option<usize> {
        self.folded_by_id.get(&id?).copied()
    }

    pub(super) fn define_stack(&mut self, id: StackId, mut stack: Stack) {
        if stack.frames.is_empty() {
            return;
        }
        stack.frames = fold_recursion(stack.frames);
        let index = *self.folded_by_frames.entry(key_of(&stack)).or_insert(self.folded.len());
        match self.folded.get_mut(index).map(Arc::make_mut) {
            None => self.folded.push(Arc::new(stack)),
            Some(known) => {
                // A line that has once been found for certain is certain.
                known
                    .frames
                    .iter_mut()
                    .zip(&stack.frames)
                    .for_each(|(known, new)| known.approximate &= new.approximate);
                known.listener = known.listener.take().or(stack.listener);
            }
        }
        self.folded_by_id.insert(id, index);
    }

    pub(super) fn charge(&mut self, subject: &Subject, stack: Option<StackId>, at: Time) -> Charge {
        let (site, stack) = match self.folded_index(stack) {
            Some(folded) => self.place_for_stack(subject.resource(), folded, at),
            None => self.place_without_stack(subject, at),
        };
        self.sites[site.0].last_subject = Some(subject.clone());
        self.charge_like(Charge { site, stack, since: at, is_adopted: false }, at)
    }

    /// Charges one more member to the same stack as `other`.
    pub(super) fn charge_like(&mut self, other: Charge, at: Time) -> Charge {
        let site = &mut self.sites[other.site.0];
        site.stacks[other.stack].opened += 1;
        (site.first_opened, site.last_opened) = (site.first_opened.min(at), site.last_opened.max(at));
        site.history.rise(at);
        Charge { since: at, ..other }
    }

    /// The program has released the member.
    pub(super) fn release(&mut self, charge: Charge, at: Time) {
        let stack = &mut self.sites[charge.site.0].stacks[charge.stack];
        let lifetimes = if charge.is_adopted { &mut stack.adopted_lifetimes } else { &mut stack.lifetimes };
        lifetimes.add(at.saturating_sub(charge.since), 1);
        self.sites[charge.site.0].history.decline.push(at);
        self.write_off(charge, at);
    }

    pub(super) fn add_released(&mut self, resource: Resource, stack: StackId, lifetime: Time, count: u64, at: Time) {
        let Some(folded) = self.folded_index(Some(stack)) else { return };
        let (site, stack) = self.place_for_stack(resource, folded, at);
        let stack = &mut self.sites[site.0].stacks[stack];
        (stack.opened, stack.closed) = (stack.opened + count, stack.closed + count);
        stack.lifetimes.add(lifetime, count);
    }

    /// The member no longer counts, though nothing shows that the program would have released it.
    pub(super) fn write_off(&mut self, charge: Charge, at: Time) {
        let site = &mut self.sites[charge.site.0];
        site.stacks[charge.stack].closed += 1;
        site.history.fall(at);
    }

    /// The program had forgotten the member, and the garbage collector has closed it.
    pub(super) fn collect(&mut self, charge: Charge, at: Time) {
        self.sites[charge.site.0].collected += 1;
        self.write_off(charge, at);
    }

    /// The member moves to another site, as if it had never been here.
    pub(super) fn withdraw(&mut self, charge: Charge, at: Time) {
        let site = &mut self.sites[charge.site.0];
        site.stacks[charge.stack].opened -= 1;
        site.history.fall(at);
    }

    pub(super) fn note_passed_on(&mut self, site: SiteIndex, program: &Text) {
        let heirs = &mut self.sites[site.0].passed_on;
        let name = if heirs.len() < MOST_HEIRS || heirs.contains_key(program) { program } else { &"others".into() };
        *heirs.entry(name.clone()).or_default() += 1;
    }

    pub(super) fn note_departed(&mut self, site: SiteIndex, departed: Departed) {
        let slot = &mut self.sites[site.0].departed;
        if slot.as_ref().is_none_or(|earlier| earlier.members.len() < departed.members.len()) {
            *slot = Some(departed);
        }
    }

    fn place_for_stack(&mut self, resource: Resource, folded: usize, at: Time) -> (SiteIndex, usize) {
        if let Some(&place) = self.places.get(&(resource, folded)) {
            return place;
        }
        let index = self.site_at(resource, &self.folded[folded].blamed().map(place_of).unwrap_or_default(), at);
        let site = &mut self.sites[index.0];
        site.stacks.push(SiteStack { folded: Some(folded), ..SiteStack::default() });
        let place = (index, site.stacks.len() - 1);
        self.places.insert((resource, folded), place);
        place
    }

    fn place_without_stack(&mut self, subject: &Subject, at: Time) -> (SiteIndex, usize) {
        let mut group = subject.group();
        if subject.directory().is_some() && self.sites.len() >= MOST_FINE_SITES {
            group = group.match_indices('/').nth(1).map_or(&*group, |(end, _)| &group[..end]).into();
        }
        let index = self.site_at(subject.resource(), &format!("{} {group}", subject.kind().name()), at);
        let site = &mut self.sites[index.0];
        site.stacks.resize_with(1, SiteStack::default);
        site.folder = subject.directory().map(|_| (subject.kind(), group));
        (index, 0)
    }

    fn site_at(&mut self, resource: Resource, place: &str, at: Time) -> SiteIndex {
        let identity = Text::from(format!("{resource:?} {place}"));
        *self.by_identity.entry(identity.clone()).or_insert_with(|| {
            self.sites.push(Site::new(resource, identity, at));
            SiteIndex(self.sites.len() - 1)
        })
    }
}
