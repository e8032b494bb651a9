//! Tests of the hook on each Python. `../../portable/python_hook.rs` tests the rest, without root.

use std::process::Command;
use std::time::Duration;

use super::{DEBIAN, on_each_python, script};
use crate::support::{PYTHON_HOOK_LEAKS, Program, Report, Target, Tracer, fdtrace, run, run_within};

/// Runs `program` in its scratch directory, with the hook if `is_hooked`.
fn command(program: &Program, is_hooked: bool) -> Command {
    let mut command = Command::new(&program.command_line[0]);
    command.args(&program.command_line[1..]).current_dir(program.path("")).env_remove("PYTHONPATH");
    if is_hooked {
        let (_, directory, _) = run(fdtrace().args(["hook", "python"]).env("XDG_DATA_HOME", program.path("data")));
        command.env("PYTHONPATH", directory.trim());
    }
    command
}

#[test]
fn the_hook_gives_each_leak_the_site_that_the_probes_give_it() {
    on_each_python(|python| {
        let program = script(python, "hooked.py", &[]);
        let mut target = Target::start(&mut command(&program, true));
        let tracers =
            ["poll", "ebpf"].map(|backend| Tracer::attach(&target, &["--format", "json", "--backend", backend]));
        target.rounds(3);
        let [polled, probed] = tracers.map(|tracer| Report::parse(&tracer.stop(), &program));
        for label in PYTHON_HOOK_LEAKS {
            assert_eq!(polled.site(label)["open"], 3, "{label}");
            assert_eq!(polled.site(label)["id"], probed.site(label)["id"], "{label}");
        }
    });
}

#[test]
fn the_probes_point_to_polling_only_for_a_process_that_has_the_hook() {
    let program = script(DEBIAN, "hooked.py", &[]);
    for is_hooked in [false, true] {
        let target = Target::start(&mut command(&program, is_hooked));
        let tracer = Tracer::attach(&target, &["--backend", "ebpf"]);
        assert_eq!(tracer.preamble.contains("has the hook, so `--backend poll`"), is_hooked, "{}", tracer.preamble);
    }
}

#[test]
fn a_program_behaves_the_same_with_the_hook() {
    on_each_python(|python| {
        let program = script(python, "side_effects.py", &[]);
        let [plain, hooked] = [false, true].map(|is_hooked| run(&mut command(&program, is_hooked)));
        assert_eq!(plain.0, 7, "{plain:?}");
        assert_eq!(hooked, plain);
    });
}

#[test]
fn cpythons_own_tests_have_the_same_results_with_the_hook() {
    const MODULES: &str =
        "test_file test_fileio test_fork1 test_openpty test_pathlib test_popen test_shutil test_tempfile";
    let arguments: Vec<&str> =
        [DEBIAN, "-B", "-m", "test", "--verbose"].into_iter().chain(MODULES.split(' ')).collect();
    let [plain, hooked] = [false, true].map(|is_hooked| {
        let program = Program::unbuilt("python/hooked.py").started_by(&arguments);
        let (_, output, _) = run_within(Some(Duration::from_secs(600)), &mut command(&program, is_hooked));
        let results =
            output.lines().filter(|line| [" ... ok", " ... FAIL", " ... ERROR"].iter().any(|end| line.ends_with(end)));
        results.map(String::from).collect::<Vec<_>>()
    });
    assert!(plain.len() > 500, "{plain:?}");
    assert_eq!(plain.iter().zip(&hooked).find(|(plain, hooked)| plain != hooked), None);
    assert_eq!(hooked.len(), plain.len());
}
