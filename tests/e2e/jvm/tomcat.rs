//! Traces Debian's Tomcat under load, with a servlet that can be made to leak.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use super::Jdk;
use crate::support::{Report, Tracer, assert_has, run, text, wait_until};

fn get(port: u16, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response).map(|_| response)
}

/// Asks for the servlet on connections that stay open, and for a static file on ones that do not.
fn load(port: u16, seconds: u32) {
    thread::scope(|scope| {
        for (path, connection) in [("report", "keep-alive"), ("index.html", "close")] {
            scope.spawn(move || {
                let options = ["-t1", "-c8", &format!("-d{seconds}s"), "-H", &format!("Connection: {connection}")];
                let (_, summary, _) =
                    run(Command::new("wrk").args(options).arg(format!("http://127.0.0.1:{port}/{path}")));
                assert!(summary.contains("requests in") && !summary.contains("Non-2xx"), "{summary}");
            });
        }
    });
}

#[test]
fn tomcat_raises_no_alarm_under_load_and_a_servlets_leak_is_named() {
    let jdk = Jdk::debian();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let program = jdk.program("servlet.Reports", &[]);
    let script = program.source.with_file_name("tomcat.sh");
    let program = program.started_by(&["sh", script.to_str().unwrap(), &jdk.bin, &port.to_string()]);
    let target = program.start();
    wait_until("Tomcat to serve", || get(port, "/report").is_ok_and(|response| response.starts_with("HTTP/1.1 200")));

    let tracer = Tracer::attach(&target, &["--format", "json"]);
    load(port, 5);
    let report = Report::parse(&tracer.stop(), &program);
    assert_eq!(report.alarms(), [""; 0]);
    let is_served = |site: &&serde_json::Value| report.label(&site["application_frame"]) == "tidy";
    assert!(report.sites().iter().find(is_served).unwrap()["opened"].as_u64().unwrap() > 10);

    let tracer = Tracer::attach(&target, &["--format", "json"]);
    for _ in 0..6 {
        get(port, "/report?leak").unwrap();
        load(port, 1);
        thread::sleep(Duration::from_millis(100));
    }
    let report = Report::parse(&tracer.stop(), &program);
    assert_eq!(report.alarms().len(), 1, "{:?}", report.alarms());
    let site = &report.sites()[0];
    assert_eq!((report.label(&site["application_frame"]), text(&site["verdict"])), ("leak".into(), "leak"));
    assert_eq!(site["open"], 6);
    assert_has(text(&site["package"]["name"]), &["catalina"]);
    assert_has(text(&site["package"]["version"]), &["10."]);
}
