//! Chooses and starts the backend of a trace, and tells the user which it is and why.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::arguments::BackendChoice;
use super::hook;
use super::messages::say;
use crate::event::Pid;
use crate::os::System;
use crate::source::{BackendKind, Options, Source};

pub const SLEEP_WARNING: &str = "this Mac has slept since it started, and DTrace is reported to freeze such a Mac";

/// Starts the backend that the user chose. `auto` tries the best one for this system, and falls back to polling.
pub fn start(
    choice: BackendChoice,
    system: &Arc<dyn System>,
    targets: &[Pid],
    options: &Options,
) -> Result<(BackendKind, Box<dyn Source>)> {
    let start = |backend: BackendKind| backend.start(system.clone(), targets, options);
    let (backend, source, why_not_best) = match choice.backend() {
        Some(backend) => {
            if backend == BackendKind::Dtrace && backend.check(&**system, targets).is_ok() && system.has_slept() {
                say(&format!("Warning: {SLEEP_WARNING}. To be safe, restart it first."));
            }
            (backend, start(backend)?, None)
        }
        None => match check_for_auto(&**system, targets).and_then(|()| start(BackendKind::BEST)) {
            Ok(source) => (BackendKind::BEST, source, None),
            Err(error) => (BackendKind::Poll, start(BackendKind::Poll)?, Some(error)),
        },
    };
    let hint = match backend {
        BackendKind::Ebpf => hook::hint_under_ebpf(&**system, targets),
        BackendKind::Dtrace | BackendKind::Poll => hook::hint(&**system, targets),
    };
    let explanation = match (why_not_best, choice.backend()) {
        (Some(error), _) => Some(format!("Using polling rather than {}, because {error:#}.", BackendKind::BEST.name())),
        (None, None) => Some(format!("Using {}, which sees every call.", backend.name())),
        (None, Some(_)) => None,
    };
    let line = explanation.into_iter().chain(hint).collect::<Vec<_>>().join(" ");
    if !line.is_empty() {
        say(&line);
    }
    Ok((backend, source))
}

/// Checks that `auto` may use the best backend. It does not risk a freeze, which the user can do by naming DTrace.
pub fn check_for_auto(system: &dyn System, targets: &[Pid]) -> Result<()> {
    BackendKind::BEST.check(system, targets)?;
    ensure!(!system.has_slept(), "{SLEEP_WARNING}: restart it, or take the risk with `--backend dtrace`");
    Ok(())
}
