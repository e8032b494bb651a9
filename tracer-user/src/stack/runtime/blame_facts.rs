//! The trait through which a language runtime describes its own code to `blame`, which draws the conclusions.

use std::path::Path;

use crate::event::{Cleanup, Frame, Language, Text};

/// The form in which a runtime holds an application's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeForm {
    /// The runtime loads scripts, and interprets or compiles them. The engine holds nothing but the runtime.
    Scripts,
    /// The application is compiled ahead of time, and is linked with the runtime into one module.
    MachineCode,
}

/// Facts about a runtime's own code. The answers depend only on the arguments, because they are also applied to the
/// frames of a saved trace, on any system. The answers decide which frame is blamed, and so a site's id.
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "some facts apply only to eBPF captures"))]
pub trait BlameFacts {
    /// Returns the language of the runtime's frames, if `Language` has one for it.
    fn language(&self) -> Option<Language>;

    fn code_form(&self) -> CodeForm;

    // These are asked about any process, whether or not the runtime was detected in it.

    /// Returns parts of paths that mark the sources of the runtime's native code, as debug information names them.
    fn own_sources(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a module's file name alone shows that the module is the runtime. The DTrace backend has nothing else.
    fn is_own_image(&self, _name: &str) -> bool {
        false
    }

    /// Whether a function that DWARF gives in the runtime's language belongs to the standard library. `None` leaves
    /// the question to the path of its source.
    fn is_standard_library(&self, _function: &str) -> Option<bool> {
        None
    }

    /// Whether a function of the standard library says more about a call than those that every call passes through.
    /// This is asked only about a stack that lies wholly in the runtime.
    fn is_distinctive(&self, _function: &str) -> bool {
        false
    }

    // These are asked only about a process in which the runtime was detected.

    /// Whether a module other than the engine is a part of the runtime.
    fn is_own_module(&self, _name: &str, _path: &Path) -> bool {
        false
    }

    /// Whether native code without lines should leave the blame to the code in the runtime's language that called it.
    fn prefers_lines(&self) -> bool {
        true
    }

    /// Returns parts of the names of files or functions that mark a pool of connections. Any name with "pool" in it
    /// does so anyway.
    fn pool_markers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a frame of the runtime's scripts tries a failed request again.
    fn is_retry(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether one of the runtime's native frames only connects other frames, and tells the user nothing.
    fn is_glue(&self, _frame: &Frame) -> bool {
        false
    }

    /// Whether a frame shows that the runtime makes the call for its own needs, and has merely interrupted the
    /// application to do so.
    fn is_housekeeping(&self, _frame: &Frame) -> bool {
        false
    }

    /// Returns why the runtime is closing something of its own accord, given the names of its functions on a stack.
    fn cleanup(&self, _functions: &[Text]) -> Option<Cleanup> {
        None
    }
}
