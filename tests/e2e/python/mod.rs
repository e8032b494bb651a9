//! Tests of Python frames, on each CPython that `cargo xtask test` has installed.

mod awaiters;
mod frames;
mod hook;
mod libraries;
mod pools;

use std::path::Path;
use std::process::Command;

use crate::support::{Program, Target, on_each_build, run};

/// Debian's Python is stripped and not position-independent, and it finds the packages that apt has installed.
const DEBIAN: &str = "/usr/bin/python3";

fn on_each_python(test: impl Fn(&str) + Sync) {
    on_each_build("FDTRACE_PYTHONS", test);
}

fn script(python: &str, name: &str, arguments: &[&str]) -> Program {
    let program = Program::unbuilt(&format!("python/{name}"));
    let source = program.source.to_str().unwrap().to_owned();
    // Without -B, Python would write its bytecode into the checkout.
    program.started_by(&[&[python, "-B", &source], arguments].concat())
}

/// The script, with the libraries of `requirements.txt` on its path.
fn with_libraries(python: &str, name: &str, arguments: &[&str]) -> Program {
    let root = std::env::var("FDTRACE_PYTHON_LIBRARIES").expect("the libraries are missing: run `cargo xtask test`");
    let (_, tag, _) = run(Command::new(python).args(["-c", "import sys; print(sys.implementation.cache_tag)"]));
    let mut program = script(python, name, arguments);
    program.command_line.splice(..0, ["env".to_owned(), format!("PYTHONPATH={root}/{}", tag.trim())]);
    program
}

/// Starts the servers that `program` connects to.
fn start_upstreams(program: &Program) -> Target {
    let source = program.source.with_file_name("upstreams.py");
    Target::start(Command::new(DEBIAN).arg("-B").arg(source).current_dir(program.path("")))
}

/// The script, run by a program of its own that has the interpreter in a shared library.
fn with_shared_library(name: &str) -> Program {
    let program = script("./embedder", name, &[]);
    let version = Path::new(DEBIAN).canonicalize().unwrap();
    let library = format!("lib{}.so.1", version.file_name().unwrap().display());
    program.shell(&format!(r#"cc -o embedder "$(dirname "$SOURCE")/launcher.c" -l:{library}"#));
    program
}
