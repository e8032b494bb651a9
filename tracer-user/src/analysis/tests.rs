//! Tests of the verdicts. Each feeds a ledger with made-up events, so that all times are exact.

mod macos;
mod outputs;
mod piles;
mod pools;
mod services;
mod simulation;
mod whole_service;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::event::*;
use crate::ledger::Ledger;
use crate::report::{Report, Verdict};

const TARGET: Pid = 10;
/// Opening at this line makes a descriptor that is older than the trace.
const BEFORE_TRACE: u32 = 0;
/// `in_child` spawns at this line.
const SPAWN_LINE: u32 = 99;
/// This pause after each round is long enough to end a burst.
const ROUND_MILLISECONDS: u64 = 400;

/// A made-up process that opens sockets. Each line number is a site of its own.
struct Scenario {
    ledger: Ledger,
    now: Time,
    pid: Pid,
    next_fd: Fd,
}

impl Scenario {
    fn new() -> Self {
        let mut scenario = Self::without_limit("server");
        scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(10_000)));
        scenario
    }

    fn without_limit(command: &str) -> Self {
        let mut scenario = Self { ledger: Ledger::default(), now: Time::ZERO, pid: TARGET, next_fd: 0 };
        let found = FoundProcess {
            parent: None,
            command: command.into(),
            started: SystemTime::UNIX_EPOCH,
            relation: Relation::Target,
            table: Some(TableId(TARGET.into())),
            is_zombie: false,
        };
        scenario.emit(Fact::Process(TARGET, ProcessChange::Found(Box::new(found))));
        scenario
    }

    fn emit(&mut self, fact: Fact) {
        self.ledger.apply(Event { at: self.now, fact });
    }

    fn change(&mut self, change: TableChange) {
        self.emit(Fact::Table(TableId(self.pid.into()), change));
    }

    fn wait(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
        self.emit(Fact::Tick);
    }

    fn stack(&mut self, line: u32) -> Option<StackId> {
        let frames = vec![Frame { file: Some("a.c".into()), line: Some(line), ..Frame::default() }];
        self.emit(Fact::Stack(StackId(line.into()), Box::new(Stack { frames, complete: true, ..Stack::default() })));
        Some(StackId(line.into()))
    }

    fn open_as(&mut self, line: u32, description: Description) -> Fd {
        self.next_fd += 1;
        let fd = self.next_fd;
        let description = Arc::new(description);
        let stack = self.stack(line);
        self.change(match line {
            BEFORE_TRACE => TableChange::Found { fd, description },
            _ => TableChange::Opened { fd, description, copy_of: None, stack },
        });
        fd
    }

    fn open(&mut self, line: u32, count: usize) -> Vec<Fd> {
        (0..count).map(|_| self.open_as(line, Description { kind: Kind::Socket, ..Description::default() })).collect()
    }

    fn leave_open(&mut self, line: u32, count: usize) {
        self.open(line, count);
    }

    fn close(&mut self, fds: impl IntoIterator<Item = Fd>) {
        for fd in fds {
            self.change(TableChange::Closed { first: fd, last: fd, stack: None });
        }
    }

    fn rounds(&mut self, count: usize, mut work: impl FnMut(&mut Self, usize)) -> &mut Self {
        for round in 0..count {
            work(self, round);
            self.wait(ROUND_MILLISECONDS);
        }
        self
    }

    /// Runs `work` in a new child.
    fn in_child(&mut self, pid: Pid, work: impl FnOnce(&mut Self)) {
        let table = TableId(pid.into());
        let stack = self.stack(SPAWN_LINE);
        self.emit(Fact::Table(table, TableChange::Inherited { from: TableId(TARGET.into()) }));
        self.emit(Fact::Process(
            pid,
            ProcessChange::Spawned { spawner: TARGET, parent: TARGET, table, stack, command: None },
        ));
        self.pid = pid;
        work(self);
        self.pid = TARGET;
    }

    fn exit(&mut self, ending: Ending) {
        self.emit(Fact::Process(self.pid, ProcessChange::Exited(ending)));
        self.emit(Fact::Process(self.pid, ProcessChange::Reaped));
    }

    fn report(&self) -> Report {
        super::analyze(&self.ledger, &Default::default())
    }

    /// The verdict on the site at `line`, and whether that is an alarm.
    fn verdict_at(&self, line: u32) -> (Verdict, bool) {
        let site =
            self.report().sites.into_iter().find(|site| site.frame.as_ref().unwrap().line == Some(line)).unwrap();
        println!("{:?}", site.evidence);
        (site.verdict, site.alarm)
    }
}

