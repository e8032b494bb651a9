//! Decodes libproc's structs. The offsets are those of bsd/sys/proc_info.h, and the same on arm64 and x86-64.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use crate::event::{Access, Description, Ending, Fd, Kind, Pid, Protocol, Socket, TcpState, Text};
use crate::os::sockets::internet;
use crate::os::system::{MAX_COMMAND_BYTES, RunState, Status};
use crate::os::{Identity, Reading, Region, ending, macos_signal_name};

/// One kind of query, which libproc calls a flavor, and the size of its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flavor {
    pub number: i32,
    pub size: usize,
}

/// This stands for the size of an answer that is a list of any length.
pub const LIST_SIZE: usize = 0;

pub const LIST_DESCRIPTORS: Flavor = Flavor { number: 1, size: LIST_SIZE };
pub const BSD_INFO: Flavor = Flavor { number: 3, size: 136 };
pub const TASK_INFO: Flavor = Flavor { number: 4, size: 96 };
pub const SHORT_BSD_INFO: Flavor = Flavor { number: 13, size: 64 };
/// This is the private `PROC_PIDREGIONPATHINFO2`. The public flavor would walk every page of the heap.
pub const NEXT_FILE_REGION: Flavor = Flavor { number: 22, size: 1272 };
/// This is `RUSAGE_INFO_V0`.
pub const USAGE: Flavor = Flavor { number: 0, size: 96 };

const MAXPATHLEN: usize = 1024;

// These are the types of descriptor, `PROX_FDTYPE_*`.
const VNODE: u32 = 1;
const SOCKET: u32 = 2;
const SHARED_MEMORY: u32 = 3;
const SEMAPHORE: u32 = 4;
const KQUEUE: u32 = 5;
const PIPE: u32 = 6;
const FSEVENTS: u32 = 7;

/// The bytes of one of libproc's structs. A field that lies beyond their end reads as `None`.
pub struct Record(pub Vec<u8>);

impl Record {
    fn array<const LENGTH: usize>(&self, offset: usize) -> Option<[u8; LENGTH]> {
        self.0.get(offset..)?.first_chunk().copied()
    }

    fn u16(&self, offset: usize) -> Option<u16> {
        self.array(offset).map(u16::from_le_bytes)
    }

    fn u32(&self, offset: usize) -> Option<u32> {
        self.array(offset).map(u32::from_le_bytes)
    }

    fn u64(&self, offset: usize) -> Option<u64> {
        self.array(offset).map(u64::from_le_bytes)
    }

    fn string(&self, offset: usize, capacity: usize) -> Option<&[u8]> {
        self.0.get(offset..offset + capacity)?.split(|&byte| byte == 0).next()
    }

    fn text(&self, offset: usize, capacity: usize) -> Option<Text> {
        self.string(offset, capacity).map(Text::from_bytes)
    }
}

fn state(state: u32, flags: u32, ending: Ending) -> RunState {
    const SZOMB: u32 = 5;
    const PROC_FLAG_INEXIT: u32 = 4;
    match state {
        SZOMB => RunState::Zombie(ending),
        _ if flags & PROC_FLAG_INEXIT != 0 => RunState::Exiting,
        _ => RunState::Running,
    }
}

/// Decodes `proc_bsdinfo`.
pub fn status(record: &Record, session: Pid) -> Option<Status> {
    let start = Duration::from_secs(record.u64(120)?).checked_add(Duration::from_micros(record.u64(128)?))?;
    Some(Status {
        parent: record.u32(16)?,
        group: record.u32(100)?,
        session,
        start_time: start.as_millis() as u64,
        started: SystemTime::UNIX_EPOCH.checked_add(start)?,
        name: record.text(48, 16)?,
        state: state(record.u32(4)?, record.u32(0)?, ending(record.u16(8)?.into(), macos_signal_name)),
    })
}

