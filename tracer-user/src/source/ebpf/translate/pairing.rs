//! Translates the two kinds of record that pairing gives rise to. `fdtrace_ebpf::pairing` explains the scheme.

use fdtrace_ebpf::pairing::{SLOTS, slot_of};
use fdtrace_ebpf::wire;

use super::ktime;
use super::record::{Record, Unusable};
use super::stacks::Stacks;
use super::table_ids::TableIds;
use crate::event::Pairs;

/// The serial number of the latest pending open that has come from each slot.
#[derive(Default)]
pub struct PendingOpens([u64; SLOTS as usize]);

impl PendingOpens {
    /// Whether an `OpenedEarlier` record is the first for its open. A later copy may describe another file.
    pub fn is_first_copy(&mut self, record: &Record<'_>) -> Result<bool, Unusable> {
        let wire::PendingOpen { serial, .. } = record.body()?;
        let latest = &mut self.0[slot_of(record.header.table) as usize];
        let is_first = serial > *latest;
        *latest = serial.max(*latest);
        Ok(is_first)
    }
}

/// A counter can be flushed after its process has exited, so this makes no use of the process.
pub fn pairs(
    record: &Record<'_>,
    tables: &TableIds,
    stacks: &mut Stacks,
    time_zero: ktime::TimeZero,
) -> Result<Pairs, Unusable> {
    let wire::Pairs { close_stack, last_time, fd, count } = record.body()?;
    Ok(Pairs {
        table: tables.get(record.header.table),
        fd,
        open_stack: stacks.by_fingerprint(record.header.known_stack),
        close_stack: stacks.by_fingerprint(close_stack),
        count: count.into(),
        last_closed_at: time_zero.time_of(last_time),
    })
}
