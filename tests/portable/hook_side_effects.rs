//! Tests that the hook does no harm to its process: the program behaves the same, and memory, descriptors and files do
//! not pile up.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::fixture::{Fixture, fixture, fixture_per_node};
use crate::support::{Target, items, run, text};

/// The journals that have a name in the file system.
fn journals(fixture: &Fixture) -> Vec<PathBuf> {
    let (_, found, _) = run(fixture.command("sh").args(["-c", r#"find "$HOME" "$TMPDIR" -name 'fdtrace-journal-*'"#]));
    found.lines().map(PathBuf::from).collect()
}

/// A path that leads to the target's journal.
pub fn journal_of(fixture: &Fixture, target: &Target) -> PathBuf {
    journals(fixture).pop().unwrap_or_else(|| {
        let fd = Target::table_of(target.pid).into_iter().find(|(_, link)| link.contains("fdtrace-journal")).unwrap().0;
        format!("/proc/{}/fd/{fd}", target.pid).into()
    })
}

#[test]
fn a_program_behaves_the_same_with_the_hook() {
    for fixture in fixture_per_node("hooked/side_effects.js") {
        let [plain, hooked] =
            [fixture.command("node"), fixture.hooked("node")].map(|mut node| run(node.arg("side_effects.js")));
        assert!(plain.1.contains("SIGTERM") && plain.2.contains("open 'fatal'"), "it ran to its end: {plain:?}");
        assert_eq!((hooked.0, hooked.1), (plain.0, plain.1));
        assert!(hooked.2.contains("open 'fatal'") && !hooked.2.contains("node-hook"), "{}", hooked.2);
        assert_eq!(journals(&fixture), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_librarys_promises_keep_their_properties_and_a_mock_sees_no_call_of_the_hook() {
    for fixture in fixture_per_node("hooked/library_promises.js") {
        assert_eq!(
            run(fixture.hooked("node").arg("library_promises.js")),
            (0, "cancelled true\n0\n".into(), String::new())
        );
    }
}

#[test]
fn the_hook_stays_out_of_the_stacks_of_errors() {
    for fixture in fixture_per_node("hooked/error_stacks.js") {
        let [plain, hooked] =
            [fixture.command("node"), fixture.hooked("node")].map(|mut node| run(node.arg("error_stacks.js")));
        assert!(plain.1.ends_with("EADDRINUSE null\n"), "it ran to its end: {plain:?}");
        assert_eq!(Vec::from_iter(hooked.1.lines()), Vec::from_iter(plain.1.lines()));
    }
}

#[test]
fn a_program_runs_even_where_the_hook_cannot_write() {
    let fixture = fixture("hooked/pools.js");
    let script = "ulimit -f 0; ./node -e 'require(`fs`).openSync(`/dev/null`); process.exitCode = 7'";
    assert_eq!(run(fixture.hooked("sh").args(["-c", script])), (7, String::new(), String::new()));
}

#[test]
fn the_hooks_memory_and_journal_follow_what_is_live() {
    let fixture = fixture("hooked/churn.js");
    let mut target = fixture.start(&[]);
    let report = fixture.trace(&mut target, 3);
    assert_eq!(report.site("leak")["open"], 9, "fdtrace follows the journal through its generations");
    assert!(!report.warnings().contains("damaged"));
    // The stacks of 18,000 opens would take 40 MB.
    assert!(fs::metadata(journal_of(&fixture, &target)).unwrap().len() < 400_000);
    assert!(fs::read_to_string(fixture.path("growth.txt")).unwrap().parse::<i64>().unwrap() < 4_000_000);
}

#[test]
fn the_journal_is_private_and_goes_with_the_process() {
    let fixture = fixture("hooked/pools.js");
    let target = fixture.start(&[]);
    let journal = fs::metadata(journal_of(&fixture, &target)).unwrap();
    assert_eq!((journal.mode() & 0o777, journal.nlink()), (0o600, u64::from(cfg!(target_os = "macos"))));
}

#[test]
fn where_the_journal_needs_a_name_the_next_process_removes_a_killed_ones() {
    let fixture = fixture("hooked/pools.js");
    let on_a_mac = |arguments: &[&str]| fixture.hooked_as_on_a_mac(arguments);
    let mut target = Target::start(&mut on_a_mac(&["pools.js"]));
    assert_eq!(fixture.trace(&mut target, 1).site("leak")["open"], 1);
    let [journal] = &journals(&fixture)[..] else { panic!("{:?}", journals(&fixture)) };
    assert_eq!(fs::metadata(journal.parent().unwrap()).unwrap().mode() & 0o777, 0o700);

    run(&mut on_a_mac(&["-e", "0"]));
    assert_eq!(journals(&fixture), std::slice::from_ref(journal), "one that exits removes its own, and no live one's");
    kill(Pid::from_raw(target.pid as i32), Signal::SIGKILL).unwrap();
    drop(target);
    run(&mut on_a_mac(&["-e", "0"]));
    assert_eq!(journals(&fixture), [] as [PathBuf; 0]);
}

#[test]
fn the_hook_leaks_nothing_itself_when_workers_are_terminated() {
    for fixture in fixture_per_node("hooked/workers.js") {
        let mut target = fixture.start(&[]);
        let report = fixture.trace(&mut target, 2);
        let descriptors = items(&report.process(target.pid)["descriptors"]);
        assert_eq!(
            descriptors.iter().filter(|descriptor| text(&descriptor["target"]).contains("fdtrace-journal")).count(),
            1
        );
    }
}

#[test]
fn workers_that_end_in_their_first_run_leave_no_descriptor_and_no_file() {
    for fixture in fixture_per_node("hooked/brief_workers.js") {
        let mut plain = fixture.hooked("node");
        plain.arg("brief_workers.js");
        for mut node in [plain, fixture.hooked_as_on_a_mac(&["brief_workers.js"])] {
            assert_eq!(run(&mut node), (0, "0\n".into(), String::new()));
            assert_eq!(journals(&fixture), [] as [PathBuf; 0]);
        }
    }
}

#[test]
fn a_launch_leaves_the_hook_out_where_node_would_refuse_it() {
    let fixture = fixture("hooked/workers.js");
    let script = "./node --permission -e 0 2>/dev/null || ./node --experimental-permission -e 0";
    let (status, report) = fixture.launch(&["sh", "-c", script]);
    assert!(status == 0 && report.warnings().contains("permission model"), "{status}");
    let (_, report) = fixture.launch(&["./node", "-e", "0", "--", "--permission-mode=ask"]);
    assert!(!report.warnings().contains("permission model"), "{}", report.warnings());
}