const LEAK: (Verdict, bool) = (Verdict::Leak, true);
const HELD: (Verdict, bool) = (Verdict::Held, false);
const STEADY: (Verdict, bool) = (Verdict::Steady, false);

#[test]
fn six_bursts_of_one_are_a_leak_even_long_before_the_end() {
    let mut scenario = Scenario::new();
    assert_eq!(scenario.rounds(6, |scenario, _| scenario.leave_open(1, 1)).verdict_at(1), LEAK);
    scenario.wait(60_000);
    assert_eq!(scenario.verdict_at(1), LEAK);
    scenario.wait(3_600_000);
    assert_eq!(scenario.verdict_at(1), HELD, "an hour of calm makes it a warm-up");
}

#[test]
fn a_slow_drip_and_a_quick_one_are_leaks() {
    for (pause, count) in [(3_600_000, 6), (20, 50), (1, 5000)] {
        let mut scenario = Scenario::new();
        for _ in 0..count {
            scenario.open(1, 1);
            scenario.wait(pause);
        }
        assert_eq!(scenario.verdict_at(1), LEAK, "every {pause} ms");
    }
}

#[test]
fn one_missed_close_in_many_is_a_leak_even_after_the_trigger_stops() {
    let work = |scenario: &mut Scenario, round| {
        let opened = scenario.open(1, 100);
        scenario.close(opened.into_iter().skip(usize::from(round < 6)));
    };
    assert_eq!(Scenario::new().rounds(30, work).verdict_at(1), LEAK);
}

#[test]
fn a_sawtooth_is_a_leak_only_if_its_floor_rises() {
    for (left_behind, expected) in [(1, LEAK), (0, STEADY)] {
        let mut previous = Vec::new();
        let work = |scenario: &mut Scenario, _| {
            scenario.close(previous.drain(..).skip(left_behind));
            previous = scenario.open(1, 50);
        };
        assert_eq!(Scenario::new().rounds(6, work).verdict_at(1), expected);
    }
}

#[test]
fn a_queue_that_drains_too_slowly_is_a_leak_of_the_difference() {
    for drained in [7, 9] {
        let mut scenario = Scenario::new();
        let mut queue = Vec::new();
        scenario.rounds(6, |scenario, _| {
            queue.extend(scenario.open(1, 10));
            scenario.close(queue.drain(..drained));
        });
        assert_eq!(
            (scenario.verdict_at(1), scenario.report().sites[0].growth.unwrap().per_burst),
            (LEAK, Some(10 - drained as u64))
        );
    }
}

#[test]
fn a_cache_that_is_levelling_off_is_steady() {
    let mut cache = Vec::new();
    let work = |scenario: &mut Scenario, round: usize| {
        let new = [10, 6, 4, 2, 2, 1, 1, 1][round];
        scenario.close(cache.drain(..10 - new));
        cache.extend(scenario.open(1, 10));
    };
    assert_eq!(Scenario::new().rounds(8, work).verdict_at(1), STEADY);
}

#[test]
fn files_that_are_released_elsewhere_excuse_no_leak() {
    let file = |path: &str| Description { kind: Kind::File, path: path.into(), ..Description::default() };
    let mut scenario = Scenario::new();
    let mut inputs: Vec<Fd> = (0..6).map(|_| scenario.open_as(2, file("/inputs/a"))).collect();
    scenario.wait(400);
    scenario.rounds(6, |scenario, _| {
        scenario.close(inputs.pop());
        scenario.open_as(1, file("/logs/b"));
    });
    assert_eq!(scenario.verdict_at(1), LEAK);
}

#[test]
fn a_pool_is_steady_however_slowly_it_fills_or_turns_over() {
    for (size, each) in [(64, 40), (120, 40), (160, 40), (200, 40), (4, 1), (3000, 2000)] {
        let mut pool = Vec::new();
        let work = |scenario: &mut Scenario, _| {
            for _ in 0..each {
                scenario.close(pool.drain(..usize::from(pool.len() == size)));
                pool.extend(scenario.open(1, 1));
            }
        };
        assert_eq!(Scenario::new().rounds(6, work).verdict_at(1), STEADY, "{size}, by {each}");
    }
}

