//! A running fdtrace.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, geteuid};

use super::{Program, Target, wait_until};

pub const NOBODY: u32 = 65_534;

pub fn fdtrace() -> Command {
    assert!(geteuid().is_root(), "these tests load eBPF probes, which needs root: run `cargo xtask test`");
    let mut command = Command::new(env!("CARGO_BIN_EXE_fdtrace-under-test"));
    command.env_remove("SUDO_UID").env_remove("SUDO_GID");
    command
}

/// A copy of fdtrace in the program's directory, since the build directory may be private.
pub fn without_privilege(program: &Program) -> Command {
    program.shell(&format!("cp '{}' fdtrace", fdtrace().get_program().display()));
    let mut command = Command::new(program.path("fdtrace"));
    command.uid(NOBODY).gid(NOBODY);
    command
}

/// The exit status, standard output and standard error.
pub fn run(command: &mut Command) -> (i32, String, String) {
    // Files rather than pipes, which an orphan would keep open.
    let [mut output, mut errors] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(errors.try_clone().unwrap());
    (command.status().unwrap().code().unwrap_or(-1), contents(&mut output), contents(&mut errors))
}

fn contents(file: &mut File) -> String {
    file.rewind().unwrap();
    std::io::read_to_string(file).unwrap()
}

pub struct Tracer {
    child: Child,
    output: File,
    errors: BufReader<ChildStderr>,
    /// Standard error, up to the line that was awaited last. At first that is the one with `Tracing`.
    pub preamble: String,
}

impl Tracer {
    pub fn attach(target: &Target, options: &[&str]) -> Self {
        Self::start(fdtrace().args(["-p", &target.pid.to_string()]).args(options))
    }

    pub fn start(command: &mut Command) -> Self {
        Self::start_until(command, "Tracing")
    }

    pub fn start_until(command: &mut Command, start_of_line: &str) -> Self {
        let output = tempfile::tempfile().unwrap();
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let errors = BufReader::new(child.stderr.take().unwrap());
        let mut tracer = Self { child, output, errors, preamble: String::new() };
        tracer.await_line(|line| line.starts_with(start_of_line));
        tracer
    }

    /// Returns the next line of standard error that is `wanted`.
    pub fn await_line(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        loop {
            let (start, mut is_ready) =
                (self.preamble.len(), [PollFd::new(self.errors.get_ref().as_fd(), PollFlags::POLLIN)]);
            let has_news = !self.errors.buffer().is_empty() || poll(&mut is_ready, u16::MAX) != Ok(0);
            let read = if has_news { self.errors.read_line(&mut self.preamble).unwrap() } else { 0 };
            assert!(read > 0, "fdtrace said no more than:\n{}", self.preamble);
            if wanted(&self.preamble[start..]) {
                return self.preamble[start..].to_owned();
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Runs `action` while no thread of fdtrace can empty the ring.
    pub fn while_stopped(&self, action: impl FnOnce()) {
        self.signal(Signal::SIGSTOP);
        let stop = waitpid(Pid::from_raw(self.pid() as i32), Some(WaitPidFlag::WUNTRACED));
        assert!(matches!(stop, Ok(WaitStatus::Stopped(..))), "{stop:?}");
        action();
        self.signal(Signal::SIGCONT);
    }

    /// Presses Ctrl-C, and returns the report.
    pub fn stop(self) -> String {
        self.signal(Signal::SIGINT);
        let (status, report, errors) = self.wait();
        assert_eq!(status, 0, "{errors}");
        report
    }

    /// The exit status, standard output and the rest of standard error.
    pub fn wait(mut self) -> (i32, String, String) {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let mut errors = String::new();
        self.errors.read_to_string(&mut errors).unwrap();
        (self.child.wait().unwrap().code().unwrap_or(-1), contents(&mut self.output), errors)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
