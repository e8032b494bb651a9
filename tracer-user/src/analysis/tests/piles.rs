//! Tests of how what predates the trace is tied to a line, and of when it must not be.

use super::*;
use crate::analysis::{Overrides, analyze};
use crate::output::{self, Style};
use crate::recording::samples::round_trip;

const LINE: u32 = 7;
const PILE: usize = 900;
const ATTACH: Duration = Duration::from_secs(1_000_000);

fn file(path: &str, access: Access) -> Description {
    Description { kind: Kind::File, path: path.into(), access: Some(access), ..Description::default() }
}

fn export(number: usize) -> Description {
    file(&format!("/srv/exports/{number}.csv"), Access::Write)
}

fn connection(peer: &str, accepted: bool, state: TcpState) -> Description {
    let socket = Socket {
        protocol: Protocol::Tcp,
        local: Some("port 80".into()),
        peer: Some(peer.into()),
        accepted,
        state: Some(state),
    };
    Description { kind: Kind::Socket, socket: Some(Box::new(socket)), ..Description::default() }
}

/// Attaches to a process that has a pile, in which any connection has been silent for `silence`.
fn attached_to(pile: impl Fn(usize) -> Description, silence: Duration) -> (Scenario, Vec<Fd>) {
    let mut scenario = Scenario::new();
    let clock = SystemTime::UNIX_EPOCH + ATTACH;
    scenario.emit(Fact::Began { backend: "ebpf".into(), clock, async_stacks: false, is_sampled: false });
    let fds: Vec<Fd> = (0..PILE).map(|number| scenario.open_as(BEFORE_TRACE, pile(number))).collect();
    let sockets = fds.iter().filter(|_| pile(0).socket.is_some());
    let details =
        OlderDetails { last_traffic: sockets.map(|&fd| (fd, clock - silence)).collect(), ..OlderDetails::default() };
    scenario.change(TableChange::OlderDescribed(Box::new(details)));
    scenario.wait(2000);
    (scenario, fds)
}

fn with_exports() -> (Scenario, Vec<Fd>) {
    attached_to(export, Duration::ZERO)
}

/// Opens one more and keeps it for a second. Returns how many older ones that is tied to.
fn older_alike(scenario: &mut Scenario, new: Description) -> u64 {
    scenario.open_as(LINE, new);
    scenario.wait(1000);
    let report = scenario.report();
    let site = &report.sites[0];
    assert_eq!((site.alarm, site.verdict == Verdict::Leak), (site.older_alike > 0, site.older_alike > 0));
    site.older_alike
}

#[test]
fn one_more_names_the_pile_and_a_checkpoint_keeps_that() {
    let (mut scenario, _) = with_exports();
    assert_eq!(older_alike(&mut scenario, export(PILE)), 900);
    let text = output::text(&scenario.report(), &Style::default());
    assert!(text.contains("LEAK  1 file, and 900 older ones like it") && text.contains("rests on likeness"), "{text}");
    assert_eq!(output::text(&analyze(&round_trip(&scenario.ledger), &Overrides::default()), &Style::default()), text);
}

#[test]
fn what_differs_in_directory_extension_or_mode_is_not_alike() {
    let others = [
        ("/srv/logs/1.csv", Access::Write),
        ("/srv/exports/index.lock", Access::Write),
        ("/srv/exports/1.csv", Access::Read),
    ];
    for (path, access) in others {
        assert_eq!(older_alike(&mut with_exports().0, file(path, access)), 0, "{path}");
    }
    let of_one_path = || attached_to(|_| file("/srv/ledger.db", Access::Read), Duration::ZERO).0;
    assert_eq!(older_alike(&mut of_one_path(), file("/srv/ledger.db", Access::Read)), 900);
    assert_eq!(older_alike(&mut of_one_path(), file("/srv/users.db", Access::Read)), 0);
}

#[test]
fn an_open_that_may_yet_be_closed_is_not_blamed() {
    let (mut scenario, _) = with_exports();
    scenario.open_as(LINE, export(PILE));
    scenario.wait(100);
    assert!(!scenario.report().has_alarm());
}

