//! Finds the installed distribution that a Python file belongs to, and decides whether that is a dependency.
//!
//! A *distribution* is what pip installs, such as PyYAML. Its modules need not be named like it: PyYAML's module is
//! `yaml`. Beside the modules lies a metadata directory such as `PyYAML-6.0.dist-info`, whose file `RECORD` lists every
//! file that the distribution has installed. They usually go into a site directory, but `pip install --target` puts
//! them anywhere, even among the user's own files.

use std::path::{Path, PathBuf};

use super::entry::{console_script_module, is_launcher};
use super::paths::{SITE_DIRECTORIES, is_in_stdlib, split_at_site_directory};
use crate::event::{Package, Text};
use crate::os::Identity;
use crate::os::filesystem::FilesystemId;
use crate::stack::application::Application;
use crate::stack::cache::Cache;

const MAX_CACHED_FILES: usize = 10_000;

// The traced program controls these directories, so these limits bound the work of one search.
/// Metadata is sought in this many of the directories above a file.
const MAX_PACKAGE_DEPTH: usize = 12;
const MAX_DIRECTORY_ENTRIES: usize = 16_384;
/// A prefix such as `/usr` has a directory in `lib` for each version of Python.
const MAX_PYTHON_VERSIONS: usize = 8;
const MAX_METADATA_FILE_BYTES: u64 = 8 << 20;
/// This limit is for the metadata files of all the distributions in one directory together.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

#[derive(Clone)]
struct Distribution {
    package: Package,
    /// The directory that it was installed into, with a final slash.
    directory: String,
    /// It was installed from a directory of sources, as by `pip install .`.
    is_from_local_sources: bool,
}

/// What is known about one file, whichever application runs it.
#[derive(Clone)]
enum FileOrigin {
    Installed(Distribution),
    /// The file is a console script for this module. The package is the one that the module belongs to.
    ConsoleScript {
        module: String,
        package: Package,
    },
    Other,
}

/// A cache of the origins of files. A file that one user may read can be closed to another.
#[derive(Default)]
pub struct Distributions(Cache<(String, FilesystemId, Identity), FileOrigin, MAX_CACHED_FILES>);

impl Distributions {
    /// Returns the dependency that `file` belongs to.
    pub fn find(&mut self, file: &str, application: &Application) -> Option<Package> {
        // Names such as `<string>` stand for code that has no file.
        if file.starts_with('<') || (is_in_stdlib(file) && split_at_site_directory(file).is_none()) {
            return None;
        }
        // Python 3.9 keeps a path relative if its entry in `sys.path` is.
        let file: PathBuf = application.working_directory.join(file).components().collect();
        match self.origin(&Text::from_path(&file), application) {
            FileOrigin::Installed(distribution) => {
                (!self.is_application(&distribution, application)).then_some(distribution.package)
            }
            FileOrigin::ConsoleScript { module, package } => {
                (is_launcher(&module) || application.own_package.as_ref() != Some(&module)).then_some(package)
            }
            FileOrigin::Other => None,
        }
    }

    fn origin(&mut self, file: &str, application: &Application) -> FileOrigin {
        let key = (file.to_owned(), application.filesystem.id(), application.identity);
        self.0.get_or_insert(key, || find_origin(file, application)).clone()
    }

    /// Whether the user has built the distribution, or has started the process to run it.
    fn is_application(&mut self, distribution: &Distribution, application: &Application) -> bool {
        let directory = &distribution.directory;
        let entry_files = match application.own_package.as_deref() {
            Some(script) if script.starts_with('/') => {
                script.strip_prefix(directory).map(String::from).into_iter().collect()
            }
            Some(module) => files_of(module).into(),
            None => Vec::new(),
        };
        distribution.is_from_local_sources
            || entry_files.iter().filter(|file| !is_launcher(file)).any(|file| {
                let origin = self.origin(&format!("{directory}{file}"), application);
                matches!(origin, FileOrigin::Installed(entry) if entry.package == distribution.package)
            })
    }
}

