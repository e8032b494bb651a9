//! Tests that the orphans behind a real `npx` or `uvx` are charged to the service's own calls, and not to the wrapper's.

use serde_json::{Value, json};

use super::nodes;
use crate::support::{INSTALL_NOTES_SERVER, Program, Report, Target, Tracer, items, text};

/// Five rounds make a leak. One more allows for an orphan that is taken for the replacement of an ended process.
const ROUNDS: usize = 6;

/// A wrapper opens thousands of files as it starts. On a busy machine that fills a ring of the default size, and the
/// verdicts rightly grow more cautious once stacks have been dropped.
fn trace(program: &Program) -> (Target, Report) {
    let mut target = program.start();
    let tracer = Tracer::attach(&target, &["--format", "json", "--ring-size", "262144"]);
    target.rounds(ROUNDS);
    let report = Report::parse(&tracer.stop(), program);
    (target, report)
}

fn with_server(program: Program) -> Program {
    program.shell(INSTALL_NOTES_SERVER);
    program
}

/// Returns the one family of a site of `count` orphans, which the service must have spawned and signalled.
#[track_caller]
fn orphans_of_service<'a>(report: &Report, orphans: &'a Value, count: usize) -> &'a Value {
    assert_eq!((&orphans["resource"], report.label(&orphans["frame"])), (&json!("process"), "spawn".into()));
    let [family] = items(&orphans["families"]) else { panic!("{orphans:#}") };
    assert_eq!((&family["condition"], &family["count"]), (&json!("orphan"), &json!(count)));
    assert_eq!(report.label(&family["signal"]["frame"]), "kill");
    family
}

#[test]
fn orphans_behind_npx_are_charged_to_the_service_and_rank_above_their_pipes() {
    let (_target, report) = trace(&with_server(nodes().last().unwrap().script("npx.js")));
    assert_eq!(report.alarms(), [format!("spawn leak {ROUNDS}"), format!("spawn leak {}", 2 * ROUNDS)]);
    let family = orphans_of_service(&report, &report.sites()[0], ROUNDS);
    let [service, npx, _shell, server] = items(&family["chain"]) else { panic!("{family:#}") };
    assert!(text(service).contains("npx.js") && text(npx).contains("notes") && server == "sleep 300", "{family:#}");
    assert_eq!(&family["signal"]["receiver"], npx);
}

#[test]
fn a_server_that_is_started_without_npx_raises_no_alarm() {
    let program = with_server(nodes().last().unwrap().program("npx.js", &["SCRIPT", "direct"]));
    let (_target, report) = trace(&program);
    assert_eq!(report.alarms(), [""; 0]);
    assert!(report.sites().iter().any(|site| site["resource"] == "process" && site["closed"] == ROUNDS));
}

/// Makes a wheel of a server for `uvx` to find, so that it needs no registry.
fn with_wheel(program: Program) -> Program {
    program.shell(
        r#"info=notes-1.0.dist-info; mkdir $info
           printf 'Metadata-Version: 2.1\nName: notes\nVersion: 1.0\n' > $info/METADATA
           printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > $info/WHEEL
           printf '[console_scripts]\nnotes = notes:main\n' > $info/entry_points.txt
           printf 'import time\ndef main() -> None: print("listening", flush=True); time.sleep(3000)\n' > notes.py
           echo notes.py,, > $info/RECORD
           /usr/bin/python3 -m zipfile -c notes-1.0-py3-none-any.whl $info notes.py"#,
    );
    program
}

#[test]
fn orphans_behind_uvx_are_charged_to_the_service_and_rank_above_their_pipes() {
    let uvx = std::env::var("FDTRACE_UVX").expect("FDTRACE_UVX names no uvx: run `cargo xtask test`");
    let (_target, report) = trace(&with_wheel(nodes().last().unwrap().program("uvx.js", &["SCRIPT", &uvx])));
    assert_eq!(report.alarms(), [format!("spawn leak {ROUNDS}"), format!("spawn leak {}", 2 * ROUNDS)]);
    let family = orphans_of_service(&report, &report.sites()[0], ROUNDS);
    let [service, uv, server] = items(&family["chain"]) else { panic!("{family:#}") };
    assert!(text(service).contains("uvx.js") && text(uv).contains("uv tool uvx"), "{family:#}");
    assert!(text(server).contains("python"), "{family:#}");
    assert_eq!((&family["signal"]["name"], &family["signal"]["receiver"]), (&json!("SIGKILL"), uv));
}