#[test]
fn a_store_that_replaces_its_files_is_no_alarm() {
    let (mut scenario, fds) = with_exports();
    scenario.open_as(LINE, export(PILE));
    scenario.wait(450);
    scenario.close([fds[0]]);
    scenario.wait(5000);
    assert!(!scenario.report().has_alarm());
}

#[test]
fn requests_that_were_under_way_at_the_attach_do_not_excuse_the_pile() {
    let (mut scenario, fds) = with_exports();
    scenario.close(fds[..5].to_vec());
    scenario.wait(3000);
    assert_eq!(older_alike(&mut scenario, export(PILE)), 895);
}

#[test]
fn connections_are_a_pile_only_if_they_are_silent() {
    let dialled = || connection("10.0.0.7:443", false, TcpState::Established);
    assert_eq!(older_alike(&mut attached_to(|_| dialled(), Duration::ZERO).0, dialled()), 900);

    let (mut pool, fds) = attached_to(|_| dialled(), Duration::ZERO);
    let used =
        |&fd| DescriptorActivity { table: TableId(TARGET.into()), fd, idle: Some(Duration::ZERO), unread_bytes: 0 };
    let descriptors = fds[..PILE / 5].iter().map(used).collect();
    pool.emit(Fact::Activity(Box::new(ActivitySample { descriptors, ..ActivitySample::default() })));
    assert_eq!(older_alike(&mut pool, dialled()), 0);
}

#[test]
fn clients_may_be_quiet_for_minutes_but_not_for_hours() {
    let client = |number: usize, state| connection(&format!("10.0.0.9:{number}"), true, state);
    let cases = [(TcpState::Established, 60, 0), (TcpState::Established, 3600, 900), (TcpState::CloseWait, 1, 900)];
    for (state, silent_seconds, expected) in cases {
        let (mut scenario, _) = attached_to(|number| client(number, state), Duration::from_secs(silent_seconds));
        assert_eq!(
            older_alike(&mut scenario, client(PILE, TcpState::Established)),
            expected,
            "{state:?} {silent_seconds}"
        );
    }
}

#[test]
fn at_the_limit_the_caller_that_asks_for_the_pile_leads_and_the_gate_trips() {
    let (mut scenario, _) = with_exports();
    scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(PILE as u64)));
    for (line, path, count) in [(1, "settings.json", 50), (2, "exports/901.csv", 1), (3, "imports/901.csv", 9)] {
        let attempt = Attempt::Acquire { resource: Resource::Descriptor, path: Some(path.into()) };
        let stack = scenario.stack(line);
        let failure = Failure { pid: TARGET, call: "openat".into(), errno: "EMFILE".into(), stack, attempt, count };
        scenario.emit(Fact::Failed(Box::new(failure)));
    }
    let report = scenario.report();
    let failures =
        report.failures.iter().map(|failure| (failure.frame.as_ref().unwrap().line.unwrap(), failure.older_alike));
    assert_eq!(failures.collect::<Vec<_>>(), [(2, 900), (1, 0), (3, 0)]);
    assert!(report.has_alarm());

    let accepted = Overrides { patterns: vec!["/srv/exports/*".parse().unwrap()], max_open: None };
    assert!(!analyze(&scenario.ledger, &accepted).has_alarm());
}

#[test]
fn the_live_view_lists_the_pile_before_anything_has_happened() {
    let report = with_exports().0.report();
    let mut terminal = ratatui::Terminal::new(ratatui::backend::TestBackend::new(80, 24)).unwrap();
    terminal.draw(|frame| output::live::View::new(Style::default()).draw(frame, &report)).unwrap();
    let screen = terminal.backend().to_string();
    assert!(screen.contains("OLDER  900 descriptors") && screen.contains("900 of /srv/exports/"), "{screen}");
}

#[test]
fn the_caller_that_dials_for_an_empty_pool_is_blamed_only_if_it_leaves_its_response_unread() {
    let dialled = || connection("10.0.0.7:443", false, TcpState::Established);
    for (unread_bytes, expected) in [(0, 0), (100_000, 900)] {
        let (mut scenario, _) = attached_to(|_| dialled(), Duration::ZERO);
        let fd = scenario.open_as(LINE, dialled());
        let stack = scenario.stack(LINE);
        scenario.change(TableChange::Used { fd, how: Use::Checkout, stack, since: None });
        scenario.change(TableChange::Used { fd, how: Use::Request, stack, since: None });
        scenario.wait(1000);
        let descriptors = vec![DescriptorActivity { table: TableId(TARGET.into()), fd, idle: None, unread_bytes }];
        scenario.emit(Fact::Activity(Box::new(ActivitySample { descriptors, ..ActivitySample::default() })));
        assert_eq!(scenario.report().sites[0].older_alike, expected, "{unread_bytes}");
    }
}

