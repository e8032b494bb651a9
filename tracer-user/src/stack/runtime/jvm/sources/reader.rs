//! Implements `SourceReader` for the JVM, and remembers the answers for each process.

use std::time::SystemTime;

use super::class_path::ClassPath;
use super::origin::{self, ClassOrigin};
use super::source_files::{self, SourceFile};
use crate::event::{Excerpt, Frame, Pid, Text};
use crate::stack::application::Application;
use crate::stack::cache::Cache;
use crate::stack::excerpt::Excerpts;
use crate::stack::runtime::jvm::classes;
use crate::stack::runtime::script_frame::ScriptFrame;
use crate::stack::runtime::source_reader::SourceReader;

/// A process that is evicted has its jars read again.
const MAX_PROCESSES: usize = 16;
const MAX_CLASSES: usize = 16_384;

#[derive(Default)]
pub struct JavaSources {
    /// The key is the pid and the start time.
    processes: Cache<(Option<Pid>, SystemTime), Classes, MAX_PROCESSES>,
    excerpts: Excerpts,
}

/// What is known of the classes of one process, by their names.
struct Classes {
    class_path: ClassPath,
    origins: Cache<Text, ClassOrigin, MAX_CLASSES>,
    sources: Cache<Text, Option<SourceFile>, MAX_CLASSES>,
}

impl JavaSources {
    fn classes(&mut self, application: &Application) -> &mut Classes {
        self.processes.get_or_insert_mut((application.pid, application.started), || Classes {
            class_path: ClassPath::of(application),
            origins: Cache::default(),
            sources: Cache::default(),
        })
    }
}

impl SourceReader for JavaSources {
    fn resolve(&mut self, script: &ScriptFrame, application: &Application) -> (Frame, Option<Excerpt>) {
        let mut frame = script.frame.clone();
        if let Some(function) = script.frame.function.as_ref().filter(|_| !frame.runtime) {
            let class = classes::parent(function);
            let Classes { class_path, origins, .. } = self.classes(application);
            match origins.get_or_insert(class.into(), || origin::find(class, class_path, application)) {
                ClassOrigin::Jdk => frame.runtime = true,
                ClassOrigin::Dependency(package) => frame.package = Some(package.clone()),
                ClassOrigin::Application => {}
            }
        }
        (frame, None)
    }

    fn read_excerpt(&mut self, frame: &Frame, application: &Application) -> Option<Excerpt> {
        let class = classes::parent(frame.function.as_ref()?);
        let file = frame.file.as_ref().filter(|_| frame.is_application())?;
        let Classes { class_path, sources, .. } = self.classes(application);
        let source = sources.get_or_insert(class.into(), || source_files::find(class, file, class_path, application));
        let SourceFile { path, compiled } = source.clone()?;
        let on_disk = Frame { file: Some(path), ..frame.clone() };
        self.excerpts.read(&on_disk, &application.filesystem, application.identity, compiled)
    }
}
