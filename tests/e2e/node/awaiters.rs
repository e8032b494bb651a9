//! Tests of stacks that go on with the async functions that await them.

use std::collections::BTreeMap;

use super::frames::assert_stacks_agree_with_v8;
use super::{nodes, start_upstreams};
use crate::support::{Report, items, text, trace};

#[test]
fn awaiters_agree_with_v8s_own_in_every_tier() {
    for node in nodes() {
        let tiers = ["Ignition", "Sparkplug", "Turbofan"].into_iter().chain((node.major >= 24).then_some("Maglev"));
        for tier in tiers {
            let baseline = if tier == "Ignition" { "--no-sparkplug" } else { "--sparkplug" };
            let program = node.program("async_oracle.js", &["--allow-natives-syntax", baseline, "SCRIPT", tier]);
            let (_target, report) = trace(&program, 1);
            assert_stacks_agree_with_v8(&program, &report, 100);
        }
    }
}

#[test]
fn awaiters_agree_with_v8s_own_as_objects_move() {
    let moving = ["--expose-gc", "--max-semi-space-size=1", "--compact-on-every-full-gc", "--allow-natives-syntax"];
    for node in nodes() {
        let program = node.program("async_oracle.js", &[&moving[..], &["SCRIPT", "Sparkplug", "churn"]].concat());
        let (_target, report) = trace(&program, 1);
        assert_stacks_agree_with_v8(&program, &report, 50);
    }
}

/// The open count of each path of labels that leads to a site in `awaiters.js`, innermost first.
fn open_by_path(report: &Report, label: &str) -> BTreeMap<String, u64> {
    let mut paths = BTreeMap::new();
    for stack in items(&report.site(label)["stacks"]) {
        let frames = items(&stack["frames"]).iter().filter(|frame| text(&frame["file"]).ends_with("awaiters.js"));
        let labels: Vec<_> = frames.skip(1).map(|frame| report.label(frame)).collect();
        *paths.entry(labels.join(", ")).or_default() += stack["open"].as_u64().unwrap();
    }
    paths
}

#[test]
fn a_stack_goes_on_only_with_callers_that_wait_for_it() {
    let expected = [
        ("handler, then, round", 1),
        ("handler, catch, round", 1),
        ("query, awaits query, round", 1),
        ("later, subclass, round", 1),
        ("later, reject, round", 1),
        ("soon, wrapped, round", 1),
        ("soon", 1),
        // These are the work with two awaiters, the loser of the race, and the one beside the captured promise.
        ("later", 3),
        ("later, loop, first, round", 1),
        ("later, loop", 1),
        ("later, stuck", 1),
        ("later, recursion", 1),
        ("later, worker", 1),
    ];
    for node in nodes() {
        for mode in ["plain", "hooks"] {
            let (_target, report) = trace(&node.program("awaiters.js", &["SCRIPT", mode]), 1);
            assert_eq!(
                open_by_path(&report, "open"),
                expected.map(|(path, open)| (path.into(), open)).into(),
                "{mode}"
            );
            assert_eq!(open_by_path(&report, "helper"), [("awaits helper, round".into(), 1)].into(), "{mode}");
        }
    }
}

#[test]
fn a_request_through_an_axios_interceptor_is_charged_to_its_caller() {
    for node in nodes() {
        for mode in ["unpooled", "pooled"] {
            let program = node.program("axios_interceptor.js", &["SCRIPT", mode]);
            let _upstreams = start_upstreams(&node, &program);
            let (_target, report) = trace(&program, 5);
            assert_eq!(report.alarms_by_line(), ["leak 5"], "{mode}");
        }
    }
}

#[test]
fn a_transaction_that_knex_keeps_open_is_charged_to_its_last_statement() {
    for node in nodes() {
        let program = node.script("knex_transactions.js");
        let _upstreams = start_upstreams(&node, &program);
        let (_target, report) = trace(&program, 5);
        assert_eq!(report.alarms_by_line(), ["only begun 5", "queried 5"]);
    }
}
