//! Failed calls, counted by the call, its error and the line that made it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bounds::event_count;
use super::compaction::{beyond_limit, remove_by_index};
use super::sites::{Stacks, location};
use super::tables::LastChange;
use crate::event::{Attempt, Description, Failure, FirstClose, Resource, Stack, Text, is_out_of_terminals};

/// All the failures of one call with one error at one line.
#[derive(Debug)]
pub struct FailedCalls {
    pub call: Text,
    pub errno: Text,
    pub count: u64,
    /// The stack of the first failure, or that of the failure which `closed_before` belongs to.
    pub stack: Option<Arc<Stack>>,
    /// The path that the latest failure asked for.
    pub path: Option<Text>,
    /// Whether the error says that a limit has been reached.
    pub is_exhaustion: bool,
    /// For `close`: how many of the failures were of a descriptor that had been seen to close before.
    pub closed_twice: u64,
    /// The latest of those descriptors.
    pub closed_before: Option<ClosedDescriptor>,
}

/// The last descriptor that had a number, before a close of that number failed.
#[derive(Clone, Debug)]
pub struct ClosedDescriptor {
    pub description: Option<Arc<Description>>,
    pub open_stack: Option<Arc<Stack>>,
    /// The stack of the close that succeeded.
    pub close_stack: Option<Arc<Stack>>,
    /// Whether another stack had used the number before. The failed close may have been meant for its descriptor.
    pub number_was_reused: bool,
}

impl FailedCalls {
    pub fn has_run_out_of_terminals(&self) -> bool {
        is_out_of_terminals(self.path.as_deref(), &self.errno)
    }
}

impl ClosedDescriptor {
    pub(super) fn seen_in_table(close: &LastChange, stacks: &Stacks) -> Self {
        Self {
            description: close.description.clone(),
            open_stack: close.open_stack.map(|index| stacks.all()[index].clone()),
            close_stack: stacks.get(close.close_stack).cloned(),
            number_was_reused: close.was_reused,
        }
    }

    pub(super) fn seen_by_hook(close: &FirstClose, stacks: &Stacks) -> Self {
        Self {
            description: close.path.clone().map(|path| Arc::new(Description { path, ..Description::default() })),
            open_stack: stacks.get(close.open_stack).cloned(),
            close_stack: stacks.get(close.stack).cloned(),
            number_was_reused: close.number_was_reused,
        }
    }
}

#[derive(Default)]
pub struct Failures {
    failures: Vec<FailedCalls>,
    /// Indexes into `failures`.
    by_location: FxHashMap<LocationKey, usize>,
    /// The same by call, errno and index in `Stacks`. Some programs fail thousands of opens in a search of paths, and
    /// this saves formatting the location for each.
    by_stack: FxHashMap<(Text, Text, Option<usize>), usize>,
}

/// Whether the error says that a limit on the resource has been reached.
pub fn is_exhaustion(resource: Resource, errno: &str) -> bool {
    match resource {
        Resource::Descriptor => matches!(errno, "EMFILE" | "ENFILE"),
        Resource::Watch => errno == "ENOSPC",
        Resource::Process => matches!(errno, "EAGAIN" | "EBADF" | "EMFILE" | "ENFILE"),
    }
}

/// Many lines of the application can fail at one line of a dependency, and each is reported under its own name.
#[derive(PartialEq, Eq, Hash)]
struct LocationKey {
    call: Text,
    errno: Text,
    blamed: Option<String>,
    application: Option<String>,
}

fn location_key(call: &Text, errno: &Text, stack: Option<&Arc<Stack>>) -> LocationKey {
    LocationKey {
        call: call.clone(),
        errno: errno.clone(),
        blamed: stack.and_then(|stack| stack.blamed()).map(location),
        application: stack.and_then(|stack| stack.nearest_to_application()).map(location),
    }
}

impl Failures {
    /// Rebuilds what `all` gave.
    pub fn restore(failures: Vec<FailedCalls>) -> Self {
        let keys = failures.iter().map(|calls| location_key(&calls.call, &calls.errno, calls.stack.as_ref()));
        Self { by_location: keys.zip(0..).collect(), by_stack: FxHashMap::default(), failures }
    }

    pub fn all(&self) -> &[FailedCalls] {
        &self.failures
    }

    /// `closed_before` is set if `failure` is a second close of that descriptor.
    pub(super) fn add(&mut self, failure: Failure, closed_before: Option<ClosedDescriptor>, stacks: &Stacks) {
        let index = self.find_or_create(&failure, stacks);
        let calls = &mut self.failures[index];
        calls.count += event_count(failure.count);
        if let Attempt::Acquire { path, .. } = failure.attempt {
            calls.path = path;
            calls.is_exhaustion |= calls.has_run_out_of_terminals();
        }
        if closed_before.is_some() {
            calls.closed_twice += event_count(failure.count);
            // Several callers can share a blamed line in a library, and the stacks must all be about one descriptor.
            calls.stack = stacks.get(failure.stack).cloned();
            calls.closed_before = closed_before;
        }
    }

    /// Merges the lines beyond the limit into an entry without a stack, for each call and error. Returns whether there
    /// were any.
    pub(super) fn merge_rare_lines(&mut self) -> bool {
        let importance = |calls: &FailedCalls| (calls.is_exhaustion || calls.closed_twice > 0, calls.count);
        let with_line = self.failures.iter().enumerate().filter(|(_, calls)| calls.stack.is_some());
        let excess = beyond_limit(with_line.map(|(index, calls)| (importance(calls), index)));
        if excess.is_empty() {
            return false;
        }
        let (removed, _) = remove_by_index(&mut self.failures, |index| excess.contains(&index));
        *self = Self::restore(std::mem::take(&mut self.failures));
        for calls in removed {
            let key = location_key(&calls.call, &calls.errno, None);
            let index = *self.by_location.entry(key).or_insert(self.failures.len());
            match self.failures.get_mut(index) {
                None => self.failures.push(FailedCalls { stack: None, closed_before: None, ..calls }),
                Some(total) => {
                    total.count += calls.count;
                    total.closed_twice += calls.closed_twice;
                    total.is_exhaustion |= calls.is_exhaustion;
                }
            }
        }
        true
    }

    /// Empties the cache that holds the indexes of stacks, after those have changed.
    pub(super) fn forget_lookups(&mut self) {
        self.by_stack.clear();
    }

    fn find_or_create(&mut self, failure: &Failure, stacks: &Stacks) -> usize {
        let Failure { call, errno, attempt, .. } = failure;
        let stack_key = (call.clone(), errno.clone(), stacks.index_of(failure.stack));
        *self.by_stack.entry(stack_key).or_insert_with(|| {
            let stack = stacks.get(failure.stack);
            *self.by_location.entry(location_key(call, errno, stack)).or_insert_with(|| {
                self.failures.push(FailedCalls {
                    call: call.clone(),
                    errno: errno.clone(),
                    count: 0,
                    stack: stack.cloned(),
                    path: None,
                    is_exhaustion: match attempt {
                        Attempt::Acquire { resource, .. } => is_exhaustion(*resource, errno),
                        Attempt::Close { .. } | Attempt::CloseAgain(_) => false,
                    },
                    closed_twice: 0,
                    closed_before: None,
                });
                self.failures.len() - 1
            })
        })
    }
}
