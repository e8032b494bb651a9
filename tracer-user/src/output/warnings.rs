//! The sentence for each warning of a report or of a diff.

use std::time::Duration;

use super::numbers::counted;
use crate::event::gap::{
    DebuginfodProblem, GoProblem, JvmProblem, MinorVersions, NodeProblem, PythonProblem, SourceMapProblem,
};
use crate::event::{Gap, Text};
use crate::report::{AsyncStacks, DiffWarning, Side, Warning};

pub fn warning_text(warning: &Warning) -> String {
    let ring_advice = |larger_ring_helps: bool| if larger_ring_helps { " A larger --ring-size helps." } else { "" };
    match warning {
        Warning::EventsLost { count, larger_ring_helps } => {
            gap_text(&Gap::EventsLost(*count)) + ring_advice(*larger_ring_helps)
        }
        Warning::StacksDropped { count, larger_ring_helps } => {
            gap_text(&Gap::StacksDropped(*count)) + ring_advice(*larger_ring_helps)
        }
        Warning::ForeignCalls { count } => gap_text(&Gap::ForeignCalls(*count)),
        Warning::ProcessesNotFollowed { count } => gap_text(&Gap::ProcessesNotFollowed(*count)),
        Warning::Faults { count } => gap_text(&Gap::Faults(*count)),
        Warning::DescriptorsCorrected { count } => format!(
            "The system's own list corrected {} whose opening or closing was not seen.",
            counted(*count, "descriptor")
        ),

        Warning::NoLineNumbers { module } => format!(
            "No line numbers were found for {module}. Build it with -g, or install its debug package, and trace again."
        ),
        Warning::RuntimeUnsupported { runtime } => {
            format!("fdtrace cannot read the frames of {runtime}, so it shows native ones, and not the script's line.")
        }
        Warning::GeneratedCodeUnnamed => {
            "Generated code has no names. Have its runtime write /tmp/perf-PID.map, and trace again: \
             for Java, start it with -XX:+PreserveFramePointer and run `jcmd PID Compiler.perfmap`; \
             for .NET, set DOTNET_PerfMapEnabled=1; \
             for Node, pass --perf-basic-prof --interpreted-frames-native-stack."
                .into()
        }
        Warning::PerfMapLacksLines => {
            "A perf map names functions, but not their lines, and one that was inlined shows as its caller.".into()
        }
        Warning::LinesNeedHook => {
            "Some lines are not known. In Node and Python a hook gives them, for what their scripts open: \
             see `fdtrace doctor -p PID`."
                .into()
        }
        Warning::PythonCallerHidden => {
            "A caller is hidden, because only Python's standard library ran for it, and no task was awaiting that.".into()
        }
        Warning::JavascriptCallerHidden { async_stacks: AsyncStacks::Unavailable } => {
            "A caller is hidden, because the runtime made the call a tick later.".into()
        }
        Warning::JavascriptCallerHidden { async_stacks: AsyncStacks::Off } => {
            "A caller is hidden, because the runtime made the call later. fdtrace samples the ticks, \
             so another site may name it. --async-stacks follows them all, and the hook (fdtrace hook node, with \
             --backend poll) also follows promises that nothing awaits."
                .into()
        }
        Warning::JavascriptCallerHidden { async_stacks: AsyncStacks::On } => {
            "A caller is hidden even from --async-stacks: it ran before the attach, or through a promise that nothing \
             awaited. The hook (fdtrace hook node, with --backend poll) can name such callers."
                .into()
        }
        Warning::JavascriptFramesUnread => {
            "Some JavaScript frames were gone before they could be read, as when a program exits at once.".into()
        }
        Warning::PythonFramesUnread => {
            "Some Python frames could not be read, as happens in a program's first milliseconds.".into()
        }
        Warning::JavaCallerHidden => {
            "A caller is hidden, because only the JDK's classes were on the stack, as on a thread that works for others.".into()
        }
        Warning::JavaFramesUnread => {
            "Some Java frames could not be read, as when the JVM had exited, or had dropped their code.".into()
        }
        Warning::VirtualThreadsParked { count } => format!(
            "The outer frames of {} are missing, because a virtual thread had parked and left them in the heap. \
             The frames that are shown are exact.",
            counted(*count, "stack")
        ),
        Warning::ConnectionsMayBePooled => {
            "The line shown for a library's connections is the one that opened them. If the library \
             pools them, the leak may lie in another line that used them later."
                .into()
        }
        Warning::OnlyRuntimeOnStack => {
            "Where only the runtime is on a stack, the code that asked for the call is not known.".into()
        }
        Warning::ApproximateLine => {
            "A line marked \"approximate\" rests on a guess, so check it before you trust it.".into()
        }
        Warning::StacksIncomplete { count } => {
            format!("The outermost frames of {} could not be unwound.", counted(*count, "stack"))
        }

        Warning::PatternUnused { pattern } => format!("The pattern `{pattern}` of --ignore matched nothing."),
        Warning::ReportFileDamaged => "The file is damaged after this report, which may not be its last.".into(),
        Warning::Other { text } => text.to_string(),
        Warning::Gap(gap) => gap_text(gap),
    }
}

