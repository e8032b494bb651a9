//! The fuzz harnesses for the files that say where a class comes from: a jar, and a file of the `java` command's arguments.

use std::io::Write;

use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::class_path::ClassPath;
use super::origin::{self, ClassOrigin};
use crate::fuzz::Harness;
use crate::stack::application::Application;

pub const JAR: Harness = Harness { name: "jar", samples: jar_samples, read: read_jar };
pub const JAVA_ARGUMENTS: Harness = Harness { name: "java_arguments", samples: argument_samples, read: read_arguments };

/// Makes a jar of these paths and contents. Like the real tools, this compresses all but the jars within it.
pub fn jar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for &(path, contents) in files {
        let is_stored = path.ends_with(".jar");
        let method = if is_stored { CompressionMethod::STORE } else { CompressionMethod::DEFLATE };
        let (mut entry, config) = archive.new_file(path).compression_method(method).start().unwrap();
        let stream: Box<dyn Write> = if is_stored {
            Box::new(&mut entry)
        } else {
            Box::new(DeflateEncoder::new(&mut entry, Default::default()))
        };
        let mut writer = config.wrap(stream);
        writer.write_all(contents).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

/// Says where each class comes from, in a JVM with these files and this command line.
pub fn origins<const COUNT: usize>(files: &[(&str, &[u8])], command: &str, classes: [&str; COUNT]) -> [String; COUNT] {
    Application::with_files(files, |application| {
        let application =
            Application { arguments: command.split(' ').map(Into::into).collect(), ..application.clone() };
        let mut class_path = ClassPath::of(&application);
        classes.map(|class| match origin::find(class, &mut class_path, &application) {
            ClassOrigin::Jdk => "JDK".into(),
            ClassOrigin::Application => "application".into(),
            ClassOrigin::Dependency(package) => {
                format!("{} {}", package.name, package.version.as_deref().unwrap_or("?"))
            }
        })
    })
}

/// One sample has a library merged into it, and the other has it within it, as Spring Boot does.
fn jar_samples() -> Vec<Vec<u8>> {
    let class = ("org/vendor/store/Store.class", &b""[..]);
    let artifact = ("META-INF/maven/org.vendor/store/pom.properties", &b"artifactId=store\nversion=1.2\n"[..]);
    let manifest =
        ("META-INF/MANIFEST.MF", &b"Main-Class: shop.Ma\r\n in\r\nClass-Path: a%20b.jar shop.jar lib/\r\n\r\n"[..]);
    let library = jar_of(&[class, artifact]);
    vec![
        jar_of(&[manifest, ("shop/Main.class", b""), class, artifact]),
        jar_of(&[manifest, ("BOOT-INF/classes/shop/Main.class", b""), ("BOOT-INF/lib/store-1.2.jar", &library)]),
    ]
}

fn read_jar(bytes: &[u8]) -> bool {
    origins(&[("shop.jar", bytes)], "java -jar shop.jar", ["org.vendor.store.Store"]) == ["store 1.2"]
}

fn argument_samples() -> Vec<Vec<u8>> {
    vec![b"# Options\n-Xmx1g --add-opens a/b=c -p mods -Dcatalina.base=/\n-cp \"my classes:lib/*\" shop.Main\n".into()]
}

fn read_arguments(bytes: &[u8]) -> bool {
    let files = [("options", bytes), ("lib/store-1.2.jar", &jar_of(&[("Store.class", b"")]))];
    origins(&files, "java @options", ["Store"]) == ["store 1.2"]
}
