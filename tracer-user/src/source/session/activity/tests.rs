//! Tests of what the sampler makes of a fake system's readings, in virtual time.

use super::*;
use crate::event::{Description, Fd, Kind, ProcessChange, Protocol, Socket, TableChange, TableId, TcpState};
use crate::os::fake::{FakeProcess, FakeSystem};
use crate::os::{Reading, Traffic};

const PARENT: Pid = 10;
const CHILD: Pid = 11;
const TABLE: TableId = TableId(1);

struct Trace {
    system: Arc<FakeSystem>,
    sampler: ActivitySampler,
    live: LiveProcesses,
    now: Time,
    shutdown: Option<Time>,
}

fn socket(protocol: Protocol, inode: u64) -> Description {
    let state = (protocol == Protocol::Tcp).then_some(TcpState::Established);
    let socket = Some(Box::new(Socket { protocol, local: None, peer: None, accepted: false, state }));
    Description { kind: Kind::Socket, inode: Some(inode), socket, ..Description::default() }
}

/// A connection on which data last left 300 ms ago, and last arrived 100 ms ago.
fn tcp(written_bytes: u64, read_bytes: u64, unread_bytes: u64) -> Reading {
    let [since_sent, since_received] = [300, 100].map(Duration::from_millis);
    let traffic = Some(Traffic { written_bytes, read_bytes, since_sent, since_received });
    Reading::Socket { state: Some(TcpState::Established), unread_bytes, traffic }
}

impl Trace {
    fn new() -> Self {
        let system = Arc::new(FakeSystem::default());
        let sampler =
            ActivitySampler::new(system.clone(), Clock::since(std::time::SystemTime::now()), Time::ZERO, true);
        let mut trace = Self { system, sampler, live: LiveProcesses::default(), now: Time::ZERO, shutdown: None };
        trace.spawn(PARENT, 1, TABLE);
        trace
    }

    fn deliver(&mut self, fact: Fact) {
        let event = Event { at: self.now, fact };
        self.live.update(&event);
        self.sampler.update(&event);
    }

    fn spawn(&mut self, pid: Pid, parent: Pid, table: TableId) {
        self.system.put(pid, FakeProcess::new(parent, "any"));
        let spawned = ProcessChange::Spawned { spawner: parent, parent, table, stack: None, command: None };
        self.deliver(Fact::Process(pid, spawned));
    }

    fn open(&mut self, fd: Fd, description: Description, copy_of: Option<Fd>) {
        let opened = TableChange::Opened { fd, description: description.into(), copy_of, stack: None };
        self.deliver(Fact::Table(TABLE, opened));
    }

    /// Looks a second later, when the descriptors of each process give `readings`.
    fn hold_look(&mut self, readings: &[(Fd, Reading)]) {
        self.now += Duration::from_secs(1);
        for pid in [PARENT, CHILD] {
            self.system.with(pid, |process| process.readings = readings.iter().copied().collect());
        }
        let sample = self.sampler.sample(&self.live, self.now, self.shutdown);
        self.sampler.held_back.push(sample);
    }

    /// Delivers the sample that is held back, and words what it has found.
    fn findings(&mut self) -> Vec<String> {
        let mut findings = Vec::new();
        for Event { fact, .. } in self.sampler.take_ready(Time::MAX, None) {
            match &fact {
                Fact::Activity(sample) => {
                    let descriptors = sample.descriptors.iter();
                    findings.extend(descriptors.map(|one| format!("{} {:?} {}", one.fd, one.idle, one.unread_bytes)));
                    findings.extend(sample.busy_processes.iter().map(|pid| format!("busy {pid}")));
                }
                Fact::Table(_, TableChange::Described { fd, description }) => {
                    let state = description.socket.as_ref().and_then(|socket| socket.state);
                    findings.push(format!("{fd} is {state:?} {:?}", description.deleted_bytes));
                }
                _ => unreachable!(),
            }
            self.deliver(fact);
        }
        findings
    }

    fn sample(&mut self, readings: &[(Fd, Reading)]) -> String {
        self.hold_look(readings);
        self.findings().join(", ")
    }

