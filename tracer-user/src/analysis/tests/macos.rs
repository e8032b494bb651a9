//! Tests of the limits and the resources that only macOS has.

use super::*;
use crate::analysis::{Overrides, analyze};
use crate::output::{self, Style};
use crate::recording::samples::round_trip;

const LINE: u32 = 7;

/// macOS reveals no limit on descriptors. Eleven of the machine's terminals are in use.
fn on_a_mac(command: &str) -> Scenario {
    let mut scenario = Scenario::without_limit(command);
    let clock = SystemTime::UNIX_EPOCH;
    scenario.emit(Fact::Began { backend: "dtrace".into(), clock, async_stacks: false, is_sampled: false });
    scenario.emit(Fact::SpawnCeiling(10_240));
    scenario.emit(Fact::Terminals(Terminals { limit: 511, in_use: 11 }));
    scenario
}

fn fail(scenario: &mut Scenario, call: &str, errno: &str, attempt: Attempt) {
    let stack = scenario.stack(LINE + 1);
    let failure = Failure { pid: TARGET, call: call.into(), errno: errno.into(), stack, attempt, count: 1 };
    scenario.emit(Fact::Failed(Box::new(failure)));
}

/// Checks the text report, and that a checkpoint gives the same.
#[track_caller]
fn assert_shows(scenario: &Scenario, parts: &[&str]) -> String {
    let text = output::text(&scenario.report(), &Style::default());
    assert_eq!(output::text(&analyze(&round_trip(&scenario.ledger), &Overrides::default()), &Style::default()), text);
    for part in parts {
        assert!(text.contains(part), "{part} in {text}");
    }
    text
}

#[test]
fn a_leak_of_terminals_is_forecast_against_those_of_the_machine() {
    let mut scenario = on_a_mac("node");
    scenario.rounds(10, |scenario, _| {
        for path in ["/dev/ptmx", "/dev/ptmx", "/dev/ttys004"] {
            scenario.open_as(LINE, Description { kind: Kind::Terminal, path: path.into(), ..Description::default() });
        }
    });
    // Each burst takes two of the 480 that are left.
    assert_shows(&scenario, &["The whole machine's limit of 511 terminals is about 240 bursts away."]);

    let path = Some("/dev/ptmx".into());
    fail(&mut scenario, "forkpty", "ENXIO", Attempt::Acquire { resource: Resource::Descriptor, path });
    assert_shows(&scenario, &["511 terminals has been reached", "FAILED  forkpty, 1 time: out of terminals"]);
}

#[test]
fn a_spawn_that_fails_just_below_the_ceiling_shows_that_it_was_reached() {
    let mut scenario = on_a_mac("node");
    scenario.leave_open(LINE, 10_236);
    scenario.wait(1000);
    fail(&mut scenario, "spawn", "EBADF", Attempt::Acquire { resource: Resource::Process, path: None });
    assert_shows(&scenario, &["10,240 descriptors, beyond which spawn fails, has been reached"]);
}

#[test]
fn the_usual_limit_is_assumed_unless_the_program_is_node_or_has_passed_it() {
    const ASSUMED: &str = "The limit is not known. It is probably 256 descriptors, which is about 40 bursts away.";
    let leak = |command, per_round| {
        let mut scenario = on_a_mac(command);
        scenario.rounds(12, |scenario, _| scenario.leave_open(LINE, per_round));
        assert_shows(&scenario, &["LEAK"])
    };
    assert!(leak("python3 server.py", 5).contains(ASSUMED));
    assert!(!leak("node server.js", 5).contains("probably") && !leak("python3 server.py", 50).contains("probably"));
}

#[test]
fn watches_are_called_directory_watchers() {
    let mut scenario = on_a_mac("node");
    let path = format!("/tmp/{JOURNAL_PREFIX}10-0-a").into();
    let fd = scenario.open_as(BEFORE_TRACE, Description { kind: Kind::File, path, ..Description::default() });
    scenario.rounds(6, |scenario, round| {
        let provenance = Provenance { stack: scenario.stack(LINE), since: scenario.now };
        scenario.change(TableChange::WatchAttributed { fd, number: round as i32, path: "/w".into(), provenance });
    });
    assert_shows(&scenario, &["0 -> 6 directory watchers", "LEAK  6 directory watchers"]);
}

#[test]
fn terminals_count_too_if_their_multiplexer_has_the_path_that_containers_give_it() {
    let mut scenario = on_a_mac("node");
    let terminal = Description { kind: Kind::Terminal, path: "/dev/pts/ptmx".into(), ..Description::default() };
    scenario.rounds(10, |scenario, _| _ = scenario.open_as(LINE, terminal.clone()));
    assert_shows(&scenario, &["511 terminals is about 490 bursts away."]);
}