pub fn diff_warning_text(warning: &DiffWarning<'_>) -> String {
    let list = |programs: &[Text]| programs.iter().map(|program| &**program).collect::<Vec<_>>().join(", ");
    match warning {
        DiffWarning::DifferentBackends { before, after } => {
            format!("The traces have different backends, {before} and {after}.")
        }
        DiffWarning::DifferentPrograms { before, after } => {
            format!("The traces have different programs, {} and {}.", list(before), list(after))
        }
        DiffWarning::OfReport { warning, trace: Side::Before } => format!("Before: {}", warning_text(warning)),
        DiffWarning::OfReport { warning, trace: Side::After } => format!("After: {}", warning_text(warning)),
    }
}

pub fn gap_text(gap: &Gap) -> String {
    match gap {
        Gap::EventsLost(count) => format!(
            "fdtrace fell behind and lost {}, so the counts of opened and closed are too low.",
            counted(*count, "event")
        ),
        Gap::StacksDropped(count) => format!("fdtrace fell behind and has no stack for {}.", counted(*count, "call")),
        Gap::ForeignCalls(count) => {
            format!("32-bit code cannot be traced, and it made at least {}.", counted(*count, "call"))
        }
        Gap::ProcessesNotFollowed(count) => {
            format!("The limit on traced processes left out {}.", counted(*count, "process"))
        }
        Gap::Faults(count) => {
            format!(
                "The target's memory was unreadable in {}, so a path or a call is missing.",
                counted(*count, "call")
            )
        }

        Gap::WatchpointsUnsupported => {
            "The callers of later ticks cannot be found, because hardware watchpoints on arm64 need Linux 6.6 or 6.1.55.".into()
        }
        Gap::AsyncIdsNotFound { pid } => {
            format!("The callers of later ticks cannot be found in process {pid}, whose async ids were not found.")
        }
        Gap::WatchpointRefused { error } => {
            format!("The callers of later ticks cannot be found, because the kernel refused a hardware watchpoint ({error}).")
        }
        Gap::UprobeRefused { error } => format!(
            "What a thread pool or a goroutine opens for other code has no caller, \
             because the kernel refused a uprobe ({error})."
        ),
        Gap::IoUringNotTraced => {
            "This kernel lacks the io_uring tracepoints of Linux 6.1, so opens through io_uring were not seen.".into()
        }
        Gap::ProbeSkipped { probe, count } => {
            format!("The kernel skipped the probe on {probe} {count} times, for any process, as it was busy.")
        }
        Gap::InitialListingFailed { pid } => {
            format!("What process {pid} held before the trace could not be read from /proc.")
        }

        Gap::DtraceStopped { error: None } => "DTrace stopped early, so the trace ends there.".into(),
        Gap::DtraceStopped { error: Some(error) } => {
            format!("DTrace stopped early ({error}), so the trace ends there.")
        }
        Gap::ListingDenied { pid } => {
            format!("The descriptors of process {pid} may be read only by root, and are not counted.")
        }
        Gap::PollingIntervals { descriptors, processes, has_hook } => {
            let unseen = if *has_hook {
                "The hook sees no failures of calls that open and close by themselves, such as Node's readFile"
            } else {
                "It sees no failed calls or signals"
            };
            format!(
                "Polling can miss what changes within {} ms, and processes that live under {} ms \
                 with the daemons that they start. {unseen}.",
                round_milliseconds(*descriptors),
                round_milliseconds(*processes)
            )
        }

        Gap::SurvivorsNotTraced => {
            "Processes that outlived a run of the target stay counted, but are not traced further.".into()
        }
        Gap::RunExitedAtOnce { name } => format!("A run of {name} was not traced, because it exited at once."),
        Gap::NewProcessNotTraced { name, error } => {
            format!("A process that joined {name} was not traced, because {error}.")
        }
        Gap::RunNotTraced { name, error } => format!("A run of {name} was not traced, because {error}."),

        Gap::HookForbidden => "The hook was left out, since Node's permission model would refuse to load it.".into(),
        Gap::HookNotWritten { error } => format!("The hooks could not be written ({error}). Check TMPDIR."),
        Gap::HookTooNew => "A hook is newer than this fdtrace, and was not read. Upgrade fdtrace.".into(),
        Gap::JournalDamaged => "The hook's notes are damaged, so some stacks may be missing.".into(),
        Gap::JournalUnreadable { path, error } => format!("The hook's notes in {path} cannot be read: {error}."),
        Gap::LastOpensNotCounted => {
            "Watchers or directories were opened in a process's last moments, and are not counted.".into()
        }

        Gap::NodeUnsupported { module, reason } => {
            format!("JavaScript frames are missing, and native ones are shown: {module} {}.", node_problem(reason))
        }
        Gap::PythonUnsupported { module, reason } => {
            format!("Python frames are missing, and native ones are shown: {module} {}.", python_problem(reason))
        }
        Gap::GoUnsupported { module, reason } => {
            format!("Go's tables are not used, and native frames are shown: {module} {}.", go_problem(reason))
        }
        Gap::JvmUnsupported { module, reason } => {
            format!("Java frames are missing, and native ones are shown: {module} {}.", jvm_problem(reason))
        }
        Gap::MemoryUnreadable { module, error } => format!(
            "The lines of the code that {module} runs are missing, because its memory cannot be read ({error}). \
             That needs CAP_SYS_PTRACE, and a kernel.yama.ptrace_scope below 3."
        ),
        Gap::RuntimeMissed { module } => format!(
            "A process of {module} exited before fdtrace could read it. Its lines are missing, and what its runtime closed \
             as it shut down counts as closed. Trace again, or run that process by itself under fdtrace."
        ),
        Gap::OutOfDescriptors => "Some names and lines are missing, because fdtrace itself ran out of descriptors. \
             Raise its hard limit with `ulimit -Hn`, and trace again."
            .into(),
        Gap::SparkplugLinesMissing { module } => format!(
            "{module} is stripped, so functions that Sparkplug has compiled have no lines. Use an official build."
        ),
        Gap::SplitDwarfMissing { module } => format!(
            "The split DWARF of {module} was not found, so its lines are approximate or missing. Put the .dwo files \
             of that build, or {module}.dwp, beside it."
        ),
        Gap::DebuginfodFailed { module, reason } => {
            format!("The debug file of {module} was not downloaded: {}.", debuginfod_problem(reason))
        }
        Gap::ModuleReplaced { module } => format!(
            "{module} has changed since it was loaded, so the earlier build has no names or lines. \
             Give each build a path of its own."
        ),
        Gap::ScriptCompiledInMemory { path } => format!(
            "{path} was compiled in memory, so its lines are not known. Add --enable-source-maps to NODE_OPTIONS."
        ),
        Gap::SourceMapUnusable { path, reason: SourceMapProblem::Missing } => format!(
            "{path} evaluates code that has no source map, so some lines are approximate or missing. \
             For webpack, set devtool to eval-source-map."
        ),
        Gap::SourceMapUnusable { path, reason } => {
            format!("The source map of {path} {}, so its lines are those of the bundle.", source_map_problem(*reason))
        }

        Gap::ClosedMerged { limit } => format!(
            "Closed sites, closed stacks and failing lines beyond {limit} of each were merged into totals. \
             All that is open has its own stack."
        ),

        Gap::RecordingStopped { error } => format!("The recording has stopped ({error}), but the trace goes on."),
        Gap::RecordingCutShort { length } => {
            format!(
                "The recording was cut short after {:.1} s, and the report is of that moment.",
                length.as_secs_f64()
            )
        }
        Gap::RecordingDamaged { length } => {
            format!("The recording is damaged after {:.1} s, and the report is of that moment.", length.as_secs_f64())
        }

        Gap::Other(sentence) => sentence.to_string(),
    }
}

