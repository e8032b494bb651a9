//! Which tests run, and on which Node. Emulation is too slow for all of them in CI.

use super::{Architecture, Options};
use crate::node;

/// What depends on the kernel or the machine: each probe, each kind of record, and the walk up the stack.
const REPRESENTATIVE: &[&str] = &[
    "attach::a_crash_ends_the_trace",
    "attach::what_predates_the_trace",
    "descriptors::",
    "faults::overflow::a_large_table",
    "go::every_frame",
    "launch::fdtrace_works_inside_a_pid_namespace",
    "node::asynchronous::async_stacks",
    "node::asynchronous::opens_",
    "node::frames::a_caller_that_was_deoptimized",
    "node::frames::every_tier",
    "node::libraries::orphans_pipes_and_terminals",
    "processes::an_orphan_is_charged",
    "processes::children_that_end",
    "python::frames::what_the_shutdown",
    "random_operations::lost_events",
    "report::peers_states_and_pinned_bytes",
    "stacks::a_static_libc",
    "stacks::awkward_frames",
    "stacks::cpp_and_rust",
    "stacks::libraries_that_take_turns",
    "stacks::stacks_that_the_probes_know",
    "watches::",
];
const ONLY_ON_X86_64: &[&str] = &["i386::"];

/// Parts of the names of tests.
pub fn filters(architecture: Architecture, options: &Options) -> Vec<String> {
    if options.is_representative() {
        REPRESENTATIVE.iter().chain(architecture.either(ONLY_ON_X86_64, &[])).map(ToString::to_string).collect()
    } else if options.all {
        vec![String::new()]
    } else {
        options.filters.clone()
    }
}

pub fn nodes(architecture: Architecture, options: &Options) -> &'static [&'static str] {
    if options.all_nodes {
        &node::ALL
    } else if options.is_representative() {
        let (oldest, newest) = node::USUAL.split_at(1);
        architecture.either(oldest, newest)
    } else {
        &node::USUAL
    }
}
