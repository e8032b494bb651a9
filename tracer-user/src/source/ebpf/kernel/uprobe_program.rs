//! The program that every uprobe runs, and the two ways of attaching it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result};
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};

use super::program::{SharedObject, program};
use super::uprobe_multi::MultiProgram;
use crate::event::Pid;
use crate::stack::Uprobe;

pub const UPROBE_PROGRAM: &str = "runtime_uprobe";

/// Dropping this detaches one uprobe or several.
pub type Link = Box<dyn Send>;

pub enum UprobeProgram {
    Multi(MultiProgram),
    /// On an older kernel, aya opens a perf event for each uprobe.
    PerfEvents(SharedObject),
}

impl UprobeProgram {
    /// Loads the program for perf events. A kernel that refuses it can still trace native code, so the user is told only
    /// when attaching fails.
    pub fn for_perf_events(object: SharedObject) -> Self {
        let loaded = program::<UProbe>(&mut object.lock(), UPROBE_PROGRAM).and_then(|program| Ok(program.load()?));
        if let Err(error) = loaded {
            log::debug!("the probe {UPROBE_PROGRAM}: {error:#}");
        }
        Self::PerfEvents(object)
    }

    /// Attaches all of `uprobes`, or none if the kernel refuses one.
    pub fn attach(&self, pid: Pid, uprobes: &[Uprobe]) -> Result<Vec<Link>> {
        // To the kernel, a pid of 0 would mean every process.
        let pid = NonZeroU32::new(pid).context("no pid")?;
        let mut links: Vec<Link> = Vec::new();
        for (file, offsets_and_cookies) in by_file(uprobes)? {
            match self {
                Self::Multi(program) => links.push(Box::new(program.attach(pid.get(), &file, &offsets_and_cookies)?)),
                Self::PerfEvents(object) => {
                    for (offset, cookie) in offsets_and_cookies {
                        let mut ebpf = object.lock();
                        let program: &mut UProbe = program(&mut ebpf, UPROBE_PROGRAM)?;
                        let point = UProbeAttachPoint { location: offset.into(), cookie: Some(cookie) };
                        let link = program.attach(point, &file, UProbeScope::OneProcess(pid))?;
                        links.push(Box::new(program.take_link(link)?));
                    }
                }
            }
        }
        Ok(links)
    }
}

/// The offset and the cookie of each uprobe, by a path that leads to its file.
fn by_file(uprobes: &[Uprobe]) -> Result<BTreeMap<PathBuf, Vec<(u64, u64)>>> {
    let mut files: BTreeMap<PathBuf, Vec<_>> = BTreeMap::new();
    for uprobe in uprobes {
        let file = uprobe.module.file().context("its file is gone")?.proc_self_path();
        files.entry(file).or_default().push((uprobe.file_offset, uprobe.parameter));
    }
    Ok(files)
}
