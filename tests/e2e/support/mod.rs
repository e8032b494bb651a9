//! Builds and drives a program, traces it, and reads the report.

mod program;
mod report;
mod target;
mod tracer;

pub use program::Program;
pub use report::{Report, items, text};
pub use target::{Target, wait_until};
pub use tracer::{NOBODY, Tracer, fdtrace, run, without_privilege};

/// Starts `program`, and traces it through `rounds` rounds of its work.
pub fn trace(program: &Program, rounds: usize) -> (Target, Report) {
    trace_started(program, program.start(), rounds)
}

pub fn trace_started(program: &Program, mut target: Target, rounds: usize) -> (Target, Report) {
    let tracer = Tracer::attach(&target, &["--format", "json"]);
    target.rounds(rounds);
    let report = Report::parse(&tracer.stop(), program);
    (target, report)
}

/// As `trace`, for the text report.
pub fn trace_as_text(program: &Program, rounds: usize, options: &[&str]) -> String {
    let mut target = program.start();
    let tracer = Tracer::attach(&target, options);
    target.rounds(rounds);
    tracer.stop()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