/// Returns the files that a module can be, by their paths from the directory of installation.
fn files_of(module: &str) -> [String; 3] {
    [".py", "/__init__.py", "/__main__.py"].map(|ending| module.replace('.', "/") + ending)
}

fn find_origin(file: &str, application: &Application) -> FileOrigin {
    if let Some(module) = console_script_module(Path::new(file), application) {
        let package = console_script_package(Path::new(file), &module, application);
        return FileOrigin::ConsoleScript { package: package.unwrap_or_else(|| named_after_module(&module)), module };
    }
    if let Some((directory, relative_path)) = split_at_site_directory(file) {
        // All that lies in a site directory has been installed, so the module's name stands in for missing metadata.
        let unnamed = || Distribution {
            package: named_after_module(relative_path),
            directory: directory.into(),
            is_from_local_sources: false,
        };
        return FileOrigin::Installed(search_directory(directory, relative_path, application).unwrap_or_else(unnamed));
    }
    let mut splits = file.rmatch_indices('/').take(MAX_PACKAGE_DEPTH).map(|(slash, _)| file.split_at(slash + 1));
    let found = splits.find_map(|(directory, relative_path)| search_directory(directory, relative_path, application));
    found.map_or(FileOrigin::Other, FileOrigin::Installed)
}

/// A script in `PREFIX/bin` has its module in a site directory below `PREFIX/lib`, or after `--target` in `PREFIX`.
fn console_script_package(script: &Path, module: &str, application: &Application) -> Option<Package> {
    let prefix = script.parent()?.parent()?;
    let libraries = application.list(&prefix.join("lib"), MAX_DIRECTORY_ENTRIES).unwrap_or_default();
    let pythons = libraries.iter().filter(|name| name.starts_with("python3")).take(MAX_PYTHON_VERSIONS);
    let prefix = Text::from_path(prefix);
    let site_directories =
        pythons.flat_map(|python| SITE_DIRECTORIES.map(|site| format!("{prefix}/lib/{python}{site}")));
    site_directories.chain([format!("{prefix}/")]).find_map(|directory| {
        files_of(module).iter().find_map(|file| Some(search_directory(&directory, file, application)?.package))
    })
}

fn top_level_module(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap_or_default()
}

fn named_after_module(path: &str) -> Package {
    Package { name: top_level_module(path).into(), version: None }
}