#[test]
fn the_worker_with_the_pile_is_the_holder_although_another_has_more_that_are_new() {
    let (mut scenario, _) = with_exports();
    scenario.in_child(11, |child| {
        child.open_as(LINE, export(PILE + 1));
        child.open_as(LINE, export(PILE + 2));
    });
    assert_eq!(older_alike(&mut scenario, export(PILE)), 900);
}

#[test]
fn sockets_of_another_protocol_are_not_alike() {
    let unnamed = |protocol| {
        let socket = Socket { protocol, local: None, peer: None, accepted: false, state: None };
        Description { kind: Kind::Socket, socket: Some(Box::new(socket)), ..Description::default() }
    };
    for (protocol, expected) in [(Protocol::Unix, 900), (Protocol::Udp, 0)] {
        let (mut scenario, _) = attached_to(|_| unnamed(Protocol::Unix), Duration::ZERO);
        assert_eq!(older_alike(&mut scenario, unnamed(protocol)), expected);
    }
}

#[test]
fn a_refused_call_is_tied_to_terminals_and_to_inotify_instances() {
    for (kind, call, path) in [(Kind::Terminal, "openat", Some("/dev/ptmx")), (Kind::Inotify, "inotify_init1", None)] {
        let (mut scenario, _) = attached_to(|_| Description { kind, ..Description::default() }, Duration::ZERO);
        scenario.emit(Fact::WatchLimits { watches: 8192, instances: PILE as u64 });
        let attempt = Attempt::Acquire { resource: Resource::Descriptor, path: path.map(Into::into) };
        let failure =
            Failure { pid: TARGET, call: call.into(), errno: "EMFILE".into(), stack: None, attempt, count: 1 };
        scenario.emit(Fact::Failed(Box::new(failure)));
        let report = scenario.report();
        assert_eq!((report.failures[0].older_alike, report.has_alarm()), (900, kind == Kind::Inotify));
    }
}

#[test]
fn a_full_table_does_not_show_that_the_inotify_instances_are_used_up() {
    let mut scenario = Scenario::without_limit("server");
    scenario.emit(Fact::Process(TARGET, ProcessChange::Limit(60)));
    scenario.emit(Fact::WatchLimits { watches: 8192, instances: 128 });
    scenario.rounds(60, |scenario, _| {
        scenario.open_as(LINE, Description { kind: Kind::Inotify, ..Description::default() });
    });
    let attempt = Attempt::Acquire { resource: Resource::Descriptor, path: None };
    let failure =
        Failure { pid: TARGET, call: "inotify_init1".into(), errno: "EMFILE".into(), stack: None, attempt, count: 1 };
    scenario.emit(Fact::Failed(Box::new(failure)));
    let limits: Vec<_> =
        scenario.report().forecasts.iter().map(|forecast| (forecast.limit, forecast.reached)).collect();
    assert_eq!(limits, [(60, true), (128, false)]);
}

#[test]
fn older_children_are_workers_by_their_title_and_not_by_a_colon_in_an_argument() {
    for (command, is_shown) in [("curl -H Accept: text/html", true), ("nginx: worker process", false)] {
        let (mut scenario, _) = attached_to(|number| file(&format!("/{number}/a"), Access::Read), Duration::ZERO);
        for pid in 100..130 {
            let child = FoundProcess {
                parent: Some(TARGET),
                command: command.into(),
                started: SystemTime::UNIX_EPOCH,
                relation: Relation::Descendant,
                table: Some(TableId(pid.into())),
                is_zombie: false,
            };
            scenario.emit(Fact::Process(pid, ProcessChange::Found(Box::new(child))));
        }
        let text = output::text(&scenario.report(), &Style::default());
        assert_eq!(text.contains("30 child processes such as"), is_shown, "{text}");
    }
}
