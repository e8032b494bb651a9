//! Finds the descriptor tables that keep growing although no site stands out.
//!
//! A leak can be spread so thinly over sites that each looks harmless. The table's own count does not depend on how
//! its descriptors were grouped, so it is the last check before a report may say that it found no leak.

use std::collections::BTreeSet;

use super::bursts::PAUSE;
use super::fraction::Fraction;
use super::{holdings, service};
use crate::event::{Text, Time};
use crate::ledger::{Charge, Ledger, Origin, Process, Subject, Table, TimeSeries};
use crate::report::{Site, StartAndEnd, TableGrowth};

/// A program that initializes lazily opens a few things, at a few moments.
const MIN_STEPS: usize = 4;
const MIN_GAIN: u64 = 5;
/// A program that starts in the trace opens much more, so the first half of its life is left out, and it gets more room.
const START_UP: Fraction = Fraction(1, 2);
const MIN_GAIN_AFTER_START_UP: u64 = 20;
/// What was opened in this last part of the time may simply not have been closed yet.
const TOO_RECENT: Fraction = Fraction(1, 8);
/// The sites that are shown account for the growth if they hold this much of it.
const ACCOUNTED_FOR: Fraction = Fraction(1, 2);

/// `site_ids` has the reported id of each of the ledger's sites. The largest growth comes first.
pub fn find(ledger: &Ledger, sites: &[Site], site_ids: &[Text]) -> Vec<TableGrowth> {
    let shown = sites.iter().filter(|site| site.needs_attention() || site.ignored > 0);
    let shown: BTreeSet<&Text> = shown.map(|site| &site.id).collect();
    let of_process = |process: &Process| {
        let table = ledger.table_of(process)?;
        let (floor, since) = rise(ledger, process, table)?;
        let mut new: Vec<(Charge, Subject)> = Vec::new();
        for entry in table.entries.values() {
            if let Origin::Opened(charge) = entry.origin
                && charge.since >= since
            {
                new.push((charge, Subject::Descriptor(entry.description.clone())));
            }
        }
        let accounted_for = new.extract_if(.., |(charge, _)| shown.contains(&site_ids[charge.site.0])).count();
        if new.is_empty() || ACCOUNTED_FOR.is_reached_by(accounted_for as u64, floor.end - floor.start) {
            return None;
        }
        new.sort_by_key(|(charge, _)| charge.since);
        let sites = new.iter().map(|(charge, _)| &site_ids[charge.site.0]).collect::<BTreeSet<_>>().len() as u64;
        let holdings = holdings::summarize(new.iter().map(|(_, subject)| subject));
        Some(TableGrowth { pid: process.pid, floor, sites, holdings })
    };
    let mut growths: Vec<TableGrowth> = ledger.processes.present().filter_map(of_process).collect();
    growths.sort_by_key(|growth| std::cmp::Reverse(growth.floor.end - growth.floor.start));
    growths
}

/// How far the table's floor has risen, and from when on that was measured. The result is None if it is not rising.
fn rise(ledger: &Ledger, process: &Process, table: &Table) -> Option<(StartAndEnd, Time)> {
    let first = table.counts.first?.max(ledger.run_start);
    let end = process.exited_at().unwrap_or(ledger.now);
    let (start, min_gain) = if service::has_started_in_trace(ledger, process) {
        (first + START_UP.of_time(end.saturating_sub(first)), MIN_GAIN_AFTER_START_UP)
    } else {
        (first, MIN_GAIN)
    };
    let points = (end.saturating_sub(start).as_millis() / PAUSE.as_millis()).min(TimeSeries::MAX_POINTS as u128);
    let counts: Vec<u64> = table.counts.over(start..end, points as u32).collect();
    let floor = rising_floor(&counts).filter(|floor| floor.end - floor.start >= min_gain)?;
    Some((floor, start))
}

/// The floor at a time is the lowest count from then on.
fn rising_floor(counts: &[u64]) -> Option<StartAndEnd> {
    let mut floor = counts.to_vec();
    for index in (1..floor.len()).rev() {
        floor[index - 1] = floor[index - 1].min(floor[index]);
    }
    floor.truncate(floor.len() - TOO_RECENT.of_count(floor.len()));
    let steps: Vec<usize> = (1..floor.len()).filter(|&index| floor[index] > floor[index - 1]).collect();
    if steps.len() < MIN_STEPS {
        return None;
    }
    // The floor of a busy pool rises by chance too, as its low points pass. But it stays below the pool's usual count.
    let early = &counts[steps[0]..steps[steps.len() / 2]];
    let usual_early_count = early.iter().sum::<u64>() / early.len() as u64;
    let end = *floor.last()?;
    (end > usual_early_count).then_some(StartAndEnd { start: floor[0], end })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_pool_has_no_rising_floor_unless_it_leaks() {
        let count_rising = |leaked_per_point: u64| {
            let is_rising = |&seed: &u64| {
                let mut random = fastrand::Rng::with_seed(seed);
                let counts: Vec<u64> = (0..120).map(|point| random.u64(20..80) + point * leaked_per_point).collect();
                rising_floor(&counts).is_some()
            };
            (0..200).filter(is_rising).count()
        };
        assert_eq!([count_rising(0), count_rising(1)], [0, 200]);
    }
}
