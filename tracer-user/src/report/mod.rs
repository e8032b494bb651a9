//! The report: what `analysis` concludes and `output` shows, as types in the shape of its JSON.
//!
//! The JSON is a stable interface, which docs/reference/json-report.md describes. Fields and enum values are only ever
//! added. Saved reports are read back, so a new field needs `#[serde(default)]` unless it is an `Option`.
//!
//! These types hold no English. The JSON does hold a sentence for each warning and each piece of evidence, so
//! `output/json.rs` implements `Serialize` for `Warnings` and `Evidence`.

mod diff;
mod environment;
mod evidence;
mod failure;
mod holdings;
mod limits;
mod process;
mod redaction;
mod scan;
mod service;
mod site;
mod usage;
mod warning;

use serde::{Deserialize, Serialize};

pub use diff::{Change, ChangedSite, Diff, DiffWarning, Side, Totals};
pub use environment::Environment;
pub use evidence::{Evidence, MaxOpen, Reason};
pub use failure::Failure;
pub use holdings::{Holdings, Referent, ReferentKind};
pub use limits::{Forecast, LimitOf, Timeline};
pub use process::{
    Ages, Condition, Descriptor, Family, MissedSignal, Older, OlderChildren, PipeEnd, Process, ProcessState,
};
pub use scan::{Count, Counted, Scan, ScannedProcess, Total};
pub use service::{ExecLeak, Service, StartAndEnd, TableGrowth};
pub use site::{ApplicationCaller, Caller, Connections, Counts, Growth, Holder, SinceMark, Site, Stack, Verdict};
pub use usage::{Remedy, Usage};
pub use warning::{AsyncStacks, Warning, Warnings};

use crate::event::{Gap, Text};

/// The version of the JSON. Adding a field does not raise it.
pub const SCHEMA: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub backend: Text,
    #[serde(default)]
    pub environment: Environment,
    /// The length of the trace.
    pub seconds: f64,
    /// How often fdtrace attached again to a target that had restarted.
    pub restarts: u64,
    /// When the user set the mark, in seconds from the start.
    pub mark: Option<f64>,
    pub lost_events: u64,
    #[serde(flatten)]
    pub warnings: Warnings<Warning>,
    /// The nearest limit comes first.
    pub forecasts: Vec<Forecast>,
    /// The timeline that shows the worst site comes first.
    pub timelines: Vec<Timeline>,
    /// Alarms come first and notable sites next, each with the largest leading.
    pub sites: Vec<Site>,
    /// The largest comes first.
    #[serde(default)]
    pub table_growth: Vec<TableGrowth>,
    /// Those that running programs still hold come first.
    #[serde(default)]
    pub exec_leaks: Vec<ExecLeak>,
    /// The targets come first.
    pub processes: Vec<Process>,
    /// How many exited processes `processes` leaves out.
    pub processes_not_listed: u64,
    /// The orphans and zombies whose spawn was not seen.
    pub older_families: Vec<Family>,
    /// Serious failures come first.
    pub failures: Vec<Failure>,
}

impl Report {
    pub fn has_alarm(&self) -> bool {
        self.sites.iter().any(|site| site.alarm) || self.older().any(|(_, older)| older.alarm)
    }

    /// What each process holds from before the trace.
    pub fn older(&self) -> impl Iterator<Item = (&Process, &Older)> {
        self.processes.iter().filter_map(|process| Some((process, process.older.as_ref()?)))
    }

    /// Whether the report may say that no leak was found. An ignored or notable site could still be one, and so could
    /// whatever filled a table or was there before the trace.
    pub fn is_all_clear(&self) -> bool {
        !self.sites.iter().any(|site| site.needs_attention() || site.ignored > 0)
            && self.table_growth.is_empty()
            && self.exec_leaks.is_empty()
            && self.older_families.is_empty()
            && !self.older().any(|(_, older)| older.needs_attention())
            && !self.has_reached_limit()
            && !self.warnings.iter().any(may_hide_leak)
    }

    pub fn has_reached_limit(&self) -> bool {
        self.forecasts.iter().any(|forecast| forecast.reached) || self.failures.iter().any(Failure::was_refused)
    }

    /// How many descriptors the targets' services have at the end.
    pub fn descriptors(&self) -> u64 {
        total(self.targets().map(|target| target.totals().descriptors.end))
    }

    /// The processes that the user named.
    pub fn targets(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| process.target)
    }
}

/// Adds up figures of a report. A saved report may have been edited to hold any number, so the sum saturates.
pub fn total(figures: impl IntoIterator<Item = u64>) -> u64 {
    figures.into_iter().fold(0, u64::saturating_add)
}

/// Whether a whole leak could lie in the gap. A recording may have lost it with its end. And if a process was never read,
/// what its runtime closed as it shut down looks as if the program had closed it.
fn may_hide_leak(warning: &Warning) -> bool {
    matches!(
        warning,
        Warning::Gap(Gap::RecordingDamaged { .. } | Gap::RecordingCutShort { .. } | Gap::RuntimeMissed { .. })
    )
}
