//! Reads which classes a jar holds, and what it says of its own name and version.

use std::hash::BuildHasher;
use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};
use rustc_hash::FxBuildHasher;

use crate::event::{Package, Text};

/// What matters in a manifest comes first. Only a long `Class-Path` needs this much.
const MAX_TEXT_BYTES: u64 = 64 * 1024;
/// Reading a file within a jar takes as much of the budget as this many entries do.
const COST_OF_READING: usize = 500;
/// Text that is kept takes from the budget too, so that the budget bounds the memory.
const BYTES_PER_ENTRY: usize = 8;
/// Spring Boot's jars and web archives keep the application's classes and its libraries apart, in these directories.
const APPLICATION_DIRECTORIES: [&[u8]; 2] = [b"BOOT-INF/classes/", b"WEB-INF/classes/"];
const LIBRARY_DIRECTORIES: [&[u8]; 2] = [b"BOOT-INF/lib/", b"WEB-INF/lib/"];

#[derive(Default)]
pub struct Jar {
    file_name: Text,
    /// The sorted hashes of the paths of the classes, apart from those in `APPLICATION_DIRECTORIES`.
    classes: Vec<u64>,
    application_classes: Vec<u64>,
    /// The Maven artifacts that the jar was made from. A jar that has its dependencies merged into it has several.
    pub artifacts: Vec<Package>,
    /// The main section, with its continued lines joined.
    manifest: String,
    /// The jars in `LIBRARY_DIRECTORIES`.
    pub libraries: Vec<Jar>,
}

impl Jar {
    /// `budget` is how many more entries may be looked at, in this jar and in later ones.
    pub fn read(file_name: &str, bytes: &[u8], budget: &mut usize) -> Option<Self> {
        Self::read_nested(file_name, bytes, budget, true)
    }

    fn read_nested(file_name: &str, bytes: &[u8], budget: &mut usize, is_outermost: bool) -> Option<Self> {
        spend(budget, COST_OF_READING)?;
        let archive = ZipArchive::from_slice(bytes).ok()?;
        let mut jar = Self { file_name: file_name.into(), ..Self::default() };
        for entry in archive.entries() {
            spend(budget, 1)?;
            let entry = entry.ok()?;
            let path = entry.file_path().as_bytes();
            if let Some(class) = path.strip_suffix(b".class") {
                jar.add_class(class);
            } else if path == b"META-INF/MANIFEST.MF" {
                let text = read_text(&archive, &entry, budget).unwrap_or_default().replace("\r\n", "\n");
                jar.manifest = text.split("\n\n").next().unwrap_or_default().replace("\n ", "");
            } else if path.starts_with(b"META-INF/maven/") && path.ends_with(b"/pom.properties") {
                jar.artifacts.extend(read_text(&archive, &entry, budget).and_then(|text| artifact(&text)));
            } else if is_outermost && LIBRARY_DIRECTORIES.iter().any(|directory| path.starts_with(directory)) {
                // A library that is loaded from within another jar is never compressed.
                let stored = archive.get_entry(entry.wayfinder()).ok();
                if let Some(stored) = stored.filter(|_| entry.compression_method() == CompressionMethod::STORE) {
                    jar.libraries.extend(Self::read_nested(
                        Text::from_bytes(path).file_name(),
                        stored.data(),
                        budget,
                        false,
                    ));
                }
            }
        }
        jar.classes.sort_unstable();
        jar.application_classes.sort_unstable();
        Some(jar)
    }

    fn add_class(&mut self, path: &[u8]) {
        // A jar for several releases of Java has further classes in `META-INF/versions/RELEASE`.
        let versioned =
            path.strip_prefix(b"META-INF/versions/").and_then(|rest| rest.splitn(2, |&byte| byte == b'/').nth(1));
        match APPLICATION_DIRECTORIES.iter().find_map(|directory| path.strip_prefix(*directory)) {
            Some(path) => self.application_classes.push(FxBuildHasher.hash_one(path)),
            None => self.classes.push(FxBuildHasher.hash_one(versioned.unwrap_or(path))),
        }
    }

