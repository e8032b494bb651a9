//! Gaps: what a source knows that it has missed, and why.
//!
//! A gap holds facts only; `output/warnings.rs` turns each into a sentence. The names of the variants and of their
//! fields are saved in recordings, and appear in the JSON report as a warning's `code` and data, so they must not
//! change. A field named `error` quotes what the system or another program said.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pid, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    // The ledger adds up the counts of the first five. It keeps each distinct one of the others once.
    /// Events were dropped, because fdtrace did not read them in time.
    EventsLost(u64),
    /// The calls were recorded, but their stacks were not.
    StacksDropped(u64),
    /// Calls were made through an ABI that the source cannot decode.
    ForeignCalls(u64),
    /// Processes were left out, because too many were traced already.
    ProcessesNotFollowed(u64),
    /// A probe could not read the target's memory, and lost a path or a record.
    Faults(u64),

    // The eBPF backend reports these.
    /// This arm64 kernel is too old for hardware watchpoints to be safe. This gap and the next two are reported only
    /// under `--async-stacks`, or once descriptors with a hidden caller have piled up.
    WatchpointsUnsupported,
    /// The counter of async ids was not found in a Node process, so it has no watchpoints.
    AsyncIdsNotFound {
        pid: Pid,
    },
    /// The kernel refused a watchpoint, so calls that are made a tick later keep a hidden caller.
    WatchpointRefused {
        error: Text,
    },
    /// The kernel refused a uprobe, so work that is handed to another thread has no caller.
    UprobeRefused {
        error: Text,
    },
    /// The kernel lacks the tracepoints that show opens through io_uring.
    IoUringNotTraced,
    /// The kernel skipped a probe that was running already. The count covers every process on the machine.
    ProbeSkipped {
        probe: Text,
        count: u64,
    },
    /// The descriptors that a process held before the trace could not be read from `/proc`.
    InitialListingFailed {
        pid: Pid,
    },

    // The DTrace and polling backends report these.
    /// `dtrace` exited or fell silent before the end of the trace.
    DtraceStopped {
        error: Option<Text>,
    },
    /// Only root may list the descriptors of this process.
    ListingDenied {
        pid: Pid,
    },
    /// Polling misses whatever comes and goes between two snapshots.
    PollingIntervals {
        /// The longest time between two listings of a descriptor table.
        #[serde(rename = "descriptor_seconds", with = "seconds")]
        descriptors: Duration,
        /// The longest time between two listings of the processes.
        #[serde(rename = "process_seconds", with = "seconds")]
        processes: Duration,
        /// Whether a hook was found, which reports signals and most failed calls.
        has_hook: bool,
    },

    // These arise when the target is followed across restarts.
    /// Processes outlived a run of the target, and the next run's source does not trace them.
    SurvivorsNotTraced,
    /// A run of the target exited before it could be attached to.
    RunExitedAtOnce {
        name: Text,
    },
    /// Attaching to a run of the target failed.
    RunNotTraced {
        name: Text,
        error: Text,
    },
    /// A process has joined the chosen service, and attaching to it failed.
    NewProcessNotTraced {
        name: Text,
        error: Text,
    },

    // These concern the in-process hook.
    /// The hook was not preloaded, because the command uses Node's permission model.
    HookForbidden,
    /// The files that a launched command needs for the hook could not be written.
    HookNotWritten {
        error: Text,
    },
    /// A journal has a format that only a later fdtrace knows.
    HookTooNew,
    JournalDamaged,
    JournalUnreadable {
        path: Text,
        error: Text,
    },
    /// A process opened watchers or directories so shortly before its exit that no listing showed them.
    LastOpensNotCounted,

    // These arise when frames are decoded. `module` is the file name of the runtime's executable or library.
    NodeUnsupported {
        module: Text,
        reason: NodeProblem,
    },
    PythonUnsupported {
        module: Text,
        reason: PythonProblem,
    },
    GoUnsupported {
        module: Text,
        reason: GoProblem,
    },
    JvmUnsupported {
        module: Text,
        reason: JvmProblem,
    },
    /// The memory of a process that runs the runtime in `module` could not be opened.
    MemoryUnreadable {
        module: Text,
        error: Text,
    },
    /// A process that ran the runtime in `module` had exited before fdtrace, which was behind, could read it.
    RuntimeMissed {
        module: Text,
    },
    /// fdtrace reached its own descriptor limit, and could not open a program or a library.
    OutOfDescriptors,
    /// V8's table of bytecode sizes was stripped, and the lines of code that Sparkplug compiled depend on it.
    SparkplugLinesMissing {
        module: Text,
    },
    /// The module was built with split DWARF, and a `.dwo` file of that build was not found, nor a `.dwp` file.
    SplitDwarfMissing {
        module: Text,
    },
    /// The module's debug file could not be downloaded, although a server may have it.
    DebuginfodFailed {
        module: Text,
        reason: DebuginfodProblem,
    },
    /// The module's file changed between its mapping and fdtrace's first look at it.
    ModuleReplaced {
        module: Text,
    },
    /// The script that runs is not the file on disk, and its loader gave no source map.
    ScriptCompiledInMemory {
        path: Text,
    },
    /// The source map of the script at `path` cannot be used.
    SourceMapUnusable {
        path: Text,
        reason: SourceMapProblem,
    },

    // The ledger reports this.
    /// Closed sites and stacks, or lines with failed calls, have gone beyond `limit` and were merged into totals.
    ClosedMerged {
        limit: u64,
    },

    // These concern the recording itself.
    /// Writing the recording failed while the trace went on.
    RecordingStopped {
        error: Text,
    },
    /// The recording lacks its end. `length` is how much of the trace it holds.
    RecordingCutShort {
        #[serde(rename = "seconds", with = "seconds")]
        length: Duration,
    },
    /// A part of the recording is unreadable. `length` is how much of the trace comes before that part.
    RecordingDamaged {
        #[serde(rename = "seconds", with = "seconds")]
        length: Duration,
    },

    /// A finished sentence, which is how recordings of format 1 hold every gap but the counts.
    Other(Text),
}

