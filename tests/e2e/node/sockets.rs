//! Tests of the callers of sockets.

use serde_json::json;

use super::{nodes, start_upstreams};
use crate::support::{assert_has, trace, trace_as_text};

#[test]
fn each_socket_is_charged_to_the_line_that_asked_for_it() {
    for node in nodes() {
        let program = node.script("own_connections.js");
        let _upstreams = start_upstreams(&node, &program);
        let (target, report) = trace(&program, 5);
        let labels = ["axios", "by address", "by name", "mysql2", "pg", "third address", "tls", "ws"];
        let holding = report.sites().iter().filter(|site| site["open"] != 0);
        let mut found: Vec<_> =
            holding.map(|site| format!("{} {}", report.label(&site["application_frame"]), site["open"])).collect();
        found.sort();
        assert_eq!(found, labels.map(|label| format!("{label} 5")));
        // The other sockets are still written to, which can make them growing.
        assert!(report.alarms_by_line().contains(&"ws 5".to_owned()));
        assert_eq!(report.site("third address")["opened"], 15);
        for site in report.sites() {
            assert_eq!(site["used_by_others"], 0, "{site:#}");
        }
        report.assert_table_matches_proc(target.pid);
    }
}

#[test]
fn sockets_whose_caller_is_hidden_are_kept_apart_by_peer() {
    let node = nodes().last().unwrap();
    let program = node.script("hidden_diallers.js");
    let _upstreams = start_upstreams(&node, &program);
    let (_target, report) = trace(&program, 5);
    let alarms = report.sites().iter().filter(|site| site["alarm"] == true);
    let found: Vec<_> =
        alarms.map(|site| json!([site["open"], site["caller_hidden"], site["grouped_by_peer"]])).collect();
    assert_eq!(found, [json!([10, true, true]), json!([5, true, true])]);
    assert_has(&trace_as_text(&program, 5, &[]), &["caller is hidden", "each peer has a site of its own"]);
}
