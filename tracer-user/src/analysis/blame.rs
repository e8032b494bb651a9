//! Whose code a site is.

use crate::event::{Excerpt, Frame, Stack};
use crate::ledger::{Ledger, Member, Site};

#[derive(Default)]
pub struct Blame {
    pub frame: Option<Frame>,
    pub source: Option<Excerpt>,
    /// Set only if `frame` lies in a dependency.
    pub application: Option<Frame>,
    pub application_is_listener: bool,
    pub is_caller_hidden: bool,
}

pub fn of(ledger: &Ledger, site: &Site, members: &[Member]) -> Blame {
    let known = site.open_by_stack(members).filter_map(|(counts, open)| Some((ledger.sites.stack_of(counts)?, open)));
    let mut stacks: Vec<(&Stack, u64)> = known.collect();
    stacks.sort_by_key(|&(_, open)| std::cmp::Reverse(open));

    let blamed = stacks.iter().filter_map(|&(stack, _)| Some((stack.blamed()?, stack)));
    let Some((frame, stack)) = blamed.min_by_key(|(frame, _)| frame.approximate) else { return Blame::default() };
    // A caller that closes what it opens must not be named for one that does not.
    let holding = || stacks.iter().filter(|&&(_, open)| open > 0 || members.is_empty()).map(|&(stack, _)| stack);
    let caller = holding().next().and_then(|stack| stack.frames.iter().find(|frame| frame.is_application()));
    let listener = || holding().find_map(|stack| stack.listener.as_ref());
    let application = caller.or_else(listener).filter(|_| frame.package.is_some()).cloned();
    Blame {
        frame: Some(frame.clone()),
        source: stack.excerpt.clone(),
        application_is_listener: application.is_some() && caller.is_none(),
        application,
        is_caller_hidden: frame.runtime && frame.is_script(),
    }
}