/// Rounds up to a multiple of ten, because the intervals of polling vary by more than a millisecond.
fn round_milliseconds(interval: Duration) -> u128 {
    interval.as_millis().next_multiple_of(10)
}

/// Like the functions below for other runtimes and for source maps, this words the predicate of a sentence whose subject is a file.
fn node_problem(problem: &NodeProblem) -> String {
    match problem {
        NodeProblem::MissingConstant { symbol } => {
            format!("lacks V8's description of itself ({symbol}), so it was stripped or built without it")
        }
        NodeProblem::CompressedPointers => "compresses its pointers, which fdtrace cannot read".into(),
        NodeProblem::MissingVersion => "does not export its version of V8, so it was stripped".into(),
        NodeProblem::UnknownVersion { major, minor, known_nodes } => {
            format!("has V8 {major}.{minor}, and fdtrace knows only that of Node {}", enumerate(known_nodes))
        }
    }
}

fn python_problem(problem: &PythonProblem) -> String {
    let unknown = |version: String, MinorVersions { oldest, newest }| {
        format!("is CPython {version}, and fdtrace knows only 3.{oldest} to 3.{newest}")
    };
    match *problem {
        PythonProblem::TooOld { known } => unknown(format!("3.{} or older", known.oldest.saturating_sub(1)), known),
        PythonProblem::UnknownVersion { major, minor, is_prerelease, known } => {
            let stage = if is_prerelease { " before its release" } else { "" };
            unknown(format!("{major}.{minor}{stage}"), known)
        }
        PythonProblem::MissingRuntimeSymbol => "does not export `_PyRuntime`".into(),
        PythonProblem::UnusableDebugOffsets => "has no usable description of itself".into(),
        PythonProblem::TraceRefsBuild => "was built with Py_TRACE_REFS".into(),
    }
}

