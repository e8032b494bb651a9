//! Tests of `--fail-on-leak` around Node's test runner.

use std::fs;

use super::nodes;
use crate::support::{Report, Tracer, assert_has, fdtrace, run};

#[test]
fn a_suite_that_leaks_in_one_go_fails_the_gate_and_a_healthy_one_passes() {
    for node in nodes() {
        let program = node.program("suite.js", &["--test", "SCRIPT"]);
        let gate = |leak: &str| {
            let mut command = fdtrace();
            command.args(["--fail-on-leak", "-o", "report.json", "--"]).args(&program.command_line);
            let (status, ..) = run(command.env("LEAK", leak).current_dir(program.path("")));
            (status, Report::parse(&fs::read_to_string(program.path("report.json")).unwrap(), &program).alarms())
        };
        assert_eq!(gate(""), (0, Vec::new()));
        assert_eq!(gate("1"), (3, vec!["open leak 200".to_owned()]));
    }
}

#[test]
fn a_process_that_was_gone_before_fdtrace_could_read_it_is_reported() {
    let node = nodes().next().unwrap();
    let script = r#"echo waiting; while read line; do "$0" "$1"; echo waiting; done"#;
    let program = node.script("lingers.js");
    let words = [["sh", "-c", script].map(String::from).to_vec(), program.command_line.clone()].concat();
    let program = program.started_by(&words.iter().map(String::as_str).collect::<Vec<_>>());
    let mut target = program.start();
    let tracer = Tracer::attach(&target, &[]);
    tracer.while_stopped(|| target.rounds(1));
    let report = tracer.stop();
    assert_has(&report, &["No alarm, but see below", "exited before fdtrace could read it."]);
    // A build with a shared libnode has its runtime in that library.
    assert!(report.contains("A process of node exited") || report.contains("A process of libnode.so."), "{report}");
}
