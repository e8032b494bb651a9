//! What attaching to Node costs: the time until `Tracing`, and fdtrace's peak memory.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, as_root};
use crate::{node, run, tools};

const TURNS: usize = 5;
/// Long enough for Node to start, and short enough that its work is still to come.
const HEAD_START: Duration = Duration::from_millis(200);

pub fn bench() -> Result<()> {
    tools::install_packages(&["time"])?;
    let fdtrace = run::build()?;
    println!(
        "Medians of {TURNS} turns.\n\n| Node | Until `Tracing` | Of 1 s | Peak memory | Of 150 MB |\n|---|---|---|---|---|"
    );
    for node in node::builds(true)? {
        let (mut seconds, mut megabytes): (Vec<f64>, Vec<f64>) =
            (0..TURNS).map(|_| attach(&fdtrace, &node)).collect::<Result<_>>()?;
        let [seconds, megabytes] = [&mut seconds, &mut megabytes].map(|turns| {
            turns.sort_by(f64::total_cmp);
            turns[TURNS / 2]
        });
        let version = shell::output(Command::new(&node).args(["--print", VERSION]))?;
        println!("| {version} | {seconds:.2} s | {seconds:.2} | {megabytes:.0} MB | {:.2} |", megabytes / 150.0);
    }
    Ok(())
}

const VERSION: &str = "process.versions.node + (process.config.variables.node_shared ? ', shared' : '')";

/// Traces the bundled traversal to its end. Returns seconds and megabytes.
fn attach(fdtrace: &Path, node: &Path) -> Result<(f64, f64)> {
    let mut target =
        Command::new(node).args(["examples/traversal.js", "tracer-user"]).current_dir(shell::workspace()).spawn()?;
    thread::sleep(HEAD_START);
    let began = Instant::now();
    let mut tracer = as_root("time");
    tracer.args(["--quiet", "--format=%M"]).arg(fdtrace).args(["--fail-on-leak", "-p", &target.id().to_string()]);
    let mut tracer = tracer.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(tracer.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
    let seconds = lines.find(|line| line.starts_with("Tracing")).map(|_| began.elapsed().as_secs_f64());
    let kibibytes: Option<f64> = lines.last().and_then(|line| line.parse().ok());
    target.wait()?;
    ensure!(tracer.wait()?.code() == Some(3), "fdtrace did not find the leak, so the turn does not count");
    seconds.zip(kibibytes.map(|it| it * 1024.0 / 1e6)).context("fdtrace did not start")
}
