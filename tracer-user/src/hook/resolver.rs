//! Resolves the stacks that one process has noted, each when it is first needed.

use std::hash::BuildHasher;
use std::time::SystemTime;

use rustc_hash::FxBuildHasher;

use super::notes::{Note, NotedFailure, NotedStack};
use super::records::Header;
use crate::event::{
    Attempt, Cleanup, EventQueue, Failure, FirstClose, Frame, Gap, Pid, Provenance, Resource, Stack, StackId, Text,
};
use crate::os::{Filesystem, Identity};
use crate::stack::{CallSiteResolver, call_site_resolver};

pub struct Resolver {
    started: SystemTime,
    filesystem: Filesystem,
    identity: Identity,
    /// The runtime of the latest stack, with its resolver unless it is one that fdtrace does not know.
    latest: Option<(String, Option<Box<dyn CallSiteResolver>>)>,
}

/// No script is running when the collector closes something, so one frame of the runtime stands for it.
fn collector_stack() -> Stack {
    let frame = Frame { function: Some("(garbage collector)".into()), runtime: true, ..Frame::default() };
    Stack { frames: vec![frame], complete: true, cleanup: Some(Cleanup::Collector), ..Stack::default() }
}

impl Resolver {
    /// `started` is when the process started. Its files are read from `filesystem`, with the rights of `identity`.
    pub fn new(started: SystemTime, filesystem: Filesystem, identity: Identity) -> Self {
        Self { started, filesystem, identity, latest: None }
    }

    /// The first call for a stack applies source maps, reads the blamed line, and emits the stack.
    pub fn stack_id(&mut self, noted: &NotedStack, events: &mut EventQueue) -> StackId {
        let handle = noted.handle.get_or_init(|| {
            if noted.is_collector {
                return events.define_stack(collector_stack());
            }
            let Some(call_sites) = self.for_runtime_of(&noted.header) else {
                events.push_gap(Gap::HookTooNew);
                return events.define_stack(Stack::default());
            };
            let mut stack = call_sites.resolve(&noted.call_sites, noted.complete);
            stack.through_pool |= noted.through_pool;
            for gap in call_sites.drain_gaps() {
                events.push_gap(gap);
            }
            let of_application: Vec<&Frame> = stack.frames.iter().filter(|frame| frame.is_application()).collect();
            if !of_application.is_empty() {
                noted.application_hash.get_or_init(|| FxBuildHasher.hash_one(of_application));
            }
            events.define_stack(stack)
        });
        handle.id()
    }

    /// Identifies a stack by the application's frames alone, which are its call path. One call path has several stacks,
    /// depending on how the runtime has got to it.
    pub fn call_path_id(&mut self, noted: &NotedStack, events: &mut EventQueue) -> u64 {
        let stack = self.stack_id(noted, events);
        noted.application_hash.get().copied().unwrap_or(stack.0)
    }

    pub fn provenance(&mut self, note: &Note, events: &mut EventQueue) -> Provenance {
        Provenance { stack: Some(self.stack_id(&note.stack, events)), since: note.at }
    }

    pub fn optional_stack_id(&mut self, noted: Option<&NotedStack>, events: &mut EventQueue) -> Option<StackId> {
        noted.map(|noted| self.stack_id(noted, events))
    }

    pub fn failure(&mut self, pid: Pid, noted: &NotedFailure, events: &mut EventQueue) -> Failure {
        let resource = match (&*noted.call, &*noted.errno) {
            ("spawn", "EMFILE" | "ENFILE") => Resource::Descriptor,
            ("spawn", _) => Resource::Process,
            ("watch", "ENOSPC") => Resource::Watch,
            _ => Resource::Descriptor,
        };
        let attempt = match &noted.first_close {
            Some(close) => Attempt::CloseAgain(FirstClose {
                stack: self.optional_stack_id(close.closer.as_deref(), events),
                open_stack: self.optional_stack_id(close.opener.as_deref(), events),
                path: close.path.as_deref().map(Text::from),
                number_was_reused: close.was_number_reused,
            }),
            None => Attempt::Acquire { resource, path: noted.path.as_deref().map(Text::from) },
        };
        let stack = Some(self.stack_id(&noted.stack, events));
        Failure {
            pid,
            call: noted.call.as_str().into(),
            errno: noted.errno.as_str().into(),
            stack,
            attempt,
            count: noted.count,
        }
    }

    fn for_runtime_of(&mut self, header: &Header) -> Option<&mut Box<dyn CallSiteResolver>> {
        let runtime = header.runtime();
        if self.latest.as_ref().is_none_or(|(latest, _)| latest != runtime) {
            let invocation = header.invocation(self.started);
            let call_sites = call_site_resolver(runtime, &invocation, self.filesystem.clone(), self.identity);
            self.latest = Some((runtime.to_owned(), call_sites));
        }
        self.latest.as_mut()?.1.as_mut()
    }
}
