//! `cargo xtask`: the commands that build, run, test, lint, measure and install fdtrace from a checkout.

mod bench;
mod cross;
mod dist;
mod ebpf;
mod install;
mod install_checks;
mod line_checks;
mod lint;
mod node;
mod pypi;
mod run;
mod shell;
mod test;
mod tools;
mod vm;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use test::Runtimes;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build fdtrace and run it as root. With no arguments, it catches a bundled leak
    Run {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Build fdtrace, and install it where sudo finds it, with its man pages and completions
    Install(install::Options),
    /// Build the archives and packages for Linux and macOS, in target/dist
    Dist(dist::Options),
    /// Install what the tests need, and run them as root
    Test {
        /// Test every supported Node, Python and Java, not only the oldest and newest
        #[arg(long)]
        all_runtimes: bool,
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
    /// Install from git, from `cargo package`'s output and as `install` does, and trace with each
    CheckInstalls,
    /// Trace the bundled examples with one backend, and check the lines that it names
    CheckLines(line_checks::Options),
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
        Task::Install(options) => install::install(&options)?,
        Task::Dist(options) => dist::dist(&options)?,
        Task::Test { all_runtimes, arguments } => {
            let runtimes = if all_runtimes { Runtimes::All } else { Runtimes::OldestAndNewest };
            test::test(runtimes, &arguments)?;
        }
        Task::Vm(options) => vm::test(&options)?,
        Task::Ebpf { check: false } => ebpf::rebuild()?,
        Task::Ebpf { check: true } => ebpf::check()?,
        Task::Bench(options) => bench::bench(options)?,
        Task::Lint => lint::lint()?,
        Task::CheckInstalls => install_checks::check()?,
        Task::CheckLines(options) => line_checks::check(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}
