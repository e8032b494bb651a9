//! The route that needs neither root nor eBPF: polling, the hook for Node, and all that follows a trace.
//! It runs on macOS too.
//!
//! If the tests are started as root, fdtrace and its targets run as `nobody`.

mod commands;
mod conduct;
mod finding;
mod late;
mod lines;
mod polling;
mod saved;
mod stage;
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of the probes use the rest")]
mod support;
mod terminal;
mod viewers;
