//! Decides whether a class is the JDK's, a dependency's or the application's.
//!
//! A jar is a dependency unless it holds the main class. Where that does not decide, because the class is in no jar or
//! shares one with the main class, the application is what has the same owner as the main class.

use super::class_path::{ClassPath, JarFile};
use super::jar::{ClassKey, Jar};
use crate::event::Package;
use crate::stack::application::Application;
use crate::stack::runtime::jvm::classes;

#[derive(Debug, PartialEq)]
pub enum ClassOrigin {
    Jdk,
    Dependency(Package),
    Application,
}

pub fn find(class: &str, class_path: &mut ClassPath, application: &Application) -> ClassOrigin {
    let main_class = class_path.main_class.clone();
    if main_class.as_deref().is_some_and(|main_class| is_within_package_of(main_class, class)) {
        return ClassOrigin::Application;
    }
    class_path.extend_for(class, application);
    let key = ClassKey::of(class);
    if class_path.jars.iter().any(|file| file.jar.holds_for_application(key)) {
        return ClassOrigin::Application;
    }
    let mut containing_jars = class_path.jars.iter().flat_map(|file| {
        let jars = std::iter::once(&file.jar).chain(&file.jar.libraries);
        jars.filter(|jar| jar.holds(key)).map(move |jar| (file, jar))
    });
    let Some((file, jar)) = containing_jars.next() else {
        // A main class without a package says nothing about who owns the application.
        let main_class = main_class.as_deref().filter(|main_class| main_class.contains('.'));
        return if classes::may_be_jdk(class) { ClassOrigin::Jdk } else { by_owner(class, main_class) };
    };
    let mut package = if jar.has_application_classes() {
        package_of_owner(class)
    } else if main_class.as_deref().is_some_and(|main_class| jar.holds(ClassKey::of(main_class))) {
        match by_owner(class, main_class.as_deref()) {
            ClassOrigin::Dependency(of_owner) => merged_artifact(class, jar).unwrap_or(of_owner),
            origin => return origin,
        }
    } else {
        jar.package()
    };
    // The first jar on the class path counts. Among those of other class loaders, any may be the one.
    let has_rival = !file.is_on_class_path && containing_jars.any(|(_, other)| other.package() != package);
    if has_rival || is_replaced(file, application) {
        package.version = None;
    }
    ClassOrigin::Dependency(package)
}

/// An application's modules lie in or below the package of its main class, whichever jars they are in.
fn is_within_package_of(main_class: &str, class: &str) -> bool {
    class.strip_prefix(classes::parent(main_class)).is_some_and(|rest| rest.starts_with('.'))
}

/// Under a launcher, whatever is in no jar is the application.
fn by_owner(class: &str, main_class: Option<&str>) -> ClassOrigin {
    let owner = classes::owner(class);
    if owner.is_empty() || main_class.is_none_or(|main_class| classes::owner(main_class) == owner) {
        return ClassOrigin::Application;
    }
    ClassOrigin::Dependency(package_of_owner(class))
}

fn package_of_owner(class: &str) -> Package {
    Package { name: classes::owner(class).into(), version: None }
}

/// A merged jar does not record which artifact a class came from. One counts if every word of its name is a part of
/// the class's package, as `commons-io` is of `org.apache.commons.io`.
fn merged_artifact(class: &str, jar: &Jar) -> Option<Package> {
    let is_part = |word: &str| classes::parent(class).split('.').any(|part| part.eq_ignore_ascii_case(word));
    let matching = jar.artifacts.iter().filter(|artifact| artifact.name.split(['-', '.']).all(is_part));
    matching.max_by_key(|artifact| artifact.name.len()).cloned()
}

/// The JVM goes on using the jar that it opened, while the path may lead to a later version.
fn is_replaced(file: &JarFile, application: &Application) -> bool {
    file.is_on_class_path && file.modified > application.started
}
