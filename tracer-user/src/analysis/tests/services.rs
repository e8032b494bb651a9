//! Tests of the verdicts on services with several processes, and on runs that have finished.

use super::*;

const WORKERS: [Pid; 4] = [100, 101, 102, 103];

impl Scenario {
    fn with_workers() -> Self {
        let mut scenario = Self::new();
        for pid in WORKERS {
            scenario.in_child(pid, |_| {});
        }
        scenario
    }

    fn in_worker(&mut self, turn: usize, work: impl FnOnce(&mut Self)) {
        self.pid = WORKERS[turn % WORKERS.len()];
        work(self);
        self.pid = TARGET;
    }

    /// Leaves `count` open at line 1, in the target or in a child that then exits.
    fn leaving(count: usize, is_in_child: bool) -> Self {
        let mut scenario = Self::new();
        if is_in_child {
            scenario.in_child(100, |child| {
                child.leave_open(1, count);
                child.exit(Ending::Status(0));
            });
        } else {
            scenario.leave_open(1, count);
        }
        scenario.wait(1000);
        scenario
    }

    fn open_file(&mut self, line: u32, path: &str) -> Fd {
        self.open_as(line, Description { kind: Kind::File, path: path.into(), ..Description::default() })
    }

    fn use_all(&mut self, fds: &[Fd]) {
        let table = TableId(self.pid.into());
        let used = |&fd| DescriptorActivity { table, fd, idle: Some(Duration::ZERO), unread_bytes: 0 };
        let descriptors = fds.iter().map(used).collect();
        self.emit(Fact::Activity(Box::new(ActivitySample { descriptors, ..ActivitySample::default() })));
    }
}

#[test]
fn a_worker_that_leaks_is_not_hidden_by_a_parent_that_holds_more() {
    let mut scenario = Scenario::with_workers();
    scenario.leave_open(1, 60);
    scenario.rounds(6, |scenario, _| scenario.in_worker(0, |worker| worker.leave_open(1, 1)));
    assert_eq!(scenario.verdict_at(1), LEAK);
    let holder = scenario.report().sites.remove(0).holder.unwrap();
    assert_eq!((holder.pid, holder.open), (WORKERS[0], 6));
}

#[test]
fn a_leak_that_is_spread_over_workers_is_one_but_their_lazy_start_is_not() {
    for (requests, expected) in [(12, LEAK), (8, HELD), (4, HELD)] {
        let mut scenario = Scenario::with_workers();
        scenario.rounds(requests, |scenario, turn| scenario.in_worker(turn, |worker| worker.leave_open(1, 1)));
        assert_eq!(scenario.verdict_at(1), expected, "{requests} requests");
    }
}

#[test]
fn workers_that_each_open_the_same_few_files_once_do_not_leak() {
    for (files, expected) in [(4, HELD), (1, LEAK)] {
        let mut scenario = Scenario::with_workers();
        scenario.rounds(16, |scenario, turn| {
            scenario.in_worker(turn, |worker| _ = worker.open_file(1, &format!("/tables/{}", turn / 4 % files)));
        });
        assert_eq!(scenario.verdict_at(1), expected, "{files} files");
    }
}

#[test]
fn a_finished_run_may_leave_a_few_dozen_and_no_more() {
    let by_signal = Ending::Signal("SIGINT".into());
    for (left, ending, is_alarm) in
        [(49, Ending::Status(0), false), (50, Ending::Status(0), true), (200, by_signal, false)]
    {
        for is_in_child in [false, true] {
            let mut scenario = Scenario::leaving(left, is_in_child);
            assert!(!scenario.verdict_at(1).1, "the run goes on");
            scenario.emit(Fact::Process(TARGET, ProcessChange::Exited(ending.clone())));
            assert_eq!(scenario.verdict_at(1).1, is_alarm, "{left} left, {ending:?}, in a child: {is_in_child}");
        }
    }
}

#[test]
fn a_finished_run_that_leaves_several_at_one_line_is_no_all_clear() {
    for (left, is_in_child) in [(4, false), (5, false), (4, true), (5, true)] {
        let mut scenario = Scenario::leaving(left, is_in_child);
        assert!(scenario.report().is_all_clear(), "the run goes on");
        scenario.emit(Fact::Process(TARGET, ProcessChange::Exited(Ending::Status(0))));
        let report = scenario.report();
        assert_eq!((report.is_all_clear(), report.has_alarm()), (left < 5, false), "{left}, {is_in_child}");
    }
}

#[test]
fn a_tool_without_lines_may_keep_each_input_open_until_it_exits() {
    for (files, is_alarm) in [(200, false), (1, true)] {
        let mut scenario = Scenario::new();
        for (fd, index) in (1..).zip(0..200) {
            let path = format!("/objects/{}.o", index % files).into();
            let description = Arc::new(Description { kind: Kind::File, path, ..Description::default() });
            scenario.change(TableChange::Opened { fd, description, copy_of: None, stack: None });
        }
        scenario.emit(Fact::Process(TARGET, ProcessChange::Exited(Ending::Status(0))));
        assert_eq!(scenario.report().has_alarm(), is_alarm, "{files} files");
    }
}

