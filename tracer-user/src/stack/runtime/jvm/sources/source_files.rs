//! Finds the source of one of the application's classes, in the project that it was built in.
//!
//! A class names its source file, but not the directory. So this looks where `javac`, Maven, Gradle and sbt have it.

use std::path::Path;
use std::time::SystemTime;

use super::class_path::ClassPath;
use super::jar::ClassKey;
use crate::event::Text;
use crate::stack::application::Application;

const SOURCE_DIRECTORIES: [&str; 6] =
    ["src/main/java", "src/main/kotlin", "src/main/scala", "src/test/java", "src/test/kotlin", "src/test/scala"];
/// Gradle's `build/classes/java/main` lies this far below its project, and the output of the others less far.
const MAX_OUTPUT_DEPTH: usize = 4;

#[derive(Clone)]
pub struct SourceFile {
    pub path: Text,
    /// A source that is newer than this may not be what the class was compiled from.
    pub compiled: SystemTime,
}

/// `file` is the source's path from the root of its packages.
pub fn find(class: &str, file: &str, class_path: &ClassPath, application: &Application) -> Option<SourceFile> {
    let (output, compiled) =
        output_with(class, class_path, application).unwrap_or((&application.working_directory, application.started));
    let projects = output.ancestors().take(1 + MAX_OUTPUT_DEPTH);
    let of_build_tools = projects.flat_map(|project| SOURCE_DIRECTORIES.map(|directory| project.join(directory)));
    let of_javac = [output.to_owned(), output.with_file_name("src"), application.working_directory.clone()];
    let mut paths = of_build_tools.chain(of_javac).map(|root| root.join(file));
    let path = paths.find(|path| application.metadata(path).is_ok())?;
    Some(SourceFile { path: Text::from_path(&path), compiled: compiled.min(application.started) })
}

/// Returns the directory or the jar that holds the class, and when the class was written there.
fn output_with<'a>(
    class: &str,
    class_path: &'a ClassPath,
    application: &Application,
) -> Option<(&'a Path, SystemTime)> {
    let class_file = format!("{}.class", class.replace('.', "/"));
    let in_directory = class_path.directories.iter().find_map(|directory| {
        Some((&**directory, application.metadata(&directory.join(&class_file)).ok()?.modified().ok()?))
    });
    let key = ClassKey::of(class);
    let mut jars = class_path.jars.iter();
    in_directory.or_else(|| jars.find(|file| file.jar.holds_anywhere(key)).map(|file| (&*file.path, file.modified)))
}
