//! Takes over the terminal for the live view, and gives it back however that ends.

use std::io::{self, BufWriter, IsTerminal, Stderr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{env, panic, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::{Frame, Terminal};

use super::messages;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_READING: AtomicBool = AtomicBool::new(false);

pub enum Input {
    Key(KeyCode),
    Redraw,
    End,
}

pub struct Screen {
    /// Its own `drop` panics when the terminal has gone, and `give_back` does all that it would.
    terminal: std::mem::ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stderr>>>>,
    events: Receiver<io::Result<Event>>,
}

/// Whether standard error can move its cursor, and fdtrace is not in the background.
pub fn is_ours() -> bool {
    env::var_os("TERM").is_some_and(|name| name != "dumb" && !name.is_empty())
        && tcgetpgrp(io::stderr()) == Ok(getpgrp())
}

pub fn width() -> usize {
    terminal::size().ok().filter(|size| size.0 > 0).map_or(80, |(columns, _)| columns.into())
}

impl Screen {
    /// None if a pipe or a file is in the way.
    pub fn open() -> Option<Self> {
        let has_size = || terminal::size().is_ok_and(|(columns, rows)| columns > 0 && rows > 0);
        if !(io::stdin().is_terminal() && io::stdout().is_terminal() && has_size()) {
            return None;
        }
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stderr()))).ok()?;
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |information| {
            give_back();
            usual(information);
        }));
        let (sender, events) = channel();
        let screen = Self { terminal: std::mem::ManuallyDrop::new(terminal), events };
        take().ok()?;
        // On a thread of its own, because crossterm never returns from a terminal that has hung up.
        let read = move || {
            while IS_READING.load(Ordering::SeqCst) {
                let event =
                    event::poll(Duration::from_millis(50)).and_then(|is_ready| is_ready.then(event::read).transpose());
                let has_failed = event.is_err();
                if event.transpose().is_some_and(|event| sender.send(event).is_err()) || has_failed {
                    break;
                }
            }
        };
        IS_READING.store(true, Ordering::SeqCst);
        thread::Builder::new().name("keys".into()).spawn(read).ok()?;
        Some(screen)
    }

    pub fn input(&mut self) -> Option<Input> {
        Some(match self.events.try_recv().ok()? {
            Ok(Event::Key(key)) if key.modifiers.contains(KeyModifiers::CONTROL) => match key.code {
                KeyCode::Char('c' | 'd') => Input::End,
                KeyCode::Char('z') => self.suspend().map_or(Input::End, |()| Input::Redraw),
                _ => self.repaint().map_or(Input::End, |()| Input::Redraw),
            },
            Ok(Event::Key(key)) => Input::Key(key.code),
            Ok(_) => Input::Redraw,
            Err(_) => Input::End,
        })
    }

    /// The terminal does not send its signals while it is taken.
    fn suspend(&mut self) -> io::Result<()> {
        give_back();
        killpg(getpgrp(), Signal::SIGTSTP)?;
        take().and_then(|()| self.repaint())
    }

    fn repaint(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        if IS_TAKEN.load(Ordering::SeqCst) { self.terminal.draw(draw).map(drop) } else { Ok(()) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        IS_READING.store(false, Ordering::SeqCst);
        give_back();
    }
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    messages::hold(true);
    execute!(io::stderr(), terminal::EnterAlternateScreen)
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stderr(), terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
        messages::hold(false);
    }
}
