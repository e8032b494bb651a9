//! How each type of event is redacted.

use super::{Redact, Redaction};
use crate::event::{
    Attempt, Description, Ending, Fact, Failure, FirstClose, FoundProcess, Frame, LostParent, OlderDetails, Package,
    Parentage, ProcessChange, Socket, Stack, TableChange, TableListing,
};

impl Redact for Fact {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Began { backend, clock: _, async_stacks: _, is_sampled: _ } => backend.redact(redaction),
            Self::Tracer { host, version } => {
                *host = None;
                version.redact(redaction);
            }
            Self::Runtime(runtime) => runtime.redact(redaction),
            Self::Stack(_id, stack) => stack.redact(redaction),
            Self::Table(_id, change) => change.redact(redaction),
            Self::Process(_pid, change) => change.redact(redaction),
            Self::Failed(failure) => failure.redact(redaction),
            Self::Gap(gap) => gap.redact(redaction),
            Self::Tick
            | Self::StacksRetired(_)
            | Self::Compact
            | Self::Paired(_)
            | Self::Mark { is_set: _ }
            | Self::WatchLimits { watches: _, instances: _ }
            | Self::SpawnCeiling(_)
            | Self::Terminals(_)
            | Self::Collected { stack: _, count: _ }
            | Self::Activity(_)
            | Self::Released { resource: _, stack: _, lifetime: _, count: _, age: _ } => {}
        }
    }
}

impl Redact for Failure {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { pid: _, call, errno, stack: _, attempt, count: _ } = self;
        call.redact(redaction);
        errno.redact(redaction);
        match attempt {
            Attempt::Acquire { resource: _, path } => path.redact(redaction),
            Attempt::Close { table: _, fd: _ } => {}
            Attempt::CloseAgain(FirstClose { stack: _, open_stack: _, path, number_was_reused: _ }) => {
                path.redact(redaction);
            }
        }
    }
}

impl Redact for Stack {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            frames,
            complete: _,
            unwind_failure: _,
            excerpt,
            application_excerpt,
            listener,
            cleanup: _,
            through_pool: _,
        } = self;
        frames.redact(redaction);
        *excerpt = None;
        *application_excerpt = None;
        listener.redact(redaction);
    }
}

impl Redact for Frame {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            function,
            file,
            line: _,
            column: _,
            module,
            offset: _,
            language: _,
            approximate: _,
            runtime: _,
            package,
            function_start: _,
        } = self;
        function.redact(redaction);
        file.redact(redaction);
        module.redact(redaction);
        package.redact(redaction);
    }
}

impl Redact for Package {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { name, version } = self;
        name.redact(redaction);
        version.redact(redaction);
    }
}

impl Redact for TableChange {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Found { fd: _, description }
            | Self::Opened { fd: _, description, copy_of: _, stack: _ }
            | Self::Described { fd: _, description }
            | Self::Copied { fd: _, description, from: _ } => description.redact(redaction),
            Self::WatchAdded { fd: _, number: _, path, stack: _ }
            | Self::WatchAttributed { fd: _, number: _, path, provenance: _ } => path.redact(redaction),
            Self::OlderDescribed(details) => details.redact(redaction),
            Self::Listed(listing) => listing.redact(redaction),
            Self::Attributed { fd: _, provenance: _ }
            | Self::Used { fd: _, how: _, stack: _, since: _ }
            | Self::Annotated { fd: _, stack: _ }
            | Self::Closed { first: _, last: _, stack: _ }
            | Self::Inherited { from: _ }
            | Self::Unshared { from: _, pid: _, is_main: _, leaves_old: _ }
            | Self::Narrowed { open: _ }
            | Self::Dropped
            | Self::WatchFound { fd: _, number: _ }
            | Self::WatchRemoved { fd: _, number: _, stack: _ }
            | Self::WatchesListed { fd: _, since: _, numbers: _ } => {}
        }
    }
}

impl Redact for OlderDetails {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { last_traffic: _, created: _, watch_paths } = self;
        for path in watch_paths.values_mut().flat_map(|paths| paths.values_mut()) {
            path.redact(redaction);
        }
    }
}

impl Redact for TableListing {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { since: _, descriptors, unsettled: _ } = self;
        for description in descriptors.values_mut() {
            description.redact(redaction);
        }
    }
}

impl Redact for Description {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { kind: _, path, inode: _, access: _, deleted_bytes: _, socket, is_provisional: _ } = self;
        path.redact(redaction);
        socket.redact(redaction);
    }
}

impl Redact for Socket {
    fn redact(&mut self, redaction: &Redaction) {
        // The address of a Unix socket is a path.
        let Self { protocol: _, local, peer, accepted: _, state: _ } = self;
        local.redact(redaction);
        peer.redact(redaction);
    }
}

impl Redact for ProcessChange {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Found(process) => process.redact(redaction),
            Self::Spawned { spawner: _, parent: _, table: _, stack: _, command }
            | Self::Observed { parent: _, command, resident_bytes: _ } => redaction.commands(command),
            Self::Attributed(parentage) => parentage.redact(redaction),
            Self::Executed { command, table: _ } => redaction.command(command),
            Self::Signalled { signal, to_group: _, stack: _ } => signal.redact(redaction),
            Self::Exited(ending) => ending.redact(redaction),
            Self::RanChild | Self::Reaped | Self::Limit(_) | Self::Resident(_) => {}
        }
    }
}

impl Redact for FoundProcess {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { parent: _, command, started: _, relation: _, table: _, is_zombie: _ } = self;
        redaction.command(command);
    }
}

impl Redact for Parentage {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { spawner: _, provenance: _, lost_parent } = self;
        lost_parent.redact(redaction);
    }
}

impl Redact for LostParent {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { command, signal } = self;
        redaction.command(command);
        if let Some((name, _to_group, _stack)) = signal {
            name.redact(redaction);
        }
    }
}

impl Redact for Ending {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Signal(name) => name.redact(redaction),
            Self::Status(_) | Self::Unknown => {}
        }
    }
}
