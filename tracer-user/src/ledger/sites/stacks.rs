//! The distinct stacks of a trace, each stored once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::recursion::collapse_recursion;
use crate::event::{Cleanup, Frame, Stack, StackId};
use crate::ledger::compaction::remove_by_index;

/// A source gives ids to stacks as it captured them, so several ids can mean the same path through the source: they may
/// come from different processes, or differ only in the depth of a recursion. Such ids share one index here.
#[derive(Default)]
pub struct Stacks {
    stacks: Vec<Arc<Stack>>,
    /// The `content_hash` of each of `stacks`.
    hashes: Vec<u64>,
    by_hash: FxHashMap<u64, usize>,
    by_id: FxHashMap<StackId, usize>,
    /// The ids in `by_id` that the source will not name again.
    retired: FxHashSet<StackId>,
}

/// The frames, without what plays no part in whether two stacks are the same.
fn comparable_frames(stack: &Stack) -> impl Iterator<Item = Frame> {
    stack.frames.iter().map(|frame| Frame { approximate: false, ..frame.clone() })
}

fn content_hash(stack: &Stack) -> u64 {
    let mut hasher = DefaultHasher::new();
    stack.cleanup.hash(&mut hasher);
    comparable_frames(stack).for_each(|frame| frame.hash(&mut hasher));
    hasher.finish()
}

fn is_same(one: &Stack, other: &Stack) -> bool {
    one.cleanup == other.cleanup && comparable_frames(one).eq(comparable_frames(other))
}

impl Stacks {
    /// Rebuilds what `all`, `ids` and `retired_ids` gave. Each index in `ids` must lie within `stacks`.
    pub fn restore(
        stacks: Vec<Arc<Stack>>,
        ids: impl IntoIterator<Item = (StackId, usize)>,
        retired: impl IntoIterator<Item = StackId>,
    ) -> Self {
        let hashes: Vec<u64> = stacks.iter().map(|stack| content_hash(stack)).collect();
        let by_hash = hashes.iter().copied().zip(0..).collect();
        Self { stacks, hashes, by_hash, by_id: ids.into_iter().collect(), retired: retired.into_iter().collect() }
    }

    pub fn all(&self) -> &[Arc<Stack>] {
        &self.stacks
    }

    /// Each id with its index in `all`, in no particular order.
    pub fn ids(&self) -> impl Iterator<Item = (StackId, usize)> {
        self.by_id.iter().map(|(&id, &index)| (id, index))
    }

    pub fn id_count(&self) -> usize {
        self.by_id.len()
    }

    pub fn retired_ids(&self) -> impl Iterator<Item = StackId> {
        self.retired.iter().copied()
    }

    pub fn index_of(&self, id: Option<StackId>) -> Option<usize> {
        self.by_id.get(&id?).copied()
    }

    pub fn get(&self, id: Option<StackId>) -> Option<&Arc<Stack>> {
        self.index_of(id).map(|index| &self.stacks[index])
    }

    /// Why the runtime made the call with this stack, if it did so of its own accord.
    pub fn cleanup(&self, id: Option<StackId>) -> Option<Cleanup> {
        self.get(id)?.cleanup
    }

    /// A stack without frames is ignored, so that its id means the same as no stack.
    pub(in crate::ledger) fn define(&mut self, id: StackId, mut stack: Stack) {
        if stack.frames.is_empty() {
            return;
        }
        stack.frames = collapse_recursion(stack.frames);
        let hash = content_hash(&stack);
        let index = match self.by_hash.get(&hash) {
            Some(&index) if is_same(&self.stacks[index], &stack) => {
                let known = Arc::make_mut(&mut self.stacks[index]);
                // A line that has once been found for certain stays certain.
                for (known_frame, new_frame) in known.frames.iter_mut().zip(&stack.frames) {
                    known_frame.approximate &= new_frame.approximate;
                }
                known.listener = known.listener.take().or(stack.listener);
                index
            }
            _ => {
                stack.frames.shrink_to_fit();
                self.by_hash.insert(hash, self.stacks.len());
                self.hashes.push(hash);
                self.stacks.push(Arc::new(stack));
                self.stacks.len() - 1
            }
        };
        self.by_id.insert(id, index);
        self.retired.remove(&id);
    }

    pub(in crate::ledger) fn retire(&mut self, ids: Vec<StackId>) {
        self.retired.extend(ids.into_iter().filter(|id| self.by_id.contains_key(id)));
    }

    pub(in crate::ledger) fn retire_all(&mut self) {
        self.retired.extend(self.by_id.keys());
    }

    /// Drops the retired ids that are not in use, and then the stacks that have no id and are not in use either.
    /// Returns the new index of each other stack.
    pub(in crate::ledger) fn drop_unused(
        &mut self,
        ids_in_use: &FxHashSet<StackId>,
        mut indexes_in_use: FxHashSet<usize>,
    ) -> Vec<usize> {
        for id in self.retired.extract_if(|id| !ids_in_use.contains(id)) {
            self.by_id.remove(&id);
        }
        indexes_in_use.extend(self.by_id.values());
        let is_unused = |index| !indexes_in_use.contains(&index);
        let (_, new_indexes) = remove_by_index(&mut self.stacks, is_unused);
        remove_by_index(&mut self.hashes, is_unused);
        self.by_hash = self.hashes.iter().copied().zip(0..).collect();
        for index in self.by_id.values_mut() {
            *index = new_indexes[*index];
        }
        new_indexes
    }
}
