//! Reads fdtrace's JSON report, and names its frames by the labels in the test program's source.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Program, Target};

pub struct Report {
    pub json: Value,
    /// The end of the source's path, from its last slash on.
    file: String,
    /// Each label in the source, with its line number.
    labels: Vec<(String, u64)>,
}

/// The elements of a JSON array.
#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// The contents of a JSON string, or nothing for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Report {
    /// Parses a report, and checks that each site's counts agree with one another, as they must in every report.
    pub fn parse(json: &str, program: &Program) -> Self {
        let file = format!("/{}", program.source.file_name().unwrap().display());
        let report = Self { json: serde_json::from_str(json).unwrap(), file, labels: program.labels() };
        assert_eq!(report.json["schema"], 1);
        for site in report.sites() {
            let number = |value: &Value| value.as_u64().unwrap();
            // Polling sees what is open, but not every open and close.
            let is_polled = report.json["backend"] == "poll";
            let known = if is_polled { &["open"][..] } else { &["opened", "closed", "open"] };
            if !is_polled {
                assert_eq!(number(&site["opened"]) - number(&site["closed"]), number(&site["open"]), "{site:#}");
            }
            assert_eq!(site["kinds"].as_object().unwrap().values().map(number).sum::<u64>(), site["open"], "{site:#}");
            for &count in known {
                let of_stacks: u64 = items(&site["stacks"]).iter().map(|stack| number(&stack[count])).sum();
                assert_eq!(of_stacks, site[count], "{site:#}");
            }
        }
        report
    }

    pub fn sites(&self) -> &[Value] {
        items(&self.json["sites"])
    }

    /// The label on the frame's line, or else `function:line`.
    pub fn label(&self, frame: &Value) -> String {
        let label =
            self.labels.iter().find(|(_, line)| frame["line"] == *line && text(&frame["file"]).ends_with(&self.file));
        label.map_or_else(|| format!("{}:{}", text(&frame["function"]), frame["line"]), |(label, _)| label.clone())
    }

    /// The one site that is blamed on the labelled line.
    #[track_caller]
    pub fn site(&self, label: &str) -> &Value {
        let found: Vec<_> = self.sites().iter().filter(|site| self.label(&site["frame"]) == label).collect();
        assert_eq!(found.len(), 1, "sites at {label}, among {:#?}", self.summary(|_| true));
        found[0]
    }

    /// Describes each site that is `wanted` as `LABEL VERDICT OPEN`. So `leak held 6` is the line with the label
    /// `leak`.
    pub fn summary(&self, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        let line = |site: &Value| format!("{} {} {}", self.label(&site["frame"]), text(&site["verdict"]), site["open"]);
        self.sites().iter().filter(|site| wanted(site)).map(line).collect()
    }

    pub fn alarms(&self) -> Vec<String> {
        self.summary(|site| site["alarm"] == true)
    }

    /// Describes each alarm as `LABEL OPEN`, with the label of the application's line, in alphabetical order.
    pub fn alarms_by_line(&self) -> Vec<String> {
        println!("{:#?}", self.summary(|site| site["open"] != 0));
        let alarms = self.sites().iter().filter(|site| site["alarm"] == true);
        let mut lines: Vec<_> =
            alarms.map(|site| format!("{} {}", self.label(&site["application_frame"]), site["open"])).collect();
        lines.sort();
        lines
    }

    /// Describes each site that the garbage collector has closed for as `LABEL COUNT`, with the application's line.
    pub fn collected_by_line(&self) -> Vec<String> {
        let collected = self.sites().iter().filter(|site| site["closed_by_collector"] != 0);
        collected
            .map(|site| format!("{} {}", self.label(&site["application_frame"]), site["closed_by_collector"]))
            .collect()
    }

    /// The labels of the frames in a site's first stack, innermost first, without the frames of the runtime.
    pub fn call_path(&self, site: &Value) -> Vec<String> {
        let frames = items(&site["stacks"][0]["frames"]).iter().filter(|frame| frame["runtime"] == false);
        frames.map(|frame| self.label(frame)).collect()
    }

    #[track_caller]
    pub fn process(&self, pid: u32) -> &Value {
        items(&self.json["processes"]).iter().find(|process| process["pid"] == pid).expect("the process is listed")
    }

    #[track_caller]
    pub fn failure(&self, label: &str) -> &Value {
        let failures = items(&self.json["failures"]);
        failures
            .iter()
            .find(|failure| self.label(&failure["frame"]) == label)
            .unwrap_or_else(|| panic!("{label} in {failures:#?}"))
    }

    pub fn warnings(&self) -> String {
        items(&self.json["warnings"]).iter().map(text).collect::<Vec<_>>().join("\n")
    }

    /// Asserts that the probes alone got a process's table right. fdtrace corrects its table from `/proc` at the end,
    /// but warns when it does, so there must be no warning.
    #[track_caller]
    pub fn assert_exact(&self, pid: u32) {
        assert_eq!((self.warnings(), &self.json["lost_events"]), (String::new(), &0.into()));
        self.assert_table_matches_proc(pid);
    }

    /// Asserts that the report lists the same descriptors for a process as `/proc` does now.
    #[track_caller]
    pub fn assert_table_matches_proc(&self, pid: u32) {
        let as_link = |descriptor: &Value| match (text(&descriptor["kind"]), text(&descriptor["target"])) {
            ("socket", _) => "socket".to_owned(),
            ("memfd", name) => format!("/{name} (deleted)"),
            ("epoll", _) => "anon_inode:[eventpoll]".to_owned(),
            ("inotify", _) => "anon_inode:inotify".to_owned(),
            (kind, name) if kind == name => format!("anon_inode:[{kind}]"),
            (_, path) => format!("{path}{}", if descriptor["deleted"] == true { " (deleted)" } else { "" }),
        };
        let descriptors = items(&self.process(pid)["descriptors"]).iter();
        let ours: BTreeMap<u64, String> =
            descriptors.map(|descriptor| (descriptor["fd"].as_u64().unwrap(), as_link(descriptor))).collect();
        let mut real = Target::table_of(pid);
        // The link of a socket holds its inode, which `as_link` cannot rebuild.
        for link in real.values_mut().filter(|link| link.starts_with("socket:")) {
            *link = "socket".to_owned();
        }
        assert_eq!(ours, real);
    }
}
