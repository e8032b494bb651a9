//! Tests that the hook names the right line for each of the ways in which Node opens a descriptor or starts a child.

use serde_json::json;

use crate::fixture::{fixture, fixture_per_node};
use crate::support::{Report, Target, assert_has, items, text};

/// How many descriptors are open from each labelled line.
fn open_at<const COUNT: usize>(report: &Report, labels: [&str; COUNT]) -> [u64; COUNT] {
    println!("{:#?}", report.summary(|_| true));
    let sites = || report.sites().iter().filter(|site| site["resource"] == "descriptor");
    labels.map(|label| {
        sites().filter(|site| report.label(&site["frame"]) == label).map(|site| site["open"].as_u64().unwrap()).sum()
    })
}

#[test]
fn callbacks_promises_and_directories() {
    for fixture in fixture_per_node("node/thread_pool.js") {
        let mut target = fixture.start(&[]);
        let attached = fixture.trace(&mut target, 1);
        let labels = ["callback", "promise", "directory", "directory callback", "closed"];
        assert_eq!(open_at(&attached, labels), [50, 50, 50, 50, 0]);
        assert_eq!(
            (&attached.failure("missing")["errno"], &attached.failure("missing")["count"]),
            (&json!("ENOENT"), &json!(50))
        );
        assert_eq!((&attached.json["backend"], &attached.site("promise")["opened"]), (&json!("poll"), &json!(null)));
        assert_has(
            text(&attached.site("promise")["source"]["text"]),
            &["kept.push(await fs.promises.open(__filename))"],
        );
        #[cfg(target_os = "linux")]
        attached.assert_table_matches_proc(target.pid);
    }
}

#[test]
fn streams_connections_and_workers() {
    for fixture in fixture_per_node("node/later_ticks.js") {
        let report = fixture.trace(&mut fixture.start(&[]), 1);
        let labels = ["read stream", "write stream", "by address", "by name", "http", "in a worker", "drained"];
        assert_eq!(open_at(&report, labels), [3, 3, 3, 3, 3, 1, 0]);
    }
}

#[test]
fn servers_datagrams_tls_and_second_addresses() {
    for fixture in fixture_per_node("hooked/other_sockets.js") {
        let report = fixture.trace(&mut fixture.start(&[]), 1);
        let labels = ["tls", "second address", "local", "datagram", "listener", "accepted"];
        assert_eq!(open_at(&report, labels), [1, 1, 1, 1, 1, 2]);
    }
}

#[test]
fn es_modules() {
    for fixture in fixture_per_node("node/module and worker.mjs") {
        let report = fixture.trace(&mut fixture.start(&[]), 2);
        assert_eq!(open_at(&report, ["method", "worker", "worker on the pool"]), [2, 2, 2]);
        let frame = &report.site("method")["frame"];
        assert_eq!((&frame["function"], &frame["approximate"]), (&json!("reopen"), &json!(false)));
    }
}

#[test]
fn orphans_pipes_and_terminals() {
    for fixture in fixture_per_node("node/children.js").map(|fixture| fixture.with_packages("@lydell/node-pty")) {
        let report = fixture.trace(&mut fixture.start(&[]), 2);
        let site = |resource: &str, label: &str| {
            let is_at = |site: &serde_json::Value| {
                ["frame", "application_frame"].iter().any(|field| report.label(&site[field]) == label)
            };
            let found = report.sites().iter().find(|site| site["resource"] == resource && is_at(site));
            found.unwrap_or_else(|| panic!("{resource} at {label}, among {:#?}", report.summary(|_| true)))
        };
        let orphans = site("process", "wrapper");
        assert_eq!((&orphans["open"], &orphans["families"][0]["condition"]), (&json!(2), &json!("orphan")));
        assert_eq!(report.label(&orphans["families"][0]["signal"]["frame"]), "kill");
        assert_eq!(site("descriptor", "wrapper")["kinds"], json!({"socket": 4}));
        assert_eq!(site("process", "terminal")["open"], 2);
        let terminals = site("descriptor", "terminal");
        assert!(terminals["kinds"]["terminal"].as_u64() >= Some(2), "{terminals:#}");
        assert_eq!(terminals["package"], json!({"name": "@lydell/node-pty", "version": "1.1.0"}));
    }
}

#[test]
fn watchers_are_charged_to_chokidar() {
    for fixture in fixture_per_node("node/watcher.js").map(|fixture| fixture.with_packages("chokidar")) {
        let report = fixture.trace(&mut fixture.start(&["200"]), 1);
        let site = &report.sites()[0];
        assert_eq!(site["resource"], if cfg!(target_os = "linux") { "watch" } else { "descriptor" });
        assert_eq!(site["package"], json!({"name": "chokidar", "version": "4.0.3"}));
        assert!(site["open"].as_u64() >= Some(200) && text(&site["targets"][0]["name"]).contains("/.venv"), "{site:#}");
        assert_eq!(report.site("own watch")["open"], 1);
    }
}

#[test]
fn a_terminal_that_node_pty_cannot_get_is_a_failure_at_its_caller() {
    let fixture = fixture("hooked/no_terminal.js").with_packages("@lydell/node-pty");
    let (_, report) = fixture.launch(&["sh", "-c", "ulimit -n 100; exec ./node no_terminal.js"]);
    let failure = items(&report.json["failures"]).iter().find(|failure| failure["call"] == "forkpty").unwrap();
    assert_eq!((&*report.label(&failure["application_frame"]), &failure["errno"]), ("spawn", &json!("EMFILE")));
}

