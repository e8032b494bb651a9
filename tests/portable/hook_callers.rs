//! Tests that the hook finds the application's line behind real pools, libraries that put their opens off, and `npx`.

use serde_json::json;

use crate::fixture::{Fixture, fixture_per_node};
use crate::support::{Report, Target, items};

/// Makes a fixture for each Node, with the clients of the pools, and starts the servers that those talk to.
fn with_upstreams(name: &str, packages: &'static str) -> impl Iterator<Item = (Fixture, Target)> {
    fixture_per_node(name).map(move |fixture| {
        let fixture = fixture.with_packages(&format!("mysql2 pg ws {packages}"));
        fixture.program.shell(r#"cd "$(dirname "$SOURCE")/../node" && cp pool_clients.js upstreams.js "$OLDPWD""#);
        let upstreams = Target::start(fixture.command("node").arg("upstreams.js"));
        (fixture, upstreams)
    })
}

fn assert_last_users(report: &Report) {
    assert_eq!(report.alarms_by_line(), ["fetch 5", "http 5", "https 5", "mysql2 checkout 5", "pg checkout 5"]);
    assert!(report.sites().iter().all(|site| site["used_by_others"] == 0));
    assert!(!report.warnings().contains("pool"), "{}", report.warnings());
}

#[test]
fn a_connection_is_charged_to_its_last_user_and_names_its_dialler() {
    for (fixture, _upstreams) in with_upstreams("node/pools.js", "") {
        let report = fixture.trace(&mut fixture.start(&[]), 5);
        assert_last_users(&report);
        let alarms = report.sites().iter().filter(|site| site["alarm"] == true);
        let mut diallers: Vec<_> = alarms.map(|site| report.label(&site["opened_by"])).collect();
        diallers.sort();
        assert_eq!(diallers, ["fetch", "http", "https", "mysql2", "pg"].map(|library| format!("correct {library}")));
    }
}

#[test]
fn so_it_is_in_a_pool_that_was_filled_or_even_drained_before_the_attach() {
    for (fixture, _upstreams) in with_upstreams("node/pools.js", "") {
        assert_last_users(&fixture.trace(&mut fixture.start(&["warm"]), 5));
        let mut drained = fixture.start(&[]);
        drained.rounds(5);
        assert_last_users(&fixture.trace(&mut drained, 0));
    }
}

#[test]
fn a_checkout_is_seen_without_a_write_and_is_not_charged_to_the_line_that_released() {
    for (fixture, _upstreams) in with_upstreams("hooked/checkouts.js", "") {
        assert_eq!(fixture.trace(&mut fixture.start(&[]), 5).alarms_by_line(), ["mysql2 5", "pg 5"]);
        let report = fixture.trace(&mut fixture.start(&["waiting"]), 5);
        assert_eq!(report.site("waiter")["open"], 5);
    }
}

#[test]
fn in_random_traffic_only_the_guilty_lines_are_blamed() {
    for ((fixture, _upstreams), seed) in with_upstreams("node/random_traffic.js", "axios").zip(1..) {
        let report = fixture.trace(&mut fixture.start(&[&seed.to_string()]), 6);
        assert_eq!(report.alarms_by_line(), ["fetch", "http", "mysql2", "pg"].map(|name| format!("leak {name} 30")));
    }
}

#[test]
fn a_pool_that_the_hook_does_not_recognise_is_followed_by_its_writes() {
    for (fixture, _upstreams) in with_upstreams("node/knex_transactions.js", "knex") {
        assert_eq!(fixture.trace(&mut fixture.start(&[]), 5).alarms_by_line(), ["only begun 5", "queried 5"]);
    }
}

#[test]
fn a_response_that_only_the_collector_cancelled_is_reported() {
    for (fixture, _upstreams) in with_upstreams("node/dropped_responses.js", "") {
        assert_eq!(fixture.trace(&mut fixture.start(&[]), 1).collected_by_line(), ["dropped 5"]);
    }
}

#[test]
fn an_open_that_a_library_puts_off_is_charged_to_its_caller_as_approximate() {
    for (fixture, _upstreams) in with_upstreams("node/deferred_opens.js", "chokidar got ioredis") {
        let report = fixture.trace(&mut fixture.start(&[]), 5);
        // On macOS the folders and their files are two resources, and so two sites.
        let watched: &[&str] =
            if cfg!(target_os = "linux") { &["leak chokidar 15"] } else { &["leak chokidar 10", "leak chokidar 5"] };
        assert_eq!(report.alarms_by_line(), [watched, &["leak got 5", "leak ioredis 5"]].concat());
        let mut alarms = report.sites().iter().filter(|site| site["alarm"] == true);
        assert!(alarms.all(|site| site["application_frame"]["approximate"] == true));
    }
}

#[test]
fn orphans_behind_npx_are_one_site_at_the_services_own_spawn() {
    let fixture = fixture_per_node("node/npx.js").last().unwrap().with_npx();
    fixture.program.shell(crate::support::INSTALL_NOTES_SERVER);
    let report = fixture.trace(&mut fixture.start(&[]), 6);
    let orphans = &report.sites()[0];
    println!("{:#?}", report.summary(|site| site["resource"] == "process"));
    assert_eq!((&orphans["resource"], &*report.alarms()[0]), (&json!("process"), "spawn leak 6"));
    // A snapshot may or may not have caught the shell between npx and a server, so there can be two families.
    for family in items(&orphans["families"]) {
        assert_eq!((&family["condition"], &*report.label(&family["signal"]["frame"])), (&json!("orphan"), "kill"));
    }
}
