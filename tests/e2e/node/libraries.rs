//! Tests with real npm packages, and of whether a frame counts as the application's or a dependency's.

use serde_json::json;

use super::{nodes, start_upstreams};
use crate::support::{assert_has, items, text, trace, trace_as_text};

#[test]
fn watches_are_charged_to_chokidar_with_its_listener() {
    for node in nodes() {
        let (_target, report) = trace(&node.program("watcher.js", &["SCRIPT", "200"]), 1);
        let site = report.sites().iter().find(|site| site["resource"] == "watch").unwrap();
        assert_eq!(site["package"], json!({"name": "chokidar", "version": "4.0.3"}));
        assert!(text(&site["frame"]["file"]).ends_with("chokidar/handler.js") && site["open"].as_u64() > Some(200));
        assert!(text(&site["targets"][0]["name"]).ends_with("skills/browser/.venv"));
        assert_eq!(report.label(&site["application_frame"]), "listener");
        assert_eq!(site["application_frame"]["function"], "onSkillChanged");
        assert_eq!(
            report.summary(|site| site["resource"] == "watch" && site["package"].is_null()),
            ["own watch held 1"]
        );
    }
}

#[test]
fn the_first_screen_names_chokidar_and_the_environment() {
    let node = nodes().last().unwrap();
    let text = trace_as_text(&node.program("watcher.js", &["SCRIPT", "6000"]), 1, &[]);
    let screen = text.lines().take(24).collect::<Vec<_>>().join("\n");
    assert_has(&screen, &["inotify watches", "in chokidar 4.0.3", "skills/browser/.venv/", "onSkillChanged"]);
}

#[test]
fn orphans_pipes_and_terminals_are_charged_to_their_spawning_lines() {
    for node in nodes() {
        let (_target, report) = trace(&node.script("children.js"), 2);
        let site = |resource: &str, label: &str| {
            let is_at = |site: &serde_json::Value| {
                [&site["frame"], &site["application_frame"]].map(|frame| report.label(frame)).contains(&label.into())
            };
            let found = report.sites().iter().find(|site| site["resource"] == resource && is_at(site));
            found.unwrap_or_else(|| panic!("{resource} at {label}, among {:#?}", report.summary(|_| true)))
        };
        let orphans = &site("process", "wrapper")["families"][0];
        assert_eq!((&orphans["condition"], &orphans["count"]), (&json!("orphan"), &json!(2)));
        assert_eq!(report.label(&orphans["signal"]["frame"]), "kill");
        assert_eq!(site("descriptor", "wrapper")["kinds"], json!({"socket": 4}));
        assert_eq!((&site("process", "tidy")["open"], &site("process", "terminal")["open"]), (&json!(0), &json!(2)));

        let terminals = site("descriptor", "terminal");
        assert_eq!((&terminals["kinds"], &terminals["frame"]["module"]), (&json!({"terminal": 2}), &json!("pty.node")));
        assert!(text(&terminals["package"]["name"]).starts_with("@lydell/node-pty"));
        assert!(items(&terminals["stacks"][0]["frames"]).iter().any(|frame| frame["module"] == "libc.so.6"));
    }
}

#[test]
fn the_package_of_the_entry_script_is_the_application() {
    let node = nodes().next().unwrap();
    for (prefix, arguments) in [("project", &[][..]), ("usr/lib", &["set the title"])] {
        let program = node.program("installed.js", &[&["./command"], arguments].concat());
        program.shell(&format!(
            r#"app={prefix}/node_modules/app; cache=$app/node_modules/@acme/cache; mkdir -p $cache
               cp "$SOURCE" "$(dirname "$SOURCE")/rounds.js" $app; ln -s $app/installed.js command
               echo '{{"version": "1.2.3"}}' > $cache/package.json
               echo 'exports.warm = () => require("fs").openSync("/dev/zero");' > $cache/index.js"#
        ));
        let (_target, report) = trace(&program, 1);
        assert_eq!(report.site("own")["package"], json!(null), "{prefix}");
        let cache = report.sites().iter().find(|site| !site["package"].is_null()).unwrap();
        assert_eq!(cache["package"], json!({"name": "@acme/cache", "version": "1.2.3"}));
        assert_eq!(report.label(&cache["application_frame"]), "through the dependency", "{prefix}");
    }
}

#[test]
fn express_under_load_raises_an_alarm_only_for_the_route_that_leaks() {
    let node = nodes().last().unwrap();
    let (_target, healthy) = trace(&node.script("server.js"), 1);
    assert!(healthy.sites().iter().any(|site| site["opened"].as_u64() > Some(500)), "there was load");
    assert_eq!(healthy.alarms(), [""; 0]);
    let (_target, leaking) = trace(&node.program("server.js", &["SCRIPT", "leak"]), 1);
    assert_eq!(leaking.alarms(), [format!("leak leak {}", leaking.site("leak")["open"])]);
}

#[test]
fn where_a_library_hides_its_caller_no_line_is_blamed_and_the_hook_is_suggested() {
    let node = nodes().last().unwrap();
    let program = node.script("deferred_opens.js");
    let _upstreams = start_upstreams(&node, &program);
    let (_target, report) = trace(&program, 6);
    let alarm_in = |package| {
        let mut alarms = report.sites().iter().filter(|site| site["alarm"] == true);
        alarms.find(|site| site["package"]["name"] == package).unwrap()
    };
    assert_eq!(report.label(&alarm_in("ioredis")["application_frame"]), "leak ioredis");
    assert!(alarm_in("got")["application_frame"].is_null() && alarm_in("chokidar")["application_frame"].is_null());
    assert_has(&report.warnings(), &["A caller is hidden", "fdtrace hook node"]);
}