#[test]
fn what_an_addon_opens_is_charged_to_its_caller() {
    // better-sqlite3 needs Node 22 or later.
    let fixture =
        fixture_per_node("hooked/addons.js").last().unwrap().with_packages("better-sqlite3 classic-level leveldown");
    // LevelDB holds its lock, its two logs and its manifest, and SQLite the database and its log.
    assert_eq!(fixture.trace(&mut fixture.start(&[]), 5).alarms_by_line(), ["callback 20", "level 20", "sqlite 10"]);
}

#[test]
fn an_addon_that_calls_back_late_is_still_charged() {
    let fixture = fixture("hooked/slow_addon.js").with_packages("leveldown");
    assert_eq!(fixture.trace(&mut fixture.start(&[]), 5).alarms_by_line(), ["slow 20"]);
}

#[test]
fn on_a_mac_a_directory_watcher_counts_although_it_holds_no_descriptor() {
    let fixture = fixture("hooked/directory_watchers.js");
    let report = fixture.trace(&mut Target::start(&mut fixture.hooked_as_on_a_mac(&["directory_watchers.js"])), 6);
    assert_eq!(report.alarms(), ["leak leak 6"]);
    assert_eq!((&report.site("leak")["resource"], &report.site("replaced")["open"]), (&json!("watch"), &json!(1)));
}

#[test]
fn source_maps_of_bundles() {
    let fixture = fixture("node/bundled.ts");
    let esbuild = concat!(env!("CARGO_MANIFEST_DIR"), "/../node_modules/.bin/esbuild");
    for options in ["--sourcemap=inline", "--sourcemap=linked --sources-content=false"] {
        fixture
            .program
            .shell(&format!("'{esbuild}' bundled.ts --bundle --minify --platform=node --outfile=a.js {options}"));
        let report = fixture.trace(&mut Target::start(fixture.hooked("node").arg("a.js")), 1);
        let site = report.site("leak");
        assert_eq!(report.call_path(site)[..2], ["leak", "caller"], "{options}");
        assert_eq!(site["frame"]["approximate"], false, "{options}");
        assert_has(text(&site["source"]["text"]), &["return openSync(source.path, 'r');"]);
    }
}

#[test]
fn code_that_was_compiled_in_memory_is_mapped_or_has_no_line() {
    for fixture in fixture_per_node("hooked/in_memory.js") {
        let mut target = fixture.start(&[]);
        // The files are made to look older than the program, as real sources are.
        fixture.program.shell("touch -t 200101010000 mapped.ts unmapped.ts");
        let report = fixture.trace(&mut target, 1);
        let frame =
            |file| &report.sites().iter().find(|site| text(&site["frame"]["file"]).ends_with(file)).unwrap()["frame"];
        assert_eq!((&frame("/mapped.ts")["line"], &frame("/mapped.ts")["approximate"]), (&json!(2), &json!(false)));
        assert_eq!(frame("/unmapped.ts")["line"], json!(null));
        assert_has(&report.warnings(), &["unmapped.ts was compiled in memory"]);
    }
}

#[test]
fn a_note_that_the_table_contradicts_blames_nobody() {
    let fixture = fixture("hooked/unseen_close.js");
    let report = fixture.trace(&mut fixture.start(&[]), 6);
    let leak = report.sites().iter().find(|site| site["targets"][0]["name"] == "/dev/zero").unwrap();
    assert_eq!((&leak["open"], &leak["frame"], open_at(&report, ["tidy"])), (&json!(6), &json!(null), [0]));
    assert_has(&report.warnings(), &["Some lines are not known"]);
}

#[test]
fn a_launch_adds_the_hook_and_keeps_what_a_sudden_end_would_erase() {
    for fixture in fixture_per_node("node/leak_and_die.js") {
        let (status, report) = fixture.launch(&["./node", "leak_and_die.js"]);
        assert_eq!(
            (status, &report.call_path(report.site("leak"))[..2]),
            (128 + 9, &["leak", "caller"].map(String::from)[..])
        );
        assert_eq!(std::fs::read_dir(fixture.path("tmp")).unwrap().count(), 0, "nothing is left behind");
    }
    let fixture = fixture("node/exhaustion.js");
    let (status, report) = fixture.launch(&["sh", "-c", "ulimit -n 200; exec ./node exhaustion.js"]);
    assert_eq!(
        (status, &report.site("leak")["verdict"], &report.failure("leak")["errno"]),
        (1, &json!("leak"), &json!("EMFILE"))
    );
    let last_allowed =
        items(&report.json["processes"][0]["descriptors"]).iter().find(|descriptor| descriptor["fd"] == 199);
    assert_eq!(last_allowed.map(|descriptor| &descriptor["site"]), Some(&report.site("leak")["id"]));
}

#[test]
fn a_neighbour_that_cleans_up_is_not_blamed() {
    for fixture in fixture_per_node("hooked/tidy_neighbours.js") {
        let report = fixture.trace(&mut fixture.start(&[]), 3);
        let holding = report.summary(|site| site["open"] != 0);
        assert!(!holding.iter().any(|site| site.starts_with("tidy")), "{holding:#?}");
        assert_eq!(open_at(&report, ["directory"]), [3]);
        assert!(holding.contains(&"daemon held 3".into()), "{holding:#?}");
    }
}

#[test]
fn half_a_character_or_a_wrong_pid_damages_no_note() {
    let fixture = fixture("hooked/odd_arguments.js");
    let report = fixture.trace(&mut fixture.start(&[]), 1);
    assert_eq!(report.site("spawn")["open"], 2);
    assert!(!report.warnings().contains("damaged"), "{}", report.warnings());
}

#[test]
fn odd_paths_and_a_failed_close_lose_no_line() {
    for fixture in fixture_per_node("hooked/odd_paths.js") {
        let report = fixture.trace(&mut fixture.start(&[]), 3);
        for label in ["behind link", "bytes", "failed close", "no working directory"] {
            assert_eq!(report.site(label)["open"], 3, "{label}");
        }
    }
}