/// Returns the distribution in `directory` whose metadata claims the file at `relative_path`.
fn search_directory(directory: &str, relative_path: &str, application: &Application) -> Option<Distribution> {
    let module = top_level_module(relative_path);
    // Outside a site directory, setuptools leaves an `.egg-info` beside the sources of the user's own project.
    let is_site_directory = SITE_DIRECTORIES.iter().any(|name| directory.ends_with(name));
    let entries = application.list(Path::new(directory), MAX_DIRECTORY_ENTRIES).ok()?;
    let entries = entries.iter().filter(|entry| is_site_directory || entry.ends_with(".dist-info"));
    let mut installed: Vec<_> = entries.filter_map(|entry| Some((entry, parse_metadata_name(entry)?))).collect();
    // Most distributions are named like their module, so such a one is tried first.
    let is_named_like_module = |package: &Package| package.name.eq_ignore_ascii_case(&module.replace('_', "-"));
    installed.sort_by_key(|(_, package)| !is_named_like_module(package));

    let mut searched_bytes = 0;
    let mut read_metadata = |entry: &str, name: &str| {
        if searched_bytes >= MAX_SEARCHED_BYTES {
            return None;
        }
        let path = Path::new(directory).join(entry).join(name);
        let (bytes, _) = application.read(&path, MAX_METADATA_FILE_BYTES).ok()?;
        searched_bytes += bytes.len();
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    // Each line of a `RECORD` is a path, a hash and a size, with commas between them.
    let lists_file = |line: &str| line.strip_prefix(relative_path).is_some_and(|rest| rest.starts_with(','));
    let (entry, package) = installed.into_iter().find(|(entry, package)| match read_metadata(entry, "RECORD") {
        Some(record) => record.lines().any(lists_file),
        // Debian's packages have no `RECORD`, but may name their modules in `top_level.txt`.
        None => {
            is_named_like_module(package)
                || read_metadata(entry, "top_level.txt").is_some_and(|names| names.lines().any(|name| name == module))
        }
    })?;
    // conda builds every package from a directory, and ships the note that says so.
    let is_from_local_sources = read_metadata(entry, "direct_url.json").is_some_and(|url| url.contains("\"dir_info\""))
        && read_metadata(entry, "INSTALLER").is_none_or(|installer| !installer.starts_with("conda"));
    Some(Distribution { package, directory: directory.into(), is_from_local_sources })
}

/// Parses the name of a metadata directory, such as `python_dateutil-2.9.0.dist-info`.
fn parse_metadata_name(entry: &Text) -> Option<Package> {
    let mut parts = entry.strip_suffix(".dist-info").or_else(|| entry.strip_suffix(".egg-info"))?.split('-');
    Some(Package { name: parts.next()?.replace('_', "-").into(), version: parts.next().map(Text::from) })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const FILES: [(&str, &[u8]); 11] = [
        ("app/six-1.17.0.dist-info/RECORD", b"six.py,,\n"),
        ("app/acme_cache-2.0.dist-info/RECORD", b"acme/cache/__init__.py,,\n"),
        ("app/acme_shop-1.0.dist-info/RECORD", b"acme/shop/cli.py,,\nshop_db.py,,\n"),
        ("app/uvicorn-0.30.0.dist-info/RECORD", b"uvicorn/__main__.py,,\n"),
        ("app/mine.egg-info/top_level.txt", b"mine\n"),
        ("v/site-packages/built-1.0.dist-info/RECORD", b"built.py,,\n"),
        ("v/site-packages/built-1.0.dist-info/direct_url.json", br#"{"dir_info": {}, "url": "file:///src"}"#),
        ("v/site-packages/idna-3.7.dist-info/RECORD", b"idna/core.py,,\n"),
        ("v/site-packages/idna-3.7.dist-info/direct_url.json", br#"{"dir_info": {}, "url": "file:///croot/work"}"#),
        ("v/site-packages/idna-3.7.dist-info/INSTALLER", b"conda\n"),
        ("vendor/main.py", b""),
    ];

    /// Returns the names of the dependencies that the files belong to, with `-` for the application.
    fn dependencies<const N: usize>(entry: &str, files: [&str; N]) -> [String; N] {
        Application::with_files(&FILES, |application| {
            let application = Application { own_package: Some(entry.into()), ..application.clone() };
            let mut distributions = Distributions::default();
            files.map(|file| distributions.find(file, &application).map_or("-".into(), |found| found.name.to_string()))
        })
    }

    #[test]
    fn among_the_users_files_only_those_on_record_are_dependencies() {
        let installed = ["/app/six.py", "app/acme/cache/__init__.py", "/vendor/../app/six.py"];
        assert_eq!(dependencies("/app/main.py", installed), ["six", "acme-cache", "six"]);
        let own = ["/app/main.py", "/app/acme/cache/extra.py", "/app/mine/a.py", "/app/a/six.py", "/vendor/main.py"];
        assert_eq!(dependencies("/app/main.py", own), ["-"; 5]);
    }

    #[test]
    fn the_distribution_that_was_started_is_the_application_unless_it_is_a_launcher() {
        let files = ["/app/shop_db.py", "/app/acme/cache/__init__.py", "/app/uvicorn/__main__.py"];
        for entry in ["acme.shop.cli", "/app/acme/shop/cli.py"] {
            assert_eq!(dependencies(entry, files), ["-", "acme-cache", "uvicorn"]);
        }
        for entry in ["uvicorn", "/app/uvicorn/__main__.py"] {
            assert_eq!(dependencies(entry, files), ["acme-shop", "acme-cache", "uvicorn"]);
        }
    }

    #[test]
    fn what_the_user_has_built_is_the_application() {
        let files = ["/v/site-packages/built.py", "/v/site-packages/idna/core.py", "/v/site-packages/bare/a.py"];
        assert_eq!(dependencies("/main.py", files), ["-", "idna", "bare"]);
    }
}
