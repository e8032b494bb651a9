//! Tests of the hook for Python, with the system's interpreter. `../e2e/python/hook.rs` has those for other versions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::fixture::{Fixture, fixture};
use crate::support::{PYTHON_HOOK_LEAKS, Report, Target, assert_has, run};

fn python_fixture(name: &str) -> Fixture {
    let fixture = fixture(&format!("python/{name}"));
    fixture.program.shell(r#"cp "$(dirname "$SOURCE")/rounds.py" ."#);
    fixture
}

/// Runs Python with the hook first in `PYTHONPATH`, and then the `others`.
fn hooked_python(fixture: &Fixture, others: &str) -> Command {
    let mut command = fixture.tool("python3");
    command.env("PYTHONPATH", format!("{}{others}", fixture.output("hook python").trim()));
    command
}

/// A line whose files no snapshot has caught may have no site at all.
fn open_at(report: &Report, label: &str) -> u64 {
    let sites = report.sites().iter().filter(|site| report.label(&site["frame"]) == label);
    sites.map(|site| site["open"].as_u64().unwrap()).sum()
}

#[test]
fn each_leak_has_its_line_and_what_is_closed_has_nothing_open() {
    let fixture = python_fixture("hooked.py");
    let mut target = Target::start(hooked_python(&fixture, "").arg("hooked.py"));
    let report = fixture.trace(&mut target, 6);
    let mut expected = PYTHON_HOOK_LEAKS.map(|label| format!("{label} leak 6")).to_vec();
    let mut alarms = report.alarms();
    expected.sort();
    alarms.sort();
    assert_eq!(alarms, expected);
    assert_eq!(open_at(&report, "tidy"), 0);
    assert_has(&report.site("open")["source"].to_string(), &["kept.append(open(__file__))"]);
    assert_eq!(json!([report.failure("missing")["errno"], report.failure("missing")["count"]]), json!(["ENOENT", 6]));
}

#[test]
fn a_closed_file_is_not_blamed_when_c_code_opens_it_again() {
    let fixture = python_fixture("reopened.py");
    let report = fixture.trace(&mut Target::start(hooked_python(&fixture, "").arg("reopened.py")), 6);
    assert_eq!(
        json!([report.sites()[0]["open"], report.sites()[0]["frame"], open_at(&report, "innocent")]),
        json!([6, null, 0])
    );
}

#[test]
fn what_leaked_before_the_attach_has_its_line() {
    let fixture = python_fixture("hooked.py");
    let mut target = Target::start(hooked_python(&fixture, "").args(["hooked.py", "children"]));
    target.rounds(4);
    let report = fixture.trace(&mut target, 0);
    for label in PYTHON_HOOK_LEAKS {
        assert_eq!(report.site(label)["open"], 4, "{label}");
    }
    let of_children = report.sites().iter().filter(|site| report.label(&site["frame"]) == "child");
    let mut held: Vec<String> = of_children.map(|site| format!("{} {}", site["resource"], site["open"])).collect();
    held.sort();
    assert_eq!(held, [r#""descriptor" 4"#, r#""process" 4"#]);
}

#[test]
fn a_launch_adds_the_hook_and_keeps_what_was_open_at_the_exit() {
    let fixture = python_fixture("hooked.py");
    let (status, report) = fixture.launch(&["python3", "hooked.py"]);
    assert_eq!(status, 0);
    assert_eq!(["open", "os.open", "awaited", "tidy"].map(|label| open_at(&report, label)), [1, 1, 1, 0]);
}

#[test]
fn a_program_behaves_the_same_and_its_own_sitecustomize_still_runs() {
    let fixture = python_fixture("side_effects.py");
    fixture.program.shell("mkdir own_site; echo 'import sys; sys.customised = __name__' >own_site/sitecustomize.py");
    let own_site = fixture.path("own_site").display().to_string();
    let plain = run(fixture.tool("python3").env("PYTHONPATH", &own_site).arg("side_effects.py"));
    assert!(plain.0 == 7 && plain.1.contains("] sitecustomize\n"), "it ran to its end: {plain:?}");
    assert_eq!(run(hooked_python(&fixture, &format!(":{own_site}")).arg("side_effects.py")), plain);
}

#[test]
fn the_journal_follows_what_is_live_and_is_read_at_the_limit() {
    const SCRIPT: &str = "import os, resource, sys
for number in range(20000): exec(compile('open(os.devnull).close()', f'script{number}', 'exec'))
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
try:
    while True: os.open(os.devnull, 0)
except OSError: print('waiting', flush=True)
sys.stdin.read()";
    let fixture = python_fixture("hooked.py");
    fs::write(fixture.path("full.py"), SCRIPT).unwrap();
    let mut target = Target::start(hooked_python(&fixture, "").arg("full.py"));
    let report = fixture.trace(&mut target, 0);
    let site = &report.sites()[0];
    assert_eq!(json!([site["frame"]["line"], site["alarm"], site["open"].as_u64() > Some(50)]), json!([5, true, true]));
    let journal = crate::hook_side_effects::journal_of(&fixture, &target);
    assert!(fs::metadata(journal).unwrap().len() < 400_000);
}

#[test]
fn the_exit_is_recorded_even_after_an_interrupt_within_the_hook() {
    const SCRIPT: &str = "from _fdtrace_hook import journal
def interrupt(): raise KeyboardInterrupt
kept = open(__file__)
journal.journal.next_retry_at = float('inf')
journal.submit(interrupt)
";
    let fixture = python_fixture("hooked.py");
    fs::write(fixture.path("interrupted.py"), SCRIPT).unwrap();
    let journals = fixture.path("journals");
    fs::create_dir(&journals).unwrap();
    fs::set_permissions(&journals, fs::Permissions::from_mode(0o777)).unwrap();
    let (_, _, errors) = run(hooked_python(&fixture, "").env("FDTRACE_JOURNALS", &journals).arg("interrupted.py"));
    assert!(errors.contains("KeyboardInterrupt"), "{errors}");
    let journal = fs::read_to_string(fs::read_dir(journals).unwrap().next().unwrap().unwrap().path()).unwrap();
    assert!(journal.ends_with("{\"type\":\"whole\"}\n{\"type\":\"exit\"}\n"), "{journal}");
}

#[test]
fn a_python_without_the_hook_is_told_how_to_get_it() {
    let fixture = python_fixture("hooked.py");
    let plain = Target::start(fixture.tool("python3").arg("hooked.py"));
    assert_has(&fixture.attach(&plain, &[]).preamble, &[r#"PYTHONPATH="$(fdtrace hook python)""#]);
    let hooked = Target::start(hooked_python(&fixture, "").arg("hooked.py"));
    let (_, findings, _) = fixture.fdtrace(&format!("doctor -p {}", hooked.pid));
    assert_has(&findings, &["python-hook is up to date", "runs Python with the hook"]);
}

#[test]
fn a_new_journal_repeats_no_failure_and_a_failed_command_takes_no_child() {
    let fixture = python_fixture("lost_journal.py");
    // In a launch the journals outlive their descriptors, so none of them can be missed.
    let (_, report) = fixture.launch(&["/usr/bin/python3", "lost_journal.py"]);
    assert_eq!(report.failure("missing")["count"], 3);
    let children = report.sites().iter().filter(|site| site["resource"] == "process");
    let lines: Vec<_> = children.map(|site| report.label(&site["frame"])).collect();
    assert!(lines.contains(&"system".to_owned()), "{lines:?}");
}
