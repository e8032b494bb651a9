//! Go: the bounds of a goroutine's stack, the goroutine behind a call of C, and what `net/http` hands over.

use fdtrace_ebpf::settings::hook;
use fdtrace_ebpf::wire::Kind;

use crate::call::Call;
use crate::kernel::{read_user, repeat};
use crate::record::{MOST_NOTES, Record};
use crate::task::Task;

/// How much of the stack at `sp` is used, if it is a goroutine's, or else 0.
///
/// A Go program can leak before the loader has heard of it, so this needs no entry in `RUNTIMES`:
/// a `g` starts with the bounds of its stack, whose size is a power of two.
#[inline(always)]
pub fn used_bytes(sp: u64) -> u64 {
    const SMALLEST_STACK: u64 = 2048;
    let [low, high]: [u64; 2] = read_user(Call::current().goroutine());
    let size = high.wrapping_sub(low);
    if size >= SMALLEST_STACK && size & (size - 1) == 0 && sp.wrapping_sub(low) < size { high - sp } else { 0 }
}

/// C code runs on the thread's own stack. This notes the return addresses of the goroutine that waits for it.
#[inline(never)]
pub fn note_callers(record: &mut Record) {
    /// In a `g`.
    const THREAD: u64 = 48;
    /// `m.curg` and `g.sched.bp`. Up to Go 1.24 each comes a word later.
    const CURRENT: u64 = 184;
    const SAVED_FRAME_POINTER: u64 = 96;
    let slot = i64::from(record.loops.runtime[1] as i32);
    let running: u64 = read_user(Task::current_thread_pointer().wrapping_add_signed(slot));
    let thread: u64 = read_user(running.wrapping_add(THREAD));
    let [newer, older]: [u64; 2] = read_user(thread.wrapping_add(CURRENT));
    if slot == 0 || thread == 0 || running == newer || running == older {
        return;
    }
    let is_own = |goroutine: u64| read_user::<u64>(goroutine.wrapping_add(THREAD)) == thread;
    let saved = match (is_own(newer), is_own(older)) {
        (true, _) => newer + SAVED_FRAME_POINTER,
        (_, true) => older + SAVED_FRAME_POINTER + 8,
        _ => return,
    };
    record.loops.frame_pointer = read_user(saved);
    repeat(4 * MOST_NOTES as u32, |_| {
        let [caller, address]: [u64; 2] = read_user(record.loops.frame_pointer);
        let is_further_up = caller > record.loops.frame_pointer;
        record.loops.frame_pointer = caller;
        address != 0 && record.note_unless_repeated([address, 0]) && is_further_up
    });
}

/// At the start of a function that the loader has chosen: what to send, with which id.
#[inline(always)]
pub fn hooked(parameter: u64) -> Option<(Kind, u64)> {
    let [first, second] = Call::current().go_arguments();
    match parameter {
        hook::GO_HANDS_OVER_FIRST => Some((Kind::Scheduled, first)),
        hook::GO_HANDS_OVER_SECOND => Some((Kind::Scheduled, second)),
        _ => Some((Kind::Claimed, descriptor_of(first)?)),
    }
}

/// The socket of a `persistConn`. A `tls.Conn`, like most wrappers, starts with the connection within it.
#[inline(always)]
fn descriptor_of(persistent: u64) -> Option<u64> {
    const CONNECTION: u64 = 80;
    const MOST_WRAPPERS: usize = 3;
    const SOCK_STREAM: u64 = 1;
    let [_methods, mut connection]: [u64; 2] = read_user(persistent + CONNECTION);
    for _ in 0..=MOST_WRAPPERS {
        let [socket, inner]: [u64; 2] = read_user(connection);
        // The members of a `netFD`, whose family is Unix, IPv4 or IPv6.
        let descriptor: u64 = read_user(socket.wrapping_add(16));
        let [family, kind]: [u64; 2] = read_user(socket.wrapping_add(56));
        if kind == SOCK_STREAM && matches!(family, 1 | 2 | 10) && descriptor <= i32::MAX as u64 {
            return Some(descriptor);
        }
        connection = inner;
    }
    None
}
