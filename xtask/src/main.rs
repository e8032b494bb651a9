//! `cargo xtask`: everything that a checkout of fdtrace is asked to do.

mod bench;
mod cross;
mod ebpf;
mod installs;
mod node;
mod run;
mod shell;
mod test;
mod tools;
mod vm;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build fdtrace and run it as root. With no arguments, it catches a bundled leak
    Run {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Install what the tests need, and run them as root
    Test {
        /// Test every supported major of Node and a shared build, not only the oldest and newest
        #[arg(long)]
        all_nodes: bool,
        /// Passed to the test programs, for instance a name to filter by
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the end-to-end tests on Debian's kernel for x86-64 and arm64, under QEMU
    Vm(vm::Options),
    /// Rebuild the committed probe object
    Ebpf {
        /// Change nothing, and fail if the object differs from what its source builds
        #[arg(long)]
        check: bool,
    },
    /// Measure what fdtrace costs, beside bpftrace, valgrind and strace
    Bench(bench::Options),
    /// Run the formatter, the linters and the type checker
    Lint,
    /// Install from git and from `cargo package`'s output, and trace with both
    CheckInstalls,
}

fn main() -> ExitCode {
    perform(Task::parse()).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(task: Task) -> Result<ExitCode> {
    match task {
        Task::Run { arguments } => return run::run(&arguments),
        Task::Test { all_nodes, arguments } => test::test(all_nodes, &arguments)?,
        Task::Vm(options) => vm::test(&options)?,
        Task::Ebpf { check: false } => ebpf::rebuild()?,
        Task::Ebpf { check: true } => ebpf::check()?,
        Task::Bench(options) => bench::bench(options)?,
        Task::Lint => test::lint()?,
        Task::CheckInstalls => installs::check()?,
    }
    Ok(ExitCode::SUCCESS)
}
