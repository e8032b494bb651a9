//! Tests three typical leaks (a directory traversal, terminals and orphans), from DTrace's output to the report.

use serde_json::json;

use super::image::Image;
use super::transcript::{GOES_ON, TARGET, Transcript, assert_shows, file};
use crate::event::{Description, Kind};
use crate::report::{LimitOf, Verdict};

#[test]
fn a_traversal() {
    let mut transcript = Transcript::new();
    for _ in 0..6 {
        for index in 0..200 {
            let directory =
                if index < 180 { format!("browser/.venv/lib/p{}", index / 30) } else { format!("s{}", index / 5) };
            transcript.open("open_file", &format!("skills/{directory}/{index}.py"));
        }
        let config = transcript.open("open_file", "config.json");
        transcript.close("open_file", config);
        transcript.wait(500);
    }
    let report = transcript.report(GOES_ON);
    let (site, forecast) = (&report.sites[0], &report.forecasts[0]);
    assert_eq!((site.verdict, site.counts.opened, site.counts.open), (Verdict::Leak, Some(1206), 1200));
    assert_eq!((forecast.limit_of, forecast.bursts_left), (LimitOf::SpawnCeiling, Some(46)));
    assert_eq!((&*report.backend, &report.warnings[..]), ("dtrace", &[][..]));
    let parts = [
        "3 -> 1,203 descriptors",
        "10,240 descriptors, beyond which spawn fails",
        "open_file  ",
        "5 | call(); // @open",
    ];
    assert_shows(&report, &parts);
    assert_shows(&report, &["via main", "1,080  /w/skills/browser/.venv/", "read-only, opened in directory order"]);
}

#[test]
fn terminals() {
    let mut transcript = Transcript::new();
    for child in TARGET + 1..=TARGET + 6 {
        let opened = [(); 2].map(|()| transcript.open("open_terminal", "/dev/ptmx"));
        transcript.call("spawned", TARGET, "start_server", &format!("{child} 0"));
        transcript.plain("executed", child, "");
        transcript.call("opened", TARGET, "open_terminal", &format!("kqueue {} -1 -1 \"\\0\"", opened[1] + 1));
        transcript.table.insert(opened[1] + 1, Description { kind: Kind::Kqueue, ..Description::default() }.into());
        transcript.wait(20);
        transcript.plain("exited", child, "0");
        transcript.plain("reaped", TARGET, &child.to_string());
        transcript.wait(480);
    }
    let report = transcript.report(GOES_ON);
    assert_eq!(report.sites[0].frame.as_ref().unwrap().line, Image::line("terminal"));
    assert_eq!((report.sites[1].counts.opened, report.sites[1].verdict), (Some(6), Verdict::Closed));
    assert_shows(
        &report,
        &["3 descriptors left per child that exited", "LEAK  12 terminals, 6 kqueues", "12  /dev/ptmx"],
    );
}

#[test]
fn orphans() {
    let mut transcript = Transcript::new();
    for wrapper in (TARGET + 10..).step_by(10).take(6) {
        let server = wrapper + 1;
        transcript.add_process(server, 1, "node server.js");
        transcript.call("spawned", TARGET, "start_server", &format!("{wrapper} 0"));
        transcript.plain("executed", wrapper, "");
        transcript.call("spawned", wrapper, "main", &format!("{server} 1"));
        transcript.plain("executed", server, "");
        transcript.wait(200);
        transcript.call("signalled", TARGET, "stop_server", &format!("{wrapper} 15"));
        transcript.plain("exited", wrapper, "15");
        transcript.plain("reaped", TARGET, &wrapper.to_string());
        transcript.wait(300);
    }
    let report = transcript.report(GOES_ON);
    assert_eq!(report.sites[0].frame.as_ref().unwrap().line, Image::line("spawn"));
    assert_shows(
        &report,
        &[
            "LEAK  6 orphaned processes, 36 MB",
            "-> node server.js",
            "server.c:17 sent SIGTERM",
            "Signal the process group",
        ],
    );
    assert_eq!(report.warnings[..], []);
    assert!(
        report
            .processes
            .iter()
            .filter(|it| it.orphan)
            .all(|it| it.descriptors.len() == 3 && it.descriptors[0].inherited)
    );
}

#[test]
fn a_traversal_in_node_gets_its_lines_from_the_hook() {
    const GENERATED_CODE: u64 = 0x1_2000_0000;
    let mut transcript = Transcript::new();
    let (script, journal) =
        (transcript.image.path("scan.js"), transcript.image.path(&format!("fdtrace-journal-{TARGET}-0-a")));
    std::fs::write(&script, "leak();\ntidy();\nspawn();\n").unwrap();
    transcript.table.insert(3, file(journal.to_str().unwrap(), 2));
    transcript.add_process(TARGET, 1, "node scan.js");
    let stack = |line: u32| {
        let frame = json!({"file": script, "line": line, "column": 1, "position": (line - 1) * 8, "start": [1, 1]});
        json!({"type": "stack", "id": line, "complete": true, "frames": [frame]})
    };
    let mut notes = vec![
        json!({"type": "journal", "format": 1, "generation": 1}),
        json!({"type": "whole"}),
        stack(1),
        stack(2),
        stack(3),
    ];
    for (round, stack) in (0..6).flat_map(|round| [(round, 2), (round, 1)]) {
        let (fd, at, id) = (4 + round, transcript.since_1970().as_millis() as u64, notes.len());
        transcript.call_from("opened", TARGET, GENERATED_CODE, &format!("open {fd} -1 0 \"{id}.txt\\0\""));
        let path = format!("/w/{id}.txt");
        notes.push(json!({"type": "note", "id": id, "stack": stack, "began": at, "at": at,
                          "what": "descriptor", "fd": fd, "inode": id, "mode": 0o100_644, "path": path}));
        if stack == 1 {
            transcript.table.insert(fd, file(&path, id as u64));
            transcript.wait(500);
        } else {
            transcript.close("main", fd);
            notes.push(json!({"type": "end", "id": id, "at": at}));
        }
    }
    // No system call fails here, so only the hook knows.
    notes.push(json!({"type": "failure", "id": 99, "stack": 3, "call": "spawn", "errno": "EBADF", "count": 2}));
    // DTrace sees this call too, but only the hook knows the script that made the first close.
    transcript.call_from("failed", TARGET, GENERATED_CODE, "close 9 40 \"\\0\"");
    let closed_before = json!({"closer": 1, "opener": 1, "path": "/w/twice", "was_number_reused": false});
    notes.push(json!({"type": "failure", "id": 100, "stack": 2, "call": "close", "errno": "EBADF", "count": 1,
                      "closed_before": closed_before}));
    std::fs::write(journal, notes.iter().map(|note| format!("{note}\n")).collect::<String>()).unwrap();

    let report = transcript.report(GOES_ON);
    let counts = report.sites.iter().map(|it| (it.frame.as_ref().unwrap().line, it.counts.opened, it.counts.open));
    assert_eq!(counts.collect::<Vec<_>>(), [(Some(1), Some(6), 6), (Some(2), Some(6), 0)]);
    assert_shows(
        &report,
        &["LEAK  6 files", "1 | leak();", "FAILED  spawn, 2 times: a descriptor's number is too high", "3 | spawn();"],
    );
    assert_shows(&report, &["FAILED  close, 1 time: closed twice", "scan.js:1\n  last for /w/twice"]);
}
