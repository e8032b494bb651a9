//! fdtrace comes after the leak has happened.

use serde_json::json;

use crate::stage::{stage, stages};
use crate::support::{Target, assert_has, items, text};

#[test]
fn a_leak_is_named_and_a_pool_and_a_log_are_not() {
    let stage = stage("hooked/pools.js");
    let mut target = stage.start(&[]);
    target.rounds(8);
    let report = stage.trace(&mut target, 0);
    let mut alarms = report.alarms();
    alarms.sort();
    assert_eq!(alarms, ["leak leak 8", "leak too leak 8"]);
    assert_eq!(
        (&report.site("leak")["growth"]["per_burst"], &report.site("pool")["verdict"]),
        (&json!(1), &json!("steady"))
    );
    let descriptors = items(&report.process(target.pid)["descriptors"]);
    let log = descriptors.iter().find(|it| text(&it["target"]).ends_with("/app.log")).unwrap();
    assert_eq!((&log["site"], &*report.label(&log["frame"])), (&json!(null), "log"));

    assert_eq!(stage.trace(&mut target, 2).site("leak")["open"], 10, "what comes later joins the same site");
}

#[test]
fn a_process_without_a_descriptor_or_an_event_loop_still_answers() {
    for stage in stages("hooked/stuck.js") {
        let mut target = Target::start(stage.hooked("sh").args(["-c", "ulimit -n 100; exec ./node stuck.js"]));
        let report = stage.trace(&mut target, 0);
        assert_eq!(report.process(target.pid)["descriptors"][99]["fd"], 99, "every number is taken");
        assert_eq!(report.alarms(), [format!("leak leak {}", report.site("leak")["open"])]);
        assert!(report.site("leak")["open"].as_u64() > Some(70));
        assert_eq!(report.failure("leak")["errno"], "EMFILE");
    }
}

#[test]
fn orphans_are_charged_to_the_spawn_of_their_lost_wrappers() {
    let stage = stage("hooked/wrappers.js");
    let mut target = stage.start(&[]);
    target.rounds(6);
    let report = stage.trace(&mut target, 0);
    assert_eq!(report.alarms(), ["wrapper leak 6"]);
    assert_eq!(items(&report.json["processes"]).iter().filter(|it| it["command"] == "sleep 300").count(), 6);
    let text = stage.attach(&target, &["--backend", "poll"]).stop();
    let parts =
        ["6 orphaned processes", "-> sh -c (sleep 300; true) & echo; wait", "Inferred", "wrappers.js:11 sent SIGTERM"];
    assert_has(&text, &parts);
}