/// Why the JavaScript frames of a build of Node cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum NodeProblem {
    /// One of the constants that describe V8's heap is missing. `symbol` includes the prefix `v8dbg_`.
    MissingConstant {
        symbol: Text,
    },
    CompressedPointers,
    MissingVersion,
    /// `major` and `minor` are V8's version. `known_nodes` are the major versions of Node that fdtrace can read.
    UnknownVersion {
        major: u64,
        minor: u64,
        known_nodes: Vec<u32>,
    },
}

/// Why the Python frames of a build of CPython cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum PythonProblem {
    /// The interpreter is older than the known versions, and does not state its own.
    TooOld {
        known: MinorVersions,
    },
    UnknownVersion {
        major: u8,
        minor: u8,
        is_prerelease: bool,
        known: MinorVersions,
    },
    /// The symbol `_PyRuntime` is not exported.
    MissingRuntimeSymbol,
    /// The `_Py_DebugOffsets` are missing or implausible.
    UnusableDebugOffsets,
    /// The build has `Py_TRACE_REFS`, which makes every object larger.
    TraceRefsBuild,
}

/// Why the tables of a Go program cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum GoProblem {
    /// The build information has a format from before the known versions.
    TooOld {
        known: MinorVersions,
    },
    /// `version` is as the program states it, such as `go1.99.0`.
    UnknownVersion {
        version: Text,
        known: MinorVersions,
    },
    MissingFunctionTable,
}

/// Why the Java frames of a JVM cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum JvmProblem {
    /// The library lacks HotSpot's tables or its version, as OpenJ9's does.
    NotHotspot,
    /// `release` and `known_releases` are feature releases of Java, such as 21.
    UnknownVersion { release: u32, known_releases: Vec<u32> },
    /// The JVM is not for x86-64, or is the Zero VM, which generates no code.
    OtherMachine,
    /// HotSpot's tables lack this entry, such as `nmethod::_compile_id`.
    MissingEntry { name: Text },
}

/// The minor versions of Python 3 or of Go 1 that fdtrace can read, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MinorVersions {
    pub oldest: u32,
    pub newest: u32,
}

/// Why a debug file could not be downloaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum DebuginfodProblem {
    /// `debuginfod-find` is not installed.
    ClientMissing,
    /// The time for all the downloads of a trace is used up.
    TimedOut {
        seconds: u64,
    },
    Failed {
        error: Text,
    },
}

/// Why a source map cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum SourceMapProblem {
    Invalid,
    /// Evaluated code names its source file, but has no map that leads there.
    Missing,
    /// Its URL names no local file.
    NotLocal,
    TooLarge {
        max_bytes: u64,
    },
    /// The user that the program runs as cannot read it.
    Unreadable,
}

/// Saves a `Duration` as a number of seconds, like every time in the JSON report. Use it with `#[serde(with)]`.
pub mod seconds {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(duration.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
