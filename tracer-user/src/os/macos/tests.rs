//! Tests the macOS [`System`] on answers of libproc that a C compiler has laid out from Apple's headers.

use std::collections::BTreeMap;

use super::samples::{Sample, sample};
use super::*;
use crate::event::{Ending, Kind, TcpState};

const PID: Pid = 500;

#[derive(Default)]
struct FakeKernel {
    /// The key is the flavor and the argument.
    process: BTreeMap<(i32, u64), Vec<u8>>,
    /// The key is the flavor and the descriptor. An answer without bytes stands for a revoked terminal.
    descriptors: BTreeMap<(i32, Fd), Vec<u8>>,
}

impl Kernel for FakeKernel {
    fn all_pids(&self) -> Vec<Pid> {
        vec![PID]
    }

    fn process(&self, pid: Pid, flavor: Flavor, argument: u64) -> io::Result<Vec<u8>> {
        let mut answers = self.process.range((flavor.number, argument)..=(flavor.number, u64::MAX));
        let (_, answer) = answers.next().filter(|_| pid == PID).ok_or(io::Error::from_raw_os_error(libc::EPERM))?;
        assert!(flavor.size == records::LIST_SIZE || flavor.size == answer.len());
        Ok(answer.clone())
    }

    fn descriptor(&self, _: Pid, fd: Fd, flavor: Flavor) -> io::Result<Vec<u8>> {
        match self.descriptors.get(&(flavor.number, fd)) {
            None => Err(io::Error::from_raw_os_error(libc::EBADF)),
            Some(answer) if answer.is_empty() => Err(io::Error::from_raw_os_error(libc::ENOENT)),
            Some(answer) => {
                assert_eq!(flavor.size, answer.len());
                Ok(answer.clone())
            }
        }
    }

    fn usage(&self, _: Pid) -> io::Result<Vec<u8>> {
        let Sample { flavor, bytes, .. } = sample("usage");
        assert_eq!((records::USAGE.number, records::USAGE.size), (flavor, bytes.len()));
        Ok(bytes)
    }

    fn terminal_limit(&self) -> Option<u64> {
        Some(511)
    }

    fn devices(&self) -> Vec<String> {
        ["ptmx", "tty", "ttys0", "ttysf", "ttys000", "ttys017"].map(String::from).into()
    }

    fn arguments(&self, _: Pid) -> io::Result<Vec<u8>> {
        Ok(b"\x02\0\0\0/bin/node\0\0\0node\0a b.js\0SECRET=1\0".to_vec())
    }

    fn session(&self, _: Pid) -> Option<Pid> {
        Some(7)
    }

    fn is_allowed(&self, mask: u32) -> bool {
        mask == 0x20
    }

    fn sleep_time(&self) -> [u64; 2] {
        [1_770_000_000, 0]
    }
}

/// Returns a system with one process, of which libproc gives the named samples.
fn mac(names: &[&str]) -> MacOs<FakeKernel> {
    let answers = names.iter().map(|name| sample(name)).map(|sample| ((sample.flavor, 1), sample.bytes));
    MacOs { kernel: FakeKernel { process: answers.collect(), ..FakeKernel::default() }, is_intel: false }
}

/// Returns a system whose process has the named samples as its descriptors, from 0 on.
fn mac_with_descriptors(names: &[&str]) -> MacOs<FakeKernel> {
    let mut system = mac(&["running", "task"]);
    let Sample { flavor: list_flavor, bytes: first_entry, .. } = sample("list_entry");
    let mut list = Vec::new();
    for (fd, name) in (0..).zip(names) {
        let Sample { flavor, kind, bytes } = sample(name);
        list.extend([Fd::to_le_bytes(fd), kind.to_le_bytes()].as_flattened());
        system.kernel.descriptors.insert((flavor, fd), bytes);
    }
    assert_eq!(records::descriptor_numbers(&first_entry), [(3, 7)], "a list has the layout that is composed here");
    system.kernel.process.insert((list_flavor, 0), list);
    system
}

#[test]
fn a_process_is_described_without_its_environment() {
    let system = mac(&["running", "short_info"]);
    let status = system.status(PID).unwrap();
    assert_eq!((status.parent, status.group, status.session, status.start_time), (1, 5, 7, 100_002));
    assert_eq!(system.command(PID), Some("node a b.js".into()));
    assert_eq!(system.identity(PID), Identity { uid: 501, gid: 20 });
    assert_eq!(system.program(PID), Some("node".into()));
    assert_eq!(mac(&["exiting"]).status(PID).unwrap().state, RunState::Exiting);
    assert!(system.allows_dtrace() && system.has_slept());
}

#[test]
fn memory_is_the_footprint_and_not_the_resident_size() {
    assert_eq!(mac(&["running"]).resident_bytes(PID), Some(6_000_000));
}

#[test]
fn the_terminals_in_use_are_counted_against_the_machines_limit() {
    let limits = mac(&[]).limits();
    assert!(matches!(limits[..], [Fact::SpawnCeiling(10_240), Fact::Terminals(Terminals { limit: 511, in_use: 2 })]));
}

