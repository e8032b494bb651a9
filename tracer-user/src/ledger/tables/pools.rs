//! Decides which stack an outgoing connection is charged to.
//!
//! The code that opens a connection for itself must close it, whoever writes to it. But a pool dials for one caller and
//! lends the connection to many, and only the last of them can have failed to give it back. So a connection moves to
//! each user in turn if something shows that it is pooled:
//!
//! - a pool is on the stack that dialled, or a pool has been seen to lend it out;
//! - or the dialler is not known, and the user reaches the connection through a pool or a dependency.
//!
//! A use that names no code of the application moves nothing. If it may be another caller's, the connection is marked,
//! so that the report can doubt the line that it shows.

use super::entry::{Context, Entry, Origin};
use crate::event::{Frame, Kind, Provenance, Stack, StackId, Use};
use crate::ledger::sites::{Connection, Grouping, Sites, Subject};

/// How the site of a new descriptor is chosen. A pooled connection starts where its users would put it, so that one
/// line of the application is one site, whether the pool had to dial for it or not.
pub(super) fn grouping_at_open(kind: Kind, stack: Option<&Stack>) -> Grouping {
    if kind == Kind::Socket && stack.is_some_and(|stack| stack.through_pool) {
        Grouping::Caller
    } else {
        Grouping::Blamed
    }
}

impl Entry {
    /// Records that `stack` is using the connection, and charges it to that stack if it is pooled.
    pub(super) fn record_use(&mut self, how: Use, stack: Option<StackId>, context: &mut Context<'_>) {
        if how == Use::Borrow {
            return self.record_borrow(stack, context);
        }
        let Some(mut connection) = self.connection_or_new(context.sites) else { return };
        let sites = &*context.sites;
        let dialler = connection.open_stack.map(|index| &*sites.stacks.all()[index]);
        let user = sites.stack(stack).map(|user| &**user);
        let is_socket = self.description.kind == Kind::Socket;
        connection.has_seen_checkout |= how == Use::Checkout;
        connection.is_pooled |= how == Use::Checkout || shows_pool(dialler, user, is_socket);

        let is_new_request = how == Use::Checkout || (how == Use::Request && connection.has_sent_request);
        if !connection.is_pooled {
            // A dependency may have a pool that nothing here recognises.
            let dialler = dialler.filter(|dialler| is_socket && dialler.is_through_dependency());
            let may_be_another = dialler.is_some_and(|dialler| !is_same_function(dialler, user));
            connection.has_other_user = may_be_another && (is_new_request || connection.has_other_user);
        } else if user.and_then(known_caller).is_some() {
            self.lend(stack, is_new_request, &mut connection, context);
        } else {
            connection.has_other_user |= is_new_request;
        }
        connection.has_sent_request = how != Use::Checkout;
        self.connection = Some(connection);
    }

    /// Go's `net/http` names each borrower exactly, so its site is chosen as for an ordinary open.
    fn record_borrow(&mut self, stack: Option<StackId>, context: &mut Context<'_>) {
        self.connection = self.connection_or_new(context.sites).map(|earlier| Connection {
            is_pooled: true,
            has_seen_checkout: true,
            is_lent: true,
            has_changed_hands: matches!(self.origin, Origin::Opened(_)),
            has_sent_request: false,
            has_other_user: false,
            ..earlier
        });
        self.move_to(Provenance { stack, since: context.at }, Grouping::Blamed, context);
    }

    /// An inherited descriptor has no connection of its own, because its parent's copy is the one that counts.
    fn connection_or_new(&self, sites: &Sites) -> Option<Connection> {
        let opened_at = match self.origin {
            Origin::Opened(charge) => Some(charge.since),
            Origin::OlderThanTrace(_) => None,
            Origin::Inherited { .. } => return None,
        };
        self.connection
            .or_else(|| Some(Connection { open_stack: self.origin.stack(sites), opened_at, ..Connection::default() }))
    }

    fn lend(
        &mut self,
        user: Option<StackId>,
        is_new_request: bool,
        connection: &mut Connection,
        context: &mut Context<'_>,
    ) {
        let Some(index) = context.sites.stacks.index_of(user) else { return };
        let subject = Subject::Descriptor(self.description.clone());
        self.origin = Origin::Opened(match self.origin {
            Origin::Opened(earlier) => {
                let charge = context.sites.transfer(earlier, &subject, index, Grouping::Caller, context.at);
                // One call dials, takes the connection and writes to it, and has given nothing back in between.
                let was_in_use = connection.is_lent || connection.has_sent_request;
                if (is_new_request && was_in_use) || charge.site != earlier.site {
                    context.sites.record_return(earlier, context.at);
                }
                connection.has_changed_hands |= charge.site != earlier.site;
                charge
            }
            _ => context.sites.charge_grouped(&subject, user, Grouping::Caller, context.at),
        });
        connection.is_lent = true;
        connection.has_other_user = false;
    }
}

fn shows_pool(dialler: Option<&Stack>, user: Option<&Stack>, is_socket: bool) -> bool {
    let is_dialler_known = dialler.and_then(known_caller).is_some();
    let is_reached_through_library = |user: &Stack| user.through_pool || (is_socket && user.is_through_dependency());
    dialler.is_some_and(|dialler| dialler.through_pool)
        || (!is_dialler_known && user.is_some_and(is_reached_through_library))
}

/// The application's line on a stack, unless that frame could not be read.
fn known_caller(stack: &Stack) -> Option<&Frame> {
    stack.application_frame().filter(|frame| !frame.is_unread())
}

/// Whether the application's function that is using a connection was also on the stack that dialled it.
fn is_same_function(dialler: &Stack, user: Option<&Stack>) -> bool {
    let Some(caller) = user.and_then(known_caller) else { return false };
    dialler.frames.iter().any(|frame| {
        (&frame.file, &frame.function, frame.function_start) == (&caller.file, &caller.function, caller.function_start)
    })
}