    pub fn holds(&self, class: ClassKey) -> bool {
        self.classes.binary_search(&class.0).is_ok()
    }

    pub fn holds_for_application(&self, class: ClassKey) -> bool {
        self.application_classes.binary_search(&class.0).is_ok()
    }

    pub fn holds_anywhere(&self, class: ClassKey) -> bool {
        self.holds(class) || self.holds_for_application(class)
    }

    pub fn has_application_classes(&self) -> bool {
        !self.application_classes.is_empty()
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        value_of(&self.manifest, name, ':')
    }

    /// Names the jar as a dependency. Its file is usually called `NAME-VERSION.jar`.
    pub fn package(&self) -> Package {
        let stem = self.file_name.rsplit_once('.').map_or(&*self.file_name, |(stem, _)| stem);
        let mut splits = stem.match_indices('-').map(|(index, _)| (&stem[..index], &stem[index + 1..]));
        let (name, in_file_name) =
            splits.find(|(_, rest)| is_version(rest)).map_or((stem, None), |(name, rest)| (name, Some(rest)));
        // Another artifact in the jar is a dependency that was merged into it.
        let may_be_own = |artifact: &&Package| {
            let after_name = stem.strip_prefix(&*artifact.name);
            if in_file_name.is_some() {
                // The version has to follow at once, or `store` would pass for the name of `store-client-2.0`.
                after_name.and_then(|rest| rest.strip_prefix('-')).is_some_and(is_version)
            } else {
                after_name.is_some() || self.artifacts.len() == 1
            }
        };
        let artifact = self.artifacts.iter().filter(may_be_own).max_by_key(|artifact| artifact.name.len());
        let in_manifest = ["Implementation-Version", "Bundle-Version"].map(|name| self.attribute(name));
        let stated =
            [in_file_name].into_iter().chain(in_manifest).flatten().find(|text| is_version(text)).map(Text::from);
        Package {
            name: artifact.map_or(name, |artifact| &artifact.name).into(),
            version: artifact.and_then(|artifact| artifact.version.clone()).or(stated),
        }
    }
}

/// A class in the form in which a jar is searched for it.
#[derive(Clone, Copy)]
pub struct ClassKey(u64);

impl ClassKey {
    pub fn of(class: &str) -> Self {
        Self(FxBuildHasher.hash_one(class.replace('.', "/").as_bytes()))
    }
}

fn spend(budget: &mut usize, cost: usize) -> Option<()> {
    *budget = budget.saturating_sub(cost);
    (*budget > 0).then_some(())
}

fn read_text(archive: &ZipSliceArchive<&[u8]>, entry: &ZipFileHeaderRecord<'_>, budget: &mut usize) -> Option<String> {
    spend(budget, COST_OF_READING)?;
    let stored = archive.get_entry(entry.wayfinder()).ok()?.data();
    let stored = stored.get(..MAX_TEXT_BYTES as usize).unwrap_or(stored);
    let mut bytes = Vec::new();
    if entry.compression_method() == CompressionMethod::STORE {
        bytes.extend(stored);
    } else {
        DeflateDecoder::new(stored).take(MAX_TEXT_BYTES).read_to_end(&mut bytes).ok()?;
    }
    spend(budget, bytes.len() / BYTES_PER_ENTRY)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn artifact(properties: &str) -> Option<Package> {
    let version = value_of(properties, "version", '=').filter(|text| is_version(text)).map(Text::from);
    Some(Package { name: value_of(properties, "artifactId", '=')?.into(), version })
}

fn value_of<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(separator)?.trim()))
}

/// Debian gives many artifacts the version `debian`, or one such as `3.x`.
fn is_version(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit()) && !text.ends_with(".x")
}
