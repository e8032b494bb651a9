//! Tests of JavaScript frames under eBPF, on each Node that `cargo xtask test` has installed.

mod activity;
mod asynchronous;
mod awaiters;
mod bursts;
mod double_close;
mod fallback;
mod faults;
mod frames;
mod gate;
mod leading_line;
mod libraries;
mod pools;
mod sockets;
mod source_maps;
mod streams;
mod version_18;
mod webpack;
mod whole_files;
mod wrappers;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Program, Report, Target, Tracer, fdtrace, run};

/// The end of the line in which the verbose log says that a process has its uprobes.
const UPROBES_ATTACHED: &str = " uprobes\n";

struct Node {
    path: PathBuf,
    major: u32,
}

/// The builds of Node. Each is printed as its turn comes, so that a failure shows which it was.
fn nodes() -> impl Iterator<Item = Node> {
    nodes_in("FDTRACE_NODES")
}

fn nodes_in(variable: &str) -> impl Iterator<Item = Node> {
    let paths =
        std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} lists no Node: run `cargo xtask test`"));
    std::env::split_paths(&paths).collect::<Vec<_>>().into_iter().map(Node::at)
}

impl Node {
    fn at(path: PathBuf) -> Self {
        let (status, version, errors) = run(Command::new(&path).arg("--version"));
        println!("{} {version}", path.display());
        assert_eq!(status, 0, "{errors}");
        Self { major: version[1..].split('.').next().unwrap().parse().unwrap(), path }
    }

    /// `words` are Node's arguments, with `SCRIPT` for the script's path.
    fn program(&self, script: &str, words: &[&str]) -> Program {
        let program = Program::unbuilt(&format!("node/{script}"));
        let node = self.path.to_str().unwrap();
        let script = program.source.to_str().unwrap().to_owned();
        let words = words.iter().map(|&word| if word == "SCRIPT" { &script } else { word });
        let words: Vec<&str> = [node].into_iter().chain(words).collect();
        program.started_by(&words)
    }

    fn script(&self, script: &str) -> Program {
        self.program(script, &["SCRIPT"])
    }
}

fn trace_with_async_stacks(program: &Program) -> (Target, Report) {
    let mut target = program.start();
    let tracer = Tracer::attach(&target, &["--format", "json", "--async-stacks"]);
    target.rounds(1);
    let report = Report::parse(&tracer.stop(), program);
    (target, report)
}

/// Launches `program`, which runs for a moment without its probes. So its round is held back until the verbose log has
/// shown all of `log_lines`, in any order.
fn launch_and_await_probes(program: &Program, log_lines: &[&str]) -> Report {
    let mut command = fdtrace();
    command.args(["-v", "-o", "report.json", "--"]).args(&program.command_line).current_dir(program.path(""));
    let mut tracer = Tracer::start_until(command.env("ONE_ROUND", "1").env("AWAITS_PROBES", "1"), "");
    for line in log_lines {
        while !tracer.preamble.contains(line) {
            tracer.await_line(|_| true);
        }
    }
    fs::write(program.path("go"), "").unwrap();
    let (_, _, log) = tracer.wait();
    Report::parse(&fs::read_to_string(program.path("report.json")).expect(&log), program)
}

/// Starts the servers of `upstreams.js` for `program`. They are no part of its trace.
fn start_upstreams(node: &Node, program: &Program) -> Target {
    let script = program.source.with_file_name("upstreams.js");
    Target::start(Command::new(&node.path).arg(script).current_dir(program.path("")))
}
