//! Finds the descriptors that other programs got for lack of close-on-exec.
//!
//! Such a copy keeps a port bound, a lock held or a pipe open after its owner has closed it. But leaving the flag off is
//! also how a program hands a descriptor over on purpose, and no event tells the two apart. So the usual ways of
//! handing over are left out: to another copy of the same program, and a pipe or a Unix socket to a brief child.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{holdings, service};
use crate::event::{Description, Kind, Pid, Protocol, Text};
use crate::ledger::{Ledger, Process, State, Subject};
use crate::report::{ExecLeak, Site};

#[derive(Default)]
struct Copies {
    passed_on: u64,
    programs: BTreeSet<Text>,
    pids: BTreeSet<Pid>,
    /// The copies that running programs hold.
    held: Vec<Subject>,
    last_opened: Option<Subject>,
}

/// `site_ids` has the reported id of each of the ledger's sites. What is still held comes first.
pub fn find(ledger: &Ledger, sites: &[Site], site_ids: &[Text]) -> Vec<ExecLeak> {
    let mut by_site: BTreeMap<Option<&Text>, Copies> = BTreeMap::new();
    add_held_copies(ledger, site_ids, &mut by_site);
    add_earlier_copies(ledger, site_ids, &mut by_site);
    for accepted in sites.iter().filter(|site| site.ignored > 0) {
        by_site.remove(&Some(&accepted.id));
    }
    let describe = |(site, copies): (Option<&Text>, Copies)| ExecLeak {
        site: site.cloned(),
        copies: copies.passed_on.max(copies.held.len() as u64),
        programs: copies.programs.into_iter().collect(),
        holdings: holdings::summarize(
            copies.held.iter().chain(copies.last_opened.iter().filter(|_| copies.pids.is_empty())),
        ),
        pids: copies.pids.into_iter().collect(),
    };
    let mut leaks: Vec<ExecLeak> = by_site.into_iter().map(describe).collect();
    leaks.sort_by_key(|leak| (leak.pids.is_empty(), Reverse(leak.copies)));
    leaks
}

fn add_held_copies<'a>(ledger: &Ledger, site_ids: &'a [Text], by_site: &mut BTreeMap<Option<&'a Text>, Copies>) {
    let is_launch = ledger.processes.targets().any(|target| service::has_started_in_trace(ledger, target));
    for process in ledger.processes.present().filter(|process| runs_another_program(ledger, process)) {
        let Some(table) = ledger.table_of(process) else { continue };
        for (_, entry) in table.entries.iter().filter(|&(&fd, entry)| entry.is_leaked_in(fd)) {
            let site = entry.origin.site().map(|site| &site_ids[site.0]);
            // Without a site, the target may only have inherited it in turn, as every job does the pipes of `make`.
            if site.is_none()
                && (is_launch || is_pipe_or_unix_socket(&entry.description) || entry.description.kind == Kind::Unknown)
            {
                continue;
            }
            let copies = by_site.entry(site).or_default();
            copies.programs.insert(process.program());
            copies.pids.insert(process.pid);
            copies.held.push(Subject::Descriptor(entry.description.clone()));
        }
    }
}

/// The sites count every exec, so they also know of the programs that have exited.
fn add_earlier_copies<'a>(ledger: &Ledger, site_ids: &'a [Text], by_site: &mut BTreeMap<Option<&'a Text>, Copies>) {
    let own_programs: BTreeSet<Text> = ledger.processes.targets().map(Process::program).collect();
    for (site, id) in ledger.sites.all().iter().zip(site_ids) {
        if !matches!(&site.last_subject, Some(Subject::Descriptor(description)) if !is_pipe_or_unix_socket(description))
        {
            continue;
        }
        for (program, count) in site.passed_on.iter().filter(|(program, _)| !own_programs.contains(*program)) {
            let copies = by_site.entry(Some(id)).or_default();
            copies.passed_on += count;
            copies.programs.insert(program.clone());
            copies.last_opened = site.last_subject.clone();
        }
    }
}

/// Polling takes a worker that sets its title, as those of Postgres do, to have executed. Its program tells otherwise.
fn runs_another_program(ledger: &Ledger, process: &Process) -> bool {
    let parent = process.parent.and_then(|parent| ledger.processes.get(parent));
    let creator = process.spawn.as_ref().map(|spawn| spawn.spawner_command.program()).or(parent.map(Process::program));
    process.state == State::Running && process.has_executed && creator != Some(process.program())
}

fn is_pipe_or_unix_socket(description: &Description) -> bool {
    let is_unix = description.socket.as_ref().is_some_and(|socket| socket.protocol == Protocol::Unix);
    description.kind == Kind::Pipe || is_unix
}
