//! Tests that whatever the JDK opens is charged to its caller, and that what the JVM does for itself raises no alarm.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Jdk, on_each_jdk};
use crate::support::{Report, trace};

/// How many descriptors each line of `Resources.java` leaks in a round.
fn leaks_per_round(jdk: &Jdk) -> BTreeMap<String, u64> {
    let single = [
        "input stream",
        "output stream",
        "random access",
        "reader",
        "channel",
        "socket",
        "accept",
        "socket channel",
        "method reference",
    ];
    // A selector is woken through a pipe before Java 17, and through an eventfd since.
    let selector = if jdk.release < 17 { 3 } else { 2 };
    let others = [("list", 2), ("pipe", 2), ("selector", selector), ("watch service", 3), ("process", 3)];
    single.map(|label| (label, 1)).into_iter().chain(others).map(|(label, count)| (label.to_owned(), count)).collect()
}

fn open_by_label(report: &Report, is_wanted: impl Fn(&serde_json::Value) -> bool) -> BTreeMap<String, u64> {
    let sites =
        report.sites().iter().filter(|site| site["resource"] == "descriptor" && site["open"] != 0 && is_wanted(site));
    sites.map(|site| (report.label(&site["frame"]), site["open"].as_u64().unwrap())).collect()
}

#[test]
fn each_kind_of_resource_is_charged_to_its_caller_after_an_attach_and_in_a_launch() {
    on_each_jdk(|jdk| {
        let program = jdk.program("shop.Resources", &[]);
        let (target, report) = trace(&program, 6);
        let expected = leaks_per_round(jdk).into_iter().map(|(label, count)| (label, 6 * count)).collect();
        assert_eq!(open_by_label(&report, |site| site["alarm"] == true), expected);
        let children: Vec<_> =
            report.sites().iter().filter(|site| site["resource"] == "process" && site["open"] != 0).collect();
        assert_eq!(
            children.iter().map(|site| (report.label(&site["frame"]), &site["open"])).collect::<Vec<_>>(),
            [("process".into(), &json!(6))]
        );
        assert_eq!(report.json["exec_leaks"], json!([]));
        report.assert_exact(target.pid);

        // What the JDK opens once, as it initializes its classes, is charged to no line.
        let report = program.launch();
        let mut found = open_by_label(&report, |site| site["frame"]["runtime"] == false);
        assert_eq!(found.remove("server"), Some(1));
        assert_eq!(found, leaks_per_round(jdk));
    });
}

#[test]
fn what_only_a_cleaner_or_the_finalizer_closes_is_forgotten() {
    on_each_jdk(|jdk| {
        let (_target, report) = trace(&jdk.program("shop.Forgotten", &[]), 2);
        let counts = |label| json!([report.site(label)["closed"], report.site(label)["closed_by_collector"]]);
        assert_eq!([counts("forgotten"), counts("closed")], [json!([40, 40]), json!([40, 0])]);
        assert_eq!((report.warnings(), report.alarms()), (String::new(), vec![]));
    });
}

#[test]
fn a_connection_from_the_jdks_pool_is_charged_to_its_last_user() {
    let (_target, report) = trace(&Jdk::debian().program("shop.Requests", &[]), 6);
    let of_the_application = report.summary(|site| site["frame"]["runtime"] == false && site["open"] != 0);
    assert_eq!(of_the_application, ["leak leak 6"]);
}
