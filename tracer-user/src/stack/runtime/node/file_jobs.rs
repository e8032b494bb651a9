//! Finds where to attach uprobes to the jobs in which Node 26 does `readFile` and `writeFile`.
//!
//! Such a job calls libuv synchronously on a thread of the pool, so the uprobes on libuv never see its caller. The
//! address of the job's `ThreadPoolWork` joins the stack that schedules the job to the thread that does it.

use std::sync::Arc;

use fdtrace_ebpf::runtime::node::cookie;

use super::uprobes;
use crate::stack::runtime::probe_setup::Uprobe;
use crate::stack::unwind::Module;

/// The classes of the jobs, as they appear in mangled names.
const JOBS: [&str; 2] = ["N4node2fs11ReadFileJob", "N4node2fs12WriteFileJob"];
const SCHEDULE_WORK: &str = "_ZN4node14ThreadPoolWork12ScheduleWorkEv";

/// Returns no uprobes for a Node without such jobs, where the one on `ScheduleWork` would only cost time.
pub fn uprobes(engine: &Arc<Module>) -> Vec<Uprobe> {
    let uprobes = uprobes::on_exports(engine, "file jobs", cookie_of);
    let needed = [cookie::STARTS_FILE_JOB, cookie::SCHEDULES_JOB, cookie::DOES_FILE_JOB];
    let has_all = needed.iter().all(|&cookie| uprobes.iter().any(|uprobe| uprobe.parameter == cookie));
    if has_all { uprobes } else { Vec::new() }
}

fn cookie_of(symbol: &[u8]) -> Option<u64> {
    let symbol = str::from_utf8(symbol).ok()?;
    if symbol == SCHEDULE_WORK {
        return Some(cookie::SCHEDULES_JOB);
    }
    // The pool calls a job through a thunk, `_ZThn<offset>_<method>`, whose `this` is still the `ThreadPoolWork`.
    if let Some(thunk) = symbol.strip_prefix("_ZThn") {
        return (job_method(thunk.split_once('_')?.1)? == "16DoThreadPoolWorkEv").then_some(cookie::DOES_FILE_JOB);
    }
    job_method(symbol.strip_prefix("_Z")?)?.starts_with("3RunE").then_some(cookie::STARTS_FILE_JOB)
}

/// What follows the class in the mangled name of a job's method.
fn job_method(name: &str) -> Option<&str> {
    JOBS.iter().find_map(|job| name.strip_prefix(job))
}
