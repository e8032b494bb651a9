//! Tests of the build of the probes for Linux 5.15, which these force on whichever kernel is running.

use std::fs;

use crate::support::{Program, Report, fdtrace, run};

/// Launches `program`, and describes each site that holds something by its verdict, its count and its line.
fn sites(program: &Program, variables: &[(&str, &str)]) -> Vec<String> {
    let mut command = fdtrace();
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command.args(["-v", "-o", "report.json", "--"]).args(&program.command_line).env("ONE_ROUND", "1");
    let (_, _, errors) = run(command.envs(variables.iter().copied()).current_dir(program.path("")));
    assert_eq!(errors.contains("the Legacy helpers"), !variables.is_empty(), "{errors}");
    let report = Report::parse(&fs::read_to_string(program.path("report.json")).expect(&errors), program);
    let labelled = |site: &serde_json::Value| {
        program.labels().iter().any(|(label, _)| *label == report.label(&site["frame"])) && site["open"] != 0
    };
    let mut sites = report.summary(labelled);
    sites.sort();
    sites
}

#[track_caller]
fn assert_builds_agree(make_program: impl Fn() -> Program) {
    let current = sites(&make_program(), &[]);
    assert!(!current.is_empty());
    assert_eq!(sites(&make_program(), &[("FDTRACE_LEGACY_PROBES", "1")]), current);
}

fn script(interpreter: &str, script: &str) -> Program {
    let program = Program::unbuilt(script);
    let path = program.source.to_str().unwrap().to_owned();
    program.started_by(&[interpreter, &path])
}

#[test]
fn they_give_a_c_program_the_same_sites() {
    // These probes learn a program's file from `/proc`, so it has to wait for its round and must not end at once.
    let script = "mkfifo input; (sleep 2; echo) > input & exec env -u ONE_ROUND ./program < input";
    assert_builds_agree(|| Program::build("watches.c").started_by(&["sh", "-c", script]));
}

#[test]
fn they_give_node_the_same_sites() {
    let nodes = std::env::var("FDTRACE_NODES").unwrap();
    assert_builds_agree(|| script(nodes.split(':').next().unwrap(), "node/leak_and_die.js"));
}

#[test]
fn they_give_python_the_same_sites() {
    assert_builds_agree(|| script("/usr/bin/python3", "python/open_at_exit.py"));
}
