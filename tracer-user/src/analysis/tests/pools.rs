//! Tests of which line a connection is charged to, and of the verdicts on pools.

use super::*;
use crate::analysis::analyze;
use crate::report::Site;

const DIALLER: u32 = 1;
const TIDY: u32 = 2;
const LEAKY: u32 = 3;
/// A stack from this line has only the library's frames.
const HIDDEN: u32 = 4;

/// How a line of the application reaches a connection.
#[derive(Clone, Copy, PartialEq)]
enum Through {
    Nothing,
    Client,
    Pool,
}

impl Scenario {
    fn library_stack(&mut self, line: u32, through: Through) -> Option<StackId> {
        let frame = |file: &str, line| Frame {
            file: Some(file.into()),
            line: Some(line),
            function_start: Some(line),
            language: Language::JavaScript,
            ..Frame::default()
        };
        let package = Some(Package { name: "client".into(), version: None });
        let library =
            (through != Through::Nothing).then(|| Frame { package, ..frame("client.js", 100 + through as u32) });
        let frames = library.into_iter().chain((line != HIDDEN).then(|| frame("app.js", line))).collect();
        let id = StackId(u64::from(line) * 1000 + through as u64);
        let stack = Stack { frames, complete: true, through_pool: through == Through::Pool, ..Stack::default() };
        self.emit(Fact::Stack(id, Box::new(stack)));
        Some(id)
    }

    fn dial(&mut self, line: u32, through: Through) -> Fd {
        self.dial_peer(line, through, "10.0.0.7:443")
    }

    fn dial_peer(&mut self, line: u32, through: Through, peer: &str) -> Fd {
        self.next_fd += 1;
        let fd = self.next_fd;
        let socket = |peer: Option<&str>| {
            let peer = peer.map(Text::from);
            let socket = Socket { protocol: Protocol::Tcp, local: None, peer, accepted: false, state: None };
            Arc::new(Description { kind: Kind::Socket, socket: Some(Box::new(socket)), ..Description::default() })
        };
        let stack = self.library_stack(line, through);
        self.change(TableChange::Opened { fd, description: socket(None), copy_of: None, stack });
        self.change(TableChange::Described { fd, description: socket(Some(peer)) });
        fd
    }

    fn use_as(&mut self, how: Use, fd: Fd, line: u32, through: Through) {
        let stack = self.library_stack(line, through);
        self.change(TableChange::Used { fd, how, stack, since: None });
        self.wait(1);
    }

    fn request(&mut self, fd: Fd, line: u32) {
        self.use_as(Use::Request, fd, line, Through::Client);
    }

    fn holding_sites(&self) -> Vec<Site> {
        analyze(&self.ledger, &Default::default()).sites.into_iter().filter(|site| site.counts.open > 0).collect()
    }

    /// The application's line, the verdict and the count of each site that holds something.
    fn holders(&self) -> Vec<(Option<u32>, Verdict, u64)> {
        let line = |site: &Site| site.application_frame.as_ref()?.line;
        self.holding_sites().iter().map(|site| (line(site), site.verdict, site.counts.open)).collect()
    }
}

/// Six rounds, in each of which `DIALLER` dials a connection and `then` goes on with it.
fn after_dials(through: Through, then: impl Fn(&mut Scenario, Fd)) -> Scenario {
    let mut scenario = Scenario::new();
    scenario.rounds(6, |scenario, _| {
        let fd = scenario.dial(DIALLER, through);
        then(scenario, fd);
    });
    scenario
}

#[test]
fn a_pooled_connection_is_charged_to_its_last_user_and_names_its_dialler() {
    let scenario = after_dials(Through::Pool, |scenario, fd| {
        scenario.request(fd, TIDY);
        scenario.request(fd, LEAKY);
    });
    assert_eq!(scenario.holders(), [(Some(LEAKY), Verdict::Leak, 6)]);
    let connections = &scenario.holding_sites()[0].connections;
    assert_eq!(connections.opened_by.as_ref().unwrap().line, Some(DIALLER));
    assert_eq!((connections.last_used, connections.used_by_others, connections.checkouts_seen), (6, 0, false));
}

