//! Tests that a real library is told from the application, however the two are packaged.

use std::process::Command;

use serde_json::json;

use super::{COMMONS_IO, Jdk, on_each_jdk};
use crate::support::{Program, Report, assert_has, run, trace, trace_as_text};

fn assert_leads_with_the_applications_line(report: &Report, rounds: u64) {
    let (_, version, _) = run(Command::new("dpkg-query").args([
        "--show",
        "--showformat=${source:Upstream-Version}",
        "libcommons-io-java",
    ]));
    let site = report.sites().iter().find(|site| !site["package"].is_null() && site["open"] != 0).unwrap();
    assert_eq!(site["package"], json!({ "name": "commons-io", "version": version }));
    assert_eq!(site["frame"]["file"], "org/apache/commons/io/FileUtils.java");
    assert_eq!((report.label(&site["application_frame"]), &site["open"]), ("leak".into(), &json!(rounds)));
}

fn on_class_path(jdk: &Jdk) -> Program {
    jdk.program("shop.Libraries", &["-cp", &format!(".:{COMMONS_IO}")])
}

#[test]
fn a_library_on_the_class_path_has_its_name_and_version() {
    on_each_jdk(|jdk| assert_leads_with_the_applications_line(&on_class_path(jdk).launch(), 1));
}

#[test]
fn so_has_one_that_a_manifest_names_or_that_is_merged_into_the_applications_jar() {
    let jdk = Jdk::debian();
    let program = jdk.restarted(on_class_path(&jdk), &["-jar", "shop.jar"]);
    let jar = format!("{}/jar", jdk.bin);
    program.shell(&format!(
        "echo 'Class-Path: {COMMONS_IO}' > manifest; {jar} cfme shop.jar manifest shop.Libraries shop"
    ));
    assert_leads_with_the_applications_line(&program.launch(), 1);
    program.shell(&format!(
        "{jar} xf {COMMONS_IO} org META-INF/maven; {jar} cfe shop.jar shop.Libraries shop org META-INF"
    ));
    assert_leads_with_the_applications_line(&program.launch(), 1);
}

#[test]
fn so_has_one_that_only_the_open_descriptors_show() {
    let mut program = Jdk::debian().program("shop.Libraries", &[]);
    program.command_line.splice(..0, ["env".to_owned(), format!("CLASSPATH=.:{COMMONS_IO}")]);
    assert_leads_with_the_applications_line(&trace(&program, 2).1, 2);
}

#[test]
fn the_line_is_quoted_from_the_project_that_the_class_was_built_in() {
    let jdk = Jdk::debian();
    let program =
        jdk.restarted(on_class_path(&jdk), &["-cp", &format!("target/classes:{COMMONS_IO}"), "shop.Libraries"]);
    program.shell(
        r#"mkdir -p target/classes src/main/java/shop; mv shop target/classes; cp -p "$SOURCE" src/main/java/shop"#,
    );
    let text = trace_as_text(&program, 6, &[]);
    assert_has(&text, &["LEAK  6 files", "| KEPT.add(FileUtils.lineIterator(file));", "in commons-io"]);
}
