//! A program or library that a traced process has mapped, with the unwind information in its file.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use super::call_frames::CallFrames;
use super::function_table::FunctionTable;
#[cfg(target_arch = "x86_64")]
use super::inference::{Code, infer_rule};
use super::rule::{Resume, Rule};
use crate::event::Text;
use crate::os::filesystem::{Filesystem, proc_self_path};
use crate::stack::runtime;
use crate::stack::symbols::elf::Elf;

/// One mapped file. All the processes that map the file under the same root directory share its `Module`.
#[derive(Debug)]
pub struct Module {
    /// An id is never 0 and never reused, so it can key a cache that outlives the module.
    pub id: u64,
    pub path: PathBuf,
    /// The last component of `path`.
    pub name: Text,
    /// If this is false, the file may hold a later build than the one that was mapped, so its frames are guesses.
    pub is_confirmed: bool,
    file: Option<ModuleFile>,
    /// What `cached` has computed, by its name.
    cache: Mutex<BTreeMap<&'static str, Box<dyn Any + Send>>>,
}

/// A module's ELF file. It is kept open, so that it can be read after it is deleted or the process has gone.
#[derive(Debug)]
pub struct ModuleFile {
    pub elf: Elf,
    /// The filesystem of the process that mapped the file, where its sources and debug files are looked for.
    pub filesystem: Filesystem,
    file: File,
    metadata_when_opened: Metadata,
    build_id_when_opened: Option<Vec<u8>>,
    call_frames: OnceLock<CallFrames>,
    #[cfg(target_arch = "x86_64")]
    code: OnceLock<Code>,
    function_table: OnceLock<Option<Arc<dyn FunctionTable>>>,
}

impl Module {
    /// `opened` is `None` if the file could not be reached.
    pub fn new(path: PathBuf, opened: Option<(File, Filesystem)>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let file = opened.and_then(|(file, filesystem)| ModuleFile::new(file, filesystem));
        let name = Text::from_path(&path).file_name().into();
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            path,
            name,
            is_confirmed: true,
            file,
            cache: Mutex::default(),
        }
    }

    /// Returns `None` if the file could not be reached, or is not an ELF file.
    pub fn file(&self) -> Option<&ModuleFile> {
        self.file.as_ref()
    }

    /// Returns the file, unless it has been written to since it was opened and would give another build's names.
    pub fn unchanged_file(&self) -> Option<&ModuleFile> {
        self.file().filter(|file| file.is_unchanged())
    }

    /// Returns what `compute` gives for this file, and runs that only once for each `name`.
    ///
    /// Searching Node's symbols takes longer than a brief process lives. Doing it for each process of a test suite would
    /// leave fdtrace further and further behind, until it found each one gone.
    pub fn cached<Value: Clone + Send + 'static>(&self, name: &'static str, compute: impl FnOnce() -> Value) -> Value {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cache().get(name).and_then(|value| value.downcast_ref::<Value>().cloned());
        known.unwrap_or_else(|| {
            let value = compute();
            cache().insert(name, Box::new(value.clone()));
            value
        })
    }

    pub fn function_table_contains(&self, address: u64) -> bool {
        self.file().and_then(ModuleFile::function_table).is_some_and(|table| table.contains(address))
    }
}

impl ModuleFile {
    fn new(file: File, filesystem: Filesystem) -> Option<Self> {
        let metadata_when_opened = file.metadata().ok()?;
        let elf = Elf::map(&file)?;
        Some(Self {
            metadata_when_opened,
            build_id_when_opened: elf.build_id().map(<[u8]>::to_vec),
            elf,
            filesystem,
            file,
            call_frames: OnceLock::new(),
            #[cfg(target_arch = "x86_64")]
            code: OnceLock::new(),
            function_table: OnceLock::new(),
        })
    }

    /// Two builds can have the same size and time, if the time is fixed to make them reproducible.
    fn is_unchanged(&self) -> bool {
        let version = |metadata: &Metadata| (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        self.file.metadata().is_ok_and(|current| version(&current) == version(&self.metadata_when_opened))
            && self.elf.build_id() == self.build_id_when_opened.as_deref()
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|current| current.nlink() == 0)
    }

    pub fn modified(&self) -> SystemTime {
        self.metadata_when_opened.modified().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Returns a path by which fdtrace reaches the open file, whatever has become of its name.
    pub fn proc_self_path(&self) -> PathBuf {
        proc_self_path(&self.file)
    }

    /// Returns the way from a link-time address to its caller.
    pub fn rule_at(&self, address: u64) -> Rule {
        if let Some(rule) = self.function_table().and_then(|table| table.rule_at(address)) {
            return rule;
        }
        match self.call_frames.get_or_init(|| CallFrames::read(&self.elf)).rule_at(address) {
            Rule::Unknown if self.is_first_call(address) => Rule::Outermost,
            rule => rule,
        }
    }

    /// Whether `address` is the end of the call with which the program starts. musl's `_start` has no unwind
    /// information, and in the module of a language runtime it would pass for generated code.
    fn is_first_call(&self, address: u64) -> bool {
        const MAX_START_BYTES: u64 = 64;
        let from_entry = self.elf.entry_point().and_then(|entry| address.checked_sub(entry));
        from_entry.is_some_and(|distance| distance < MAX_START_BYTES)
            && matches!(self.inferred_rule(Resume::AfterCall(address.wrapping_add(1))), Rule::Outermost)
    }

    /// Is like `rule_at` for code without unwind information, and reads the function's instructions instead.
    #[cfg(target_arch = "x86_64")]
    pub fn inferred_rule(&self, resume: Resume) -> Rule {
        infer_rule(self.code.get_or_init(|| Code::new(&self.elf)), resume)
    }

    /// Only the instructions of x86-64 are read. Code for arm64 keeps frame pointers, which give a good guess.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn inferred_rule(&self, _: Resume) -> Rule {
        Rule::Unknown
    }

    /// Returns the table of functions that the file carries for a language runtime, if it has one.
    pub fn function_table(&self) -> Option<&Arc<dyn FunctionTable>> {
        self.function_table.get_or_init(|| runtime::read_function_table(&self.elf)).as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_computed_once() {
        let module = Module::new("node".into(), None);
        assert_eq!([module.cached("a", || 1), module.cached("a", || 2), module.cached("b", || 3)], [1, 1, 3]);
    }
}
