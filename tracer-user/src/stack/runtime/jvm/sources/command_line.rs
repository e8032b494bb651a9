//! Finds the class path and the main class among the arguments of the `java` command.

use std::path::Path;

use crate::event::Text;
use crate::stack::application::Application;

const MAX_ARGUMENT_FILE_BYTES: u64 = 1 << 20;
const MAX_ARGUMENTS: usize = 4096;
const CLASS_PATH_OPTIONS: [&str; 4] = ["-cp", "-classpath", "--class-path", "-Djava.class.path"];
const MODULE_PATH_OPTIONS: [&str; 2] = ["-p", "--module-path"];
const MAIN_MODULE_OPTIONS: [&str; 2] = ["-m", "--module"];
/// The argument after one of these is its value, and not the main class.
#[rustfmt::skip]
const OTHER_OPTIONS_WITH_VALUES: [&str; 9] = [
    "--add-exports", "--add-modules", "--add-opens", "--add-reads", "--enable-native-access", "--limit-modules",
    "--patch-module", "--source", "--upgrade-module-path",
];

#[derive(Debug, Default, PartialEq)]
pub struct CommandLine {
    /// The jars and directories that hold classes. An entry that ends in `*` stands for the jars in its directory.
    pub class_path: Vec<String>,
    pub main: Option<Main>,
    /// The directory of a Tomcat instance.
    pub catalina_base: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Main {
    Class(String),
    /// The manifest of the class path's first entry names the class.
    InJar,
}

impl CommandLine {
    /// A program that embeds the JVM has arguments of its own, which say nothing.
    pub fn of(application: &Application) -> Self {
        let Some((program, arguments)) = application.arguments.split_first() else { return Self::default() };
        if !program.ends_with("java") {
            return Self::default();
        }
        let expand = |argument: Text| match argument.strip_prefix('@') {
            Some(path) => read_argument_file(Path::new(path), application),
            None => vec![argument.to_string()],
        };
        Self::parse(arguments.iter().map(|argument| Text::from_path(argument)).flat_map(expand).take(MAX_ARGUMENTS))
    }

    fn parse(mut arguments: impl Iterator<Item = String>) -> Self {
        let mut class_path = vec![".".to_owned()];
        let mut module_path = Vec::new();
        let mut line = Self::default();
        let mut runs_jar = false;
        while let Some(argument) = arguments.next() {
            if !argument.starts_with('-') {
                if runs_jar {
                    class_path = vec![argument];
                    line.main = Some(Main::InJar);
                } else if !argument.is_empty() && !argument.ends_with(".java") {
                    line.main = Some(Main::Class(argument.replace('/', ".")));
                }
                break;
            }
            let (option, joined_value) =
                argument.split_once('=').map_or((&*argument, None), |(option, value)| (option, Some(value)));
            let mut value = || joined_value.map(str::to_owned).or_else(|| arguments.next()).unwrap_or_default();
            if CLASS_PATH_OPTIONS.contains(&option) {
                class_path = value().split(':').map(str::to_owned).collect();
            } else if MODULE_PATH_OPTIONS.contains(&option) {
                module_path = value().split(':').flat_map(|entry| [entry.to_owned(), format!("{entry}/*")]).collect();
            } else if MAIN_MODULE_OPTIONS.contains(&option) {
                line.main = value().split_once('/').map(|(_, class)| Main::Class(class.to_owned()));
                break;
            } else if option == "-Dcatalina.base" {
                line.catalina_base = joined_value.map(str::to_owned);
            } else if OTHER_OPTIONS_WITH_VALUES.contains(&option) {
                value();
            }
            runs_jar |= option == "-jar";
        }
        Self { class_path: [class_path, module_path].concat(), ..line }
    }
}

/// Returns the words of an `@file`. Quotes keep a word together, and `#` starts a comment.
fn read_argument_file(path: &Path, application: &Application) -> Vec<String> {
    let contents = application.read(&application.working_directory.join(path), MAX_ARGUMENT_FILE_BYTES);
    let text = contents.map(|(bytes, _)| Text::from_bytes(&bytes)).unwrap_or_default();
    shlex::Shlex::new(&text).take(MAX_ARGUMENTS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> (String, Option<Main>) {
        let line = CommandLine::parse(line.split(' ').map(str::to_owned));
        (line.class_path.join(" "), line.main)
    }

    #[test]
    fn the_main_class_is_the_first_argument_that_belongs_to_no_option() {
        let class = || Some(Main::Class("shop.Main".into()));
        assert_eq!(parse("-Xmx1g --add-opens a/b=c -cp a.jar:lib/* shop.Main -cp x"), ("a.jar lib/*".into(), class()));
        assert_eq!(parse("--class-path=a=b shop/Main"), ("a=b".into(), class()));
        assert_eq!(parse("-p mods -m shop/shop.Main x"), (". mods mods/*".into(), class()));
        assert_eq!(parse("-cp ignored -jar -Da=b shop.jar x"), ("shop.jar".into(), Some(Main::InJar)));
        assert_eq!(parse("--source 21 Main.java"), (".".into(), None));
    }
}