#[test]
fn a_connection_that_code_opens_for_itself_stays_with_that_code() {
    for (through, doubted) in [(Through::Nothing, 0), (Through::Client, 6)] {
        let scenario = after_dials(through, |scenario, fd| {
            scenario.use_as(Use::Request, fd, DIALLER, through);
            scenario.use_as(Use::Request, fd, TIDY, through);
        });
        assert_eq!(scenario.holders(), [(Some(DIALLER), Verdict::Leak, 6)]);
        assert_eq!(scenario.holding_sites()[0].connections.used_by_others, doubted);
    }
}

#[test]
fn a_login_by_the_library_casts_no_doubt_once_the_owner_has_used_its_connection() {
    let scenario = after_dials(Through::Client, |scenario, fd| {
        for line in [HIDDEN, HIDDEN, HIDDEN, DIALLER] {
            scenario.request(fd, line);
        }
    });
    assert_eq!(scenario.holding_sites()[0].connections.used_by_others, 0);
}

#[test]
fn a_line_is_doubted_only_if_a_hidden_use_may_be_anothers() {
    let doubted = |uses: &[(Use, u32)]| {
        let scenario = after_dials(Through::Pool, |scenario, fd| {
            for &(how, line) in uses {
                scenario.use_as(how, fd, line, Through::Client);
            }
        });
        scenario.holding_sites()[0].connections.used_by_others == 6
    };
    assert!(!doubted(&[(Use::Request, HIDDEN), (Use::MoreData, HIDDEN)]));
    assert!(doubted(&[(Use::Request, HIDDEN), (Use::Request, HIDDEN)]));
    assert!(!doubted(&[(Use::Request, TIDY), (Use::Checkout, LEAKY), (Use::Request, HIDDEN)]));
    assert!(doubted(&[(Use::Request, TIDY), (Use::Checkout, HIDDEN)]));
    assert!(!doubted(&[(Use::Request, TIDY), (Use::Checkout, HIDDEN), (Use::Request, LEAKY)]));
}

#[test]
fn a_warm_pool_that_is_drained_is_a_leak_that_nears_no_limit() {
    let mut scenario = Scenario::new();
    let pool = scenario.open(BEFORE_TRACE, 10);
    scenario.rounds(6, |scenario, round| {
        scenario.request(pool[round], TIDY);
        scenario.request(pool[round], LEAKY);
    });
    assert_eq!(scenario.holders(), [(Some(LEAKY), Verdict::Leak, 6)]);
    assert_eq!(scenario.holding_sites()[0].connections.last_used_older, 6);
    assert!(analyze(&scenario.ledger, &Default::default()).forecasts.is_empty());
}

#[test]
fn a_line_that_takes_a_connection_and_then_writes_to_it_has_not_given_it_back() {
    let mut scenario = Scenario::new();
    let pool = scenario.open(BEFORE_TRACE, 10);
    scenario.rounds(5, |scenario, round| {
        scenario.request(pool[round], TIDY);
        scenario.use_as(Use::Checkout, pool[round], LEAKY, Through::Pool);
        scenario.request(pool[round], if round == 0 { HIDDEN } else { LEAKY });
    });
    assert_eq!(scenario.holders(), [(Some(LEAKY), Verdict::Leak, 5)]);
}

#[test]
fn a_warm_pool_that_lends_its_connections_in_turn_is_shown_but_is_no_alarm() {
    let mut scenario = Scenario::new();
    let pool = scenario.open(BEFORE_TRACE, 10);
    scenario.rounds(8, |scenario, round| scenario.request(pool[round], TIDY));
    assert_eq!(scenario.holders(), [(Some(TIDY), Verdict::Held, 8)]);
    assert!(scenario.holding_sites()[0].notable);
}

#[test]
fn a_pool_whose_load_falls_off_is_no_alarm() {
    let mut scenario = Scenario::new();
    let pool: Vec<Fd> = (0..10).map(|_| scenario.dial(DIALLER, Through::Pool)).collect();
    scenario.rounds(10, |scenario, round| {
        for &fd in &pool[round..] {
            scenario.request(fd, DIALLER);
            scenario.request(fd, TIDY);
        }
    });
    assert_eq!(scenario.holders(), [(Some(TIDY), Verdict::Steady, 10)]);
}

