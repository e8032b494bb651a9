//! The route that needs neither root nor eBPF: polling, and the hook for Node. It runs on macOS too.
//!
//! If the tests are started as root, fdtrace and its targets run as `nobody`.

mod commands;
mod conduct;
mod late;
mod lines;
mod polling;
mod stage;
#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests of the probes use the rest")]
mod support;
