//! Runs `dtrace`, reads both its outputs without ever keeping it waiting, and ends it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fdtrace_dtrace::{Diagnostic, Happening, Parser, Record, diagnose};
use nix::sys::signal::{Signal, killpg};
use tempfile::NamedTempFile;

use crate::event::Text;

/// Beyond this, calls are dropped and counted: `dtrace` would abort if its output were left unread.
const MOST_QUEUED: usize = 500_000;
const LONGEST_DIAGNOSTIC: u64 = 1024;
/// What `dtrace` is given to take its probes out. The kernel does that too when it is killed.
const FAREWELL: Duration = Duration::from_secs(1);

pub enum Message {
    Records(Vec<Record>),
    /// So many were unreadable, or found no room.
    Lost(u64),
    Diagnostic(Diagnostic, Text),
    /// One of the two outputs has ended.
    Closed,
}

/// Dropping it ends `dtrace`. If fdtrace is killed, the script sees that and exits.
pub struct Supervisor {
    child: Child,
    messages: Receiver<Message>,
    queued: Arc<AtomicUsize>,
    open_outputs: u8,
    /// Kept until `dtrace` has compiled it.
    pub script: Option<NamedTempFile>,
}

impl Supervisor {
    /// `command` is `dtrace`, without arguments. Only numbers are passed to the script.
    pub fn start(mut command: Command) -> Result<Self> {
        const UNWRITABLE: &str = "cannot write the D script to the temporary directory: check TMPDIR";
        let mut script = tempfile::Builder::new().prefix("fdtrace").suffix(".d").tempfile().context(UNWRITABLE)?;
        script.write_all(fdtrace_dtrace::SCRIPT.as_bytes()).context(UNWRITABLE)?;
        command.arg("-s").arg(script.path()).args(fdtrace_dtrace::arguments(std::process::id()));
        // In a group of its own it does not get the terminal's Ctrl-C, and prints up to the end of the trace.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;

        let ((sender, messages), queued) = (channel(), Arc::<AtomicUsize>::default());
        let outputs = child.stdout.take().zip(child.stderr.take());
        let supervisor = Self { child, messages, queued: queued.clone(), open_outputs: 2, script: Some(script) };
        let ((records, diagnostics), other_sender) = (outputs.context("dtrace has no output")?, sender.clone());
        thread::Builder::new().name("records".into()).spawn(move || read_records(records, &sender, &queued))?;
        thread::Builder::new()
            .name("diagnostics".into())
            .spawn(move || read_diagnostics(diagnostics, &other_sender))?;
        Ok(supervisor)
    }

    /// None if nothing comes within `patience`.
    pub fn receive(&mut self, patience: Duration) -> Option<Message> {
        let message = self.messages.recv_timeout(patience).ok()?;
        match &message {
            Message::Records(records) => _ = self.queued.fetch_sub(records.len(), Ordering::Relaxed),
            Message::Closed => self.open_outputs -= 1,
            _ => {}
        }
        Some(message)
    }

    /// Whether all that `dtrace` will ever say has been received.
    pub fn has_ended(&self) -> bool {
        self.open_outputs == 0
    }

    /// Asks `dtrace` to end, and returns its last diagnostics, which count the latest drops.
    pub fn stop(&mut self) -> Vec<Message> {
        let (deadline, mut diagnostics) = (Instant::now() + FAREWELL, Vec::new());
        self.signal(Signal::SIGTERM);
        while !self.has_ended() && Instant::now() < deadline {
            diagnostics.extend(self.receive(FAREWELL / 20).filter(|it| matches!(it, Message::Diagnostic(..))));
        }
        diagnostics
    }

    /// Only `drop` reaps it, so the id is still its own.
    fn signal(&self, signal: Signal) {
        let _ = killpg(nix::unistd::Pid::from_raw(self.child.id() as i32), signal);
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop();
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

fn read_records(mut output: impl Read, sender: &Sender<Message>, queued: &AtomicUsize) {
    let pass_on = |parsed: Vec<Result<Record, _>>| {
        let (count, has_room) = (parsed.len(), queued.load(Ordering::Relaxed) < MOST_QUEUED);
        let is_vital =
            |record: &Record| record.stack.is_empty() || matches!(record.happening, Happening::Spawned { .. });
        let records: Vec<Record> = parsed.into_iter().flatten().filter(|record| has_room || is_vital(record)).collect();
        let lost = (count > records.len()).then(|| Message::Lost((count - records.len()) as u64));
        queued.fetch_add(records.len(), Ordering::Relaxed);
        lost.into_iter().chain([Message::Records(records)]).for_each(|message| _ = sender.send(message));
    };
    let (mut parser, mut buffer) = (Parser::default(), vec![0; 1 << 16]);
    loop {
        match output.read(&mut buffer) {
            Ok(length @ 1..) => pass_on(parser.feed(&buffer[..length])),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            _ => break,
        }
    }
    pass_on(parser.finish());
    let _ = sender.send(Message::Closed);
}

fn read_diagnostics(output: impl Read, sender: &Sender<Message>) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(LONGEST_DIAGNOSTIC).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let text = Text::from_bytes(line.trim_ascii());
        let _ = diagnose(&text).map(|diagnostic| sender.send(Message::Diagnostic(diagnostic, text)));
        line.clear();
    }
    let _ = sender.send(Message::Closed);
}