/// Decodes `proc_bsdshortinfo`, which has no start time.
pub fn short_status(record: &Record, session: Pid) -> Option<Status> {
    Some(Status {
        parent: record.u32(4)?,
        group: record.u32(8)?,
        session,
        start_time: 0,
        started: SystemTime::now(),
        name: record.text(16, 16)?,
        state: state(record.u32(12)?, record.u32(32)?, Ending::Unknown),
    })
}

/// Decodes `proc_bsdshortinfo`.
pub fn identity(record: &Record) -> Option<Identity> {
    Some(Identity { uid: record.u32(36)?, gid: record.u32(40)? })
}

/// Decodes `rusage_info_v0`.
pub fn footprint(record: &Record) -> Option<u64> {
    record.u64(72)
}

/// Decodes `proc_taskinfo` into the sum of the user and the system time.
pub fn processor_ticks(record: &Record) -> Option<u64> {
    record.u64(16)?.checked_add(record.u64(24)?)
}

/// `KERN_PROCARGS2` gives a count, the program's path, padding, the arguments, and then the environment.
pub fn command(bytes: &[u8]) -> Option<Text> {
    let (count, rest) = bytes.split_first_chunk()?;
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut arguments = words.take(u32::from_le_bytes(*count) as usize).collect::<Vec<_>>().join(&0);
    arguments.truncate(MAX_COMMAND_BYTES);
    Some(Text::from_arguments(&arguments)).filter(|command| !command.is_empty())
}

/// Decodes a list of `proc_fdinfo` into the number and the type of each descriptor.
pub fn descriptor_numbers(bytes: &[u8]) -> Vec<(Fd, u32)> {
    let entry = |entry: &[u8; 8]| (u64::from_le_bytes(*entry) as Fd, (u64::from_le_bytes(*entry) >> 32) as u32);
    bytes.as_chunks().0.iter().map(entry).collect()
}

/// Returns the query that describes a descriptor of this type, or `None` if its type says all that is needed.
pub fn flavor_for(kind: u32) -> Option<Flavor> {
    let (number, size) = match kind {
        VNODE => (2, 1200),
        SOCKET => (3, 792),
        SEMAPHORE => (4, 1184),
        SHARED_MEMORY => (5, 1192),
        PIPE => (6, 184),
        _ => return None,
    };
    Some(Flavor { number, size })
}

/// Decodes the answer to the query that [`flavor_for`] gives.
pub fn description(kind: u32, record: &Record) -> Option<Description> {
    let other = |name: String| Description { kind: Kind::Other, path: name.into(), ..Description::default() };
    // Pipes and sockets have no inode here. Their handle, a hash of their kernel address, identifies them instead.
    let with_handle = |kind| Some(Description { kind, inode: Some(record.u64(160)?), ..Description::default() });
    Some(match kind {
        VNODE => vnode(record)?,
        SOCKET => Description { socket: Some(Box::new(socket(record)?)), ..with_handle(Kind::Socket)? },
        PIPE => with_handle(Kind::Pipe)?,
        KQUEUE => Description { kind: Kind::Kqueue, ..Description::default() },
        SHARED_MEMORY => other(format!("shm:{}", record.text(168, MAXPATHLEN)?)),
        SEMAPHORE => other(format!("sem:{}", record.text(160, MAXPATHLEN)?)),
        FSEVENTS => other("fsevents".into()),
        _ => other(format!("type {kind}")),
    })
}

/// Returns the query that [`reading`] needs for a descriptor of this kind.
pub fn flavor_for_reading(kind: Kind) -> Option<Flavor> {
    flavor_for(if kind == Kind::Socket { SOCKET } else { VNODE })
}

/// Decodes a file's offset or a socket's queue, unless the record is of something other than `expected`.
/// libproc has no counters of a socket's traffic.
pub fn reading(record: &Record, expected: &Description) -> Option<Reading> {
    let is_socket = expected.kind == Kind::Socket;
    let found =
        description(if is_socket { SOCKET } else { VNODE }, record).filter(|found| found.inode == expected.inode)?;
    Some(match found.socket {
        Some(socket) => Reading::Socket { state: socket.state, unread_bytes: record.u32(208)?.into(), traffic: None },
        None => Reading::File { offset: record.u64(8)?, deleted_bytes: found.deleted_bytes },
    })
}