#[test]
fn a_pool_that_renews_a_few_is_no_leak_wherever_it_was_filled() {
    for filled_at in [BEFORE_TRACE, 1, 2] {
        let mut scenario = Scenario::new();
        let mut pool = scenario.open(filled_at, 2000);
        scenario.wait(400);
        scenario.rounds(6, |scenario, _| {
            scenario.open(3, 1);
            scenario.close(pool.drain(..5));
            pool.extend(scenario.open(1, 5));
        });
        assert_eq!((scenario.verdict_at(1), scenario.verdict_at(3)), (STEADY, LEAK), "filled at {filled_at}");
        assert_eq!(scenario.report().sites.iter().filter(|site| site.alarm).count(), 1, "filled at {filled_at}");
    }
}

#[test]
fn a_cache_that_has_stopped_growing_is_held() {
    for filling in 1..=4 {
        let work = |scenario: &mut Scenario, round| scenario.leave_open(1, if round < filling { 10 } else { 0 });
        assert_eq!(Scenario::new().rounds(6, work).verdict_at(1), HELD, "{filling} rounds");
    }
}

#[test]
fn three_bursts_up_to_the_end_are_a_leak() {
    assert_eq!(Scenario::new().rounds(3, |scenario, _| scenario.leave_open(1, 200)).verdict_at(1), LEAK);
    assert_eq!(Scenario::new().rounds(3, |scenario, _| scenario.leave_open(1, 1)).verdict_at(1), HELD);
}

#[test]
fn the_same_tree_opened_twice_is_a_leak_with_a_forecast() {
    let mut scenario = Scenario::new();
    scenario.rounds(2, |scenario, _| {
        for file in 0..2830 {
            scenario.open_as(
                1,
                Description { kind: Kind::File, path: format!("/w/{file}").into(), ..Description::default() },
            );
        }
    });
    assert_eq!((scenario.verdict_at(1), scenario.report().forecasts[0].bursts_left), (LEAK, Some(2)));
}

#[test]
fn a_hoard_is_an_alarm_by_its_size_and_ranks_above_a_drip() {
    for (size, limit, is_alarm) in [(999, 10_000, false), (1000, 10_000, true), (63, 256, false), (64, 256, true)] {
        let mut scenario = Scenario::new();
        scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(limit)));
        scenario.open(1, size);
        scenario.rounds(6, |scenario, _| {
            scenario.open(2, 1);
            let brief = scenario.open(1, 20);
            scenario.close(brief);
        });
        assert_eq!(scenario.verdict_at(1), (Verdict::Held, is_alarm));
        assert_eq!(scenario.report().sites[0].counts.open, if is_alarm { size as u64 } else { 6 });
    }
}

#[test]
fn reaching_the_limit_makes_a_leak_of_the_site_that_grew_and_not_of_its_victim() {
    let mut scenario = Scenario::new();
    scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(73)));
    scenario.open(2, 3);
    let hoard = scenario.open(1, 70);
    let stack = scenario.stack(2);
    let attempt = Attempt::Acquire { resource: Resource::Descriptor, path: None };
    scenario.emit(Fact::Failed(Box::new(Failure {
        count: 1,
        pid: TARGET,
        call: "open".into(),
        errno: "EMFILE".into(),
        stack,
        attempt,
    })));
    scenario.wait(2000);
    assert_eq!((scenario.verdict_at(1), scenario.verdict_at(2)), (LEAK, HELD));
    scenario.close(hoard);
    assert_eq!(scenario.verdict_at(2), HELD, "nor once the rush has passed");
}

#[test]
fn children_that_each_hold_a_few_leak_processes_and_not_descriptors() {
    let mut scenario = Scenario::new();
    scenario.rounds(6, |scenario, round| scenario.in_child(100 + round as Pid, |child| child.leave_open(1, 3)));
    assert_eq!((scenario.verdict_at(SPAWN_LINE), scenario.verdict_at(1)), (LEAK, HELD));
}

