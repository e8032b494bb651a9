//! Counts each thing that a scanned process can run out of, and decides which counts deserve attention.

use rustc_hash::{FxHashMap, FxHashSet};

use super::left_behind::LeftBehind;
use crate::analysis::holdings;
use crate::analysis::likeness::Grouping;
use crate::analysis::verdict::takes_much_of_limit;
use crate::event::{Description, Fd, Kind, TcpState, Text};
use crate::ledger::Subject;
use crate::report::{Count, Counted};
use crate::source::scan::{Limits, ProcessSnapshot};

/// This many alike are an alarm, however high the limit is.
const MANY_ALIKE: usize = 1000;

pub fn of_process(process: &ProcessSnapshot, limits: &Limits, left_behind: LeftBehind) -> Vec<Count> {
    let descriptors = |is_wanted: &dyn Fn(&Description) -> bool| -> Vec<Subject> {
        let wanted = process.descriptors.values().filter(|description| is_wanted(description));
        wanted.cloned().map(Subject::Descriptor).collect()
    };
    let unknown_paths = std::iter::repeat(Text::default());
    let watch_paths = process.watch_paths.iter().cloned().chain(unknown_paths).take(process.watches.len());
    let is_close_wait =
        |open: &Description| open.socket.as_ref().is_some_and(|socket| socket.state == Some(TcpState::CloseWait));
    let numbered = |fds: &[Fd]| -> Vec<Subject> {
        fds.iter().filter_map(|fd| process.descriptors.get(fd)).cloned().map(Subject::Descriptor).collect()
    };
    let sets = [
        (Counted::Descriptors, descriptors(&|_| true), process.descriptor_limit.or(limits.spawn_ceiling)),
        (Counted::InotifyWatches, watch_paths.map(Subject::Watch).collect(), limits.watches_per_user),
        (Counted::InotifyInstances, numbered(&process.inotify_instances), limits.inotify_instances_per_user),
        (Counted::Terminals, numbered(&process.terminals), limits.terminals),
        (Counted::Zombies, left_behind.zombies, None),
        (Counted::Orphans, left_behind.orphans, None),
        (Counted::CloseWait, descriptors(&is_close_wait), None),
        (Counted::DeletedBytes, descriptors(&|open| open.deleted_bytes.is_some()), process.filesystem_bytes),
    ];
    sets.into_iter().map(|(of, subjects, limit)| judge(of, &subjects, limit)).filter(|count| count.count > 0).collect()
}

fn judge(of: Counted, subjects: &[Subject], limit: Option<u64>) -> Count {
    let count = if of == Counted::DeletedBytes { deleted_bytes(subjects) } else { subjects.len() as u64 };
    let has_many_alike = match of {
        Counted::DeletedBytes => false,
        Counted::Descriptors => subjects.len() >= MANY_ALIKE && most_alike(subjects) >= MANY_ALIKE,
        _ => subjects.len() >= MANY_ALIKE,
    };
    let alarm = has_many_alike || limit.is_some_and(|limit| takes_much_of_limit(count as usize, limit));
    let notable = !alarm && min_notable(of).is_some_and(|minimum| count >= minimum);
    Count {
        of,
        count,
        limit,
        alarm,
        notable,
        holdings: (alarm || notable).then(|| holdings::summarize(subjects.iter())),
    }
}

/// Some things are a fault in themselves, and worth showing long before they are an alarm. A few of them come and go on
/// any machine.
fn min_notable(of: Counted) -> Option<u64> {
    match of {
        Counted::Zombies | Counted::Orphans | Counted::CloseWait => Some(10),
        Counted::DeletedBytes => Some(100_000_000),
        Counted::Descriptors | Counted::InotifyWatches | Counted::InotifyInstances | Counted::Terminals => None,
    }
}

fn descriptions(subjects: &[Subject]) -> impl Iterator<Item = &Description> {
    subjects.iter().filter_map(|subject| match subject {
        Subject::Descriptor(description) => Some(&**description),
        _ => None,
    })
}

/// A file that is open twice takes up its space once.
fn deleted_bytes(subjects: &[Subject]) -> u64 {
    let files: FxHashSet<_> = descriptions(subjects).map(|file| (file.inode, &file.path, file.deleted_bytes)).collect();
    crate::report::total(files.into_iter().filter_map(|(_, _, bytes)| bytes))
}

/// The size of the largest group. The files of a walk over a tree lie in many directories, so all files count as one.
fn most_alike(subjects: &[Subject]) -> usize {
    let grouping = Grouping::default();
    let mut sizes = FxHashMap::default();
    for description in descriptions(subjects) {
        let is_file = matches!(description.kind, Kind::File | Kind::Directory);
        *sizes.entry((!is_file).then(|| grouping.likeness(description))).or_default() += 1;
    }
    sizes.into_values().max().unwrap_or(0)
}
