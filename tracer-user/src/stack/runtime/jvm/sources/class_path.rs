//! Gathers the jars and directories from which one process may have loaded its classes.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashSet;
use url::Url;

use super::command_line::{CommandLine, Main};
use super::jar::{ClassKey, Jar};
use crate::os::open_paths;
use crate::stack::application::Application;
use crate::stack::cache::Cache;
use crate::stack::runtime::jvm::classes;
use crate::stack::symbols::bytes::Bytes;

/// The most paths that are tried at one time, and the most jars that are kept.
const MAX_PATHS: usize = 4096;
/// The most entries that are read from all the jars of a process. A large application has a few hundred thousand.
const MAX_ENTRIES: usize = 4_000_000;
/// Jars are opened early, and so have low numbers. A process that leaks may have a million descriptors.
const MAX_DESCRIPTORS: usize = 4096;
const MAX_MISSING_PACKAGES: usize = 4096;

/// The starts of the names of main classes that only load an application, such as those of servers and test runners.
#[rustfmt::skip]
const LAUNCHERS: [&str; 18] = [
    "clojure.main", "com.intellij.rt.", "groovy.", "io.quarkus.", "io.vertx.", "org.apache.catalina.", "org.apache.karaf.",
    "org.apache.maven.", "org.codehaus.groovy.", "org.codehaus.plexus.", "org.eclipse.jetty.", "org.gradle.",
    "org.jboss.modules.", "org.junit.", "org.springframework.boot.loader.", "org.testng.", "scala.tools.", "worker.org.gradle.",
];

pub struct ClassPath {
    /// The application's main class, unless a launcher has taken its place.
    pub main_class: Option<String>,
    pub directories: Vec<PathBuf>,
    /// Those of the command line come first, in the order in which the JVM searches them.
    pub jars: Vec<JarFile>,
    /// The device and the inode of each jar, because a link gives one file several paths.
    files: FxHashSet<(u64, u64)>,
    /// The paths of the open jars that have been looked at.
    open_jars: Cache<PathBuf, (), MAX_DESCRIPTORS>,
    /// The packages that the open jars have been searched for in vain.
    missing_packages: Cache<String, (), MAX_MISSING_PACKAGES>,
    budget: usize,
}

pub struct JarFile {
    pub jar: Jar,
    pub path: PathBuf,
    pub modified: SystemTime,
    /// The jar comes from the command line. Otherwise a class loader of the program may use it.
    pub is_on_class_path: bool,
}

impl ClassPath {
    pub fn of(application: &Application) -> Self {
        let line = CommandLine::of(application);
        let mut class_path = Self {
            main_class: None,
            directories: Vec::new(),
            jars: Vec::new(),
            files: FxHashSet::default(),
            open_jars: Cache::default(),
            missing_packages: Cache::default(),
            budget: MAX_ENTRIES,
        };
        let entries = line.class_path.iter().map(|entry| application.working_directory.join(entry));
        class_path.add_all(entries, true, application);
        let main_class = match &line.main {
            Some(Main::Class(class)) => Some(&**class),
            // Spring Boot's launcher is the main class of its jars, and starts the application's.
            Some(Main::InJar) => class_path
                .jars
                .first()
                .and_then(|file| file.jar.attribute("Start-Class").or(file.jar.attribute("Main-Class"))),
            None => None,
        };
        class_path.main_class =
            main_class.filter(|class| !LAUNCHERS.iter().any(|launcher| class.starts_with(launcher))).map(str::to_owned);
        // Tomcat closes the jars of a web application whenever it has not needed them for a while.
        if let Some(base) = &line.catalina_base {
            let webapps = application.working_directory.join(base).join("webapps");
            let names = application.list(&webapps, MAX_PATHS).unwrap_or_default();
            class_path.add_all(
                names.iter().map(|name| webapps.join(&**name).join("WEB-INF/lib/*")),
                false,
                application,
            );
        }
        class_path
    }

    /// Adds the jars that the process has open, unless a known one holds `class`. A class loader keeps its jars open.
    pub fn extend_for(&mut self, class: &str, application: &Application) {
        let package = classes::parent(class);
        if self.is_held(class) || self.missing_packages.promote(package) {
            return;
        }
        let open = application.pid.into_iter().flat_map(|pid| open_paths(pid, MAX_DESCRIPTORS));
        let new: Vec<_> =
            open.filter(|path| is_archive(path) && self.open_jars.put(path.clone(), ()).is_none()).collect();
        self.add_all(new.into_iter(), false, application);
        if !self.is_held(class) {
            self.missing_packages.put(package.to_owned(), ());
        }
    }

    fn is_held(&self, class: &str) -> bool {
        let key = ClassKey::of(class);
        let holds = |jar: &Jar| jar.holds_anywhere(key);
        self.jars.iter().any(|file| holds(&file.jar) || file.jar.libraries.iter().any(holds))
    }

    /// What a wildcard or a manifest's `Class-Path` stands for is searched before the next of `paths`.
    fn add_all(&mut self, paths: impl Iterator<Item = PathBuf>, is_on_class_path: bool, application: &Application) {
        let mut pending: VecDeque<PathBuf> = paths.take(MAX_PATHS).collect();
        for _ in 0..MAX_PATHS {
            let Some(path) = pending.pop_front().filter(|_| self.jars.len() < MAX_PATHS) else { break };
            let more = match path.parent().filter(|_| path.ends_with("*")) {
                Some(directory) => jars_in(directory, application),
                None => self.add(path, is_on_class_path, application).unwrap_or_default(),
            };
            more.into_iter().rev().for_each(|path| pending.push_front(path));
            pending.truncate(MAX_PATHS);
        }
    }

    /// Returns the paths that the jar's manifest adds to the class path.
    fn add(&mut self, path: PathBuf, is_on_class_path: bool, application: &Application) -> Option<Vec<PathBuf>> {
        let metadata = application.metadata(&path).ok()?;
        if metadata.is_dir() {
            self.directories.extend(is_on_class_path.then_some(path));
            return None;
        }
        let file_id = (metadata.dev(), metadata.ino());
        if self.files.contains(&file_id) || is_part_of_java_8(&path, application) {
            return None;
        }
        let bytes = Bytes::map(&application.open(&path).ok()?).ok()?;
        let jar = Jar::read(&path.file_name()?.to_string_lossy(), &bytes, &mut self.budget)?;
        self.files.insert(file_id);
        let url = Url::from_file_path(&path).ok();
        let entries = jar.attribute("Class-Path").unwrap_or_default().split_whitespace().take(MAX_PATHS);
        let more = entries.filter_map(|entry| url.as_ref()?.join(entry).ok()?.to_file_path().ok()).collect();
        self.jars.push(JarFile { jar, path, modified: metadata.modified().ok()?, is_on_class_path });
        Some(more)
    }
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jar") || extension == "war")
}

fn jars_in(directory: &Path, application: &Application) -> Vec<PathBuf> {
    let names = application.list(directory, MAX_PATHS).unwrap_or_default();
    names.iter().map(|name| directory.join(&**name)).filter(|path| is_archive(path)).collect()
}

/// Java 8 has its own classes in jars too: in `rt.jar`, beside it, and in `ext` there.
fn is_part_of_java_8(jar: &Path, application: &Application) -> bool {
    let Some(directory) = jar.parent() else { return false };
    let library =
        if directory.ends_with("ext") { directory.with_file_name("rt.jar") } else { directory.join("rt.jar") };
    application.metadata(&library).is_ok()
}
