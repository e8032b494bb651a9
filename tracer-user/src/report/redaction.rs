//! How `--redact` applies to a saved JSON report. A report that is made from events needs none of this, because the
//! events were redacted on their way into the ledger.

use std::collections::BTreeMap;

use super::evidence::{Evidence, Reason};
use super::failure::Failure;
use super::holdings::{Holdings, Referent, ReferentKind};
use super::process::{Descriptor, Family, MissedSignal, Older, OlderChildren, Process};
use super::service::{ExecLeak, TableGrowth};
use super::site::{ApplicationCaller, Caller, Connections, Holder, SinceMark, Site, Stack};
use super::{Environment, Report, Warning};
use crate::event::Text;
use crate::recording::{Redact, Redaction};

impl Redact for Report {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            schema: _,
            backend,
            environment: Environment { host, date: _, fdtrace_version, runtimes },
            seconds: _,
            restarts: _,
            mark: _,
            lost_events: _,
            warnings,
            forecasts: _,
            timelines: _,
            sites,
            table_growth,
            exec_leaks,
            processes,
            processes_not_listed: _,
            older_families,
            failures,
        } = self;
        backend.redact(redaction);
        *host = None;
        fdtrace_version.redact(redaction);
        runtimes.redact(redaction);
        warnings.redact(redaction);
        sites.redact(redaction);
        table_growth.redact(redaction);
        exec_leaks.redact(redaction);
        processes.redact(redaction);
        older_families.redact(redaction);
        failures.redact(redaction);
    }
}

impl Redact for Warning {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::NoLineNumbers { module } => module.redact(redaction),
            Self::RuntimeUnsupported { runtime } => runtime.redact(redaction),
            Self::PatternUnused { pattern } => pattern.redact(redaction),
            Self::Other { text } => text.redact(redaction),
            Self::Gap(gap) => gap.redact(redaction),
            Self::EventsLost { count: _, larger_ring_helps: _ }
            | Self::StacksDropped { count: _, larger_ring_helps: _ }
            | Self::ForeignCalls { count: _ }
            | Self::ProcessesNotFollowed { count: _ }
            | Self::Faults { count: _ }
            | Self::DescriptorsCorrected { count: _ }
            | Self::GeneratedCodeUnnamed
            | Self::PerfMapLacksLines
            | Self::LinesNeedHook
            | Self::PythonCallerHidden
            | Self::JavascriptCallerHidden { async_stacks: _ }
            | Self::JavascriptFramesUnread
            | Self::PythonFramesUnread
            | Self::JavaCallerHidden
            | Self::JavaFramesUnread
            | Self::VirtualThreadsParked { count: _ }
            | Self::OnlyRuntimeOnStack
            | Self::ConnectionsMayBePooled
            | Self::ApproximateLine
            | Self::StacksIncomplete { count: _ }
            | Self::ReportFileDamaged => {}
        }
    }
}

impl Redact for Site {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            id,
            resource: _,
            verdict: _,
            alarm: _,
            notable: _,
            evidence,
            frame,
            source,
            package,
            application_frame,
            application_source,
            application_is_listener: _,
            caller_hidden: _,
            counts: _,
            older_alike: _,
            open_before_trace: _,
            connections:
                Connections {
                    last_used: _,
                    last_used_older: _,
                    checkouts_seen: _,
                    opened_by,
                    used_by_others: _,
                    grouped_by_peer: _,
                },
            usage: _,
            remedy: _,
            ignored: _,
            since_mark,
            closed_by_collector: _,
            holder,
            held_at_exit,
            growth: _,
            timeline: _,
            holdings,
            left_per_exited_child: _,
            passed_on,
            families,
            application_callers,
            callers,
            stacks,
        } = self;
        id.redact(redaction);
        evidence.redact(redaction);
        frame.redact(redaction);
        *source = None;
        package.redact(redaction);
        application_frame.redact(redaction);
        *application_source = None;
        opened_by.redact(redaction);
        since_mark.redact(redaction);
        holder.redact(redaction);
        held_at_exit.redact(redaction);
        holdings.redact(redaction);
        redact_program_names(passed_on, redaction);
        families.redact(redaction);
        application_callers.redact(redaction);
        callers.redact(redaction);
        stacks.redact(redaction);
    }
}

/// Names that become equal share one entry.
fn redact_program_names(counts: &mut BTreeMap<Text, u64>, redaction: &Redaction) {
    for (mut name, count) in std::mem::take(counts) {
        name.redact(redaction);
        let sum = counts.entry(name).or_default();
        *sum = sum.saturating_add(count);
    }
}

