//! Raises the priority of the threads that a busy target must not be able to hold up.

const NICE_VALUE: i32 = -10;

/// A failure leaves the thread at its usual priority, where it only falls behind sooner.
pub fn raise_for_this_thread() {
    // On Linux, each thread has a priority of its own.
    let _ = rustix::process::setpriority_process(None, NICE_VALUE);
}
