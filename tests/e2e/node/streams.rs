//! Tests of the callers of file streams.
//!
//! Where a watchpoint is set after `Tracing`, a test waits for the line of the verbose log that says so.

use super::{UPROBES_ATTACHED, launch_and_await_probes, nodes};
use crate::support::{Report, Tracer, items, trace};

pub const VERBOSE_JSON: &[&str] = &["--format", "json", "-v"];
const PREDICTOR_WATCHED: &str = "the predictor is watched";

/// How many open descriptors have a stack that passes through the labelled line.
pub fn open_through(report: &Report, label: &str) -> u64 {
    let stacks = report.sites().iter().flat_map(|site| items(&site["stacks"]));
    let through = stacks.filter(|stack| items(&stack["frames"]).iter().any(|frame| report.label(frame) == label));
    through.map(|stack| stack["open"].as_u64().unwrap()).sum()
}

fn await_predictor(tracer: &mut Tracer) {
    tracer.await_line(|line| line.contains(PREDICTOR_WATCHED));
}

#[track_caller]
fn assert_each_has_its_caller(report: &Report, rounds: u64) {
    let counts = |label| ["opened", "open"].map(|count| report.site(label)[count].as_u64().unwrap() / rounds);
    assert_eq!(["read", "write", "drained"].map(counts), [[2, 2], [2, 2], [2, 0]]);
    assert!(!report.warnings().contains("hidden"), "{}", report.warnings());
}

#[test]
fn every_stream_after_the_attach_has_its_caller() {
    for node in nodes() {
        let program = node.program("streams.js", &["SCRIPT", "mixed"]);
        let (target, report) = trace(&program, 3);
        assert_each_has_its_caller(&report, 3);
        report.assert_exact(target.pid);
    }
}

#[test]
fn so_has_every_stream_of_a_launched_command() {
    for node in nodes() {
        let program = node.program("streams.js", &["SCRIPT", "mixed"]);
        assert_each_has_its_caller(&launch_and_await_probes(&program, &[UPROBES_ATTACHED, PREDICTOR_WATCHED]), 1);
    }
}

#[test]
fn optimized_code_is_seen_too() {
    for node in nodes() {
        let (_target, report) =
            trace(&node.program("streams.js", &["--allow-natives-syntax", "SCRIPT", "optimized"]), 1);
        assert_eq!(report.site("optimized")["open"], 40);
    }
}

#[test]
fn a_worker_is_watched_whether_it_starts_before_the_attach_or_after() {
    for node in nodes() {
        let program = node.program("streams.js", &["SCRIPT", "worker"]);
        let mut target = program.start();
        let mut tracer = Tracer::attach(&target, VERBOSE_JSON);
        target.rounds(1);
        await_predictor(&mut tracer);
        target.rounds(2);
        assert_eq!(Report::parse(&tracer.stop(), &program).site("in a worker")["open"], 2);

        let tracer = Tracer::attach(&target, VERBOSE_JSON);
        target.rounds(3);
        assert_eq!(Report::parse(&tracer.stop(), &program).site("in a worker")["open"], 3);
    }
}

#[test]
fn the_watchpoint_follows_its_variable_when_the_collector_moves_it() {
    for node in nodes() {
        let program = node.program("streams.js", &["--expose-gc", "--compact-on-every-full-gc", "SCRIPT", "moved"]);
        let mut target = program.start();
        let mut tracer = Tracer::attach(&target, VERBOSE_JSON);
        target.rounds(1);
        tracer.await_line(|line| line.contains("the predictor has moved"));
        await_predictor(&mut tracer);
        target.rounds(1);
        assert_eq!(Report::parse(&tracer.stop(), &program).site("moved")["open"], 1);
    }
}

#[test]
fn code_that_reads_the_variable_but_makes_no_stream_is_not_blamed() {
    for node in nodes() {
        let (_target, report) = trace(&node.program("streams.js", &["SCRIPT", "decoys"]), 1);
        let files: u64 = report.sites().iter().filter_map(|site| site["kinds"]["file"].as_u64()).sum();
        assert_eq!((files, open_through(&report, "getter"), open_through(&report, "throws")), (2, 0, 0));
    }
}