/// Decodes `vnode_fdinfowithpath`.
fn vnode(record: &Record) -> Option<Description> {
    let path = record.text(176, MAXPATHLEN)?;
    let kind = Kind::of_mode(record.u16(28)?.into(), &path);
    // The two lowest flags are `FREAD` and `FWRITE`.
    let access = [None, Some(Access::Read), Some(Access::Write), Some(Access::ReadWrite)][record.u32(0)? as usize & 3];
    let is_file = kind == Kind::File;
    Some(Description {
        kind,
        path,
        inode: Some(record.u64(32)?),
        access: access.filter(|_| is_file),
        deleted_bytes: record.u64(112).filter(|_| is_file && record.u16(30) == Some(0)),
        ..Description::default()
    })
}

/// Decodes `socket_fdinfo`.
fn socket(record: &Record) -> Option<Socket> {
    const SOCKINFO_IN: u32 = 1;
    const SOCKINFO_TCP: u32 = 2;
    const SOCKINFO_UN: u32 = 3;
    const SOCK_DGRAM: u32 = 2;
    const INI_IPV4: u8 = 1;
    let path = |offset| record.text(offset, 104).filter(|path| !path.is_empty());
    let (protocol, state) = match record.u32(256)? {
        SOCKINFO_TCP => (Protocol::Tcp, Some(tcp_state(record.u32(344)?))),
        SOCKINFO_IN if record.u32(176)? == SOCK_DGRAM => (Protocol::Udp, None),
        SOCKINFO_UN => {
            return Some(Socket {
                protocol: Protocol::Unix,
                local: path(282),
                peer: path(537),
                accepted: false,
                state: None,
            });
        }
        _ => return Some(Socket { protocol: Protocol::Other, local: None, peer: None, accepted: false, state: None }),
    };
    let is_v4 = record.array::<1>(288)?[0] & INI_IPV4 != 0;
    let host = if is_v4 { IpAddr::from(record.array::<4>(308)?) } else { IpAddr::from(record.array::<16>(296)?) };
    let port = |offset| record.array(offset).map(u16::from_be_bytes);
    // `mark_accepted` decides this once all the sockets of the process are known.
    let accepted = false;
    Some(internet(protocol, port(268)?, SocketAddr::new(host, port(264)?), accepted, state))
}

/// Converts one of the states `TSI_S_*`.
fn tcp_state(number: u32) -> TcpState {
    match number {
        0 => TcpState::Unconnected,
        1 => TcpState::Listen,
        2 | 3 => TcpState::Connecting,
        4 => TcpState::Established,
        5 => TcpState::CloseWait,
        _ => TcpState::Closing,
    }
}

/// Marks each connection on a port that the process listens on as accepted, since its peer made it.
pub fn mark_accepted<'a>(sockets: impl Iterator<Item = &'a mut Socket>) {
    let tcp = sockets.filter(|socket| socket.protocol == Protocol::Tcp);
    let (listeners, others): (Vec<_>, Vec<_>) = tcp.partition(|socket| socket.state == Some(TcpState::Listen));
    let ports: BTreeSet<_> = listeners.iter().map(|listener| &listener.local).collect();
    for socket in others {
        socket.accepted = ports.contains(&socket.local);
    }
}

/// Decodes `proc_regionwithpathinfo` into the region and whether it is executable.
pub fn region(record: &Record) -> Option<(Region, bool)> {
    const VM_PROT_EXECUTE: u32 = 4;
    let start = record.u64(80)?;
    let path = OsStr::from_bytes(record.string(248, MAXPATHLEN)?).into();
    let region = Region { addresses: start..start.checked_add(record.u64(88)?)?, file: Some((path, record.u64(104)?)) };
    Some((region, record.u32(0)? & VM_PROT_EXECUTE != 0))
}