    /// The busy processes of a sample.
    fn busy(&mut self, readings: &[(Fd, Reading)]) -> String {
        self.sample(readings)
            .split(", ")
            .filter_map(|finding| finding.strip_prefix("busy "))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The findings of a sample that are about descriptors.
    fn uses(&mut self, readings: &[(Fd, Reading)]) -> String {
        self.sample(readings).split(", ").filter(|finding| !finding.starts_with("busy")).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn only_what_the_program_sends_or_reads_is_a_use_and_only_changes_are_sent() {
    let mut trace = Trace::new();
    trace.open(3, socket(Protocol::Tcp, 30), None);
    assert_eq!(trace.uses(&[(3, tcp(0, 0, 0))]), "3 None 0");
    assert_eq!(trace.uses(&[(3, tcp(0, 0, 0))]), "");
    assert_eq!(trace.uses(&[(3, tcp(5, 0, 0))]), "3 Some(300ms) 0");
    assert_eq!(trace.uses(&[(3, tcp(5, 0, 90))]), "3 Some(1.3s) 90");
    assert_eq!(trace.uses(&[(3, tcp(5, 90, 0))]), "3 Some(100ms) 0");
}

#[test]
fn a_queue_without_counters_is_unread_only_if_it_stays() {
    let mut trace = Trace::new();
    trace.open(3, socket(Protocol::Unix, 30), None);
    let uses = [0, 9, 0, 9, 9, 9]
        .map(|unread_bytes| trace.uses(&[(3, Reading::Socket { state: None, unread_bytes, traffic: None })]));
    assert_eq!(uses, ["", "", "", "", "3 None 9", ""]);
}

#[test]
fn a_file_is_used_when_its_offset_moves_and_its_deleted_size_is_kept_current() {
    let mut trace = Trace::new();
    trace.open(3, Description { kind: Kind::File, ..Description::default() }, None);
    let mut sample = |offset, deleted_bytes| trace.uses(&[(3, Reading::File { offset, deleted_bytes })]);
    let findings = [sample(50, None), sample(60, None), sample(60, Some(7)), sample(60, Some(7))];
    assert_eq!(findings, ["", "3 Some(0ns) 0", "3 is None Some(7)", ""]);
}

#[test]
fn leaked_copies_of_a_busy_socket_are_not_in_use() {
    let mut trace = Trace::new();
    for fd in 3..7 {
        trace.open(fd, socket(Protocol::Tcp, 30), (fd > 3).then_some(3));
    }
    let readings = [3, 4, 5, 6].map(|fd| (fd, tcp(5, 0, 0)));
    assert_eq!(trace.uses(&readings), "3 Some(300ms) 0, 4 Some(300ms) 0, 5 None 0, 6 None 0");
}

#[test]
fn a_look_says_nothing_about_the_next_descriptor_with_the_same_number() {
    for (is_reused, expected) in [(false, vec!["3 is Some(CloseWait) None"]), (true, vec![])] {
        let mut trace = Trace::new();
        trace.open(3, socket(Protocol::Tcp, 30), None);
        trace.hold_look(&[(3, Reading::Socket { state: Some(TcpState::CloseWait), unread_bytes: 0, traffic: None })]);
        if is_reused {
            trace.open(3, socket(Protocol::Tcp, 31), None);
        }
        assert_eq!(trace.findings(), expected);
    }
}

#[test]
fn a_goodbye_after_the_end_does_not_make_a_forgotten_connection_busy() {
    let mut trace = Trace::new();
    trace.open(3, socket(Protocol::Tcp, 30), None);
    trace.open(4, socket(Protocol::Tcp, 40), None);
    trace.sample(&[(3, tcp(0, 0, 0)), (4, tcp(5, 0, 0))]);
    trace.shutdown = Some(trace.now);
    assert_eq!(trace.uses(&[(3, tcp(9, 0, 0)), (4, tcp(9, 0, 0))]), "4 Some(300ms) 0");
}

#[test]
fn a_child_is_busy_through_an_inherited_socket_only_once_its_parent_has_let_go() {
    let mut trace = Trace::new();
    trace.open(3, socket(Protocol::Tcp, 30), None);
    trace.deliver(Fact::Table(TableId(2), TableChange::Inherited { from: TABLE }));
    trace.spawn(CHILD, PARENT, TableId(2));
    assert_eq!([1, 2].map(|written| trace.busy(&[(3, tcp(written, 0, 0))])), ["", ""]);
    trace.deliver(Fact::Table(TABLE, TableChange::Closed { first: 3, last: 3, stack: None }));
    assert_eq!(trace.busy(&[(3, tcp(3, 0, 0))]), "10 11");
}

#[test]
fn neither_an_idle_timer_nor_one_garbage_collection_is_work() {
    let mut trace = Trace::new();
    let busy = [0, 300, 300, 20_000, 5_000, 300, 2_000, 300].map(|microseconds| {
        trace.system.with(PARENT, |process| process.processor_time += Duration::from_micros(microseconds));
        trace.busy(&[])
    });
    assert_eq!(busy, ["", "", "", "", "", "", "10", ""]);
}

#[test]
fn a_process_with_a_client_on_a_unix_socket_needs_little_time_to_be_busy() {
    for (accepted, expected) in [(true, "10"), (false, "")] {
        let mut trace = Trace::new();
        let mut connection = socket(Protocol::Unix, 30);
        connection.socket.as_mut().unwrap().accepted = accepted;
        trace.open(3, connection, None);
        let busy = [100; 4].map(|microseconds| {
            trace.system.with(PARENT, |process| process.processor_time += Duration::from_micros(microseconds));
            trace.busy(&[(3, Reading::Socket { state: None, unread_bytes: 0, traffic: None })])
        });
        assert_eq!(busy[3], expected);
    }
}
