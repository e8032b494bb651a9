//! The signals that end a trace.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// The report is of this moment, however long it takes to get to it.
    pub at: Instant,
    pub is_from_terminal: bool,
}

static FIRST: OnceLock<Received> = OnceLock::new();
static COUNT: AtomicU32 = AtomicU32::new(0);

pub fn listen() -> nix::Result<()> {
    extern "C" fn note(number: i32, information: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // Only the first gets to the lock, so it never waits.
        if COUNT.fetch_add(1, Ordering::SeqCst) == 0 {
            // SAFETY: the kernel passes a valid `siginfo_t`.
            let is_from_terminal = is_from_terminal(unsafe { &*information });
            let signal = Signal::try_from(number).unwrap_or(Signal::SIGTERM);
            let _ = FIRST.set(Received { signal, at: Instant::now(), is_from_terminal });
        }
    }
    let action =
        SigAction::new(SigHandler::SigAction(note), SaFlags::SA_SIGINFO | SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGHUP] {
        // SAFETY: the handler touches only atomics and the clock.
        let before = unsafe { sigaction(signal, &action) }?;
        if signal == Signal::SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
            // SAFETY: this restores what `nohup` asked for.
            unsafe { sigaction(signal, &before) }?;
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn is_from_terminal(information: &libc::siginfo_t) -> bool {
    information.si_code == libc::SI_KERNEL
}

/// macOS does not say. A second Ctrl-C would make many programs skip their shutdown, so any counts as the terminal's.
#[cfg(target_os = "macos")]
fn is_from_terminal(information: &libc::siginfo_t) -> bool {
    // SAFETY: the call takes a plain number.
    information.si_signo == libc::SIGINT && unsafe { libc::isatty(libc::STDIN_FILENO) } == 1
}

pub fn received() -> Option<Received> {
    FIRST.get().copied()
}

pub fn count() -> u32 {
    COUNT.load(Ordering::SeqCst)
}