impl Redact for Evidence {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { reason, max_open: _ } = self;
        match reason {
            Reason::Other { text } => text.redact(redaction),
            Reason::NothingOpen
            | Reason::RoseToLimit { oldest_age: _ }
            | Reason::KeptRising { bursts: _, growth_time: _, oldest_age: _ }
            | Reason::ReopenedFiles { bursts: _, growth_time: _ }
            | Reason::Backlog { growth_time: _ }
            | Reason::Kept { bursts: _, quiet_time: _ }
            | Reason::FellSilent { silent: _, in_use: _ }
            | Reason::GrowingInUse { growth_time: _ }
            | Reason::SpreadOverProcesses { processes: _ }
            | Reason::LeftAtExit
            | Reason::LikeOlder { older: _ }
            | Reason::WatchesNewFiles
            | Reason::UseStopped { quiet_time: _ }
            | Reason::InUse
            | Reason::LevelledOff { quiet_time: _ }
            | Reason::Replaced { count: _ }
            | Reason::Turnover { peak: _ }
            | Reason::DependsOnCollector => {}
        }
    }
}

impl Redact for SinceMark {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { open: _, holdings } = self;
        holdings.redact(redaction);
    }
}

impl Redact for Holder {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { pid: _, command, open: _, exited: _ } = self;
        redaction.command(command);
    }
}

impl Redact for ApplicationCaller {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { frame, source, is_listener: _, package, responsible: _, counts: _, open_since_mark: _, callers } =
            self;
        frame.redact(redaction);
        *source = None;
        package.redact(redaction);
        callers.redact(redaction);
    }
}

impl Redact for Caller {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { frames, merged: _, counts: _ } = self;
        frames.redact(redaction);
    }
}

impl Redact for Stack {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { frames, complete: _, unwind_failure: _, merged: _, counts: _ } = self;
        frames.redact(redaction);
    }
}

impl Redact for Holdings {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            kinds: _,
            referents,
            open_in_other_referents: _,
            tcp_states: _,
            deleted_files: _,
            deleted_bytes: _,
            read_only: _,
            in_directory_order: _,
        } = self;
        referents.redact(redaction);
    }
}

impl Redact for Referent {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { kind, name, open: _ } = self;
        match kind {
            ReferentKind::Command => redaction.command(name),
            ReferentKind::Directory | ReferentKind::Path | ReferentKind::Peer => name.redact(redaction),
        }
    }
}

impl Redact for Process {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            pid: _,
            started,
            parent: _,
            command,
            state: _,
            ending,
            target: _,
            orphan: _,
            inferred: _,
            site,
            resident_bytes: _,
            descriptor_limit: _,
            descriptors_at_start: _,
            older,
            service: _,
            descriptors,
        } = self;
        started.redact(redaction);
        redaction.command(command);
        ending.redact(redaction);
        site.redact(redaction);
        older.redact(redaction);
        descriptors.redact(redaction);
    }
}

impl Redact for TableGrowth {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { pid: _, floor: _, sites: _, holdings } = self;
        holdings.redact(redaction);
    }
}

impl Redact for ExecLeak {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { site, copies: _, programs, pids: _, holdings } = self;
        site.redact(redaction);
        programs.redact(redaction);
        holdings.redact(redaction);
    }
}

impl Redact for Older {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            open: _,
            watches: _,
            notable: _,
            alarm: _,
            alike: _,
            holdings,
            watch_holdings,
            silent: _,
            created: _,
            pipe_ends: _,
            children,
        } = self;
        holdings.redact(redaction);
        watch_holdings.redact(redaction);
        if let Some(OlderChildren { command, ages: _ }) = children {
            redaction.command(command);
        }
    }
}

impl Redact for Descriptor {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { fd: _, kind: _, target, site, frame, inherited: _, leaked_in: _, deleted: _, tcp_state: _ } = self;
        target.redact(redaction);
        site.redact(redaction);
        frame.redact(redaction);
    }
}

impl Redact for Family {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { condition: _, count: _, pids: _, resident_bytes: _, chain, signal, inferred_from: _ } = self;
        redaction.commands(chain);
        signal.redact(redaction);
    }
}

impl Redact for MissedSignal {
    fn redact(&mut self, redaction: &Redaction) {
        let Self { name, frame, source, dependency_frame, receiver, to_group: _, reached_orphan: _ } = self;
        name.redact(redaction);
        frame.redact(redaction);
        *source = None;
        dependency_frame.redact(redaction);
        redaction.command(receiver);
    }
}

impl Redact for Failure {
    fn redact(&mut self, redaction: &Redaction) {
        let Self {
            call,
            errno,
            count: _,
            frame,
            source,
            application_frame,
            application_source,
            by_collector: _,
            path,
            serious: _,
            older_alike: _,
            closed_twice: _,
            first_close,
            first_close_application_frame,
            first_close_by_collector: _,
            opened_by,
            target,
            number_was_reused: _,
        } = self;
        call.redact(redaction);
        errno.redact(redaction);
        frame.redact(redaction);
        *source = None;
        application_frame.redact(redaction);
        *application_source = None;
        path.redact(redaction);
        first_close.redact(redaction);
        first_close_application_frame.redact(redaction);
        opened_by.redact(redaction);
        target.redact(redaction);
    }
}
