//! Puts the sites in the order in which a reader should see them.
//!
//! Alarms come first, then the notable sites, and the largest leads in each class. The exception is that a cause comes
//! before its effect: orphans keep their pipes open, so they rank above those pipes, although the pipes are more.

use std::cmp::Reverse;

use super::fraction::Fraction;
use crate::event::Kind;
use crate::report::{Condition, Site};

/// A child or an orphan explains only a few descriptors in its spawner. More than this have another cause.
pub const MAX_CHANNELS_PER_CHILD: usize = 8;
/// The kinds of descriptor through which a process talks to its children.
pub const CHANNEL_KINDS: [Kind; 3] = [Kind::Pipe, Kind::Socket, Kind::Terminal];
/// The site need not hold channels alone, because a runtime may open a file of its own during its first spawn.
const MIN_CHANNELS: Fraction = Fraction(3, 4);

pub fn sort(sites: &mut [Site]) {
    sites.sort_by_key(|site| {
        let size = site.counts.open + site.older_alike;
        (!site.alarm, !site.notable, Reverse(size), site.verdict, site.counts.rank(), site.id.clone())
    });
    for index in 0..sites.len() {
        if let Some(effect) = first_effect(&sites[index], &sites[..index]) {
            sites[effect..=index].rotate_right(1);
        }
    }
}

/// The position of the first of the `higher` sites whose descriptors the orphans of `cause` explain.
fn first_effect(cause: &Site, higher: &[Site]) -> Option<usize> {
    let families = cause.families.iter().filter(|family| family.condition == Condition::Orphan);
    let orphans: u64 = families.map(|family| family.count).sum();
    if orphans == 0 {
        return None;
    }
    higher.iter().position(|site| {
        (site.alarm, site.notable) == (cause.alarm, cause.notable)
            && (1..=orphans * MAX_CHANNELS_PER_CHILD as u64).contains(&site.counts.open)
            && holds_channels_to_children(site, cause)
    })
}

/// Whether `site` holds pipes or the like that were opened along with the processes of `spawn`.
fn holds_channels_to_children(site: &Site, spawn: &Site) -> bool {
    let holder = |site: &Site| site.holder.as_ref().map(|holder| holder.pid);
    let line = |site: &Site| site.frame.as_ref().and_then(|frame| Some((frame.file.clone()?, frame.line?)));
    let is_same_line = line(site).is_some() && line(site) == line(spawn);
    let is_one_set_per_child = site.left_per_exited_child.is_some() && holder(site) == holder(spawn);
    let channels: u64 = CHANNEL_KINDS.iter().filter_map(|kind| site.holdings.kinds.get(kind)).sum();
    MIN_CHANNELS.is_reached_by(channels, site.counts.open) && (is_same_line || is_one_set_per_child)
}
