//! A running test program, which the test drives through its standard input and output.
//!
//! The program prints `waiting` when it is ready. For each line that it then reads, it does one round of work and
//! prints `waiting` again. `rounds.h` and its like in `tests/programs` are the other end.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::time_limit::{TIME_LIMIT, read_line};

/// This is long enough for fdtrace to count each round as a burst of its own.
const PAUSE_AFTER_ROUND: Duration = Duration::from_millis(320);

pub struct Target {
    child: Child,
    output: BufReader<ChildStdout>,
    /// The process to attach to.
    pub pid: u32,
}

impl Target {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut target = Self { output: BufReader::new(child.stdout.take().unwrap()), pid: child.id(), child };
        target.wait_until_idle();
        target
    }

    fn wait_until_idle(&mut self) {
        let line = read_line(&mut self.output, Instant::now() + TIME_LIMIT)
            .unwrap_or_else(|_| panic!("the test program hangs: it has not printed `waiting` within {TIME_LIMIT:?}"));
        assert_eq!(line, "waiting\n", "the test program has failed");
    }

    /// Starts a round, and does not wait for its end.
    pub fn start_round(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Has the program do `count` rounds, and waits for each to end.
    pub fn rounds(&mut self, count: usize) {
        for _ in 0..count {
            self.start_round();
            self.wait_until_idle();
            thread::sleep(PAUSE_AFTER_ROUND);
        }
    }

    /// Ends the program's input, and waits for it to exit.
    #[cfg(target_arch = "x86_64")]
    pub fn finish(&mut self) {
        self.child.stdin.take();
        super::wait_until("the target to exit", || self.child.try_wait().unwrap().is_some());
    }

    /// Kills the program but leaves it a zombie, so that no other process can get its pid.
    #[cfg(target_os = "linux")]
    pub fn kill(&mut self) {
        use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
        self.child.kill().unwrap();
        let pid = Pid::from_raw(self.child.id() as i32);
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
        super::wait_until("the killed target to exit", || {
            waitid(Id::Pid(pid), flags).unwrap() != WaitStatus::StillAlive
        });
    }

    pub fn children(&self) -> Vec<u32> {
        let listing = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid)).unwrap();
        listing.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// A process's descriptor table, as the links in `/proc/PID/fd` by number.
    pub fn table_of(pid: u32) -> BTreeMap<u64, String> {
        let entry = |entry: std::io::Result<fs::DirEntry>| {
            let path = entry.unwrap().path();
            let fd = path.file_name().unwrap().to_str().unwrap().parse().unwrap();
            (fd, fs::read_link(path).unwrap().to_string_lossy().into_owned())
        };
        fs::read_dir(format!("/proc/{pid}/fd")).unwrap().map(entry).collect()
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        // Killing the whole group also ends the program's orphans.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
