//! Sets up a scratch directory in which an unprivileged user can run fdtrace, Node and a test script.
//!
//! All three are put into the directory, because that user may not be allowed to read the checkout or the cache of
//! tools.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::geteuid;

use crate::support::{NOBODY, Program, Report, Target, Tracer, run};

/// The options for polling with a JSON report.
pub const JSON: &[&str] = &["--backend", "poll", "--format", "json"];

pub struct Fixture {
    pub program: Program,
    script: String,
    /// Whether commands are looked for in the directory first.
    has_own_path: bool,
}

/// Makes a fixture with each Node, for the script `name` below `programs`. Each Node is printed as its turn comes, so
/// that a failure shows which it was.
pub fn fixture_per_node(name: &str) -> impl Iterator<Item = Fixture> {
    let paths = std::env::var_os("FDTRACE_MOVABLE_NODES").expect("no Node is listed: run `cargo xtask test`");
    std::env::split_paths(&paths).collect::<Vec<_>>().into_iter().map(|node| Fixture::new(name, &node))
}

/// Makes a fixture with the first Node only.
pub fn fixture(name: &str) -> Fixture {
    fixture_per_node(name).next().unwrap()
}

/// Adds the package `name` to `needed`, unless it is an optional one that has not been installed.
fn add_with_dependencies(modules: &Path, name: &str, needed: &mut BTreeSet<String>) {
    if modules.join(name).exists() && needed.insert(name.to_owned()) {
        add_dependencies(modules, &modules.join(name), needed);
    }
}

/// A package can have its own version of a dependency below it, which is copied along and may need others in turn.
fn add_dependencies(modules: &Path, package: &Path, needed: &mut BTreeSet<String>) {
    let manifest: serde_json::Value = serde_json::from_slice(&fs::read(package.join("package.json")).unwrap()).unwrap();
    let lists = ["dependencies", "optionalDependencies"].into_iter().filter_map(|list| manifest[list].as_object());
    for name in lists.flat_map(|list| list.keys()) {
        let nested = package.join("node_modules").join(name);
        if nested.exists() {
            add_dependencies(modules, &nested, needed)
        } else {
            add_with_dependencies(modules, name, needed)
        }
    }
}

impl Fixture {
    fn new(name: &str, node: &Path) -> Self {
        println!("{}", node.display());
        let program = Program::unbuilt(name);
        let script = format!("./{}", program.source.file_name().unwrap().display());
        program.shell(r#"cp "$SOURCE" "$(dirname "$SOURCE")/../node/rounds.js" . && mkdir -m 777 home tmp"#);
        for (from, to) in [(node, "node"), (Path::new(env!("CARGO_BIN_EXE_fdtrace-under-test")), "fdtrace")] {
            // `nobody` may be unable to follow a symbolic link into root's directories. Anyone else gets such a link,
            // because Homebrew's Node finds its libraries relative to its real path.
            let is_placed = if geteuid().is_root() {
                fs::hard_link(from, program.path(to)).is_ok()
            } else {
                std::os::unix::fs::symlink(from, program.path(to)).is_ok()
            };
            if !is_placed {
                program.shell(&format!("cp '{}' {to}", from.display()));
            }
        }
        Self { program, script, has_own_path: false }
    }

    /// Copies npm packages into the directory, with all that they depend on. Their names are separated by spaces.
    pub fn with_packages(self, names: &str) -> Self {
        let modules = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../node_modules"));
        let mut needed = BTreeSet::new();
        for name in names.split_whitespace() {
            add_with_dependencies(modules, name, &mut needed);
        }
        let names = Vec::from_iter(needed).join(" ");
        self.program
            .shell(&format!("mkdir node_modules; tar -cC '{}' {names} | tar -xC node_modules", modules.display()));
        self
    }

    /// Copies npm into the directory, and puts its `npx` and the fixture's Node on the PATH of the commands.
    pub fn with_npx(mut self) -> Self {
        self.program
            .shell(r#"cp -R "$(dirname "$(realpath "$(command -v npx)")")/.." npm; ln -s npm/bin/npx-cli.js npx"#);
        self.has_own_path = true;
        self
    }

    /// Copies `tests/recordings` into the directory.
    pub fn with_recordings(self) -> Self {
        self.program.shell(r#"cp -R "$(dirname "$SOURCE")/../../recordings" . && chmod -R a+rX recordings"#);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.program.path(name)
    }

    /// A command for `sh` or for a program in the directory, which is `node` or `fdtrace`.
    pub fn command(&self, program: &str) -> Command {
        self.tool(if program == "sh" { program.into() } else { self.path(program) })
    }

    /// A command for any program, as the unprivileged user and with a clean environment.
    pub fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        for name in ["NODE_OPTIONS", "XDG_DATA_HOME", "SUDO_UID", "SUDO_GID", "NO_COLOR", "TMUX"] {
            command.env_remove(name);
        }
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/bin:/bin");
        }
        if self.has_own_path {
            command.env("PATH", format!("{}:/usr/bin:/bin", self.path("").display()));
        }
        command
    }

    /// Runs fdtrace to its end. Returns the exit status, standard output and standard error.
    pub fn fdtrace(&self, words: &str) -> (i32, String, String) {
        run(self.command("fdtrace").args(words.split_whitespace()))
    }

    /// The standard output of an fdtrace that succeeds.
    #[track_caller]
    pub fn output(&self, words: &str) -> String {
        let (status, output, errors) = self.fdtrace(words);
        assert_eq!(status, 0, "{words}: {errors}{output}");
        output
    }

    /// Is like `command`, with the hook in `NODE_OPTIONS` as the docs say to put it.
    pub fn hooked(&self, program: &str) -> Command {
        let mut command = self.command(program);
        command.env("NODE_OPTIONS", format!("--require {}", self.output("hook node").trim()));
        command
    }

    /// A command for Node with the hook, which is made to believe that it runs on macOS.
    pub fn hooked_as_on_a_mac(&self, arguments: &[&str]) -> Command {
        fs::write(self.path("mac.js"), "Object.defineProperty(process, 'platform', { value: 'darwin' });").unwrap();
        let mut shell = self.hooked("sh");
        shell.args(["-c", r#"NODE_OPTIONS="--require ./mac.js $NODE_OPTIONS" exec ./node "$@""#, "sh"]).args(arguments);
        shell
    }

    /// Starts the script with the hook.
    pub fn start(&self, arguments: &[&str]) -> Target {
        Target::start(self.hooked("node").arg("--expose-gc").arg(&self.script).args(arguments))
    }

    pub fn start_without_hook(&self) -> Target {
        Target::start(self.command("node").arg(&self.script))
    }

    pub fn attach(&self, target: &Target, options: &[&str]) -> Tracer {
        Tracer::start(self.command("fdtrace").args(["-p", &target.pid.to_string()]).args(options))
    }

    /// Polls the target through `rounds` rounds. With none, the report shows only what happened before the attach.
    pub fn trace(&self, target: &mut Target, rounds: usize) -> Report {
        let tracer = self.attach(target, JSON);
        target.rounds(rounds);
        Report::parse(&tracer.stop(), &self.program)
    }

    /// Runs `words` under fdtrace, which has to add the hook itself.
    pub fn launch(&self, words: &[&str]) -> (i32, Report) {
        let mut command = self.command("fdtrace");
        let (status, _, errors) =
            run(command.args(JSON).args(["-o", "report.json", "--"]).args(words).env("ONE_ROUND", "1"));
        (status, Report::parse(&fs::read_to_string(self.path("report.json")).expect(&errors), &self.program))
    }
}
