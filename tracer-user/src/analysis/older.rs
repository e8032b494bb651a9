//! Describes what a process still holds from before the trace, and decides whether that is an alarm by itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::fraction::Fraction;
use super::holdings;
use super::overrides::AppliedOverrides;
use super::piles::Piles;
use super::verdict::takes_much_of_limit;
use crate::event::{Fd, Kind, Pid, Text};
use crate::ledger::{Entry, Ledger, Process, State, Subject, Table};
use crate::report::{Ages, Forecast, LimitOf, Older, OlderChildren, PipeEnd};

/// What the description of each process needs to know about the rest of the trace.
pub struct Context<'a> {
    pub ledger: &'a Ledger,
    pub piles: &'a Piles<'a>,
    pub forecasts: &'a [Forecast],
    pub overrides: &'a AppliedOverrides<'a>,
}

pub fn describe(context: &Context<'_>, process: &Process, table: &Table) -> Option<Older> {
    let ledger = context.ledger;
    let entries = table.entries.values().filter(|entry| entry.is_older_than_trace());
    let subjects: Vec<Subject> = entries.map(|entry| Subject::Descriptor(entry.description.clone())).collect();
    if subjects.is_empty() {
        return None;
    }
    let open = subjects.len() as u64;
    let watches: Vec<Subject> = ledger.tables.older_watch_paths(table).into_iter().map(Subject::Watch).collect();
    let holdings = holdings::summarize(subjects.iter());
    let children = many_children(ledger, process);
    let is_large = holdings::are_notable(open.max(watches.len() as u64), &holdings)
        || process.descriptor_limit.is_some_and(|limit| takes_much_of_limit(subjects.len(), limit));

    let is_older = |fd: &Fd| table.entries.get(fd).is_some_and(Entry::is_older_than_trace);
    let silent = table.older.as_ref().and_then(|activity| {
        let unused = activity.details.last_traffic.iter().filter(|(fd, _)| is_older(fd) && !activity.used.contains(fd));
        ages(ledger, unused.map(|(_, &time)| time))
    });
    let created = table.older.as_ref().and_then(|activity| {
        let files = activity.details.created.iter().filter(|(fd, _)| is_older(fd));
        ages(ledger, files.map(|(_, &time)| time))
    });
    Some(Older {
        open,
        watches: watches.len() as u64,
        notable: is_large || children.is_some(),
        alarm: has_used_up_limit(context, process, &subjects, &watches),
        alike: context.piles.tied_count(process.pid),
        holdings,
        watch_holdings: Some(holdings::summarize(watches.iter())).filter(|found| !found.referents.is_empty()),
        silent,
        created,
        pipe_ends: if is_large { pipe_ends(ledger, process, table) } else { Vec::new() },
        children,
    })
}

/// Whether the process is at a limit, and has taken up most of that before the trace.
fn has_used_up_limit(context: &Context<'_>, process: &Process, descriptors: &[Subject], watches: &[Subject]) -> bool {
    const MOST_OF_LIMIT: Fraction = Fraction(1, 2);
    let mut reached = context.forecasts.iter().filter(|forecast| forecast.pid == process.pid && forecast.reached);
    reached.any(|forecast| {
        let subjects = if forecast.limit_of == LimitOf::InotifyWatches { watches } else { descriptors };
        let counts =
            |subject: &&Subject| forecast.limit_of != LimitOf::InotifyInstances || subject.kind() == Kind::Inotify;
        MOST_OF_LIMIT
            .is_reached_by(context.overrides.count_not_accepted(subjects.iter().filter(counts)), forecast.limit)
    })
}

fn ages(ledger: &Ledger, times: impl Iterator<Item = SystemTime>) -> Option<Ages> {
    let ages: Vec<_> = times.filter_map(|time| ledger.age_of(time)).collect();
    Some(Ages {
        count: ages.len() as u64,
        shortest_seconds: ages.iter().min()?.as_secs_f64(),
        longest_seconds: ages.iter().max()?.as_secs_f64(),
    })
}

/// The largest set of running children from before the trace that have one program, and are not workers.
fn many_children(ledger: &Ledger, parent: &Process) -> Option<OlderChildren> {
    /// A program seldom needs this many helpers of one kind at once.
    const MIN_CHILDREN: usize = 20;
    let children = parent.children.iter().filter_map(|&pid| ledger.processes.get(pid));
    let mut by_program: BTreeMap<Text, Vec<&Process>> = BTreeMap::new();
    // A worker keeps its parent's command, or sets a title such as `nginx: worker process`.
    let has_title = |child: &Process| child.command.split(' ').next().is_some_and(|word| word.ends_with(':'));
    let is_worker = |child: &Process| child.command == parent.command || has_title(child);
    for child in children.filter(|child| child.spawn.is_none() && child.state == State::Running && !is_worker(child)) {
        by_program.entry(child.program()).or_default().push(child);
    }
    let children = by_program.into_values().max_by_key(Vec::len).filter(|children| children.len() >= MIN_CHILDREN)?;
    let oldest = children.iter().min_by_key(|child| child.started)?;
    Some(OlderChildren {
        command: oldest.command.clone(),
        ages: ages(ledger, children.iter().map(|child| child.started))?,
    })
}

/// Both ends of a pipe have the same inode on Linux. On macOS they do not, and the result is empty.
fn pipe_ends(ledger: &Ledger, process: &Process, table: &Table) -> Vec<PipeEnd> {
    /// Every process has a few pipes, for its standard streams and for its runtime.
    const MIN_PIPES: usize = 20;
    let inode_of_pipe = |entry: &Entry| entry.description.inode.filter(|_| entry.description.kind == Kind::Pipe);
    let pipes: Vec<u64> =
        table.entries.values().filter(|entry| entry.is_older_than_trace()).filter_map(inode_of_pipe).collect();
    if pipes.len() < MIN_PIPES || ledger.is_of_macos() {
        return Vec::new();
    }
    let mut own_ends: FxHashMap<u64, usize> = FxHashMap::default();
    for &inode in &pipes {
        *own_ends.entry(inode).or_default() += 1;
    }
    let mut holders: FxHashMap<u64, &Process> = FxHashMap::default();
    for other in ledger.processes.present().filter(|other| other.pid != process.pid) {
        let its_table = ledger.table_of(other);
        for (fd, entry) in its_table.into_iter().flat_map(|table| &table.entries) {
            // A pipe that has the same number in both came down with a fork, and so is the same end.
            let is_same_end = |&inode: &u64| table.entries.get(fd).and_then(inode_of_pipe) == Some(inode);
            holders.extend(inode_of_pipe(entry).filter(|inode| !is_same_end(inode)).map(|inode| (inode, other)));
        }
    }

    // The process itself is kept apart from others that run the same program.
    let mut by_program = BTreeMap::<_, (u64, BTreeSet<Pid>)>::new();
    for inode in pipes {
        let holder = if own_ends[&inode] > 1 { Some(process) } else { holders.get(&inode).copied() };
        let key = holder.map(|holder| (holder.pid == process.pid, holder.program()));
        let (count, pids) = by_program.entry(key).or_default();
        *count += 1;
        pids.extend(holder.map(|holder| holder.pid));
    }
    let end = |(pipes, pids): (u64, BTreeSet<Pid>)| PipeEnd {
        pipes,
        pid: pids.first().copied(),
        processes: pids.len() as u64,
    };
    let mut ends: Vec<PipeEnd> = by_program.into_values().map(end).collect();
    ends.sort_by_key(|end| Reverse(end.pipes));
    ends
}
