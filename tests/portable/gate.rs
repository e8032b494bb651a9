//! Tests of the options that turn a leak into a failing exit status: `--fail-on-leak`, `--max-open` and `--ignore`.

use std::fs;

use serde_json::Value;

use crate::fixture::fixture;
use crate::support::{Report, assert_has, run};

#[test]
fn the_gate_accepts_what_is_named_and_no_more() {
    let fixture = fixture("service/service.js").with_recordings();
    fs::write(fixture.path("known.txt"), "\u{feff}# accepted\r\nfunction:runSession\r\ntarget:*.log\r\n").unwrap();
    // This gives the exit status, the count of each alarm apart from what is ignored, and the warnings.
    let gate = |options: &str| {
        let (status, json, errors) = fixture.fdtrace(&format!("report recordings/1-ebpf.gz --format json {options}"));
        assert_eq!(errors, "");
        let report = Report::parse(&json, &fixture.program);
        let alarms = report.sites().iter().filter(|site| site["alarm"] == true);
        let left = |site: &Value| site["open"].as_u64().unwrap() - site["ignored"].as_u64().unwrap();
        (status, alarms.map(left).collect::<Vec<_>>(), report.warnings())
    };
    let outcome = |status, left: &[u64]| (status, left.to_vec(), String::new());
    assert_eq!(gate(""), outcome(0, &[24, 6]));
    assert_eq!(gate("--fail-on-leak"), outcome(3, &[24, 6]));
    assert_eq!(gate("--fail-on-leak --ignore-file known.txt"), outcome(3, &[18]), "one caller does not excuse another");
    assert_eq!(gate("--fail-on-leak --ignore-file known.txt --ignore scanSkills"), outcome(0, &[]));
    assert_eq!(gate("--fail-on-leak --ignore file:service.js"), outcome(0, &[]));
    assert_eq!([gate("--max-open 23"), gate("--max-open 24")], [outcome(3, &[24]), outcome(0, &[])]);
    assert_has(&gate("--ignore scanSkils").2, &["`scanSkils` of --ignore matched nothing"]);
}

#[test]
fn the_gate_stands_around_a_test_command() {
    let fixture = fixture("service/service.js");
    let status = |gate: &str, end: &str| {
        let mut command = fixture.command("fdtrace");
        command.args(["--backend", "poll"]).args(gate.split(' ')).args(["--", "./node", "-e"]);
        let script = format!("for (let i = 0; i < 9; i++) fs.openSync('/dev/zero'); setTimeout(() => {end}, 300)");
        run(command.arg(script)).0
    };
    assert_eq!(status("--max-open 8", "0"), 3);
    assert_eq!(status("--max-open 8 --ignore /dev/zero", "0"), 0);
    assert_eq!(status("--max-open 9", "process.exit(7)"), 7);
    assert_eq!(status("--max-open 5 --ignore /dev/zero", "0"), 0, "the pipes of Node's event loop do not count");
}
