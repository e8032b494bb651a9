//! Tests in which fdtrace attaches after the leak has happened, and learns of it from the hook's journal.

use serde_json::json;

use crate::fixture::{fixture, fixture_per_node};
use crate::support::{Target, assert_has, items, text};

#[test]
fn a_leak_is_named_and_a_pool_and_a_log_are_not() {
    let fixture = fixture("hooked/pools.js");
    let mut target = fixture.start(&[]);
    target.rounds(8);
    let report = fixture.trace(&mut target, 0);
    let mut alarms = report.alarms();
    alarms.sort();
    assert_eq!(alarms, ["leak leak 8", "leak too leak 8"]);
    assert_eq!(
        (&report.site("leak")["growth"]["per_burst"], &report.site("pool")["verdict"]),
        (&json!(1), &json!("steady"))
    );
    let descriptors = items(&report.process(target.pid)["descriptors"]);
    let log = descriptors.iter().find(|descriptor| text(&descriptor["target"]).ends_with("/app.log")).unwrap();
    assert_eq!((&log["site"], &*report.label(&log["frame"])), (&json!(null), "log"));

    let later = fixture.trace(&mut target, 2);
    assert_eq!([&later.site("leak")["open"], &later.site("leak")["open_before_trace"]], [10, 8]);
}

#[test]
fn what_is_older_than_the_trace_is_not_called_new() {
    let fixture = fixture("hooked/full_pool.js");
    let mut target = fixture.start(&[]);
    let tracer = fixture.attach(&target, &["--backend", "poll"]);
    target.rounds(1);
    assert_has(&tracer.stop(), &["1 new descriptor left"]);
}

#[test]
fn a_process_without_a_descriptor_or_an_event_loop_still_answers() {
    for fixture in fixture_per_node("hooked/stuck.js") {
        let mut target = Target::start(fixture.hooked("sh").args(["-c", "ulimit -n 100; exec ./node stuck.js"]));
        let report = fixture.trace(&mut target, 0);
        assert_eq!(report.process(target.pid)["descriptors"][99]["fd"], 99, "every number is taken");
        assert_eq!(report.alarms(), [format!("leak leak {}", report.site("leak")["open"])]);
        assert!(report.site("leak")["open"].as_u64() > Some(70));
        assert_eq!(report.failure("leak")["errno"], "EMFILE");
    }
}

#[test]
fn orphans_are_charged_to_the_spawn_of_their_lost_wrappers() {
    let fixture = fixture("hooked/wrappers.js");
    let mut target = fixture.start(&[]);
    target.rounds(6);
    let report = fixture.trace(&mut target, 0);
    assert_eq!(report.alarms(), ["wrapper leak 6"]);
    assert_eq!(items(&report.json["processes"]).iter().filter(|process| process["command"] == "sleep 300").count(), 6);
    let text = fixture.attach(&target, &["--backend", "poll"]).stop();
    let parts =
        ["6 orphaned processes", "-> sh -c (sleep 300; true) & echo; wait", "Inferred", "wrappers.js:12 sent SIGTERM"];
    assert_has(&text, &parts);
}

#[test]
fn the_orphans_of_a_second_copy_of_the_service_are_left_out() {
    let fixture = fixture("hooked/wrappers.js");
    let mut target = fixture.start(&[]);
    let mut other = fixture.start(&[]);
    std::thread::scope(|scope| {
        scope.spawn(|| other.rounds(6));
        target.rounds(6);
    });
    assert_eq!(fixture.trace(&mut target, 0).alarms(), ["wrapper leak 6"]);
}

#[test]
fn older_members_count_together_if_their_stacks_differ_only_in_the_runtime() {
    let fixture = fixture("hooked/varied_stacks.js");
    let mut target = fixture.start(&[]);
    target.rounds(3);
    let report = fixture.trace(&mut target, 0);
    assert_eq!([&report.site("leak")["open_before_trace"], &report.site("child")["open_before_trace"]], [3, 3]);
}