#[test]
fn a_childs_exit_excuses_it_unless_it_crashed() {
    for (ending, expected) in [(Ending::Status(0), (Verdict::Closed, false)), (Ending::Signal("SIGSEGV".into()), LEAK)]
    {
        let mut scenario = Scenario::new();
        scenario.wait(10_000);
        scenario.in_child(100, |child| child.rounds(6, |child, _| child.leave_open(1, 2)).exit(ending));
        assert_eq!(scenario.verdict_at(1), expected);
        let noted = scenario.report().sites.into_iter().find_map(|site| site.held_at_exit);
        assert_eq!(noted.map(|child| child.open), (expected != LEAK).then_some(12));
    }
}

#[test]
fn a_long_walk_that_has_finished_is_held_and_an_alarm() {
    let mut scenario = Scenario::new();
    for file in 0..3000 {
        scenario
            .open_as(1, Description { kind: Kind::File, path: format!("/w/{file}").into(), ..Description::default() });
        scenario.wait(1);
    }
    assert_eq!(scenario.verdict_at(1), LEAK, "it may never stop");
    scenario.wait(500);
    assert_eq!(scenario.verdict_at(1), (Verdict::Held, true));
}

#[test]
fn orphans_are_a_leak_though_their_wrappers_lived_longer_than_they_have() {
    let mut scenario = Scenario::new();
    scenario.rounds(6, |scenario, round| {
        scenario.in_child(100 + round as Pid, |wrapper| {
            let spawner = wrapper.pid;
            let table = TableId(200 + round as u64);
            let stack = wrapper.stack(50);
            wrapper.emit(Fact::Process(
                200 + round as Pid,
                ProcessChange::Spawned { command: None, spawner, parent: spawner, table, stack },
            ));
        });
    });
    scenario.wait(60_000);
    scenario.rounds(6, |scenario, round| {
        scenario.pid = 100 + round as Pid;
        scenario.exit(Ending::Signal("SIGTERM".into()));
    });
    assert_eq!(scenario.verdict_at(SPAWN_LINE), LEAK);
}

#[test]
fn a_runtimes_shutdown_erases_nothing_even_when_it_reuses_a_number() {
    let mut scenario = Scenario::new();
    let fd = scenario.open(1, 1)[0];
    let stack = Stack { frames: vec![Frame::default()], cleanup: Some(Cleanup::Shutdown), ..Stack::default() };
    scenario.emit(Fact::Stack(StackId(0), Box::new(stack)));
    scenario.change(TableChange::Closed { first: fd, last: fd, stack: Some(StackId(0)) });
    scenario.next_fd = fd - 1;
    let reused = scenario.open(2, 1);
    scenario.close(reused);
    scenario.exit(Ending::Status(0));
    assert_eq!(scenario.verdict_at(1), HELD);
}

#[test]
fn what_grew_before_the_trace_is_a_leak_unless_it_is_little_and_long_over() {
    for (each, idle, expected) in [(1, 1000, LEAK), (1, 30_000, HELD), (50, 30_000, LEAK)] {
        let mut scenario = Scenario::new();
        scenario.rounds(6, |scenario, _| scenario.leave_open(1, each)).wait(idle);
        let clock = SystemTime::now();
        scenario.emit(Fact::Began { backend: "poll".into(), clock, async_stacks: false, is_sampled: true });
        assert_eq!(scenario.verdict_at(1), expected);
    }
}

#[test]
fn a_pool_that_loses_its_stacks_is_no_leak_but_a_leak_that_does_is_one() {
    let alarms_with_leak_of = |leaked: usize| {
        let mut scenario = Scenario::new();
        let mut pool = scenario.open(1, 60);
        scenario.emit(Fact::Gap(Gap::StacksDropped(1)));
        scenario.wait(400);
        scenario.rounds(8, |scenario, _| {
            scenario.close(pool.drain(..6));
            scenario.open(1, 1);
            for _ in 0..5 + leaked {
                scenario.next_fd += 1;
                let description = Arc::new(Description { kind: Kind::Socket, ..Description::default() });
                scenario.change(TableChange::Opened { fd: scenario.next_fd, description, copy_of: None, stack: None });
            }
        });
        scenario.report().sites.iter().filter(|site| site.alarm && site.frame.is_none()).count()
    };
    assert_eq!([0, 20].map(alarms_with_leak_of), [0, 1]);
}
