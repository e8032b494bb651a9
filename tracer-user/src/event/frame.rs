//! Resolved stacks.

use serde::Serialize;

use super::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub u64);

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Whether the frames reach the start of the thread.
    pub complete: bool,
    /// The source of the blamed frame.
    pub excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub module: Option<Text>,
    /// The address within the module, where the line is not known.
    pub offset: Option<u64>,
    pub language: Language,
    /// The frame, or its line, rests on a guess.
    pub approximate: bool,
    /// Part of libc, a standard library or the like, and so not to blame.
    pub runtime: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    C,
    #[serde(rename = "c++")]
    Cpp,
    Rust,
    Go,
    /// Machine code from any other language, or from one that is not known.
    #[default]
    Native,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Excerpt {
    pub text: Text,
    /// The file has changed since the program was built, so its lines may have moved.
    pub newer_than_program: bool,
}

impl Stack {
    /// The innermost frame outside the runtime. Failing that, the runtime's own caller of libc.
    pub fn blamed(&self) -> Option<&Frame> {
        let innermost = self.frames.first()?;
        let callers = || self.frames.iter();
        callers()
            .find(|frame| !frame.runtime)
            .or_else(|| callers().find(|frame| frame.module != innermost.module))
            .or(Some(innermost))
    }
}
