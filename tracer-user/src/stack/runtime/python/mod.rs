//! CPython: frames that the probe has noted, in code objects that it has copied.

mod code;
mod decoder;
#[cfg(any(test, fuzzing))]
pub mod harness;
mod layout;
mod lines;
mod packages;

pub use decoder::Decoder;
pub use layout::Interpreter;
pub use packages::Distributions;

use crate::stack::Module;

/// What the standard library's extension modules call. Some builds have lines for them.
const LIBRARIES: [&str; 6] = ["libsqlite3.", "libssl.", "libcrypto.", "libffi.", "libgdbm", "libreadline."];

/// Whether the module is the interpreter's launcher, or a part of the standard library.
pub fn is_own(module: &Module) -> bool {
    module.name.starts_with("python")
        || LIBRARIES.iter().any(|library| module.name.starts_with(library))
        || module.path.parent().is_some_and(|directory| directory.ends_with("lib-dynload"))
}
