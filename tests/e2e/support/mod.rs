//! What the end-to-end tests share. A typical test builds a `Program`, starts it as a `Target`, attaches a `Tracer`,
//! has the target do some rounds of work, and checks the `Report`.
//!
//! A test program marks a line by ending it in a comment such as `// @leak`. Tests refer to sites by these labels, so
//! that the programs can be edited without changing any line number in a test.

mod command;
pub mod double_closes;
mod program;
mod report;
mod target;
mod time_limit;
mod tracer;

pub use command::{Capture, run, run_within, status_of};
pub use program::Program;
pub use report::{Report, items, text};
pub use target::Target;
pub use time_limit::wait_until;
pub use tracer::{NOBODY, Tracer, fdtrace, without_privilege};

/// A script that installs the server of `node/npx.js` where `npx` finds it, so that it needs no registry.
pub const INSTALL_NOTES_SERVER: &str = r#"mkdir -p node_modules/.bin
    printf '#!/bin/sh\necho listening\nexec sleep 300\n' > node_modules/.bin/notes
    printf '#!/bin/sh\neval "$2"\nexit\n' > shell
    chmod +x node_modules/.bin/notes shell"#;

/// Starts `program`, and traces it through `rounds` rounds of its work.
pub fn trace(program: &Program, rounds: usize) -> (Target, Report) {
    trace_started(program, program.start(), rounds)
}

/// Is like `trace`, for a program that is running already.
pub fn trace_started(program: &Program, mut target: Target, rounds: usize) -> (Target, Report) {
    let tracer = Tracer::attach(&target, &["--format", "json"]);
    target.rounds(rounds);
    let report = Report::parse(&tracer.stop(), program);
    (target, report)
}

/// Is like `trace`, but returns what fdtrace prints with `options`, which is the text report by default.
pub fn trace_as_text(program: &Program, rounds: usize, options: &[&str]) -> String {
    let mut target = program.start();
    let tracer = Tracer::attach(&target, options);
    target.rounds(rounds);
    tracer.stop()
}

/// Runs `test` for each build of a runtime that the environment's `variable` lists, two at a time, since most of a trace is
/// waiting. Each thread is named after its build, so that a failure shows which it was.
pub fn on_each_build(variable: &str, test: impl Fn(&str) + Sync) {
    let paths = std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run `cargo xtask test`"));
    for group in paths.split(':').collect::<Vec<_>>().chunks(2) {
        std::thread::scope(|scope| {
            for &path in group {
                std::thread::Builder::new().name(path.into()).spawn_scoped(scope, || test(path)).unwrap();
            }
        });
    }
}

/// The seeds for a random test to try. `FDTRACE_SEEDS=100..200 cargo xtask test random` chooses others.
pub fn seeds_or(default: std::ops::Range<u32>) -> std::ops::Range<u32> {
    let Ok(range) = std::env::var("FDTRACE_SEEDS") else { return default };
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// The labels in `python/hooked.py` whose lines leak one descriptor in each round.
pub const PYTHON_HOOK_LEAKS: [&str; 11] =
    ["open", "pathlib", "os.open", "tempfile", "pipe", "dup", "connect", "accept", "awaited", "thread", "worker"];
