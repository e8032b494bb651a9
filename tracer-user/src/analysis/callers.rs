//! A site's stacks, and the frames that tell the caller that leaks from the one that closes.

use std::cmp::Reverse;

use super::report::{Caller, Stack};
use crate::event::Frame;
use crate::ledger::{Ledger, Member, Site, SiteStack};

const FRAMES_PER_CALLER: usize = 4;

/// Most open first.
pub fn stacks(ledger: &Ledger, site: &Site, members: &[Member]) -> Vec<Stack> {
    let describe = |(counts, open): (&SiteStack, u64)| Stack {
        frames: ledger.sites.stack_of(counts).map(|stack| stack.frames.clone()).unwrap_or_default(),
        complete: ledger.sites.stack_of(counts).is_some_and(|stack| stack.complete),
        opened: counts.opened,
        closed: counts.opened.saturating_sub(open),
        open,
    };
    let mut stacks: Vec<Stack> = site.open_by_stack(members).map(describe).filter(|stack| stack.opened > 0).collect();
    stacks.sort_by_key(|stack| Reverse((stack.open, stack.opened)));
    stacks
}

/// Groups `stacks` by the first frame in which they differ. Most open first.
pub fn group(stacks: &[Stack]) -> Vec<Caller> {
    let paths: Vec<Vec<&Frame>> = stacks.iter().map(callers_of).collect();
    let Some(first) = paths.first() else { return Vec::new() };
    let parting = (0..first.len()).find(|&depth| paths.iter().any(|path| path.get(depth) != first.get(depth)));
    let parting = parting.unwrap_or(0);

    let mut callers: Vec<Caller> = Vec::new();
    let mut indexes = rustc_hash::FxHashMap::default();
    for (stack, path) in stacks.iter().zip(&paths) {
        let index = *indexes.entry(path.get(parting)).or_insert_with(|| {
            let frames = path.iter().skip(parting).take(FRAMES_PER_CALLER).map(|&frame| frame.clone()).collect();
            callers.push(Caller { frames, opened: 0, closed: 0, open: 0 });
            callers.len() - 1
        });
        let caller = &mut callers[index];
        (caller.opened, caller.closed) = (caller.opened + stack.opened, caller.closed + stack.closed);
        caller.open += stack.open;
    }
    callers.sort_by_key(|caller| Reverse((caller.open, caller.opened)));
    callers
}

/// The frames beyond the blamed one. The application's own say most, so they alone are given if there are any.
fn callers_of(stack: &Stack) -> Vec<&Frame> {
    let outside_runtime = stack.frames.iter().filter(|frame| !frame.runtime).skip(1);
    let mut callers: Vec<&Frame> = outside_runtime.filter(|frame| frame.module.is_some()).collect();
    if callers.iter().any(|frame| frame.is_application()) {
        callers.retain(|frame| frame.is_application());
    }
    callers
}
