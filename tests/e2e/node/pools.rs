//! Tests of pooled connections, which are charged to their last user.

use serde_json::Value;

use super::{nodes, start_upstreams};
use crate::support::{Report, assert_has, trace, trace_as_text};

const LIBRARIES: [&str; 5] = ["fetch", "http", "https", "mysql2", "pg"];

fn site_of<'a>(report: &'a Report, label: &str) -> &'a Value {
    let is_wanted = |site: &&Value| report.label(&site["application_frame"]) == label && site["open"] != 0;
    report.sites().iter().find(is_wanted).unwrap_or_else(|| panic!("{label} in {:#?}", report.alarms_by_line()))
}

#[test]
fn a_connection_is_charged_to_its_last_user_and_names_its_dialler() {
    for node in nodes() {
        let program = node.script("pools.js");
        let _upstreams = start_upstreams(&node, &program);
        let (_target, report) = trace(&program, 5);
        assert_eq!(report.alarms_by_line(), LIBRARIES.map(|library| format!("{library} 5")));
        for library in LIBRARIES {
            let site = site_of(&report, library);
            assert_eq!(report.label(&site["opened_by"]), format!("correct {library}"));
            assert_eq!(site["used_by_others"], 0, "{library}");
        }
    }
}

#[test]
fn a_warm_pool_that_is_drained_shows_the_line_that_took_each_connection() {
    for node in nodes() {
        let program = node.program("pools.js", &["SCRIPT", "warm"]);
        let _upstreams = start_upstreams(&node, &program);
        let (_target, report) = trace(&program, 5);
        assert_eq!(report.alarms_by_line(), LIBRARIES.map(|library| format!("{library} 5")));
        for library in LIBRARIES {
            assert_eq!(site_of(&report, library)["last_used_older"], 5, "{library}");
        }
    }
}

#[test]
fn the_first_screen_names_the_last_user_and_then_the_dialler() {
    let node = nodes().last().unwrap();
    let program = node.script("pools.js");
    let _upstreams = start_upstreams(&node, &program);
    let text = trace_as_text(&program, 5, &[]);
    let screen = text.lines().take(24).collect::<Vec<_>>().join("\n");
    assert_has(&screen, &["  leakingCalls  ", "the last to take them from a pool. The pool dialled for correctCalls"]);
}

#[test]
fn in_random_traffic_no_innocent_line_is_blamed_without_a_caveat() {
    for (node, seed) in nodes().zip(1..) {
        let program = node.program("random_traffic.js", &["SCRIPT", &seed.to_string()]);
        let _upstreams = start_upstreams(&node, &program);
        let (_target, report) = trace(&program, 6);
        for library in ["fetch", "http", "mysql2", "pg"] {
            let site = site_of(&report, &format!("leak {library}"));
            // A call whose user is hidden leaves its connection with the line before, which then has a caveat.
            let certain = site["open"].as_u64().unwrap() - site["used_by_others"].as_u64().unwrap();
            assert_eq!((certain, &site["verdict"]), (30, &"leak".into()), "{library}: {site:#}");
        }
        for site in report.sites().iter().filter(|site| site["alarm"] == true) {
            let is_guilty = report.label(&site["application_frame"]).starts_with("leak ");
            let has_caveat = site["used_by_others"] != 0 || site["application_frame"].is_null();
            assert!(is_guilty || has_caveat, "{site:#}");
        }
    }
}

#[test]
fn a_response_that_only_the_collector_cancelled_is_reported() {
    for node in nodes() {
        let program = node.program("dropped_responses.js", &["--expose-gc", "SCRIPT"]);
        let _upstreams = start_upstreams(&node, &program);
        let (_target, report) = trace(&program, 1);
        assert_eq!(report.collected_by_line(), ["dropped 5"]);
    }
}
