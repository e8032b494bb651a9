//! Turns a ledger into a `Report`: verdicts, rankings, summaries and forecasts.
//!
//! Like the ledger, this stage is pure: it does no I/O and reads no clock. It holds no English either, since `output`
//! words what it finds. To follow how a site is judged, read `sites.rs` and then `verdict`.
//!
//! Three words recur. A site's *members* are the descriptors, watches or processes that it has left open. The *holder*
//! is the process that the verdict is about, and its members are its *share*.

mod application_callers;
mod bursts;
mod callers;
mod connections;
pub mod diff;
mod directory_trees;
mod exec_leaks;
mod exited_child;
mod failures;
mod finished_run;
mod forecast;
mod fraction;
mod holdings;
mod ignore_pattern;
mod likeness;
mod missing_lines;
mod older;
#[cfg(test)]
mod orphan_tests;
mod overrides;
mod path_rollup;
mod piles;
mod process_families;
mod processes;
mod ranking;
mod replacements;
pub mod scan;
mod service;
mod shares;
mod similar_sites;
mod site_details;
mod site_location;
mod sites;
mod table_growth;
#[cfg(test)]
mod tests;
mod timelines;
mod usage;
mod verdict;
mod warnings;

pub use ignore_pattern::Pattern;
pub use overrides::Overrides;

use crate::ledger::Ledger;
use crate::report::{self, Environment, Report, Warnings};
use directory_trees::MergedSites;
use overrides::AppliedOverrides;
use piles::Piles;

pub fn analyze(ledger: &Ledger, overrides: &Overrides) -> Report {
    let MergedSites { sites: merged, reported_ids } = directory_trees::merge(ledger);
    let overrides = AppliedOverrides::new(overrides, ledger);
    let piles = Piles::find(ledger);
    let sites = sites::report(ledger, &merged, &piles, &overrides);
    let failures = failures::report(ledger, &piles);
    let forecasts = forecast::make(ledger, &sites);
    let services = service::totals(ledger, &merged, &sites);
    let context = older::Context { ledger, piles: &piles, forecasts: &forecasts, overrides: &overrides };
    let processes = processes::report(&context, &reported_ids, &services);
    let mut warnings = warnings::list(ledger, &sites);
    warnings.extend(overrides.unused_patterns());
    Report {
        schema: report::SCHEMA,
        backend: ledger.backend.clone(),
        environment: Environment {
            host: ledger.host.clone(),
            date: ledger.wall_time(ledger.start).map(processes::timestamp),
            fdtrace_version: ledger.fdtrace_version.clone(),
            runtimes: ledger.runtimes.iter().cloned().collect(),
        },
        seconds: ledger.length().as_secs_f64(),
        restarts: ledger.restarts,
        mark: ledger.mark.map(|mark| mark.saturating_sub(ledger.start).as_secs_f64()),
        lost_events: ledger.gaps.events_lost,
        warnings: Warnings(warnings),
        timelines: timelines::make(ledger, &sites),
        forecasts,
        table_growth: table_growth::find(ledger, &sites, &reported_ids),
        exec_leaks: exec_leaks::find(ledger, &sites, &reported_ids),
        sites,
        processes,
        processes_not_listed: ledger.processes.forgotten,
        older_families: process_families::older(ledger),
        failures,
    }
}
