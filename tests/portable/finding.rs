//! Targets by name, and long runs.

use std::fs;

use serde_json::{Value, json};

use crate::stage::{JSON, Stage, stage};
use crate::support::{Report, Target, Tracer, assert_has, items, wait_until};

/// A name for the service that no other process has.
fn unique_name(stage: &Stage) -> String {
    let name = format!("{}.js", stage.path("").file_name().unwrap().display());
    fs::hard_link(stage.path("service.js"), stage.path(&name)).unwrap();
    name
}

#[test]
fn a_name_finds_its_process_or_lists_the_candidates() {
    let stage = stage("hunted/service.js");
    let name = unique_name(&stage);
    let trace = || stage.fdtrace(&format!("--backend poll --duration 0.1 -p {}", name.trim_end_matches(".js")));
    let (status, _, errors) = trace();
    assert!(status == 1 && errors.contains("no process is called") && errors.contains("--wait"), "{errors}");

    let first = Target::start(stage.command("node").args([&name, "first"]));
    assert_has(&trace().1, &[&format!("(pid {})", first.pid)]);

    let second = Target::start(stage.command("node").args([&name, "second"]));
    let (status, _, errors) = trace();
    assert!(status == 1 && errors.contains("2 processes are called"), "{errors}");
    for (target, argument) in [(first, "first"), (second, "second")] {
        let is_listed = |line: &str| line.contains(&format!(" {} ", target.pid)) && line.ends_with(argument);
        assert!(errors.lines().any(is_listed), "{errors}");
    }
}

#[test]
fn a_service_is_awaited_and_followed_across_a_restart() {
    let stage = stage("hunted/service.js");
    let name = unique_name(&stage);
    let mut command = stage.command("fdtrace");
    command.args(JSON).args(["-p", &name, "--wait", "--interval", "0.1", "-o", "now.json"]);
    let tracer = Tracer::start_until(&mut command, "Waiting for");
    let latest = || serde_json::from_slice::<Value>(&fs::read(stage.path("now.json")).unwrap_or_default()).ok();
    let run = || {
        let mut target = Target::start(stage.hooked("node").arg(&name));
        wait_until(|| latest().is_some_and(|report| report["processes"][0]["pid"] == target.pid));
        target.rounds(6);
        target
    };
    let earlier = run().pid;
    let target = run();
    tracer.stop();

    let report = Report::parse(&latest().unwrap().to_string(), &stage.program);
    assert_eq!([&report.json["restarts"], &report.process(earlier)["state"]], [&json!(1), &json!("exited")]);
    let leak = report.sites().iter().find(|site| site["frame"]["function"] == "open").unwrap();
    assert_eq!(json!([leak["verdict"], leak["open"], leak["holder"]["pid"]]), json!(["leak", 24, target.pid]));
}

#[test]
fn a_pipe_gets_a_line_of_progress() {
    let stage = stage("hunted/service.js");
    let mut target = stage.start(&[]);
    let mut tracer = stage.attach(&target, &["--backend", "poll"]);
    target.rounds(6);
    let line = tracer.await_line(|line| line.contains("LEAK 24 files at open  service.js:12"));
    assert!(!line.contains(['\r', '\x1b']), "{line:?}");
}

#[test]
fn periodic_reports_follow_one_another_and_the_last_can_be_read_back() {
    let stage = stage("hunted/service.js");
    let mut target = stage.start(&[]);
    let tracer = stage.attach(&target, &[JSON, &["--interval", "0.3"]].concat());
    target.rounds(6);
    let output = tracer.stop();
    let reports: Vec<Value> = serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap).collect();
    let counts: Vec<_> = reports.iter().map(|report| items(&report["processes"][0]["descriptors"]).len()).collect();
    assert!(counts.len() > 2 && counts.first() < counts.last(), "{counts:?}");
    fs::write(stage.path("all.json"), output).unwrap();
    assert_has(&stage.output("report all.json"), &["LEAK  24 files"]);
}