#[test]
fn an_older_connection_that_the_application_writes_to_itself_is_charged_to_nobody() {
    let mut scenario = Scenario::new();
    for fd in scenario.open(BEFORE_TRACE, 10) {
        scenario.use_as(Use::Request, fd, TIDY, Through::Nothing);
    }
    assert_eq!(scenario.holders(), []);
}

#[test]
fn hidden_callers_are_kept_apart_by_a_few_peers_and_many_peers_still_make_a_leak() {
    let mut scenario = Scenario::new();
    scenario.rounds(6, |scenario, round| {
        for host in 0..10 {
            scenario.dial_peer(HIDDEN, Through::Client, &format!("10.0.{round}.{host}:443"));
        }
    });
    let sites = scenario.holding_sites();
    assert_eq!(
        (sites[0].verdict, sites[0].counts.open, sites[0].connections.grouped_by_peer),
        (Verdict::Leak, 52, false)
    );
    assert_eq!(sites.iter().filter(|site| site.connections.grouped_by_peer).count(), 8);
}

/// Dials five connections, each of which is used at these many milliseconds after its dial, and returns their verdict.
fn verdict_after_uses(uses: &[u64]) -> Verdict {
    const INTERVAL: u64 = 400;
    let mut scenario = Scenario::new();
    let mut dials = Vec::new();
    for now in (0..=4 * INTERVAL + uses.last().unwrap()).step_by(INTERVAL as usize) {
        if dials.len() < 5 {
            dials.push((scenario.dial(LEAKY, Through::Client), now));
        }
        let table = TableId(TARGET.into());
        let used = dials.iter().filter(|(_, dialled)| uses.contains(&(now - dialled)));
        let descriptors = used
            .map(|&(fd, _)| DescriptorActivity { table, fd, idle: Some(Duration::ZERO), unread_bytes: 0 })
            .collect();
        scenario.emit(Fact::Activity(Box::new(ActivitySample { descriptors, ..ActivitySample::default() })));
        scenario.wait(INTERVAL);
    }
    scenario.holding_sites()[0].verdict
}

#[test]
fn a_slow_answer_is_no_lasting_use_but_a_second_one_or_a_late_heartbeat_is() {
    assert_eq!([400, 1200, 8000].map(|delay| verdict_after_uses(&[delay])), [Verdict::Leak; 3]);
    assert_eq!(verdict_after_uses(&[1200, 4000]), Verdict::Steady);
    assert_eq!(verdict_after_uses(&[30_000]), Verdict::Steady);
}

#[test]
fn a_snapshot_that_was_held_up_does_not_merge_the_uses_that_it_brings() {
    let mut scenario = Scenario::new();
    let fds: Vec<Fd> = (0..5).map(|_| scenario.dial(DIALLER, Through::Pool)).collect();
    for (round, fd) in (1..).zip(fds) {
        for line in [TIDY, LEAKY] {
            let stack = scenario.library_stack(line, Through::Client);
            let since = Some(Time::from_millis(round * ROUND_MILLISECONDS));
            scenario.change(TableChange::Used { fd, how: Use::Checkout, stack, since });
        }
    }
    scenario.wait(6 * ROUND_MILLISECONDS);
    assert_eq!(scenario.holders(), [(Some(LEAKY), Verdict::Leak, 5)]);
}

#[test]
fn a_line_whose_later_opens_only_the_hook_has_seen_is_no_draining_pool() {
    let mut scenario = Scenario::new();
    let tidy = scenario.dial(TIDY, Through::Nothing);
    scenario.rounds(5, |scenario, round| {
        scenario.dial(LEAKY, Through::Nothing);
        if round == 2 {
            scenario.close([tidy]);
        }
        let stack = scenario.library_stack(TIDY, Through::Nothing).unwrap();
        let age = Some(Duration::ZERO);
        scenario.emit(Fact::Released {
            resource: Resource::Descriptor,
            stack,
            lifetime: Duration::ZERO,
            count: 1,
            age,
        });
    });
    assert_eq!(scenario.holders(), [(Some(LEAKY), Verdict::Leak, 5)]);
}
