//! Stacks and their frames, once they have functions, files and lines. `stack/blame.rs` has the rules for reading them.

use serde::{Deserialize, Serialize};

use super::Text;

/// The number by which events refer to a stack that an earlier event has defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackId(pub u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// The innermost frame comes first.
    pub frames: Vec<Frame>,
    /// Whether the frames reach the start of the thread.
    pub complete: bool,
    /// Why the stack is not complete, where the source knows. It plays no part in whether two stacks are the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unwind_failure: Option<UnwindFailure>,
    /// The line of source of the blamed frame.
    pub excerpt: Option<Excerpt>,
    /// The line of source of the application's innermost frame, where that is not the blamed frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application_excerpt: Option<Excerpt>,
    /// A function of the application, such as a callback, that the heap links to a stack which has only the frames of
    /// dependencies and the runtime.
    pub listener: Option<Frame>,
    /// This is set if a language runtime made the call of its own accord.
    pub cleanup: Option<Cleanup>,
    /// Whether a pool of connections lies between the system call and the application's code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub through_pool: bool,
}

/// Why a walk up a stack ended before the start of the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnwindFailure {
    /// A module has no unwind information for a frame, and following the frame pointer gave no certain end.
    NoUnwindInfo,
    /// A frame lies in no known module, and following the frame pointer gave no certain end.
    UnmappedAddress,
    /// The next caller's frame lies beyond the part of the stack that the probe copied.
    StackCopyExhausted,
    /// The stack is deeper than the number of frames that fdtrace keeps.
    TooManyFrames,
    /// The next caller's frame would not lie further up the stack, or depends on a register that is not known.
    InvalidFrame,
    /// The probe's list of a language runtime's own frames stops short.
    RuntimeFramesTruncated,
    /// A language runtime's description of a frame could not be read, so the frame's size is not known.
    RuntimeFrameUnreadable,
    /// A virtual thread has parked, and the JVM has not yet brought its outer frames back from the heap.
    VirtualThreadParked,
    /// A later version of fdtrace has recorded a reason that this one does not know.
    #[serde(other)]
    Unknown,
}

/// Why a language runtime closed something that the application had left open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    /// The garbage collector found an object that nobody had closed.
    Collector,
    /// The process is about to exit.
    Shutdown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub function: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The file name of the program or library, or for a script the name of its runtime.
    pub module: Option<Text>,
    /// The address within the module, where the line is not known.
    pub offset: Option<u64>,
    pub language: Language,
    /// The frame, or its line, rests on a guess.
    pub approximate: bool,
    /// The frame is in libc, a standard library or the like, and so leaves the blame to its callers.
    pub runtime: bool,
    /// The dependency that the frame lies in.
    pub package: Option<Package>,
    /// A number for where the function starts in its script, which tells anonymous functions apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function_start: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Package {
    pub name: Text,
    pub version: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    C,
    #[serde(rename = "c++")]
    Cpp,
    Rust,
    Go,
    JavaScript,
    Python,
    /// Any language that the JVM runs.
    Java,
    /// Machine code from any other language, or from one that is not known.
    #[default]
    #[serde(other)]
    Native,
}

/// One line of source, shortened if it is long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub text: Text,
    /// The file has changed since the program was built, so its lines may have moved.
    pub newer_than_program: bool,
}
