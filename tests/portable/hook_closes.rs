//! Tests that the hook sees what polling cannot: a second close, and a close that only the garbage collector made.

use serde_json::json;

use crate::fixture::{JSON, fixture_per_node};
use crate::support::Report;
use crate::support::double_closes::{assert_all_are_named, double_closes};

#[test]
fn a_double_close_names_both_callers_the_opener_and_the_file() {
    for fixture in fixture_per_node("node/double_close.js").map(|fixture| fixture.with_packages("yauzl")) {
        assert_all_are_named(&fixture.trace(&mut fixture.start(&[]), 1));
    }
}

#[test]
fn a_second_close_by_the_collector_is_explained_although_it_ends_the_process() {
    for fixture in fixture_per_node("node/collector_closes_again.js") {
        let mut target = fixture.start(&[]);
        let tracer = fixture.attach(&target, JSON);
        target.rounds(1);
        target.start_round();
        let report = Report::parse(&tracer.wait().1, &fixture.program);
        assert_eq!(double_closes(&report), ["1 zero: first, collector"]);
    }
}

#[test]
fn handles_that_only_the_collector_closed_are_counted_even_from_before_the_attach() {
    for fixture in fixture_per_node("node/forgotten.js") {
        let mut target = fixture.start(&[]);
        target.rounds(1);
        let report = fixture.trace(&mut target, 1);
        let forgotten = report.site("forgotten");
        assert_eq!((&forgotten["closed_by_collector"], &forgotten["notable"]), (&json!(10), &json!(true)));
        assert_eq!(report.summary(|site| site["closed_by_collector"] != 0).len(), 1);
    }
}
