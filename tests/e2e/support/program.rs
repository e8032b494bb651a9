//! A test program, built in a scratch directory of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Report, Target, fdtrace, run};

pub struct Program {
    pub source: PathBuf,
    directory: TempDir,
    /// The command that starts it.
    pub words: Vec<String>,
}

impl Program {
    pub fn build(name: &str) -> Self {
        Self::build_with(name, "-O2 -g")
    }

    /// The result is `./program` in the scratch directory.
    pub fn build_with(name: &str, flags: &str) -> Self {
        let program = Self::unbuilt(name);
        let compiler = match program.source.extension().unwrap().to_str().unwrap() {
            "c" => "cc -std=gnu11 -Wall -Wextra -Werror -Wno-unused-result -fomit-frame-pointer -pthread",
            "cpp" => "c++ -Wall -Wextra -Werror",
            _ => "rustc --edition 2024 --deny warnings",
        };
        program.shell(&format!("{compiler} -o program \"$SOURCE\" {flags}"));
        program
    }

    pub fn unbuilt(name: &str) -> Self {
        let directory = tempfile::Builder::new().prefix("fdtrace-test").tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(name);
        Self { source, directory, words: vec!["./program".into()] }
    }

    pub fn started_by(self, words: &[&str]) -> Self {
        Self { words: words.iter().map(ToString::to_string).collect(), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().canonicalize().unwrap().join(name)
    }

    /// Runs a script in the scratch directory, with `$SOURCE` set.
    #[track_caller]
    pub fn shell(&self, script: &str) {
        let mut command = Command::new("sh");
        let (status, _, errors) =
            run(command.args(["-ec", script]).env("SOURCE", &self.source).current_dir(self.path("")));
        assert_eq!(status, 0, "{script}\n{errors}");
    }

    pub fn start(&self) -> Target {
        Target::start(Command::new(&self.words[0]).args(&self.words[1..]).current_dir(self.path("")))
    }

    /// Runs it to its end under fdtrace. It does one round of work.
    pub fn launch(&self) -> Report {
        let mut command = fdtrace();
        command.args(["--format", "json", "-o", "report.json", "--"]).args(&self.words).env("ONE_ROUND", "1");
        let (_, _, errors) = run(command.current_dir(self.path("")));
        Report::parse(&fs::read_to_string(self.path("report.json")).expect(&errors), self)
    }

    /// The labels in the source, which end a line as `// @label` or `# @label`, with their line numbers.
    pub fn labels(&self) -> Vec<(String, u64)> {
        let source = fs::read_to_string(&self.source).unwrap();
        source
            .lines()
            .zip(1..)
            .filter_map(|(line, number)| {
                Some((line.split_once("// @").or(line.split_once("# @"))?.1.to_owned(), number))
            })
            .collect()
    }
}
