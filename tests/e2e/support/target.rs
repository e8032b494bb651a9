//! A running test program. It prints `waiting`, and does one round of work for each line that it reads.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Long enough that each round is a burst of its own.
const PAUSE: Duration = Duration::from_millis(320);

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
        target.await_waiting();
        target
    }

    fn await_waiting(&mut self) {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line, "waiting\n", "the test program has failed");
    }

    /// Starts a round, and does not wait for its end.
    pub fn nudge(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn rounds(&mut self, count: usize) {
        for _ in 0..count {
            self.nudge();
            self.await_waiting();
            thread::sleep(PAUSE);
        }
    }

    /// Leaves it a zombie, so that its pid stays its own.
    #[cfg(target_os = "linux")]
    pub fn kill(&mut self) {
        use nix::sys::wait::{Id, WaitPidFlag, waitid};
        self.child.kill().unwrap();
        let pid = Pid::from_raw(self.child.id() as i32);
        waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
    }

    pub fn children(&self) -> Vec<u32> {
        let listing = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid)).unwrap();
        listing.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The links in `/proc/PID/fd`.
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
        // The group has the orphans too.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}
