//! Tests that every Java frame agrees with the JVM's own stack traces, and that what cannot be read is marked.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::{Jdk, on_each_jdk};
use crate::support::{Program, Report, Tracer, assert_has, items, text, trace};

/// The JVM logs its compilations to `jvm.log`, waits for each, and leaves no frame out of its traces.
const OBSERVED: &str = "-XX:+UnlockDiagnosticVMOptions -XX:+ShowHiddenFrames -XX:-OmitStackTraceInFastThrow -Xbatch \
    -XX:+PrintCompilation -XX:+PrintInlining -XX:-DisplayVMOutput -XX:+LogVMOutput -XX:LogFile=jvm.log";
/// Methods pass from the interpreter through C1 to C2 within a few hundred calls.
const EVERY_TIER: &str = "-XX:Tier3InvocationThreshold=50 -XX:Tier4InvocationThreshold=400 -XX:Tier0InvokeNotifyFreqLog=4 \
    -XX:Tier3InvokeNotifyFreqLog=6";

/// How often each stack has opened a file. A stack is its frames, each as `FUNCTION:FILE:LINE`.
type Counts = BTreeMap<Vec<String>, u64>;

fn options(lists: &[&'static str]) -> Vec<&'static str> {
    lists.iter().flat_map(|list| list.split_whitespace()).collect()
}

/// ZGC is experimental in Java 11, and Java 8 lacks it.
fn collectors(jdk: &Jdk) -> [&'static str; 2] {
    [
        "-XX:+UseG1GC",
        if jdk.release == 8 { "-XX:+UseParallelGC" } else { "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC" },
    ]
}

/// Reads what `Traces.java` has saved, without the frames that the JVM normally hides.
fn counts_of_the_jvm(program: &Program) -> Counts {
    let is_hidden = |frame: &str| ["$$Lambda", ".LambdaForm$", "$Holder."].iter().any(|part| frame.contains(part));
    let mut counts = Counts::new();
    for line in fs::read_to_string(program.path("traces.txt")).unwrap().lines() {
        let (count, frames) = line.split_once(' ').unwrap();
        let frames = frames.split(' ').filter(|frame| !is_hidden(frame)).map(with_null_for_unknown);
        *counts.entry(frames.collect()).or_default() += count.parse::<u64>().unwrap();
    }
    counts
}

/// The JVM gives a negative line where it has none. Java 8 invents a line and a file for a class without either.
fn with_null_for_unknown(frame: &str) -> String {
    match frame.split_once(":<Unknown>:") {
        Some((function, _)) => format!("{function}:null:null"),
        None => frame.replace(":-1", ":null").replace(":-2", ":null"),
    }
}

/// Counts the complete stacks of `Traces.open` whose frames are all `wanted`.
fn counts_of_fdtrace(report: &Report, wanted: fn(&Value) -> bool) -> Counts {
    let describe = |frame: &Value| {
        let source = text(&frame["file"]).rsplit('/').next().filter(|name| !name.ends_with(".class"));
        format!("{}:{}:{}", text(&frame["function"]), source.unwrap_or("null"), frame["line"])
    };
    let sites = report.sites().iter().filter(|site| site["frame"]["function"] == "shop.Traces.open");
    let mut counts = Counts::new();
    for stack in sites.flat_map(|site| items(&site["stacks"])) {
        let frames = items(&stack["frames"]).iter().filter(|frame| frame["language"] == "java");
        if stack["complete"] == true && frames.clone().all(wanted) {
            *counts.entry(frames.map(describe).collect()).or_default() += stack["opened"].as_u64().unwrap();
        }
    }
    counts
}

#[test]
fn every_frame_agrees_with_the_jvms_own() {
    on_each_jdk(|jdk| {
        let mut program = jdk.program("shop.Oracle", &[]);
        let [first, second] = collectors(jdk);
        for modes in [[EVERY_TIER, first], [EVERY_TIER, second], ["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]] {
            program = jdk.restarted(program, &options(&[OBSERVED, modes[0], modes[1], "shop.Oracle"]));
            let mut target = program.start();
            // The ring has room for every stack, however long a busy machine holds fdtrace up.
            let tracer = Tracer::attach(&target, &["--format", "json", "--ring-size", "256M"]);
            target.rounds(1);
            let report = Report::parse(&tracer.stop(), &program);
            assert_eq!((report.warnings(), report.alarms()), (String::new(), vec![]));
            let expected = counts_of_the_jvm(&program);
            assert!(expected.len() > 15, "{expected:#?}");
            assert_eq!(counts_of_fdtrace(&report, |_| true), expected, "{modes:?}");
            // Compiled code that is seen only once may be in doubt.
            let certain = counts_of_fdtrace(&report, |frame| frame["approximate"] == false);
            let mut frequent = expected.iter().filter(|&(_, &count)| count > 100);
            assert_eq!(frequent.find(|(stack, _)| !certain.contains_key(*stack)), None, "{modes:?}");
            assert_eq!(report.json["environment"]["runtimes"][0], format!("Java {}", jdk.release));

            // The log shows that the kinds of frames which this test is about have occurred.
            target.finish();
            let log = String::from_utf8_lossy(&fs::read(program.path("jvm.log")).unwrap()).into_owned();
            let has_line = |words: &[&str]| log.lines().any(|line| words.iter().all(|word| line.contains(word)));
            let top_tier = if modes[0] == EVERY_TIER { " 4 " } else { " 1 " };
            for words in [
                [top_tier, "shop.Oracle::eachKind"],
                ["%", "shop.Oracle::longLoop"],
                // Java 8's C1 gives a reason only where it does not inline.
                ["shop.Oracle::inlined", if jdk.release == 8 && top_tier == " 1 " { "@" } else { "bytes)   inline" }],
                ["shop.Oracle::deoptimized", "made not entrant"],
                ["java.io.FileInputStream::open0", "(native)"],
            ] {
                assert!(has_line(&words), "the log of {modes:?} has no line with {words:?}");
            }
        }
    });
}

#[test]
fn frames_stay_right_while_classes_and_code_are_freed_and_their_addresses_reused() {
    on_each_jdk(|jdk| {
        let mut program = jdk.program("shop.Plugins", &[]);
        for collector in collectors(jdk) {
            let eager = "-XX:CompileCommand=quiet -XX:CompileCommand=compileonly,shop.*::* -XX:-TieredCompilation -XX:CompileThreshold=10";
            program = jdk.restarted(program, &options(&[OBSERVED, eager, collector, "shop.Plugins"]));
            let mut target = program.start();
            let tracer = Tracer::attach(&target, &["--format", "json"]);
            target.rounds(1);
            // fdtrace now reads each stack when other plugins have come and gone.
            tracer.while_stopped(|| target.rounds(1));
            let report = Report::parse(&tracer.stop(), &program);

            let (expected, found) = (counts_of_the_jvm(&program), counts_of_fdtrace(&report, |_| true));
            assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()), "{collector}");
            for (stack, count) in &found {
                assert!(*count <= expected[stack], "{collector}: {found:#?}, but {expected:#?}");
            }
            // The other opens are counted under a frame that is marked as unknown.
            let stacks = report.sites().iter().flat_map(|site| items(&site["stacks"]));
            let unread = stacks.filter(|stack| stack["unwind_failure"] == "runtime_frame_unreadable");
            let unread: u64 = unread.map(|stack| stack["opened"].as_u64().unwrap()).sum();
            assert!(found.values().sum::<u64>() + unread >= expected.values().sum(), "{collector}");
        }
    });
}

#[test]
fn a_virtual_thread_is_exact_until_it_parks_and_then_partial() {
    let has_run = AtomicBool::new(false);
    on_each_jdk(|jdk| {
        if jdk.release < 21 {
            return;
        }
        has_run.store(true, Ordering::Relaxed);
        let (_target, report) = trace(&jdk.program("threads.VirtualThreads", &[]), 6);
        let fresh = report.site("fresh");
        assert_eq!(report.call_path(fresh), ["fresh", "nested", "started"]);
        assert_eq!(fresh["stacks"][0]["complete"], true);
        assert_eq!(report.site("parked")["open"], 6);
        assert_eq!(report.site("parked")["stacks"][0]["unwind_failure"], "virtual_thread_parked");

        // The caller of `accept` is still in the heap, and no other line stands in for it.
        let alarms = report.sites().iter().filter(|site| site["alarm"] == true);
        let hidden: Vec<_> = alarms.filter(|site| site["caller_hidden"] == true).map(|site| &site["open"]).collect();
        assert_eq!((hidden, report.alarms().len()), (vec![&6.into()], 3));
        assert_has(&report.warnings(), &["a virtual thread had parked", "A caller is hidden"]);
    });
    assert!(has_run.into_inner(), "no JDK has virtual threads: install micromamba, with which the tests fetch one");
}

#[test]
fn an_unknown_jvm_gives_partial_native_stacks_and_a_warning() {
    let jdk = Jdk::debian();
    let program = jdk.program("shop.Libraries", &[]);
    let program = program.started_by(&["jdk/bin/java", "-cp", &format!(".:{}", super::COMMONS_IO), "shop.Libraries"]);
    let library = "jdk/lib/server/libjvm.so";
    let cases = [
        (format!("s/VM ({}/VM (99/", jdk.release), "libjvm.so is Java 99, and fdtrace knows only 8, 11, 17, 21 and 25"),
        ("s/for linux-amd64/for linux-other/".into(), "does not generate code for x86-64"),
        ("s/_orig_pc_offset/_orig_pc_OFFSET/".into(), "(nmethod::_orig_pc_offset)"),
    ];
    // The copy consists of links, apart from the two files from whose places the JDK finds its others.
    program
        .shell(&format!("cp -rs {0}/../ jdk; rm jdk/bin/java; cp {0}/java jdk/bin; mv {library} original.so", jdk.bin));
    for (change, warning) in cases {
        program.shell(&format!("rm -f {library}; LC_ALL=C sed '{change}' original.so > {library}"));
        let (_target, report) = trace(&program, 6);
        assert_has(&report.warnings(), &["Java frames are missing", warning]);
        assert!(!report.warnings().contains("Build it with -g"), "{}", report.warnings());
        assert_eq!(report.sites()[0]["verdict"], "leak");
        for stack in items(&report.sites()[0]["stacks"]) {
            let beyond_the_jdk = items(&stack["frames"]).iter().skip_while(|frame| !frame["module"].is_null());
            let mut beyond_generated_code = beyond_the_jdk.skip(1);
            assert!(beyond_generated_code.all(|frame| frame["approximate"] == true), "{stack:#}");
            assert!(
                items(&stack["frames"]).iter().all(|frame| frame["line"].is_null() || frame["runtime"] == true),
                "{stack:#}"
            );
        }
    }
}

#[test]
fn a_class_without_lines_is_named_and_the_report_says_why() {
    let jdk = Jdk::debian();
    let program = jdk.program("shop.Forgotten", &[]);
    program.shell(&format!(r#"{}/javac -g:none -d . "$SOURCE""#, jdk.bin));
    let (_target, report) = trace(&program, 1);
    assert_eq!(report.summary(|site| site["closed_by_collector"] == 20), ["shop.Forgotten.read:null closed 0"]);
    assert_has(&report.warnings(), &["No line numbers were found for shop/Forgotten.class"]);
}
