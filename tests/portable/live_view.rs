//! Tests of the live view in a real terminal, which tmux provides.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fixture::{Fixture, fixture};
use crate::support::{Target, assert_has, run, wait_until};

/// A shell in tmux, on a server of its own.
struct Terminal<'a> {
    fixture: &'a Fixture,
    /// The terminal's modes before fdtrace was started.
    modes: String,
}

impl<'a> Terminal<'a> {
    fn open(fixture: &'a Fixture) -> Self {
        let mut terminal = Self { fixture, modes: String::new() };
        // On a Mac `sh` is bash, which changes the terminal's modes itself. Both systems have dash, which does not.
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "env PS1=ready: dash -i"]);
        terminal.await_text("ready:");
        terminal.modes = terminal.modes_now();
        terminal
    }

    #[track_caller]
    fn tmux(&self, words: &[&str]) -> String {
        let mut command = self.fixture.tool("tmux");
        let (status, output, errors) = run(command.env("SHELL", "/bin/sh").args(["-u", "-S", "tmux"]).args(words));
        assert_eq!(status, 0, "{errors}");
        output
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Starts fdtrace in the shell, waits until it shows something, and returns its pid.
    fn trace(&self, target: &Target, variables: &str, options: &str) -> Pid {
        let command = format!("{variables} ./fdtrace --backend poll -p {} {options}", target.pid);
        self.press(&[&format!("clear; sh -c 'echo $$ > pid; exec env {command}'"), "Enter"]);
        self.await_text(if options.contains("--no-tui") { "no alarm" } else { "q report" });
        Pid::from_raw(fs::read_to_string(self.fixture.path("pid")).unwrap().trim().parse().unwrap())
    }

    /// Waits until `text` is on the screen or has scrolled off it, and returns all of that. Each change is printed, so
    /// that a failure shows what was there.
    fn await_text(&self, text: &str) -> String {
        let mut screen = String::new();
        wait_until(&format!("{text:?} to appear on the screen"), || {
            let now = self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
            if now != screen {
                screen = now;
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

    /// Whether the alternate screen is in use, whether the cursor is visible, and the settings that `stty` shows.
    fn modes_now(&self) -> String {
        let device = self.tmux(&["display", "-p", "#{pane_tty}"]);
        let stty_settings = run(self.fixture.tool("sh").args(["-c", &format!("stty -g < {device}")])).1;
        self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]) + &stty_settings
    }

    fn await_restored(&self) {
        wait_until("the terminal's modes to be restored", || self.modes_now() == self.modes);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        run(self.fixture.tool("tmux").args(["-S", "tmux", "kill-server"]));
    }
}

#[test]
fn a_leak_is_watched_marked_and_opened_and_leaving_prints_the_report() {
    let fixture = fixture("service/service.js");
    let mut target = fixture.start(&[]);
    let terminal = Terminal::open(&fixture);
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
    // The rule beside the tabs is this long only once the view has been redrawn at the new width.
    terminal.await_text(&"─".repeat(65));
    terminal.press(&["q"]);
    assert_has(&terminal.await_text("--all shows them"), &["LEAK  28 files", "Since the mark"]);
    terminal.await_restored();
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let fixture = fixture("service/service.js");
    let target = fixture.start(&[]);
    let terminal = Terminal::open(&fixture);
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
    let fixture = fixture("service/service.js");
    let target = fixture.start(&[]);
    let terminal = Terminal::open(&fixture);
    terminal.trace(&target, "", "-o report.txt");
    drop(terminal);
    wait_until("the report to be written", || {
        fs::read_to_string(fixture.path("report.txt")).is_ok_and(|report| report.contains("No leak found"))
    });
}

#[test]
fn without_the_view_one_line_is_written_over() {
    let fixture = fixture("service/service.js");
    let mut target = fixture.start(&[]);
    let terminal = Terminal::open(&fixture);
    terminal.trace(&target, "", "--no-tui");
    target.rounds(6);
    let screen = terminal.await_text("LEAK 24 files");
    assert_eq!((screen.matches("descriptors;").count(), &terminal.modes_now()), (1, &terminal.modes));
}
