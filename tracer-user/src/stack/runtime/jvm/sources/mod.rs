//! Adds what the files on disk show about a Java frame: whose code it is, and its line of source.
//!
//! The JVM records a class's jar only in the Java heap, where collectors move it. So `class_path` looks the class up by
//! its name, in the jars that the `command_line` names and in those that the process has open. `jar` reads one of those,
//! and `origin` draws the conclusion.

mod class_path;
mod command_line;
#[cfg(any(test, fuzzing))]
pub mod harness;
mod jar;
mod origin;
mod reader;
mod source_files;
#[cfg(test)]
mod tests;

pub use reader::JavaSources;
