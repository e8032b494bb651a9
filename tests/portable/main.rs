//! Tests of all that needs neither root nor eBPF: polling, the hooks, recordings, diffs and the outputs. They
//! run on macOS too.
//!
//! If the tests are started as root, fdtrace and its targets run as `nobody`.

mod activity;
mod commands;
mod ending;
mod file_forms;
mod fixture;
mod gate;
mod hook_callers;
mod hook_closes;
mod hook_lines;
mod hook_side_effects;
mod late_attach;
mod launchd;
mod live_view;
mod polling;
mod progress;
mod python_hook;
mod recordings;
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of the probes use the rest")]
mod support;
mod targets_by_name;
mod unattended;
mod viewers;
