//! Tests of descriptors that Node opens on another thread or in a later tick, or that its garbage collector closes.

use std::fs;

use serde_json::json;

use super::{Node, UPROBES_ATTACHED, launch_and_await_probes, nodes, trace_with_async_stacks};
use crate::support::{Report, Tracer, assert_has, fdtrace, items, run, text, trace, trace_as_text};

/// Checks the total counts of the sites on a line. The report's `opened` may be higher, because a stripped libc hides
/// that it opened a file for itself.
#[track_caller]
fn assert_counts(report: &Report, label: &str, opened: u64, open: u64) {
    let sites = || report.sites().iter().filter(|site| report.label(&site["frame"]) == label);
    let total = |count: &str| sites().map(|site| site[count].as_u64().unwrap()).sum::<u64>();
    let is_right = total("open") == open && total("opened") >= opened;
    assert!(is_right, "{label} in {:#?}\n{}", report.summary(|_| true), report.warnings());
}

fn assert_charged_to_the_callers(report: &Report) {
    for label in ["callback", "promise", "directory", "directory callback"] {
        assert_counts(report, label, 50, 50);
    }
    assert_counts(report, "closed", 50, 0);
    let missing = items(&report.json["failures"]).iter().filter(|failure| report.label(&failure["frame"]) == "missing");
    assert_eq!(missing.map(|failure| failure["count"].as_u64().unwrap()).sum::<u64>(), 50);
}

#[test]
fn a_hook_in_the_process_takes_no_blame() {
    for node in nodes() {
        let mut program = node.script("thread_pool.js");
        let (_, hook, _) = run(fdtrace().args(["hook", "node"]).env("XDG_DATA_HOME", program.path("data")));
        program.command_line.splice(..0, ["env".to_owned(), format!("NODE_OPTIONS=--require {}", hook.trim())]);
        assert_charged_to_the_callers(&trace(&program, 1).1);
    }
}

#[test]
fn opens_on_the_thread_pool_are_charged_to_the_code_that_asked() {
    for node in nodes() {
        let program = node.script("thread_pool.js");
        let (target, report) = trace(&program, 1);
        assert_charged_to_the_callers(&report);
        report.assert_exact(target.pid);
        // This also shows that Node's own clean-up at exit erases nothing.
        assert_charged_to_the_callers(&launch_and_await_probes(&program, &[UPROBES_ATTACHED]));
    }
}

#[test]
fn the_uprobes_share_one_link_where_the_kernel_allows_and_work_without_it_too() {
    let program = nodes().next().unwrap().script("thread_pool.js");
    let count_links = |variables: &[(&str, &str)]| {
        let mut target = program.start();
        let mut command = fdtrace();
        command.env_remove("FDTRACE_LEGACY_PROBES").envs(variables.iter().copied());
        let tracer = Tracer::start(command.args(["--format", "json", "-p", &target.pid.to_string()]));
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", tracer.pid())).unwrap();
        let descriptions = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
        let count = descriptions.filter(|description| description.contains("link_type:\tuprobe_multi")).count();
        target.rounds(1);
        assert_charged_to_the_callers(&Report::parse(&tracer.stop(), &program));
        count
    };
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|number| number.parse().unwrap()).collect();
    // Some kernels from 6.6 on have working links too, depending on their fixes.
    let least = usize::from(version >= vec![6, 10]);
    assert!((least..=1).contains(&count_links(&[])));
    assert_eq!(count_links(&[("FDTRACE_LEGACY_PROBES", "1")]), 0);
}

#[test]
fn opens_through_io_uring_are_too() {
    let path = std::env::var_os("FDTRACE_URING_NODE").expect("FDTRACE_URING_NODE is not set: run `cargo xtask test`");
    let (_target, report) = trace(&Node::at(path.into()).script("thread_pool.js"), 1);
    assert_charged_to_the_callers(&report);
    // What does not fit into the ring goes to the pool.
    assert!(items(&report.json["failures"]).iter().any(|failure| failure["call"] == "io_uring openat"));
}

#[test]
fn async_stacks_recover_the_callers_of_streams_and_connections() {
    for node in nodes() {
        let (_target, report) = trace_with_async_stacks(&node.script("later_ticks.js"));
        let open = |label| {
            items(&report.json["sites"])
                .iter()
                .filter(|site| report.label(&site["frame"]) == label)
                .map(|site| site["open"].as_u64().unwrap())
                .sum::<u64>()
        };
        let labels = ["read stream", "write stream", "by address", "by name", "http", "in a worker"];
        assert_eq!(labels.map(open), [3, 3, 3, 3, 3, 1], "{:#?}", report.summary(|_| true));
        assert_counts(&report, "drained", 3, 0);
    }
}

#[test]
fn a_hidden_caller_is_said_to_be_so() {
    for node in nodes() {
        let (_target, report) = trace(&node.program("streams.js", &["SCRIPT", "unseen"]), 5);
        let streams = report.sites().iter().find(|site| site["kinds"]["file"] == 15).expect("one site for all streams");
        assert_eq!((&streams["caller_hidden"], &streams["frame"]["runtime"]), (&json!(true), &json!(true)));
        assert!(text(&streams["frame"]["file"]).starts_with("node:"));
        assert_has(&report.warnings(), &["caller is hidden"]);
    }
}

#[test]
fn a_handle_that_only_the_collector_closed_is_reported() {
    for node in nodes() {
        let program = node.program("forgotten.js", &["--expose-gc", "SCRIPT"]);
        let (_target, report) = trace(&program, 1);
        let collected = ["forgotten", "closed", "kept"].map(|label| report.site(label)["closed_by_collector"].clone());
        assert_eq!(collected, [5, 0, 0]);
        assert_eq!(report.label(&report.failure("second close")["first_close"]), "first close");
        assert_eq!(
            program.launch().summary(|site| site["resource"] == "watch"),
            ["watch held 1"],
            "the clean-up at exit erases no watch"
        );
        assert_has(&trace_as_text(&program, 1, &[]), &["FORGOTTEN  5 descriptors", "only by the garbage collector"]);
    }
}
