//! How each part of a checkpoint is redacted.

use super::format::{
    Checkpoint, ClosedDescriptor, Departed, Entry, FailedCalls, Failures, Gaps, Instance, LastChange, Member,
    OlderActivity, Orphaning, Process, Processes, ReceivedSignal, Site, Sites, Spawn, State, Subject, Table, Tables,
    Watch, Watches,
};
use crate::recording::redaction::{Redact, Redaction};

impl Redact for Checkpoint {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            backend,
            has_async_stacks: _,
            is_sampled: _,
            fdtrace_version,
            host,
            runtimes,
            origin: _,
            start: _,
            run_start: _,
            restarts: _,
            mark: _,
            now: _,
            watch_limit: _,
            inotify_instance_limit: _,
            spawn_ceiling: _,
            terminals: _,
            gaps,
            sites,
            processes,
            failures: Failures { failures },
            tables,
        } = self;
        backend.redact(redaction);
        fdtrace_version.redact(redaction);
        *host = None;
        *runtimes = runtimes.iter().map(|runtime| redaction.text(runtime).into()).collect();
        gaps.redact(redaction);
        sites.redact(redaction);
        processes.redact(redaction);
        failures.redact(redaction);
        tables.redact(redaction);
    }
}

impl Redact for Gaps {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            events_lost: _,
            stacks_dropped: _,
            foreign_calls: _,
            processes_not_followed: _,
            faults: _,
            corrected_descriptors: _,
            others,
            version_1_notes,
        } = self;
        others.redact(redaction);
        version_1_notes.redact(redaction);
    }
}

impl Redact for Sites {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { sites, stacks, stack_indexes: _, retired_stack_ids: _ } = self;
        sites.redact(redaction);
        stacks.redact(redaction);
    }
}

impl Redact for Site {
    fn redact(&mut self, redaction: &Redaction) {
        // The keys of `passed_on` are bare names of programs, which is what redaction leaves of a command anyway.
        let Self {
            resource: _,
            identity,
            folder,
            stacks: _,
            history: _,
            first_opened: _,
            last_opened: _,
            last_subject,
            departed,
            passed_on: _,
            collected: _,
        } = self;
        identity.redact(redaction);
        if let Some((_kind, directory)) = folder {
            directory.redact(redaction);
        }
        last_subject.redact(redaction);
        departed.redact(redaction);
    }
}

impl Redact for Departed {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { members, command, lived: _, descriptor_limit: _, was_exhausted: _, crashed: _, was_target: _ } =
            self;
        for Member { charge: _, holder: _, subject, connection: _ } in members {
            subject.redact(redaction);
        }
        redaction.command(command);
    }
}

impl Redact for Subject {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Descriptor(description) => description.redact(redaction),
            Self::Watch(path) => path.redact(redaction),
            Self::Process { pid: _, command, is_orphan: _ } => redaction.command(command),
        }
    }
}

impl Redact for Processes {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { present, gone, forgotten: _ } = self;
        for process in present.values_mut().chain(gone) {
            process.redact(redaction);
        }
    }
}

impl Redact for Process {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            pid: _,
            parent: _,
            command,
            started: _,
            relation: _,
            state,
            tables: _,
            spawn,
            orphaning,
            last_signal,
            descriptor_limit: _,
            resident_bytes: _,
            exhausted: _,
            has_executed: _,
            children: _,
            children_exited: _,
            recent_spawns: _,
            older_children_reaped: _,
        } = self;
        redaction.command(command);
        match state {
            State::Running => {}
            State::Zombie(_at, ending) | State::Exited(_at, ending) => ending.redact(redaction),
        }
        if let Some(Spawn { charge: _, spawner: _, spawner_command }) = spawn {
            redaction.command(spawner_command);
        }
        if let Some(Orphaning { lost_ancestors, signal, was_spawner_signalled: _, older_parent: _ }) = orphaning {
            redaction.commands(lost_ancestors);
            signal.redact(redaction);
        }
        last_signal.redact(redaction);
    }
}

impl Redact for ReceivedSignal {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { at: _, name, to_group: _, stack: _, receiver } = self;
        name.redact(redaction);
        redaction.command(receiver);
    }
}

impl Redact for FailedCalls {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { call, errno, count: _, stack, path, is_exhaustion: _, closed_twice: _, closed_before, first_close } =
            self;
        call.redact(redaction);
        errno.redact(redaction);
        stack.redact(redaction);
        path.redact(redaction);
        closed_before.redact(redaction);
        first_close.redact(redaction);
    }
}

impl Redact for ClosedDescriptor {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { description, open_stack, close_stack, number_was_reused: _ } = self;
        description.redact(redaction);
        open_stack.redact(redaction);
        close_stack.redact(redaction);
    }
}

impl Redact for Tables {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { tables, watches: Watches { instances, created: _ } } = self;
        for table in tables.values_mut() {
            table.redact(redaction);
        }
        for Instance { watches } in instances.values_mut() {
            for Watch { path, charge: _ } in watches.values_mut().flatten() {
                path.redact(redaction);
            }
        }
    }
}

impl Redact for Table {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            entries,
            users: _,
            count_at_start: _,
            counts: _,
            older_released: _,
            older,
            is_frozen: _,
            shutdown: _,
            rebuilt_at: _,
            last_changes,
        } = self;
        if let Some(OlderActivity { details, used: _, closed }) = older {
            details.redact(redaction);
            for (description, _) in closed {
                description.redact(redaction);
            }
        }
        for Entry { description, origin: _, instance: _, connection: _ } in entries.values_mut() {
            description.redact(redaction);
        }
        for LastChange {
            at: _,
            was_closed: _,
            closed_at: _,
            close_stack: _,
            description,
            open_stack: _,
            was_reused: _,
        } in last_changes.values_mut()
        {
            description.redact(redaction);
        }
    }
}
