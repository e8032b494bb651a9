//! Failed calls, counted by call, error and stack.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::sites::{Sites, place_of};
use super::table::Close;
use crate::event::{Attempt, Failure, Frame, Resource, Stack, Text};

#[derive(Debug, Serialize, Deserialize)]
pub struct FailedCalls {
    pub call: Text,
    pub errno: Text,
    pub count: u64,
    /// The first stack that failed here.
    pub stack: Option<Arc<Stack>>,
    /// The latest path that was asked for.
    pub path: Option<Text>,
    pub is_exhaustion: bool,
    /// For a close: how many of the descriptors had been seen to close before.
    pub closed_twice: u64,
    /// Where the latest of them was closed first.
    pub first_close: Option<Frame>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Failures {
    failures: Vec<FailedCalls>,
    #[serde(skip)]
    by_place: FxHashMap<(Text, Text, Option<String>), usize>,
    /// Spares the look-up above, for the programs that fail thousands of opens in a search.
    #[serde(skip)]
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

fn blamed_place(stack: Option<&Stack>) -> Option<String> {
    stack?.blamed().map(place_of)
}

impl Failures {
    pub fn all(&self) -> &[FailedCalls] {
        &self.failures
    }

    pub(super) fn reindex(&mut self) {
        let key = |it: &FailedCalls| (it.call.clone(), it.errno.clone(), blamed_place(it.stack.as_deref()));
        self.by_place = self.failures.iter().map(key).zip(0..).collect();
    }

    pub(super) fn add(&mut self, failure: Failure, earlier_close: Option<Close>, sites: &Sites) {
        let Failure { call, errno, stack, attempt, count: times, .. } = failure;
        let key = (call.clone(), errno.clone(), sites.folded_index(stack));
        let index = *self.by_stack.entry(key).or_insert_with(|| {
            let stack = sites.stack(stack).cloned();
            let place = blamed_place(stack.as_deref());
            *self.by_place.entry((call.clone(), errno.clone(), place)).or_insert_with(|| {
                let (count, closed_twice, path, first_close) = (0, 0, None, None);
                let is_exhaustion =
                    matches!(attempt, Attempt::Acquire { resource, .. } if is_exhaustion(resource, &errno));
                self.failures.push(FailedCalls {
                    call,
                    errno,
                    count,
                    stack,
                    path,
                    is_exhaustion,
                    closed_twice,
                    first_close,
                });
                self.failures.len() - 1
            })
        });
        let calls = &mut self.failures[index];
        calls.count = calls.count.saturating_add(times);
        if let Attempt::Acquire { path, .. } = attempt {
            calls.path = path;
        }
        if let Some(close) = earlier_close {
            calls.closed_twice += 1;
            calls.first_close = sites.stack(close.stack).and_then(|stack| stack.blamed()).cloned();
        }
    }
}
