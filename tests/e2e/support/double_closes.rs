//! Describes the double closes in a report, which every backend has to name alike.

use serde_json::Value;

use super::{Report, items, text};

/// The label of the application's frame, and the package that it called, or else `collector`.
fn closer(report: &Report, own: &Value, blamed: &Value, by_collector: &Value) -> String {
    match blamed["package"]["name"].as_str() {
        _ if by_collector == true => "collector".to_owned(),
        Some(package) => format!("{} through {package}", report.label(own)),
        None => report.label(own),
    }
}

/// Describes each double close as `COUNT FILE: FIRST CLOSE, SECOND CLOSE`.
pub fn double_closes(report: &Report) -> Vec<String> {
    let describe = |failure: &Value| {
        let own = &failure["first_close_application_frame"];
        let first = closer(report, own, &failure["first_close"], &failure["first_close_by_collector"]);
        let second = closer(report, &failure["application_frame"], &failure["frame"], &failure["by_collector"]);
        let file = text(&failure["target"]).rsplit('/').next().unwrap();
        format!("{} {file}: {first}, {second}", failure["closed_twice"])
    };
    let serious = items(&report.json["failures"]).iter().filter(|failure| failure["serious"] == true);
    let mut lines: Vec<String> = serious.map(describe).collect();
    lines.sort();
    lines
}

/// Checks the report of one round of `node/double_close.js`.
pub fn assert_all_are_named(report: &Report) {
    let expected = [
        "1 double_close.js: worker first, worker second",
        "1 empty.zip: handle first, library second through yauzl",
        "1 empty.zip: library first through yauzl, handle second",
        "1 full: collector, forgotten second",
        "20 null: direct first, direct second",
    ];
    assert_eq!(double_closes(report), expected);
    let opener = |label| report.label(&report.failure(label)["opened_by"]);
    let openers = ["direct second", "handle second", "forgotten second"].map(opener);
    assert_eq!(openers, ["direct open", "handle open", "forgotten open"]);
}
