//! Counts measured against the system's limits: their course so far, and when they will reach the limit.

use serde::{Deserialize, Serialize};

use crate::event::{Pid, Resource};

/// The course of one count over the whole trace.
#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    pub resource: Resource,
    /// The process whose descriptors are counted. Watches and processes are summed over all sites, and have no pid.
    pub pid: Option<Pid>,
    pub limit: Option<u64>,
    /// The count at evenly spaced times, the last of which is the end of the trace.
    pub counts: Vec<u64>,
}

/// How far a process is from one of its limits.
#[derive(Debug, Serialize, Deserialize)]
pub struct Forecast {
    pub pid: Pid,
    pub limit_of: LimitOf,
    pub limit: u64,
    /// The system does not reveal the limit, so `limit` is its default.
    #[serde(default)]
    pub assumed: bool,
    pub used: u64,
    pub reached: bool,
    pub bursts_left: Option<u64>,
    pub seconds_left: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitOf {
    /// The soft `RLIMIT_NOFILE`.
    Descriptors,
    InotifyWatches,
    InotifyInstances,
    /// The descriptor number from which a spawn fails on macOS.
    SpawnCeiling,
    /// The pseudo-terminals of the whole machine.
    Terminals,
}
