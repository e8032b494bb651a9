//! Chooses which end-to-end tests run in a guest, and on which Node. Emulation is too slow to run all of them in CI.

use anyhow::{Result, ensure};

use super::{Architecture, Options};
use crate::node;

// These are parts of the names of tests in `tests/e2e`. Each attach costs a guest about ten seconds, so neither list
// repeats what the host or the other guest has shown.

/// The x86-64 guest has the oldest kernel. These tests cover each probe, and each kernel struct that the probes read.
const OF_THE_KERNEL: &[&str] = &[
    "attach::what_predates_the_trace",
    "descriptors::",
    "faults::overflow::a_large_table",
    "i386::a_child_is_warned_about",
    "legacy_probes::they_give_node",
    "node::asynchronous::async_stacks",
    "node::asynchronous::opens_through_io_uring",
    "node::pools::a_warm_pool",
    "pairing::every_open",
    "processes::an_orphan_is_charged",
    "python::awaiters::a_forked_worker",
    "report::peers_states_and_pinned_bytes",
    "watches::watches_are_exact",
];

/// On arm64, these tests cover the system calls, the registers, the unwinder, and each runtime's frames.
const OF_THE_ARCHITECTURE: &[&str] = &[
    "descriptors::every_",
    "go::every_frame",
    "go::goroutines::what_a_dependencys",
    "node::asynchronous::async_stacks",
    "node::asynchronous::opens_on_the_thread_pool",
    "node::awaiters::a_stack_goes_on",
    "node::frames::every_tier",
    "node::pools::a_warm_pool",
    "pairing::every_open",
    "processes::an_orphan_is_charged",
    "python::awaiters::a_forked_worker",
    "stacks::a_static_libc",
    "stacks::awkward_frames",
    "stacks::cpp_and_rust",
    "stacks::stacks_in_the_stack_cache",
];

/// These tests need what no guest has, such as runc, a JDK, musl, Prometheus, sudo, uv or Debian's Go libraries.
pub const ONLY_ON_HOST: &[&str] = &[
    "advice::a_runtime",
    "containers::",
    "debug_files::",
    "go::database::",
    "go::goroutines::the_clients",
    "jvm::",
    "metrics::",
    "musl::",
    "node::version_18::",
    "node::wrappers::orphans_behind_uvx",
    "python::hook::cpythons",
    "sudo::",
];

/// The filters to give the test program. A test runs if its name contains one of them.
pub fn filters(architecture: Architecture, options: &Options) -> Vec<String> {
    if options.is_representative() {
        architecture.either(OF_THE_KERNEL, OF_THE_ARCHITECTURE).iter().map(ToString::to_string).collect()
    } else if options.all {
        vec![String::new()]
    } else {
        options.filters.clone()
    }
}

/// Fails if a filter matches none of the tests, since a test that has been renamed would otherwise drop out unnoticed.
pub fn ensure_each_matches(filters: &[String], test_names: &[String]) -> Result<()> {
    let unmatched: Vec<_> =
        filters.iter().filter(|filter| !test_names.iter().any(|name| name.contains(*filter))).collect();
    ensure!(unmatched.is_empty(), "no end-to-end test has one of these in its name: {unmatched:?}");
    Ok(())
}

/// The versions of Node to test. For the representative tests, one guest gets the oldest and the other the newest.
pub fn nodes(architecture: Architecture, options: &Options) -> &'static [&'static str] {
    if options.all_nodes {
        &node::ALL
    } else if options.is_representative() {
        let (oldest, newest) = node::OLDEST_AND_NEWEST.split_at(1);
        architecture.either(oldest, newest)
    } else {
        &node::OLDEST_AND_NEWEST
    }
}
