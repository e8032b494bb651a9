//! Tests of what is found beyond single sites: the service's totals, growing tables, merged sites and exec leaks.

use super::*;
use crate::output::{self, Style};

impl Scenario {
    fn text(&self) -> String {
        output::text(&self.report(), &Style::default())
    }

    /// Opens a socket as polling sees it, without a stack.
    fn connect_without_stack(&mut self, peer: &str) -> Fd {
        let peer = Some(peer.into());
        let socket = Socket { protocol: Protocol::Tcp, local: None, peer, accepted: false, state: None };
        let description = Description { kind: Kind::Socket, socket: Some(Box::new(socket)), ..Description::default() };
        self.next_fd += 1;
        let fd = self.next_fd;
        self.change(TableChange::Opened { fd, description: Arc::new(description), copy_of: None, stack: None });
        fd
    }

    /// Is like `leave_open`, for a `line` that was called from the line `caller`.
    fn leave_open_for(&mut self, caller: u32, line: u32, count: usize) {
        let frame = |line| Frame { file: Some("a.c".into()), line: Some(line), ..Frame::default() };
        let id = StackId(caller.into());
        let stack = Stack { frames: vec![frame(line), frame(caller)], complete: true, ..Stack::default() };
        self.emit(Fact::Stack(id, Box::new(stack)));
        for _ in 0..count {
            self.next_fd += 1;
            let description = Arc::new(Description { kind: Kind::Socket, ..Description::default() });
            self.change(TableChange::Opened { fd: self.next_fd, description, copy_of: None, stack: Some(id) });
        }
    }

    fn connect_to_new_peer(&mut self) -> Fd {
        self.connect_without_stack(&format!("10.0.0.1:{}", self.next_fd))
    }

    fn execute(&mut self, command: &str) {
        let table = TableId(self.pid.into());
        self.emit(Fact::Process(self.pid, ProcessChange::Executed { command: command.into(), table }));
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[test]
fn many_peers_are_one_alarm_and_a_pool_beside_them_keeps_its_id() {
    let mut scenario = Scenario::new();
    for _ in 0..8 {
        scenario.connect_without_stack("10.0.0.2:5432");
    }
    let pool = scenario.report().sites[0].id.clone();
    scenario.rounds(6, |scenario, _| {
        for _ in 0..150 {
            scenario.connect_to_new_peer();
        }
    });
    let report = scenario.report();
    let sites: Vec<_> = report.sites.iter().map(|site| (site.alarm, site.counts.open, site.id == pool)).collect();
    assert_eq!(sites, [(true, 900, false), (false, 8, true)]);
    assert_has(&scenario.text(), "897  others");
}

#[test]
fn a_crawler_that_closes_its_connections_is_all_clear() {
    let mut scenario = Scenario::new();
    let mut open = std::collections::VecDeque::new();
    for _ in 0..600 {
        open.push_back(scenario.connect_to_new_peer());
        scenario.wait(100);
        if open.len() > 30 {
            scenario.close(open.pop_front());
        }
    }
    scenario.wait(100);
    assert_eq!(scenario.report().sites[0].verdict, Verdict::Steady);
    assert!(!scenario.report().has_alarm());
}

#[test]
fn a_leak_that_is_spread_over_many_lines_is_no_all_clear() {
    let mut scenario = Scenario::new();
    scenario.open(BEFORE_TRACE, 10);
    scenario.rounds(12, |scenario, round| scenario.leave_open(round as u32 + 1, 2));
    let text = scenario.text();
    assert!(!text.contains("No leak found"), "{text}");
    assert_has(&text, "GREW  server (pid 10) kept rising");
    assert_has(&text, "24 sockets, at 12 sites");
}

#[test]
fn growth_that_a_site_accounts_for_is_not_repeated() {
    let mut scenario = Scenario::new();
    let report = scenario.rounds(12, |scenario, _| scenario.leave_open(1, 2)).report();
    assert!(report.has_alarm() && report.table_growth.is_empty());
}

#[test]
fn a_slow_start_up_is_all_clear() {
    let mut scenario = Scenario::new();
    scenario.in_child(11, |child| {
        child.rounds(12, |child, round| child.leave_open(round as u32 + 1, 2));
    });
    assert_has(&scenario.text(), "No leak found");
}

#[test]
fn a_limit_that_was_reached_is_no_all_clear() {
    let mut scenario = Scenario::new();
    // No one line and nothing from before the trace takes up enough of the limit to be an alarm.
    (1..=5).for_each(|line| scenario.leave_open(line, 1));
    scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(5)));
    assert_has(&scenario.text(), "No alarm, but a limit was reached");
}

#[test]
fn a_recording_that_is_not_whole_is_no_all_clear() {
    let length = Duration::from_secs(1);
    for gap in [Gap::RecordingCutShort { length }, Gap::RecordingDamaged { length }] {
        let mut scenario = Scenario::new();
        assert!(scenario.report().is_all_clear());
        scenario.emit(Fact::Gap(gap));
        assert!(!scenario.report().is_all_clear());
    }
}

#[test]
fn what_came_in_one_go_has_no_forecast_in_bursts() {
    let mut scenario = Scenario::new();
    scenario.leave_open(1, 3000);
    scenario.wait(1000);
    assert_has(&scenario.text(), "The limit of 10,000 descriptors is 7,000 away.");
}

#[test]
fn the_headline_counts_what_a_child_left_at_its_exit() {
    let mut scenario = Scenario::new();
    scenario.in_child(11, |child| child.rounds(6, |child, _| child.leave_open(1, 5)).exit(Ending::Status(0)));
    assert_has(&scenario.text(), "0 -> 0 descriptors.\nIts subprocesses exited with 30 more open.");
}

#[test]
fn what_a_brief_child_left_is_not_shown_as_closed_by_the_program() {
    let mut scenario = Scenario::new();
    scenario.in_child(11, |child| {
        child.leave_open(1, 30);
        child.exit(Ending::Status(0));
    });
    scenario.emit(Fact::Process(TARGET, ProcessChange::Exited(Ending::Status(0))));
    assert_has(&scenario.text(), "CLOSED  30 descriptors, only by an exit");
}

#[test]
fn a_file_that_a_brief_program_got_is_a_finding_and_a_pipe_is_not() {
    for (kind, program, is_finding) in
        [(Kind::File, "gzip", true), (Kind::Pipe, "gzip", false), (Kind::File, "server", false)]
    {
        let mut scenario = Scenario::new();
        scenario.open(BEFORE_TRACE, 3);
        let fd = scenario.open_as(1, Description { kind, path: "/run/lock".into(), ..Description::default() });
        scenario.in_child(11, |child| {
            child.execute(program);
            child.exit(Ending::Status(0));
        });
        scenario.close([fd]);
        let finding =
            "INHERITED  1 descriptor leaked into gzip, for lack of close-on-exec\n  a.c:1\n  such as /run/lock";
        assert_has(&scenario.text(), if is_finding { finding } else { "No leak found" });
    }
}

#[test]
fn children_that_start_slowly_and_reach_one_site_through_several_stacks_do_not_leak() {
    let verdict = |caller_in_round: fn(usize) -> u32| {
        let mut scenario = Scenario::new();
        for pid in 11..17 {
            scenario.in_child(pid, |child| {
                child.rounds(4, |child, round| child.leave_open_for(caller_in_round(round), 1, 2));
            });
        }
        scenario.verdict_at(1)
    };
    assert_eq!([verdict(|round| 20 + round as u32), verdict(|_| 20)], [HELD, LEAK]);
}