#[test]
fn a_zombie_and_another_users_process_are_not_mistaken_for_a_missing_one() {
    let zombie = mac(&["zombie"]);
    assert_eq!(zombie.status(PID).unwrap().state, RunState::Zombie(Ending::Signal("SIGKILL".into())));
    assert!(zombie.resolve_target(PID).unwrap_err().to_string().contains("`-p 1`"));
    assert!(zombie.resolve_target(PID + 1).unwrap_err().to_string().contains("no process"));

    let foreign = mac(&["short_info"]);
    let status = foreign.status(PID).unwrap();
    assert_eq!((status.parent, status.group, &*status.name, status.state), (1, 5, "sshd", RunState::Running));
    assert_eq!(foreign.resolve_target(PID).unwrap(), PID);
    assert_eq!(foreign.descriptors(PID, &Listing::new()).unwrap_err().kind(), io::ErrorKind::PermissionDenied);
}

#[test]
fn each_kind_of_descriptor_is_described() {
    let expected = [
        ("file", "file /w/a.txt"),
        ("deleted_file", "file /w/deleted"),
        ("directory", "directory /w"),
        ("terminal", "terminal /dev/ptmx"),
        ("pipe_end", "pipe pipe"),
        ("queue", "kqueue kqueue"),
        ("listener", "socket tcp on port 8080"),
        ("accepted", "socket tcp from 10.0.0.2 on port 8080"),
        ("dialled", "socket tcp to [::1]:443"),
        ("datagrams", "socket udp on port 5353"),
        ("local_client", "socket unix to /run/db.sock"),
        ("local_server", "socket unix on /run/app.sock"),
        ("shared_memory", "other shm:cache"),
        ("semaphore", "other sem:lock"),
    ];
    let listing = mac_with_descriptors(&expected.map(|(name, _)| name)).descriptors(PID, &Listing::new()).unwrap();
    let shown: Vec<_> = listing.values().map(|open| format!("{} {}", open.kind.name(), open.shared_target())).collect();
    assert_eq!(shown, expected.map(|(_, shown)| shown));
    assert_eq!((listing[&0].inode, listing[&0].deleted_bytes, listing[&1].deleted_bytes), (Some(77), None, Some(50)));
    assert_eq!((listing[&0].access, listing[&4].inode), (Some(crate::event::Access::Read), Some(8)));
    assert_eq!(listing[&7].socket.as_ref().unwrap().state, Some(TcpState::CloseWait));
}

#[test]
fn a_revoked_terminal_is_listed_and_a_closed_descriptor_is_not() {
    let mut system = mac_with_descriptors(&["terminal", "terminal"]);
    system.kernel.descriptors.pop_last();
    system.kernel.descriptors.values_mut().for_each(Vec::clear);
    let listing = system.descriptors(PID, &Listing::new()).unwrap();
    assert_eq!(listing.iter().map(|(&fd, open)| (fd, open.kind)).collect::<Vec<_>>(), [(0, Kind::Unknown)]);
}

#[test]
fn offsets_queues_and_processor_time_are_read() {
    let system = mac_with_descriptors(&["deleted_file", "accepted"]);
    let read = |fd, kind, inode| {
        let description = &Description { kind, inode: Some(inode), ..Description::default() };
        system.readings(&[OpenDescriptor { pid: PID, fd, description }])[0]
    };
    assert_eq!(read(0, Kind::File, 77), Some(Reading::File { offset: 512, deleted_bytes: Some(50) }));
    let state = Some(TcpState::CloseWait);
    assert_eq!(read(1, Kind::Socket, 9), Some(Reading::Socket { state, unread_bytes: 256, traffic: None }));
    assert_eq!([read(0, Kind::File, 78), read(1, Kind::Socket, 8), read(2, Kind::File, 77)], [None; 3]);
    assert_eq!(system.processor_time(PID), Some(Duration::from_micros(1)));
}

#[test]
fn only_executable_files_and_the_shared_cache_are_regions() {
    let mut system = mac(&["running"]);
    for (name, start) in [("code", 0x100), ("data", 0x200), ("more_code", 0x400)] {
        let Sample { flavor, bytes, .. } = sample(name);
        system.kernel.process.insert((flavor, start), bytes);
    }
    let regions = system.executable_regions(PID).unwrap();
    let starts: Vec<_> = regions.iter().map(|region| (region.addresses.start, region.file.clone())).collect();
    let file = Some(("/a".into(), 3));
    assert_eq!(starts, [(0x1_8000_0000, None), (0x100, file.clone()), (0x400, file)]);
}

#[test]
fn no_answer_however_garbled_is_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut described = 0;
    for _ in 0..20_000 {
        let bytes: Vec<u8> = (0..random.usize(..1400)).map(|_| random.choice([0, 0, 1, 2, 3, 255]).unwrap()).collect();
        let _ = (records::command(&bytes), records::descriptor_numbers(&bytes));
        let record = Record(bytes);
        let _ = (records::status(&record, 0), records::short_status(&record, 0), records::region(&record));
        described += usize::from(records::description(random.u32(1..5), &record).is_some());
    }
    assert!((1000..19_000).contains(&described), "both whole and short records were tried");
}
