//! Finds processes that probably descend from a target, and lost their parent before the attach.
//!
//! The kernel forgets who that was. What remains is what a child inherits: its process group,
//! session and cgroup.

use std::collections::BTreeMap;
use std::fs;

use super::process;
use crate::event::{Inference, Pid};

/// A shell starts all the commands of a pipeline within this many clock ticks.
const PIPELINE_TICKS: u64 = 5;

#[derive(Clone, Debug)]
struct Kin {
    parent: Pid,
    group: Pid,
    session: Pid,
    cgroup: Vec<u8>,
    started: u64,
}

pub fn infer(targets: &[Pid]) -> BTreeMap<Pid, Inference> {
    let read = |pid| {
        let stat = process::stat(pid)?;
        let cgroup = fs::read(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let (parent, group, session) = (stat.ppid as Pid, stat.pgrp as Pid, stat.session as Pid);
        Some((pid, Kin { parent, group, session, cgroup, started: stat.starttime }))
    };
    let all = process::all_pids().into_iter().filter_map(read).collect();
    let ours = ancestry(&all, std::process::id());
    let found = targets.iter().flat_map(|&target| infer_among(&all, target));
    found.filter(|(pid, _)| !ours.contains(pid) && !targets.contains(pid)).collect()
}

/// `pid` and its ancestors.
fn ancestry(all: &BTreeMap<Pid, Kin>, pid: Pid) -> Vec<Pid> {
    std::iter::successors(Some(pid), |pid| all.get(pid).map(|kin| kin.parent)).take(all.len()).collect()
}

fn infer_among(all: &BTreeMap<Pid, Kin>, pid: Pid) -> Vec<(Pid, Inference)> {
    let Some(target) = all.get(&pid) else { return Vec::new() };
    // An orphan goes to an ancestor: init, or a subreaper.
    let reapers = &ancestry(all, pid)[1..];
    let evidence = |other: &Kin| {
        let reaper = all.get(&other.parent).filter(|_| reapers.contains(&other.parent))?;
        let is_pipeline = other.parent == target.parent
            && reaper.session == target.session
            && other.started <= target.started + PIPELINE_TICKS;
        // What the reaper shares too says nothing: its own children would have it.
        if other.started < target.started || is_pipeline {
            None
        } else if other.group == target.group && reaper.group != target.group {
            Some(Inference::ProcessGroup)
        } else if other.session == pid {
            Some(Inference::Session)
        } else {
            let is_service = target.cgroup.trim_ascii_end().ends_with(b".service");
            (is_service && other.cgroup == target.cgroup && reaper.cgroup != target.cgroup).then_some(Inference::Cgroup)
        }
    };
    let others = all.iter().filter(|&(&other, _)| other != pid && !reapers.contains(&other));
    others.filter_map(|(&other, kin)| Some((other, evidence(kin)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows are pid, parent, group, session, cgroup and start.
    fn orphans_of(target: Pid, rows: &[(Pid, Pid, Pid, Pid, &str, u64)]) -> Vec<(Pid, Inference)> {
        let kin = |&(pid, parent, group, session, cgroup, started): &(Pid, Pid, Pid, Pid, &str, u64)| {
            (pid, Kin { parent, group, session, cgroup: cgroup.into(), started })
        };
        infer_among(&[(1, 0, 1, 1, "/init.scope", 0)].iter().chain(rows).map(kin).collect(), target)
    }

    #[test]
    fn a_service_leaves_orphans_in_its_group_session_and_cgroup() {
        let rows = [
            (10, 1, 10, 10, "/app.service", 100),
            (11, 1, 10, 10, "/app.service", 101),
            (12, 1, 12, 10, "/app.service", 200),
            (13, 1, 13, 13, "/app.service", 200),
            (14, 10, 10, 10, "/app.service", 200),
            (15, 1, 15, 15, "/other.service", 200),
        ];
        let expected = [(11, Inference::ProcessGroup), (12, Inference::Session), (13, Inference::Cgroup)];
        assert_eq!(orphans_of(10, &rows), expected);
    }

    #[test]
    fn a_shells_other_jobs_and_pipelines_are_not_orphans() {
        let rows = [
            (5, 1, 5, 5, "/login.scope", 10),
            (10, 5, 10, 5, "/login.scope", 100),
            (11, 5, 10, 5, "/login.scope", 100),
            (12, 5, 12, 5, "/login.scope", 200),
            (13, 1, 13, 5, "/login.scope", 200),
            (14, 1, 10, 5, "/login.scope", 200),
        ];
        assert_eq!(orphans_of(10, &rows), [(14, Inference::ProcessGroup)]);
    }
}
