//! Tests of Java frames, on each JDK that `cargo xtask test` has installed.

mod frames;
mod libraries;
mod resources;
mod tomcat;

use std::process::Command;

use crate::support::{Program, on_each_build, run};

const COMMONS_IO: &str = "/usr/share/java/commons-io.jar";
const SERVLET_API: &str = "/usr/share/tomcat10/lib/servlet-api.jar";

struct Jdk {
    /// The directory of its programs.
    bin: String,
    release: u32,
}

impl Jdk {
    fn at(bin: &str) -> Self {
        // Java 8 prints `version "1.8.0_472"`, and later ones `version "17.0.15"`.
        let (_, _, banner) = run(Command::new(format!("{bin}/java")).arg("-version"));
        let version = banner.split('"').nth(1).expect(&banner).trim_start_matches("1.");
        Self { bin: bin.into(), release: version.split(['.', '-']).next().unwrap().parse().unwrap() }
    }

    fn debian() -> Self {
        Self::at("/usr/lib/jvm/default-java/bin")
    }

    /// Compiles a class, such as `shop.Oracle`, and those that it uses. It is started with the JVM's `options`.
    fn program(&self, class: &str, options: &[&str]) -> Program {
        let program = Program::unbuilt(&format!("java/{}.java", class.replace('.', "/")));
        // A JVM that runs for a second is done sooner without its optimizing compiler.
        let flags = format!("-J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -cp {COMMONS_IO}:{SERVLET_API} -d .");
        program.shell(&format!(r#"{}/javac {flags} -sourcepath "$(dirname "$SOURCE")/.." "$SOURCE""#, self.bin));
        self.restarted(program, &[options, &[class]].concat())
    }

    fn restarted(&self, program: Program, arguments: &[&str]) -> Program {
        program.started_by(&[&[&*format!("{}/java", self.bin)], arguments].concat())
    }
}

fn on_each_jdk(test: impl Fn(&Jdk) + Sync) {
    on_each_build("FDTRACE_JDKS", |bin| test(&Jdk::at(bin)));
}
