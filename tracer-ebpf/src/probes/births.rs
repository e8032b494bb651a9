//! Which calls make descriptors, and where each leaves their numbers.

use fdtrace_ebpf::settings::Role;
use fdtrace_ebpf::wire::Kind;

use crate::call::Call;
use crate::file::{self, NOT_A_COPY};
use crate::kernel::{read_user, repeat};
use crate::maps::opaque;
use crate::record::{MOST_BIRTHS, Record};

const SOL_SOCKET: u32 = 1;
const SO_PEERPIDFD: u32 = 77;
const CLONE_PIDFD: u64 = 0x1000;
/// `sizeof(struct mmsghdr)`.
const MESSAGE_SIZE: u64 = 64;

/// Whether a call that has other uses too was asked for a descriptor this time.
#[inline(always)]
pub fn is_asked_for(role: Role, call: Call) -> bool {
    let [first, second, third] = [call.argument::<0>(), call.argument::<1>(), call.argument::<2>()].map(|it| it as u32);
    match role {
        // F_DUPFD, F_DUPFD_CLOEXEC
        Role::Fcntl => matches!(second, 0 | 1030),
        Role::Ioctl => ioctl_returns_descriptor(second),
        Role::DupOnto => first != second,
        Role::Signalfd => first as i32 == -1,
        Role::Bpf => first < 64 && BPF_COMMANDS >> first & 1 != 0,
        // SECCOMP_SET_MODE_FILTER with SECCOMP_FILTER_FLAG_NEW_LISTENER
        Role::Seccomp => first == 1 && second & 8 != 0,
        // With flags it returns a version.
        Role::Landlock => third == 0,
        Role::Getsockopt => second == SOL_SOCKET && third == SO_PEERPIDFD,
        _ => true,
    }
}

/// Bits for the values of `enum bpf_cmd` that return a descriptor.
const BPF_COMMANDS: u64 = {
    let (commands, mut bits, mut index) = ([0, 5, 7, 13, 14, 17, 18, 19, 28, 30, 32, 33, 36], 0, 0);
    while index < commands.len() {
        bits |= 1 << commands[index];
        index += 1;
    }
    bits
};

#[inline(always)]
fn ioctl_returns_descriptor(request: u32) -> bool {
    matches!(
        request,
        0x5441 // TIOCGPTPEER
        | 0x894C // SIOCGSKNS
        | 0xAA00 // USERFAULTFD_IOC_NEW
        | 0xAE01 | 0xAE41 // KVM_CREATE_VM, KVM_CREATE_VCPU
        | 0xB701 | 0xB702 // NS_GET_USERNS, NS_GET_PARENT
        | 0xFF01..=0xFF0A // PIDFD_GET_*_NAMESPACE
    )
}

/// Notes in the record the descriptors that a successful call has made.
#[inline(always)]
pub fn collect(record: &mut Record, role: Role, call: Call, result: i64) {
    record.loops.birth_count = 0;
    match role {
        Role::Pipe => note_pair(record, call.argument::<0>()),
        Role::Socketpair => note_pair(record, call.argument::<3>()),
        Role::Getsockopt => note(record, read_user(call.argument::<3>())),
        Role::Recvmsg => note_received(record, call.argument::<1>(), 1),
        Role::Recvmmsg => note_received(record, call.argument::<1>(), result as u32),
        Role::Fork => {}
        // The child returns from these too, with 0.
        Role::Clone => {
            if result > 0 && call.argument::<0>() & CLONE_PIDFD != 0 {
                note(record, read_user(call.argument::<2>()));
            }
        }
        Role::Clone3 => {
            let [flags, pidfd]: [u64; 2] = read_user(call.argument::<0>());
            if result > 0 && flags & CLONE_PIDFD != 0 {
                note(record, read_user(pidfd));
            }
        }
        Role::UringSetup => {
            const IORING_SETUP_REGISTERED_FD_ONLY: u32 = 1 << 15;
            if read_user::<u32>(call.argument::<1>() + 8) & IORING_SETUP_REGISTERED_FD_ONLY == 0 {
                note(record, result as i32);
            }
        }
        _ => note(record, result as i32),
    }
}

#[inline(always)]
pub fn copied_from(role: Role, call: Call) -> i32 {
    if matches!(role, Role::Dup | Role::DupOnto | Role::Fcntl) { call.argument::<0>() as i32 } else { NOT_A_COPY }
}

/// Sends the descriptors that were noted.
#[inline(always)]
pub fn send(record: &mut Record, copy_of: i32, request: u64) {
    repeat(record.loops.birth_count as u32, move |index| {
        let fd = record.loops.births[opaque(&index) as usize % MOST_BIRTHS];
        file::send(record, Kind::Opened, fd, copy_of, request);
        true
    });
}

#[inline(always)]
pub fn note(record: &mut Record, fd: i32) {
    if let Some(slot) = record.loops.births.get_mut(opaque(&record.loops.birth_count) as usize) {
        *slot = fd;
        record.loops.birth_count += 1;
    }
}

#[inline(always)]
pub fn note_pair(record: &mut Record, address: u64) {
    let [first, second]: [i32; 2] = read_user(address);
    note(record, first);
    note(record, second);
}

/// Walks the control messages of `count` headers.
#[inline(never)]
fn note_received(record: &mut Record, messages: u64, count: u32) {
    const CONTROL_OFFSET: u64 = 32;
    const MOST_CONTROL_MESSAGES: u32 = 32;
    repeat(count, move |index| {
        let [control, length]: [u64; 2] = read_user(messages + u64::from(index) * MESSAGE_SIZE + CONTROL_OFFSET);
        if length != 0 {
            (record.loops.cursor, record.loops.end) = (control, control + length);
            repeat(MOST_CONTROL_MESSAGES, |_| note_next_control_message(record));
        }
        true
    });
}

#[inline(always)]
fn note_next_control_message(record: &mut Record) -> bool {
    const HEADER: u64 = 16;
    const SCM_RIGHTS: u32 = 1;
    const SCM_PIDFD: u32 = 4;
    let start = record.loops.cursor;
    let length: u64 = read_user(start);
    if length < HEADER || length > record.loops.end - start {
        return false;
    }
    let [level, kind]: [u32; 2] = read_user(start + 8);
    if level == SOL_SOCKET && matches!(kind, SCM_RIGHTS | SCM_PIDFD) {
        repeat(((length - HEADER) / 4).min(MOST_BIRTHS as u64) as u32, |index| {
            note(record, read_user(record.loops.cursor + HEADER + u64::from(index) * 4));
            true
        });
    }
    record.loops.cursor += (length + 7) & !7;
    record.loops.cursor < record.loops.end
}
