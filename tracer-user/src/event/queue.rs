//! A queue of the events that a source has made and not yet delivered.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::vec::Drain;

use rustc_hash::FxHashMap;

use super::{Event, Fact, Gap, Stack, StackId, Time};

/// A source searches its stacks for unused ones whenever it has defined this many more.
pub const STACKS_PER_SWEEP: usize = 256;

/// Everything that contributes to one trace pushes into the same queue, which keeps the events in order.
#[derive(Default)]
pub struct EventQueue {
    events: Vec<Event>,
    defined_stacks: FxHashMap<StackId, StackHandle>,
    defined_since_sweep: usize,
}

/// Keeps a stack defined. Whoever may name a stack in a later step of the trace must keep this, and not the bare id.
#[derive(Clone, Debug)]
pub struct StackHandle(Rc<StackId>);

impl StackHandle {
    pub fn id(&self) -> StackId {
        *self.0
    }
}

impl EventQueue {
    pub fn push(&mut self, at: Time, fact: Fact) {
        self.events.push(Event { at, fact });
    }

    /// Pushes a gap that concerns the whole trace, and so has no time.
    pub fn push_gap(&mut self, gap: Gap) {
        self.push(Time::ZERO, Fact::Gap(gap));
    }

    /// Pushes `stack`, unless it is defined already.
    ///
    /// The id is a hash of the frames. So a stack that drops out of a backend's cache and comes again gets the same id,
    /// and costs the ledger no more memory.
    pub fn define_stack(&mut self, stack: Stack) -> StackHandle {
        let mut hasher = DefaultHasher::new();
        (&stack.frames, stack.complete).hash(&mut hasher);
        let id = StackId(hasher.finish());
        let handle = self.defined_stacks.entry(id).or_insert_with(|| {
            self.events.push(Event { at: Time::ZERO, fact: Fact::Stack(id, Box::new(stack)) });
            self.defined_since_sweep += 1;
            StackHandle(Rc::new(id))
        });
        handle.clone()
    }

    /// Retires the stacks whose handles have all been dropped, so that the ledger can let go of them.
    pub fn retire_unused_stacks_if_due(&mut self) {
        if self.defined_since_sweep < STACKS_PER_SWEEP {
            return;
        }
        self.defined_since_sweep = 0;
        let unused = self.defined_stacks.extract_if(|_, handle| Rc::strong_count(&handle.0) == 1);
        let ids: Vec<StackId> = unused.map(|(id, _)| id).collect();
        for fact in Fact::retiring(&ids) {
            self.push(Time::ZERO, fact);
        }
    }

    /// The events that have not been delivered yet.
    pub fn pending(&self) -> &[Event] {
        &self.events
    }

    pub fn drain(&mut self) -> Drain<'_, Event> {
        self.events.drain(..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Frame;

    fn stack(line: u32) -> Stack {
        Stack { frames: vec![Frame { line: Some(line), ..Frame::default() }], ..Stack::default() }
    }

    #[test]
    fn only_stacks_without_a_handle_are_retired_and_those_can_be_defined_again() {
        let mut queue = EventQueue::default();
        let kept = queue.define_stack(stack(0));
        for line in 1..=300 {
            queue.define_stack(stack(line));
        }
        queue.drain();
        queue.retire_unused_stacks_if_due();
        let [Event { fact: Fact::StacksRetired(retired), .. }] = queue.pending() else { panic!() };
        assert_eq!((retired.len(), retired.contains(&kept.id())), (300, false));

        queue.drain();
        queue.define_stack(stack(0));
        let again = queue.define_stack(stack(1)).id();
        assert!(matches!(queue.pending(), [Event { fact: Fact::Stack(id, _), .. }] if *id == again));
    }
}