fn go_problem(problem: &GoProblem) -> String {
    let unknown = |version: &Text, MinorVersions { oldest, newest }| {
        format!("was built by {version}, and fdtrace knows only Go 1.{oldest} to 1.{newest}")
    };
    match problem {
        GoProblem::TooOld { known } => {
            unknown(&format!("Go 1.{} or older", known.oldest.saturating_sub(1)).into(), *known)
        }
        GoProblem::UnknownVersion { version, known } => unknown(version, *known),
        GoProblem::MissingFunctionTable => "has no table of functions that fdtrace can read".into(),
    }
}

fn jvm_problem(problem: &JvmProblem) -> String {
    match problem {
        JvmProblem::NotHotspot => "is not HotSpot, or does not describe itself".into(),
        JvmProblem::UnknownVersion { release, known_releases } => {
            format!("is Java {release}, and fdtrace knows only {}", enumerate(known_releases))
        }
        JvmProblem::OtherMachine => "does not generate code for x86-64, the only kind that fdtrace can read".into(),
        JvmProblem::MissingEntry { name } => format!("lacks a part of HotSpot's description of itself ({name})"),
    }
}

fn debuginfod_problem(problem: &DebuginfodProblem) -> String {
    match problem {
        DebuginfodProblem::ClientMissing => "DEBUGINFOD_URLS is set, but debuginfod-find is not installed".into(),
        DebuginfodProblem::TimedOut { seconds } => {
            format!("the {seconds} s for downloads are used up. DEBUGINFOD_MAXTIME sets that time")
        }
        DebuginfodProblem::Failed { error } => format!("debuginfod-find failed ({error})"),
    }
}

fn source_map_problem(problem: SourceMapProblem) -> String {
    match problem {
        SourceMapProblem::Invalid => "is not valid".into(),
        SourceMapProblem::Missing => "is missing".into(),
        SourceMapProblem::NotLocal => "is not a local file".into(),
        SourceMapProblem::TooLarge { max_bytes } => format!("is larger than {} MiB", max_bytes >> 20),
        SourceMapProblem::Unreadable => "cannot be read by the program's user".into(),
    }
}

/// `[20, 22, 24]` becomes `20, 22 and 24`.
fn enumerate(versions: &[u32]) -> String {
    let versions: Vec<String> = versions.iter().map(u32::to_string).collect();
    match versions.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => versions.concat(),
    }
}
