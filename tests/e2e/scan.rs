//! Tests of `fdtrace scan`. Each runs in a pid namespace of its own, so that it sees only the processes that it starts.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Program, assert_has, fdtrace, items};

/// `start` runs a program that does rounds, and returns once that is waiting for its first.
const PRELUDE: &str = r#"
    mkfifo -m 666 input; exec 9<> input
    start() { : > ready; "$@" < input > ready 9>&- & until [ -s ready ]; do sleep 0.05; done; }
    as_nobody="setpriv --reuid 65534 --regid 65534 --clear-groups"
"#;

/// Runs `script` as pid 1, with fdtrace and the program in its working directory.
pub fn run_on_own_machine(program: &Program, script: &str) {
    fs::write(program.path("script"), format!("{PRELUDE}{script}")).unwrap();
    program.shell(&format!("cp '{}' fdtrace", fdtrace().get_program().display()));
    program.shell("env -u SUDO_UID unshare --pid --fork --kill-child --mount-proc sh -e script");
}

fn read(program: &Program, name: &str) -> String {
    fs::read_to_string(program.path(name)).unwrap()
}

/// The command, the alarm and the worst count of each process that is shown.
fn suspects(json: &str) -> Vec<Value> {
    let scan: Value = serde_json::from_str(json).unwrap();
    let shown =
        items(&scan["processes"]).iter().filter(|process| process["alarm"] == true || process["notable"] == true);
    let worst = |process: &Value| {
        json!([process["command"], process["alarm"], process["counts"][0]["of"], process["counts"][0]["count"]])
    };
    shown.map(worst).collect()
}

#[test]
fn each_kind_of_trouble_is_found_and_the_nearest_to_its_limit_leads() {
    let program = Program::build("troubled.c");
    run_on_own_machine(
        &program,
        "for trouble in healthy watches zombies orphans close-wait deleted terminals full; do start ./program $trouble; done
         ./fdtrace scan -o scan.json; ./fdtrace scan --all > scan.txt; ./fdtrace scan --redact -p $! > redacted.txt
         echo $! > worst",
    );
    let mut found = suspects(&read(&program, "scan.json"));
    assert_eq!(found[0], json!(["./program full", true, "descriptors", 256]));
    found[1..].sort_by_key(ToString::to_string);
    let expected = [
        json!(["./program close-wait", false, "close_wait", 12]),
        json!(["./program deleted", false, "deleted_bytes", 150_000_000]),
        json!(["./program orphans", false, "orphans", 12]),
        json!(["./program watches", true, "inotify_watches", 1000]),
        json!(["./program zombies", false, "zombies", 12]),
    ];
    assert_eq!(found[1..], expected);
    assert_has(&read(&program, "scan.json"), &["\"of\": \"terminals\",\n      \"user\": null,\n      \"count\": 3,"]);

    let text = read(&program, "scan.txt");
    assert_has(
        &text,
        &["256 descriptors, 100% of the limit of 256", "  ledger.db", "1,000  project/.venv/", "12  sleep 600"],
    );
    assert!(text.ends_with(&format!("  sudo fdtrace -p {}", read(&program, "worst"))), "{text}");
    let redacted = read(&program, "redacted.txt");
    assert!(redacted.starts_with("Scanned 1 process at ") && !redacted.contains("full"), "{redacted}");
}

#[test]
fn without_root_it_scans_the_users_own_and_counts_the_others() {
    let program = Program::build("troubled.c");
    run_on_own_machine(
        &program,
        "start ./program zombies; start $as_nobody ./program watches; $as_nobody ./fdtrace scan > scan.txt",
    );
    let parts = [
        "Scanned 2 processes on ",
        "2 more processes could not be looked into",
        "ALARM  program watches (pid ",
        "1,000  project/.venv/",
    ];
    assert_has(&read(&program, "scan.txt"), &parts);
}

#[test]
fn a_quiet_machine_has_no_suspect() {
    let program = Program::build("troubled.c");
    run_on_own_machine(&program, "start ./program healthy; ./fdtrace scan > scan.txt");
    assert_has(&read(&program, "scan.txt"), &["Nothing is near a limit.", "program healthy (pid ", "--until-alarm"]);
}

#[test]
fn a_terminal_that_children_have_inherited_counts_once() {
    let program = Program::unbuilt("troubled.c");
    run_on_own_machine(&program, "exec 7<> /dev/ptmx; sleep 60 & sleep 60 & ./fdtrace scan -o scan.json");
    let scan: Value = serde_json::from_str(&read(&program, "scan.json")).unwrap();
    let terminals = items(&scan["totals"]).iter().find(|total| total["of"] == "terminals");
    assert_eq!(terminals.unwrap()["count"], 1);
}
