//! Ledger to `Report`: verdicts, ranking, roll-ups and forecasts. Pure, like the ledger.

mod blame;
mod bursts;
mod callers;
mod failures;
mod family;
mod forecast;
mod holdings;
mod processes;
mod replacements;
pub mod report;
mod rollup;
mod site_details;
mod sites;
#[cfg(test)]
mod tests;
mod trees;
mod verdict;
mod warnings;
pub mod words;

use crate::ledger::Ledger;
use report::Report;

pub fn analyze(ledger: &Ledger) -> Report {
    let (groups, ids) = trees::merge(ledger);
    let sites = sites::report(ledger, &groups);
    Report {
        schema: report::SCHEMA,
        backend: ledger.backend.clone(),
        seconds: ledger.length().as_secs_f64(),
        lost_events: ledger.gaps.events_lost,
        warnings: warnings::list(ledger, &sites),
        forecasts: forecast::make(ledger, &sites),
        sites,
        processes: processes::report(ledger, &ids),
        processes_not_listed: ledger.processes.forgotten,
        older_families: family::older(ledger),
        failures: failures::report(ledger),
    }
}
