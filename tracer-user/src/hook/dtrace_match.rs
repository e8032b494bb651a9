//! Finds the hook's stack for each call that DTrace has seen.
//!
//! DTrace's output arrives tens of milliseconds late, so the note on a call is normally in the journal before the
//! call's own record is translated.

use std::time::Duration;

use super::notes::Note;
use super::reader::HookReader;
use super::records::Subject;
use super::table_match::CLOCK_TOLERANCE;
use crate::event::{EventQueue, Fact, Failure, Fd, Pid, StackId, TableChange, TableId, Time};

/// A call that DTrace has not reported after this long will never be reported.
const MAX_DTRACE_DELAY: Duration = Duration::from_millis(500);
/// Notes and calls come in nearly the same order, so a search of this many notes is enough, and bounds the cost.
const MAX_CANDIDATES: usize = 4096;

/// The hook notes absolute paths, whereas DTrace prints them as the program passed them.
fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

impl HookReader {
    /// Reads the journals, in preparation for a batch of `stack_of_*` calls.
    pub fn read_for_calls(&mut self, events: &mut EventQueue) {
        self.read(events);
        for notes in self.processes.values_mut() {
            notes.short_lived.extend(notes.matcher.unmatched.extract_if(.., |note| note.has_ended()));
        }
    }

    /// The stack of an open that has been closed again. One that is still open gets its stack at the next snapshot.
    pub fn stack_of_open(
        &mut self,
        pid: Pid,
        fd: Fd,
        path: Option<&str>,
        at: Time,
        events: &mut EventQueue,
    ) -> Option<StackId> {
        let notes = self.processes.get_mut(&pid)?;
        let is_match = |note: &Note| {
            let Subject::Descriptor { fd: noted_fd, path: noted_path, only: None, .. } = &note.subject else {
                return false;
            };
            *noted_fd == fd
                && (note.began.saturating_sub(CLOCK_TOLERANCE)..note.at + CLOCK_TOLERANCE).contains(&at)
                && noted_path.as_deref().map(file_name) == path.map(file_name)
        };
        while notes.short_lived.pop_front_if(|note| note.at + MAX_DTRACE_DELAY < at).is_some() {}
        let index = notes.short_lived.iter().take(MAX_CANDIDATES).position(|note| is_match(note))?;
        let note = notes.short_lived.remove(index)?;
        Some(notes.resolver.stack_id(&note.stack, events))
    }

    /// The hook's account of a failed call. The failure is taken off the notes, so that it is not counted twice.
    pub fn take_failure(
        &mut self,
        pid: Pid,
        call: &str,
        errno: &str,
        path: Option<&str>,
        events: &mut EventQueue,
    ) -> Option<Failure> {
        let notes = self.processes.get_mut(&pid)?;
        // The hook has other names for most calls, but a close and a spawn both fail with EBADF.
        let is_close = |call: &str| call.contains("close");
        let noted = (notes.failures.iter_mut().take(MAX_CANDIDATES))
            .filter(|failure| is_close(&failure.call) == is_close(call))
            .find(|failure| failure.count > 0 && failure.errno == errno && failure.path.as_deref() == path)?;
        noted.count -= 1;
        let failure = Failure { count: 1, ..notes.resolver.failure(pid, noted, events) };
        while notes.failures.pop_front_if(|failure| failure.count == 0).is_some() {}
        Some(failure)
    }

    pub fn stack_of_signal(&mut self, pid: Pid, kill_pid: i32, at: Time, events: &mut EventQueue) -> Option<StackId> {
        let notes = self.processes.get_mut(&pid)?;
        Some(notes.resolver.stack_id(&notes.spawns.signal_near(kill_pid, at)?.stack, events))
    }

    /// Gives stacks to what `pid` opened after its last snapshot, since it has exited and there will be no other.
    pub fn attribute_at_exit(&mut self, pid: Pid, table: TableId, at: Time, events: &mut EventQueue) {
        self.discover(pid, None, events);
        let Some(notes) = self.processes.get_mut(&pid) else { return };
        for note in notes.matcher.unmatched.iter().filter(|note| !note.has_ended()) {
            if let Subject::Descriptor { fd, only: None, .. } = note.subject {
                let provenance = notes.resolver.provenance(note, events);
                // The ledger ignores the event if the number has been reused since the event's time.
                let valid_at = at.min(note.at + CLOCK_TOLERANCE);
                events.push(valid_at, Fact::Table(table, TableChange::Attributed { fd, provenance }));
            }
        }
        notes.failures.retain(|failure| failure.count > 0);
        notes.emit_failures_and_collections(Time::MAX, at, events);
    }

    /// Gives up on the notes that DTrace should have matched by `through`. `Time::MAX` gives up on all of them.
    ///
    /// Failures among them are emitted at `at`, because some involve no system call: on macOS, a spawn fails early if
    /// it would pass on a descriptor whose number is too high.
    pub fn expire_unmatched(&mut self, through: Time, at: Time, events: &mut EventQueue) {
        let overdue = through.saturating_sub(MAX_DTRACE_DELAY);
        for notes in self.processes.values_mut() {
            // DTrace itself reports every signal and every child.
            notes.signals.clear();
            notes.spawns.take_short_lived(overdue);
            notes.failures.retain(|failure| failure.count > 0);
            notes.emit_failures_and_collections(overdue, at, events);
        }
    }
}