#[test]
fn a_worker_that_leaks_is_not_hidden_by_a_parent_that_renews_its_pool() {
    let mut scenario = Scenario::with_workers();
    let older = scenario.open(BEFORE_TRACE, 50);
    scenario.rounds(10, |scenario, round| {
        scenario.close(older[5 * round..][..5].iter().copied());
        scenario.leave_open(1, 5);
        scenario.in_worker(0, |worker| worker.leave_open(1, 2));
    });
    assert_eq!(scenario.verdict_at(1), LEAK);
    let holder = scenario.report().sites.remove(0).holder.unwrap();
    assert_eq!((holder.pid, holder.open), (WORKERS[0], 20));
}

#[test]
fn a_site_that_drains_excuses_the_opens_of_its_own_process_only() {
    for (opener, is_alarm) in [(0, false), (1, true)] {
        let mut scenario = Scenario::with_workers();
        let mut pool = Vec::new();
        scenario.in_worker(0, |worker| pool = worker.open(2, 20));
        scenario.wait(1000);
        scenario.rounds(10, |scenario, round| {
            scenario.in_worker(0, |worker| worker.close(pool[2 * round..][..2].iter().copied()));
            scenario.in_worker(opener, |worker| worker.leave_open(1, 2));
        });
        assert_eq!(scenario.verdict_at(1).1, is_alarm, "opened by worker {opener}");
    }
}

#[test]
fn a_worker_that_grows_is_not_hidden_by_a_parent_that_holds_more() {
    let mut scenario = Scenario::with_workers();
    scenario.leave_open(1, 60);
    let mut in_use = Vec::new();
    scenario.rounds(8, |scenario, _| {
        scenario.in_worker(0, |worker| {
            in_use.extend(worker.open(1, 3));
            worker.use_all(&in_use);
        });
    });
    assert_eq!(scenario.verdict_at(1), (Verdict::Growing, false));
}

#[test]
fn files_that_are_open_twice_over_are_shown_although_they_are_in_use() {
    let mut scenario = Scenario::new();
    let mut in_use = Vec::new();
    scenario.rounds(6, |scenario, round| {
        if round < 2 {
            in_use.extend((0..50).map(|number| scenario.open_file(1, &format!("/logs/{number}"))));
        }
        scenario.use_all(&in_use);
    });
    assert_eq!((scenario.verdict_at(1), scenario.report().sites[0].notable), (STEADY, true));
}

impl Scenario {
    fn define(&mut self, id: u64, stack: Stack) -> Option<StackId> {
        self.emit(Fact::Stack(StackId(id), Box::new(stack)));
        Some(StackId(id))
    }
}

#[test]
fn a_finished_run_is_not_excused_by_having_missed_the_callers_of_a_thread_pool() {
    let mut scenario = Scenario::new();
    let frames = vec![Frame { function: Some("uv__fs_open".into()), runtime: true, ..Frame::default() }];
    let stack = scenario.define(1, Stack { frames, complete: true, ..Stack::default() });
    for (pid, closes) in [(100, true), (101, false)] {
        scenario.in_child(pid, |child| {
            for fd in 10..70 {
                let path = format!("/data/{fd}").into();
                let description = Arc::new(Description { kind: Kind::File, path, ..Description::default() });
                child.change(TableChange::Opened { fd, description, copy_of: None, stack });
            }
            child.wait(20);
            if closes {
                child.close(10..70);
            }
            child.exit(Ending::Status(0));
        });
    }
    scenario.wait(1000);
    scenario.exit(Ending::Status(0));
    assert!(scenario.report().has_alarm());
}

#[test]
fn in_a_finished_run_what_the_collector_has_closed_counts_as_left_behind() {
    let has_alarm = |collected, kept, ignored: &[&str]| {
        let mut scenario = Scenario::new();
        let frames = vec![Frame { runtime: true, ..Frame::default() }];
        let stack = scenario.define(500, Stack { frames, cleanup: Some(Cleanup::Collector), ..Stack::default() });
        for fd in scenario.open(1, collected) {
            scenario.change(TableChange::Closed { first: fd, last: fd, stack });
        }
        scenario.leave_open(1, kept);
        assert!(!scenario.report().has_alarm(), "the run goes on");
        scenario.exit(Ending::Status(0));
        let patterns = ignored.iter().map(|pattern| pattern.parse().unwrap()).collect();
        crate::analysis::analyze(&scenario.ledger, &crate::analysis::Overrides { patterns, max_open: None }).has_alarm()
    };
    assert_eq!([has_alarm(50, 0, &[]), has_alarm(30, 20, &[]), has_alarm(30, 19, &[])], [true, true, false]);
    assert!(!has_alarm(50, 0, &["a.c"]));
}
