//! How each gap is redacted. A gap can quote a path, or an error message that mentions one.

use super::{Redact, Redaction};
use crate::event::Gap;
use crate::event::gap::{DebuginfodProblem, GoProblem, JvmProblem, NodeProblem, PythonProblem, SourceMapProblem};

impl Redact for Gap {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::WatchpointRefused { error: text }
            | Self::UprobeRefused { error: text }
            | Self::ProbeSkipped { probe: text, count: _ }
            | Self::ModuleReplaced { module: text }
            | Self::RunExitedAtOnce { name: text }
            | Self::HookNotWritten { error: text }
            | Self::SparkplugLinesMissing { module: text }
            | Self::RuntimeMissed { module: text }
            | Self::SplitDwarfMissing { module: text }
            | Self::ScriptCompiledInMemory { path: text }
            | Self::RecordingStopped { error: text }
            | Self::Other(text) => text.redact(redaction),
            Self::DtraceStopped { error } => error.redact(redaction),
            Self::RunNotTraced { name: text, error }
            | Self::NewProcessNotTraced { name: text, error }
            | Self::MemoryUnreadable { module: text, error }
            | Self::JournalUnreadable { path: text, error } => {
                text.redact(redaction);
                error.redact(redaction);
            }
            Self::NodeUnsupported { module, reason } => {
                module.redact(redaction);
                reason.redact(redaction);
            }
            Self::PythonUnsupported { module, reason } => {
                module.redact(redaction);
                reason.redact(redaction);
            }
            Self::GoUnsupported { module, reason } => {
                module.redact(redaction);
                reason.redact(redaction);
            }
            Self::JvmUnsupported { module, reason } => {
                module.redact(redaction);
                reason.redact(redaction);
            }
            Self::DebuginfodFailed { module, reason } => {
                module.redact(redaction);
                reason.redact(redaction);
            }
            Self::SourceMapUnusable { path, reason } => {
                path.redact(redaction);
                reason.redact(redaction);
            }
            Self::EventsLost(_)
            | Self::StacksDropped(_)
            | Self::ForeignCalls(_)
            | Self::ProcessesNotFollowed(_)
            | Self::Faults(_)
            | Self::WatchpointsUnsupported
            | Self::AsyncIdsNotFound { pid: _ }
            | Self::IoUringNotTraced
            | Self::ClosedMerged { limit: _ }
            | Self::InitialListingFailed { pid: _ }
            | Self::ListingDenied { pid: _ }
            | Self::PollingIntervals { descriptors: _, processes: _, has_hook: _ }
            | Self::SurvivorsNotTraced
            | Self::OutOfDescriptors
            | Self::HookForbidden
            | Self::HookTooNew
            | Self::JournalDamaged
            | Self::LastOpensNotCounted
            | Self::RecordingCutShort { length: _ }
            | Self::RecordingDamaged { length: _ } => {}
        }
    }
}

impl Redact for NodeProblem {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::MissingConstant { symbol } => symbol.redact(redaction),
            Self::CompressedPointers
            | Self::MissingVersion
            | Self::UnknownVersion { major: _, minor: _, known_nodes: _ } => {}
        }
    }
}

impl Redact for PythonProblem {
    fn redact(&mut self, _: &Redaction) {
        match self {
            Self::TooOld { known: _ }
            | Self::UnknownVersion { major: _, minor: _, is_prerelease: _, known: _ }
            | Self::MissingRuntimeSymbol
            | Self::UnusableDebugOffsets
            | Self::TraceRefsBuild => {}
        }
    }
}

impl Redact for GoProblem {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::UnknownVersion { version, known: _ } => version.redact(redaction),
            Self::TooOld { known: _ } | Self::MissingFunctionTable => {}
        }
    }
}

impl Redact for JvmProblem {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::MissingEntry { name } => name.redact(redaction),
            Self::NotHotspot | Self::UnknownVersion { release: _, known_releases: _ } | Self::OtherMachine => {}
        }
    }
}

impl Redact for DebuginfodProblem {
    fn redact(&mut self, redaction: &Redaction) {
        match self {
            Self::Failed { error } => error.redact(redaction),
            Self::ClientMissing | Self::TimedOut { seconds: _ } => {}
        }
    }
}

impl Redact for SourceMapProblem {
    fn redact(&mut self, _: &Redaction) {
        match self {
            Self::Invalid | Self::Missing | Self::NotLocal | Self::TooLarge { max_bytes: _ } | Self::Unreadable => {}
        }
    }
}
