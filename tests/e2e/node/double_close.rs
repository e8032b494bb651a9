//! Tests of descriptors that Node closes twice, where the system calls are not made by the code that asks for them.

use super::{Node, nodes};
use crate::support::double_closes::assert_all_are_named;
use crate::support::{Program, Tracer, assert_has, trace, trace_as_text};

fn program(node: &Node) -> Program {
    node.program("double_close.js", &["--expose-gc", "SCRIPT"])
}

#[test]
fn a_double_close_on_the_thread_pool_names_both_callers_the_opener_and_the_file() {
    for node in nodes() {
        let (_target, report) = trace(&program(&node), 1);
        assert_all_are_named(&report);
    }
}

#[test]
fn a_double_close_through_io_uring_does_too() {
    let path = std::env::var_os("FDTRACE_URING_NODE").expect("FDTRACE_URING_NODE is not set: run `cargo xtask test`");
    let (_target, report) = trace(&program(&Node::at(path.into())), 1);
    assert_all_are_named(&report);
    assert_eq!(report.failure("direct second")["call"], "io_uring close");
}

#[test]
fn the_text_of_a_double_close_leads_with_the_applications_lines() {
    let report = trace_as_text(&program(&nodes().last().unwrap()), 1, &["--all"]);
    let block = |part: &str| {
        let mut failures = report.split("\n\n").filter(|block| block.starts_with("FAILED"));
        failures.find(|block| block.contains(part)).unwrap_or_else(|| panic!("{part} in {report}"))
    };
    let library_first = ["first closed by libraryFirst", "through yauzl 3.4.0", "opened by libraryFirst", "empty.zip"];
    assert_has(block("@handle second"), &library_first);
    assert_has(block("@library second"), &["(EBADF)\n  librarySecond", "\n  through ", "in yauzl 3.4.0"]);
    assert_has(block("@handle second"), &["Other code used that number too"]);
    assert_has(block("@forgotten second"), &["first closed by the garbage collector", "opened by collectorFirst"]);
}

#[test]
fn a_second_close_by_the_collector_is_explained_although_it_ends_the_process() {
    for node in nodes() {
        let mut target = node.program("collector_closes_again.js", &["--expose-gc", "SCRIPT"]).start();
        let tracer = Tracer::attach(&target, &[]);
        target.rounds(1);
        target.start_round();
        let (_, report, _) = tracer.wait();
        let parts = ["(EBADF)\n  by the garbage collector", ".js:15\n  opened by work", ".js:14\n  last for /dev/zero"];
        assert_has(&report, &parts);
        assert!(!report.contains("Other code used that number"), "{report}");
    }
}
