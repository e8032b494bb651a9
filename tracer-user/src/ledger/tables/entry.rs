//! One open descriptor in a table, and what its closing does to the sites and the watches.

use std::sync::Arc;

use super::watches::{InstanceId, Watches};
use crate::event::{Cleanup, Description, Fd, Kind, Language, Pid, Provenance, StackId, Time};
use crate::ledger::bounds;
use crate::ledger::sites::{Charge, Connection, Grouping, SiteIndex, Sites, Subject};

/// Standard input, output and error lie below this, and are meant to be passed on to other programs.
const FIRST_PRIVATE_FD: Fd = 3;

/// An entry may hold a charge and a reference to an inotify instance. So whoever takes an entry out of a table must
/// call `release` or `write_off` on it.
#[derive(Debug)]
pub struct Entry {
    pub description: Arc<Description>,
    pub origin: Origin,
    /// The inotify instance that the descriptor refers to, if it is one.
    pub instance: Option<InstanceId>,
    pub connection: Option<Connection>,
}

/// How a descriptor came into its table. Only one that was `Opened` is a member of a site.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    /// The stack is known if the hook had recorded it before the trace.
    OlderThanTrace(Option<StackId>),
    Opened(Charge),
    /// The descriptor was there before the process, or its present program, started.
    Inherited {
        /// The site that opened the original, unless that is older than the trace.
        site: Option<SiteIndex>,
        /// Whether it merely came along with a fork, rather than being set up for the program, as a pipe is.
        is_incidental: bool,
    },
}

/// What a change to a table needs besides the table itself.
pub(super) struct Context<'a> {
    pub sites: &'a mut Sites,
    pub watches: &'a mut Watches,
    /// The process that the table's members are counted for.
    pub holder: Pid,
    /// The time of the event.
    pub at: Time,
}

impl Origin {
    pub fn site(self) -> Option<SiteIndex> {
        match self {
            Self::OlderThanTrace(_) => None,
            Self::Opened(charge) => Some(charge.site),
            Self::Inherited { site, .. } => site,
        }
    }

    /// The stack that opened the descriptor, as an index into `Stacks::all`.
    pub(super) fn stack(self, sites: &Sites) -> Option<usize> {
        match self {
            Self::OlderThanTrace(stack) => sites.stacks.index_of(stack),
            Self::Opened(charge) => sites.all()[charge.site.0].stacks[charge.stack].stack,
            Self::Inherited { .. } => None,
        }
    }
}

impl Entry {
    /// `shared` is the inotify instance of the descriptor that this one is a copy of.
    pub(super) fn new(
        description: Arc<Description>,
        origin: Origin,
        shared: Option<InstanceId>,
        watches: &mut Watches,
    ) -> Self {
        if let Some(instance) = shared {
            watches.add_reference(instance);
        }
        let instance = shared.or_else(|| (description.kind == Kind::Inotify).then(|| watches.create()));
        Self { description, origin, instance, connection: None }
    }

    /// Whether a program would get this entry, at `fd`, only because nobody set close-on-exec.
    pub fn is_leaked_in(&self, fd: Fd) -> bool {
        fd >= FIRST_PRIVATE_FD && matches!(self.origin, Origin::Inherited { is_incidental: true, .. })
    }

    pub fn is_older_than_trace(&self) -> bool {
        matches!(self.origin, Origin::OlderThanTrace(_))
    }

    /// Charges the descriptor to the stack of `provenance`, and no longer to any other.
    pub(super) fn move_to(&mut self, provenance: Provenance, grouping: Grouping, context: &mut Context<'_>) {
        if let Origin::Opened(earlier) = self.origin {
            context.sites.withdraw(earlier, context.at);
        }
        let subject = Subject::Descriptor(self.description.clone());
        let since = bounds::acquired_at(provenance);
        self.origin = Origin::Opened(context.sites.charge_grouped(&subject, provenance.stack, grouping, since));
    }

    /// The program has closed the descriptor, with a call from `stack`.
    pub(super) fn release(self, stack: Option<StackId>, context: &mut Context<'_>) {
        if let Origin::Opened(charge) = self.origin {
            if context.sites.stacks.cleanup(stack) == Some(Cleanup::Collector) {
                context.sites.collect(charge, context.at);
            } else {
                context.sites.release(charge, context.holder, context.at);
            }
        }
        self.drop_instance(context);
    }

    /// The descriptor is gone, but no close of it was seen.
    pub(super) fn write_off(self, context: &mut Context<'_>) {
        if let Origin::Opened(charge) = self.origin {
            context.sites.write_off(charge, context.at);
        }
        self.drop_instance(context);
    }

    fn drop_instance(self, context: &mut Context<'_>) {
        if let Some(instance) = self.instance {
            context.watches.drop_reference(instance, context.holder, context.sites, context.at);
        }
    }

    /// Moves a Node socket that has just connected to a site for its peer, if no caller is known for it. Otherwise the
    /// sockets of all such callers would be one site.
    pub(super) fn regroup_by_peer(&mut self, context: &mut Context<'_>) {
        let Origin::Opened(charge) = self.origin else { return };
        let Some(index) = self.origin.stack(context.sites) else { return };
        let stack = &context.sites.stacks.all()[index];
        let is_caller_hidden = stack.application_frame().is_none()
            && stack.listener.is_none()
            && stack.blamed().is_some_and(|frame| frame.language == Language::JavaScript);
        if is_caller_hidden {
            let subject = Subject::Descriptor(self.description.clone());
            let grouping = Grouping::Peer(self.description.target());
            let moved = context.sites.transfer(charge, &subject, index, grouping, context.at);
            self.origin = Origin::Opened(Charge { since: charge.since, ..moved });
        }
    }
}
