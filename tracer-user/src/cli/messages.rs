//! What fdtrace says on standard error.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use crate::output::inert;

/// Some while the live view has the screen.
static HELD: Mutex<Option<String>> = Mutex::new(None);

pub fn say(message: &str) {
    let line = format!("{}\n", inert(message));
    match &mut *HELD.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(held) => held.push_str(&line),
        None => write(&line),
    }
}

/// Unlike `eprint!`, this does not panic when standard error has gone.
pub fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Keeps messages back, or says those that were kept.
pub fn hold(is_holding: bool) {
    let held =
        std::mem::replace(&mut *HELD.lock().unwrap_or_else(PoisonError::into_inner), is_holding.then(String::new));
    write(&held.unwrap_or_default());
}

/// The system's words for an error, without its number.
pub fn reason(error: &io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |errno| nix::errno::Errno::from_raw(errno).desc().to_lowercase())
}

pub fn set_up_log(verbose: bool) {
    if verbose && log::set_logger(&Log).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}

struct Log;

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        // aya's own debugging runs to a line for each relocation.
        !metadata.target().starts_with("aya") || metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let source = record.target().split("::").next().unwrap_or_default();
            record.args().to_string().lines().for_each(|line| say(&format!("[{source}] {line}")));
        }
    }

    fn flush(&self) {}
}
