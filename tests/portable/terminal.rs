//! The live view, in a real terminal.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::stage::{Stage, stage};
use crate::support::{Target, assert_has, run, wait_until};

/// A shell in tmux, on a server of its own.
struct Terminal<'a> {
    stage: &'a Stage,
    modes: String,
}

impl<'a> Terminal<'a> {
    fn open(stage: &'a Stage) -> Self {
        let mut terminal = Self { stage, modes: String::new() };
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "env PS1=ready: sh -i"]);
        terminal.await_text("ready:");
        terminal.modes = terminal.modes_now();
        terminal
    }

    #[track_caller]
    fn tmux(&self, words: &[&str]) -> String {
        let mut command = self.stage.tool("tmux");
        let (status, output, errors) = run(command.env("SHELL", "/bin/sh").args(["-u", "-S", "tmux"]).args(words));
        assert_eq!(status, 0, "{errors}");
        output
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Returns the pid of fdtrace.
    fn trace(&self, target: &Target, variables: &str, options: &str) -> Pid {
        let command = format!("{variables} ./fdtrace --backend poll -p {} {options}", target.pid);
        self.press(&[&format!("clear; sh -c 'echo $$ > pid; exec env {command}'"), "Enter"]);
        self.await_text(if options.contains("--no-tui") { "no alarm" } else { "q report" });
        Pid::from_raw(fs::read_to_string(self.stage.path("pid")).unwrap().trim().parse().unwrap())
    }

    fn await_text(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(|| {
            let now = self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
            if now != std::mem::replace(&mut screen, now.clone()) {
                println!("{}", screen.trim_end());
            }
            screen.contains(text)
        });
        screen
    }

    fn has_colour(&self) -> bool {
        let screen = self.tmux(&["capture-pane", "-p", "-e"]);
        screen.contains("[3")
            && screen.split("\x1b[").skip(1).any(|code| code.starts_with('3') && !code.starts_with("39"))
    }

    /// The screen in use, the cursor, and the modes of the line.
    fn modes_now(&self) -> String {
        let device = self.tmux(&["display", "-p", "#{pane_tty}"]);
        let line = run(self.stage.tool("sh").args(["-c", &format!("stty -g < {device}")])).1;
        self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]) + &line
    }

    fn await_restored(&self) {
        wait_until(|| self.modes_now() == self.modes);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        run(self.stage.tool("tmux").args(["-S", "tmux", "kill-server"]));
    }
}

#[test]
fn a_leak_is_watched_marked_and_opened_and_leaving_prints_the_report() {
    let stage = stage("hunted/service.js");
    let (mut target, terminal) = (stage.start(&[]), Terminal::open(&stage));
    terminal.trace(&target, "", "");
    assert_ne!(terminal.modes_now(), terminal.modes);
    target.rounds(6);
    terminal.await_text("LEAK   24 files");
    assert!(terminal.has_colour());

    terminal.press(&["m"]);
    terminal.await_text("Nothing that was opened since the mark");
    target.rounds(1);
    terminal.await_text("+4 files (of 28)");
    terminal.press(&["Enter"]);
    assert_has(&terminal.await_text("via scanSkills"), &["return fs.openSync(file, 'a');"]);
    terminal.press(&["Tab"]);
    terminal.await_text("orphan");

    terminal.tmux(&["resize-window", "-x", "120", "-y", "40"]);
    terminal.await_text(&"─".repeat(65));
    terminal.press(&["q"]);
    assert_has(&terminal.await_text("--all shows them"), &["LEAK  28 files", "Since the mark"]);
    terminal.await_restored();
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let stage = stage("hunted/service.js");
    let (target, terminal) = (stage.start(&[]), Terminal::open(&stage));
    let await_report = || {
        terminal.await_text("No leak found");
        terminal.await_restored();
    };
    terminal.trace(&target, "NO_COLOR=1", "");
    assert!(!terminal.has_colour());
    terminal.press(&["C-z"]);
    terminal.await_restored();
    terminal.press(&["fg", "Enter"]);
    terminal.await_text("q report");
    terminal.press(&["C-c"]);
    await_report();

    for signal in [Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGHUP] {
        kill(terminal.trace(&target, "", ""), signal).unwrap();
        await_report();
    }
    terminal.trace(&target, "", "");
    drop(target);
    await_report();
}

#[test]
fn a_terminal_that_hangs_up_loses_no_report() {
    let stage = stage("hunted/service.js");
    let (target, terminal) = (stage.start(&[]), Terminal::open(&stage));
    terminal.trace(&target, "", "-o report.txt");
    drop(terminal);
    wait_until(|| fs::read_to_string(stage.path("report.txt")).is_ok_and(|report| report.contains("No leak found")));
}

#[test]
fn without_the_view_one_line_is_written_over() {
    let stage = stage("hunted/service.js");
    let (mut target, terminal) = (stage.start(&[]), Terminal::open(&stage));
    terminal.trace(&target, "", "--no-tui");
    target.rounds(6);
    let screen = terminal.await_text("LEAK 24 files");
    assert_eq!((screen.matches("descriptors;").count(), &terminal.modes_now()), (1, &terminal.modes));
}
