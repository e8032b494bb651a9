//! Applies the evidence of use to the members that it is about.

use super::sites::Charge;
use super::{Ledger, bounds};
use crate::event::{ActivitySample, DescriptorActivity, Time, WatchId};

impl Ledger {
    pub(super) fn record_activity(&mut self, sample: ActivitySample, at: Time) {
        // A charge that began after the sample belongs to a later descriptor or process with the same number.
        let is_sampled = |charge: &&mut Charge| charge.since <= at;
        for DescriptorActivity { table, fd, idle, unread_bytes } in sample.descriptors {
            if idle.is_some_and(|idle| at.saturating_sub(idle) > self.run_start) {
                self.tables.record_use_of_older(table, fd);
            }
            let Some((charge, description)) = self.tables.charge_of_descriptor(table, fd, at) else { continue };
            // The hook can date a descriptor before the trace, and nothing is known of its silences until the first look.
            let has_unseen_past = charge.since < self.start && charge.activity.is_none();
            let activity = charge.activity.get_or_insert_default();
            if has_unseen_past {
                activity.last_used = idle.map(|idle| at.saturating_sub(idle));
            }
            activity.unread_bytes = bounds::event_count(unread_bytes);
            if let Some(idle) = idle {
                self.sites.record_use(charge, at.saturating_sub(idle), description.has_dialled());
            }
        }
        for pid in sample.busy_processes {
            let spawn = self.processes.get_mut(pid).and_then(|process| process.spawn.as_mut());
            if let Some(charge) = spawn.map(|spawn| &mut spawn.charge).filter(is_sampled) {
                let has_dialled = false;
                self.sites.record_use(charge, at, has_dialled);
            }
        }
        for WatchId { table, fd, number } in sample.watches_of_new_files {
            if let Some(charge) = self.tables.charge_of_watch(table, fd, number).filter(is_sampled) {
                charge.activity.get_or_insert_default().is_for_new_file = true;
            }
        }
    }
}
